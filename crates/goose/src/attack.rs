//! Runs a Goose attack for each driven group of a run, beside the engine.

use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::Duration;

use ::goose::config::GooseConfiguration;
use ::goose::prelude::GooseAttack;
use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use url::Url;

use super::chat::Inner;
use super::names::Names;
use super::tap::Tap;
use super::{Chat, OWN, find};
use chatstorm_core::result::{Run, Samples};
use chatstorm_engine::Engine;
use chatstorm_engine::remote::Remote;
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::{Group, Start};
use chatstorm_transport::Address;

const NOTE: &str = "Goose's users are a closed loop: each waits for one request before it sends the next, so a \
    stalled server slows the load down and shows in fewer samples. Goose times a request to the reply's \
    headers, and its bytes, its sockets and its own lag are not measured.";

/// Keeps Goose from taking over SIGINT and stdout. Call it before catching any signal.
pub fn prepare() {
    struct Silence;

    impl log::Log for Silence {
        fn enabled(&self, _: &log::Metadata) -> bool {
            false
        }
        fn log(&self, _: &log::Record) {}
        fn flush(&self) {}
    }

    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Each call fails only if the program has set its own handler or logger, which works just
        // as well.
        let _ = ctrlc::set_handler(|| {});
        let _ = log::set_logger(&Silence);
    });
}

type ByName = IndexMap<String, Option<Samples>>;

pub struct Attacks(Vec<JoinHandle<Result<ByName>>>);

impl Attacks {
    pub fn start(
        engine: &Engine,
        plan: &Plan,
        target: Option<&Url>,
        threads: usize,
    ) -> Result<Self> {
        let targets = target.into_iter().chain(&plan.more_targets);
        let addresses = targets.filter_map(|target| Address::resolve(Some(target), "/").ok());
        let hosts: Vec<String> = addresses.map(|address| address.url.into()).collect();
        let driven = plan.groups.iter().filter(|group| group.driver.is_some() && group.users > 0);
        let start = |group: &Arc<Group>| {
            let (group, remotes, hosts) = (group.clone(), engine.remotes(group), hosts.clone());
            let latencies = plan.latencies.clone();
            std::thread::Builder::new()
                .name("goose".to_owned())
                .spawn(move || attack(&group, remotes, hosts, latencies, threads))
        };
        Ok(Self(driven.map(start).collect::<Result<_, _>>()?))
    }

    /// Stops any attack that an interrupted run has left going, and adds what only Goose knows.
    pub async fn finish(self, run: &mut Run, plan: &Plan) -> Result<()> {
        for attack in self.0 {
            // An attack resets the kill switch when it starts and ends, so triggering it once may
            // not be enough.
            for _ in 0..200 {
                if attack.is_finished() {
                    break;
                }
                ::goose::trigger_killswitch("the run is over");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            if !run.notes.iter().any(|note| note == NOTE) {
                run.notes.push(NOTE.to_owned());
            }
            // An attack that is stuck in a request is left to end with the process.
            if !attack.is_finished() {
                continue;
            }
            for (name, samples) in
                attack.join().map_err(|_| anyhow!("a Goose scenario panicked"))??
            {
                let Some(samples) =
                    samples.filter(|_| name != "http").map(|samples| samples.finish())
                else {
                    continue;
                };
                let name = chatstorm_secrets::mask_name(&plan.secrets.mask_settings(&name));
                run.latency.entry(name).and_modify(|same| same.merge(&samples)).or_insert(samples);
            }
        }
        Ok(())
    }
}

fn attack(
    group: &Arc<Group>,
    remotes: Vec<Remote>,
    hosts: Vec<String>,
    latencies: Vec<String>,
    threads: usize,
) -> Result<ByName> {
    let driver = group.driver.as_ref().expect("a driven group");
    let chat = |(index, remote)| {
        Chat(Arc::new(Inner { remote, group: group.clone(), index, has_failed: false.into() }))
    };
    let users = (0..).zip(remotes).map(|user| (chat(user), Default::default())).collect();
    let (host, names) =
        (hosts.first().cloned(), Names { declared: driver.latencies.clone(), latencies });
    let tap = Arc::new(Tap { users, names, hosts, by_name: Default::default() });

    let ramp_us = if let Start::Spread(over_us) = group.start { over_us } else { 0 };
    let mut configuration = GooseConfiguration::default();
    configuration.host = host;
    configuration.users = Some(group.users as usize);
    configuration.increase_rate =
        Some((group.users as f64 * 1e6 / ramp_us as f64).min(1e6).to_string());
    configuration.run_time = Some(driver.seconds.to_string());
    configuration.quiet = 1;
    (configuration.no_telnet, configuration.no_websocket) = (true, true);
    (configuration.no_reset_metrics, configuration.no_print_metrics) = (true, true);

    let mut attack = GooseAttack::initialize_with_config(configuration)?;
    for mut scenario in find(&driver.scenarios)? {
        for transaction in &mut scenario.transactions {
            transaction.function = tap.wrap(transaction.function.clone());
        }
        attack = attack.register_scenario(scenario);
    }
    if let Some(configure) = OWN.get().and_then(|test| test.configure.as_ref()) {
        attack = configure(attack)?;
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let metrics = runtime.block_on(attack.execute()).context("Goose could not run")?;
    if let Some(inspect) = OWN.get().and_then(|test| test.inspect.as_ref()) {
        inspect(&metrics);
    }
    let by_name = std::mem::take(&mut *tap.by_name.lock().expect("never poisoned"));
    Ok(by_name)
}
