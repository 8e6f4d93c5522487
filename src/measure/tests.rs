//! The audit against a naive model that remembers every pair.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::result::Delivery;

const USERS: usize = 4;
const CHANNELS: u32 = 2;
const WORKERS: usize = 2;
const STEP_US: u64 = 150_000;

#[derive(Clone, Debug)]
enum Event {
    Listen(usize, u32),
    Unlisten(usize, u32),
    Send {
        user: usize,
        channel: u32,
        acknowledged: bool,
        fails: bool,
    },
    /// Stamps, counted back from the latest.
    Frame(usize, Vec<usize>),
    Drop(usize),
    Report(usize),
}

fn event() -> impl Strategy<Value = Event> {
    let (user, channel) = (0..USERS, 0..CHANNELS);
    prop_oneof![
        4 => (user.clone(), channel.clone()).prop_map(|(user, channel)| Event::Listen(user, channel)),
        1 => (user.clone(), channel.clone()).prop_map(|(user, channel)| Event::Unlisten(user, channel)),
        8 => (user.clone(), channel, any::<bool>(), prop::bool::weighted(0.1))
            .prop_map(|(user, channel, acknowledged, fails)| Event::Send { user, channel, acknowledged, fails }),
        16 => (user.clone(), prop::collection::vec(0..12usize, 1..4)).prop_map(|(user, back)| Event::Frame(user, back)),
        1 => user.prop_map(Event::Drop),
        3 => (0..WORKERS).prop_map(Event::Report),
    ]
}

struct Sent {
    sender: usize,
    channel: u32,
    at_us: u64,
    audience: HashSet<usize>,
    fails: bool,
    unacknowledged_on: Option<u64>,
}

#[derive(Default)]
struct Model {
    sent: Vec<Sent>,
    listening: HashSet<(usize, u32)>,
    ever_listened: HashSet<(usize, u32)>,
    left_us: HashMap<(usize, u32), u64>,
    seen: HashSet<usize>,
    delivered: HashSet<(usize, usize)>,
    elsewhere: Vec<(usize, u32)>,
    dropped: HashSet<u64>,
    counts: Delivery,
}

impl Model {
    fn frame(&mut self, user: usize, stamps: &[usize]) {
        let before = self.delivered.clone();
        for &index in stamps {
            let Sent { sender, channel, at_us, audience, .. } = &self.sent[index];
            self.seen.insert(index);
            if audience.contains(&user) && self.delivered.insert((user, index)) {
                let same = |later: &usize| {
                    (self.sent[*later].sender, self.sent[*later].channel) == (*sender, *channel)
                };
                let overtaken = (index + 1..self.sent.len())
                    .filter(same)
                    .any(|later| before.contains(&(user, later)));
                self.counts.reordered += u64::from(overtaken);
            } else if audience.contains(&user) {
                self.counts.duplicated += 1;
            } else if *sender != user && !self.listening.contains(&(user, *channel)) {
                let left_us = self.left_us.get(&(user, *channel));
                self.counts.misdelivered +=
                    u64::from(left_us.is_some_and(|left| *at_us > left + 1_000_000));
                self.elsewhere.push((user, *channel));
            }
        }
    }

    /// With how many stamps reached all of a non-empty audience.
    fn finish(mut self) -> (Delivery, u64) {
        let mut complete = 0;
        for (index, sent) in self.sent.iter().enumerate() {
            let later_seen = |on| {
                self.seen
                    .iter()
                    .any(|&seen| seen > index && self.sent[seen].unacknowledged_on == Some(on))
            };
            let in_tail = sent
                .unacknowledged_on
                .is_some_and(|on| self.dropped.contains(&on) && !later_seen(on));
            match !self.seen.contains(&index) && (sent.fails || in_tail) {
                true => self.counts.unconfirmed += 1,
                false => self.counts.expected += sent.audience.len() as u64,
            }
            let all = sent.audience.iter().all(|user| self.delivered.contains(&(*user, index)));
            complete += u64::from(all && !sent.audience.is_empty());
        }
        self.counts.misdelivered +=
            self.elsewhere.iter().filter(|pair| !self.ever_listened.contains(pair)).count() as u64;
        self.counts.published = self.sent.len() as u64;
        self.counts.delivered = self.delivered.len() as u64;
        self.counts.lost = self.counts.expected - self.counts.delivered;
        (self.counts, complete)
    }
}

