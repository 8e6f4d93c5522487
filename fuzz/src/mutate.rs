//! Damages good input in a few places, which gets further into a parser than noise does.

use std::fmt;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::memory::peak_bytes;

/// Values at the edge of a type, and what ends or starts something in one of the syntaxes.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "", "0", "1", "-1", "0.0000001", "255", "65536", "4294967295", "4294967296", "9223372036854775807",
    "18446744073709551615", "99999999999999999999999999999999999999999", "1e308", "-1e999", "NaN",
    "null", "true", "[]", "{}", "\"\"", "é", "語", "😀", "İ", "\u{feff}", "\u{202e}", "\\ud800", "%", "\0",
    "\x1b", "\x1e", "\t", "\n", "\r", "\r\n", " ", "\"", "'", "\\", ",", ";", ":", "=", ".", "..", "/", "-",
    "*", "&", "|", "#", "$", "<", "(", ")", "[", "]", "{", "}", "{{", "}}",
];

#[derive(Clone, Debug)]
enum Edit {
    Byte(u8),
    Cut(usize),
    Insert(&'static str),
    /// Replaces the next word or number, which mostly leaves the syntax whole.
    Word(&'static str),
    /// Replaces it with one from elsewhere.
    Swap(Index),
    Copy(Index, usize),
    Repeat(usize, usize),
}

fn word_at(bytes: &[u8], at: usize) -> std::ops::Range<usize> {
    let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let at = at + bytes[at..].iter().take_while(|byte| !is_letter(byte)).count();
    let before = bytes[..at].iter().rev().take_while(is_letter).count();
    at - before..at + bytes[at..].iter().take_while(is_letter).count()
}

fn apply(mut bytes: Vec<u8>, (at, edit): (Index, Edit)) -> Vec<u8> {
    let place = |index: Index| index.index(bytes.len() + 1);
    let span = |from: usize, length: usize| from..bytes.len().min(from + length);
    let at = place(at);
    let (old, new) = match edit {
        Edit::Byte(byte) => (span(at, 1), vec![byte]),
        Edit::Cut(length) => (span(at, length), Vec::new()),
        Edit::Insert(token) => (at..at, token.into()),
        Edit::Word(token) => (word_at(&bytes, at), token.into()),
        Edit::Swap(from) => (word_at(&bytes, at), bytes[word_at(&bytes, place(from))].into()),
        Edit::Copy(from, length) => (at..at, bytes[span(place(from), length)].into()),
        Edit::Repeat(length, times) => (at..at, bytes[span(at, length)].repeat(times)),
    };
    bytes.splice(old, new);
    bytes
}

fn edits() -> impl Strategy<Value = Vec<(Index, Edit)>> {
    let edit = prop_oneof![
        2 => prop_oneof![0..8u8, 0x7d..0x83u8, any::<u8>()].prop_map(Edit::Byte),
        2 => (1..12usize).prop_map(Edit::Cut),
        2 => select(TOKENS).prop_map(Edit::Insert),
        5 => select(TOKENS).prop_map(Edit::Word),
        3 => any::<Index>().prop_map(Edit::Swap),
        1 => (any::<Index>(), 1..80usize).prop_map(|(from, length)| Edit::Copy(from, length)),
        1 => (1..6usize, 1..600usize).prop_map(|(length, times)| Edit::Repeat(length, times)),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4)
}

#[derive(Clone)]
pub struct Input {
    pub bytes: Vec<u8>,
    /// Which of the good inputs it came from.
    pub origin: usize,
    piece_bytes: usize,
}

impl Input {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Checks that `read` makes the same of the bytes, whole or cut up.
    pub fn in_any_pieces<T: PartialEq + fmt::Debug>(&self, read: impl Fn(&[&[u8]]) -> T) {
        let pieces: Vec<_> = self.bytes.chunks(self.piece_bytes).collect();
        assert_eq!(read(&[&self.bytes]), read(&pieces));
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "b\"{}\" in pieces of {}", self.bytes.escape_ascii(), self.piece_bytes)
    }
}

/// What one case may cost.
#[derive(Clone, Copy)]
pub enum Cost {
    Small,
    /// It takes milliseconds, as with a file or a socket, and gets an eighth of the cases.
    Large,
}

/// Is sent each input as it starts, and ends the tests if one of them does not finish.
fn watchdog() -> Sender<Input> {
    let (sender, started) = mpsc::channel();
    std::thread::spawn(move || {
        let mut latest = None;
        loop {
            match started.recv_timeout(Duration::from_secs(30)) {
                Ok(input) => latest = Some(input),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        // `eprintln` would be captured, and lost.
        let _ = writeln!(std::io::stderr(), "this input hangs: {latest:?}");
        std::process::exit(1);
    });
    sender
}

pub fn fuzz(cost: Cost, good: &[impl AsRef<[u8]>], parse: impl Fn(&Input)) {
    let usual = Config::default();
    let (cases, most_bytes) = match cost {
        Cost::Small => (usual.cases * 8, 2 << 20),
        Cost::Large => (usual.cases, 32 << 20),
    };
    let rng_seed = match usual.rng_seed {
        RngSeed::Random => RngSeed::Fixed(9),
        chosen => chosen,
    };
    let config = Config { cases, rng_seed, failure_persistence: None, ..usual };
    let good: Vec<Vec<u8>> = good.iter().map(|bytes| bytes.as_ref().into()).collect();
    let inputs = (0..good.len(), edits(), 1..9usize).prop_map(|(origin, edits, piece_bytes)| {
        Input { bytes: edits.into_iter().fold(good[origin].clone(), apply), origin, piece_bytes }
    });
    let watchdog = watchdog();
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        watchdog.send(input.clone()).unwrap();
        let held = peak_bytes(|| parse(&input));
        prop_assert!(held <= most_bytes, "it held {held} bytes");
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
