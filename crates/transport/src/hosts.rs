//! Chooses which of a host's addresses a connection goes to.
//!
//! Users are spread over the addresses, and each keeps using its own, as a browser does. An address
//! that fails while another answers is skipped for a while.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// How long a failed address is skipped. After that, one connection tests whether it is back.
const SKIP_FOR: Duration = Duration::from_secs(10);

pub(crate) struct Endpoint {
    pub address: SocketAddr,
    skipped_until: Cell<Option<Instant>>,
    /// Which source address to use next. Ports run out for each pair of source and destination, so
    /// each destination rotates through the sources by itself.
    pub source_turn: Cell<usize>,
}

impl Endpoint {
    pub(crate) fn skip(&self, now: Instant) {
        self.skipped_until.set(Some(now + SKIP_FOR));
    }

    pub(crate) fn answered(&self) {
        self.skipped_until.set(None);
    }
}

pub(crate) struct Endpoints(Vec<Endpoint>);

impl Endpoints {
    pub(crate) fn new(addresses: impl Iterator<Item = SocketAddr>) -> Self {
        // Resolvers rotate their answers, so sort them to give every thread the same order.
        let mut addresses: Vec<_> = addresses.collect();
        addresses.sort_unstable();
        addresses.dedup();
        let endpoint = |address| Endpoint {
            address,
            skipped_until: Cell::new(None),
            source_turn: Cell::new(0),
        };
        Self(addresses.into_iter().map(endpoint).collect())
    }

    /// The set of users who get the same address as the user with this turn.
    pub(crate) fn share_of(&self, turn: usize) -> Share {
        let of = self.0.len().max(1);
        Share { index: turn % of, of }
    }

    /// All the addresses, in the order in which the user with this turn tries them.
    pub(crate) fn in_order(&self, turn: usize, now: Instant) -> Vec<&Endpoint> {
        let Some(own) = self.0.get(self.share_of(turn).index) else { return Vec::new() };
        let others = self.0.iter().filter(|other| other.address != own.address);
        let (mut order, failed): (Vec<_>, Vec<_>) =
            others.partition(|other| other.skipped_until.get().is_none());
        // The users of a failed address are spread evenly over the other addresses.
        let first = (turn / self.0.len()).checked_rem(order.len()).unwrap_or(0);
        order.rotate_left(first);
        match own.skipped_until.get() {
            None => order.insert(0, own),
            Some(until) if until <= now => {
                own.skip(now);
                order.insert(0, own);
            }
            Some(_) => order.push(own),
        }
        order.extend(failed);
        order
    }
}

/// The users who are assigned the same address, and so may reuse each other's idle connections.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    index: usize,
    of: usize,
}

impl Share {
    pub(crate) fn includes(self, turn: usize) -> bool {
        turn % self.of == self.index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_address_hands_its_users_to_the_others_until_one_finds_it_back() {
        let endpoints = Endpoints::new([3, 1, 2, 1].into_iter().map(|port| ([0; 4], port).into()));
        let firsts = |now| -> Vec<u16> {
            (0..6).map(|turn| endpoints.in_order(turn, now)[0].address.port()).collect()
        };
        let start = Instant::now();
        assert_eq!(firsts(start), [1, 2, 3, 1, 2, 3]);
        endpoints.0[0].skip(start);
        assert_eq!(firsts(start), [2, 2, 3, 3, 2, 3]);
        assert_eq!(firsts(start + SKIP_FOR), [1, 2, 3, 3, 2, 3]);
        endpoints.0[0].answered();
        assert_eq!(firsts(start + SKIP_FOR), [1, 2, 3, 1, 2, 3]);
    }
}
