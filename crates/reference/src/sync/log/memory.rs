//! A partition in memory, which drops records once its consumer has passed them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;

use super::{Record, Store};

#[derive(Default)]
pub(crate) struct Memory(Mutex<Tail>);

#[derive(Default)]
struct Tail {
    first: u64,
    records: VecDeque<Record>,
}

impl Store for Memory {
    fn append(&self, records: &[Record]) -> Result<u64> {
        let mut tail = self.0.lock().expect("never poisoned");
        tail.records.extend(records.iter().cloned());
        Ok(tail.first + tail.records.len() as u64)
    }

    fn read(&self, offsets: Range<u64>) -> Result<Vec<Record>> {
        let mut tail = self.0.lock().expect("never poisoned");
        let passed = (offsets.start - tail.first) as usize;
        tail.records.drain(..passed);
        tail.first = offsets.start;
        Ok(tail.records.iter().take(offsets.count()).cloned().collect())
    }
}
