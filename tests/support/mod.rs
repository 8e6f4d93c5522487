//! Drives the binary as a user would, against servers that the tests start.
#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod broker;
mod rooms;
mod server;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use broker::Broker;
use chatstorm::result::{Results, Run};
pub use rooms::{advice, in_room, rooms};
pub use server::{Server, node};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_chatstorm");
/// A capped run is killed after a minute, or when it asks for 4 GB.
const CAPS: [&str; 6] = ["timeout", "-s", "KILL", "60", "prlimit", "--data=4000000000"];
/// What a few users may really hold, whatever the server does.
const MAX_RSS_BYTES: u64 = 300 << 20;

/// One command, in an empty folder of its own.
pub struct Chatstorm {
    pub command: Command,
    folder: TempDir,
}

impl Chatstorm {
    pub fn new<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::under(&[], arguments)
    }

    /// Through a program that sets limits first, such as `prlimit`.
    pub fn under<'a>(wrapper: &[&str], arguments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of(wrapper.iter().copied().chain([BINARY]), arguments)
    }

    /// Like [`Self::run`], under caps on time and memory, and then under `wrapper`.
    pub fn capped(wrapper: &[&str], scenario: &str, url: &str) -> Self {
        let arguments = ["run", "s.yaml", "--out", "out", "--threads", "2", "--target", url];
        Self::under(&[&CAPS, wrapper].concat(), arguments).scenario_file(scenario)
    }

    /// One of the programs in `examples/`.
    pub fn example<'a>(name: &str, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let program = Path::new(BINARY).with_file_name("examples").join(name);
        assert!(program.exists(), "build it first, with `cargo build --examples`");
        Self::of(program.to_str().into_iter(), arguments)
    }

    fn of<'a, 'b>(
        mut words: impl Iterator<Item = &'b str>,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (mut command, folder) = (Command::new(words.next().unwrap()), TempDir::new().unwrap());
        command.args(words).args(arguments).current_dir(folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, folder }
    }

    /// `run`, on two threads and into `out`. A test machine may be busy, so unless the scenario
    /// sets `max_lag`, lag does not make it invalid.
    pub fn run(scenario: &str, server: &Server) -> Self {
        Self::scenario(scenario).args(["--target", &server.url()])
    }

    pub fn scenario(scenario: &str) -> Self {
        Self::new(["run", "s.yaml", "--out", "out", "--threads", "2"]).scenario_file(scenario)
    }

    /// Writes `s.yaml`. The text may be indented as a whole.
    pub fn scenario_file(self, scenario: &str) -> Self {
        let first = scenario.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let indent = &first[..first.len() - first.trim_start().len()];
        let patience = if scenario.contains("max_lag") { "" } else { "max_lag: 30s" };
        self.file("s.yaml", format!("{}\n{indent}{patience}\n", scenario.trim_end()))
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.path().join(name), contents).unwrap();
        self
    }

    pub fn args<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn start(mut self) -> Running {
        Running { child: self.command.spawn().unwrap(), folder: self.folder }
    }

    pub fn finish(self) -> Outcome {
        self.start().finish()
    }

    /// Runs it, and fails the test unless it exits with `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        self.finish().exited(code)
    }

    /// The only run of a scenario that must pass.
    #[track_caller]
    pub fn passes(self) -> Run {
        self.exits(0).run()
    }

    /// The only run, which must also have stayed small and left a whole report.
    #[track_caller]
    pub fn survives(self, code: i32) -> Run {
        let outcome = self.exits(code);
        let run = outcome.run();
        assert!(run.generator.peak_rss_bytes < MAX_RSS_BYTES, "{:?}", run.generator.peak_rss_bytes);
        assert!(outcome.read("out/report.html").trim_end().ends_with("</html>"));
        run
    }

    /// The only run of a scenario that must fail.
    #[track_caller]
    pub fn fails(self) -> Run {
        self.exits(1).run()
    }
}

pub struct Running {
    pub child: Child,
    folder: TempDir,
}

impl Running {
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn finish(self) -> Outcome {
        let output = self.child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            folder: self.folder,
        }
    }
}

pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    folder: TempDir,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn results(&self) -> Results {
        Results::load(&self.path("out/result.json")).unwrap()
    }

    #[track_caller]
    pub fn run(&self) -> Run {
        let [run] = self.results().runs.try_into().expect("exactly one run");
        run
    }
}
