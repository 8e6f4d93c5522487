//! Load tests for chat and sync servers: who got each message, and when.

pub mod audit;
pub mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod engine;
pub mod failure;
pub mod format;
pub mod frame;
pub mod goose;
mod guard;
pub mod handover;
pub mod protocol;
#[cfg(feature = "reference")]
pub mod reference;
pub mod report;
pub mod result;
pub mod run;
pub mod scenario;
pub mod secrets;
pub mod suggest;
pub mod transport;
pub mod verdict;
