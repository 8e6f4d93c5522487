//! Joins the machines' reports into one run, and tells them when to stop.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use super::{Balance, Order, Report};
use crate::engine::collector::Collector;
use crate::engine::shared::Shared;
use crate::engine::slice::Standing;
use crate::engine::{Clock, Ending, Progress, Setup};
use crate::format::{count, duration};
use crate::measure::foreign::Sample;
use crate::result::{Run, Worker};
use crate::scenario::Plan;

pub struct Assembly {
    shared: Arc<Shared>,
    collector: Collector,
    sample: Sample,
    workers: Vec<Worker>,
    /// Those that have neither finished nor been lost.
    running: Vec<u32>,
    last_order: Option<Order>,
}

impl Assembly {
    /// `workers` are in order of index.
    pub fn new(
        plan: Arc<Plan>,
        setup: Setup,
        workers: Vec<Worker>,
        identity: u64,
        begins: Instant,
    ) -> Self {
        let shared = Arc::new(Shared::agreed(plan, setup, identity, begins));
        let mut collector = Collector::new(shared.clone(), workers.len());
        collector.balances = vec![Balance::default(); workers.len()];
        let running = workers.iter().map(|worker| worker.index).collect();
        Self { shared, collector, sample: Sample::default(), workers, running, last_order: None }
    }

    pub fn running(&self) -> Vec<u32> {
        self.running.clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.ending().is_some()
    }

    pub fn clock(&self) -> Clock {
        self.shared.clock
    }

    /// Returns progress when it is time to show some.
    pub fn add(
        &mut self,
        machine: u32,
        Report { figures, sample, balance }: Report,
    ) -> Option<Progress> {
        let collector = &mut self.collector;
        balance.into_iter().for_each(|balance| collector.balances[machine as usize] = balance);
        let heard_us = Standing::of_all(&collector.standings).heard_us;
        self.sample.add(sample, figures.standing.at_us);
        let journal = self.sample.take(&self.shared.ledger, &collector.book, heard_us);
        collector.add(machine as usize, figures, journal)
    }

    pub fn add_last(&mut self, report: Report, worker: Worker) {
        let index = worker.index;
        self.add(index, report);
        self.running.retain(|it| *it != index);
        self.workers[index as usize] = worker;
    }

    pub fn interrupt(&self) {
        self.shared.stop(Ending::Interrupted);
    }

    /// What it reported is kept, but nothing that it was still owed counts as lost.
    pub fn lose(&mut self, machine: u32, why: &str) {
        if self.running.extract_if(.., |it| *it == machine).count() == 0 {
            return;
        }
        self.shared.stop(Ending::Broken);
        self.workers[machine as usize].lost = Some(self.shared.plan.secrets.mask(why, &[]));
        self.collector.is_whole = false;
        let balance = &mut self.collector.balances[machine as usize];
        balance.kinds.iter_mut().for_each(|kind| (kind.lost, kind.unconfirmed) = (0, 0));
    }

    /// What the machines have yet to be told.
    pub fn new_order(&mut self) -> Option<Order> {
        let lost = self.workers.iter().filter(|it| it.lost.is_some()).map(|it| it.index);
        let order = match self.shared.ending() {
            Some((ending, _)) => Order::Stop { ending, lost: lost.collect() },
            None => self.shared.is_draining().then_some(Order::Drain)?,
        };
        (self.last_order.replace(order.clone()).as_ref() != Some(&order)).then_some(order)
    }

    /// Call it when none is running any more.
    pub fn finish(self) -> Run {
        let Self { shared, mut collector, mut sample, workers, .. } = self;
        let is_whole = collector.is_whole;
        if is_whole {
            let journal = sample.take(&shared.ledger, &collector.book, u64::MAX);
            collector.enter(journal, shared.clock.now_us());
        }
        let mut run = collector.finish();

        // A latency is between two clocks.
        let mut uncertainties: Vec<_> = workers.iter().map(|it| it.clock_uncertainty_us).collect();
        uncertainties.sort_by_key(|us| Reverse(*us));
        let generator = &mut run.generator;
        generator.clock_uncertainty_us = uncertainties.first_chunk().map_or(0, |[a, b]| a + b);
        generator.cpu_us = workers.iter().map(|it| it.cpu_us).sum();
        generator.peak_rss_bytes = workers.iter().map(|it| it.peak_rss_bytes).max().unwrap_or(0);
        if generator.clock_uncertainty_us > 0 {
            run.notes.push(format!(
                "{} workers shared the users. A latency from one to another may be off by {}, for their clocks.",
                workers.len(),
                duration(generator.clock_uncertainty_us),
            ));
        }
        let published = run.audits().map(|(_, audit)| audit.published).sum();
        if sample.size < published && is_whole {
            run.notes.push(format!(
                "The first and last receiver's latencies, and the lists of slowest and lost messages, are from a sample of {} of the {} messages. Every other figure covers them all.",
                count(sample.size),
                count(published),
            ));
        }
        Run { workers, ..run }
    }
}
