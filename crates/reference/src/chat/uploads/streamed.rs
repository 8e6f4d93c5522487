//! The `streamed` design: stores the file part by part as it arrives, so memory does not depend on
//! its size.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;

use super::{Answer, Chunks};

/// The smallest part that S3 takes.
const PART: usize = 5 << 20;

pub(crate) async fn store(
    store: Arc<dyn ObjectStore>,
    location: Path,
    mut chunks: Chunks<'_>,
) -> Answer<()> {
    let mut writer = BufWriter::with_capacity(store, location, PART).with_max_concurrency(1);
    loop {
        match chunks.try_next().await {
            Ok(Some(chunk)) => writer.put(chunk).await?,
            Ok(None) => return Ok(writer.shutdown().await?),
            Err(refusal) => {
                writer.abort().await?;
                return Err(refusal);
            }
        }
    }
}
