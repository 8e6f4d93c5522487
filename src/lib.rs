//! Load tests for chat and sync servers: who got each message, and when.
//!
//! Programs use [`cli`], [`goose`] and [`result`]. The other modules are public only for the
//! project's own tests and benchmarks, and may change in any release.

#[doc(hidden)]
pub mod audit;
pub mod cli;
#[cfg(feature = "cluster")]
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod failure;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod frame;
pub mod goose;
mod guard;
#[doc(hidden)]
pub mod handover;
#[doc(hidden)]
pub mod protocol;
#[cfg(feature = "reference")]
#[doc(hidden)]
pub mod reference;
#[doc(hidden)]
pub mod report;
pub mod result;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod scenario;
#[doc(hidden)]
pub mod secrets;
#[doc(hidden)]
pub mod suggest;
#[doc(hidden)]
pub mod transport;
#[doc(hidden)]
pub mod verdict;
