//! Writes what the audit found into the run's result.

use indexmap::IndexMap;

use super::advice::Advice;
use super::shared::Shared;
use super::{examples, message_traces};
use chatstorm_audit::{CounterOutcome, Findings};
use chatstorm_core::format::count;
use chatstorm_core::result::{Counter, Delivery, Run};
use chatstorm_scenario::{DELIVERY, Plan};

/// `kinds` are in the plan's order.
pub(crate) fn add_counts(run: &mut Run, plan: &Plan, kinds: &[Delivery]) {
    run.kinds = plan.kinds.iter().map(|it| it.name.clone()).zip(kinds.iter().copied()).collect();
    run.delivery = run.kinds.shift_remove(DELIVERY).unwrap_or_default();
}

pub(crate) fn add(run: &mut Run, shared: &Shared, mut findings: Findings) {
    add_counts(run, &shared.plan, &findings.kinds);
    add_counters(run, &shared.plan, std::mem::take(&mut findings.counters));
    let advice = Advice { shared, findings: &findings, frames_in: run.traffic.frames_in };
    findings.examples.iter().for_each(|it| run.add_fault(examples::of_stamp(shared, it, &advice)));
    run.traces = message_traces::traces(&findings, shared);

    let total = |of: fn(&Delivery) -> u64| findings.kinds.iter().map(of).sum::<u64>();
    let mut note =
        |n: u64, text: &str| run.notes.extend((n > 0).then(|| format!("{} {text}", count(n))));
    note(
        findings.in_flight,
        "deliveries were still on their way when the run stopped, and are not counted as expected.",
    );
    note(
        total(|it| it.unaudited),
        "deliveries fell between a user's `disconnect` and its next `listen`, and were not checked. To check that users catch up, use `offline` instead.",
    );
    note(
        findings.unchecked_texts,
        "deliveries were not checked for `intact`, because their stamp was not sent as plain text.",
    );
    let published = total(|it| it.published);
    if findings.followed < published && !shared.has_lost_a_machine() {
        run.notes.push(format!(
            "The first and last receiver's latencies, and the lists of slowest and lost messages, are from a sample of {} of the {} messages. Every other figure covers them all.",
            count(findings.followed),
            count(published),
        ));
    }
}

fn add_counters(run: &mut Run, plan: &Plan, mut counters: Vec<CounterOutcome>) {
    counters.sort_by(|a, b| a.name.cmp(&b.name));
    let are_timed_apart = counters.len() <= CounterOutcome::MOST_TIMED_APART;
    let mut all =
        IndexMap::from_iter(plan.counters.iter().map(|it| (it.name.clone(), Counter::default())));
    for counter in &counters {
        // A counter that nobody watched has no latency, so only its name can show its family.
        let by_name = || {
            plan.counters
                .iter()
                .map(|it| &it.name)
                .filter(|it| counter.name.starts_with(*it))
                .max_by_key(|it| it.len())
        };
        let family = counter.latency.map(|latency| &plan.latencies[latency]).or_else(by_name);
        let family = family.unwrap_or(&counter.name);
        if *family != counter.name {
            run.counter_families.entry(family.clone()).or_default().insert(counter.name.clone());
        }
        all.insert(counter.name.clone(), counter.counts());
        if let Some(samples) = counter.own_samples().filter(|_| are_timed_apart) {
            run.latency.entry(counter.name.clone()).or_insert(samples.finish());
        }
        counter
            .miscounts
            .iter()
            .for_each(|it| run.add_fault(examples::of_counter(family, &counter.name, it)));
    }
    all.retain(|name, it| *it != Counter::default() || !run.counter_families.contains_key(name));
    run.counters = all;
}
