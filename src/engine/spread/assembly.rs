//! Joins the machines' reports into one run, and tells them when to stop.

use std::sync::Arc;
use std::time::Instant;

use super::{Balance, Order, Report};
use crate::engine::collector::Collector;
use crate::engine::shared::Shared;
use crate::engine::slice::Standing;
use crate::engine::{Clock, Ending, Progress, Setup};
use crate::format::count;
use crate::measure::foreign::Sample;
use crate::result::Run;
use crate::scenario::Plan;

pub struct Assembly {
    shared: Arc<Shared>,
    collector: Collector,
    sample: Sample,
    lost: Vec<u32>,
    last_order: Option<Order>,
}

impl Assembly {
    pub fn new(
        plan: Arc<Plan>,
        setup: Setup,
        machines: u32,
        identity: u64,
        begins: Instant,
    ) -> Self {
        let shared = Arc::new(Shared::agreed(plan, setup, identity, begins));
        let mut collector = Collector::new(shared.clone(), machines as usize);
        collector.balances = vec![Balance::default(); machines as usize];
        Self { shared, collector, sample: Sample::default(), lost: Vec::new(), last_order: None }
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

    pub fn interrupt(&self) {
        self.shared.stop(Ending::Interrupted);
    }

    /// What it reported is kept, but nothing that it was still owed counts as lost.
    pub fn lose(&mut self, machine: u32) {
        self.shared.stop(Ending::Broken);
        self.lost.push(machine);
        let balance = &mut self.collector.balances[machine as usize];
        balance.kinds.iter_mut().for_each(|kind| (kind.lost, kind.unconfirmed) = (0, 0));
    }

    /// What the machines have yet to be told.
    pub fn new_order(&mut self) -> Option<Order> {
        let order = match self.shared.ending() {
            Some((ending, _)) => Order::Stop { ending, lost: self.lost.clone() },
            None => self.shared.is_draining().then_some(Order::Drain)?,
        };
        (self.last_order.replace(order.clone()).as_ref() != Some(&order)).then_some(order)
    }

    /// Call it when each machine has sent its last report, or is lost.
    pub fn finish(mut self) -> Run {
        let collector = &mut self.collector;
        collector.is_whole = self.lost.is_empty();
        if collector.is_whole {
            let journal = self.sample.take(&self.shared.ledger, &collector.book, u64::MAX);
            let now_us = self.shared.clock.now_us();
            collector.enter(journal, now_us, now_us >= self.shared.plan.warmup_us);
        }
        let mut run = self.collector.finish();
        let published = run.audits().map(|(_, audit)| audit.published).sum();
        if self.sample.size < published && self.lost.is_empty() {
            run.notes.push(format!(
                "The first and last receiver's latencies, and the slowest and lost messages, are from a sample of {} of the {} messages. Every other figure covers them all.",
                count(self.sample.size),
                count(published),
            ));
        }
        run
    }
}
