//! One run of one plan: its service, its set-up, its load, its tear-down and its verdict.

use std::sync::Arc;

use anyhow::Result;
use rand::RngExt;
use url::Url;

use super::scrape::Scraper;
use super::service::Service;
use super::setup::SetupUser;
use super::{Interrupt, Observer, Options, warmup};
use chatstorm_core::result::Run;
use chatstorm_engine::{Config, Engine, Progress};
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::Target;
use chatstorm_transport::is_local;
use chatstorm_verdict::judge_run;

/// Makes a `run.id`. It starts with a letter, since many servers want that of a name, and it never
/// comes from the seed, so that a repeated run has other names.
fn fresh_id() -> String {
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let pick = |place| LETTERS[rand::rng().random_range(0..if place == 0 { 26 } else { 36 })];
    (0..8).map(pick).map(char::from).collect()
}

/// Runs one plan once, and judges the run. Returns None if an interrupt came before the run began.
pub(crate) async fn measure(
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
    let local_target = target.as_ref().is_some_and(is_local);
    // Each round gets its own seed. With the same random waits and choices, rounds would agree more
    // closely than independent repeats do.
    let seed = options.seed.wrapping_add(u64::from(round).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let threads = options.threads(plan);
    let config = Config { target, threads, seed, run_id: fresh_id(), ..Config::default() };

    let mut user = plan.setup.as_ref().map(|it| SetupUser::start(it, &config, observer.tracer(it)));
    let is_set_up = match &mut user {
        Some(user) => user.set_up(interrupt).await,
        None => true,
    };
    let outcome = match is_set_up {
        true => load(plan, label, config, options, interrupt, observer).await,
        false if interrupt.initialized() => Ok(None),
        false => Ok(Some(Run {
            variant: plan.variant.clone(),
            params: plan.params.clone(),
            ..Run::default()
        })),
    };
    let report = match user {
        Some(user) => Some(user.tear_down().await?),
        None => None,
    };
    let Some(run) = outcome? else { return Ok(None) };

    let mut run = Run { round, target: described, local_target, ..run };
    report.into_iter().for_each(|report| report.add_to(&mut run));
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

/// Sends the load, here or from the workers, and scrapes the server meanwhile.
async fn load(
    plan: &Arc<Plan>,
    label: &str,
    config: Config,
    options: &Options,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<Option<Run>> {
    let Config { target, threads, started, .. } = config.clone();
    let scraper = |scrape| Scraper::new(scrape, target.as_ref(), plan.network.clone());
    let mut scraper = plan.scrape.as_ref().map(scraper).transpose()?;
    let starts_late = plan.starts_after_setup();
    if let Some(scraper) = scraper.as_mut().filter(|_| !starts_late) {
        scraper.read(None).await;
    }
    let scraping = async {
        let Some(scraper) = &mut scraper else { return std::future::pending().await };
        let clock = *started.wait().await;
        if starts_late {
            scraper.read(None).await;
        }
        scraper.follow::<std::convert::Infallible>(clock).await
    };

    let mut run = if let Some(cluster) = &options.cluster {
        tokio::select! {
            begun = cluster.begin(plan, config, options) => begun?,
            _ = interrupt.wait() => return Ok(None),
        };
        observer.starting(label, plan.estimated_us());
        let mut show = |progress: &Progress| observer.progress(progress);
        let running = cluster.follow(interrupt, &mut show);
        let run = tokio::select! { run = running => run, never = scraping => match never {} };
        observer.finished();
        run
    } else {
        observer.starting(label, plan.estimated_us());
        let engine = Engine::new(plan.clone(), config).traced(observer.tracer(plan));
        let attacks = chatstorm_goose::Attacks::start(&engine, plan, target.as_ref(), threads)?;
        let running = engine.run(async { _ = interrupt.wait().await }, |it| observer.progress(it));
        let outcome =
            tokio::select! { outcome = running => outcome, never = scraping => match never {} };
        observer.finished();
        let mut run = outcome?;
        attacks.finish(&mut run, plan).await?;
        run
    };
    if let Some((mut scraper, clock)) = scraper.zip(started.get()) {
        if !interrupt.initialized() {
            scraper.read(Some(*clock)).await;
        }
        scraper.finish(&mut run, |text| plan.secrets.mask_settings(text));
    }
    Ok(Some(run))
}
