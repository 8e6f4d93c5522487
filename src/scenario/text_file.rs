//! Reading a user's file as text.

use std::io::Read;
use std::path::Path;

use super::error::{Checked, Position};

/// UTF-8, or UTF-16 with its byte-order mark, as Windows tools save it.
pub fn read(path: &Path, max_bytes: u64) -> Checked<String> {
    let refuse = |at: Position, cause: String, mend: &str| {
        at.error(cause, mend).in_file(&path.display().to_string(), None)
    };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| match file.metadata()?.len() > max_bytes {
            true => Ok(usize::MAX),
            false => file.take(max_bytes + 1).read_to_end(&mut bytes),
        })
        .map_err(|error| refuse(Position::default(), error.to_string(), "check the path"))
        .and_then(|length| match length as u64 > max_bytes {
            true => Err(refuse(
                Position::default(),
                format!("the file is larger than {} MiB", max_bytes >> 20),
                "check that this is the right file, or split it",
            )),
            false => Ok(()),
        })?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\u{fffd}', '\0'])).count() + 1;
        let at = Position { line: line as u32, column: 0 };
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

/// Without the Markdown fence that came along from a page or a chat. Lines keep their numbers.
pub fn unfenced(text: &str) -> &str {
    let inner =
        text.trim_start().strip_prefix("```").and_then(|it| it.trim_end().strip_suffix("```"));
    inner.and_then(|inner| Some(&inner[inner.find('\n')?..])).unwrap_or(text)
}
