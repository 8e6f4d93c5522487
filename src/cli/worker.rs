//! `worker`: one machine's part of a run that `run --workers` coordinates.

use std::net::IpAddr;
use std::num::NonZeroUsize;

use anyhow::{Context, Result};

use super::cluster::BrokerArgs;
use super::load::{INVALID, until_signalled};
use super::{network, signals, tell};
use chatstorm_cluster::{self as cluster, Broker, WorkerOptions};

const INDEX_VARIABLES: [&str; 3] = ["CHATSTORM_INDEX", "JOB_COMPLETION_INDEX", "SLURM_PROCID"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    broker: BrokerArgs,
    /// Which worker this is, from 0 [default: CHATSTORM_INDEX, or what Kubernetes or Slurm says]
    #[arg(long, value_name = "N")]
    index: Option<u32>,
    /// Threads [default: the coordinator's --threads, or one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Connect from these local addresses in turn, each of which has its own ports
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    source: Vec<IpAddr>,
    /// Let the scenario's `exec` steps run programs here [or: CHATSTORM_ALLOW_EXEC=true]
    #[arg(long)]
    allow_exec: bool,
    /// Also stop when stdin closes, as it does when the parent process ends
    #[arg(long)]
    until_stdin_closes: bool,
}

pub fn main(args: Args) -> Result<u8> {
    let told = INDEX_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    let index = args.index.or(told);
    let index = index
        .context("which worker is this? Pass --index, or start it in an Indexed Job or by srun")?;
    let redis =
        args.broker.redis()?.context("pass the coordinator's --redis, or set CHATSTORM_REDIS")?;
    network::check_sources(&args.source)?;
    let options = WorkerOptions {
        broker: Broker::new(
            redis,
            &args.broker.run_id().unwrap_or(BrokerArgs::DEFAULT_RUN_ID.into()),
        )?,
        index,
        max_wait: args.broker.max_wait,
        threads: args.threads.map(usize::from),
        sources: args.source,
        allow_exec: args.allow_exec
            || std::env::var("CHATSTORM_ALLOW_EXEC").is_ok_and(|it| it == "true"),
    };
    let (outcome, _) = until_signalled(async |interrupt| {
        let stop = async {
            tokio::select! {
                signal = interrupt.wait() => format!("it was stopped by signal {signal}"),
                () = signals::stdin_closed(), if args.until_stdin_closes => "what started it has ended".to_owned(),
            }
        };
        cluster::work(&options, stop).await
    })?;
    Ok(outcome.map_or_else(
        |error| {
            tell(&format!("error: worker {index}: {error:#}"));
            INVALID
        },
        |()| 0,
    ))
}
