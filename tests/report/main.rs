//! Gates, verdicts and reports, on results made by hand.

mod formats;
mod made;
mod rules;
mod staged;
mod verdicts;
