//! The `buffered` design: reads the whole file and then stores it, so memory grows with the size of
//! every upload in flight.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::{Answer, Chunks};

pub(crate) async fn store(
    store: Arc<dyn ObjectStore>,
    location: Path,
    mut chunks: Chunks<'_>,
) -> Answer<()> {
    let mut file = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        file.extend_from_slice(&chunk);
    }
    store.put(&location, file.into()).await?;
    Ok(())
}
