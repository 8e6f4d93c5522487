//! Measures one user's `outage` latency: its longest wait, either for a delivery while it was owed
//! one, or for a send to succeed after one had failed.

#[derive(Default)]
pub(crate) struct Outage {
    longest_us: Option<u64>,
    last_delivery_us: u64,
    /// How many stamps others had sent at the first check after the last delivery.
    sent_then: Option<i64>,
    owed_since_us: Option<u64>,
    refused_since_us: Option<u64>,
}

impl Outage {
    fn waited(&mut self, since_us: u64, until_us: u64) {
        self.longest_us = self.longest_us.max(Some(until_us.saturating_sub(since_us)));
    }

    pub(crate) fn delivered(&mut self, due_us: u64, at_us: u64) {
        let since_us = due_us.max(self.last_delivery_us);
        let since_us = self.owed_since_us.take().map_or(since_us, |owed| owed.min(since_us));
        self.waited(since_us, at_us);
        (self.last_delivery_us, self.sent_then) = (at_us.max(self.last_delivery_us), None);
    }

    /// Call it regularly. If others have sent more stamps and none has been delivered, the user is
    /// waiting. Deliveries alone would not show a wait for messages that never come.
    pub(crate) fn look(&mut self, sent_by_others: i64, now_us: u64) {
        let is_owed = sent_by_others > *self.sent_then.get_or_insert(sent_by_others);
        self.owed_since_us = self.owed_since_us.or(Some(now_us)).filter(|_| is_owed);
    }

    /// Call it when the user's channels change, because `sent_by_others` then covers different
    /// streams and cannot be compared with its earlier values.
    pub(crate) fn start_over(&mut self, now_us: u64) {
        if let Some(since_us) = self.owed_since_us {
            self.waited(since_us, now_us);
        }
        self.sent_then = None;
    }

    /// Discards the current wait, because the user was away on purpose until `at_us`.
    pub(crate) fn excuse_until(&mut self, at_us: u64) {
        (self.last_delivery_us, self.sent_then, self.owed_since_us) = (at_us, None, None);
    }

    pub(crate) fn refused(&mut self, due_us: u64) {
        self.refused_since_us.get_or_insert(due_us);
    }

    pub(crate) fn accepted(&mut self, at_us: u64) {
        let since_us = self.refused_since_us.take().unwrap_or(at_us);
        self.waited(since_us, at_us);
    }

    /// The user will send no more, so a period of refused sends ends here.
    pub(crate) fn stop_sending(&mut self, at_us: u64) {
        if self.refused_since_us.is_some() {
            self.accepted(at_us);
        }
    }

    /// Returns the longest wait, or None for a user that neither sent nor was owed anything.
    pub(crate) fn finish(mut self, at_us: u64) -> Option<u64> {
        self.stop_sending(at_us);
        if let Some(since_us) = self.owed_since_us {
            self.waited(since_us, at_us);
        }
        self.longest_us
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_room_is_no_outage_and_a_replayed_backlog_is_one() {
        let mut outage = Outage::default();
        outage.delivered(0, 2);
        [100, 5000].into_iter().for_each(|at| outage.look(1, at));
        outage.delivered(9000, 9003);
        outage.delivered(9100, 9900);
        outage.delivered(9200, 9901);
        assert_eq!(outage.finish(20_000), Some(800));
    }

    #[test]
    fn the_wait_for_messages_that_were_lost_counts_too() {
        let mut outage = Outage::default();
        [(0, 100), (1, 200), (9, 7000)].into_iter().for_each(|(sent, at)| outage.look(sent, at));
        outage.delivered(7199, 7200);
        assert_eq!(outage.finish(9000), Some(7000));
    }

    #[test]
    fn a_change_of_channels_does_not_erase_a_wait() {
        let mut outage = Outage::default();
        [(0, 100), (1, 200)].into_iter().for_each(|(sent, at)| outage.look(sent, at));
        outage.start_over(900);
        outage.look(1, 1000);
        assert_eq!(outage.finish(9000), Some(700));
    }

    #[test]
    fn a_sender_waits_from_its_first_refusal() {
        let mut outage = Outage::default();
        [100, 200].into_iter().for_each(|due| outage.refused(due));
        outage.accepted(900);
        assert_eq!(outage.finish(5000), Some(800));
    }
}
