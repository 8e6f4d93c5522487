//! The audit's own parts, put together as the engine does, with clocks that disagree.

use std::sync::Arc;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::{Audit, Auditor, Drift, MachineAudit, Member, News, RunAudit, Settings};
use chatstorm_core::result::Delivery;

pub(crate) const DRAIN_US: u64 = 600_000;
/// How far each machine's clock may be from the true time.
pub(crate) const CLOCK_ERROR_US: u64 = 1500;
const THREADS: usize = 2;

struct Machine {
    audit: MachineAudit,
    threads: Vec<Auditor>,
    clock_error_us: i64,
}

pub(crate) struct Machines {
    pub audit: Arc<Audit>,
    machines: Vec<Machine>,
    run: RunAudit,
    members: Vec<Member>,
}

impl Machines {
    pub(crate) fn new(count: u32, users: u32, random: &mut SmallRng) -> Self {
        let audit = |origin| {
            Audit::new(Settings {
                identity: 7,
                origin,
                machines: count,
                threads: THREADS,
                drain_us: DRAIN_US,
                latencies: 6,
                deliveries: vec![0],
                echo: 3,
                catch_up: 4,
                outage: Some(5),
                ..Settings::default()
            })
        };
        let machine = |origin| {
            let (audit, most_us) = (audit(origin), CLOCK_ERROR_US as i64);
            let threads = (0..THREADS).map(|thread| Auditor::new(audit.clone(), thread)).collect();
            let mut audit = MachineAudit::new(audit);
            audit.set_drift(Drift { correction_us: 0, uncertainty_us: CLOCK_ERROR_US });
            Machine { audit, threads, clock_error_us: random.random_range(-most_us..=most_us) }
        };
        let machines = Vec::from_iter((0..count).map(machine));
        let members = (0..users).map(|user| Member::new(&machines[0].threads[0], user)).collect();
        Self { audit: audit(0), machines, run: RunAudit::new(audit(0)), members }
    }

    pub(crate) fn count(&self) -> usize {
        self.machines.len()
    }

    /// Gives `act` the user's part in the audit, its thread's, and the time on its machine's clock.
    pub(crate) fn as_user<T>(
        &mut self,
        user: usize,
        now_us: u64,
        act: impl FnOnce(&mut Member, &mut Auditor, u64) -> T,
    ) -> T {
        let count = self.count();
        let Machine { threads, clock_error_us, .. } = &mut self.machines[user % count];
        act(
            &mut self.members[user],
            &mut threads[user / count % THREADS],
            now_us.strict_add_signed(*clock_error_us),
        )
    }

    /// One machine's threads read their news and hand in their journals. Returns its own news.
    pub(crate) fn tick(&mut self, index: usize, now_us: u64) -> Option<News> {
        let has_peers = self.count() > 1;
        let Machine { audit, threads, clock_error_us } = &mut self.machines[index];
        let now_us = now_us.strict_add_signed(*clock_error_us);
        for auditor in threads {
            for user in auditor.read_news(now_us) {
                self.members[user as usize].catch_up(auditor);
            }
            audit.enter(auditor.take_journal(now_us));
        }
        self.run.add(index as u32, audit.report(), |_, _, _, _| {});
        has_peers.then(|| audit.news(now_us))
    }

    pub(crate) fn deliver_news(&mut self, to: usize, news: News) {
        self.machines[to].audit.read_news(news);
    }

    pub(crate) fn finish(mut self, now_us: u64) -> Delivery {
        for index in 0..self.count() {
            self.machines[index].audit.stop(&[]);
            self.tick(index, now_us);
        }
        for user in 0..self.members.len() {
            self.as_user(user, now_us, |member, auditor, now_us| {
                member.finish(auditor, u64::MAX, now_us)
            });
        }
        for Machine { audit, threads, .. } in &mut self.machines {
            threads.iter_mut().for_each(|auditor| audit.enter(auditor.take_journal(now_us)));
        }
        while self.count() > 1 && self.machines.iter_mut().all(|it| it.audit.begin_closing_step()) {
            for news in Vec::from_iter(self.machines.iter_mut().map(|it| it.audit.news(now_us))) {
                (0..self.count()).for_each(|to| self.deliver_news(to, news.clone()));
            }
            assert!(self.machines.iter().all(|it| it.audit.are_all_in_step()));
        }
        for (index, machine) in (0..).zip(&mut self.machines) {
            self.run.add(index, machine.audit.last_report(u64::MAX), |_, _, _, _| {});
        }
        self.run.finish(u64::MAX).kinds[0]
    }
}
