//! Suggests the likely cause of a fault when the scenario may be to blame. A wrong guess wastes more
//! time than no guess, so each suggestion needs evidence from the audit.

use super::ending::Ending;
use super::shared::Shared;
use chatstorm_audit::{Circumstance, Clues, Example, Findings, Miscount};
use chatstorm_core::format::duration;
use chatstorm_core::result::Fault;

const DECLARE_HISTORY: &str = "give `listen` the option `history: on_join`, or `history` with a pattern that fits such frames";

const FETCH_HISTORY: &str = "If a client must ask for what it missed, fetch that after the return with `audit: history`, and with `on` if the user has several devices.";

pub(crate) struct Advice<'a> {
    pub shared: &'a Shared,
    pub findings: &'a Findings,
    pub frames_in: u64,
}

impl Advice<'_> {
    pub(crate) fn on(&self, example: &Example) -> Option<String> {
        let group = example.receiver.map(|user| self.shared.plan.group_of(user));
        Some(match (example.fault, example.circumstance) {
            (Fault::Lost, _) => return self.on_loss(example),
            (Fault::Duplicated | Fault::Reordered, Circumstance::Replayed) => {
                format!("It was sent before the user came back. If the server replays history then, {DECLARE_HISTORY}.")
            }
            (Fault::Duplicated, Circumstance::Plain) if group.is_some_and(|it| it.connections > 1) => {
                "If each of the user's connections should get its own copy, `listen` once for each, with `on`. If this frame only quotes the message, narrow `listen` with `match` or `at`.".into()
            }
            (Fault::Duplicated, _) => {
                "If this frame only quotes the message, as an edit, a receipt or a preview does, narrow `listen` with `match` or `at`.".into()
            }
            (Fault::Reordered, Circumstance::InBatch) => {
                "If the server lists the newest first on purpose, give `listen` `order: none`, or `history` with a pattern that fits this frame.".into()
            }
            (Fault::Misdelivered, Circumstance::AfterLeaving) => {
                "`unlisten` and `disconnect` do not ask the server to leave the room. If it needs to be asked, do that directly after `unlisten`.".into()
            }
            (Fault::Misdelivered, _) => {
                "If these users are meant to get this channel, give them a `listen` step for it, directly after the steps that join.".into()
            }
            (Fault::Altered, _) => {
                "If the server formats or escapes text on purpose, point `at` to a field that holds it as it was sent.".into()
            }
            _ => return None,
        })
    }

    fn on_loss(&self, example: &Example) -> Option<String> {
        let (plan, Findings { kinds, slowest, clues, .. }) = (&self.shared.plan, self.findings);
        let Clues { was_readable, ref encoding, .. } = *clues;
        let drain = duration(plan.drain_us);
        let has_any_come = kinds[self.shared.audit.kind(example.stamp.stream)].delivered > 0;
        let slowest_us = slowest.first().and_then(|it| it.latency_us).unwrap_or(0);
        let was_still_coming = matches!(self.shared.ending(), Some((Ending::OutOfTime, _)));
        Some(if let Some(encoding) = encoding.as_ref().filter(|_| !was_readable) {
            format!(
                "Frames came, but no stamp was ever readable in them as they were. Add `decode: {encoding}` to `listen`."
            )
        } else if let Some((user, device)) = clues.silent_device {
            let name = &plan.group_of(user).connection_names[usize::from(device)];
            format!(
                "The device `{name}` of user {user} got nothing, while another of its devices did. If each connection must join by itself, repeat the steps that join with `on: {name}`."
            )
        } else if clues.was_silent_after_return && !clues.came_late && !was_still_coming {
            format!(
                "A listener got nothing after it came back. If the steps that it repeated do not join the room again, give the group `reconnect` with `steps` that do. {FETCH_HISTORY}"
            )
        } else if clues.came_late || was_still_coming {
            format!(
                "Messages were still coming when the wait for them ended, so these may only be late. Raise `drain` above {drain} to wait longer."
            )
        } else if clues.was_missed_while_away {
            format!(
                "Some were sent while a listener was away. {FETCH_HISTORY} If they come in frames that `match` or `at` leaves out, {DECLARE_HISTORY}."
            )
        } else if !has_any_come && clues.was_unmatched {
            "Stamps came, but never where `match` and `at` look. Compare those with the frames that `chatstorm debug` shows.".into()
        } else if !has_any_come && clues.came_by_another_connection {
            "Stamps came by another connection than the one that `listen` names with `on`.".into()
        } else if clues.was_damaged && !clues.was_unmatched {
            "Some frames held only a part of a stamp. The server may cut long texts short, or rewrite them.".into()
        } else if !has_any_come {
            let what = if self.frames_in == 0 { "No frame came at all" } else { "No message came" };
            format!(
                "{what} within the `drain` of {drain}. If the server is only slow, raise that. Otherwise check that it relays what the scenario sends, and that users join before they listen."
            )
        } else if slowest_us * 2 > plan.drain_us {
            let slowest = duration(slowest_us);
            format!(
                "The slowest message that did come took {slowest}, so these may only be late. Raise `drain` above {drain} to wait longer."
            )
        } else {
            return None;
        })
    }

    pub(crate) fn on_counter(miscount: &Miscount) -> Option<String> {
        Some(match (miscount.fault, miscount.last, &miscount.at) {
            (Fault::Behind, Some(_), _) => return None,
            (Fault::Behind, None, Some(at)) => {
                format!("No frame had a number or a list at `{at}`. Check `at` and `match`.")
            }
            (Fault::Behind, None, None) => "No frame fitted `match`. Check it.".into(),
            (_, _, Some(_)) => "If the counter stood above zero and the server did not say so before the first bump, give `watch` a `from`.".into(),
            (_, _, None) => "If `match` also fits frames that no step with `bump` causes, narrow it.".into(),
        })
    }
}
