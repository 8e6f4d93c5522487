//! Reading a user's file as text.

use std::fs::File;
use std::io::{Error, Read};
use std::path::Path;

use super::error::{Checked, Position};
use chatstorm_core::format::count;

/// UTF-8, or UTF-16 with its byte-order mark, as Windows tools save it.
pub(crate) fn read(path: &Path, max_bytes: u64) -> Checked<String> {
    let refuse = |at: Position, cause: String, mend: &str| {
        at.error(cause, mend).in_file(&path.display().to_string(), None)
    };
    let unreadable =
        |error: Error| refuse(Position::default(), error.to_string(), "check the path");
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    // The read is limited as well, because a pipe does not report its length.
    if file.metadata().map_err(unreadable)?.len() > max_bytes
        || file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > max_bytes
    {
        let cause = format!("the file is larger than {} MiB", count(max_bytes >> 20));
        let mend = "check that this is the right file, or split it";
        return Err(refuse(Position::default(), cause, mend));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\u{fffd}', '\0'])).count() + 1;
        let at = Position { line: line as u32, ..Position::default() };
        return Err(match malformed {
            true => refuse(at, "this is not UTF-8 text".into(), "save the file as UTF-8"),
            false => refuse(
                at,
                "this line holds a NUL byte".into(),
                "remove it, or save the file as UTF-8",
            ),
        });
    }
    Ok(text.into_owned())
}

/// Removes a Markdown code fence that was copied along with the text. Line numbers do not change.
pub(crate) fn unfenced(text: &str) -> &str {
    let inner =
        text.trim_start().strip_prefix("```").and_then(|it| it.trim_end().strip_suffix("```"));
    inner.and_then(|inner| Some(&inner[inner.find('\n')?..])).unwrap_or(text)
}
