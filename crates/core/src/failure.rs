//! Why a step or a connection failed.

use std::fmt::Display;

use crate::result::ErrorKind;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: ErrorKind,
    /// The HTTP status or the close code.
    pub code: Option<u16>,
    pub message: Box<str>,
}

impl Failure {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, code: None, message: message.to_string().into() }
    }

    pub fn scenario(message: impl Display) -> Self {
        Self::new(ErrorKind::Scenario, message)
    }

    pub fn protocol(message: impl Display) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    pub fn too_long(max_bytes: u64) -> Self {
        Self::protocol(format!(
            "a message is over {max_bytes} bytes; `max_frame` on `connect` raises that"
        ))
    }

    pub fn with_code(self, code: u16) -> Self {
        Self { code: Some(code), ..self }
    }
}

/// The start of what a server sent, for use in an error message. The message is later masked and
/// shortened further. The ellipsis tells the masker that a secret may have been cut off here.
pub fn excerpt(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 8192;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]);
    if bytes.len() > MAX_BYTES { format!("{start}…") } else { start.into_owned() }
}
