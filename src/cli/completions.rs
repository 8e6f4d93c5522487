//! `chatstorm completions`: prints the completion script for a shell.

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, say};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn main(args: Args) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "chatstorm", &mut script);
    say(String::from_utf8(script)?.trim_end());
    Ok(0)
}
