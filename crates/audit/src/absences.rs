//! When this machine's users chose to be away. What they are owed is not overdue until they have had
//! a whole drain to catch up.

use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub(crate) struct Absences {
    /// How many of the absences that still matter began at each time.
    starts: BTreeMap<u64, u32>,
    /// The end and the start of those that are over, in order of their end.
    ended: VecDeque<(u64, u64)>,
}

impl Absences {
    pub(crate) fn begin(&mut self, at_us: u64) {
        *self.starts.entry(at_us).or_default() += 1;
    }

    pub(crate) fn end(&mut self, began_us: u64, at_us: u64) {
        self.ended.push_back((at_us, began_us));
    }

    /// The start of the earliest absence that had not ended by then. It forgets those that had.
    pub(crate) fn earliest_after(&mut self, at_us: u64) -> Option<u64> {
        while let Some((_, began_us)) = self.ended.pop_front_if(|it| it.0 <= at_us) {
            let count = self.starts.entry(began_us).or_insert(1);
            *count -= 1;
            if *count == 0 {
                self.starts.remove(&began_us);
            }
        }
        self.starts.keys().next().copied()
    }
}
