//! `chatstorm run`: runs a scenario and judges it, against a stored baseline if one is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::criteria::{Criteria, against_stored, catalogs, load_side};
use super::load::{LoadArgs, drive};
use chatstorm_core::result::Results;
use chatstorm_run as run;
use chatstorm_scenario::Suite;
use chatstorm_verdict as verdict;

/// The fewest rounds for `--baseline`. Fewer would say too little about how much rounds vary.
const LEAST_COMPARED_ROUNDS: u32 = 3;

#[derive(clap::Args)]
#[command(
    mut_arg("tolerance", |arg| arg.requires("baseline")),
    mut_arg("figure", |arg| arg.requires("baseline")),
    mut_arg("may_differ", |arg| arg.requires("baseline")),
)]
pub struct Args {
    /// Also fail if it is worse than this stored result; runs as many rounds as that did, and at least 3
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Run nothing, and write the Kubernetes YAML of the whole run to stdout
    #[cfg(feature = "cluster")]
    #[arg(long)]
    print_manifest: bool,
    #[command(flatten)]
    criteria: Criteria,
    // This field is last, because the help heading of its last flags would also apply to any flags
    // after it.
    #[command(flatten)]
    load: LoadArgs,
}

pub fn main(args: Args) -> Result<u8> {
    let suite = args.load.selection.suite()?;
    let method = args.criteria.method(&catalogs(&suite), None)?;
    let baseline =
        args.baseline.as_deref().map(|path| baseline(&args, path, &suite)).transpose()?;
    let own = args.baseline.iter().flat_map(|path| {
        ["--baseline".into(), path.display().to_string()]
            .into_iter()
            .chain(args.criteria.arguments())
    });
    let own: Vec<String> = own.collect();
    #[cfg(feature = "cluster")]
    if args.print_manifest {
        let arguments = args.load.arguments("run", &own, args.load.seed);
        let files = [args.load.selection.files()?, Vec::from_iter(args.baseline)].concat();
        super::say(args.load.cluster.manifest(&suite, &arguments, files)?.trim_end());
        return Ok(0);
    }
    let rounds = baseline.as_ref().map_or(1, |old| {
        old.runs.iter().map(|run| run.round.saturating_add(1)).fold(LEAST_COMPARED_ROUNDS, u32::max)
    });
    let options = args.load.options("run", &own, rounds, &suite)?;
    drive(&args.load, &options, &suite.name, async |interrupt, observer| {
        let mut results = run::execute(&suite, &options, interrupt, observer).await?;
        if let Some(old) = baseline {
            against_stored(old, &mut results, &method, true);
        }
        Ok(results)
    })
}

fn baseline(args: &Args, path: &Path, suite: &Suite) -> Result<Results> {
    let old = load_side(path)?;
    args.load.refuse_to_overwrite(path)?;
    let runs = suite.plans().map(|plan| (plan.variant.as_str(), &plan.params));
    verdict::check_baseline(&old, (&suite.name, &suite.load), runs).context("--baseline")?;
    args.criteria.check_inputs(&old, Some(&suite.inputs)).context("--baseline")?;
    if !verdict::has_evidence(&old) {
        bail!("--baseline: no run in {} is whole and valid; measure it again", path.display());
    }
    Ok(old)
}
