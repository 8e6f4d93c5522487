//! The order kept in a sorted set of room ids: read a range of it, then the rows by key.

use super::{Answer, Listing, RoomId, Scores, Table};
use crate::reference::chat::unavailable;

/// Taken off the time of the last post for each step of status. It is 557 years, so that no idle
/// room sinks into the next status, and scores are still exact as Redis's doubles.
const STATUS_OFFSET_MS: i64 = 1 << 44;

fn score(listing: &Listing) -> (RoomId, i64) {
    (listing.id, listing.last_post - listing.status as i64 * STATUS_OFFSET_MS)
}

pub async fn install(table: &Table, scores: &Scores) -> Answer<()> {
    let listings = table.select("SELECT * FROM {table}", Vec::new()).await?;
    for chunk in listings.chunks(1000) {
        scores.set(chunk.iter().map(score).collect()).await?;
    }
    Ok(())
}

/// Two changes to a room may reach the set in either order, so each checks afterwards that the
/// score it wrote is still the row's.
pub async fn rescore(table: &Table, scores: &Scores, room: RoomId) -> Answer<()> {
    let mut written = None;
    loop {
        let current = score(&table.row(room).await?);
        if written.replace(current) == Some(current) {
            return Ok(());
        }
        scores.set(vec![current]).await.map_err(unavailable)?;
    }
}

pub async fn page(table: &Table, scores: &Scores, offset: u32, size: u32) -> Answer<Vec<Listing>> {
    let ids = scores.highest(offset as usize, size as usize).await.map_err(unavailable)?;
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT * FROM {{table}} WHERE id IN ({})", vec!["?"; ids.len()].join(", "));
    let mut listings = table.select(&sql, ids.iter().map(|&id| id.into()).collect()).await?;
    listings.sort_by_cached_key(|listing| ids.iter().position(|&id| id == listing.id));
    Ok(listings)
}
