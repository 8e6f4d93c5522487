//! Template functions for ids and times. They ignore `--seed`, because a server would mistake a
//! repeated run's ids for retries.

use std::time::{Duration, UNIX_EPOCH};

use minijinja::{Error, Value};

use super::arguments::{read, refuse};
use super::text_of;
use crate::units;

pub(crate) fn uuid(version: Option<u8>) -> Result<String, Error> {
    let id = match version {
        None | Some(4) => uuid::Uuid::new_v4(),
        Some(7) => {
            uuid::Builder::from_unix_timestamp_millis(now_ms(None)?, &rand::random()).into_uuid()
        }
        Some(_) => return Err(refuse("a UUID's version is 4 or 7")),
    };
    Ok(id.to_string())
}

/// A duration such as `1h` or `-5m`.
pub(crate) fn offset_us(offset: &Value) -> Result<i64, Error> {
    let offset = text_of(offset);
    let length_us = read(&offset.trim().trim_start_matches(['+', '-']).into(), units::duration)?;
    Ok(length_us as i64 * if offset.trim().starts_with('-') { -1 } else { 1 })
}

fn since_epoch(offset: Option<&Value>) -> Result<Duration, Error> {
    let now_us = UNIX_EPOCH.elapsed().map_err(refuse)?.as_micros() as u64;
    Ok(Duration::from_micros(now_us.saturating_add_signed(offset.map_or(Ok(0), offset_us)?)))
}

pub(crate) fn now(offset: Option<&Value>) -> Result<u64, Error> {
    Ok(since_epoch(offset)?.as_secs())
}

pub(crate) fn now_ms(offset: Option<&Value>) -> Result<u64, Error> {
    Ok(since_epoch(offset)?.as_millis() as u64)
}

pub(crate) fn now_iso(offset: Option<&Value>) -> Result<String, Error> {
    Ok(humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch(offset)?).to_string())
}
