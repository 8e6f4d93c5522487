//! Joins the machines' reports into one run, and tells them when to stop.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use super::{Order, Report};
use crate::collector::Collector;
use crate::shared::Shared;
use crate::{Config, Ending, Part, Progress};
use chatstorm_core::format::duration;
use chatstorm_core::result::{Run, Worker};
use chatstorm_scenario::Plan;

pub struct Aggregator {
    shared: Arc<Shared>,
    collector: Collector,
    workers: Vec<Worker>,
    /// The workers that have neither finished nor been lost.
    running: Vec<u32>,
    last_order: Option<Order>,
    /// How many changes of the set-up's values the machines know of.
    changes_told: u64,
}

impl Aggregator {
    /// `workers` are in order of index.
    pub fn new(
        plan: Arc<Plan>,
        config: Config,
        workers: Vec<Worker>,
        identity: u64,
        begins: Instant,
    ) -> Self {
        let part = Part { index: 0, count: workers.len() as u32 };
        let shared = Arc::new(Shared::agreed(plan, config, part, identity, begins));
        let collector = Collector::new(shared.clone(), workers.len());
        let running = workers.iter().map(|worker| worker.index).collect();
        Self { shared, collector, workers, running, last_order: None, changes_told: 0 }
    }

    pub fn running(&self) -> Vec<u32> {
        self.running.clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.ending().is_some()
    }

    /// Returns progress when it is time to show some.
    pub fn add(&mut self, machine: u32, Report { figures, audit }: Report) -> Option<Progress> {
        self.collector.add(machine as usize, figures, (machine, audit))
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

    /// Marks a machine as lost. What it reported is kept, but nothing that it was still owed counts
    /// as lost.
    pub fn lose(&mut self, machine: u32, why: &str) {
        if self.running.extract_if(.., |it| *it == machine).count() == 0 {
            return;
        }
        self.shared.stop(Ending::Broken);
        self.workers[machine as usize].lost = Some(self.shared.plan.secrets.mask(why, &[]));
        self.collector.audit.lose(machine);
    }

    /// What the machines have yet to be told.
    pub fn new_order(&mut self) -> Option<Order> {
        let setup = &self.shared.config.setup;
        if std::mem::replace(&mut self.changes_told, setup.changes()) != self.changes_told {
            return Some(Order::Values(setup.to_json()));
        }
        let lost = self.workers.iter().filter(|it| it.lost.is_some()).map(|it| it.index);
        let order = match self.shared.ending() {
            Some((ending, _)) => Order::Stop { ending, lost: lost.collect() },
            None => self.shared.is_draining().then_some(Order::Drain)?,
        };
        (self.last_order.replace(order.clone()).as_ref() != Some(&order)).then_some(order)
    }

    /// Call it once no worker is running any more.
    pub fn finish(self) -> Run {
        let Self { collector, workers, .. } = self;
        let mut run = collector.finish();

        // A latency spans two clocks, so the two largest uncertainties add up.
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
        Run { workers, ..run }
    }
}
