//! Reassembles a protocol's own packets, such as MQTT's. One may be split across several of the
//! carrier's messages, and one message may hold several.

use chatstorm_core::failure::Failure;

/// An incomplete packet up to this size is cheap enough to parse again whenever more bytes arrive.
const SHORT_BYTES: usize = 1024;

/// The start of a packet whose rest has not come yet. Between packets it holds no memory.
#[derive(Default)]
pub(crate) struct Partial {
    held: Vec<u8>,
    max_bytes: u64,
}

impl Partial {
    pub(crate) fn new(max_bytes: u64) -> Self {
        Self { held: Vec::new(), max_bytes }
    }

    /// Adds bytes, and handles every packet that is now complete.
    ///
    /// `first_packet` handles the packet at the start of its argument and returns its length, or
    /// None if it is incomplete. `self` is taken and returned so that `first_packet` can borrow the
    /// rest of the protocol.
    ///
    /// A long packet is parsed again only if `may_end` finds a possible end in the new bytes, which
    /// it gets together with the one byte before them. Otherwise a packet that arrives in small
    /// pieces would take quadratic time.
    #[inline]
    pub(crate) fn feed(
        mut self,
        bytes: &[u8],
        may_end: impl FnOnce(&[u8]) -> bool,
        mut first_packet: impl FnMut(&[u8]) -> Result<Option<usize>, Failure>,
    ) -> Result<Self, Failure> {
        let earlier = self.held.len();
        if earlier > 0 {
            self.held.extend_from_slice(bytes);
        }
        let is_worth_a_look = earlier <= SHORT_BYTES || may_end(&self.held[earlier - 1..]);
        let mut rest = if self.held.is_empty() { bytes } else { &self.held };
        while is_worth_a_look
            && !rest.is_empty()
            && let Some(length) = first_packet(rest)?
        {
            rest = &rest[length..];
        }
        if rest.len() as u64 > self.max_bytes {
            return Err(Failure::too_long(self.max_bytes));
        }
        if rest.len() != self.held.len() || rest.is_empty() {
            self.held = rest.to_vec();
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds bytes whose packets are lines, and counts the attempts to parse one.
    fn feed(partial: Partial, bytes: &[u8], looks: &mut usize) -> Result<Partial, Failure> {
        let line = |bytes: &[u8]| {
            *looks += 1;
            Ok(memchr::memchr(b'\n', bytes).map(|at| at + 1))
        };
        partial.feed(bytes, |new| new.contains(&b'\n'), line)
    }

    #[test]
    fn nothing_is_held_between_packets_and_no_more_than_the_limit_within_one() {
        let feed_all = |pieces: &[&[u8]]| {
            pieces.iter().try_fold(Partial::new(4), |partial, piece| feed(partial, piece, &mut 0))
        };
        assert_eq!(feed_all(&[b"a\nbc", b"d\n"]).unwrap().held.capacity(), 0);
        assert!(feed_all(&[b"abc", b"de"]).is_err());
    }

    #[test]
    fn a_long_packet_that_trickles_in_is_not_read_again_for_each_byte() {
        let (line, mut looks) = ("x".repeat(50_000) + "\n", 0);
        let mut pieces = line.as_bytes().chunks(1);
        let last = pieces.try_fold(Partial::new(1 << 20), |it, byte| feed(it, byte, &mut looks));
        assert_eq!((last.unwrap().held.len(), looks), (0, SHORT_BYTES + 2));
    }
}