fn play(events: Vec<Event>) -> [(Delivery, u64); 2] {
    let (ledger, mut book, mut model) = (Ledger::new(1), Book::new(1), Model::default());
    (0..CHANNELS).for_each(|channel| _ = ledger.streams(&channel.to_string()));
    let mut members: Vec<Member> = (0..USERS as u32).map(Member::new).collect();
    let mut connections: Vec<u64> = (0..USERS as u64).collect();
    let (mut journals, mut reported) = (<[Journal; WORKERS]>::default(), [0; WORKERS]);
    let (mut stamps, mut counts, mut complete) = (Vec::new(), [Delivery::default()], 0);

    for (step, event) in (1..).zip(events.into_iter().chain((0..WORKERS).map(Event::Report))) {
        let now_us = step * STEP_US;
        match event {
            Event::Listen(user, channel) => {
                members[user].listen(&ledger, channel, 0);
                model.listening.insert((user, channel));
                model.ever_listened.insert((user, channel));
            }
            Event::Unlisten(user, channel) => {
                members[user].unlisten(&ledger, channel, now_us);
                if model.listening.remove(&(user, channel)) {
                    model.left_us.insert((user, channel), now_us);
                }
            }
            Event::Send { user, channel, acknowledged, fails } => {
                let (stamp, audience) = members[user].publish(&ledger, channel, now_us);
                let unacknowledged_on = (!acknowledged).then_some(connections[user]);
                let journal = &mut journals[user % WORKERS];
                journal.published.push(Published {
                    stamp,
                    audience,
                    unacknowledged_on,
                    stands_for: 1,
                    frame: None,
                });
                journal.failed.extend(fails.then_some(stamp.key()));
                stamps.push(stamp);
                let audience = (0..USERS)
                    .filter(|other| *other != user && model.listening.contains(&(*other, channel)))
                    .collect();
                model.sent.push(Sent {
                    sender: user,
                    channel,
                    at_us: now_us,
                    audience,
                    fails,
                    unacknowledged_on,
                });
            }
            Event::Frame(user, back) => {
                let mut indices: Vec<usize> =
                    back.iter().filter_map(|back| stamps.len().checked_sub(back + 1)).collect();
                indices.sort();
                indices.dedup();
                model.frame(user, &indices);
                for stamp in indices.iter().map(|index| &stamps[*index]) {
                    let arrival = members[user].receive(stamp);
                    arrival.count(&mut counts[0]);
                    journals[user % WORKERS].sight(
                        stamp,
                        0,
                        matches!(arrival, Arrival::Delivered { .. }).then_some(1),
                    );
                }
            }
            Event::Drop(user) => {
                journals[user % WORKERS].dropped_connections.push(connections[user]);
                model.dropped.insert(connections[user]);
                connections[user] += USERS as u64;
            }
            Event::Report(worker) => {
                book.enter(&ledger, std::mem::take(&mut journals[worker]), now_us, |_, _, _| {
                    complete += 1
                });
                reported[worker] = now_us;
                book.tidy(reported.into_iter().min().unwrap());
            }
        }
    }
    counts[0].misdelivered +=
        members.iter_mut().flat_map(Member::take_strays).map(|(_, count)| count).sum::<u64>();
    book.settle(&ledger, &mut counts, u64::MAX);
    [(counts[0], complete), model.finish()]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_audit_agrees_with_the_naive_model(events in prop::collection::vec(event(), 0..120)) {
        let [audit, model] = play(events);
        prop_assert_eq!(audit, model);
    }
}

#[test]
fn one_history_with_every_fault() {
    let send = |user, fails| Event::Send { user, channel: 0, acknowledged: true, fails };
    let [(audit, complete), _] = play(vec![
        Event::Listen(1, 0),
        send(0, false),
        send(0, false),
        send(0, false),
        send(0, true),
        Event::Frame(1, vec![1]),
        Event::Frame(1, vec![3]),
        Event::Frame(1, vec![3]),
        Event::Frame(2, vec![3]),
    ]);
    let expected = Delivery {
        published: 4,
        unconfirmed: 1,
        expected: 3,
        delivered: 2,
        lost: 1,
        duplicated: 1,
        reordered: 1,
        misdelivered: 1,
    };
    assert_eq!((audit, complete), (expected, 2));
}
