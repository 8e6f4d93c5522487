//! The text that marks a message: who sent it, where, and when it was due.

use data_encoding::BASE32_DNSSEC;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::StreamId;

const IDENTITY_LENGTH: usize = 8;
const BODY_BYTES: usize = 25;
pub const STAMP_LENGTH: usize = IDENTITY_LENGTH + BODY_BYTES * 8 / 5;

/// What a stamp's text calls its stream.
pub type Name = u64;
pub const NAME_BITS: u32 = 52;
/// Enough for 200 days.
const DUE_BITS: u32 = 44;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp<Stream = StreamId> {
    pub stream: Stream,
    /// Its place among the stream's stamps, from 0.
    pub number: u32,
    pub sender: u32,
    /// How many numbers back the sender's previous stamp on this stream is: 0 for none, and at
    /// most [`Self::FAR_BACK`]. It lets a listener judge order without a table of senders.
    pub back: u32,
    pub due_us: u64,
}

impl<Stream> Stamp<Stream> {
    /// The same stamp, with its stream spelled another way.
    #[inline]
    pub fn on<Other>(&self, stream: Other) -> Stamp<Other> {
        let Self { number, sender, back, due_us, .. } = *self;
        Stamp { stream, number, sender, back, due_us }
    }
}

impl Stamp {
    pub const FAR_BACK: u32 = u16::MAX as u32;

    /// Unique among those that one machine sends.
    #[inline]
    pub fn key(&self) -> u64 {
        Self::key_of(self.stream, self.number)
    }

    #[inline]
    pub(super) fn key_of(stream: StreamId, number: u32) -> u64 {
        u64::from(stream) << 32 | u64::from(number)
    }
}

/// Decodes eight characters of the body at once, which is quicker than the library.
/// The first byte is the lowest.
#[inline]
fn five_bytes(text: &[u8; 8]) -> Option<u64> {
    const EACH: u64 = u64::from_ne_bytes([1; 8]);
    let text = u64::from_be_bytes(*text);
    let letters = text >> 6 & EACH;
    let digits = text.wrapping_sub(EACH * u64::from(b'0') + letters * u64::from(b'a' - 10 - b'0'));
    let from_ten = digits.wrapping_add(EACH * (128 - 10)) >> 7 & EACH;
    let pairs = digits & 0x001f_001f_001f_001f | (digits & 0x1f00_1f00_1f00_1f00) >> 3;
    let fours = pairs & 0x0000_03ff_0000_03ff | (pairs & 0x03ff_0000_03ff_0000) >> 6;
    let all = fours & 0xf_ffff | fours >> 32 << 20;
    (digits & !(EACH * 31) == 0 && from_ten == letters).then_some((all << 24).swap_bytes())
}

/// Writes and finds the stamps of one run. Those of any other run are just text to it.
pub struct Stamper {
    identity: Finder<'static>,
    secret: u64,
}

impl Stamper {
    pub fn new(identity: u64) -> Self {
        // The body has no `z`, so a stamp never holds the start of another.
        let text =
            format!("z{}", &BASE32_DNSSEC.encode(&identity.to_le_bytes())[..IDENTITY_LENGTH - 1]);
        Self { identity: Finder::new(&text).into_owned(), secret: identity }
    }

    pub fn identity(&self) -> &str {
        str::from_utf8(self.identity.needle()).expect("ASCII")
    }

    #[inline]
    fn check(&self, head: u128, tail: u64) -> [u8; 3] {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let hash = [head as u64, (head >> 64) as u64, tail].into_iter().fold(self.secret, mix);
        *hash.to_le_bytes().first_chunk().expect("eight bytes")
    }

