//! The latest frames that no `expect` took, for a timeout to quote.

use std::collections::VecDeque;

use chatstorm_frame::Frame;
use chatstorm_scenario::step::Slot;

const MAX_FRAMES: usize = 3;
const MAX_BYTES: usize = 200;

#[derive(Default)]
struct Start {
    bytes: Vec<u8>,
    is_cut: bool,
    from: Option<Slot>,
    at_us: u64,
}

#[derive(Default)]
pub(crate) struct Unmatched(VecDeque<Start>);

impl Unmatched {
    pub(super) fn add(&mut self, frame: &Frame, from: Option<Slot>, at_us: u64) {
        let oldest = if self.0.len() == MAX_FRAMES { self.0.pop_front() } else { None };
        let mut bytes = oldest.unwrap_or_default().bytes;
        bytes.clear();
        bytes.extend_from_slice(&frame.bytes[..frame.bytes.len().min(MAX_BYTES)]);
        self.0.push_back(Start { bytes, is_cut: frame.bytes.len() > MAX_BYTES, from, at_us });
    }

    /// Newest first. The ellipsis tells the masker that a secret may have been cut off.
    pub(super) fn quote(&self, on: Option<Slot>, since_us: u64) -> Vec<String> {
        let fits = |it: &&Start| it.at_us >= since_us && on.is_none_or(|on| it.from == Some(on));
        let text = |it: &Start| {
            format!("{}{}", String::from_utf8_lossy(&it.bytes), if it.is_cut { "…" } else { "" })
        };
        self.0.iter().rev().filter(fits).map(text).collect()
    }
}
