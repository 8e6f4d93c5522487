//! Runs across machines, each of which is a network namespace.

mod audit;
mod clocks;
mod lab;
mod lateness;
mod losses;
mod meeting;
mod scale;
