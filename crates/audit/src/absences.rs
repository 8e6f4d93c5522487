//! Records when this machine's users were away on purpose, by `offline` or `pause_reading`. A
//! message must not count as overdue until such a user has been back for a whole drain.

use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub(crate) struct Absences {
    /// For each start time, how many absences began then. Forgotten absences are not counted.
    starts: BTreeMap<u64, u32>,
    /// The absences that are over, as (end, start), in order of their end.
    ended: VecDeque<(u64, u64)>,
}

impl Absences {
    pub(crate) fn begin(&mut self, at_us: u64) {
        *self.starts.entry(at_us).or_default() += 1;
    }

    pub(crate) fn end(&mut self, began_us: u64, at_us: u64) {
        self.ended.push_back((at_us, began_us));
    }

    /// Returns the start of the earliest absence that had not ended by `at_us`. Absences that had
    /// ended by then are forgotten.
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
