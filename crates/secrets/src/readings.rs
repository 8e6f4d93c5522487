//! Computes the readings of a text: what it says once its escapes and encodings are undone.
//! Searching the readings finds a secret however a server has encoded it, even with one encoding
//! inside another.

use std::ops::Range;
use std::sync::LazyLock;

use data_encoding::{BASE64_NOPAD, Encoding, HEXLOWER_PERMISSIVE};
use regex::bytes::Regex;

/// How many escapes inside each other are undone.
const MAX_LAYERS: usize = 4;

#[derive(Default)]
pub(crate) struct Reading {
    pub bytes: Vec<u8>,
    /// For each byte of this reading, the range of the original text that it was decoded from.
    sources: Vec<(u32, u32)>,
}

impl Reading {
    /// Returns every reading of the text, starting with the text itself.
    pub(crate) fn all_of(text: &[u8]) -> Vec<Self> {
        let mut all = Self::unescaped_layers(text);
        let ends = [all.first(), all[1..].last()];
        let decoded: Vec<Self> = ends.into_iter().flatten().map(Self::decoded).collect();
        all.extend(decoded.into_iter().flat_map(Self::with_layers));
        all
    }

    pub(crate) fn unescaped_layers(text: &[u8]) -> Vec<Self> {
        let sources = (0..text.len() as u32).map(|at| (at, at + 1)).collect();
        Self { bytes: text.to_owned(), sources }.with_layers()
    }

    /// Maps a range of this reading to its range in the original text. The range must not be empty.
    pub(crate) fn source(&self, range: Range<usize>) -> Range<usize> {
        let spans = self.sources[range].iter();
        let (start, end) = spans.fold((u32::MAX, 0), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        start as usize..end as usize
    }

    fn with_layers(self) -> Vec<Self> {
        std::iter::successors(Some(self), Self::unescaped).take(MAX_LAYERS + 1).collect()
    }

    fn push(&mut self, byte: u8, source: Range<usize>) {
        self.bytes.push(byte);
        self.sources.push((source.start as u32, source.end as u32));
    }

    /// Undoes one layer of escapes, or returns None if there are none.
    fn unescaped(&self) -> Option<Self> {
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            let pair = r"\\u[dD][89abAB]XX\\uXXXX";
            let rest = r"\\uXXXX|\\u\{X{1,6}\}|(?:%|\\x)XX|\\[nrt[:punct:]]|&#?[[:alnum:]]{1,8};";
            Regex::new(&format!("{pair}|{rest}").replace('X', "[[:xdigit:]]")).expect("valid")
        });
        let (mut plain, mut done) = (Self::default(), 0);
        let copy = |plain: &mut Self, range: Range<usize>| {
            plain.bytes.extend_from_slice(&self.bytes[range.clone()]);
            plain.sources.extend_from_slice(&self.sources[range]);
        };
        for escape in ESCAPE.find_iter(&self.bytes) {
            let Some(meaning) = meaning(escape.as_bytes()) else { continue };
            copy(&mut plain, done..escape.start());
            meaning.into_iter().for_each(|byte| plain.push(byte, self.source(escape.range())));
            done = escape.end();
        }
        (done > 0).then(|| {
            copy(&mut plain, done..self.bytes.len());
            plain
        })
    }

    /// What each stretch that could be base64 or hex would decode to. An encoded value need not
    /// start where its stretch does, so every alignment is tried.
    fn decoded(&self) -> Self {
        static ENCODINGS: LazyLock<[(Regex, Encoding, usize); 2]> = LazyLock::new(|| {
            let mut base64 = BASE64_NOPAD.specification();
            base64.translate.from.push_str("-_");
            base64.translate.to.push_str("+/");
            base64.check_trailing_bits = false;
            let run = |letters| Regex::new(letters).expect("valid");
            [
                (run("[[:alnum:]+/_-]{6,}"), base64.encoding().expect("a valid alphabet"), 4),
                (run("[[:xdigit:]]{8,}"), HEXLOWER_PERMISSIVE, 2),
            ]
        });
        let mut plain = Self::default();
        for (letters, encoding, group) in &*ENCODINGS {
            let bits = encoding.bit_width();
            let is_a_word = |run: &[u8]| bits == 6 && run.iter().all(u8::is_ascii_lowercase);
            for run in letters.find_iter(&self.bytes).filter(|run| !is_a_word(run.as_bytes())) {
                for start in run.start()..run.start() + group {
                    // A single leftover letter does not make a byte, so drop it.
                    let end = run.end() - usize::from((run.end() - start) % group == 1);
                    let bytes = encoding.decode(&self.bytes[start..end]).unwrap_or_default();
                    for (at, byte) in bytes.into_iter().enumerate() {
                        let spelling = start + at * 8 / bits..start + (at * 8 + 8).div_ceil(bits);
                        plain.push(byte, self.source(spelling));
                    }
                    plain.push(b'\n', self.source(end - 1..end));
                }
            }
        }
        plain
    }
}

fn meaning(escape: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(escape).ok()?;
    Some(match escape {
        [b'%', digits @ ..] | [b'\\', b'x', digits @ ..] => {
            HEXLOWER_PERMISSIVE.decode(digits).ok()?
        }
        [b'&', ..] if text == "&apos;" => vec![b'\''],
        [b'&', ..] => htmlescape::decode_html(text).ok()?.into_bytes(),
        [_, b'u', b'{', ..] => {
            let number = u32::from_str_radix(&text[3..text.len() - 1], 16).ok()?;
            char::from_u32(number)?.to_string().into_bytes()
        }
        [_, sign] if sign.is_ascii_punctuation() => vec![*sign],
        _ => serde_json::from_str::<String>(&format!("\"{text}\"")).ok()?.into_bytes(),
    })
}
