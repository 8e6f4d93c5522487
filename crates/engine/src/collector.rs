//! Joins the threads' slices into one run, and ends the run when nothing more is to come.

use std::collections::HashSet;
use std::sync::Arc;

use super::ending::{Drain, Ending, MAX_DRAINS, SETTLE_US, SHORT_SETTLE_US};
use super::shared::Shared;
use super::slice::{Figures, Status};
use super::{findings, message_traces};
use chatstorm_audit::{Report, RunAudit};
use chatstorm_core::format;
use chatstorm_core::result::{
    ErrorGroup, Interval, Latencies, Mark, Precision, Run, Samples, Timeline, Verdict,
};
use chatstorm_scenario::Plan;
use chatstorm_verdict::reason_to_stop;

const PROGRESS_US: u64 = 500_000;
const MAX_MARKS: usize = 200;
/// Users of one group that pass the same `mark` within this time leave one line.
const SAME_MARK_US: u64 = 1_000_000;

/// How the run is going.
#[derive(Clone, Debug)]
pub struct Progress {
    pub elapsed_us: u64,
    pub users: u64,
    /// Frames and requests.
    pub per_second: u64,
    /// The busiest latency's name, and its p99 so far.
    pub p99: Option<(String, u64)>,
    /// Deliveries that have been owed for longer than the drain.
    pub lost: u64,
    pub errors: u64,
    pub draining: bool,
    /// The counts and latencies so far. Lost is what has been owed for longer than the drain.
    pub so_far: Run,
}

pub(crate) struct Collector {
    shared: Arc<Shared>,
    run: Run,
    totals: Latencies,
    /// The interval of the timeline that is being filled: a time within it, and what it holds.
    open: (u64, Interval, Latencies),
    pub audit: RunAudit,
    /// The status of each thread, or in a run across machines, of each machine.
    statuses: Vec<Status>,
    overruns: u64,
    secrets: Vec<String>,
    /// The saved values that a failed `assert` shows.
    not_secret: HashSet<String>,
    /// When progress was last shown, and the frames and requests by then.
    shown: (u64, u64),
}

/// Says why a run is invalid whose set-up or tear-down had this first error.
pub fn setup_failure(part: &str, error: Option<&ErrorGroup>) -> String {
    match error {
        Some(ErrorGroup { step, example, .. }) => format!("The {part} failed at {step}: {example}"),
        None => format!("The {part} failed: a connection that it needed had closed."),
    }
}

impl Collector {
    pub(crate) fn new(shared: Arc<Shared>, sources: usize) -> Self {
        let plan = &shared.plan;
        Self {
            run: Run::default(),
            totals: Latencies::new(plan.latencies.len(), Precision::Run),
            open: (
                0,
                Interval::default(),
                Latencies::new(plan.latencies.len(), Precision::Interval),
            ),
            audit: RunAudit::new(shared.audit.clone()),
            statuses: vec![Status::default(); sources],
            overruns: 0,
            secrets: Vec::new(),
            not_secret: HashSet::new(),
            shown: (0, 0),
            shared,
        }
    }

