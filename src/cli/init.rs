//! `chatstorm init`: writes a bundled scenario to a file, for editing.

use anyhow::Result;

use super::destination::Destination;
use chatstorm_scenario::Scenario;

#[derive(clap::Args)]
pub struct Args {
    /// One of the scenarios that `list` shows
    #[arg(default_value = "broadcast")]
    name: String,
    #[command(flatten)]
    destination: Destination,
}

pub fn main(args: Args) -> Result<u8> {
    let scenario = Scenario::bundled(args.name.trim_end_matches(".yaml"))?;
    args.destination.write(scenario.text(), &format!("{}.yaml", scenario.label()))?;
    Ok(0)
}
