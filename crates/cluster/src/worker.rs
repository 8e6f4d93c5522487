//! The worker process, which runs its share of each run that the coordinator hands out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::MAX_SILENCE;
use super::broker::{Broker, Topic};
use super::clock::Estimate;
use super::link::{Event, Link, Sender, decode};
use super::message::{Assignment, ToCoordinator, ToWorkers, WorkerMessage};
use chatstorm_core::format::duration;
use chatstorm_core::result::Worker;
use chatstorm_engine::distributed::{Drift, Incoming, Order, Outgoing, Participant};
use chatstorm_engine::limits::Usage;
use chatstorm_engine::{Config, Part};
use chatstorm_run::{self as run, Options};
use chatstorm_scenario::Plan;
use chatstorm_transport::{Network, Tls};

pub struct WorkerOptions {
    pub broker: Broker,
    pub index: u32,
    /// How long to wait for Redis and the coordinator at the start.
    pub max_wait: Duration,
    /// Overrides the coordinator's number of threads.
    pub threads: Option<usize>,
    pub sources: Vec<IpAddr>,
    pub allow_exec: bool,
}

struct Prepared {
    plan: Arc<Plan>,
    config: Config,
    part: Part,
    identity: u64,
    described: Worker,
}

/// Publishes this worker's messages, marked with its index and process id.
#[derive(Clone)]
struct Publisher {
    sender: Sender,
    index: u32,
    process: u64,
}

impl Publisher {
    fn send(&self, message: WorkerMessage) {
        let Self { index, process, .. } = *self;
        self.sender.send(Topic::Coordinator, &ToCoordinator { index, process, message });
    }

    async fn clock(&self) -> Result<Estimate> {
        self.sender.flush().await.context("the link to Redis has failed")
    }
}

struct Session<'a> {
    options: &'a WorkerOptions,
    link: Link<ToWorkers>,
    publisher: Publisher,
    /// When the coordinator's latest message arrived. None before the first.
    heard: Option<Instant>,
    coordinator: Option<u64>,
    since: Instant,
}

/// Serves runs until the coordinator dismisses the worker. If `stop` resolves first, its text is
/// returned as the error.
pub async fn work(options: &WorkerOptions, stop: impl Future<Output = String>) -> Result<()> {
    let (index, process, since) = (options.index, rand::random(), Instant::now());
    let heartbeat = ToCoordinator { index, process, message: WorkerMessage::Heartbeat };
    let opening = async {
        options.broker.reach(options.max_wait).await?;
        Link::open(&options.broker, Topic::Workers, (Topic::Coordinator, &heartbeat)).await
    };
    let mut stop = std::pin::pin!(stop);
    let link = tokio::select! { link = opening => link?, why = &mut stop => bail!(why) };
    let publisher = Publisher { sender: link.sender.clone(), index, process };
    let mut session = Session {
        options,
        link,
        publisher: publisher.clone(),
        heard: None,
        coordinator: None,
        since,
    };
    let outcome = tokio::select! { biased; outcome = session.serve() => outcome, why = stop => Err(anyhow!(why)) };
    if let Err(error) = &outcome {
        publisher.send(WorkerMessage::Failed(format!("{error:#}")));
        let _ = tokio::time::timeout(Duration::from_secs(1), publisher.sender.flush()).await;
    }
    outcome
}

impl Session<'_> {
    /// Waits for the next event. An error means that the worker no longer has a coordinator.
    async fn next(&mut self) -> Result<Event<ToWorkers>> {
        let (since, max_wait) =
            self.heard.map_or((self.since, self.options.max_wait), |heard| (heard, MAX_SILENCE));
        let event = self.link.next(since + max_wait).await?.with_context(|| {
            let (run, waited) =
                (&self.options.broker.run_id, duration(max_wait.as_micros() as u64));
            format!("the coordinator of the run `{run}` has not been heard for {waited}")
        })?;
        match &event {
            Event::Message(ToWorkers::Refuse { process, why })
                if *process == self.publisher.process =>
            {
                bail!("{why}")
            }
            Event::Message(ToWorkers::Heartbeat { process })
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
                ToWorkers::Prepare { processes } if processes.contains(&self.publisher.process) => {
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
        let WorkerOptions { broker, index, threads, sources, allow_exec, .. } = self.options;
        let assignment: Assignment = decode(&broker.fetch_plan().await?)?;
        let Assignment { scenario, trust, http2, seed, identity, run_id, setup, .. } = assignment;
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
        let config = Config {
            target: plan.target.url().cloned(),
            threads: options.threads(&plan),
            seed,
            run_id,
            ..Config::default()
        };
        config.setup.replace(&setup);
        let config = config.prepared(&plan, part.users(&plan));

        let clock = self.publisher.clock().await?;
        let our_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let described = Worker {
            index: *index,
            host: nix::sys::utsname::uname()?.nodename().to_string_lossy().into_owned(),
            machine: run::machine(),
            users: part.users(&plan),
            threads: config.threads,
            clock_offset_us: our_us - clock.redis_us(Instant::now()),
            clock_uncertainty_us: clock.uncertainty_us,
            ..Worker::default()
        };
        self.publisher.send(WorkerMessage::Ready { worker: Box::new(described.clone()), warnings });
        Ok(Prepared { plan, config, part, identity, described })
    }

    async fn run(&mut self, prepared: Prepared, at_us: i64) -> Result<()> {
        let Prepared { plan, config, part, identity, mut described } = prepared;
        let (first, usage_before) = (self.publisher.clock().await?, Usage::so_far());
        let participant = Participant::new(plan, config, part, identity, first.instant(at_us));
        described.clock_uncertainty_us = 0;
        let mut drift = |now: Estimate| {
            described.clock_drift_us = first.offset_us - now.offset_us;
            described.clock_uncertainty_us = now.uncertainty_us.max(described.clock_uncertainty_us);
            Drift {
                correction_us: now.offset_us - first.offset_us,
                uncertainty_us: now.uncertainty_us,
            }
        };
        let ((inward, incoming), publisher) = (unbounded_channel(), self.publisher.clone());
        let _ = inward.send(Incoming::Drift(drift(first)));
        let running = participant.run(incoming, |outgoing| match outgoing {
            Outgoing::News(news) => publisher.sender.send(Topic::Workers, &ToWorkers::News(news)),
            Outgoing::Report(report) => publisher.send(WorkerMessage::Report(report)),
        });
        let report = tokio::select! {
            report = running => report?,
            Err(error) = self.pass_inward(inward, &mut drift) => return Err(error),
        };
        drift(publisher.clock().await?);
        let usage = Usage::so_far();
        (described.cpu_us, described.peak_rss_bytes) =
            (usage.cpu_us - usage_before.cpu_us, usage.peak_rss_bytes);
        publisher.send(WorkerMessage::Finished(Box::new((report, described))));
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
                    if lost.contains(&self.publisher.index) =>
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
