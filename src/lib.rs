//! Load tests for chat and sync servers: who got each message, and when.

pub mod result;
