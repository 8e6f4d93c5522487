use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::report::load;
use super::run::{Load, conclude, drive};
use crate::result::{Comparison, Inputs, Results};
use crate::run;
use crate::scenario::{Choices, Suite};
use crate::transport::parse_url;
use crate::verdict::{self, Catalog, Figure, Method};

const MOST_PAIRS: u32 = 24;

#[derive(clap::Args)]
#[command(
    override_usage = "chatstorm compare [OPTIONS] OLD.json NEW.json\n       chatstorm compare [OPTIONS] SCENARIO --old URL --new URL",
    mut_arg("scenario", |arg| arg.index(1).value_name("SCENARIO|OLD.json").help("A scenario to run against both servers, or the old result")),
    mut_arg("target", |arg| arg.hide(true).conflicts_with_all(["old", "new_result"])),
    mut_arg("may_differ", |arg| arg.conflicts_with("old")),
    mut_arg("rounds", |arg| arg.help(format!("The most pairs of rounds [default: {MOST_PAIRS}]"))),
)]
pub struct Args {
    /// The new result
    #[arg(index = 2, value_name = "NEW.json")]
    new_result: Option<PathBuf>,
    /// The server as it was
    #[arg(long, value_name = "URL", requires = "new")]
    old: Option<String>,
    /// The server as it is now
    #[arg(long, value_name = "URL", requires = "old")]
    new: Option<String>,
    /// Never load both servers at once, as they share accounts, rooms or a database
    #[arg(long)]
    in_turn: bool,
    #[command(flatten)]
    criteria: Criteria,
    // It comes last, since the help heading of its last flags would cover any that follow.
    #[command(flatten)]
    load: Load,
}

/// What counts as worse.
#[derive(clap::Args)]
pub struct Criteria {
    /// In a comparison, the change that is too small to matter
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percentage)]
    tolerance: f64,
    /// Compare this figure, of which more is worse; may be repeated [default: the p10, p50 and p99 of the main latencies, and the server's CPU]
    #[arg(long, value_name = "NAME")]
    figure: Vec<String>,
    /// Accept a stored result for which this `env.NAME` or data file was different; may be repeated
    #[arg(long, value_name = "NAME")]
    may_differ: Vec<String>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
    match number.filter(|number| (0.0..1e6).contains(number)) {
        Some(share) if share > 0.0 && share < 1.0 && !text.contains('%') => {
            Err("that may be a share or a percentage; write it with a sign, such as 10% or 0.5%")
        }
        Some(percent) => Ok(percent / 100.0),
        None => Err("write a percentage, such as 10%"),
    }
}

impl Criteria {
    /// Each figure must be one that some catalog has.
    pub fn method(&self, catalogs: &[&Catalog], most_pairs: Option<u32>) -> Result<Method> {
        for name in &self.figure {
            let parsed = catalogs.iter().map(|catalog| Figure::parse(name, catalog));
            parsed.reduce(Result::or).transpose().map_err(|why| anyhow!("--figure: {why}"))?;
        }
        let (tolerance, figures) = (self.tolerance, self.figure.clone());
        Ok(Method { tolerance, figures, most_pairs, together: false })
    }

    pub fn check_inputs(&self, old: &Results, new: Option<&Inputs>) -> Result<()> {
        Ok(verdict::check_inputs(old.inputs.as_ref(), new, &self.may_differ)?)
    }

    pub fn arguments(&self) -> Vec<String> {
        let percent = (self.tolerance * 1e8).round() / 1e6;
        let named = [("--figure", &self.figure), ("--may-differ", &self.may_differ)].into_iter();
        let named =
            named.flat_map(|(flag, names)| names.iter().map(move |it| [flag.into(), it.clone()]));
        ["--tolerance".to_owned(), format!("{percent}%")]
            .into_iter()
            .chain(named.flatten())
            .collect()
    }
}

pub fn catalogs(suite: &Suite) -> Vec<&Catalog> {
    suite.plans().map(|plan| &plan.catalog).collect()
}

/// Judges `new` against results that were measured earlier.
pub fn against_stored(old: Results, new: &mut Results, method: &Method, with_gates: bool) {
    let mut comparison = verdict::compare(&old.runs, new, method);
    comparison.notes.extend(verdict::differences(&old, new));
    let mut old_runs = old.runs;
    old_runs.retain(|old| new.runs.iter().any(|new| new.is_round_of(old)));
    verdict::judge_comparison(new, Comparison { with_gates, old_runs, ..comparison });
}

/// A result that can be one side of a comparison.
pub fn load_side(path: &Path) -> Result<Results> {
    let (_, results) = load(path)?;
    if results.capacity.is_some() {
        bail!("{} is a capacity search; compare results of `chatstorm run`", path.display());
    }
    Ok(results)
}

pub fn main(args: Args) -> Result<u8> {
    match (&args.new_result, &args.old, &args.new) {
        (Some(new), ..) => stored(&args, Path::new(args.load.selection.name()), new),
        (None, Some(old), Some(new)) => live(&args, old, new),
        _ => bail!(
            "there is only one side; give two results, or a scenario with --old URL and --new URL"
        ),
    }
}

fn stored(args: &Args, old_path: &Path, new_path: &Path) -> Result<u8> {
    let (old, mut new) = (load_side(old_path)?, load_side(new_path)?);
    let runs = new.runs.iter().map(|run| (run.variant.as_str(), &run.params));
    verdict::check_baseline(&old, (&new.scenario, &new.load), runs)?;
    args.criteria.check_inputs(&old, new.inputs.as_ref())?;
    args.load.spare(old_path)?;
    let method = args.criteria.method(&[&Catalog::of(&old), &Catalog::of(&new)], None)?;
    let output = args.load.output(&new.scenario)?;
    // The rounds that an interrupted run did finish are as good as any.
    new.verdict = Default::default();
    against_stored(old, &mut new, &method, false);
    let paths = [old_path, new_path].map(|path| path.display().to_string());
    new.command =
        [&["chatstorm".into(), "compare".into()], &paths[..], &args.criteria.arguments()].concat();
    Ok(conclude(&new, &output, None))
}

fn live(args: &Args, old: &str, new: &str) -> Result<u8> {
    let selection = &args.load.selection;
    let (scenario, choices) = (selection.scenario()?, selection.choices()?);
    let url = |flag: &str, text| parse_url(text).map_err(|why| anyhow!("{flag}: {why}"));
    let urls = [url("--old", old)?, url("--new", new)?];
    let aimed = |side: usize| {
        let (target, rival) = (Some(urls[side].clone()), Some(urls[1 - side].clone()));
        scenario.plan(&Choices { target, rival, ..choices.clone() })
    };
    let suites = [&aimed(0)?, &aimed(1)?];
    if let Some(name) = args.criteria.figure.iter().find(|name| name.contains("server."))
        && suites[1].plans().any(|plan| plan.scrapes_elsewhere())
    {
        bail!(
            "--figure {name}: `scrape` has a whole URL, so both sides would read the same page; give it a path"
        );
    }
    let mut own = Vec::from(["--old", old, "--new", new].map(str::to_owned));
    own.extend(args.in_turn.then(|| "--in-turn".to_owned()));
    own.extend(args.criteria.arguments());
    let options = args.load.options("compare", &own, MOST_PAIRS, suites[1])?;
    let method = args.criteria.method(&catalogs(suites[1]), Some(options.rounds))?;
    let method = Method { together: !args.in_turn, ..method };
    drive(&args.load, &options, &suites[1].name, async |interrupt, display| {
        let mut other = display.beside();
        run::contest(suites, method, &options, interrupt, [display, &mut other]).await
    })
}
