//! The network layer: TCP, TLS, WebSocket and HTTP, with the time at which bytes arrived.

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

pub use address::{Address, is_local, is_whole_url, parse_url};
pub use dial::{Caller, Dialed, Dialer, Network, Phases};
pub use socket::Socket;
pub use stream::Stream;
pub use tls::{Pem, Tls, Trust};

use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

pub const USER_AGENT: &str = concat!("chatstorm/", env!("CARGO_PKG_VERSION"));

/// Converts an I/O error to a failure of this `kind`. TLS errors, and shortages of a resource on
/// this machine, get their own kinds.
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
