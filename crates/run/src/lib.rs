//! Runs a scenario's plans on the engine: rounds, sweeps, comparisons and capacity searches. It
//! also starts bundled services, scrapes the server's metrics, and writes the output files.

mod capacity;
mod cluster;
mod exporter;
mod machine;
mod measure;
mod output;
mod paired;
mod preflight;
mod scrape;
mod search;
mod service;
mod setup;
mod warmup;

use std::rc::Rc;

use anyhow::Result;
use tokio::sync::SetOnce;

pub use self::capacity::{Range, find_capacity};
pub use self::cluster::Cluster;
pub use self::exporter::Exporter;
pub use self::machine::describe as machine;
use self::measure::measure;
pub use self::output::Output;
pub use self::paired::compare_live;
pub use self::preflight::{check_services, preflight};
use chatstorm_core::result::{FORMAT, Params, Results, Run, Trial, Verdict};
use chatstorm_engine::Part;
use chatstorm_engine::{Progress, Tracer};
use chatstorm_scenario::{Plan, Suite};
use chatstorm_transport::is_local;
use chatstorm_verdict::{judge, overall};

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
