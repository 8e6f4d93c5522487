//! Packets that span or share the transport's messages.

use crate::failure::Failure;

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
    #[inline]
    pub fn feed(
        mut self,
        bytes: &[u8],
        mut first_packet: impl FnMut(&[u8]) -> Result<Option<usize>, Failure>,
    ) -> Result<Self, Failure> {
        if !self.held.is_empty() {
            self.held.extend_from_slice(bytes);
        }
        let mut rest = if self.held.is_empty() { bytes } else { &self.held };
        while !rest.is_empty()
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

    #[test]
    fn nothing_is_held_between_packets_and_no_more_than_the_limit_within_one() {
        let line = |bytes: &[u8]| Ok(memchr::memchr(b'\n', bytes).map(|at| at + 1));
        let partial = Partial::new(4).feed(b"a\nbc", line).unwrap().feed(b"d\n", line).unwrap();
        assert_eq!(partial.held.capacity(), 0);
        assert!(partial.feed(b"abc", line).unwrap().feed(b"de", line).is_err());
    }
}
