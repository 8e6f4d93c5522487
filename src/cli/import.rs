//! `chatstorm import`: turns a browser's HAR recording into a scenario.

use std::path::PathBuf;

use anyhow::Result;

use super::destination::Destination;
use super::tell;
use chatstorm_report::visible;
use chatstorm_scenario::import;

#[derive(clap::Args)]
pub struct Args {
    /// A recording from a browser's network panel
    #[arg(value_name = "FILE.har")]
    recording: PathBuf,
    /// Also keep the requests to this host, though it is on another site; may be repeated
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    #[command(flatten)]
    destination: Destination,
}

pub fn main(args: Args) -> Result<u8> {
    let imported = import(&args.recording, &args.host)?;
    args.destination.write(&imported.scenario, Destination::STDOUT)?;
    imported.notes.iter().for_each(|note| tell(&visible(note)));
    Ok(0)
}
