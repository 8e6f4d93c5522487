//! Runs a scenario's plans on the engine: rounds, sweeps, comparisons and capacity searches. It
//! also starts bundled services, scrapes the server's metrics, and writes the output files.

mod capacity;
mod cluster;
mod exporter;
mod machine;
mod output;
mod paired;
mod preflight;
mod scrape;
mod search;
mod service;
mod warmup;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::SetOnce;
use url::{Host, Url};

pub use self::capacity::{Range, find_capacity};
pub use self::cluster::Cluster;
pub use self::exporter::Exporter;
pub use self::machine::describe as machine;
pub use self::output::Output;
pub use self::paired::compare_live;
pub use self::preflight::{check_services, preflight};
use self::scrape::Scraper;
use self::service::Service;
use chatstorm_core::result::{FORMAT, Params, Results, Run, Trial, Verdict};
use chatstorm_engine::Part;
use chatstorm_engine::{Clock, Engine, Progress, Setup, Tracer};
use chatstorm_scenario::plan::Target;
use chatstorm_scenario::{Plan, Suite};
use chatstorm_verdict::{judge, judge_run, overall};

#[derive(Default)]
pub struct Options {
    /// The number of threads that the user asked for. If None, [`Options::threads`] chooses.
    pub threads: Option<usize>,
    pub seed: u64,
    pub rounds: u32,
    pub allow_exec: bool,
    /// The arguments that repeat the run, not yet masked.
    pub command: Vec<String>,
    /// The workers that send the load, in a run across machines.
    pub cluster: Option<Rc<dyn Cluster>>,
    /// The share of the users that this machine runs.
    pub part: Part,
}

impl Options {
    /// By default, one thread for each core. If the user's own server is on this machine, half of
    /// the cores are left to it: threads that compete with the server slow it down, and use more
    /// CPU for each frame.
    pub fn threads(&self, plan: &Plan) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shares_cores = plan.target.url().is_some_and(is_local);
        self.threads.unwrap_or(if shares_cores { cores.div_ceil(2) } else { cores })
    }
}

/// Set to the signal's number when the user asks to stop.
pub type Interrupt = SetOnce<i32>;

/// Receives progress while runs are under way.
pub trait Observer {
    fn starting(&mut self, label: &str, estimated_us: u64);
    fn progress(&mut self, progress: &Progress);
    fn finished(&mut self);
    fn measured(&mut self, _: &Run) {}
    fn tried(&mut self, _param: &str, _: &Trial) {}

    /// Returns a tracer if the observer wants every event of every user, as `debug` does.
    fn tracer(&self, _: &Plan) -> Option<Tracer> {
        None
    }
}

