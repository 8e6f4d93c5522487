//! One machine's listeners and two other machines' senders, against a model that knows every pair.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::measure::{Arrival, Ledger, Member, Stamp};
use crate::result::Delivery;

const LISTENERS: usize = 3;
const SENDERS: usize = 4;
const ORIGINS: usize = 2;
const STEP_US: u64 = 2000;

#[derive(Clone, Debug)]
enum Event {
    Listen(usize),
    Unlisten(usize),
    /// With how many steps ago it was due.
    Send(usize, u64),
    /// A stamp, counted back from the latest.
    Frame(usize, usize),
    Exchange,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        3 => (0..LISTENERS).prop_map(Event::Listen),
        1 => (0..LISTENERS).prop_map(Event::Unlisten),
        8 => (0..SENDERS, 0..3u64).prop_map(|(sender, late)| Event::Send(sender, late)),
        16 => (0..LISTENERS, 0..6usize).prop_map(|(user, back)| Event::Frame(user, back)),
        2 => Just(Event::Exchange),
    ];
    prop::collection::vec(event, 0..120)
}

#[derive(Default)]
struct Model {
    listening: [bool; LISTENERS],
    sent: Vec<(Stamp, [bool; LISTENERS])>,
    delivered: HashSet<(usize, usize)>,
    counts: Delivery,
}

impl Model {
    fn frame(&mut self, user: usize, index: usize) {
        let (stamp, audience) = self.sent[index];
        if audience[user] && self.delivered.insert((user, index)) {
            let mut later =
                (index + 1..self.sent.len()).filter(|it| self.sent[*it].0.sender == stamp.sender);
            let reordered = later.any(|later| self.delivered.contains(&(user, later)));
            Arrival::Delivered { reordered }.count(&mut self.counts);
        } else if audience[user] {
            self.counts.duplicated += 1;
        }
    }
}

/// The audit's counts and the model's.
fn play(events: Vec<Event>) -> [Delivery; 2] {
    let ledgers = [(); ORIGINS].map(|()| Ledger::new(1));
    ledgers.iter().for_each(|ledger| _ = ledger.streams("lobby"));
    let mut outboxes = [0, 1].map(|origin| Outbox::new(origin, ORIGINS as u32));
    let mut senders = [0, 1, 2, 3].map(Member::new);
    let (mut listeners, mut debts) = (Listeners::default(), Debts::default());
    let (mut counts, mut model) = (Delivery::default(), Model::default());

    for (step, event) in (10..).zip(events.into_iter().chain([Event::Exchange])) {
        let now_us = step * STEP_US;
        match event {
            Event::Listen(user) if !std::mem::replace(&mut model.listening[user], true) => {
                listeners.listen(0, user as u32, now_us);
            }
            Event::Listen(_) => {}
            Event::Unlisten(user) => {
                model.listening[user] = false;
                listeners.unlisten(0, user as u32, now_us);
            }
            Event::Send(sender, late) => {
                let origin = sender % ORIGINS;
                let (stamp, _) =
                    senders[sender].publish(&ledgers[origin], 0, now_us - late * STEP_US);
                outboxes[origin].sent(0, &stamp, now_us);
                model.sent.push((stamp, model.listening));
                model.counts.expected += model.listening.iter().filter(|it| **it).count() as u64;
            }
            Event::Frame(user, back) => {
                let Some(index) = model.sent.len().checked_sub(back + 1) else { continue };
                model.frame(user, index);
                let stamp = &model.sent[index].0;
                let key =
                    Key { origin: stamp.sender % ORIGINS as u32, name: 0, number: stamp.number };
                let arrival = listeners.receive((key, stamp), user as u32, now_us, Box::default);
                arrival.into_iter().for_each(|arrival| arrival.count(&mut counts));
            }
            Event::Exchange => {
                let batches: Vec<_> = outboxes.iter_mut().flat_map(Outbox::take).collect();
                let judged = listeners.hear(&batches, now_us, 0);
                judged.into_iter().for_each(|judged| judged.arrival.count(&mut counts));
            }
        }
        debts.enter(listeners.take_notes(), &mut Vec::new());
    }
    counts.lost = debts.unpaid().map(|unpaid| unpaid.missing).sum();
    counts.expected = counts.delivered + counts.lost;
    model.counts.lost = model.counts.expected - model.counts.delivered;
    let is_owed = (0..LISTENERS as u32).any(|user| listeners.is_owed(0, user));
    assert_eq!((is_owed, debts.is_owed()), (counts.lost > 0, counts.lost > 0));
    [counts, model.counts]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_is_exact_where_no_batch_spans_a_listen_or_an_unlisten(events in events()) {
        let apart = events.into_iter().flat_map(|event| match event {
            Event::Listen(_) | Event::Unlisten(_) => vec![Event::Exchange, event],
            _ => vec![event],
        });
        let [audit, model] = play(apart.collect());
        prop_assert_eq!(audit, model);
    }

    #[test]
    fn it_never_makes_a_fault_up(events in events()) {
        let [audit, model] = play(events);
        let counts = |it: Delivery| [it.delivered, it.lost, it.duplicated, it.reordered, it.misdelivered];
        prop_assert!(counts(audit).iter().zip(counts(model)).all(|(ours, true_count)| *ours <= true_count));
    }

    #[test]
    fn a_prompt_and_correct_server_gets_every_delivery_counted(events in events()) {
        let relayed = events.into_iter().flat_map(|event| match event {
            Event::Send(sender, _) => {
                [Event::Send(sender, 0)].into_iter().chain((0..LISTENERS).map(|user| Event::Frame(user, 0))).collect()
            }
            Event::Frame(..) => Vec::new(),
            _ => vec![event],
        });
        let [audit, model] = play(relayed.collect());
        prop_assert_eq!(audit, model);
    }
}

#[test]
fn the_sample_grows_with_the_logarithm_of_the_rate_and_stands_for_every_stamp() {
    let mut outbox = Outbox::new(0, 4);
    let stamp = |number| Stamp { stream: 0, number, sender: 0, back: 0, due_us: 0 };
    (0..100_000).for_each(|number| outbox.sent(0, &stamp(number), (number / 10).into()));
    let [batch] = outbox.take().try_into().unwrap();
    let stood_for: u32 =
        batch.followed.iter().flat_map(|it| outbox.follows(stamp(*it).key())).sum();
    assert!(batch.followed.len() < 1500 && batch.followed[..128] == Vec::from_iter(0..128));
    assert!((85_000..115_000).contains(&stood_for), "{stood_for}");
}

#[test]
fn old_debts_are_still_counted_and_can_still_be_paid_once_they_are_no_longer_followed() {
    let (mut listeners, mut debts) = (Listeners::default(), Debts::default());
    listeners.listen(0, 7, 0);
    let batch = Batch { numbers: 0..70_000, earliest_us: 1, latest_us: 2, ..Batch::default() };
    listeners.hear(&[batch], 3, 0);
    debts.enter(listeners.take_notes(), &mut Vec::new());
    debts.tidy(200_000_000);
    let stamp = Stamp { stream: 0, number: 5, sender: 0, back: 0, due_us: 1 };
    listeners.receive((Key { origin: 0, name: 0, number: 5 }, &stamp), 7, 4, Box::default);
    debts.enter(listeners.take_notes(), &mut Vec::new());
    assert_eq!(Vec::from_iter(debts.unpaid().map(|it| it.missing)), [69_999]);
}
