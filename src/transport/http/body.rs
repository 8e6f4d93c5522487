//! What a request carries.

use std::io;
use std::pin::Pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::io::AsyncReadExt;

const CHUNK_BYTES: usize = 64 << 10;

type Chunks = Pin<Box<dyn Stream<Item = io::Result<Frame<Bytes>>> + Send>>;
pub(super) type Wire = Either<Full<Bytes>, StreamBody<Chunks>>;

pub struct Body {
    pub(super) wire: Wire,
    pub length: u64,
}

impl Body {
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { length: bytes.len() as u64, wire: Either::Left(Full::new(bytes)) }
    }

    /// Empty for a body that is streamed.
    pub fn in_memory(&self) -> Bytes {
        match &self.wire {
            Either::Left(whole) => whole.clone().into_inner().unwrap_or_default(),
            Either::Right(_) => Bytes::new(),
        }
    }

    pub async fn file(path: &std::path::Path) -> io::Result<Self> {
        let file = tokio::fs::File::open(path).await?;
        let length = file.metadata().await?.len();
        let chunks = stream::try_unfold(file.take(length), async |mut file| {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            Ok((file.read_buf(&mut chunk).await? > 0).then(|| (Frame::data(chunk.into()), file)))
        });
        Ok(Self { length, wire: Either::Right(StreamBody::new(Box::pin(chunks))) })
    }

    /// Bytes that neither compress nor repeat, made as they are sent.
    pub fn random(length: u64, mut random: SmallRng) -> Self {
        let chunks = stream::iter((0..length).step_by(CHUNK_BYTES)).map(move |sent| {
            let mut chunk = vec![0; (length - sent).min(CHUNK_BYTES as u64) as usize];
            random.fill(&mut chunk[..]);
            Ok(Frame::data(chunk.into()))
        });
        Self { length, wire: Either::Right(StreamBody::new(Box::pin(chunks))) }
    }
}
