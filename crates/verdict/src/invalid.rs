//! The reasons why a run can be invalid, which means that it says nothing about the server. Each
//! message says what was seen and what to try.

use indexmap::IndexMap;

use chatstorm_core::format::{count, duration};
use chatstorm_core::result::{ErrorKind, GateOutcome, Run, Verdict, Worker};

/// Why a judged run's figures cannot be used as evidence about the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// The generator fell behind, or ran out of a resource.
    Generator,
    /// Nothing ever connected.
    Unreached,
    /// The run was interrupted, never began, failed its set-up, lost a worker, measured nothing, or
    /// met a mistake in the scenario.
    Incomplete,
}

/// None if the run's figures are usable. They are also usable if the run is invalid only because a
/// gate is within the generator's lag or the clocks' uncertainty.
pub fn flaw(run: &Run) -> Option<Flaw> {
    match run.verdict {
        Verdict::Pass | Verdict::Fail => None,
        Verdict::Invalid if run.setup_failure.is_some() || run.lost_workers().count() > 0 => {
            Some(Flaw::Incomplete)
        }
        Verdict::Invalid if out_of_resources(run).or(fell_behind(run)).is_some() => {
            Some(Flaw::Generator)
        }
        Verdict::Invalid if unreached(run).is_some() => Some(Flaw::Unreached),
        Verdict::Invalid if scenario_mistake(run).is_some() => Some(Flaw::Incomplete),
        Verdict::Invalid if lag_explains(&run.gates) || clocks_decide(&run.gates) => None,
        Verdict::Invalid | Verdict::Interrupted => Some(Flaw::Incomplete),
    }
}

/// Why the run is invalid; empty if it is valid. `run.gates` must already have been judged.
pub(crate) fn invalid_reasons(run: &Run) -> Vec<String> {
    if let Some(why) = &run.setup_failure {
        return vec![why.clone()];
    }
    let mut reasons = lost_workers(run);
    reasons.extend([out_of_resources(run), fell_behind(run)].into_iter().flatten());
    if reasons.is_empty() {
        reasons.extend(
            [unreached, scenario_mistake, within_clocks, within_lag, all_warmup, nothing_measured]
                .iter()
                .find_map(|check| check(run)),
        );
    }
    reasons
}

/// Whether gates failed, and the generator's lag could account for every one of them.
pub(crate) fn lag_explains(gates: &[GateOutcome]) -> bool {
    let mut failed = gates.iter().filter(|gate| gate.has_failed()).peekable();
    failed.peek().is_some() && failed.all(|gate| gate.within_lag)
}

/// Whether the workers' clocks are too uncertain to decide some gate, and no other gate has failed.
pub(crate) fn clocks_decide(gates: &[GateOutcome]) -> bool {
    let has_failed = |gate: &GateOutcome| gate.has_failed() && !gate.within_clocks;
    gates.iter().any(is_undecided) && !gates.iter().any(has_failed)
}

fn is_undecided(gate: &GateOutcome) -> bool {
    gate.within_clocks && !gate.excused
}

/// One message for each cause, naming the workers that were lost to it.
fn lost_workers(run: &Run) -> Vec<String> {
    let mut by_cause = IndexMap::<&str, Vec<&Worker>>::new();
    run.lost_workers().for_each(|(worker, why)| by_cause.entry(why).or_default().push(worker));
    let reason = |(why, lost): (&str, Vec<&Worker>)| {
        let names = Vec::from_iter(lost.iter().map(|it| format!("{} on {}", it.index, it.host)));
        let who = match &names[..] {
            [one] => format!("Worker {one} was"),
            all if all.len() == run.workers.len() => "Every worker was".to_owned(),
            some => format!("Workers {} were", some.join(", ")),
        };
        format!(
            "{who} lost: {why}. The figures hold what had been reported by then, and no message \
             to or from a lost worker counts as lost."
        )
    };
    by_cause.into_iter().map(reason).collect()
}

fn within_clocks(run: &Run) -> Option<String> {
    clocks_decide(&run.gates).then(|| {
        let fine = run.gates.iter().filter(|gate| is_undecided(gate));
        format!(
            "`{}` asks for more than the workers' clocks can tell, which is {}. Loosen it, or move \
             Redis nearer to the workers.",
            Vec::from_iter(fine.map(|gate| gate.rule.as_str())).join("` and `"),
            duration(run.generator.clock_uncertainty_us),
        )
    })
}

