//! Joins the workers' slices into one run, and ends it when nothing more is to come.

use std::sync::Arc;

use indexmap::IndexMap;

use super::ending::{Drain, Ending, MAX_DRAINS};
use super::shared::Shared;
use super::slice::{Figures, Standing};
use super::spread::{Balance, Tallied};
use super::{examples, notable};
use crate::format;
use crate::measure::{Book, Journal, Latencies};
use crate::result::{Delivery, Interval, Mark, Precision, Run, Samples, Timeline, Verdict};
use crate::scenario::{DELIVERY, Plan};
use crate::verdict::reason_to_stop;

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
    /// Pairs that have been owed for longer than the drain.
    pub lost: u64,
    pub errors: u64,
    pub draining: bool,
    /// The counts and latencies so far. Lost is what has been owed for longer than the drain.
    pub so_far: Run,
}

pub struct Collector {
    shared: Arc<Shared>,
    run: Run,
    totals: Latencies,
    /// The interval of the timeline that is being filled: a time within it, and what it holds.
    open: (u64, Interval, Latencies),
    pub book: Book,
    /// Of each thread, or of each machine.
    pub standings: Vec<Standing>,
    /// Of each machine. Where there are any, the book holds only a sample.
    pub balances: Vec<Balance>,
    /// False once a machine is lost: what it was owed, or had numbered, only looks lost.
    pub is_whole: bool,
    secrets: Vec<String>,
    /// When progress was last shown, and the frames and requests by then.
    shown: (u64, u64),
}

impl Collector {
    pub fn new(shared: Arc<Shared>, sources: usize) -> Self {
        let plan = &shared.plan;
        Self {
            run: Run::default(),
            totals: Latencies::new(plan.latencies.len(), Precision::Run),
            open: (
                0,
                Interval::default(),
                Latencies::new(plan.latencies.len(), Precision::Interval),
            ),
            book: Book::new(plan.kinds.len()).after_warmup(plan.warmup_us),
            standings: vec![Standing::default(); sources],
            balances: Vec::new(),
            is_whole: true,
            secrets: Vec::new(),
            shown: (0, 0),
            shared,
        }
    }

    /// Returns progress when it is time to show some.
    pub fn add(
        &mut self,
        source: usize,
        Figures { standing, part, latencies, marks, secrets }: Figures,
        journal: Journal,
    ) -> Option<Progress> {
        // A slice is cut just after the tick that ends it; only the last is cut in mid-interval.
        let is_last = !part.generator.lag.is_empty();
        let within_us =
            standing.at_us.saturating_sub(if is_last { 0 } else { Timeline::FIRST_INTERVAL_US });
        let width_us = self.run.timeline.interval_us;
        if within_us / width_us > self.open.0 / width_us {
            self.close_interval();
            self.open.0 = within_us;
        }
        self.standings[source] = standing;
        let all = Standing::of_all(&self.standings);
        let (_, interval, recent) = &mut self.open;
        interval.traffic.merge(&part.traffic);
        interval.errors += part.errors.total;
        interval.drops += part.reconnects.drops;
        interval.users = interval.users.max(all.users);
        let is_warm = within_us >= self.shared.plan.warmup_us;
        for (id, samples) in &latencies {
            if is_warm {
                self.totals.get(*id).add(samples);
            }
            recent.get(*id).add(samples);
        }
        self.enter(journal, standing.at_us);
        self.run.merge(&part);
        self.secrets.extend(secrets);
        marks.into_iter().for_each(|mark| self.mark(mark));

        self.book.tidy(all.at_us);
        if let Some(ending) = self.ending(all) {
            self.shared.stop(ending);
        }
        let progress = (all.at_us >= self.shown.0 + PROGRESS_US).then(|| self.progress(all))?;
        if self.shared.ending().is_none() {
            self.run.stopped_by = reason_to_stop(&progress.so_far, &self.shared.plan.gates);
            self.run.stopped_by.iter().for_each(|_| self.shared.stop(Ending::Stopped));
        }
        Some(progress)
    }

