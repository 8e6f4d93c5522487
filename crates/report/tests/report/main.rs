//! Gates, verdicts and reports, tested on results that are built in code.

mod budgets;
mod comparisons;
mod documented;
mod formats;
mod made;
mod pages;
mod recorded;
mod rules;
mod scorecard;
mod simulated;
mod staged;
mod stored;
mod verdicts;
