//! The command line: the only code that prints or exits.

mod capacity;
mod check;
mod checkup;
#[cfg(feature = "cluster")]
mod cluster;
mod compare;
mod completions;
mod criteria;
mod debug;
mod destination;
mod idle_flags;
mod import;
mod init;
#[cfg(feature = "cluster")]
mod kubernetes;
mod list;
mod load;
mod network;
mod progress;
mod report;
mod run;
mod schema;
mod selection;
#[cfg(feature = "reference")]
mod serve;
mod signals;
#[cfg(feature = "cluster")]
mod worker;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// The exit code for bad usage or a bad file. No load was sent.
const REFUSED: u8 = 2;

/// Load tests for chat and sync servers: who got each message, and when.
#[derive(Parser)]
#[command(name = "chatstorm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a scenario, judge it, and write its result and report
    Run(run::Args),
    /// Run every storm against the server that an API file describes, and write a scorecard
    Checkup(checkup::Args),
    /// List the bundled scenarios
    List,
    /// Validate a scenario, and connect to nothing
    Check(check::Args),
    /// Run one user of each group, and show every step, frame and saved value
    Debug(debug::Args),
    /// Write a bundled scenario to NAME.yaml, for editing
    Init(init::Args),
    /// Turn a browser's HAR recording into a scenario, on stdout
    Import(import::Args),
    /// Print the JSON Schema of scenario files, for editors
    Schema,
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Run a reference service by itself
    #[cfg(feature = "reference")]
    Serve(serve::Args),
    /// Find the largest value of a param at which the gates hold
    Capacity(capacity::Args),
    /// Say whether it got worse: two stored results, or two servers under the same load
    Compare(compare::Args),
    /// Write the HTML report of stored results, and their trend
    Report(report::Args),
    /// Send one machine's share of the load of a `run --workers`
    #[cfg(feature = "cluster")]
    Worker(worker::Args),
}

/// Runs the whole command line, in a program that adds Goose scenarios of its own.
pub fn main_with(test: chatstorm_goose::Test) -> ExitCode {
    test.register();
    main()
}

pub fn main() -> ExitCode {
    let mut parser = Cli::command();
    let matches = arguments(&mut parser);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = idle_flags::refuse(&parser, &matches).and_then(|()| match cli.command {
        Command::Run(args) => run::main(args),
        Command::Checkup(args) => checkup::main(args),
        Command::List => list::main(),
        Command::Check(args) => check::main(args),
        Command::Debug(args) => debug::main(args),
        Command::Init(args) => init::main(args),
        Command::Import(args) => import::main(args),
        Command::Schema => schema::main(),
        Command::Completions(args) => completions::main(args),
        #[cfg(feature = "reference")]
        Command::Serve(args) => serve::main(args),
        Command::Capacity(args) => capacity::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Report(args) => report::main(args),
        #[cfg(feature = "cluster")]
        Command::Worker(args) => worker::main(args),
    });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        tell(&format!("error: {error:#}"));
        REFUSED
    }))
}

/// Parses the arguments, and masks credentials in any error. clap quotes an argument that it
/// refuses, which may be a URL with a password.
fn arguments(parser: &mut clap::Command) -> clap::ArgMatches {
    parser.try_get_matches_from_mut(std::env::args_os()).unwrap_or_else(|error| {
        let (plain, given) = (error.to_string(), std::env::args_os());
        let given = Vec::from_iter(given.map(|it| it.to_string_lossy().into_owned()));
        let typed = given.iter().flat_map(|it| chatstorm_secrets::typed_credentials(it));
        let masked =
            typed.fold(plain.clone(), |text, it| text.replace(it, chatstorm_secrets::MASK));
        if masked == plain || !error.use_stderr() {
            error.exit();
        }
        tell(masked.trim_end());
        std::process::exit(REFUSED.into())
    })
}

/// Prints a line on stdout. Errors are ignored, so that a closed pipe, as after `| head`, does not
/// affect the run.
fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints lines on stderr. They may quote a user's file, so secrets are masked and control
/// characters are replaced.
fn tell(lines: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&chatstorm_secrets::mask_printed(lines)));
}

fn printable(text: &str) -> String {
    text.replace(
        |letter: char| chatstorm_core::format::is_hidden(letter) && !matches!(letter, '\n' | '\t'),
        "\u{fffd}",
    )
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or("write it as KEY=VALUE")
}
