//! A worker: it runs its part of each run that the coordinator hands out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::SILENCE;
use super::clock::Estimate;
use super::link::{Event, Link, Sender, decode};
use super::meeting::{Meeting, Topic};
use super::message::{Assignment, ToCoordinator, ToWorkers, Word};
use crate::engine::distributed::{Drift, Incoming, Order, Outgoing, Participant};
use crate::engine::limits::Usage;
use crate::engine::{Part, Setup};
use crate::format::duration;
use crate::result::Worker;
use crate::run::{self, Options};
use crate::scenario::Plan;
use crate::transport::{Network, Tls};

pub struct Duty {
    pub meeting: Meeting,
    pub index: u32,
    /// How long Redis and the coordinator may take to come.
    pub patience: Duration,
    /// In place of the coordinator's.
    pub threads: Option<usize>,
    pub sources: Vec<IpAddr>,
    pub allow_exec: bool,
}

struct Prepared {
    plan: Arc<Plan>,
    setup: Setup,
    part: Part,
    identity: u64,
    described: Worker,
}

/// A worker's way to the others.
#[derive(Clone)]
struct Voice {
    sender: Sender,
    index: u32,
    process: u64,
}

impl Voice {
    fn say(&self, word: Word) {
        let Self { index, process, .. } = *self;
        self.sender.send(Topic::Coordinator, &ToCoordinator { index, process, word });
    }

    async fn clock(&self) -> Result<Estimate> {
        self.sender.flush().await.context("the link to Redis has failed")
    }
}

struct Post<'a> {
    duty: &'a Duty,
    link: Link<ToWorkers>,
    voice: Voice,
    /// When the coordinator was last heard. None before it first is.
    heard: Option<Instant>,
    coordinator: Option<u64>,
    since: Instant,
}

/// Returns when the coordinator dismisses it. `stop` resolves to why it must end before that.
pub async fn work(duty: &Duty, stop: impl Future<Output = String>) -> Result<()> {
    let (index, process, since) = (duty.index, rand::random(), Instant::now());
    let beat = ToCoordinator { index, process, word: Word::Beat };
    let opening = async {
        duty.meeting.reach(duty.patience).await?;
        Link::open(&duty.meeting, Topic::Workers, (Topic::Coordinator, &beat)).await
    };
    let mut stop = std::pin::pin!(stop);
    let link = tokio::select! { link = opening => link?, why = &mut stop => bail!(why) };
    let voice = Voice { sender: link.sender.clone(), index, process };
    let mut post = Post { duty, link, voice: voice.clone(), heard: None, coordinator: None, since };
    let outcome = tokio::select! { biased; outcome = post.serve() => outcome, why = stop => Err(anyhow!(why)) };
    if let Err(error) = &outcome {
        voice.say(Word::Failed(format!("{error:#}")));
        let _ = tokio::time::timeout(Duration::from_secs(1), voice.sender.flush()).await;
    }
    outcome
}

