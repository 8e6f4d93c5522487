//! The text that marks a message: who sent it, where, and when it was due.

use std::ops::Range;

use data_encoding::BASE32_DNSSEC;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

const IDENTITY_LENGTH: usize = 8;
const BODY_BYTES: usize = 25;
pub const STAMP_LENGTH: usize = IDENTITY_LENGTH + BODY_BYTES * 8 / 5;

/// One kind of stamp on one channel.
pub type Stream = u64;
pub(super) const STREAM_BITS: u32 = 52;
/// Enough for 200 days.
const DUE_BITS: u32 = 44;
const BACK_BITS: u32 = 13;
const CHECK_BITS: u32 = 21;
/// A stamp has this many spellings, so that one can be chosen that text filters leave alone.
const SPELLINGS: u64 = 8;
const MOST_DIGITS_IN_A_ROW: usize = 4;
const MOST_REPEATS_IN_A_ROW: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub stream: Stream,
    /// Its place among the stamps that its machine has sent on the stream, from 0.
    pub number: u32,
    pub sender: u32,
    /// Which of the sender's connections it left by, below [`Self::DEVICES`].
    pub device: u8,
    /// How many numbers back that device's previous stamp on this stream is: 0 for none, and at
    /// most [`Self::FAR_BACK`]. It lets a listener judge order without a table of senders.
    pub back: u16,
    pub due_us: u64,
}

impl Stamp {
    pub const FAR_BACK: u16 = (1 << BACK_BITS) - 1;
    pub const DEVICES: u8 = 8;
}

/// What tells a stamp from every other of its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct StampId {
    pub origin: u32,
    pub stream: Stream,
    pub number: u32,
}

impl StampId {
    /// The range that holds only this one.
    pub(crate) fn alone(self) -> Range<Self> {
        self..Self { number: self.number + 1, ..self }
    }
}

impl std::hash::Hash for StampId {
    /// Writes a single word to the hasher, because an id is hashed for every delivery.
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let place = u64::from(self.origin) << 32 | u64::from(self.number);
        state.write_u64(self.stream.rotate_left(40) ^ place);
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

#[inline]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Spells `value` in consonants, each unlike the one before, so that no filter takes it for a
/// number, for spam or for a word.
fn consonants(mut value: u64, length: usize) -> impl Iterator<Item = char> {
    const CONSONANTS: &[u8; 19] = b"bcdfghjklmnpqrstvwx";
    let mut place = 0;
    (0..length).map(move |_| {
        place = (place + 1 + value % 18) % 19;
        value /= 18;
        CONSONANTS[place as usize].into()
    })
}

/// Whether the text has no long run of digits or of one character. Servers redact what looks like a
/// card or a phone number, and shorten what looks like spam.
fn survives_filters(text: &[u8]) -> bool {
    text.split(|it| !it.is_ascii_digit()).all(|digits| digits.len() <= MOST_DIGITS_IN_A_ROW)
        && text.chunk_by(|a, b| a == b).all(|repeats| repeats.len() <= MOST_REPEATS_IN_A_ROW)
}

/// Writes and finds the stamps of one run. Those of any other run are just text to it.
///
/// A stamp is the run's identity and then 25 bytes in base 32. The first 16 hold the sender, the
/// due time and the stream, and the next 6 the number, `back` and the device. The last 3 are the
/// seal: a check, and which spelling this is. The seal scrambles the other bytes, which would
/// otherwise be mostly zeros.
pub struct Stamper {
    identity: Finder<'static>,
    secret: u64,
}

impl Stamper {
    pub fn new(identity: u64) -> Self {
        // The body has no `z`, so a stamp never holds the start of another.
        let text: String = std::iter::once('z').chain(consonants(identity, 7)).collect();
        Self { identity: Finder::new(&text).into_owned(), secret: identity }
    }

    fn identity(&self) -> &str {
        str::from_utf8(self.identity.needle()).expect("ASCII")
    }

    /// A word of 21 letters that differs for each run and each `id`, and is no stamp.
    pub fn word(&self, id: u64) -> String {
        "y".chars().chain(self.identity()[1..].chars()).chain(consonants(id, 13)).collect()
    }

    /// Whether `bytes` may hold a stamp.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.identity.find(bytes).is_some()
    }

    #[inline]
    fn check(&self, head: u128, tail: u64) -> u64 {
        let words = [head as u64, (head >> 64) as u64, tail];
        words.into_iter().fold(self.secret, mix) % (1 << CHECK_BITS)
    }

