//! The arguments that spread a run over workers.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::kubernetes::KubernetesArgs;
use super::tell;
use chatstorm_cluster::{self as cluster, Broker, Coordinator, Launcher, MAX_WORKERS, kubernetes};
use chatstorm_run::Cluster;
use chatstorm_scenario::Suite;
use chatstorm_scenario::plan::Target;
use chatstorm_secrets::MASK;
use chatstorm_transport::is_local;

/// The number of workers in a manifest, if `--workers` is not given.
const DEFAULT_WORKERS: u32 = 2;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LauncherKind {
    /// As an Indexed Job, through your kubeconfig
    Kubernetes,
    /// By srun
    Slurm,
    /// As processes on this machine
    Local,
    /// You start them, with `chatstorm worker`
    Manual,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Across machines")]
pub struct ClusterArgs {
    /// Divide the users among this many workers, and join what they measure
    #[arg(long, value_name = "N", value_parser = 1..=i64::from(MAX_WORKERS))]
    workers: Option<i64>,
    /// How the workers are started [default: manual]
    #[arg(long, value_name = "ENGINE", requires = "workers")]
    on: Option<LauncherKind>,
    #[command(flatten)]
    broker: BrokerArgs,
    #[command(flatten)]
    kubernetes: KubernetesArgs,
}

#[derive(clap::Args)]
pub struct BrokerArgs {
    /// Where the workers and their coordinator meet: redis://[:PASSWORD@]HOST, or rediss:// for TLS [default: CHATSTORM_REDIS]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Tells this run from others on the same Redis [default: CHATSTORM_RUN_ID]
    #[arg(long, value_name = "NAME")]
    run_id: Option<String>,
    /// How long the workers and their coordinator wait for each other
    #[arg(long = "wait-for-workers", value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    pub max_wait: Duration,
}

impl BrokerArgs {
    /// The run id if the user starts the workers and gives no `--run-id`.
    pub const DEFAULT_RUN_ID: &str = "default";

    /// Parsed here and not by clap, which would print a password along with the error.
    pub fn redis(&self) -> Result<Option<Url>> {
        let password = variable("CHATSTORM_REDIS_PASSWORD");
        let text = self.redis.clone().or(variable("CHATSTORM_REDIS"));
        text.map(|text| Broker::parse_url(&text, password.as_deref()).context("--redis"))
            .transpose()
    }

    pub fn run_id(&self) -> Option<String> {
        self.run_id.clone().or(variable("CHATSTORM_RUN_ID"))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl ClusterArgs {
    /// The arguments needed to repeat the run, except for the address of Redis.
    pub fn arguments(&self) -> Vec<String> {
        let on = self.on.as_ref().and_then(clap::ValueEnum::to_possible_value);
        let on = on.map(|on| ["--on".to_owned(), on.get_name().to_owned()]);
        let workers = self.workers.map(|workers| ["--workers".to_owned(), workers.to_string()]);
        let pods = (self.on == Some(LauncherKind::Kubernetes)).then(|| self.kubernetes.arguments());
        workers.into_iter().chain(on).flatten().chain(pods.into_iter().flatten()).collect()
    }

    /// The coordinator of the workers, or None for a run on this machine alone.
    pub fn coordinator(&self, suite: &Suite) -> Result<Option<Rc<dyn Cluster>>> {
        let Some(workers) = self.workers else {
            ensure!(
                self.broker.redis.is_none(),
                "--redis is where workers meet; say how many with --workers"
            );
            return Ok(None);
        };
        check(suite)?;
        let (on, redis) = (self.on.unwrap_or(LauncherKind::Manual), self.broker.redis()?);
        let needed = || {
            redis.clone().context("workers meet through Redis; pass --redis URL, or use --on kubernetes, which brings one")
        };
        let launcher = match on {
            LauncherKind::Kubernetes => {
                // Without --allow-exec, such a scenario is refused before anything is submitted.
                let allow_exec = suite.plans().any(|plan| plan.runs_programs);
                let settings =
                    Box::new(self.kubernetes.settings(self.broker.max_wait, allow_exec)?);
                match out_of_reach(suite).filter(|_| !settings.host_network) {
                    Some(why) => bail!(why),
                    None => Launcher::Kubernetes { settings, title: suite.name.clone(), redis },
                }
            }
            LauncherKind::Slurm => Launcher::Slurm(needed()?),
            LauncherKind::Local => Launcher::Local(needed()?),
            LauncherKind::Manual => Launcher::Manual(needed()?),
        };
        let run_id = self.broker.run_id().unwrap_or_else(|| match on {
            LauncherKind::Manual => BrokerArgs::DEFAULT_RUN_ID.to_owned(),
            _ => format!("{:08x}", rand::random::<u32>()),
        });
        Ok(Some(Rc::new(Coordinator::new(
            launcher,
            workers as u32,
            run_id,
            self.broker.max_wait,
            tell,
        ))))
    }

    /// The Kubernetes YAML of the run. `arguments` would repeat the run on one machine, and `paths`
    /// are the files that they name.
    pub fn manifest(
        &self,
        suite: &Suite,
        arguments: &[String],
        mut paths: Vec<PathBuf>,
    ) -> Result<String> {
        ensure!(
            self.on.is_none_or(|on| on == LauncherKind::Kubernetes),
            "a manifest is for Kubernetes; leave --on out"
        );
        check(suite)?;
        let is_masked = |word: &String| {
            word.contains(MASK) || suite.plans().any(|it| it.secrets.mask_settings(word) != *word)
        };
        ensure!(
            !arguments.iter().any(is_masked),
            "the command line holds a secret, which the manifest would too; have the scenario read it as `env.NAME`"
        );
        ensure!(
            suite.plans().all(|plan| plan.network.tls.trust.client.is_none()),
            "the manifest would hold the client certificate's key; submit the run with --on kubernetes"
        );
        out_of_reach(suite).inspect(|why| tell(&format!("warning: {why}")));

        let mut env_names = Vec::new();
        for plan in suite.plans() {
            paths.extend_from_slice(&plan.recipe.files);
            env_names.extend(plan.variables().into_iter().flatten());
        }
        env_names.sort();
        env_names.dedup();
        let read = |path: &PathBuf| {
            let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
            Ok((path.display().to_string(), bytes))
        };
        let files = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
        let has_redis = self.broker.redis.is_some();
        let run = kubernetes::CoordinatorPod {
            arguments,
            files: &files,
            env_names: &env_names,
            has_redis,
        };
        let workers = self.workers.map_or(DEFAULT_WORKERS, |workers| workers as u32);
        let allow_exec = arguments.iter().any(|word| word == "--allow-exec");
        let settings = self.kubernetes.settings(self.broker.max_wait, allow_exec)?;
        cluster::kubernetes::manifest(&settings, &suite.name, workers, &run)
    }
}

fn check(suite: &Suite) -> Result<()> {
    for plan in suite.plans() {
        ensure!(
            plan.network.sources.is_empty(),
            "--source names this machine's addresses; give each `chatstorm worker` its own"
        );
        ensure!(
            plan.variables().is_some(),
            "workers are sent only the variables that a step names as `env.NAME`; write them so, or use a data file"
        );
        if let Some(group) = plan.groups.iter().find(|group| group.driver.is_some()) {
            bail!(
                "the group {} is driven by Goose, which runs on one machine; leave --workers out",
                group.name
            );
        }
    }
    Ok(())
}

/// Why pods could not reach the target.
fn out_of_reach(suite: &Suite) -> Option<String> {
    let what = suite.plans().find_map(|plan| match &plan.target {
        Target::Service { .. } => Some("a bundled service"),
        Target::Url(url) => is_local(url).then_some("this target"),
        Target::None => None,
    })?;
    Some(format!(
        "{what} is on loopback, which a pod cannot reach; pass --target with an address in the cluster"
    ))
}
