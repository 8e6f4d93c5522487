//! One message of a protocol, and the ways in which a scenario looks into it.

mod codec;
mod decode;
pub mod json;
pub mod parts;
mod path;
mod pattern;

use std::borrow::Cow;
use std::cell::OnceCell;

pub use codec::{Decode, Encode};
pub use decode::Unwrapper;
pub use path::JsonPath;
pub use pattern::Pattern;

/// What is left of a frame without its protocol's wrapping.
pub struct Content<'a> {
    /// The event's name, in a protocol that has them.
    pub event: Option<Cow<'a, str>>,
    /// The payload. It is not checked, so it may not be valid JSON.
    pub json: Cow<'a, str>,
}

/// Removes a protocol's wrapping. It runs only when a step looks at a frame's fields.
pub type Unwrap = for<'a> fn(&'a str) -> Option<Content<'a>>;

/// Like [`Unwrap`], for a binary wrapping.
pub type UnwrapBytes = for<'a> fn(&'a [u8]) -> Option<Content<'a>>;

#[derive(Clone, Copy)]
enum Wrapping {
    Text(Unwrap),
    Bytes(UnwrapBytes),
}

pub struct Frame<'a> {
    pub bytes: &'a [u8],
    /// Whether the frame is the reply to a step. If so, no `expect` takes it, and it does not count
    /// as an echo of what the step sent.
    pub is_acknowledgement: bool,
    wrapping: Wrapping,
    /// If this frame is one line of a batch, the event name of the whole batch.
    event: Option<&'a str>,
    content: OnceCell<Option<Content<'a>>>,
}

impl<'a> Frame<'a> {
    /// Separates a frame's text from its binary attachments. This byte never occurs in UTF-8.
    pub const END_OF_TEXT: u8 = 0xff;

    #[inline]
    pub fn bare(bytes: &'a [u8]) -> Self {
        Self::wrapped(bytes, |text| Some(Content { event: None, json: text.into() }))
    }

    #[inline]
    pub fn wrapped(bytes: &'a [u8], unwrap: Unwrap) -> Self {
        Self::new(bytes, Wrapping::Text(unwrap))
    }

    #[inline]
    pub fn binary(bytes: &'a [u8], unwrap: UnwrapBytes) -> Self {
        Self::new(bytes, Wrapping::Bytes(unwrap))
    }

    #[inline]
    fn new(bytes: &'a [u8], wrapping: Wrapping) -> Self {
        Self { bytes, is_acknowledgement: false, wrapping, event: None, content: OnceCell::new() }
    }

    pub fn acknowledgement(bytes: &'a [u8], unwrap: Unwrap) -> Self {
        Self { is_acknowledgement: true, ..Self::wrapped(bytes, unwrap) }
    }

    pub fn content(&self) -> Option<&Content<'a>> {
        let text = || {
            str::from_utf8(self.bytes).ok().or_else(|| {
                let end = memchr::memchr(Self::END_OF_TEXT, self.bytes)?;
                str::from_utf8(&self.bytes[..end]).ok()
            })
        };
        let unwrap = || {
            let Content { event, json } = match self.wrapping {
                Wrapping::Text(unwrap) => text().and_then(unwrap)?,
                Wrapping::Bytes(unwrap) => unwrap(self.bytes)?,
            };
            Some(Content { event: event.or(self.event.map(Cow::Borrowed)), json })
        };
        self.content.get_or_init(unwrap).as_ref()
    }

    pub fn json(&self) -> Option<&str> {
        self.content().map(|content| &*content.json)
    }

    /// Calls `each` with every line, as a frame of its own, if this is a batch of lines of JSON.
    /// Any other frame is passed whole, so that text can be matched across its lines.
    #[inline]
    pub fn each_message(&self, mut each: impl FnMut(&Frame)) {
        let is_json =
            |line: &str| line.starts_with(['[', '{']) && json::first_value(line) == Some(line);
        let is_batch = |text| json::lines(text).nth(1).is_some() && json::lines(text).any(is_json);
        let content = memchr::memchr(b'\n', self.bytes).and_then(|_| self.content());
        let Some(Content { event, json }) = content.filter(|it| is_batch(&it.json)) else {
            return each(self);
        };
        for line in json::lines(json) {
            let (event, is_acknowledgement) = (event.as_deref(), self.is_acknowledgement);
            each(&Frame { event, is_acknowledgement, ..Frame::bare(line.as_bytes()) });
        }
    }

    pub fn keep(&self) -> KeptFrame {
        KeptFrame {
            bytes: self.bytes.into(),
            wrapping: self.wrapping,
            event: self.event.map(Box::from),
        }
    }
}

/// A frame that outlives the buffer it was read into.
#[derive(Clone)]
pub struct KeptFrame {
    bytes: Box<[u8]>,
    wrapping: Wrapping,
    event: Option<Box<str>>,
}

impl KeptFrame {
    pub fn frame(&self) -> Frame<'_> {
        Frame { event: self.event.as_deref(), ..Frame::new(&self.bytes, self.wrapping) }
    }
}
