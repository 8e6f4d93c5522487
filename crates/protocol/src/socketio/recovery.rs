//! Connection state recovery. The server adds an offset to each event as its last argument, and
//! replays what came after it to a client that returns with that offset and its session's `pid`.

use std::time::{SystemTime, UNIX_EPOCH};

use chatstorm_frame::Frame;

/// A text counts as an offset only if the time in it is within this much of the present.
const MAX_AGE_MS: u64 = 30 * 86_400_000;

#[derive(Clone, Default)]
pub(crate) struct Recovery {
    pub pid: String,
    /// The last event's offset, or empty before the first event.
    pub offset: String,
    has_known_form: bool,
}

impl Recovery {
    /// Records the event's offset, and returns whether its last argument is certainly one. Until an
    /// offset of a known form has been seen, any final string is recorded, as the official client
    /// does.
    pub(crate) fn note(&mut self, event: &[u8]) -> bool {
        let json = memchr::memchr(Frame::END_OF_TEXT, event).map_or(event, |end| &event[..end]);
        let Some(last) = last_text(json) else { return false };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let is_sure = is_offset(last, now.as_millis() as u64);
        self.has_known_form |= is_sure;
        if is_sure || !self.has_known_form {
            last.clone_into(&mut self.offset);
        }
        is_sure
    }
}

/// The offset that ends an event's JSON, if one does. `now_ms` counts from the Unix epoch.
pub fn offset_of(event: &[u8], now_ms: u64) -> Option<&str> {
    last_text(event).filter(|last| is_offset(last, now_ms))
}

/// An event's last argument, if that is a short text.
fn last_text(event: &[u8]) -> Option<&str> {
    let rest = event.strip_suffix(b"\"]")?;
    let (before, last) = rest.split_at(memchr::memrchr(b'"', rest)? + 1);
    (last.len() <= 256 && before.ends_with(b",\"")).then(|| str::from_utf8(last).ok())?
}

/// Whether the text has the form of an offset from one of the official adapters. The form is all
/// there is to go by, because a volatile event has no offset and may end in an ordinary string.
fn is_offset(text: &str, now_ms: u64) -> bool {
    let times = [in_memory(text), redis_stream(text), object_id(text)];
    times.into_iter().flatten().any(|at_ms| at_ms.abs_diff(now_ms) < MAX_AGE_MS)
}

/// The time in the in-memory adapter's offset: milliseconds in seven base-64 digits, perhaps
/// followed by a dot and a count.
fn in_memory(offset: &str) -> Option<u64> {
    const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
    let time = offset.split('.').next().filter(|time| time.len() == 7)?;
    time.bytes().try_fold(0, |ms, digit| Some(ms * 64 + memchr::memchr(digit, DIGITS)? as u64))
}

/// The time in a Redis stream id: milliseconds, a dash and a count.
fn redis_stream(offset: &str) -> Option<u64> {
    let (time, count) = offset.split_once('-')?;
    count.parse::<u64>().and(time.parse()).ok()
}

/// The time in a MongoDB object id: 24 hexadecimal digits, of which the first eight are seconds.
fn object_id(offset: &str) -> Option<u64> {
    let id = u128::from_str_radix(offset, 16).ok().filter(|_| offset.len() == 24)?;
    Some((id >> 64) as u64 * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_of_an_unknown_form_is_kept_but_left_in_its_event() {
        let mut recovery = Recovery::default();
        assert!(!recovery.note(br#"["said",1,"17"]"#));
        assert_eq!(recovery.offset, "17");
    }

    #[test]
    fn an_offset_is_told_from_an_events_own_last_text() {
        const NOW_MS: u64 = 1_800_000_000_000;
        for offset in ["QCON500", "QCON500.1a", "1800000000000-3", "6b49d2000123456789abcdef"] {
            let event = format!(r#"["said",{{}},"{offset}"]"#);
            assert_eq!(offset_of(event.as_bytes(), NOW_MS), Some(offset));
        }
        for event in [r#"["typing","Quentin"]"#, r#"["QCON500"]"#, r#"["a","x,\"QCON500"]"#] {
            assert_eq!(offset_of(event.as_bytes(), NOW_MS), None, "{event}");
        }
    }
}
