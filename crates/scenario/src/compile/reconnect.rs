//! `reconnect`: what a user does to come back after a drop, or from being offline.

use super::Compiler;
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::Reconnect;
use crate::step::{Operation, Step, Steps, any_step};
use crate::units;
use crate::yaml::Node;

pub(super) const KEYS: &[&str] = &["steps", "backoff", "attempts"];

/// The steps of a block, of a `timed`, or of a `do` that is not written out in place.
fn inside(step: &Step) -> Option<&Steps> {
    match &step.operation {
        Operation::Block(steps) | Operation::Timed { steps, .. } => Some(steps),
        _ => None,
    }
}

fn connects(step: &Step) -> bool {
    matches!(step.operation, Operation::Connect(_))
        || inside(step).is_some_and(|it| it.iter().any(connects))
}

/// Whether the way back must go on to this step.
fn restores(step: &Step) -> bool {
    match (&step.operation, inside(step)) {
        (_, Some(steps)) => steps.iter().any(restores),
        (Operation::Listen(_) | Operation::Subscribe(_) | Operation::Watch(_), _) => true,
        // An example is a loop that joins each room in a list.
        (Operation::ForEach { .. }, _) => step.listens,
        _ => false,
    }
}

/// Adds the steps to repeat, of those from the first `connect` to the last that listens or watches,
/// and calls `added` with each one's place. `is_open` says that the range began before these steps,
/// and `goes_on` that it ends after them.
fn add_repeated(
    steps: &[Step],
    (is_open, goes_on): (bool, bool),
    into: &mut Vec<Step>,
    added: &mut dyn FnMut(usize, usize),
) {
    let first = if is_open { 0 } else { steps.iter().position(connects).unwrap_or(0) };
    let last = steps.iter().rposition(|it| goes_on || restores(it)).unwrap_or(0).max(first);
    for (place, step) in steps.iter().enumerate().take(last + 1) {
        let goes_offline = |step: &Step| matches!(step.operation, Operation::Offline { .. });
        match (&step.operation, inside(step)) {
            // If the first `connect` is inside an action, it needs that action's `args`.
            (Operation::Bind(bind), _) if place + bind.length > first => into.push(step.clone()),
            _ if place < first => {}
            // It is not timed again, because only a part of it may be repeated.
            (_, Some(inner)) => {
                let mut part = Vec::new();
                let ends = (is_open || place > first, goes_on || place < last);
                add_repeated(inner, ends, &mut part, &mut |_, _| {});
                into.push(Step {
                    operation: Operation::Block(part.into()),
                    bump: None,
                    ..step.clone()
                });
            }
            // These are still in force after a drop, or must happen only once.
            (
                Operation::Barrier { .. }
                | Operation::Background { .. }
                | Operation::React(_)
                | Operation::Mark(_),
                _,
            ) => {}
            _ if any_step(std::slice::from_ref(step), &goes_offline) => {}
            _ => into.push(step.clone()),
        }
        if place == first || place > first && restores(step) {
            added(place, into.len());
        }
    }
}

/// The default steps for reconnecting. Returns the values for [`Reconnect::steps`] and
/// [`Reconnect::ends`], or None if there is no `connect`.
fn default_steps(steps: &[Step]) -> Option<(Steps, Vec<(u32, usize)>)> {
    let (mut again, mut ends) = (Vec::new(), Vec::new());
    let mut added = |place: usize, length| ends.push((place as u32, length));
    add_repeated(steps, (false, false), &mut again, &mut added);
    steps.iter().any(connects).then(|| (again.into(), ends))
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
