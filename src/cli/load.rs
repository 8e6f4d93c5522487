//! What every command that sends load shares: its arguments, progress, signals and exit codes.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tokio::runtime::LocalRuntime;

use super::progress::Display;
use super::selection::Selection;
use super::signals::Signals;
use super::{say, tell};
use chatstorm_core::result::{Results, Verdict};
use chatstorm_report as report;
use chatstorm_run::{self as run, Exporter, Interrupt, Options, Output};
use chatstorm_scenario::Suite;

pub const MAX_THREADS: i64 = 1024;
pub const FAILED: u8 = 1;
pub const INVALID: u8 = 3;
pub const SIGNALLED: i32 = 128;

#[derive(clap::Args)]
pub struct LoadArgs {
    #[command(flatten)]
    pub selection: Selection,
    /// Where to write result.json, report.html and the files for CI [default: a new folder under reports/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Threads [default: one for each core, or half as many for a target URL on this machine]
    #[arg(long, value_name = "N", value_parser = 1..=MAX_THREADS)]
    threads: Option<i64>,
    /// Makes waits, offsets and choices repeatable [default: random, and stored in the result]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Run every variant this many times
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroU32>,
    /// Let the scenario's `exec` steps run programs
    #[arg(long)]
    allow_exec: bool,
    /// Serve live figures at /metrics, on 127.0.0.1 unless an address is given
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = listening_address)]
    prometheus: Option<SocketAddr>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    pub cluster: super::cluster::ClusterArgs,
}

fn listening_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or(text.parse())
        .map_err(|_| "write a port such as 9464, or an IP address and a port")
}

impl LoadArgs {
    /// The arguments that repeat the run on one machine. `own` are those specific to the
    /// subcommand.
    pub fn arguments(&self, subcommand: &str, own: &[String], seed: Option<u64>) -> Vec<String> {
        let mut command = vec![subcommand.to_owned()];
        command.extend(self.selection.arguments());
        command.extend_from_slice(own);
        command.extend(
            self.threads.iter().flat_map(|threads| ["--threads".to_owned(), threads.to_string()]),
        );
        command.extend(
            self.rounds.iter().flat_map(|rounds| ["--rounds".to_owned(), rounds.to_string()]),
        );
        command.extend(self.allow_exec.then(|| "--allow-exec".to_owned()));
        command.extend(seed.iter().flat_map(|seed| ["--seed".to_owned(), seed.to_string()]));
        command
    }

    /// Checks that `suite` can run, and warns of what may go wrong.
    pub fn options(
        &self,
        subcommand: &str,
        own: &[String],
        default_rounds: u32,
        suite: &Suite,
    ) -> Result<Options> {
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let options = Options {
            threads: self.threads.map(|threads| threads as usize),
            seed,
            rounds: self.rounds.map_or(default_rounds, u32::from),
            allow_exec: self.allow_exec,
            command: [vec!["chatstorm".to_owned()], self.arguments(subcommand, own, Some(seed))]
                .concat(),
            ..Options::default()
        };
        #[cfg(feature = "cluster")]
        let options = Options {
            cluster: self.cluster.coordinator(suite)?,
            command: [options.command, self.cluster.arguments()].concat(),
            ..options
        };
        run::preflight(suite, &options)?
            .iter()
            .for_each(|warning| tell(&format!("warning: {warning}")));
        Ok(options)
    }

    /// Refuses an `--out` that would overwrite the old side of a comparison. A retry would then
    /// compare with the worse result, and pass.
    pub fn refuse_to_overwrite(&self, old: &Path) -> Result<()> {
        if self.out.as_deref().is_some_and(|folder| Output::would_replace(folder, old)) {
            bail!(
                "--out would replace {} with the result that is compared to it; choose another folder",
                old.display()
            );
        }
        Ok(())
    }

    pub fn output(&self, scenario: &str) -> Result<Output> {
        self.out.as_deref().map_or_else(|| Output::fresh(scenario), Output::at)
    }
}

/// Runs `work` with progress and signals, then writes and prints its results. Returns the exit code.
pub fn drive(
    load: &LoadArgs,
    options: &Options,
    scenario: &str,
    work: impl AsyncFnOnce(&Interrupt, &mut Display) -> Result<Results>,
) -> Result<u8> {
    let output = load.output(scenario)?;
    let (outcome, signal) = until_signalled(async |interrupt| {
        let mut display = Display::default();
        if let Some(address) = load.prometheus {
            display.exporter = Some(export(address).await?);
        }
        output.clear();
        let outcome = work(interrupt, &mut display).await;
        dismiss(options).await;
        outcome
    })?;
    match outcome {
        Ok(results) => Ok(conclude(&results, &output, signal)),
        Err(error) => {
            output.abandon();
            Err(error)
        }
    }
}

/// Stops the workers, if there are any.
pub async fn dismiss(options: &Options) {
    if let Some(cluster) = &options.cluster
        && let Err(error) = cluster.dismiss().await
    {
        tell(&format!("warning: {error:#}"));
    }
}

async fn export(address: SocketAddr) -> Result<Exporter> {
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.with_context(|| {
        format!("--prometheus: cannot listen on {address}; choose another port")
    })?;
    tell(&format!("Metrics: http://{}/metrics", listener.local_addr()?));
    let exporter = Exporter::default();
    tokio::task::spawn_local(exporter.clone().serve(listener));
    Ok(exporter)
}

/// Writes the files, prints the summary, and returns the exit code.
pub fn conclude(results: &Results, output: &Output, signal: Option<i32>) -> u8 {
    let results = &mut results.clone();
    chatstorm_secrets::mask_results(results);
    let written = output.write_all(results);
    say(&report::terminal(results, wants_colour()));
    match written {
        Ok(page) => say(&format!("Report: {}", page.display())),
        // The exit code is not `REFUSED`, because that promises that no load was sent.
        Err(error) => {
            tell(&format!("error: {error:#}"));
            return INVALID;
        }
    }
    exit_code(results.verdict, signal)
}

pub fn wants_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

pub fn exit_code(verdict: Verdict, signal: Option<i32>) -> u8 {
    match (verdict, signal) {
        (_, Some(signal)) => (SIGNALLED + signal) as u8,
        (Verdict::Pass, _) => 0,
        (Verdict::Fail, _) => FAILED,
        (Verdict::Invalid | Verdict::Interrupted, _) => INVALID,
    }
}

/// Runs `work` on a local tokio runtime. Returns its outcome, and the signal that interrupted it,
/// if any.
pub fn until_signalled<T>(work: impl AsyncFnOnce(&Interrupt) -> T) -> Result<(T, Option<i32>)> {
    let (runtime, interrupt) = (LocalRuntime::new()?, Rc::new(Interrupt::new()));
    let outcome = runtime.block_on(async {
        tokio::task::spawn_local(listen(Signals::catch()?, interrupt.clone()));
        anyhow::Ok(work(&interrupt).await)
    });
    runtime.shutdown_background();
    Ok((outcome?, interrupt.get().copied()))
}

/// The first signal stops the run gracefully, keeping its measurements. A later signal exits at
/// once.
async fn listen(mut signals: Signals, interrupt: Rc<Interrupt>) {
    let _ = interrupt.set(signals.next().await);
    // Ignore repeats for two seconds, because `timeout` and shells may send one signal twice: to
    // the process and to its group.
    let repeats = async {
        loop {
            signals.next().await;
        }
    };
    let _ = tokio::time::timeout(std::time::Duration::from_secs(2), repeats).await;
    std::process::exit(SIGNALLED + signals.next().await);
}
