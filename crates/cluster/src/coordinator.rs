//! The coordinator: waits for the workers, hands them each run, and merges what they report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Mutex;

use super::broker::Broker;
use super::launch::{Launched, Launcher};
use super::link::encode;
use super::membership::{Membership, WorkerEvent};
use super::message::{Assignment, ToWorkers, WorkerMessage};
use chatstorm_core::format::{bytes, duration};
use chatstorm_core::result::Run;
use chatstorm_engine::distributed::Aggregator;
use chatstorm_engine::{Config, Progress};
use chatstorm_run::{Cluster, Interrupt, Options};
use chatstorm_scenario::Plan;

/// The delay between the order to begin and the start of the run, so that every worker receives the
/// order in time.
const LEAD_US: i64 = 300_000;
/// How long to wait for Redis, which may be starting at the same time as the coordinator.
const REDIS_MAX_WAIT: Duration = Duration::from_secs(15);
/// Half of the largest value that Redis can store.
const MAX_PLAN_BYTES: usize = 256 << 20;

pub struct Coordinator {
    launcher: Launcher,
    workers: u32,
    run_id: String,
    /// How long to wait for the workers to connect.
    max_wait: Duration,
    /// Shows the user a status message or a warning.
    tell: fn(&str),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    launched: Launched,
    /// None until the first run needs the workers.
    connected: Option<(Broker, Membership)>,
    under_way: Option<Aggregator>,
    warnings: Vec<String>,
}

impl Coordinator {
    /// Nothing is started until the first run begins.
    pub fn new(
        launcher: Launcher,
        workers: u32,
        run_id: String,
        max_wait: Duration,
        tell: fn(&str),
    ) -> Self {
        Self { launcher, workers, run_id, max_wait, tell, state: Mutex::default() }
    }

    async fn connect(&self, redis: &url::Url) -> Result<(Broker, Membership)> {
        let broker = Broker::new(redis.clone(), &self.run_id)?;
        let is_taken = broker.reach(REDIS_MAX_WAIT).await?;
        ensure!(
            !is_taken,
            "the run `{}` has a coordinator already; give this one another --run-id",
            self.run_id
        );
        let membership = Membership::open(&broker, self.workers).await?;
        Ok((broker, membership))
    }

    async fn gather(&self, state: &mut State, allow_exec: bool) -> Result<()> {
        // Connect first, so that an unreachable Redis is reported before any worker is started.
        if let Some(redis) = self.launcher.redis() {
            state.connected = Some(self.connect(redis).await?);
        }
        (self.tell)(&format!("Waiting for {} workers of the run `{}`", self.workers, self.run_id));
        let redis =
            state.launched.start(&self.launcher, &self.run_id, self.workers, allow_exec).await?;
        let (_, membership) = match &mut state.connected {
            Some(connected) => connected,
            none => none.insert(self.connect(&redis).await?),
        };
        let deadline = tokio::time::Instant::now() + self.max_wait;
        while !membership.absent().is_empty() {
            let heard =
                tokio::time::timeout_at(deadline, before_load(membership, &mut state.launched))
                    .await;
            heard.ok().with_context(|| {
                format!(
                    "the workers {:?} have not come in {}; check that they reach the same Redis with the same run id, or raise --wait-for-workers",
                    membership.absent(),
                    duration(self.max_wait.as_micros() as u64),
                )
            })??;
        }
        Ok(())
    }

