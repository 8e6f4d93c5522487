//! Load tests for chat and sync servers: who got each message, and when.

pub mod cli;

pub use chatstorm_core::result;

/// Scenarios that need code, written with [Goose](https://book.goose.rs).
///
/// Pass a [`Test`](goose::Test) to [`cli::main_with`], and your own binary gets the whole chatstorm
/// command line, with your scenario among the bundled ones. A transaction reaches its user's
/// audited chat connection through [`Chat`](goose::Chat).
pub mod goose {
    pub use chatstorm_goose::{Chat, Test, prelude};
}