    /// Returns progress when it is time to show some.
    pub(crate) fn add(
        &mut self,
        source: usize,
        Figures { status, counts, latencies, marks, secrets, shown, overruns }: Figures,
        (machine, report): (u32, Report),
    ) -> Option<Progress> {
        // A slice is cut just after the tick that ends it; only the last is cut in mid-interval.
        let is_last = !counts.generator.lag.is_empty();
        status.origin_us.inspect(|origin_us| _ = self.shared.set_origin(*origin_us));
        let within_us = self.shared.elapsed_us(status.at_us).saturating_sub(if is_last {
            0
        } else {
            Timeline::FIRST_INTERVAL_US
        });
        let width_us = self.run.timeline.interval_us;
        if within_us / width_us > self.open.0 / width_us {
            self.close_interval();
            self.open.0 = within_us;
        }
        self.statuses[source] = status;
        let all = Status::of_all(&self.statuses);
        let (_, interval, recent) = &mut self.open;
        interval.traffic.merge(&counts.traffic);
        interval.errors += counts.errors.total;
        interval.drops += counts.reconnects.drops;
        interval.users = interval.users.max(all.users);
        let is_warm = within_us >= self.shared.plan.warmup_us;
        for (id, samples) in &latencies {
            if is_warm {
                self.totals.get(*id).add(samples);
            }
            recent.get(*id).add(samples);
        }
        self.add_audit(machine, report);
        self.overruns += overruns;
        self.run.merge(&counts);
        self.secrets.extend(secrets);
        self.not_secret.extend(shown);
        for mark in marks {
            self.mark(Mark { at_us: self.shared.elapsed_us(mark.at_us), ..mark });
        }

        if let Some(ending) = self.ending(all) {
            self.shared.stop(ending);
        }
        let progress = (all.at_us >= self.shown.0 + PROGRESS_US).then(|| self.progress(all))?;
        if self.shared.ending().is_none() && progress.elapsed_us >= PROGRESS_US {
            self.run.stopped_by = reason_to_stop(&progress.so_far, &self.shared.plan.gates);
            self.run.stopped_by.iter().for_each(|_| self.shared.stop(Ending::Stopped));
        }
        Some(progress)
    }

    pub(crate) fn add_audit(&mut self, machine: u32, report: Report) {
        let warm_us = self.shared.audit.warm_us();
        self.audit.add(machine, report, |id, us, times, ended_us| {
            if ended_us >= warm_us {
                self.totals.get(id).record(us, times);
            }
            self.open.2.get(id).record(us, times);
        });
    }

    fn close_interval(&mut self) {
        let (at_us, interval, recent) = &mut self.open;
        interval.latency =
            recent.drain(|id, samples| (self.shared.plan.latencies[id].clone(), samples.finish()));
        self.run.timeline.add(*at_us, &std::mem::take(interval));
    }

    fn mark(&mut self, new: Mark) {
        let marks = &mut self.run.timeline.marks;
        let repeats =
            |old: &Mark| old.text == new.text && old.at_us.abs_diff(new.at_us) < SAME_MARK_US;
        if marks.len() < MAX_MARKS && !marks.iter().any(repeats) {
            marks.push(new);
        }
    }

    fn audits(&self) -> bool {
        let plan = &self.shared.plan;
        !plan.kinds.is_empty() || !plan.counters.is_empty()
    }

    fn ending(&self, all: Status) -> Option<Ending> {
        if all.has_setup_failed {
            return Some(Ending::SetupFailed);
        }
        let (plan, steps_ended_us) = (&self.shared.plan, all.steps_ended_us?);
        self.shared.start_draining();
        let settle_us = match () {
            () if self.audits() => SETTLE_US,
            () if plan.reconnects() || plan.reacts || plan.goes_offline() => SHORT_SETTLE_US,
            () => return Some(Ending::Complete),
        };
        let drain = Drain {
            steps_ended_us,
            busy_us: all.busy_us,
            is_owed: self.audit.is_owed() || all.is_behind != Some(false),
            last_arrival_us: all.last_arrival_us,
            last_progress_us: all.last_progress_us,
        };
        drain.ending(plan.drain_us, settle_us, all.known_us)
    }

    /// Rates are worked out over this, so it leaves out most of the quiet at the end.
    fn duration_us(&self, ending: Ending, stopped_us: u64) -> u64 {
        let all = Status::of_all(&self.statuses);
        match all.steps_ended_us.map(|ended_us| ended_us.max(all.busy_us)) {
            Some(ended_us) if !self.audits() && !self.shared.plan.reconnects() => ended_us,
            Some(ended_us) if ending == Ending::Complete => {
                stopped_us.min(ended_us.max(all.last_arrival_us) + SHORT_SETTLE_US)
            }
            _ => stopped_us,
        }
    }

