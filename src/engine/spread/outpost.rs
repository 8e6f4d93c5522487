//! Runs one machine's part of the users, and keeps the other machines and the assembly informed.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval_at, sleep_until};

use super::accounts::Accounts;
use super::inbox::Inbox;
use super::message::Phase;
use super::{Balance, Drift, Incoming, News, Order, Outgoing, Part, Report, Spread};
use crate::engine::shared::Shared;
use crate::engine::slice::{Figures, Slice, Standing};
use crate::engine::threads::Threads;
use crate::engine::worker::SLICE_US;
use crate::engine::{Ending, Setup};
use crate::measure::Latencies;
use crate::measure::foreign::Key;
use crate::result::Precision;
use crate::scenario::Plan;
use crate::scenario::template::to_json;

/// How often the audit is gone through, for a balance and for new doubts.
const REVIEW_US: u64 = 5 * SLICE_US;

pub struct Outpost {
    shared: Arc<Shared>,
    inbox: Inbox,
    accounts: Accounts,
    drift: Drift,
    /// Of each thread.
    standings: Vec<Standing>,
    /// What the threads have measured since the last report, and when that was.
    unreported: (Figures, Latencies),
    reported_us: u64,
    /// For the next news.
    doubts: Vec<Range<Key>>,
    /// The doubts of others, which the next news answers.
    asked: Vec<Range<Key>>,
    /// Those that the others have not been told of.
    unreached_barriers: Vec<usize>,
}

fn spread(shared: &Shared) -> &Spread {
    shared.spread.as_ref().expect("an outpost runs a part")
}

impl Drop for Outpost {
    fn drop(&mut self) {
        self.shared.stop(Ending::Broken);
    }
}

impl Outpost {
    /// `setup` has been prepared. Every machine gets the same `identity`, and the same moment as
    /// `begins`.
    pub fn new(plan: Arc<Plan>, setup: Setup, part: Part, identity: u64, begins: Instant) -> Self {
        let shared = Arc::new(Shared::agreed(plan, setup, identity, begins).for_part(part));
        let latencies = Latencies::new(shared.plan.latencies.len(), Precision::Run);
        Self {
            inbox: Inbox::new(shared.clone()),
            accounts: Accounts::new(shared.clone()),
            drift: Drift::default(),
            standings: vec![Standing::default(); shared.setup.threads],
            unreported: (Figures::default(), latencies),
            reported_us: 0,
            doubts: Vec::new(),
            asked: Vec::new(),
            unreached_barriers: (0..shared.barriers.len()).collect(),
            shared,
        }
    }

    /// Returns the last report. Dropped half-way, it stops its users.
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
                _ = news_time.tick(), if !was_stopped => send(self.news(Phase::Running)),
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

