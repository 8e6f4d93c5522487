//! `exec`: running a program, with no shell, to inject a fault.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{Flow, Outcome};
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::{ErrorKind, Mark};
use chatstorm_scenario::template::{Rendered, Template};
use chatstorm_support::guard::Guard;
use chatstorm_transport::io_failure;

const MAX_COMPLAINT_BYTES: u64 = 4096;

impl Flow {
    pub(super) async fn exec(&mut self, command: &[Template], timeout_us: u64) -> Outcome {
        let words = command
            .iter()
            .map(|word| Ok(word.text(self)?.into_owned()))
            .collect::<Rendered<Vec<_>>>()?;
        let (program, started_us) = (&words[0], self.now_us());
        // Its arguments may hold secrets that nothing marks as such.
        self.thread()
            .recorder
            .borrow_mut()
            .marks
            .push(Mark { at_us: started_us, text: self.user.mask(&format!("exec {program}")) });
        self.outgoing_us = (self.timed_from_us(), started_us);

        let mut child = Command::new(program);
        child
            .args(&words[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .process_group(0);
        let cannot = |error| io_failure(ErrorKind::Exec, program, &error);
        let mut guard = Guard::new(None);
        let unstarted = |error| io_failure(ErrorKind::Scenario, program, &error);
        let mut child = child.spawn().map_err(unstarted)?;
        guard.watch(&child, Duration::ZERO).await;
        let (mut stderr, mut complaint) = (child.stderr.take().expect("piped"), Vec::new());
        // Only the exit is waited for: a daemon that it started may hold its stderr for ever.
        let exit = async {
            let listen = async {
                let _ = (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await;
                let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
                std::future::pending().await
            };
            tokio::select! { biased; never = listen => never, status = child.wait() => status }
        };
        let Some(status) = self.thread().timer().within(started_us + timeout_us, exit).await else {
            return Err(self.time_out(None, format!("{program} did not end"), timeout_us));
        };
        guard.release().await;
        // Closing the pipe would kill such a daemon at its next line.
        tokio::task::spawn_local(async move {
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
        });
        let status = status.map_err(cannot)?;
        if !status.success() {
            let complaint = chatstorm_secrets::mask_environment(&excerpt(&complaint));
            return Err(Failure::new(
                ErrorKind::Exec,
                format!("{program} ended with {status} {complaint}").trim_end(),
            )
            .into());
        }
        self.resume_after_own_wait(self.now_us());
        Ok(())
    }
}
