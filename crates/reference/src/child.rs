//! Child processes that never outlive the one that started them.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command};

/// A child process that is killed when this is dropped.
pub struct OwnedChild(pub Child);

impl OwnedChild {
    /// On Linux the child is also killed when the calling *thread* ends for any reason, so call
    /// this from a long-lived thread.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use nix::sys::{prctl, signal::Signal};
            use std::os::unix::process::CommandExt;
            // SAFETY: the closure makes one system call, and neither allocates nor locks.
            unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        }
        command.spawn().map(Self)
    }
}

impl Drop for OwnedChild {
    fn drop(&mut self) {
        // Both fail only if the child is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Distinct loopback ports that were free a moment ago, for programs that cannot pick their own.
pub fn free_ports<const N: usize>() -> io::Result<[u16; N]> {
    let mut held = Vec::new();
    let mut ports = [0; N];
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
