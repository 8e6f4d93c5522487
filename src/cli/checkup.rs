//! `chatstorm checkup`: runs every storm that an API file has the actions for, and scores them.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;

use super::load::{INVALID, MAX_THREADS, dismiss, exit_code, until_signalled, wants_colour};
use super::network::NetworkArgs;
use super::progress::Display;
use super::selection::Selection;
use super::{key_and_value, say, tell};
use chatstorm_report::{Scorecard, StormOutcome};
use chatstorm_run::{self as run, Interrupt, Options, Output};
use chatstorm_scenario::{STORMS, Scenario, Suite};
use chatstorm_secrets::{mask_printed, mask_results};

#[derive(clap::Args)]
pub struct Args {
    /// The API file that describes the server: a path, or the name of a bundled one
    #[arg(long, value_name = "FILE")]
    api: String,
    /// The server to test, in place of the API file's own target; repeat it to spread the users
    #[arg(long, value_name = "URL")]
    target: Vec<String>,
    /// Only this storm; may be repeated
    #[arg(long, value_name = "STORM", value_parser = PossibleValuesParser::new(STORMS))]
    only: Vec<String>,
    /// Hundreds of users in each storm, or thousands
    #[arg(long, value_parser = ["small", "full"], default_value = "small")]
    size: String,
    /// Give a param another value in each storm that has it; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Where to write the scorecard, and a folder for each storm [default: a new folder under reports/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Threads [default: one for each core, or half as many for a target URL on this machine]
    #[arg(long, value_name = "N", value_parser = 1..=MAX_THREADS)]
    threads: Option<i64>,
    /// Makes waits, offsets and choices repeatable [default: random, and stored in the results]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Let the API file's `exec` steps run programs
    #[arg(long)]
    allow_exec: bool,
    #[command(flatten)]
    network: NetworkArgs,
    // This field is last, because the help heading of its flags would also apply to any after it.
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: super::cluster::ClusterArgs,
}

/// A storm, before any load is sent.
enum Planned {
    Ready(Box<Suite>, Options),
    Lacking(Vec<String>),
}

pub fn main(args: Args) -> Result<u8> {
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let storms = args.plan(seed)?;
    let output = args.out.as_deref().map_or_else(|| Output::fresh("checkup"), Output::at)?;
    let (outcomes, signal) = until_signalled(async |interrupt| {
        output.clear();
        STORMS.iter().for_each(|name| output.clear_inside(name));
        let outcomes = run_all(&storms, &output, interrupt).await;
        if let Some(options) = storms.iter().find_map(|(_, storm)| storm.options()) {
            dismiss(options).await;
        }
        outcomes
    })?;
    let storms = match outcomes {
        Ok(storms) => storms,
        Err(error) => {
            output.abandon();
            return Err(error);
        }
    };
    let scorecard = Scorecard {
        api: mask_printed(&args.api),
        command: args.command(seed).iter().map(|word| mask_printed(word)).collect(),
        storms,
        was_interrupted: signal.is_some(),
    };
    let written = output.write_scorecard(&scorecard);
    say(&scorecard.terminal(wants_colour()));
    match written {
        Ok(page) => say(&format!("Report: {}", page.display())),
        Err(error) => {
            tell(&format!("error: {error:#}"));
            return Ok(INVALID);
        }
    }
    Ok(exit_code(scorecard.verdict(), signal))
}

/// An error means that no load was sent.
async fn run_all(
    storms: &[(&str, Planned)],
    output: &Output,
    interrupt: &Interrupt,
) -> Result<Vec<(String, StormOutcome)>> {
    let (mut outcomes, mut has_begun) = (Vec::new(), false);
    for (name, storm) in storms {
        let outcome = match storm {
            Planned::Lacking(actions) => StormOutcome::Skipped(actions.clone()),
            Planned::Ready(..) if interrupt.initialized() => StormOutcome::NotReached,
            Planned::Ready(suite, options) => {
                let results =
                    run::execute(suite, options, interrupt, &mut Display::default()).await;
                let written = match results {
                    Err(error) if !has_begun => return Err(error),
                    results => results.and_then(|mut results| {
                        mask_results(&mut results);
                        output.inside(name)?.write_all(&results)?;
                        Ok(StormOutcome::Ran(Box::new(results)))
                    }),
                };
                has_begun = true;
                let outcome = written.unwrap_or_else(|error| {
                    StormOutcome::Broken(mask_printed(&format!("{error:#}")))
                });
                tell(&format!("{name}: {}", outcome.word().to_lowercase()));
                outcome
            }
        };
        outcomes.push((name.to_string(), outcome));
    }
    Ok(outcomes)
}

