//! Starts a bundled service as a child process, which users reach by URL like any other server.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use url::Url;

use super::Interrupt;
use chatstorm_support::guard::Guard;

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

#[cfg(feature = "reference")]
pub(crate) use chatstorm_reference::check;

#[cfg(not(feature = "reference"))]
pub fn check(name: &str, _: &[(String, String)]) -> Result<()> {
    anyhow::bail!(
        "this build has no `{name}` service; pass --target, or build with the `reference` feature"
    )
}

/// A running service. It cleans up and exits when its stdin closes, which happens however this
/// process ends. The guard cleans up when the service cannot: while it is still starting, or if it
/// hangs or has been killed.
pub(crate) struct Service {
    child: Child,
    guard: Guard,
    /// The service's `TMPDIR`.
    _folder: TempDir,
}

impl Service {
    /// None if the user stopped the run while the service was starting.
    pub(crate) async fn start(
        name: &str,
        settings: &[(String, String)],
        interrupt: &Interrupt,
    ) -> Result<Option<(Self, Url)>> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", name, "--port", "0", "--until-stdin-closes"]);
        command.envs(chatstorm_support::handover::settings(settings));
        // A separate process group keeps Ctrl-C from reaching the service before the users have
        // stopped.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let folder = TempDir::with_prefix("chatstorm-");
        let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
        let mut guard = Guard::new(Some(folder.path()));
        let child = command.env("TMPDIR", folder.path()).spawn();
        let mut child = child.with_context(|| format!("cannot start the {name} service"))?;
        guard.watch(&child, Duration::ZERO).await;
        let mut lines = BufReader::new(child.stdout.take().expect("piped")).lines();
        let line = tokio::select! {
            line = lines.next_line() => line?,
            _ = interrupt.wait() => {
                guard.act_now().await;
                return Ok(None);
            }
        };
        let url = line.with_context(|| format!("the {name} service did not start"))?.parse()?;
        guard.watch(&child, STOP_TIMEOUT).await;
        Ok(Some((Self { child, guard, _folder: folder }, url)))
    }

    /// Stops the service. Returns a note for the result if the service had already exited.
    pub(crate) async fn stop(mut self) -> Option<String> {
        let early = self.child.try_wait().ok().flatten();
        // `wait` closes the service's stdin, which tells it to exit.
        if tokio::time::timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
        self.guard.act_now().await;
        early.map(|status| format!("The service ended during the run, with {status}."))
    }
}
