//! `order: total`: whether all listeners saw the messages in one order.
//!
//! Each listener records its *successions*: the pairs of stamps that it received one directly after
//! the other. One order fits all listeners unless the successions form a cycle. `diverged` counts
//! the successions that must be dropped to break every cycle, keeping the order that most listeners
//! saw.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clues::{Circumstance, Example};
use super::stamp::{Stamp, StampId};
use super::{MAX_OPEN, WINDOW_US};
use chatstorm_core::result::Fault;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Succession {
    /// How many devices saw the two stamps directly after each other.
    pub devices: u64,
    /// The later stamp, and one of those devices' users.
    stamp: Stamp,
    receiver: u32,
}

impl Succession {
    pub(crate) fn example(&self) -> Example {
        let (fault, circumstance) = (Fault::Diverged, Circumstance::Plain);
        Example {
            fault,
            stamp: self.stamp,
            receiver: Some(self.receiver),
            frame: None,
            circumstance,
        }
    }

    pub(crate) fn stamp(&self) -> &Stamp {
        &self.stamp
    }
}

/// Keyed by (earlier stamp, later stamp). The earlier is None for the first stamp that a device
/// saw.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Successions {
    all: FxHashMap<(Option<StampId>, StampId), Succession>,
    #[serde(skip)]
    retire_at: usize,
}

#[derive(Default)]
struct Node {
    due_us: u64,
    /// How many devices saw this stamp directly after one that has no place in the order yet.
    held_by: u64,
    /// Whether some device saw this stamp first, or directly after one that already has its place.
    is_next: bool,
    is_placed: bool,
    successors: Vec<(StampId, Succession)>,
}

impl Node {
    /// The stamp with the lowest rank gets the next place in the order.
    fn rank(&self, id: StampId) -> (bool, u64, u64, StampId) {
        (!self.is_next && self.held_by > 0, self.held_by, self.due_us, id)
    }
}

impl Successions {
    pub(crate) fn add(
        &mut self,
        earlier: Option<StampId>,
        later: StampId,
        stamp: &Stamp,
        receiver: u32,
    ) {
        let new = Succession { devices: 0, stamp: *stamp, receiver };
        self.all.entry((earlier, later)).or_insert(new).devices += 1;
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (pair, new) in other.all {
            self.all.entry(pair).and_modify(|it| it.devices += new.devices).or_insert(new);
        }
    }

    /// Takes out the old successions, once there are many.
    pub(crate) fn retire(&mut self, now_us: u64) -> Self {
        if self.all.len() < self.retire_at.max(MAX_OPEN) {
            return Self::default();
        }
        let all = self.all.extract_if(|_, it| it.stamp.due_us + WINDOW_US <= now_us).collect();
        self.retire_at = 2 * self.all.len();
        Self { all, retire_at: 0 }
    }

    /// The successions that contradict the order that fits most listeners.
    pub(crate) fn contrary(&self) -> Vec<Succession> {
        let mut nodes = FxHashMap::<StampId, Node>::default();
        for (&(earlier, later), succession) in &self.all {
            let node = nodes.entry(later).or_default();
            node.due_us = succession.stamp.due_us;
            match earlier {
                None => node.is_next = true,
                Some(earlier) => {
                    node.held_by += succession.devices;
                    nodes.entry(earlier).or_default().successors.push((later, *succession));
                }
            }
        }
        let mut unplaced: BTreeSet<_> = nodes.iter().map(|(id, node)| node.rank(*id)).collect();
        let mut contrary = Vec::new();
        while let Some((.., id)) = unplaced.pop_first() {
            let node = nodes.get_mut(&id).expect("every stamp has a node");
            node.is_placed = true;
            for (later, succession) in std::mem::take(&mut node.successors) {
                let node = nodes.get_mut(&later).expect("every stamp has a node");
                if node.is_placed {
                    contrary.push(succession);
                    continue;
                }
                unplaced.remove(&node.rank(later));
                (node.held_by, node.is_next) = (node.held_by - succession.devices, true);
                unplaced.insert(node.rank(later));
            }
        }
        contrary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diverged(seen: &[&[u32]]) -> u64 {
        let mut successions = Successions::default();
        for (receiver, numbers) in (0..).zip(seen) {
            let mut previous = None;
            for &number in *numbers {
                let id = StampId { origin: 0, stream: 0, number };
                let stamp = Stamp { number, due_us: number.into(), ..Stamp::default() };
                successions.add(previous.replace(id), id, &stamp, receiver);
            }
        }
        successions.contrary().iter().map(|it| it.devices).sum()
    }

    #[test]
    fn any_one_order_will_do_whatever_each_listener_missed() {
        assert_eq!(diverged(&[&[3, 1, 0, 2], &[3, 0], &[1, 2], &[0, 2]]), 0);
    }

    #[test]
    fn the_fewer_listeners_are_the_ones_that_diverged() {
        assert_eq!(diverged(&[&[0, 2, 1, 3], &[0, 2, 1, 3], &[0, 1, 2, 3]]), 1);
        assert_eq!(diverged(&[&[1, 0], &[1, 0], &[1, 0], &[0, 1], &[0, 1]]), 2);
    }

    #[test]
    fn a_circle_is_found_though_no_two_listeners_saw_the_same_pair() {
        assert_eq!(diverged(&[&[0, 1], &[1, 2], &[2, 0]]), 1);
    }
}
