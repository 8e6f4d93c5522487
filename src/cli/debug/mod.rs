//! `chatstorm debug`: runs a few users, and prints every step, frame and saved value.

mod lines;

use std::num::NonZeroU64;
use std::sync::Arc;

use anyhow::Result;

use self::lines::Lines;
use super::load::{FAILED, SIGNALLED, until_signalled};
use super::selection::Selection;
use super::{say, tell};
use chatstorm_core::format::{count, duration};
use chatstorm_core::result::Run;
use chatstorm_engine::{Progress, Tracer};
use chatstorm_report::visible;
use chatstorm_run::{self as run, Observer, Options};
use chatstorm_scenario::{Plan, Scenario, Suite, shorten};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// At most this many users of each group
    #[arg(long, value_name = "N", default_value = "1")]
    users: NonZeroU64,
    /// Run loops and waits at their full length, and show every header and all of a long frame
    #[arg(long)]
    full: bool,
    /// Show passwords, tokens, cookies and `env` values
    #[arg(long)]
    show_secrets: bool,
    /// Makes waits, offsets and choices repeatable [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Let the scenario's `exec` steps run programs
    #[arg(long)]
    allow_exec: bool,
}

impl Args {
    /// The suite, cut down to the first variant at the first value of a sweep.
    fn suite(&self) -> Result<Suite> {
        let mut suite = match self.selection.lone_api() {
            Some(api) => Scenario::each_action(api)?.plan(&self.selection.choices()?)?,
            None => self.selection.suite()?,
        };
        suite.stages.truncate(1);
        suite.stages[0].plans.truncate(1);
        let plan = Arc::get_mut(&mut suite.stages[0].plans[0]).expect("not yet shared");
        plan.scrape = None;
        plan.keep_users(self.users.get());
        let shortened = if self.full { Vec::new() } else { plan.shorten() };
        if !shortened.is_empty() {
            let (rounds, pause) = (shorten::ROUNDS, duration(shorten::PAUSE_US));
            tell(&format!("Cut to {rounds} rounds and {pause} waits, unless you pass --full:"));
            shortened.iter().for_each(|place| tell(&format!("  {place}")));
        }
        Ok(suite)
    }
}

impl Observer for &Args {
    fn starting(&mut self, label: &str, _: u64) {
        tell(&format!("{label}: starting"));
    }

    fn tracer(&self, plan: &Plan) -> Option<Tracer> {
        let lines = Lines::new(plan, self.show_secrets, self.full);
        Some(Arc::new(move |trace| lines.of(trace).iter().for_each(|line| say(line))))
    }

    fn progress(&mut self, _: &Progress) {}

    fn finished(&mut self) {}
}

pub fn main(args: Args) -> Result<u8> {
    let (suite, seed) = (args.suite()?, args.seed.unwrap_or_else(rand::random));
    let options = Options {
        threads: Some(1),
        seed,
        rounds: 1,
        allow_exec: args.allow_exec,
        ..Options::default()
    };
    run::preflight(&suite, &options)?;
    let (results, signal) = until_signalled(async |interrupt| {
        run::execute(&suite, &options, interrupt, &mut &args).await
    })?;
    let is_sound = results?.runs.iter().all(summarise);
    Ok(signal.map_or(if is_sound { 0 } else { FAILED }, |signal| (SIGNALLED + signal) as u8))
}

/// Prints a summary, and returns whether the run had no faults. Gates are ignored, since their
/// limits are meant for the full load.
fn summarise(run: &Run) -> bool {
    let mut lines = vec![String::new(), format!("errors: {}", count(run.errors.total))];
    lines.extend(run.setup_failure.clone());
    for (name, counts) in run.audits() {
        if counts.published > 0 {
            let [sent, owed, arrived] =
                [counts.published, counts.expected, counts.delivered].map(count);
            lines.push(format!("{name}: {sent} sent, {owed} owed, {arrived} arrived"));
        }
        if counts.published > 0 && counts.expected == 0 {
            lines.push("  No other user was listening. Try --users 2.".into());
        }
    }
    for fault in &run.faults {
        lines.push(fault.story.clone());
        lines.extend(fault.mend.iter().map(|mend| format!("  {mend}")));
    }
    for (name, probe) in run.probes.iter().filter(|(_, probe)| probe.never_shown > 0) {
        lines.push(format!("{name}: {} never showed", count(probe.never_shown)));
    }
    lines.iter().for_each(|line| say(&visible(line)));
    !run.has_faults() && run.setup_failure.is_none()
}
