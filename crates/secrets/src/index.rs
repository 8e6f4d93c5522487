//! An index for finding many values in texts at once. It covers every *reading* of a text: the text
//! itself, and its forms with escapes and encodings undone. Its keys are *seeds*: sequences of four
//! bytes.

use std::ops::Range;

use memchr::memmem;

use super::names::SHORTEST;
use super::readings::Reading;

pub(crate) fn is_a_word(text: &[u8], range: &Range<usize>) -> bool {
    let sides = [text[..range.start].last(), text.get(range.end)];
    !sides.into_iter().flatten().any(u8::is_ascii_alphanumeric)
}

/// Normalises a byte for comparison. A form sends a space as `+`, and servers change the case of
/// hex and of addresses.
pub(crate) fn fold(byte: u8) -> u8 {
    if byte == b'+' { b' ' } else { byte.to_ascii_lowercase() }
}

/// The seed of the first four bytes, as a number.
pub(crate) fn seed(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|at| fold(bytes[at])))
}

/// A Bloom filter of seeds: it may report a seed that was never inserted, but never misses one.
pub(crate) struct Seeds([u64; 256]);

impl Default for Seeds {
    fn default() -> Self {
        Self([0; 256])
    }
}

impl Seeds {
    fn place(seed: u32) -> (usize, u64) {
        let hash = seed.wrapping_mul(0x9e37_79b9) >> 18;
        (hash as usize / 64, 1 << (hash % 64))
    }

    pub(crate) fn insert(&mut self, seed: u32) {
        let (word, bit) = Self::place(seed);
        self.0[word] |= bit;
    }

    fn may_hold(&self, seed: u32) -> bool {
        let (word, bit) = Self::place(seed);
        self.0[word] & bit != 0
    }
}

/// The sorted positions of the wanted seeds in the readings. With it, each of a million values
/// costs one look-up, and a user's few values cost little more than one pass over the text.
pub(crate) struct Index<'a> {
    pub readings: &'a [(usize, Reading)],
    seeds: Vec<(u32, u32, u32)>,
}

impl<'a> Index<'a> {
    pub(crate) fn of(readings: &'a [(usize, Reading)], wanted: &Seeds) -> Self {
        let mut seeds = Vec::new();
        for (which, (_, reading)) in (0..).zip(readings) {
            let windows = (0..).zip(reading.bytes.windows(SHORTEST));
            let all = windows.map(|(at, window)| (seed(window), which, at));
            seeds.extend(all.filter(|it| wanted.may_hold(it.0)));
        }
        seeds.sort_unstable();
        Self { readings, seeds }
    }

    /// Every position at which the first four of `bytes` occur, as a reading's index and an offset
    /// in it.
    pub(crate) fn places(&self, bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
        let seed = seed(bytes);
        let from = &self.seeds[self.seeds.partition_point(|it| it.0 < seed)..];
        from.iter().take_while(move |it| it.0 == seed).map(|it| (it.1 as usize, it.2 as usize))
    }

    /// Finds a value that is too short to have a seed. It must be a whole word in the original
    /// text.
    pub(crate) fn each_word(&self, value: &[u8], mut found: impl FnMut(usize, Range<usize>)) {
        let is_first =
            |which: usize| which == 0 || self.readings[which - 1].0 != self.readings[which].0;
        for which in (0..self.readings.len()).filter(|which| is_first(*which) && !value.is_empty())
        {
            let text = &self.readings[which].1.bytes;
            let places = memmem::find_iter(text, value).map(|start| start..start + value.len());
            places.filter(|range| is_a_word(text, range)).for_each(|range| found(which, range));
        }
    }
}
