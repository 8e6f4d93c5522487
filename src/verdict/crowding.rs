//! Whether two servers that are loaded together get in each other's way. A shared database or core
//! would slow both alike and hide a change, and shared accounts would make faults up.

use super::invalid::{Flaw, flaw};
use crate::result::Run;

/// How much slower a side's quickest samples may be in company, as a factor and as a time.
const SLOWER: u64 = 2;
const SLOWER_US: u64 = 1000;

/// One side's runs: a round by itself, which had no fault, and then its rounds beside the other.
pub struct Side<'a> {
    pub alone: &'a [Run],
    pub together: &'a [Run],
}

/// What went wrong in company. Signs that noise could give count only once `is_enough` rounds have
/// been run.
pub fn crowding([old, new]: [Side; 2], is_enough: bool) -> Option<&'static str> {
    // A fault of the new side alone may be the very thing that is looked for.
    if old.together.iter().any(|run| run.has_faults() || run.stopped_by.is_some()) {
        return Some("the old side had faults that it did not have alone");
    }
    let all = || old.together.iter().chain(new.together);
    let lagging = all().filter(|run| flaw(run) == Some(Flaw::Generator)).count();
    let always = |is_worse: fn(&Run, &Run) -> bool| {
        [&old, &new].iter().any(|side| {
            side.alone.iter().any(|alone| {
                let mut rounds = side.together.iter().filter(|it| it.is_round_of(alone)).peekable();
                rounds.peek().is_some() && rounds.all(|run| is_worse(alone, run))
            })
        })
    };
    match () {
        () if !is_enough => None,
        () if lagging * 4 > all().count() => Some("the generator could not keep up"),
        () if always(fails_more) => Some("a side failed gates that it held alone"),
        () if always(is_slower) => Some("a side was over twice as slow as it was alone"),
        () => None,
    }
}

fn fails_more(alone: &Run, together: &Run) -> bool {
    let held = |rule: &str| alone.gates.iter().any(|it| it.rule == rule && it.holds == Some(true));
    together.gates.iter().any(|gate| gate.holds == Some(false) && held(&gate.rule))
}

/// By the p10 of the busiest latency, which noise moves least.
fn is_slower(alone: &Run, together: &Run) -> bool {
    let busiest = alone.latency.iter().max_by_key(|(_, latency)| latency.count);
    let both = busiest.and_then(|(name, alone)| Some([alone, together.latency.get(name)?]));
    let p10 = both.map(|both| both.map(|latency| latency.samples().quantile_us(0.1)));
    p10.is_some_and(|[alone, together]| together > (alone * SLOWER).max(alone + SLOWER_US))
}
