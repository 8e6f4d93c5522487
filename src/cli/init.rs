//! `chatstorm init`: writes a bundled scenario to a file, for editing.

use anyhow::Result;

use super::destination::Destination;
use chatstorm_scenario::{Scenario, apis};

#[derive(clap::Args)]
pub struct Args {
    /// One of the scenarios that `list` shows, `api` for an API file to fill in, or a bundled API file
    #[arg(default_value = "broadcast")]
    name: String,
    #[command(flatten)]
    destination: Destination,
}

pub fn main(args: Args) -> Result<u8> {
    let name = args.name.trim_end_matches(".yaml");
    let text = match apis().find(|(known, _)| *known == name) {
        Some((_, text)) => text.to_owned(),
        None => Scenario::bundled(name)?.text().to_owned(),
    };
    args.destination.write(&text, &format!("{name}.yaml"))?;
    Ok(0)
}
