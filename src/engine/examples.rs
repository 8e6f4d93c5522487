//! An example of each fault, in words that lead to it in a server's logs.

use super::shared::Shared;
use crate::format;
use crate::measure::{Stamp, Unfinished};
use crate::result::{Fault, FaultExample, Run};

fn describe(shared: &Shared, stamp: &Stamp) -> String {
    let (channel, due) = (shared.ledger.channel(stamp.stream), format::duration(stamp.due_us));
    format!("The stamp that user {} sent on `{channel}` at {due}", stamp.sender)
}

pub fn kind_name<'a>(shared: &'a Shared, stamp: &Stamp) -> &'a str {
    &shared.plan.kinds[shared.ledger.kind(stamp.stream)].name
}

/// For a fault that a listener saw in a frame.
pub fn of_arrival(
    shared: &Shared,
    fault: Fault,
    stamp: &Stamp,
    user: u32,
    frame: Option<String>,
) -> FaultExample {
    let (what, mend) = match fault {
        Fault::Duplicated => (
            "again",
            Some(
                "If this frame only quotes the message, as an edit, a receipt or a preview does, narrow `listen` with `match` or `at`.",
            ),
        ),
        Fault::Reordered => ("after a later stamp of the same sender", None),
        _ => (
            "although it was not listening there",
            Some("If these users are meant to get this channel, give them a `listen` step for it."),
        ),
    };
    FaultExample {
        fault,
        of: kind_name(shared, stamp).to_owned(),
        story: format!("{} reached user {user} {what}.", describe(shared, stamp)),
        frame,
        mend: mend.map(str::to_owned),
        channel: Some(shared.ledger.channel(stamp.stream).to_string()),
    }
}

/// Adds the earliest lost and unconfirmed stamps, which no listener could report.
pub fn add_missing<'a>(
    run: &mut Run,
    missing: impl Iterator<Item = Unfinished<'a>>,
    shared: &Shared,
) {
    let mut earliest: Vec<Unfinished> = Vec::new();
    for new in missing {
        let sort =
            |it: &Unfinished| (it.unconfirmed, shared.ledger.kind(it.published.stamp.stream));
        match earliest.iter_mut().find(|old| sort(old) == sort(&new)) {
            Some(old) if old.published.stamp.due_us > new.published.stamp.due_us => *old = new,
            Some(_) => {}
            None => earliest.push(new),
        }
    }
    for Unfinished { published, missing, unconfirmed } in earliest {
        let (stamp, audience) = (&published.stamp, published.audience);
        let of = kind_name(shared, stamp);
        let (fault, what) = match unconfirmed {
            true => (
                Fault::Unconfirmed,
                "was seen by nobody, and its step failed or its connection dropped".to_owned(),
            ),
            false => (Fault::Lost, format!("never reached {missing} of its {audience} listeners")),
        };
        let mend = match () {
            () if unconfirmed || run.kinds[of].delivered > 0 => None,
            () if run.traffic.frames_in == 0 => Some(
                "No frame came at all. Check that the server relays what the scenario sends, and that users join before they listen.",
            ),
            () => Some(
                "Frames came, but no stamp was ever readable in them. If the server encodes or compresses its payloads, add `decode: base64` or `decode: gzip` to `listen`; if `listen` has `match` or `at`, check them.",
            ),
        };
        run.add_fault(FaultExample {
            fault,
            of: of.to_owned(),
            story: format!("{} {what}.", describe(shared, stamp)),
            frame: Some(
                published.frame.as_deref().map_or_else(|| shared.write(stamp), str::to_owned),
            ),
            mend: mend.map(str::to_owned),
            channel: Some(shared.ledger.channel(stamp.stream).to_string()),
        });
    }
}
