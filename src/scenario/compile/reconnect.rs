//! `reconnect`: what a user does to come back after a drop.

use super::Compiler;
use crate::scenario::error::Checked;
use crate::scenario::fields::Fields;
use crate::scenario::plan::Reconnect;
use crate::scenario::step::{Action, Step, Steps};
use crate::scenario::units;
use crate::scenario::yaml::Node;

pub(super) const KEYS: &[&str] = &["steps", "backoff", "attempts"];

impl Compiler<'_> {
    pub(super) fn reconnect(&mut self, node: &Node, steps: &Steps) -> Checked<Option<Reconnect>> {
        let fields = match node.scalar() {
            Some(_) if !node.is_null() && !self.fixed(node, units::flag)? => return Ok(None),
            Some(_) => Fields::none(node.at),
            None => Fields::of(node, KEYS)?,
        };
        let connect = steps.iter().position(|step| matches!(step.action, Action::Connect(_)));
        let steps = match (fields.get("steps"), connect) {
            (Some(node), _) => self.detached(|compiler| compiler.steps(node))?,
            (None, Some(first)) => {
                let listens = |step: &Step| {
                    matches!(
                        step.action,
                        Action::Listen(_) | Action::Subscribe(_) | Action::Watch(_)
                    )
                };
                let last = steps.iter().rposition(listens).unwrap_or(first).max(first);
                // These are still in force, or have been passed for good.
                let once = |action: &Action| {
                    matches!(
                        action,
                        Action::Barrier { .. }
                            | Action::Background(_)
                            | Action::React(_)
                            | Action::Mark(_)
                    )
                };
                steps[first..=last].iter().filter(|step| !once(&step.action)).cloned().collect()
            }
            (None, None) => {
                return Err(node.error(
                    "there is no `connect` step to repeat",
                    "add one, or give `reconnect` its own `steps`",
                ));
            }
        };
        Ok(Some(Reconnect {
            backoff_us: self.fixed_or(
                fields.get("backoff"),
                units::duration_range,
                (100_000, 5_000_000),
            )?,
            attempts: self.fixed_or(fields.get("attempts"), units::count, 20)?,
            steps,
        }))
    }
}
