//! The `sorted-set` design: a page is a range of room ids from a sorted set, whose rows are then
//! read by key.

use std::cmp::Reverse;

use super::{Answer, Listing, RoomId, Scores, Table};
use crate::chat::unavailable;

/// A room's score is the time of its last post, less this offset for each step of status. At 557
/// years, it is large enough that no idle room sinks among those of the next status, and small
/// enough that Redis's doubles hold every score exactly.
const STATUS_OFFSET_MS: i64 = 1 << 44;

fn score(listing: &Listing) -> (RoomId, i64) {
    (listing.id, listing.last_post - listing.status as i64 * STATUS_OFFSET_MS)
}

pub(crate) async fn install(table: &Table, scores: &Scores) -> Answer<()> {
    let listings = table.select("SELECT * FROM {table}", Vec::new()).await?;
    for chunk in listings.chunks(1000) {
        scores.set(chunk.iter().map(score).collect()).await?;
    }
    Ok(())
}

/// Copies a room's score from its row to the set. Two concurrent changes may reach the set in
/// either order, so this repeats until the score that it wrote still matches the row.
pub(crate) async fn rescore(table: &Table, scores: &Scores, room: RoomId) -> Answer<()> {
    let mut written = None;
    loop {
        let current = score(&table.row(room).await?);
        if written.replace(current) == Some(current) {
            return Ok(());
        }
        scores.set(vec![current]).await.map_err(unavailable)?;
    }
}

pub(crate) async fn page(
    table: &Table,
    scores: &Scores,
    offset: u32,
    size: u32,
) -> Answer<Vec<Listing>> {
    let ids = scores.highest(offset as usize, size as usize).await.map_err(unavailable)?;
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT * FROM {{table}} WHERE id IN ({})", vec!["?"; ids.len()].join(", "));
    let mut listings = table.select(&sql, ids.iter().map(|&id| id.into()).collect()).await?;
    // A row may have changed since the range was read, and the page must agree with its own rows.
    listings.sort_by_key(|listing| (listing.status, Reverse((listing.last_post, listing.id))));
    Ok(listings)
}