impl Planned {
    fn options(&self) -> Option<&Options> {
        match self {
            Self::Ready(_, options) => Some(options),
            Self::Lacking(_) => None,
        }
    }
}

impl Args {
    /// Plans every storm, so that a mistake in the last is found before the first sends any load.
    fn plan(&self, seed: u64) -> Result<Vec<(&'static str, Planned)>> {
        let is_chosen = |name: &&str| self.only.is_empty() || self.only.iter().any(|it| it == name);
        let open = |name| Ok((name, Scenario::bundled(name)?.with_api(&self.api)?));
        let chosen: Vec<_> =
            STORMS.into_iter().filter(is_chosen).map(open).collect::<Result<_>>()?;
        for (param, _) in &self.set {
            if param == "size" {
                bail!("--set: a checkup takes its size from --size");
            }
            if !chosen.iter().any(|(_, storm)| storm.has_param(param)) {
                bail!(
                    "--set: no storm of this checkup has the param `{param}`; `chatstorm init STORM --out -` shows a storm's params"
                );
            }
        }
        let mut storms: Vec<(&str, Planned)> = Vec::new();
        let mut lacks = String::new();
        for (name, storm) in chosen {
            let missing = storm.missing_actions()?;
            let planned = if missing.is_empty() {
                let earlier = storms.iter().find_map(|(_, storm)| storm.options());
                self.ready(&storm, seed, earlier)?
            } else {
                lacks += &format!("\n  {name} needs {}", missing.join(", "));
                Planned::Lacking(missing)
            };
            storms.push((name, planned));
        }
        if storms.iter().all(|(_, storm)| storm.options().is_none()) {
            bail!("{} lacks the actions for any storm of this checkup; add them:{lacks}", self.api);
        }
        Ok(storms)
    }

    /// `earlier` are the options of a storm that was planned before, whose workers this one shares.
    fn ready(&self, storm: &Scenario, seed: u64, earlier: Option<&Options>) -> Result<Planned> {
        let set = self.set.iter().filter(|(param, _)| storm.has_param(param)).cloned();
        let set = [("size".to_owned(), self.size.clone())].into_iter().chain(set);
        let selection = self.selection(Some(storm.label()), set.collect());
        let suite = storm.plan(&selection.choices()?)?;
        #[cfg(feature = "cluster")]
        let own = self.cluster.coordinator(&suite)?;
        #[cfg(not(feature = "cluster"))]
        let own = None;
        let options = Options {
            threads: self.threads.map(|threads| threads as usize),
            seed,
            rounds: 1,
            allow_exec: self.allow_exec,
            command: self.command_of("run", selection.arguments(), seed),
            cluster: earlier.map_or(own, |earlier| earlier.cluster.clone()),
            ..Options::default()
        };
        for warning in run::preflight(&suite, &options)? {
            tell(&format!("warning: {}: {warning}", suite.name));
        }
        Ok(Planned::Ready(Box::new(suite), options))
    }

    fn selection(&self, storm: Option<&str>, set: Vec<(String, String)>) -> Selection {
        Selection::of_api(storm, &self.api, self.target.clone(), set, self.network.clone())
    }

    /// The arguments that repeat the checkup.
    fn command(&self, seed: u64) -> Vec<String> {
        let mut own = self.selection(None, self.set.clone()).arguments();
        own.extend(self.only.iter().flat_map(|name| ["--only".to_owned(), name.clone()]));
        own.extend(["--size".to_owned(), self.size.clone()]);
        self.command_of("checkup", own, seed)
    }

    fn command_of(&self, subcommand: &str, own: Vec<String>, seed: u64) -> Vec<String> {
        let mut command = [vec!["chatstorm".to_owned(), subcommand.to_owned()], own].concat();
        command.extend(self.threads.iter().flat_map(|it| ["--threads".to_owned(), it.to_string()]));
        command.extend(self.allow_exec.then(|| "--allow-exec".to_owned()));
        command.extend(["--seed".to_owned(), seed.to_string()]);
        #[cfg(feature = "cluster")]
        command.extend(self.cluster.arguments());
        command
    }
}