impl Post<'_> {
    /// An error means that it has no coordinator any more.
    async fn next(&mut self) -> Result<Event<ToWorkers>> {
        let (since, patience) =
            self.heard.map_or((self.since, self.duty.patience), |heard| (heard, SILENCE));
        let event = self.link.next(since + patience).await?.with_context(|| {
            let (run, waited) = (&self.duty.meeting.run_id, duration(patience.as_micros() as u64));
            format!("the coordinator of the run `{run}` has not been heard for {waited}")
        })?;
        match &event {
            Event::Message(ToWorkers::Refuse { process, why })
                if *process == self.voice.process =>
            {
                bail!("{why}")
            }
            Event::Message(ToWorkers::Beat { process })
                if self.coordinator.get_or_insert(*process) != process =>
            {
                bail!("it still works for an earlier coordinator of this name; start it again")
            }
            Event::Message(ToWorkers::News(_)) | Event::Clock(_) => {}
            Event::Message(_) => self.heard = Some(Instant::now()),
        }
        Ok(event)
    }

    async fn serve(&mut self) -> Result<()> {
        let mut prepared = None;
        loop {
            let Event::Message(message) = self.next().await? else { continue };
            match message {
                ToWorkers::Prepare { processes } if processes.contains(&self.voice.process) => {
                    prepared = Some(self.prepare(processes.len() as u32).await?);
                }
                ToWorkers::Begin { at_us } => {
                    if let Some(prepared) = prepared.take() {
                        self.run(prepared, at_us).await?;
                    }
                }
                ToWorkers::Dismiss => return Ok(()),
                _ => {}
            }
        }
    }

    async fn prepare(&self, count: u32) -> Result<Prepared> {
        let Duty { meeting, index, threads, sources, allow_exec, .. } = self.duty;
        let assignment: Assignment = decode(&meeting.fetch_plan().await?)?;
        let Assignment { scenario, trust, http2, seed, identity, .. } = assignment;
        let tls = Tls::new(trust).map_err(anyhow::Error::msg)?;
        let suite = scenario.suite(Network { tls, sources: sources.clone(), http2 })?;
        let plan = suite.plans().next().expect("one variant was asked for").clone();
        ensure!(
            *allow_exec || !plan.runs_programs,
            "this scenario runs programs with `exec`; start each worker with --allow-exec, or CHATSTORM_ALLOW_EXEC=true"
        );
        let (part, threads) = (Part { index: *index, count }, threads.or(assignment.threads));
        let options =
            Options { threads, seed, allow_exec: *allow_exec, part, ..Options::default() };
        let warnings = run::preflight(&suite, &options)?;
        let setup =
            Setup { target: plan.target.url().cloned(), threads: options.threads(&plan), seed };
        let setup = setup.prepared(&plan, part.users(&plan));

        let clock = self.voice.clock().await?;
        let our_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let described = Worker {
            index: *index,
            host: nix::sys::utsname::uname()?.nodename().to_string_lossy().into_owned(),
            machine: run::machine(),
            users: part.users(&plan),
            threads: setup.threads,
            clock_offset_us: our_us - clock.redis_us(Instant::now()),
            clock_uncertainty_us: clock.uncertainty_us,
            ..Worker::default()
        };
        self.voice.say(Word::Ready { worker: Box::new(described.clone()), warnings });
        Ok(Prepared { plan, setup, part, identity, described })
    }

    async fn run(&mut self, prepared: Prepared, at_us: i64) -> Result<()> {
        let Prepared { plan, setup, part, identity, mut described } = prepared;
        let (first, usage_before) = (self.voice.clock().await?, Usage::so_far());
        let participant = Participant::new(plan, setup, part, identity, first.instant(at_us));
        described.clock_uncertainty_us = 0;
        let mut drift = |now: Estimate| {
            described.clock_drift_us = first.offset_us - now.offset_us;
            described.clock_uncertainty_us = now.uncertainty_us.max(described.clock_uncertainty_us);
            Drift {
                correction_us: now.offset_us - first.offset_us,
                uncertainty_us: now.uncertainty_us,
            }
        };
        let ((inward, incoming), voice) = (unbounded_channel(), self.voice.clone());
        let _ = inward.send(Incoming::Drift(drift(first)));
        let running = participant.run(incoming, |outgoing| match outgoing {
            Outgoing::News(news) => voice.sender.send(Topic::Workers, &ToWorkers::News(news)),
            Outgoing::Report(report) => voice.say(Word::Report(report)),
        });
        let report = tokio::select! {
            report = running => report?,
            Err(error) = self.pass_inward(inward, &mut drift) => return Err(error),
        };
        drift(voice.clock().await?);
        let usage = Usage::so_far();
        (described.cpu_us, described.peak_rss_bytes) =
            (usage.cpu_us - usage_before.cpu_us, usage.peak_rss_bytes);
        voice.say(Word::Finished(Box::new((report, described))));
        Ok(())
    }

    async fn pass_inward(
        &mut self,
        inward: UnboundedSender<Incoming>,
        mut drift: impl FnMut(Estimate) -> Drift,
    ) -> Result<std::convert::Infallible> {
        loop {
            let _ = inward.send(match self.next().await? {
                Event::Clock(estimate) => Incoming::Drift(drift(estimate)),
                Event::Message(ToWorkers::News(news)) => Incoming::News(news),
                Event::Message(ToWorkers::Order(Order::Stop { lost, .. }))
                    if lost.contains(&self.voice.index) =>
                {
                    bail!("the run has given this worker up")
                }
                Event::Message(ToWorkers::Order(order)) => Incoming::Order(order),
                Event::Message(ToWorkers::Dismiss) => bail!("the coordinator has ended in mid-run"),
                Event::Message(_) => continue,
            });
        }
    }
}