    /// Scrambling twice restores the original bytes.
    #[inline]
    fn scramble(&self, head: u128, tail: u64, seal: u64) -> (u128, u64) {
        let key = mix(self.secret, seal);
        let wide = u128::from(key).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
        (head ^ wide, tail ^ key >> 16)
    }

    pub fn write(&self, stamp: &Stamp) -> String {
        let head = u128::from(stamp.sender)
            | u128::from(stamp.due_us % (1 << DUE_BITS)) << 32
            | u128::from(stamp.stream) << (128 - STREAM_BITS);
        let tail = u64::from(stamp.number)
            | u64::from(stamp.back) << 32
            | u64::from(stamp.device) << (32 + BACK_BITS);
        let (check, mut text) = (self.check(head, tail), String::with_capacity(STAMP_LENGTH));
        text.push_str(self.identity());
        // About one spelling in 13 fails the check, so all eight fail for about one stamp in a
        // billion.
        for spelling in 0..SPELLINGS {
            let seal = check | spelling << CHECK_BITS;
            let (head, tail) = self.scramble(head, tail, seal);
            let mut body = [0; BODY_BYTES];
            body[..16].copy_from_slice(&head.to_le_bytes());
            body[16..22].copy_from_slice(&tail.to_le_bytes()[..6]);
            body[22..].copy_from_slice(&seal.to_le_bytes()[..3]);
            text.truncate(IDENTITY_LENGTH);
            BASE32_DNSSEC.encode_append(&body, &mut text);
            if survives_filters(text.as_bytes()) {
                break;
            }
        }
        text
    }

    #[inline]
    fn read(&self, text: &[u8]) -> Option<Stamp> {
        let [a, b, c, d, e] = text.as_chunks().0 else { return None };
        let group = |text| five_bytes(text).map(u128::from);
        let (a, b, c, d, e) = (group(a)?, group(b)?, group(c)?, group(d)?, group(e)?);
        let (head, rest) = (a | b << 40 | c << 80 | d << 120, d >> 8 | e << 32);
        let seal = (rest >> 48) as u64;
        let (head, tail) = self.scramble(head, rest as u64 % (1 << 48), seal);
        (seal % (1 << CHECK_BITS) == self.check(head, tail)).then_some(Stamp {
            stream: (head >> (128 - STREAM_BITS)) as Stream,
            number: tail as u32,
            sender: head as u32,
            device: (tail >> (32 + BACK_BITS)) as u8,
            back: (tail >> 32) as u16 & Stamp::FAR_BACK,
            due_us: (head >> 32) as u64 % (1 << DUE_BITS),
        })
    }

    /// Calls `each` with every undamaged stamp in `bytes`, in order. Returns whether there was a
    /// damaged one.
    #[inline]
    pub fn find(&self, mut bytes: &[u8], mut each: impl FnMut(Stamp)) -> bool {
        let mut is_any_damaged = false;
        while bytes.len() >= STAMP_LENGTH
            && let Some(at) = self.identity.find(bytes)
        {
            bytes = &bytes[at + IDENTITY_LENGTH..];
            if let Some((body, rest)) = bytes.split_at_checked(STAMP_LENGTH - IDENTITY_LENGTH)
                && let Some(stamp) = self.read(body)
            {
                each(stamp);
                bytes = rest;
            } else {
                is_any_damaged = true;
            }
        }
        is_any_damaged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp {
        stream: (1 << STREAM_BITS) - 7,
        number: u32::MAX,
        sender: 3,
        device: Stamp::DEVICES - 2,
        back: Stamp::FAR_BACK,
        due_us: (1 << DUE_BITS) - 2,
    };

    fn found(stamper: &Stamper, text: &str) -> Vec<Stamp> {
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
    fn no_stamp_or_word_has_five_digits_or_four_of_one_character_in_a_row() {
        let digits = regex::Regex::new("[0-9]{5}").unwrap();
        for (identity, number) in (0..20).flat_map(|run| (0..1000).map(move |it| (run, it))) {
            let (stamper, stamp) = (Stamper::new(identity), Stamp { number, ..Stamp::default() });
            assert_eq!(found(&stamper, &stamper.write(&stamp)), [stamp]);
            for text in [stamper.write(&stamp), stamper.word(number.into())] {
                let repeats = text.as_bytes().windows(4).any(|it| it == [it[0]; 4]);
                assert!(!digits.is_match(&text) && !repeats, "{text}");
            }
        }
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
