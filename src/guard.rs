//! Ends a group of processes and removes their folder, even if this process is killed first.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Reads orders until its stdin closes, as it does however we end, and carries out the last.
const SCRIPT: &str = r#"
while read -r id wait; do group=$id tenths=$wait; done
while [ "${tenths:-0}" -gt 0 ] && kill -s 0 -- "-$group"; do sleep 0.1; tenths=$((tenths - 1)); done
[ -z "$group" ] || kill -s KILL -- "-$group"
[ -z "$1" ] || rm -rf -- "$1"
"#;

/// It acts when it is dropped. On a system with no shell it does nothing.
pub struct Guard {
    shell: Option<Child>,
    group: Option<u32>,
}

impl Guard {
    pub fn new(folder: Option<&Path>) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "chatstorm-guard"]).args(folder);
        // In its own group, it is spared whatever kills ours.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self { shell: shell.spawn().ok(), group: None }
    }

    /// `leader` leads a process group, which gets `grace` to end by itself.
    pub async fn watch(&mut self, leader: &Child, grace: Duration) {
        self.group = leader.id();
        self.order(grace).await;
    }

    /// Allows no grace, and waits until it has acted.
    pub async fn act_now(mut self) {
        self.order(Duration::ZERO).await;
        if let Some(shell) = &mut self.shell {
            let _ = shell.wait().await;
        }
    }

    /// Leaves alone whatever the group still holds.
    pub async fn release(mut self) {
        self.group = None;
        self.order(Duration::ZERO).await;
    }

    async fn order(&mut self, grace: Duration) {
        let words = self.group.map(|group| format!("{group} {}", grace.as_millis() / 100));
        if let Some(orders) = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            // This fails only if somebody has killed it.
            let _ = orders.write_all((words.unwrap_or_default() + "\n").as_bytes()).await;
        }
    }
}
