//! Finds private values and credentials in texts, and replaces them. All masking ends up here.

use std::ops::Range;

use super::index::{Index, Seeds, fold, is_a_word, seed};
use super::looks::{Look, credentials, is_template};
use super::names::{SHORTEST, looks_random};
use super::readings::Reading;
use super::{MASK, Private};

/// Texts are searched this many bytes at a time, because the search takes about 100 times that much
/// memory.
const BATCH_BYTES: usize = 64 << 10;
const OVERLAP_BYTES: usize = 8 << 10;

/// A function that calls its argument with each private value. There may be millions, so they are
/// not collected in a list.
pub(crate) type Values<'a> = &'a dyn Fn(&mut dyn FnMut(Private));

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// The text comes from the scenario, the command line or chatstorm itself, so any value in it
    /// is complete.
    Own,
    /// The text quotes a server, which may have cut a value short.
    Server,
}

pub(crate) struct Masker<'a> {
    pub values: Values<'a>,
    pub source: Source,
    /// Names that stay readable unless a credential is in them.
    pub public: &'a [String],
}

/// A range of one text to mask, and whether it is certainly a credential.
struct Hit(Range<usize>, bool);

impl Masker<'_> {
    pub(crate) fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.mask_all(&mut [&mut text]);
        text
    }

    pub(crate) fn mask_all(&self, texts: &mut [&mut String]) {
        // Mark all matches before replacing any, so that masking one secret cannot break up a
        // longer one that contains it.
        let mut hidden: Vec<_> = texts.iter().map(|text| vec![false; text.len()]).collect();
        let mut pieces = (texts.iter().enumerate())
            .flat_map(|(which, text)| {
                let starts = (0..text.len()).step_by(BATCH_BYTES - OVERLAP_BYTES);
                starts.map(move |start| {
                    (which, start, &text.as_bytes()[start..text.len().min(start + BATCH_BYTES)])
                })
            })
            .peekable();
        while pieces.peek().is_some() {
            let mut bytes = 0;
            let next = || pieces.next_if(|_| bytes < BATCH_BYTES).inspect(|it| bytes += it.2.len());
            let batch: Vec<_> = std::iter::from_fn(next).collect();
            self.search(&Vec::from_iter(batch.iter().map(|it| it.2)), &mut |piece, range| {
                let (which, start, _) = batch[piece];
                hidden[which][start + range.start..start + range.end].fill(true);
            });
        }
        for (text, hidden) in texts.iter_mut().zip(hidden).filter(|(_, it)| it.contains(&true)) {
            **text = replace(text, &hidden);
        }
    }

    fn search(&self, pieces: &[&[u8]], hide: &mut dyn FnMut(usize, Range<usize>)) {
        let readings: Vec<(usize, Reading)> = (pieces.iter().enumerate())
            .flat_map(|(piece, text)| Reading::all_of(text).into_iter().map(move |it| (piece, it)))
            .collect();
        let mut found = |reading: usize, Hit(range, is_credential)| {
            let (piece, reading) = &readings[reading];
            let range = reading.source(range);
            if is_credential || !self.is_public(pieces[*piece], &range) {
                hide(*piece, range);
            }
        };
        for (which, (_, Reading { bytes, .. })) in readings.iter().enumerate() {
            for (range, look) in credentials(bytes) {
                let value = &bytes[range.clone()];
                let is_typed_structure = look == Look::Contents || is_template(value);
                let is_masked = value.iter().all(|byte| *byte == b'*');
                if !(is_masked || self.source == Source::Own && is_typed_structure) {
                    found(which, Hit(range, look != Look::Word));
                }
            }
        }
        let mut wanted = Seeds::default();
        self.each_spelling(&mut |value, is_credential| {
            self.seeds(value, is_credential).for_each(|at| wanted.insert(seed(&value[at..])));
        });
        let index = Index::of(&readings, &wanted);
        self.each_spelling(&mut |value, is_credential| {
            self.find(&index, value, is_credential, &mut found);
        });
    }

    /// Visits each value, and also its unescaped forms if it contains escapes, as a cookie often
    /// does.
    fn each_spelling(&self, each: &mut dyn FnMut(&[u8], bool)) {
        (self.values)(&mut |Private { text, is_credential }| {
            let bytes = text.as_bytes();
            each(bytes, is_credential);
            if memchr::memchr3(b'%', b'&', b'\\', bytes).is_some() && bytes.len() < BATCH_BYTES {
                let layers = Reading::unescaped_layers(bytes);
                layers[1..].iter().for_each(|plain| each(&plain.bytes, is_credential));
            }
        });
    }

    /// The offsets of the seeds to look up for a value. In a server's text, any part of a
    /// credential is searched for. Otherwise only the value's start is.
    fn seeds(&self, value: &[u8], is_credential: bool) -> impl Iterator<Item = usize> {
        let is_in_parts = is_credential && self.source == Source::Server;
        let end = value.len().min(if is_in_parts { BATCH_BYTES } else { SHORTEST });
        (0..end / SHORTEST).map(|nth| nth * SHORTEST)
    }

    fn is_public(&self, text: &[u8], range: &Range<usize>) -> bool {
        self.public.iter().any(|name| {
            let starts = range.end.saturating_sub(name.len())..=range.start;
            starts.into_iter().any(|start| text[start..].starts_with(name.as_bytes()))
        })
    }

    fn find(
        &self,
        index: &Index,
        value: &[u8],
        is_credential: bool,
        found: &mut dyn FnMut(usize, Hit),
    ) {
        if value.len() < SHORTEST {
            return index
                .each_word(value, |reading, range| found(reading, Hit(range, is_credential)));
        }
        for start in self.seeds(value, is_credential) {
            for (reading, at) in index.places(&value[start..]) {
                let text = &index.readings[reading].1.bytes;
                let is_same = |(ours, theirs): &(&u8, &u8)| fold(**ours) == fold(**theirs);
                let backwards = value[..start].iter().rev().zip(text[..at].iter().rev());
                let before = backwards.take(SHORTEST).take_while(is_same).count();
                // The previous seed has already found this match.
                if before == SHORTEST {
                    continue;
                }
                let after = value[start..].iter().zip(&text[at..]).take_while(is_same).count();
                let shared =
                    Shared { text, range: at - before..at + after, is_start: start == before };
                if shared.is_all_of(value, self.source)
                    || self.source == Source::Server && shared.gives_away(is_credential)
                {
                    found(reading, Hit(shared.range, is_credential));
                }
            }
        }
    }
}