    fn progress(&mut self, Status { at_us, users, .. }: Status) -> Progress {
        let traffic = &self.run.traffic;
        let events = traffic.frames_in + traffic.frames_out + traffic.requests;
        let (before_us, before) = std::mem::replace(&mut self.shown, (at_us, events));
        let plan = &self.shared.plan;
        let so_far = self.so_far(self.shared.elapsed_us(at_us));
        let busiest =
            self.totals.used().max_by_key(|(id, samples)| (*id != Plan::CONNECT, samples.count()));
        Progress {
            elapsed_us: self.shared.elapsed_us(at_us),
            users,
            per_second: (events - before) * 1_000_000 / (at_us - before_us),
            p99: busiest
                .map(|(id, samples)| (plan.latencies[id].clone(), samples.quantile_us(0.99))),
            lost: so_far.kinds.values().fold(so_far.delivery.lost, |lost, kind| lost + kind.lost),
            errors: self.run.errors.total,
            draining: self.shared.is_draining(),
            so_far,
        }
    }

    fn so_far(&self, at_us: u64) -> Run {
        let plan = &self.shared.plan;
        let sampled = self.totals.used();
        let mut run = Run {
            variant: plan.variant.clone(),
            duration_us: at_us,
            latency: sampled.map(|(id, it)| (plan.latencies[id].clone(), it.finish())).collect(),
            probes: self.run.probes.clone(),
            recorded: self.run.recorded.clone(),
            errors: self.run.errors.clone(),
            reconnects: self.run.reconnects,
            traffic: self.run.traffic,
            users: self.run.users,
            ..Run::default()
        };
        findings::add_counts(&mut run, plan, &self.audit.counts());
        run
    }

    pub(crate) fn finish(mut self) -> Run {
        self.close_interval();
        let warmup_us = self.shared.plan.warmup_us;
        if (1..self.open.0).contains(&warmup_us) {
            self.mark(Mark { at_us: warmup_us, text: "The warmup ends".to_owned() });
        }
        let (ending, stopped_us) = self.shared.ending().expect("the threads have stopped");
        let duration_us = self.shared.elapsed_us(self.duration_us(ending, stopped_us));
        let (plan, mut run) = (&self.shared.plan, self.run);
        run.latency = self
            .totals
            .drain(|id, samples: &Samples| (plan.latencies[id].clone(), samples.finish()));
        let found = self.audit.finish(self.shared.in_flight_from_us());
        findings::add(&mut run, &self.shared, found);

        if self.overruns > 0 {
            run.notes.push(format!(
                "In {} rounds of `every`, waits that were not for the server took longer than the interval. The next rounds started late, so the load was lighter than asked for; that is in no latency.",
                format::count(self.overruns),
            ));
        }
        match ending {
            Ending::Interrupted => run.verdict = Verdict::Interrupted,
            Ending::OutOfTime => run.notes.push(format!(
                "Messages were still arriving, or reactions still running, {MAX_DRAINS} drains after the last step, so some that count as lost may only be late. Raise `drain` to wait longer."
            )),
            Ending::Complete | Ending::Silence | Ending::Stopped | Ending::Broken | Ending::SetupFailed => {}
        }
        run.generator.lag_p99_us = run.generator.lag_at(0.99);
        run.generator.max_lag_us = plan.max_lag_us;
        run.generator.threads = run.generator.lag.len();
        run.timeline.marks.sort_by_key(|mark| mark.at_us);
        let mut run = Run {
            variant: plan.variant.clone(),
            params: plan.params.clone(),
            protocol: plan.protocol.name.to_owned(),
            duration_us,
            started_at: message_traces::wall_time(
                &self.shared,
                self.shared.origin_us().unwrap_or(0),
            ),
            warmup_us,
            ..run
        };
        self.secrets.extend(self.shared.config.setup.private());
        self.secrets.retain(|value| !self.not_secret.contains(value));
        plan.secrets.mask_run(&mut run, &self.secrets);
        if ending == Ending::SetupFailed {
            run.setup_failure = Some(setup_failure("set-up", run.errors.groups.first()));
        }
        run
    }
}
