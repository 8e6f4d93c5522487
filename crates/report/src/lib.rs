//! Presents results as words, tables and plots. The terminal, Markdown, HTML and JUnit formats all
//! lay out the same `summary` and `tables`.

mod brief;
mod capacity;
mod column;
mod comparison;
mod csv;
mod finding;
mod headline;
mod html;
mod interval_log;
mod junit;
mod markdown;
mod plot;
mod scorecard;
mod soundness;
mod summary;
mod tables;
mod terminal;
mod text;
mod trend;

pub use capacity::trial_line;
pub use csv::{latency_csv, timeline_csv};
pub use html::html;
pub use interval_log::interval_log;
pub use junit::junit;
pub use markdown::markdown;
pub use scorecard::{Scorecard, StormOutcome};
pub use terminal::terminal;
pub use text::visible;
pub use trend::trend;
