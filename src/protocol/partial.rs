//! Packets that span or share the transport's messages.

use crate::failure::Failure;

/// Up to here, looking at a packet again for each new piece costs little.
const SHORT_BYTES: usize = 1024;

/// The start of a packet whose rest has not come yet. Between packets it holds no memory.
#[derive(Default)]
pub struct Partial {
    held: Vec<u8>,
    max_bytes: u64,
}

impl Partial {
    pub fn new(max_bytes: u64) -> Self {
        Self { held: Vec::new(), max_bytes }
    }

    /// `first_packet` deals with the packet that its bytes start with and returns its length, or
    /// None if it is not all there. This takes and returns `self` so that it can borrow the rest
    /// of the protocol.
    ///
    /// A long packet is looked at again only when `may_end` finds an end in its new bytes, which it
    /// gets with the byte before them. Otherwise one that trickles in would cost its square.
    #[inline]
    pub fn feed(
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

    /// Feeds it lines, and counts the looks.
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
