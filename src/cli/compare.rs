//! `chatstorm compare`: compares two stored results, or two live servers under the same load.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::criteria::{Criteria, against_stored, catalogs, load_side};
use super::load::{LoadArgs, conclude, drive};
use chatstorm_run as run;
use chatstorm_scenario::Choices;
use chatstorm_transport::parse_url;
use chatstorm_verdict::{self as verdict, Catalog, Method};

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
    // This field is last, because the help heading of its last flags would also apply to any flags
    // after it.
    #[command(flatten)]
    load: LoadArgs,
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
    args.load.refuse_to_overwrite(old_path)?;
    let method = args.criteria.method(&[&Catalog::of(&old), &Catalog::of(&new)], None)?;
    let output = args.load.output(&new.scenario)?;
    // Clear the stored verdict, because the finished rounds of an interrupted run can still be
    // compared.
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
        run::compare_live(suites, method, &options, interrupt, [display, &mut other]).await
    })
}
