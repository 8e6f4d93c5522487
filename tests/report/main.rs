//! Gates, verdicts and reports, on results made by hand.

mod comparisons;
mod formats;
mod made;
mod pages;
mod rules;
mod simulated;
mod staged;
mod stored;
mod verdicts;