    pub fn enter(&mut self, journal: Journal, at_us: u64) {
        let Shared { plan, ledger, .. } = &*self.shared;
        self.book.enter(ledger, journal, at_us, |complete, first_us, last_us| {
            let latency = plan.kinds[ledger.kind(complete.stamp.stream)].latency;
            for (id, us) in (latency + 1..).zip([first_us, last_us]) {
                if complete.stamp.due_us + us >= plan.warmup_us {
                    self.totals.get(id).record(us, complete.stands_for.into());
                }
                self.open.2.get(id).record(us, complete.stands_for.into());
            }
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
        !plan.kinds.is_empty() || !plan.counters.is_empty() || plan.reconnects()
    }

    fn ending(&self, all: Standing) -> Option<Ending> {
        let steps_ended_us = all.steps_ended_us?;
        self.shared.start_draining();
        if !self.audits() {
            return Some(Ending::Complete);
        }
        let drain = Drain {
            steps_ended_us,
            is_owed: self.book.is_owed() || all.is_behind != Some(false),
            last_arrival_us: all.last_arrival_us,
            last_progress_us: all.last_progress_us,
        };
        drain.ending(self.shared.plan.drain_us, all.heard_us)
    }

    /// Each kind's audit, and how many pairs are left out of it as still on their way.
    fn settled(&self, in_flight_from_us: u64) -> (IndexMap<String, Delivery>, u64) {
        let mut kinds: Vec<_> = self.run.kinds.values().copied().collect();
        let in_flight = match &self.balances[..] {
            [] => self.book.settle(&self.shared.ledger, &mut kinds, in_flight_from_us),
            balances => Balance::settle(balances, &mut kinds),
        };
        (self.run.kinds.keys().cloned().zip(kinds).collect(), in_flight)
    }

    fn progress(&mut self, Standing { at_us, users, .. }: Standing) -> Progress {
        let traffic = &self.run.traffic;
        let events = traffic.frames_in + traffic.frames_out + traffic.requests;
        let (before_us, before) = std::mem::replace(&mut self.shown, (at_us, events));
        let plan = &self.shared.plan;
        let so_far = self.so_far(at_us);
        let busiest =
            self.totals.used().max_by_key(|(id, samples)| (*id != Plan::CONNECT, samples.count()));
        Progress {
            elapsed_us: at_us,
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
        let (mut kinds, _) = self.settled(at_us.saturating_sub(plan.drain_us));
        let sampled = self.totals.used();
        Run {
            variant: plan.variant.clone(),
            duration_us: at_us,
            latency: sampled.map(|(id, it)| (plan.latencies[id].clone(), it.finish())).collect(),
            delivery: kinds.shift_remove(DELIVERY).unwrap_or_default(),
            kinds,
            probes: self.run.probes.clone(),
            errors: self.run.errors.clone(),
            reconnects: self.run.reconnects,
            traffic: self.run.traffic,
            users: self.run.users,
            ..Run::default()
        }
    }

    pub fn finish(mut self) -> Run {
        self.close_interval();
        let warmup_us = self.shared.plan.warmup_us;
        if (1..self.open.0).contains(&warmup_us) {
            self.mark(Mark { at_us: warmup_us, text: "The warmup ends".to_owned() });
        }
        let (ending, stopped_us) = self.shared.ending().expect("the workers have stopped");
        let steps_ended_us = Standing::of_all(&self.standings).steps_ended_us;
        let duration_us = steps_ended_us.filter(|_| !self.audits()).unwrap_or(stopped_us);
        let (kinds, in_flight) = self.settled(self.shared.in_flight_from_us());
        let (Shared { plan, tallies, .. }, mut run) = (&*self.shared, Run { kinds, ..self.run });

        let tallied = Balance::tallied(&self.balances).unwrap_or_else(|| Tallied::of(tallies));
        for (counter, tally) in run.counters.values_mut().zip(tallied) {
            (counter.sent, counter.unconfirmed, counter.from) =
                (tally.sent, tally.unconfirmed, tally.from);
        }
        let has_loss = self.is_whole && run.kinds.values().any(|kind| kind.lost > 0);
        let lost_until_us = if has_loss { self.shared.in_flight_from_us() } else { 0 };
        let missing = self.book.unfinished();
        let missing =
            missing.filter(|it| it.unconfirmed || it.published.stamp.due_us < lost_until_us);
        examples::add_missing(&mut run, missing, &self.shared);
        self.balances.into_iter().flat_map(|it| it.examples).for_each(|it| run.add_fault(it));
        run.delivery = run.kinds.shift_remove(DELIVERY).unwrap_or_default();

        if in_flight > 0 {
            let in_flight = format::count(in_flight);
            run.notes.push(format!("{in_flight} deliveries were still on their way when the run stopped, and are not counted as expected."));
        }
        match ending {
            Ending::Interrupted => run.verdict = Verdict::Interrupted,
            Ending::OutOfTime => run.notes.push(format!(
                "Messages were still arriving {MAX_DRAINS} drains after the last step, so some that count as lost may only be late. Raise `drain` to wait longer."
            )),
            Ending::Complete | Ending::Silence | Ending::Stopped | Ending::Broken => {}
        }
        run.generator.lag_p99_us = run.generator.lag_at(0.99);
        run.generator.max_lag_us = plan.max_lag_us;
        run.generator.threads = run.generator.lag.len();
        run.timeline.marks.sort_by_key(|mark| mark.at_us);
        let mut run = Run {
            variant: plan.variant.clone(),
            params: plan.params.clone(),
            protocol: plan.protocol.name.to_owned(),
            latency: self
                .totals
                .drain(|id, samples: &Samples| (plan.latencies[id].clone(), samples.finish())),
            duration_us,
            started_at: notable::wall_time(&self.shared, 0),
            warmup_us,
            traces: notable::traces(&self.book, &self.shared, lost_until_us),
            ..run
        };
        plan.secrets.mask_run(&mut run, &self.secrets);
        run
    }
}
