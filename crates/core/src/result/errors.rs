//! Failed steps and dropped connections, grouped by what went wrong and where.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The host name did not resolve.
    Dns,
    /// The TCP connection could not be opened.
    Connect,
    Tls,
    /// The server refused the WebSocket upgrade or the protocol's login.
    Handshake,
    Timeout,
    /// The server closed the connection, or it broke.
    Closed,
    /// The server refused a subscription, a message or a call.
    Refused,
    /// The server sent something that its protocol does not allow.
    Protocol,
    /// An HTTP status that the step does not accept.
    Status,
    /// A reply did not match `check`, or lacked a value to `save`.
    Check,
    /// The scenario asked for something that could not be done, such as an undefined name.
    Scenario,
    /// A program that an `exec` step ran failed.
    Exec,
    /// The generator ran out of descriptors, ports or memory: never the server's fault.
    Generator,
}

impl ErrorKind {
    pub const ALL: [ErrorKind; 13] = [
        Self::Dns,
        Self::Connect,
        Self::Tls,
        Self::Handshake,
        Self::Timeout,
        Self::Closed,
        Self::Refused,
        Self::Protocol,
        Self::Status,
        Self::Check,
        Self::Scenario,
        Self::Exec,
        Self::Generator,
    ];
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorGroup {
    pub kind: ErrorKind,
    /// The step that failed, such as "voters: connect (line 12)".
    pub step: String,
    /// The HTTP status or the close code.
    pub code: Option<u16>,
    pub count: u64,
    /// The message of the group's first error, including any text from the server.
    pub example: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub total: u64,
    pub groups: Vec<ErrorGroup>,
}

impl Errors {
    pub fn of_kind(&self, kind: ErrorKind) -> u64 {
        self.groups.iter().filter(|group| group.kind == kind).map(|group| group.count).sum()
    }

    pub fn add(&mut self, new: &ErrorGroup) {
        self.total += new.count;
        let same = |old: &&mut ErrorGroup| {
            (old.kind, old.code, &old.step) == (new.kind, new.code, &new.step)
        };
        match self.groups.iter_mut().find(same) {
            Some(old) => old.count += new.count,
            None => self.groups.push(new.clone()),
        }
    }
}
