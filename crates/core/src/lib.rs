//! What every layer shares: the stored result, failures, and numbers formatted for people.

pub mod failure;
pub mod format;
pub mod result;
