//! A bundled service, as a child process that is reached by URL like anyone's server.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use url::Url;

use super::Interrupt;

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

#[cfg(feature = "reference")]
pub use crate::reference::check;

#[cfg(not(feature = "reference"))]
pub fn check(name: &str, _: &[(String, String)]) -> Result<()> {
    anyhow::bail!(
        "this build has no `{name}` service; pass --target, or build with the `reference` feature"
    )
}

/// It ends when its stdin closes, and so with this process, however that ends.
pub struct Service(Child);

impl Service {
    /// None if the user stopped the run while the service was starting.
    pub async fn start(
        name: &str,
        settings: &[(String, String)],
        interrupt: &Interrupt,
    ) -> Result<Option<(Self, Url)>> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", name, "--port", "0", "--until-stdin-closes"]);
        command.args(settings.iter().map(|(key, value)| format!("--set={key}={value}")));
        // In its own group, Ctrl-C does not reach it before the users have stopped.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut service =
            Self(command.spawn().with_context(|| format!("cannot start the {name} service"))?);
        let mut lines = BufReader::new(service.0.stdout.take().expect("piped")).lines();
        tokio::select! {
            line = lines.next_line() => {
                let line = line?.with_context(|| format!("the {name} service did not start"))?;
                Ok(Some((service, line.parse()?)))
            }
            _ = interrupt.wait() => {
                service.stop().await;
                Ok(None)
            }
        }
    }

    /// Returns a note if it had ended by itself.
    pub async fn stop(mut self) -> Option<String> {
        if let Ok(Some(status)) = self.0.try_wait() {
            return Some(format!("The service ended during the run, with {status}."));
        }
        // Waiting closes its stdin.
        if tokio::time::timeout(STOP_TIMEOUT, self.0.wait()).await.is_err() {
            let _ = self.0.kill().await;
        }
        None
    }
}
