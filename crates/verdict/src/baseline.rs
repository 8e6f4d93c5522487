//! Checks that stored results are fit to be the old side of a comparison.

use super::RuleError;
use super::invalid::flaw;
use chatstorm_core::format;
use chatstorm_core::result::{Inputs, Params, Results, Run};

/// Refuses results of another scenario, or results that lack a match for one of `runs`. Each of
/// `runs` is a variant with its params.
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

/// Refuses two sides whose users were given different variables or files, except for the names in
/// `may_differ`.
pub fn check_inputs(
    old: Option<&Inputs>,
    new: Option<&Inputs>,
    may_differ: &[String],
) -> Result<(), RuleError> {
    let Some((old, new)) = old.zip(new) else { return Ok(()) };
    let mut names = old.keys().chain(new.keys());
    if let Some(name) = may_differ.iter().find(|it| names.clone().all(|name| name != *it)) {
        let known = Vec::from_iter(new.keys().map(String::as_str)).join(", ");
        let mend =
            if known.is_empty() { "leave it out".into() } else { format!("name one of: {known}") };
        return Err(RuleError::new(format!("--may-differ: the load does not use `{name}`"), mend));
    }
    // A file that only one side has was chosen by a param or a variable, and those are compared.
    let differs = |name: &&String| old.get(*name).zip(new.get(*name)).is_some_and(|(a, b)| a != b);
    match names.find(|name| differs(name) && !may_differ.contains(name)) {
        Some(name) => Err(RuleError::new(
            format!("`{name}` differs between the sides"),
            format!(
                "measure both with the same, or pass `--may-differ {name}` if it does not change the load"
            ),
        )),
        None => Ok(()),
    }
}

/// Whether any run in the results is complete and valid.
pub fn has_evidence(results: &Results) -> bool {
    results.runs.iter().any(|run| flaw(run).is_none())
}

/// Notes on everything other than the server that differs between the sides.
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
    if old.inputs.is_none() || new.inputs.is_none() {
        notes
            .push("A side is too old to say which `env` values and data files it used.".to_owned());
    }
    let http2 = |side: &Results| side.command.iter().any(|word| word == "--http2");
    if http2(old) != http2(new) {
        notes.push("Only one side used --http2.".to_owned());
    }
    if old.version != new.version {
        notes.push(format!("chatstorm went from version {} to {}.", old.version, new.version));
    }
    notes
}
