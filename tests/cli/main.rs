//! The binary, end to end, against servers that we did not write.

mod actions;
mod applied;
mod audit;
mod autobahn;
mod capacity;
#[cfg(feature = "cluster")]
mod cluster;
mod compare;
mod counters;
mod debug;
mod endings;
mod files;
mod goose;
mod history;
mod hostile;
mod http;
mod import;
mod language;
mod leftovers;
mod limits;
mod lives;
mod manual;
mod membership;
mod outputs;
mod planted;
mod probes;
mod process;
mod protocols;
mod reconnect;
mod returning;
mod scrape;
mod secrets;
mod setup;
mod shapes;
mod socketio;
mod sockets;
mod storms;
#[path = "../support/mod.rs"]
mod support;
mod text;
mod timing;
mod tls;
mod transports;
mod values;
mod verdicts;
mod writing;
