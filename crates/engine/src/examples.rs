//! Describes one example of each fault, with the details needed to find it in the server's logs.

use super::advice::Advice;
use super::shared::Shared;
use chatstorm_audit::{Circumstance, Example, Miscount};
use chatstorm_core::format;
use chatstorm_core::result::{Fault, FaultExample};

pub(crate) fn of_stamp(shared: &Shared, example: &Example, advice: &Advice) -> FaultExample {
    let Example { fault, stamp, receiver, circumstance, .. } = *example;
    let (channel, at) = (
        shared.audit.channel(stamp.stream).unwrap_or_default(),
        format::duration(shared.elapsed_us(stamp.due_us)),
    );
    let message = format!("The stamp that user {} sent on `{channel}` at {at}", stamp.sender);
    let reached = format!("{message} reached user {}", receiver.unwrap_or_default());
    let story = match (fault, circumstance) {
        (_, Circumstance::Missed { missing, audience }) => {
            format!("{message} never reached {missing} of its {audience} listeners.")
        }
        (_, Circumstance::MissedOn { missing, machine }) => {
            let place =
                if shared.part.count > 1 { format!(" on worker {machine}") } else { String::new() };
            format!(
                "What was sent on `{channel}` at about {at} never reached {missing} of the listeners{place}."
            )
        }
        (Fault::Unconfirmed, _) => {
            format!("{message} was seen by nobody, and its step failed or its connection dropped.")
        }
        (Fault::Duplicated, _) => format!("{reached} again."),
        (Fault::Reordered, _) => format!("{reached} after a later stamp of the same sender."),
        (Fault::Altered, _) => format!("{reached} in another text than it was sent in."),
        (Fault::Diverged, _) => {
            format!("{reached} after a message that other listeners got after it.")
        }
        (Fault::Backfilled, _) => {
            format!("{reached} only in history, although that user was connected all along.")
        }
        (_, Circumstance::AfterLeaving) => format!("{reached}, who had left over a second before."),
        _ => format!("{reached} although it was not listening there."),
    };
    let was_sent =
        matches!(circumstance, Circumstance::Missed { .. }) || fault == Fault::Unconfirmed;
    let frame = example.frame.as_deref().map(str::to_owned);
    FaultExample {
        fault,
        of: shared.kind_name(&stamp).to_owned(),
        channel: Some(channel),
        story,
        frame: frame.or_else(|| was_sent.then(|| shared.audit.stamper.write(&stamp))),
        mend: advice.on(example),
    }
}

/// `family` is the counter's own name, unless that was made at run time.
pub(crate) fn of_counter(family: &str, counter: &str, miscount: &Miscount) -> FaultExample {
    let Miscount { fault, user, last, should_be, .. } = *miscount;
    let saw = match (last, &miscount.at) {
        (last, None) => format!("{} frames", last.unwrap_or(0)),
        (Some(last), _) => format!("{last} last"),
        (None, _) => "no value".to_owned(),
    };
    let of = if family == counter { String::new() } else { format!(" for `{counter}`") };
    FaultExample {
        fault,
        of: family.to_owned(),
        channel: None,
        story: format!("User {user} saw {saw}{of}, and should have ended on {should_be}."),
        frame: None,
        mend: Advice::on_counter(miscount),
    }
}
