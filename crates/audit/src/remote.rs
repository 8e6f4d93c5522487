//! Works out which of other machines' stamps are owed to one thread's listeners.
//!
//! It replays the other machines' sends, and this thread's joins and leaves, in order of time. That
//! shows how many listeners were there when each stamp was sent, and which number each origin had
//! reached at each join or leave.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::journal::{Journal, Owed};
use super::news::Update;
use super::stamp::Stream;

/// For each origin that has sent on a stream, its next number. In order of origin.
pub(crate) type NextNumbers = Vec<(u32, u32)>;
/// Identifies the answer to one call of [`RemoteStamps::ask`].
pub(crate) type Ticket = u64;

#[derive(Default)]
struct RemoteStream {
    next: NextNumbers,
    listeners: u32,
    failed: u32,
}

struct Question {
    ticket: Ticket,
    at_us: u64,
    stream: Stream,
    /// The change in the count of listeners: 1 for a join, -1 for a leave, and 0 for a return.
    listeners: i32,
}

#[derive(Default)]
pub(crate) struct RemoteStamps {
    streams: FxHashMap<Stream, RemoteStream>,
    questions: VecDeque<Question>,
    answers: FxHashMap<Ticket, NextNumbers>,
    tickets: Ticket,
}

impl RemoteStamps {
    /// Asks which numbers the other origins had reached at `at_us`, and adds `listeners` to the
    /// stream's count from that time on. The answer comes later, from [`Self::take_answer`].
    pub(crate) fn ask(&mut self, stream: Stream, listeners: i32, at_us: u64) -> Ticket {
        self.tickets += 1;
        self.questions.push_back(Question { ticket: self.tickets, at_us, stream, listeners });
        self.tickets
    }

    /// None until the news has passed the time of the question.
    pub(crate) fn take_answer(&mut self, ticket: Ticket) -> Option<NextNumbers> {
        self.answers.remove(&ticket)
    }

    /// As far as the news has told: the origins' next numbers, and how many stamps have failed.
    pub(crate) fn so_far(&self, stream: Stream) -> (&[(u32, u32)], u32) {
        self.streams.get(&stream).map_or((&[], 0), |it| (&it.next, it.failed))
    }

    pub(crate) fn replay(&mut self, update: &Update, journal: &mut Journal) {
        for send in &update.sends {
            self.answer_until(send.at_us);
            let RemoteStream { next, listeners, .. } =
                self.streams.entry(send.id.stream).or_default();
            let reached = (send.id.origin, send.id.number + 1);
            match next.binary_search_by_key(&send.id.origin, |(origin, _)| *origin) {
                Ok(place) => next[place] = reached,
                Err(place) => next.insert(place, reached),
            }
            if *listeners > 0 {
                let (sent_us, is_followed) = (send.at_us, send.is_followed);
                journal.owed.push(Owed { id: send.id, audience: *listeners, sent_us, is_followed });
            }
        }
        self.answer_until(if update.is_last { u64::MAX } else { update.known_us });
        for (stream, failed) in &update.failed {
            self.streams.entry(*stream).or_default().failed += failed;
        }
    }

    fn answer_until(&mut self, at_us: u64) {
        while let Some(question) = self.questions.pop_front_if(|it| it.at_us <= at_us) {
            let stream = self.streams.entry(question.stream).or_default();
            stream.listeners = stream.listeners.strict_add_signed(question.listeners);
            self.answers.insert(question.ticket, stream.next.clone());
        }
    }
}
