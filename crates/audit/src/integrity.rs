//! `intact`: whether the text around a stamp arrived as it was sent.
//!
//! The sender and each listener compute a digest of that text. The digests are compared here, once
//! both are known.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::clues::Example;

use super::stamp::StampId;
use super::{MAX_OPEN, WINDOW_US};

pub fn digest(text: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(text);
    crc.sum()
}

/// How many devices received one stamp with the same text around it.
pub(crate) struct ReceivedText {
    pub devices: u64,
    pub example: Example,
}

#[derive(Default)]
pub(crate) struct Integrity {
    sent: FxHashMap<StampId, u32>,
    /// When each digest in `sent` was added, oldest first.
    entered: VecDeque<(u64, StampId)>,
    /// Received texts whose sender's digest is not known yet, each with when it was added.
    waiting: Vec<((StampId, u32), ReceivedText, u64)>,
    /// How many deliveries could not be compared, as the text that was sent is not known.
    pub unchecked: u64,
}

impl Integrity {
    pub(crate) fn add_sent(&mut self, texts: Vec<(StampId, u32)>, now_us: u64) {
        self.entered.extend(texts.iter().map(|(id, _)| (now_us, *id)));
        self.sent.extend(texts);
        while self.sent.len() > MAX_OPEN
            && let Some((_, id)) =
                self.entered.pop_front_if(|(at_us, _)| *at_us + WINDOW_US < now_us)
        {
            self.sent.remove(&id);
        }
    }

    pub(crate) fn add_received(
        &mut self,
        texts: FxHashMap<(StampId, u32), ReceivedText>,
        now_us: u64,
    ) {
        self.waiting.extend(texts.into_iter().map(|(key, text)| (key, text, now_us)));
    }

    /// Compares the waiting texts with what was sent, and returns those that were altered. A text
    /// added before `given_up_us` whose sender's digest is still unknown counts as unchecked.
    pub(crate) fn compare(&mut self, given_up_us: u64) -> Vec<ReceivedText> {
        let mut altered = Vec::new();
        for ((id, digest), text, entered_us) in std::mem::take(&mut self.waiting) {
            match self.sent.get(&id) {
                Some(sent) => altered.extend((*sent != digest).then_some(text)),
                None if entered_us < given_up_us => self.unchecked += text.devices,
                None => self.waiting.push(((id, digest), text, entered_us)),
            }
        }
        altered
    }
}