    async fn start_run(&self, plan: &Arc<Plan>, config: Config, options: &Options) -> Result<()> {
        let assignment = Assignment {
            scenario: plan.portable(config.target.as_ref())?,
            trust: plan.network.tls.trust.clone(),
            http2: plan.network.http2,
            threads: options.threads,
            seed: config.seed,
            run_id: config.run_id.clone(),
            setup: config.setup.to_json(),
            identity: rand::random(),
        };
        let posted = encode(&assignment);
        ensure!(
            posted.len() <= MAX_PLAN_BYTES,
            "the scenario and its data files take {}, and workers can be sent {}; use fewer rows or columns",
            bytes(posted.len() as u64),
            bytes(MAX_PLAN_BYTES as u64),
        );
        let state = &mut *self.state.lock().await;
        if state.connected.is_none() {
            self.gather(state, options.allow_exec).await?;
        }
        let (broker, membership) = state.connected.as_mut().expect("they have been gathered");
        let processes = membership.processes().context("a worker was lost in an earlier run")?;
        broker.post_plan(posted).await?;
        membership.tell(&ToWorkers::Prepare { processes });

        let mut workers = Vec::new();
        while workers.len() < self.workers as usize {
            if let WorkerMessage::Ready { worker, warnings } =
                before_load(membership, &mut state.launched).await?
            {
                for warning in warnings {
                    if !state.warnings.contains(&warning) {
                        (self.tell)(&format!("warning: worker {}: {warning}", worker.index));
                        state.warnings.push(warning);
                    }
                }
                workers.push(*worker);
            }
        }
        workers.sort_by_key(|worker| worker.index);
        broker.remove_plan().await?;

        let clock = membership.link.sender.flush().await.context("the link to Redis has failed")?;
        let at_us = clock.redis_us(Instant::now()) + LEAD_US + 4 * clock.uncertainty_us as i64;
        membership.tell(&ToWorkers::Begin { at_us });
        let aggregator = Aggregator::new(
            plan.clone(),
            config,
            workers,
            assignment.identity,
            clock.instant(at_us),
        );
        state.under_way = Some(aggregator);
        Ok(())
    }

    async fn follow_run(&self, interrupt: &Interrupt, show: &mut dyn FnMut(&Progress)) -> Run {
        let state = &mut *self.state.lock().await;
        let mut aggregator = state.under_way.take().expect("a run has begun");
        let (_, membership) = state.connected.as_mut().expect("a run has begun");
        while !aggregator.running().is_empty() {
            tokio::select! {
                _ = interrupt.wait(), if !aggregator.is_stopping() => aggregator.interrupt(),
                heard = membership.next() => match heard {
                    Ok(WorkerEvent::Message(index, WorkerMessage::Report(report))) => {
                        aggregator.add(index, *report).inspect(&mut *show);
                    }
                    Ok(WorkerEvent::Message(_, WorkerMessage::Finished(last))) => aggregator.add_last(last.0, last.1),
                    Ok(WorkerEvent::Message(..) | WorkerEvent::Refused(_)) => {}
                    Ok(WorkerEvent::Lost(index, why)) => {
                        let seen = state.launched.trouble().now_or_never();
                        aggregator.lose(index, &seen.map_or(why.clone(), |seen| format!("{why} ({seen})")));
                    }
                    Err(error) => {
                        aggregator.running().into_iter().for_each(|it| aggregator.lose(it, &format!("{error:#}")));
                    }
                },
            }
            while let Some(order) = aggregator.new_order() {
                membership.tell(&ToWorkers::Order(order));
            }
        }
        aggregator.finish()
    }
}

/// Waits for the next message from any worker. No load has been sent yet, so any trouble is an
/// error.
async fn before_load(
    membership: &mut Membership,
    launched: &mut Launched,
) -> Result<WorkerMessage> {
    let message = |heard| match heard {
        WorkerEvent::Message(_, message) => Ok(message),
        WorkerEvent::Lost(index, why) => bail!("worker {index}: {why}"),
        WorkerEvent::Refused(why) => bail!(why),
    };
    let trouble = tokio::select! {
        heard = membership.next() => return message(heard?),
        trouble = launched.trouble() => trouble,
    };
    // A failed worker's own message explains more than its exit status. It was sent before the
    // worker exited, so wait briefly for it.
    let deadline = tokio::time::Instant::now() + Duration::from_millis(500);
    while let Ok(heard) = tokio::time::timeout_at(deadline, membership.next()).await {
        message(heard?)?;
    }
    bail!(trouble)
}

impl Cluster for Coordinator {
    fn begin<'a>(
        &'a self,
        plan: &'a Arc<Plan>,
        config: Config,
        options: &'a Options,
    ) -> LocalBoxFuture<'a, Result<()>> {
        self.start_run(plan, config, options).boxed_local()
    }

    fn follow<'a>(
        &'a self,
        interrupt: &'a Interrupt,
        show: &'a mut dyn FnMut(&Progress),
    ) -> LocalBoxFuture<'a, Run> {
        self.follow_run(interrupt, show).boxed_local()
    }

    fn dismiss(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            let State { launched, connected, .. } = std::mem::take(&mut *self.state.lock().await);
            if let Some((broker, membership)) = connected {
                membership.tell(&ToWorkers::Dismiss);
                if membership.link.sender.flush().await.is_some() {
                    let _ = broker.remove_plan().await;
                }
            }
            launched.end().await
        })
    }
}
