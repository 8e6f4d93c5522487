//! Ends a group of processes and removes their folder, even if this process is killed first.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// The guard's shell script. It reads orders until its stdin closes, which happens however this
/// process ends. Each order is a process group and a grace period in tenths of a second, and only
/// the last is carried out.
const SCRIPT: &str = r#"
while read -r id wait; do group=$id tenths=$wait; done
while [ "${tenths:-0}" -gt 0 ] && kill -s 0 -- "-$group"; do sleep 0.1; tenths=$((tenths - 1)); done
[ -z "$group" ] || kill -s KILL -- "-$group"
[ -z "$1" ] || rm -rf -- "$1"
"#;

/// A shell process that does the clean-up once this value is dropped. On a system with no shell it
/// does nothing.
pub struct Guard {
    shell: Option<Child>,
    group: Option<u32>,
}

impl Guard {
    pub fn new(folder: Option<&Path>) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "chatstorm-guard"]).args(folder);
        // The shell gets its own process group, so that a signal to our group does not kill it.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self { shell: shell.spawn().ok(), group: None }
    }

    /// Guards the process group that `leader` leads. At clean-up, the group gets `grace` to end by
    /// itself before it is killed.
    pub async fn watch(&mut self, leader: &Child, grace: Duration) {
        self.group = leader.id();
        self.order(grace).await;
    }

    /// Cleans up at once, with no grace period, and waits until that is done.
    pub async fn act_now(mut self) {
        self.order(Duration::ZERO).await;
        if let Some(shell) = &mut self.shell {
            let _ = shell.wait().await;
        }
    }

    /// Stops guarding the group, so that its remaining processes are left running.
    pub async fn release(mut self) {
        self.group = None;
        self.order(Duration::ZERO).await;
    }

    async fn order(&mut self, grace: Duration) {
        let words = self.group.map(|group| format!("{group} {}", grace.as_millis() / 100));
        if let Some(orders) = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            // This fails only if somebody has killed the shell.
            let _ = orders.write_all((words.unwrap_or_default() + "\n").as_bytes()).await;
        }
    }
}
