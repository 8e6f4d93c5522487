//! Load tests for chat and sync servers: who got each message, and when.

pub mod format;
#[cfg(feature = "reference")]
pub mod reference;
pub mod report;
pub mod result;
pub mod suggest;
pub mod verdict;
