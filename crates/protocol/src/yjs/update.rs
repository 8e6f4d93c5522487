//! The parts of Yjs's update format (version 1) needed to insert text and to keep a state vector.
//!
//! No user holds a document, because merging every edit into every user's copy would cost the
//! generator more than it costs the server.

use std::collections::BTreeMap;

const HAS_ORIGIN: u8 = 0x80;
const HAS_RIGHT_ORIGIN: u8 = 0x40;
const HAS_KEY: u8 = 0x20;
const STRING: u8 = 4;
const SKIP: u8 = 10;
const MAX_DEPTH: u8 = 64;

/// Bounds a user's state vector to about 2 MiB.
pub(crate) const MAX_CLIENTS: usize = 1 << 16;

#[derive(Clone, Default)]
pub(crate) struct Clocks {
    /// For each client, the clock up to which we have its edits.
    by_client: BTreeMap<u64, u64>,
    /// Whether clients past [`MAX_CLIENTS`] were left out.
    pub is_partial: bool,
}

impl Clocks {
    fn of(&mut self, client: u64) -> Option<&mut u64> {
        if self.by_client.len() >= MAX_CLIENTS && !self.by_client.contains_key(&client) {
            self.is_partial = true;
            return None;
        }
        Some(self.by_client.entry(client).or_default())
    }
}

#[derive(Default)]
pub(crate) struct Writer(pub Vec<u8>);

impl Writer {
    pub(crate) fn numbers(mut self, numbers: impl IntoIterator<Item = u64>) -> Self {
        for mut number in numbers {
            while number >= 0x80 {
                self.0.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.0.push(number as u8);
        }
        self
    }

    pub(crate) fn block(self, bytes: &[u8]) -> Self {
        let mut writer = self.numbers([bytes.len() as u64]);
        writer.0.extend_from_slice(bytes);
        writer
    }
}

/// A text's length as Yjs and JavaScript count it, in UTF-16 units.
pub(crate) fn length_of(text: &str) -> u64 {
    text.encode_utf16().count() as u64
}

/// Encodes an update that inserts `text` after the client's own character with the clock `after`.
/// If that is None, it inserts at the start of the `Y.Text` called `name`.
pub(crate) fn insertion(
    client: u64,
    clock: u64,
    name: &str,
    after: Option<u64>,
    text: &str,
) -> Vec<u8> {
    let mut update = Writer::default().numbers([1, 1, client, clock]);
    update.0.push(STRING | after.map_or(0, |_| HAS_ORIGIN));
    let placed = match after {
        Some(origin) => update.numbers([client, origin]),
        None => update.numbers([1]).block(name.as_bytes()),
    };
    placed.block(text.as_bytes()).numbers([0]).0
}

pub(crate) fn state_vector(clocks: &Clocks) -> Vec<u8> {
    let pairs = clocks.by_client.iter().flat_map(|(client, clock)| [*client, *clock]);
    Writer::default().numbers([clocks.by_client.len() as u64]).numbers(pairs).0
}

/// Each method gives None where the bytes are malformed.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub(crate) fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline]
    pub(crate) fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.0.split_off(..length.try_into().ok()?)
    }

    /// Reads an update, and advances `clocks` past its edits.
    pub(crate) fn advance(&mut self, clocks: &mut Clocks) -> Option<()> {
        for _ in 0..self.number()? {
            let (structs, client, mut clock) = (self.number()?, self.number()?, self.number()?);
            let mut unkept = 0;
            let known = clocks.of(client).unwrap_or(&mut unkept);
            for _ in 0..structs {
                let info = self.byte()?;
                let end = clock.checked_add(self.item(info)?)?;
                if info != SKIP && clock <= *known {
                    *known = end.max(*known);
                }
                clock = end;
            }
        }
        Some(())
    }

    /// Skips one struct, and returns how far it advances its client's clock.
    fn item(&mut self, info: u8) -> Option<u64> {
        let kind = info & 0x1f;
        if let 0 | SKIP = kind {
            return self.number();
        }
        let origins = (info & (HAS_ORIGIN | HAS_RIGHT_ORIGIN)).count_ones();
        for _ in 0..2 * origins {
            self.number()?;
        }
        if origins == 0 {
            match self.number()? {
                1 => _ = self.block()?,
                _ => _ = (self.number()?, self.number()?),
            }
            if info & HAS_KEY != 0 {
                self.block()?;
            }
        }
        self.content(kind)
    }

    fn content(&mut self, kind: u8) -> Option<u64> {
        match kind {
            1 => return self.number(),
            2 => return self.each(|reader| reader.block().map(drop)),
            STRING => return str::from_utf8(self.block()?).ok().map(length_of),
            8 => return self.each(|reader| reader.value(0)),
            3 | 5 => _ = self.block()?,
            6 => _ = (self.block()?, self.block()?),
            // Of the shared types, XML elements and hooks have names.
            7 => {
                if let 3 | 5 = self.number()? {
                    self.block()?;
                }
            }
            9 => _ = (self.block()?, self.value(0)?),
            _ => return None,
        }
        Some(1)
    }

    /// Reads a count, and skips that many items with `pass`.
    fn each(&mut self, mut pass: impl FnMut(&mut Self) -> Option<()>) -> Option<u64> {
        let count = self.number()?;
        (0..count).try_for_each(|_| pass(self)).map(|()| count)
    }

    /// Skips one of lib0's tagged values.
    fn value(&mut self, depth: u8) -> Option<()> {
        match self.byte().filter(|_| depth < MAX_DEPTH)? {
            120 | 121 | 126 | 127 => {}
            125 => _ = self.number()?,
            124 => _ = self.0.split_off(..4)?,
            122 | 123 => _ = self.0.split_off(..8)?,
            116 | 119 => _ = self.block()?,
            117 => _ = self.each(|reader| reader.value(depth + 1))?,
            118 => _ = self.each(|reader| reader.block().and_then(|_| reader.value(depth + 1)))?,
            _ => return None,
        }
        Some(())
    }
}