/// A stretch of a text that is also in a private value.
struct Shared<'a> {
    text: &'a [u8],
    range: Range<usize>,
    is_start: bool,
}

impl Shared<'_> {
    /// Whether the match is the whole value. A short value must also have the same letter case, and
    /// in our own text it must be a whole word: the password `guest` is not masked in a group
    /// called `guests`.
    fn is_all_of(&self, value: &[u8], source: Source) -> bool {
        let part = &self.text[self.range.clone()];
        let has_same_case = |(a, b): (&u8, &u8)| a == b || !a.is_ascii_alphabetic();
        part.len() == value.len()
            && (value.len() >= 2 * SHORTEST
                || value.iter().zip(part).all(has_same_case)
                    && (source == Source::Server || is_a_word(self.text, &self.range)))
    }

    /// Whether a partial match reveals a piece of the value, and is not just a word that both
    /// happen to contain.
    fn gives_away(&self, is_credential: bool) -> bool {
        let (part, after) = (&self.text[self.range.clone()], &self.text[self.range.end..]);
        let is_cut = [&b".."[..], "…".as_bytes()].iter().any(|dots| after.starts_with(dots));
        let ends_a_word = after.first().is_none_or(|next| !next.is_ascii_alphanumeric());
        match is_credential {
            _ if self.is_start && is_cut => true,
            true => part.len() >= 3 * SHORTEST || looks_random(part),
            false => ends_a_word && looks_random(part),
        }
    }
}

fn replace(text: &str, hidden: &[bool]) -> String {
    let (mut masked, mut was_hidden) = (String::new(), false);
    for (at, letter) in text.char_indices() {
        let is_hidden = hidden[at..at + letter.len_utf8()].contains(&true);
        match (is_hidden, std::mem::replace(&mut was_hidden, is_hidden)) {
            (false, _) => masked.push(letter),
            (true, false) => masked.push_str(MASK),
            (true, true) => {}
        }
    }
    masked
}
