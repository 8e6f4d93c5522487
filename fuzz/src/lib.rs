//! Every parser that we wrote, on damaged copies of good input: none may panic, hang or hoard memory.
//! The cases are seeded. `PROPTEST_CASES` sets how many there are, and `PROPTEST_RNG_SEED` which.

#![cfg(test)]

mod files;
mod frames;
mod memory;
mod mutate;
mod paths;
mod protocols;
mod transport;
