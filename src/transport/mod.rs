//! Bytes and when they arrived: TCP, TLS, WebSocket and HTTP.

mod address;
mod body_decoder;
mod dial;
pub mod events;
mod head;
mod hosts;
pub mod http;
mod kernel_time;
mod socket;
mod stream;
mod tls;
pub mod websocket;

use std::io;

use nix::errno::Errno;

pub use address::{Address, is_whole_url, parse_url};
pub use dial::{Caller, Dialed, Dialer, Network, Phases};
pub use socket::Socket;
pub use stream::Stream;
pub use tls::{Pem, Tls, Trust};

use crate::failure::Failure;
use crate::result::ErrorKind;

pub const USER_AGENT: &str = concat!("chatstorm/", env!("CARGO_PKG_VERSION"));

/// An I/O error as `kind`, unless it is this machine that ran out of something.
pub fn io_failure(kind: ErrorKind, doing: &str, error: &io::Error) -> Failure {
    if let Some(mend) = tls::mend(error) {
        return Failure::new(ErrorKind::Tls, format!("{doing}: {error}{mend}"));
    }
    let shortage = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EMFILE | Errno::ENFILE) => "file descriptors; raise `ulimit -n`",
        Some(Errno::EADDRNOTAVAIL | Errno::EADDRINUSE) => {
            "local ports; widen net.ipv4.ip_local_port_range, add a --source address"
        }
        Some(Errno::ENOMEM | Errno::ENOBUFS) => "memory; add some",
        _ => return Failure::new(kind, format!("{doing}: {error}")),
    };
    Failure::new(
        ErrorKind::Generator,
        format!("the generator ran out of {shortage}, or use fewer users"),
    )
}
