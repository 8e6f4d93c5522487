use std::io::IsTerminal;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use tokio::runtime::LocalRuntime;

use super::progress::Display;
use super::selection::Selection;
use super::signals::Signals;
use super::{say, tell};
use crate::report;
use crate::result::Verdict;
use crate::run::{self, Interrupt, Options, Output};

const MAX_THREADS: usize = 1024;
pub const FAILED: u8 = 1;
const INVALID: u8 = 3;
pub const SIGNALLED: i32 = 128;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Where to write result.json, report.html, summary.md and junit.xml [default: a new folder under reports/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Makes waits, offsets and choices repeatable [default: random, and stored in the result]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run every variant this many times
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroU32>,
    /// Let the scenario's `exec` steps run programs
    #[arg(long)]
    allow_exec: bool,
}

impl Args {
    fn options(&self) -> Options {
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let mut command = vec!["chatstorm".to_owned(), "run".to_owned()];
        command.extend(self.selection.arguments());
        command.extend(
            self.threads.iter().flat_map(|threads| ["--threads".to_owned(), threads.to_string()]),
        );
        command.extend(
            self.rounds.iter().flat_map(|rounds| ["--rounds".to_owned(), rounds.to_string()]),
        );
        command.extend(self.allow_exec.then(|| "--allow-exec".to_owned()));
        command.extend(["--seed".to_owned(), seed.to_string()]);
        let threads = self
            .threads
            .or(std::thread::available_parallelism().ok())
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        Options {
            threads,
            seed,
            rounds: self.rounds.map_or(1, u32::from),
            allow_exec: self.allow_exec,
            command,
        }
    }
}

pub fn main(args: Args) -> Result<u8> {
    let (suite, options) = (args.selection.suite()?, args.options());
    for warning in run::preflight(&suite, &options)? {
        tell(&format!("warning: {warning}"));
    }
    let output = args.out.as_deref().map_or_else(|| Output::fresh(&suite.name), Output::at)?;

    let (outcome, signal) = until_signalled(async |interrupt| {
        run::execute(&suite, &options, interrupt, &mut Display::default()).await
    })?;
    let results = match outcome {
        Ok(results) => results,
        Err(error) => {
            output.abandon();
            return Err(error);
        }
    };

    let written = output.write_all(&results);
    let colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    say(&report::terminal(&results, colour));
    match written {
        Ok(page) => say(&format!("Report: {}", page.display())),
        // Load was sent, so this is not a refusal.
        Err(error) => {
            tell(&format!("error: {error:#}"));
            return Ok(INVALID);
        }
    }
    Ok(match (results.verdict, signal) {
        (_, Some(signal)) => (SIGNALLED + signal) as u8,
        (Verdict::Pass, _) => 0,
        (Verdict::Fail, _) => FAILED,
        (Verdict::Invalid | Verdict::Interrupted, _) => INVALID,
    })
}

/// Does the work on a local runtime. With its outcome comes the signal that interrupted it, if any.
pub fn until_signalled<T>(work: impl AsyncFnOnce(&Interrupt) -> T) -> Result<(T, Option<i32>)> {
    let (runtime, interrupt) = (LocalRuntime::new()?, Rc::new(Interrupt::new()));
    let outcome = runtime.block_on(async {
        tokio::task::spawn_local(listen(Signals::catch()?, interrupt.clone()));
        anyhow::Ok(work(&interrupt).await)
    });
    runtime.shutdown_background();
    Ok((outcome?, interrupt.get().copied()))
}

/// The first signal stops the run, and keeps what it measured. A later one does not wait.
async fn listen(mut signals: Signals, interrupt: Rc<Interrupt>) {
    let _ = interrupt.set(signals.next().await);
    // `timeout` and shells may send one signal twice over: to the process, and to its group.
    let repeats = async {
        loop {
            signals.next().await;
        }
    };
    let _ = tokio::time::timeout(std::time::Duration::from_secs(2), repeats).await;
    std::process::exit(SIGNALLED + signals.next().await);
}
