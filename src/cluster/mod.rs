//! One run across several machines.

pub mod kubernetes;
