//! Whether stored results can stand as the old side of a comparison.

use super::RuleError;
use super::doubts::flaw;
use crate::format;
use crate::result::{Params, Results, Run};

/// Refuses results of another scenario, or with no run like one of `runs`: a variant and its params.
pub fn check_baseline<'a>(
    old: &Results,
    (scenario, load): (&str, &str),
    runs: impl Iterator<Item = (&'a str, &'a Params)>,
) -> Result<(), RuleError> {
    let again = "measure the old side again in the same way";
    if old.scenario != scenario {
        let cause = format!("the old side ran `{}`, and the new `{scenario}`", old.scenario);
        return Err(RuleError::new(cause, "compare results of one scenario"));
    }
    if old.load != load {
        let cause =
            format!("the groups, protocol or warmup of `{scenario}` differ between the sides");
        return Err(RuleError::new(cause, again));
    }
    for (variant, params) in runs {
        let rounds: Vec<&Run> = old.runs.iter().filter(|run| run.variant == variant).collect();
        let Some(first) = rounds.first() else {
            return Err(RuleError::new(format!("the old side has no variant `{variant}`"), again));
        };
        if !rounds.iter().any(|run| run.params == *params) {
            let names = params.keys().chain(first.params.keys());
            let name = names.into_iter().find(|name| params.get(*name) != first.params.get(*name));
            let name = name.expect("the params differ");
            let [old, new] = [&first.params, params]
                .map(|params| params.get(name).map_or("not set".to_owned(), format::param));
            let cause =
                format!("the param `{name}` is {old} on the old side, and {new} on the new");
            return Err(RuleError::new(cause, again));
        }
    }
    Ok(())
}

/// Whether any of its runs says something about the server.
pub fn has_evidence(results: &Results) -> bool {
    results.runs.iter().any(|run| flaw(run).is_none())
}

/// What differs between the sides, other than the server.
pub fn differences(old: &Results, new: &Results) -> Vec<String> {
    let mut notes = vec![
        "The two sides ran at different times, so any drift of the machine in between counts as a \
         change. `compare SCENARIO --old URL --new URL` cancels it."
            .to_owned(),
    ];
    if old.machine.differs_from(&new.machine) {
        let [old, new] = [old, new].map(|side| format::machine(&side.machine));
        notes.push(format!("The old side ran on a different machine: {old}, against {new}."));
    }
    let threads = |side: &Results| side.runs.iter().map(|run| run.generator.threads).max();
    if let Some((old, new)) = threads(old).zip(threads(new)).filter(|(old, new)| old != new) {
        notes.push(format!("The generator's threads went from {old} to {new}."));
    }
    if old.version != new.version {
        notes.push(format!("chatstorm went from version {} to {}.", old.version, new.version));
    }
    notes
}