        for phase in [Phase::Asking, Phase::Answering, Phase::Concluding] {
            self.accounts.dispel_doubts(self.reported_us);
            self.doubts =
                if phase == Phase::Answering { Vec::new() } else { self.accounts.doubts() };
            send(self.news(phase));
            while !self.inbox.have_all_reached(phase) {
                self.take(incoming.recv().await.ok_or(io::ErrorKind::BrokenPipe)?);
            }
        }
        let balance = self.accounts.close(spread(&self.shared));
        Ok(self.report(Some(balance)))
    }

    /// Returns whether it was the order to stop.
    fn take(&mut self, message: Incoming) -> bool {
        let (spread, debts) = (spread(&self.shared), &mut self.accounts.debts);
        match message {
            Incoming::Drift(drift) => self.drift = drift,
            Incoming::Order(Order::Drain) => self.shared.start_draining(),
            Incoming::Order(Order::Stop { ending, lost }) => {
                for machine in lost {
                    self.inbox.lose(machine);
                    debts.forgive(machine);
                }
                self.inbox.pass_on(spread);
                self.shared.stop(ending);
                return true;
            }
            Incoming::News(mut news) => {
                let doubts = std::mem::take(&mut news.doubts);
                news.seen.drain(..).for_each(|keys| debts.note_seen(keys));
                if news.phase == Phase::Concluding {
                    debts.unconfirmed(news.origin, doubts);
                } else if news.origin != spread.part.index {
                    doubts.iter().for_each(|keys| debts.doubt(keys.clone()));
                    self.asked.extend(doubts);
                }
                self.inbox.add(spread, *news, self.drift);
            }
        }
        false
    }

    fn news(&mut self, phase: Phase) -> Outgoing {
        let mut news =
            News { origin: self.shared.part().index, drift: self.drift, phase, ..News::default() };
        self.unreached_barriers.retain(|&index| {
            let Some(shares) = self.shared.barriers[index].take_shares() else { return true };
            let shares = shares.iter().map(|(user, share)| (*user, to_json(share)));
            news.barriers.push((index, shares.collect()));
            false
        });
        news.doubts = std::mem::take(&mut self.doubts);
        let debts = &self.accounts.debts;
        news.seen =
            std::mem::take(&mut self.asked).iter().flat_map(|it| debts.seen_among(it)).collect();

        let mut unsent = spread(&self.shared).unsent();
        (news.batches, news.counters) =
            (unsent.stamps.take(), std::mem::take(&mut unsent.counters));
        news.until_us = self.shared.clock.now_us();
        Outgoing::News(Box::new(news))
    }

    /// Returns a report when every thread has finished another slice.
    fn add(&mut self, Slice { worker, figures, journal, foreign }: Slice) -> Option<Outgoing> {
        let (spread, (unreported, latencies)) = (spread(&self.shared), &mut self.unreported);
        self.standings[worker] = figures.standing;
        self.accounts.enter(spread, journal, foreign, figures.standing.at_us);
        unreported.part.merge(&figures.part);
        unreported.marks.extend(figures.marks);
        unreported.secrets.extend(figures.secrets);
        figures.latencies.iter().for_each(|(id, samples)| latencies.get(*id).add(samples));

        let Standing { at_us, heard_us, .. } = Standing::of_all(&self.standings);
        let has_passed = |every_us| at_us / every_us > self.reported_us / every_us;
        if !has_passed(SLICE_US) || self.shared.ending().is_some() {
            return None;
        }
        let balance = has_passed(REVIEW_US).then(|| {
            self.accounts.tidy(spread, at_us);
            self.accounts.dispel_doubts(at_us);
            self.doubts.extend(self.accounts.new_doubts());
            // A stamp is not lost before its sender's doubts about it can have been heard.
            let patience_us = self.shared.plan.drain_us + REVIEW_US + 2 * SLICE_US;
            self.accounts.balance(heard_us.saturating_sub(patience_us))
        });
        self.reported_us = at_us;
        Some(Outgoing::Report(Box::new(self.report(balance))))
    }

    fn report(&mut self, balance: Option<Balance>) -> Report {
        let correction_us = self.drift.correction_us;
        let run_time = |at_us: u64| at_us.saturating_add_signed(correction_us);
        let all = Standing::of_all(&self.standings);
        let mut figures = std::mem::take(&mut self.unreported.0);
        figures.latencies = self.unreported.1.drain(|id, samples| (id, samples.sparse()));
        figures.marks.iter_mut().for_each(|mark| mark.at_us = run_time(mark.at_us));
        figures.standing = Standing {
            // Whole slices only, so that each stays in one interval of the timeline.
            at_us: all.at_us.saturating_add_signed(correction_us - correction_us % SLICE_US as i64),
            heard_us: run_time(all.heard_us),
            users: all.users,
            steps_ended_us: all.steps_ended_us.map(run_time),
            is_behind: all.is_behind.map(|is_behind| is_behind || self.accounts.is_owed()),
            last_arrival_us: run_time(all.last_arrival_us),
            last_progress_us: run_time(all.last_progress_us),
        };
        Report { figures, sample: std::mem::take(&mut self.accounts.sample), balance }
    }
}
