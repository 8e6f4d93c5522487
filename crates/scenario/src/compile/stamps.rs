//! Checks where stamps are made: never in a set-up, and never long before the step that sends them.

use crate::error::Checked;
use crate::step::{Operation, Step, any_step};
use crate::template::HeldId;

/// Refuses stamps and bumps, which belong to the measured part of a run.
pub(super) fn refuse_in_setup(steps: &[Step]) -> Checked<()> {
    let is_audited = |step: &Step| step.stamps || step.bump.is_some();
    match steps.iter().find(|step| any_step(std::slice::from_ref(step), &is_audited)) {
        Some(step) => Err(step.at.error(
            "set-up is not measured, so it cannot send a stamp or a bump",
            "send plain text here, or move this to a group's `steps`",
        )),
        None => Ok(()),
    }
}

fn in_order<'a>(steps: &'a [Step], into: &mut Vec<&'a Step>) {
    for step in steps {
        into.push(step);
        step.operation.inner().into_iter().for_each(|inner| in_order(inner, into));
    }
}

/// A stamp counts as sent from the moment when it is made, by the device that made it. So it is
/// refused if nothing sends it, if the user waits first, or if another device sends it.
pub(super) fn check_held(steps: &[Step], devices: usize) -> Checked<()> {
    let mut all = Vec::new();
    in_order(steps, &mut all);
    let mut unsent: Vec<(HeldId, &Step)> = Vec::new();
    for step in all {
        let pauses = matches!(
            step.operation,
            Operation::Wait(_)
                | Operation::Barrier { .. }
                | Operation::Every(_)
                | Operation::Offline { .. }
                | Operation::PauseReading { .. }
                | Operation::Background { .. }
                | Operation::React(_)
        );
        if let Some((_, made)) = unsent.first().filter(|_| pauses) {
            return Err(made.at.error(
                format!("this stamp would be timed from here, but is sent after {}", step.place),
                "make the stamp directly before the step that sends it",
            ));
        }
        for (_, made) in unsent.extract_if(.., |(id, _)| step.carries.contains(id)) {
            let [made_by, sent_by] = [made.device, step.operation.via()].map(|it| it.unwrap_or(0));
            if devices > 1 && made_by != sent_by {
                return Err(made.at.error(
                    format!("this stamp is sent by another device, in {}", step.place),
                    "give this step the same `on`",
                ));
            }
        }
        unsent.extend(step.operation.held().into_iter().map(|id| (id, step)));
    }
    unsent.first().map_or(Ok(()), |(_, made)| {
        Err(made.at.error(
            "a stamp here would never be sent",
            "use the value in what `send`, `emit`, `publish` or an HTTP step sends",
        ))
    })
}
