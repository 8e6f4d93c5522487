//! The in-memory backplane, for nodes that run in one process.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use super::{BATCH, Entry};
use crate::chat::event::{Cursor, Event};

pub(crate) struct Log {
    entries: watch::Sender<VecDeque<Entry>>,
    retained: usize,
}

impl Log {
    pub(crate) fn new(retained: usize) -> Self {
        Self { entries: watch::Sender::default(), retained }
    }

    pub(crate) fn append(&self, event: Event) {
        self.entries.send_modify(|entries| {
            let sequence = entries.back().map_or(0, |(last, _)| last.sequence) + 1;
            if entries.len() == self.retained {
                entries.pop_front();
            }
            entries.push_back((Cursor { millis: 0, sequence }, Arc::new(event)));
        });
    }

    pub(crate) fn read_after(&self, cursor: Cursor) -> Vec<Entry> {
        let entries = self.entries.borrow();
        let start = entries.partition_point(|(at, _)| *at <= cursor);
        entries.range(start..).take(BATCH).cloned().collect()
    }

    pub(crate) async fn wait_after(&self, cursor: Cursor) -> Vec<Entry> {
        let has_more =
            |entries: &VecDeque<Entry>| entries.back().is_some_and(|(at, _)| *at > cursor);
        drop(self.entries.subscribe().wait_for(has_more).await);
        self.read_after(cursor)
    }

    /// The cursor of the oldest event kept. None while the log is not full, and so has dropped
    /// nothing.
    pub(crate) fn oldest_if_full(&self) -> Option<Cursor> {
        let entries = self.entries.borrow();
        entries.front().filter(|_| entries.len() == self.retained).map(|(oldest, _)| *oldest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::backplane::Backplane;

    #[tokio::test]
    async fn a_full_log_forgets_its_oldest_and_says_so() {
        let backplane = Backplane::Local(Arc::new(Log::new(3)));
        let at = |sequence| Cursor { millis: 0, sequence };
        for room in 1..=5 {
            assert_eq!(backplane.reaches_back_to(at(0)).await.unwrap(), room <= 3);
            backplane.append(Event::Deleted { room, id: 1 }).await.unwrap();
        }
        assert!(!backplane.reaches_back_to(at(1)).await.unwrap());
        assert!(backplane.reaches_back_to(at(3)).await.unwrap());
        let entries = backplane.read_after(at(3)).await.unwrap();
        assert_eq!(entries.iter().map(|(_, event)| event.room()).collect::<Vec<_>>(), [4, 5]);
    }
}