    /// The body is 16 bytes of sender, due time and name, 6 of number and `back`, and the check.
    pub fn write(&self, stamp: &Stamp<Name>) -> String {
        let head = u128::from(stamp.sender)
            | u128::from(stamp.due_us % (1 << DUE_BITS)) << 32
            | u128::from(stamp.stream) << (128 - NAME_BITS);
        let tail = u64::from(stamp.number) | u64::from(stamp.back) << 32;
        let mut body = [0; BODY_BYTES];
        body[..16].copy_from_slice(&head.to_le_bytes());
        body[16..22].copy_from_slice(&tail.to_le_bytes()[..6]);
        body[22..].copy_from_slice(&self.check(head, tail));
        let mut text = String::with_capacity(STAMP_LENGTH);
        text.push_str(self.identity());
        BASE32_DNSSEC.encode_append(&body, &mut text);
        text
    }

    #[inline]
    fn read(&self, text: &[u8]) -> Option<Stamp<Name>> {
        let [a, b, c, d, e] = text.as_chunks().0 else { return None };
        let group = |text| five_bytes(text).map(u128::from);
        let (a, b, c, d, e) = (group(a)?, group(b)?, group(c)?, group(d)?, group(e)?);
        let (head, rest) = (a | b << 40 | c << 80 | d << 120, d >> 8 | e << 32);
        let tail = rest as u64 % (1 << 48);
        (rest.to_le_bytes()[6..9] == self.check(head, tail)).then_some(Stamp {
            stream: (head >> (128 - NAME_BITS)) as Name,
            number: tail as u32,
            sender: head as u32,
            back: (tail >> 32) as u32,
            due_us: (head >> 32) as u64 % (1 << DUE_BITS),
        })
    }

    /// Calls `each` with every undamaged stamp in `bytes`.
    #[inline]
    pub fn find(&self, mut bytes: &[u8], mut each: impl FnMut(Stamp<Name>)) {
        while bytes.len() >= STAMP_LENGTH
            && let Some(at) = self.identity.find(bytes)
        {
            bytes = &bytes[at + IDENTITY_LENGTH..];
            if let Some((body, rest)) = bytes.split_at_checked(STAMP_LENGTH - IDENTITY_LENGTH)
                && let Some(stamp) = self.read(body)
            {
                each(stamp);
                bytes = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp<Name> = Stamp {
        stream: (1 << NAME_BITS) - 7,
        number: u32::MAX,
        sender: 3,
        back: Stamp::FAR_BACK,
        due_us: (1 << DUE_BITS) - 2,
    };

    fn found(stamper: &Stamper, text: &str) -> Vec<Stamp<Name>> {
        let mut found = Vec::new();
        stamper.find(text.as_bytes(), |stamp| found.push(stamp));
        found
    }

    #[test]
    fn a_stamp_is_found_wherever_it_stands_and_only_by_its_own_run() {
        let stamper = Stamper::new(1);
        let text = stamper.write(&STAMP);
        assert!(
            text.len() <= 48 && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
        );
        let cut = &text[..20];
        assert_eq!(found(&stamper, &format!("{cut}{text}{text}x{cut}")), [STAMP, STAMP]);
        assert_eq!(found(&Stamper::new(2), &text), []);
    }

    #[test]
    fn every_pair_of_bytes_decodes_as_the_library_has_it_in_lower_case() {
        for (at, pair) in (0..7).flat_map(|at| (0..=u16::MAX).map(move |pair| (at, pair))) {
            let mut text = *b"09av5k0v";
            text[at..at + 2].copy_from_slice(&pair.to_le_bytes());
            let mut bytes = [0; 8];
            let is_valid = !text.iter().any(u8::is_ascii_uppercase)
                && BASE32_DNSSEC.decode_mut(&text, &mut bytes[..5]).is_ok();
            assert_eq!(five_bytes(&text), is_valid.then(|| u64::from_le_bytes(bytes)), "{text:?}");
        }
    }

    #[test]
    fn no_change_of_one_character_passes_the_check() {
        let stamper = Stamper::new(1);
        let text = stamper.write(&STAMP);
        for (at, letter) in
            (0..text.len()).flat_map(|at| ('0'..='9').chain('a'..='z').map(move |c| (at, c)))
        {
            let damaged = format!("{}{letter}{}", &text[..at], &text[at + 1..]);
            assert_eq!(found(&stamper, &damaged).len(), usize::from(damaged == text), "{damaged}");
        }
    }
}
