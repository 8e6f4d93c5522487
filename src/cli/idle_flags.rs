//! Refuses flags that would have no effect, given the others.

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

/// The only arguments that affect a comparison of two stored results.
const STORED: [&str; 6] = ["scenario", "new_result", "out", "tolerance", "figure", "may_differ"];

pub fn refuse(parser: &Command, matches: &ArgMatches) -> Result<()> {
    let Some((name @ ("run" | "checkup" | "compare" | "capacity"), matches)) = matches.subcommand()
    else {
        return Ok(());
    };
    let arguments = parser.find_subcommand(name).expect("it matched").get_arguments();
    let is_typed =
        |arg: &&Arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let typed: Vec<&Arg> = arguments.filter(is_typed).collect();
    let has = |id: &str| typed.iter().any(|arg| arg.get_id() == id);
    let prints = has("print_manifest");
    let on_kubernetes =
        has("on") && matches.get_raw("on").into_iter().flatten().any(|it| it == "kubernetes");
    for arg in &typed {
        let id = arg.get_id().as_str();
        let when = match arg.get_help_heading() {
            _ if has("new_result") && !STORED.contains(&id) => "on stored results",
            _ if prints && ["out", "prometheus", "context", "run_id"].contains(&id) => {
                "on a manifest"
            }
            Some("Kubernetes") if !on_kubernetes && !prints => "without --on kubernetes",
            Some("Across machines") if !has("workers") && !prints => "without --workers",
            _ if id == "ca_cert" && has("insecure") => "with --insecure",
            _ => continue,
        };
        bail!("--{} has no effect {when}; leave it out", arg.get_long().unwrap_or(id));
    }
    Ok(())
}