fn out_of_resources(run: &Run) -> Option<String> {
    let first = run.errors.groups.iter().find(|group| group.kind == ErrorKind::Generator)?;
    Some(format!(
        "The generator failed {} of its own steps: {}.",
        count(run.errors.of_kind(ErrorKind::Generator)),
        first.example.trim_end_matches('.'),
    ))
}

fn fell_behind(run: &Run) -> Option<String> {
    let generator = &run.generator;
    (generator.lag_p99_us > generator.max_lag_us).then(|| {
        format!(
            "The generator fell behind: the p99 of its lag was {}, over the max_lag of {}, so the \
             latencies hold its own delay. {}",
            duration(generator.lag_p99_us),
            duration(generator.max_lag_us),
            advice_on_lag(run),
        )
    })
}

fn unreached(run: &Run) -> Option<String> {
    // Goose does not count its sockets, but a reply shows that one was open.
    let is_reply = |group: &chatstorm_core::result::ErrorGroup| {
        matches!(group.kind, ErrorKind::Status | ErrorKind::Check)
    };
    let timed = run.latency.get("http").map_or(0, |http| http.count);
    let was_answered =
        timed > run.errors.of_kind(ErrorKind::Timeout) || run.errors.groups.iter().any(is_reply);
    if run.users == 0 || run.traffic.sockets > 0 || was_answered {
        return None;
    }
    Some(match run.errors.groups.first() {
        Some(first) => format!(
            "Nothing ever connected. The first error, at {}: {}. {}",
            first.step,
            first.example.trim_end_matches('.'),
            match first.kind {
                ErrorKind::Scenario | ErrorKind::Exec => "Mend that step.",
                _ => "Check that the server is up, and that the target is its address.",
            },
        ),
        None => "Nothing ever connected: no user got to a `connect` or an HTTP step.".to_owned(),
    })
}

/// Only the run's first error can show a mistake in the scenario. A later step that cannot be done
/// may just lack a value that the failing server should have sent. Error groups are stored in order
/// of first occurrence.
fn scenario_mistake(run: &Run) -> Option<String> {
    let first = run.errors.groups.first().filter(|it| it.kind == ErrorKind::Scenario)?;
    run.gates.iter().any(GateOutcome::has_failed).then(|| {
        format!(
            "The scenario could not be followed, at {}: {}. Mend that step; `chatstorm debug` \
             shows what each user has.",
            first.step,
            first.example.trim_end_matches('.'),
        )
    })
}

fn within_lag(run: &Run) -> Option<String> {
    lag_explains(&run.gates).then(|| {
        let failed = run.gates.iter().filter(|gate| gate.has_failed());
        let rules: Vec<&str> = failed.map(|gate| gate.rule.as_str()).collect();
        format!(
            "`{}` failed by less than the generator's own lag (p99 {}), so the server may not be \
             the cause. {}",
            rules.join("` and `"),
            duration(run.generator.lag_p99_us),
            advice_on_lag(run),
        )
    })
}

fn all_warmup(run: &Run) -> Option<String> {
    let had_samples = run.timeline.intervals.iter().any(|interval| !interval.latency.is_empty());
    let found_faults = run.gates.iter().any(|gate| gate.has_failed() && gate.value.is_some());
    (run.warmup_us > 0 && run.latency.is_empty() && had_samples && !found_faults).then(|| {
        format!(
            "Every latency sample ended within the warmup of {}. Shorten it, or run for longer.",
            duration(run.warmup_us),
        )
    })
}

/// A run that measured nothing is invalid, unless users started and a gate failed. They then did
/// learn something: that the server failed them.
fn nothing_measured(run: &Run) -> Option<String> {
    let samples: u64 = run.latency.values().map(|latency| latency.count).sum();
    let measured = samples + run.traffic.frames_in + run.traffic.frames_out + run.traffic.requests;
    let failed = run.users > 0 && run.gates.iter().any(GateOutcome::has_failed);
    (measured == 0 && !failed).then(|| {
        "Nothing was measured: there was no latency sample, frame or request. \
         Check that the groups have users, and that their steps reach the server."
            .to_owned()
    })
}

fn advice_on_lag(run: &Run) -> &'static str {
    if run.local_target {
        "The target shares this machine's cores: move it to another, or send less load."
    } else {
        "Give the generator more cores and --threads, or send less load."
    }
}
