//! The requests to end the process: SIGINT, SIGTERM, SIGHUP, and the parent process closing stdin.

use std::io;

use nix::libc;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// None under `nohup`.
    hangup: Option<Signal>,
}

impl Signals {
    /// Installs the handlers. From now on these signals no longer end the process.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// The next signal's number.
    pub async fn next(&mut self) -> i32 {
        tokio::select! {
            _ = self.interrupt.recv() => SignalKind::interrupt().as_raw_value(),
            _ = self.terminate.recv() => SignalKind::terminate().as_raw_value(),
            Some(()) = async { self.hangup.as_mut()?.recv().await } => SignalKind::hangup().as_raw_value(),
        }
    }
}

fn ignores_hangup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(any(feature = "reference", feature = "cluster"))]
pub async fn stdin_closed() {
    let (closed, on_close) = tokio::sync::oneshot::channel();
    // Read on a plain thread, because tokio's stdin would keep the runtime from shutting down.
    std::thread::spawn(move || closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = on_close.await;
}
