//! What `compare` and `run --baseline` share: the arguments that say what counts as worse, and
//! the comparison with a stored result.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::report::load;
use chatstorm_core::result::{Comparison, Inputs, Results};
use chatstorm_scenario::Suite;
use chatstorm_verdict::{self as verdict, Catalog, Figure, Method};

/// What counts as worse.
#[derive(clap::Args)]
pub struct Criteria {
    /// In a comparison, the change that is too small to matter
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percentage)]
    tolerance: f64,
    /// Compare this figure, of which more is worse; may be repeated [default: the p10, p50 and p99 of the main latencies, and the server's CPU]
    #[arg(long, value_name = "NAME")]
    pub figure: Vec<String>,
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
    /// Builds the comparison's method. Each `--figure` must exist in at least one of the catalogs.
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

/// Loads a result to be one side of a comparison. A capacity search is refused.
pub fn load_side(path: &Path) -> Result<Results> {
    let (_, results) = load(path)?;
    if results.capacity.is_some() {
        bail!("{} is a capacity search; compare results of `chatstorm run`", path.display());
    }
    Ok(results)
}
