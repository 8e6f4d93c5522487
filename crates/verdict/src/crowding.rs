//! Detects whether two servers interfere when they are loaded at once. A shared database or core
//! would slow both alike and hide a change, and shared accounts would cause false faults.

use super::invalid::{Flaw, flaw};
use chatstorm_core::result::Run;

/// A side counts as slowed by the other if its p10 rises both by this factor and by `SLOWER_US`.
const SLOWER: u64 = 2;
const SLOWER_US: u64 = 1000;

/// One side's runs: a fault-free round that it ran alone, and the rounds that it ran beside the
/// other side.
pub struct Side<'a> {
    pub alone: &'a [Run],
    pub together: &'a [Run],
}

/// Describes how the sides interfered, if they did. Symptoms that noise could also cause count only
/// if `is_enough` says that enough rounds have run.
pub fn crowding([old, new]: [Side; 2], is_enough: bool) -> Option<&'static str> {
    // Only the old side's faults count here. A fault of the new side may be the regression itself.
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
    together.gates.iter().any(|gate| gate.has_failed() && held(&gate.rule))
}

/// Compares the p10, which noise moves least, of the latency with the most samples.
fn is_slower(alone: &Run, together: &Run) -> bool {
    let busiest = alone.latency.iter().max_by_key(|(_, latency)| latency.count);
    let both = busiest.and_then(|(name, alone)| Some([alone, together.latency.get(name)?]));
    let p10 = both.map(|both| both.map(|latency| latency.samples().quantile_us(0.1)));
    p10.is_some_and(|[alone, together]| together > (alone * SLOWER).max(alone + SLOWER_US))
}
