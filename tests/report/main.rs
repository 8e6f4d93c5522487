//! Gates, verdicts and reports, on results made by hand.

mod made;
mod rules;
mod verdicts;
