//! `chatstorm capacity`: finds the largest value of a param at which the gates hold.

use std::time::Duration;

use anyhow::{Result, bail};

use super::load::{LoadArgs, drive};
use chatstorm_core::format;
use chatstorm_run::{self as run, Range, check_services};
use chatstorm_scenario::Choices;

#[derive(clap::Args)]
#[command(
    mut_arg("sweep", |arg| arg.hide(true).conflicts_with("vary")),
    mut_arg("rounds", |arg| arg.help("Rounds in each trial, all of which must hold")),
)]
pub struct Args {
    /// The param that sets the load: the more, the harder
    #[arg(long, value_name = "PARAM")]
    vary: String,
    /// The lowest value: a whole number, with a unit such as /s if the param's own is not right
    #[arg(long, value_name = "A", value_parser = amount)]
    from: (u64, String),
    /// The highest value
    #[arg(long, value_name = "B", value_parser = amount)]
    to: (u64, String),
    /// How long the server gets to recover from a trial that did not hold
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    rest: Duration,
    // This field is last, because the help heading of its last flags would also apply to any flags
    // after it.
    #[command(flatten)]
    load: LoadArgs,
}

/// Splits a value such as `200/s` into its number and its unit.
fn split(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && !"._,".contains(c)).unwrap_or(text.len()),
    )
}

fn amount(text: &str) -> Result<(u64, String), &'static str> {
    let (number, unit) = split(text.trim());
    let number = number.parse().ok().filter(|number| *number > 0);
    Ok((number.ok_or("write a whole number above zero, such as 10 or 10/s")?, unit.to_owned()))
}

pub fn main(args: Args) -> Result<u8> {
    let Args { load, vary: param, from: (from, from_unit), to: (to, to_unit), rest } = &args;
    if from >= to {
        bail!("--from is {from} and --to is {to}; make --to the larger");
    }
    if !from_unit.is_empty() && !to_unit.is_empty() && from_unit != to_unit {
        bail!("--from is in `{from_unit}` and --to in `{to_unit}`; give both in one unit");
    }
    let (scenario, choices) = (load.selection.scenario()?, load.selection.choices()?);
    // With `rate: 200/s` in the scenario, `--from 10` means 10/s.
    let as_written = scenario.plan(&choices)?;
    let own = as_written.plans().find_map(|plan| plan.params.get(param)).map(format::param);
    let own_unit = own.as_deref().map(split).filter(|(number, _)| !number.is_empty());
    let units = [from_unit.as_str(), to_unit, own_unit.map_or("", |(_, unit)| unit)];
    let unit = units.into_iter().find(|unit| !unit.is_empty()).unwrap_or_default();

    let suite_at = |value: u64| {
        let sweep = Some((param.clone(), vec![format!("{value}{unit}")]));
        Ok(scenario.plan(&Choices { sweep, ..choices.clone() })?)
    };
    let rest_text = humantime::format_duration(*rest).to_string();
    let own = [
        "--vary",
        param,
        "--from",
        &format!("{from}{unit}"),
        "--to",
        &format!("{to}{unit}"),
        "--rest",
        &rest_text,
    ];
    // Check the highest value now, so that a data file with too few rows is not discovered an hour
    // into the search.
    check_services(&suite_at(*to)?)?;
    let options = load.options("capacity", &own.map(str::to_owned), 1, &suite_at(*from)?)?;
    let range = Range { param, from: *from, to: *to, rest: *rest, suite_at: &suite_at };
    drive(load, &options, &as_written.name, async |interrupt, observer| {
        run::find_capacity(&range, &options, interrupt, observer).await
    })
}
