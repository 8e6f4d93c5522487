//! Runs one machine's part of the users, and keeps the other machines and the aggregator informed.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval_at, sleep_until};

use super::barriers::Barriers;
use super::{Incoming, News, Order, Outgoing, Report};
use crate::shared::Shared;
use crate::slice::{Figures, SLICE_US, Slice, Status};
use crate::threads::Threads;
use chatstorm_audit::{self as audit, MachineAudit};

use crate::{Config, Ending, Part};
use chatstorm_core::result::{Latencies, Precision};
use chatstorm_scenario::Plan;

pub struct Participant {
    shared: Arc<Shared>,
    audit: MachineAudit,
    barriers: Barriers,
    /// What to add to this machine's time to get the run's.
    correction_us: i64,
    /// The status of each thread.
    statuses: Vec<Status>,
    /// What the threads have measured since the last report, and when that was.
    unreported: (Figures, Latencies),
    reported_us: u64,
}

impl Drop for Participant {
    fn drop(&mut self) {
        self.shared.stop(Ending::Broken);
    }
}

impl Participant {
    /// `config` has been prepared. Every machine gets the same `identity`, and the same moment as
    /// `begins`.
    pub fn new(
        plan: Arc<Plan>,
        config: Config,
        part: Part,
        identity: u64,
        begins: Instant,
    ) -> Self {
        let shared = Arc::new(Shared::agreed(plan, config, part, identity, begins));
        let latencies = Latencies::new(shared.plan.latencies.len(), Precision::Run);
        Self {
            audit: MachineAudit::new(shared.audit.clone()),
            barriers: Barriers::new(&shared),
            correction_us: 0,
            statuses: vec![Status::default(); shared.config.threads],
            unreported: (Figures::default(), latencies),
            reported_us: 0,
            shared,
        }
    }

    /// Runs the users, and returns the last report. Dropping the future stops them.
    pub async fn run(
        mut self,
        mut incoming: UnboundedReceiver<Incoming>,
        mut send: impl FnMut(Outgoing),
    ) -> io::Result<Report> {
        let begins = self.shared.clock.0.into();
        sleep_until(begins).await;
        let mut threads = Threads::start(&self.shared)?;
        let mut news_time = interval_at(begins, Duration::from_micros(SLICE_US));
        news_time.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut was_stopped = false;
        loop {
            tokio::select! {
                biased;
                _ = news_time.tick(), if !was_stopped => send(self.news()),
                slice = threads.next_slice() => match slice {
                    Some(slice) => self.add(slice).into_iter().for_each(&mut send),
                    None => break,
                },
                Some(message) = incoming.recv() => was_stopped |= self.take(message),
            }
        }
        threads.join()?;
        if !was_stopped {
            return Err(io::Error::other("its threads ended before the run did"));
        }

        while self.audit.begin_closing_step() {
            send(self.news());
            while !self.audit.are_all_in_step() {
                self.take(incoming.recv().await.ok_or(io::ErrorKind::BrokenPipe)?);
            }
        }
        let audit = self.audit.last_report(self.shared.in_flight_from_us());
        Ok(self.report(audit))
    }

    /// Returns whether it was the order to stop.
    fn take(&mut self, message: Incoming) -> bool {
        match message {
            Incoming::Drift(drift) => {
                self.correction_us = drift.correction_us;
                self.audit.set_drift(drift);
            }
            Incoming::Order(Order::Values(json)) => self.shared.config.setup.replace(&json),
            Incoming::Order(Order::Drain) => self.shared.start_draining(),
            Incoming::Order(Order::Stop { ending, lost }) => {
                self.audit.stop(&lost);
                self.shared.stop(ending);
                return true;
            }
            Incoming::News(news) => {
                let until_us = self.audit.read_news(news.audit);
                news.barriers
                    .into_iter()
                    .for_each(|it| self.barriers.add(&self.shared, it, until_us));
            }
        }
        false
    }

    fn news(&mut self) -> Outgoing {
        let barriers = self.barriers.newly_reached(&self.shared);
        Outgoing::News(Box::new(News {
            audit: self.audit.news(self.shared.clock.now_us()),
            barriers,
        }))
    }

    /// Returns a report when every thread has finished another slice.
    fn add(&mut self, Slice { thread, figures, journal }: Slice) -> Option<Outgoing> {
        let (unreported, latencies) = &mut self.unreported;
        self.statuses[thread] = figures.status;
        self.audit.enter(journal);
        unreported.counts.merge(&figures.counts);
        unreported.marks.extend(figures.marks);
        unreported.secrets.extend(figures.secrets);
        unreported.shown.extend(figures.shown);
        unreported.overruns += figures.overruns;
        figures.latencies.iter().for_each(|(id, samples)| latencies.get(*id).add(samples));

        let at_us = Status::of_all(&self.statuses).at_us;
        if at_us / SLICE_US == self.reported_us / SLICE_US || self.shared.ending().is_some() {
            return None;
        }
        self.reported_us = at_us;
        let audit = self.audit.report();
        Some(Outgoing::Report(Box::new(self.report(audit))))
    }

    fn report(&mut self, audit: audit::Report) -> Report {
        let correction_us = self.correction_us;
        let run_time = |at_us: u64| at_us.saturating_add_signed(correction_us);
        let all = Status::of_all(&self.statuses);
        let mut figures = std::mem::take(&mut self.unreported.0);
        figures.latencies = self.unreported.1.drain(|id, samples| (id, samples.sparse()));
        figures.marks.iter_mut().for_each(|mark| mark.at_us = run_time(mark.at_us));
        figures.status = Status {
            // Whole slices only, so that each stays in one interval of the timeline.
            at_us: all.at_us.saturating_add_signed(correction_us - correction_us % SLICE_US as i64),
            known_us: run_time(all.known_us),
            steps_ended_us: all.steps_ended_us.map(run_time),
            busy_us: run_time(all.busy_us),
            last_arrival_us: run_time(all.last_arrival_us),
            last_progress_us: run_time(all.last_progress_us),
            ..all
        };
        Report { figures, audit }
    }
}
