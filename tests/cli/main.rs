//! The binary, end to end, against servers that we did not write.

mod audit;
mod counters;
mod debug;
mod goose;
mod http;
mod import;
mod language;
mod probes;
mod process;
mod reconnect;
mod secrets;
mod socketio;
mod sockets;
#[path = "../support/mod.rs"]
mod support;
mod timing;
mod writing;