/// Runs every plan of the suite, round after round. An error means that nothing was measured. This
/// must be called on a local tokio runtime.
pub async fn execute(
    suite: &Suite,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Results> {
    let mut results = describe(suite, options);
    for (round, plan) in
        (0..options.rounds).flat_map(|round| suite.plans().map(move |plan| (round, plan)))
    {
        let label = label(suite, plan, round, options.rounds);
        let (run, could_start) =
            match measure(plan, &label, round, options, interrupt, observer).await {
                Ok(Some(run)) => (run, true),
                Ok(None) => break,
                Err(error) if results.runs.is_empty() => return Err(error),
                // Record the failure as an invalid run, so that the earlier runs' measurements are
                // kept.
                Err(error) => (unstarted(plan, round, &error), false),
            };
        // A `stop_unless` gate protects the server, so the remaining runs are skipped too.
        let broke_off = !could_start || run.stopped_by.is_some() || run.lost_workers().count() > 0;
        results.runs.push(run);
        if broke_off {
            break;
        }
    }
    judge_stages(&mut results, suite);
    results.verdict =
        if interrupt.initialized() { Verdict::Interrupted } else { overall(&results) };
    Ok(results)
}

fn unstarted(plan: &Plan, round: u32, error: &anyhow::Error) -> Run {
    Run {
        variant: plan.variant.clone(),
        params: plan.params.clone(),
        round,
        verdict: Verdict::Invalid,
        invalid: vec![plan.secrets.mask_settings(&format!("This run could not start: {error:#}"))],
        ..Run::default()
    }
}

fn masked_for(suite: &Suite, words: Vec<String>) -> Vec<String> {
    let mask =
        |word| suite.plans().fold(word, |word: String, plan| plan.secrets.mask_settings(&word));
    words.into_iter().map(mask).collect()
}

fn describe(suite: &Suite, options: &Options) -> Results {
    Results {
        format: FORMAT,
        scenario: suite.name.clone(),
        about: suite.about.clone(),
        headlines: suite.headlines.clone(),
        sweep: suite.sweep.clone(),
        started_at: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
        seed: options.seed,
        command: masked_for(suite, options.command.clone()),
        load: suite.load.clone(),
        inputs: Some(suite.inputs.clone()),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        machine: machine::describe(),
        ..Results::default()
    }
}

fn label(suite: &Suite, plan: &Plan, round: u32, rounds: u32) -> String {
    let mut label = suite.name.clone();
    if plan.catalog.variants.len() > 1 {
        label += &format!(" {}", plan.variant);
    }
    if let Some((param, value)) =
        suite.sweep.as_ref().and_then(|param| plan.params.get_key_value(param))
    {
        label += &format!(" {param}={}", chatstorm_core::format::param(value));
    }
    if rounds > 1 {
        label += &format!(" round {}/{rounds}", round + 1);
    }
    label
}

/// Each value of a sweep has its own gates, since they may use the swept param.
fn judge_stages(results: &mut Results, suite: &Suite) {
    let swept = |params: &Params| suite.sweep.as_ref().and_then(|name| params.get(name)).cloned();
    for stage in &suite.stages {
        let at = swept(&stage.plans[0].params);
        let runs =
            Vec::from_iter(results.runs.iter().filter(|it| swept(&it.params) == at).cloned());
        if runs.is_empty() {
            continue;
        }
        let mut part = Results { runs, sweep: results.sweep.clone(), ..Results::default() };
        judge(&mut part, &stage.gates);
        for mut gate in part.gates {
            gate.rule = stage.plans[0].secrets.mask_settings(&gate.rule);
            if !results.gates.contains(&gate) {
                results.gates.push(gate);
            }
        }
    }
}

/// Runs one plan once, and judges the run. Returns None if an interrupt came before the run began.
async fn measure(
    plan: &Arc<Plan>,
    label: &str,
    round: u32,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Option<Run>> {
    if interrupt.initialized() {
        return Ok(None);
    }
    let (service, target, described) = match &plan.target {
        Target::Url(url) => {
            let all: Vec<_> =
                [url].into_iter().chain(&plan.more_targets).map(Url::as_str).collect();
            (None, Some(url.clone()), plan.secrets.mask_settings(&all.join(", ")))
        }
        Target::None => (None, None, String::new()),
        Target::Service { name, settings } => {
            let Some((service, url)) = Service::start(name, settings, interrupt).await? else {
                return Ok(None);
            };
            (Some(service), Some(url), format!("reference {name}"))
        }
    };
    let mut scraper = plan
        .scrape
        .as_ref()
        .map(|scrape| Scraper::new(scrape, target.as_ref(), plan.network.clone()))
        .transpose()?;
    if let Some(scraper) = &mut scraper {
        scraper.read(None).await;
    }

    let local_target = target.as_ref().is_some_and(is_local);
    // Each round gets its own seed. With the same random waits and choices, rounds would agree more
    // closely than independent repeats do.
    let seed = options.seed.wrapping_add(u64::from(round).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let threads = options.threads(plan);
    let setup = Setup { target: target.clone(), threads, seed };
    let (run, clock) = if let Some(cluster) = &options.cluster {
        let clock = tokio::select! {
            clock = cluster.begin(plan, setup, options) => clock?,
            _ = interrupt.wait() => return Ok(None),
        };
        observer.starting(label, plan.estimated_us());
        let mut show = |progress: &Progress| observer.progress(progress);
        let run = scraped(cluster.follow(interrupt, &mut show), &mut scraper, clock).await;
        observer.finished();
        (run, clock)
    } else {
        observer.starting(label, plan.estimated_us());
        let engine = Engine::new(plan.clone(), setup).traced(observer.tracer(plan));
        let attacks = chatstorm_goose::Attacks::start(&engine, plan, target.as_ref(), threads)?;
        let clock = engine.clock();
        let running = engine.run(async { _ = interrupt.wait().await }, |it| observer.progress(it));
        let outcome = scraped(running, &mut scraper, clock).await;
        observer.finished();
        let mut run = outcome?;
        attacks.finish(&mut run, plan).await?;
        (run, clock)
    };

    let mut run = Run { round, target: described, local_target, ..run };
    if let Some(mut scraper) = scraper {
        if !interrupt.initialized() {
            scraper.read(Some(clock)).await;
        }
        scraper.finish(&mut run, |text| plan.secrets.mask_settings(text));
    }
    if let Some(service) = service {
        run.notes.extend(service.stop().await);
    }
    warmup::keep_what_only_it_measured(&mut run);
    judge_run(&mut run, &plan.gates, &plan.catalog);
    for gate in run.gates.iter_mut().chain(&mut run.stopped_by) {
        gate.rule = plan.secrets.mask_settings(&gate.rule);
    }
    observer.measured(&run);
    Ok(Some(run))
}

async fn scraped<T>(
    running: impl Future<Output = T>,
    scraper: &mut Option<Scraper>,
    clock: Clock,
) -> T {
    match scraper {
        Some(scraper) => {
            tokio::select! { outcome = running => outcome, never = scraper.follow(clock) => never }
        }
        None => running.await,
    }
}

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
