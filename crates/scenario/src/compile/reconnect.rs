//! `reconnect`: what a user does to come back after a drop, or from being offline.

use super::Compiler;
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::Reconnect;
use crate::step::{Operation, Step, Steps, any_step};
use crate::units;
use crate::yaml::Node;

pub(super) const KEYS: &[&str] = &["steps", "backoff", "attempts"];

/// Whether the step connects, by itself or through an action.
fn connects(step: &Step) -> bool {
    match &step.operation {
        Operation::Block(steps) | Operation::Timed { steps, .. } => steps.iter().any(connects),
        operation => matches!(operation, Operation::Connect(_)),
    }
}

/// The default steps for reconnecting: the group's own, from the first `connect` to the last one
/// that listens or watches. Returns the values for [`Reconnect::steps`] and [`Reconnect::ends`], or
/// None if there is no `connect`.
fn default_steps(steps: &[Step]) -> Option<(Steps, Vec<(u32, usize)>)> {
    let first = steps.iter().position(connects)?;
    // These steps are not repeated: they are still in force after a drop, or must happen only once.
    let is_once = |step: &Step| {
        let goes_offline = |step: &Step| matches!(step.operation, Operation::Offline { .. });
        any_step(std::slice::from_ref(step), &goes_offline)
            || matches!(
                step.operation,
                Operation::Barrier { .. }
                    | Operation::Background { .. }
                    | Operation::React(_)
                    | Operation::Mark(_)
            )
    };
    // If the first `connect` is inside an action, it needs that action's `args`.
    let binds = steps[..first].iter().enumerate().filter(
        |(place, step)| matches!(&step.operation, Operation::Bind(bind) if place + bind.length > first),
    );
    let (mut again, mut ends) = (Vec::from_iter(binds.map(|(_, step)| step.clone())), Vec::new());
    for (place, step) in (0..).zip(steps).skip(first).filter(|(_, step)| !is_once(step)) {
        again.push(step.clone());
        let is_end = match &step.operation {
            Operation::Listen(_) | Operation::Subscribe(_) | Operation::Watch(_) => true,
            // An example is a loop that joins each room in a list.
            Operation::ForEach { .. } | Operation::Timed { .. } | Operation::Block(_) => {
                step.listens
            }
            _ => false,
        } || place as usize == first;
        ends.extend(is_end.then_some((place, again.len())));
    }
    again.truncate(ends.last()?.1);
    Some((again.into(), ends))
}

impl Compiler<'_> {
    /// Returns None if the group's users neither reconnect nor go offline.
    pub(super) fn reconnect(
        &mut self,
        node: Option<&Node>,
        steps: &Steps,
    ) -> Checked<Option<Reconnect>> {
        let node = match node {
            Some(flag) if flag.scalar().is_some() && !flag.is_null() => {
                self.fixed(flag, units::flag)?.then_some(flag)
            }
            node => node,
        };
        let Some(at) = node.map(|node| node.at).or(self.group.goes_offline) else {
            return Ok(None);
        };
        let fields = match node.filter(|node| node.scalar().is_none()) {
            Some(node) => Fields::of(node, KEYS)?,
            None => Fields::none(at),
        };
        let (steps, ends) = match (fields.get("steps"), default_steps(steps)) {
            (Some(node), _) => (self.steps_to_come_back(node)?, Vec::new()),
            (None, Some(default)) => default,
            // Users that only poll have no connection to restore. They simply go on polling.
            (None, None) if node.is_none() && !self.has_connection() => Default::default(),
            (None, None) => {
                let mend = "add one to the group's own steps, or give it `reconnect` with `steps`";
                return Err(at.error("there is no `connect` step to repeat", mend));
            }
        };
        Ok(Some(Reconnect {
            after_drop: node.is_some(),
            backoff_us: self.fixed_or(
                fields.get("backoff"),
                units::duration_range,
                (100_000, 5_000_000),
            )?,
            attempts: self.fixed_or(fields.get("attempts"), units::count, 20)?,
            steps,
            ends,
        }))
    }

    fn steps_to_come_back(&mut self, node: &Node) -> Checked<Steps> {
        let steps = self.detached(|compiler| compiler.steps(node))?;
        match any_step(&steps, &|step| matches!(step.operation, Operation::Offline { .. })) {
            true => Err(node.error(
                "a user cannot go offline while it is coming back",
                "move `offline` to the group's steps",
            )),
            false => Ok(steps),
        }
    }
}
