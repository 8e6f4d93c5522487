//! Results in words, tables and plots. The four formats lay out the same `summary` and `tables`.

mod column;
mod finding;
mod headline;
mod html;
mod junit;
mod markdown;
mod plot;
mod soundness;
mod summary;
mod tables;
mod terminal;
mod text;

pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use terminal::terminal;
pub use text::visible;

pub use crate::format;
