//! Gates, verdicts and reports, tested on results that are built in code.

mod comparisons;
mod documented;
mod formats;
mod made;
mod pages;
mod rules;
mod simulated;
mod staged;
mod stored;
mod verdicts;
