//! Small helpers that know nothing of chat: cleaning up child processes, passing them settings, and
//! suggesting a name for a mistyped one.

pub mod guard;
pub mod handover;
pub mod suggest;
