//! Small helpers that know nothing of chat: child processes, and near misses of names.

pub mod guard;
pub mod handover;
pub mod suggest;
