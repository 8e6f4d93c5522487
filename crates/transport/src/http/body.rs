//! The body of an HTTP request.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, Take};

const CHUNK_BYTES: usize = 64 << 10;

type Chunks = Pin<Box<dyn Stream<Item = io::Result<Frame<Bytes>>> + Send>>;
pub(super) type Wire = Either<Full<Bytes>, StreamBody<Chunks>>;

pub struct Body {
    source: Source,
    pub length: u64,
}

enum Source {
    Bytes(Bytes),
    File(PathBuf),
    Random(SmallRng),
}

impl Body {
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { length: bytes.len() as u64, source: Source::Bytes(bytes) }
    }

    /// The body's bytes, or nothing if the body is streamed.
    pub fn in_memory(&self) -> Bytes {
        match &self.source {
            Source::Bytes(bytes) => bytes.clone(),
            Source::File(_) | Source::Random(_) => Bytes::new(),
        }
    }

    /// Opens the file once now, so that an unreadable file is not reported as the server's fault.
    pub async fn file(path: &Path) -> io::Result<Self> {
        let length = File::open(path).await?.metadata().await?.len();
        Ok(Self { length, source: Source::File(path.into()) })
    }

    /// A body of random bytes, which neither compress nor repeat. They are generated as they are
    /// sent.
    pub fn random(length: u64, random: SmallRng) -> Self {
        Self { length, source: Source::Random(random) }
    }

    /// The body for hyper to send. Every call gives the same bytes, because a request may have to
    /// be sent again.
    pub(super) fn wire(&self) -> Wire {
        let length = self.length;
        let chunks: Chunks = match &self.source {
            Source::Bytes(bytes) => return Either::Left(Full::new(bytes.clone())),
            Source::File(path) => {
                let opened = stream::once(File::open(path.clone()));
                Box::pin(opened.map_ok(move |file| read_chunks(file.take(length))).try_flatten())
            }
            Source::Random(random) => {
                let mut random = random.clone();
                Box::pin(stream::iter((0..length).step_by(CHUNK_BYTES)).map(move |sent| {
                    let mut chunk = vec![0; (length - sent).min(CHUNK_BYTES as u64) as usize];
                    random.fill(&mut chunk[..]);
                    Ok(Frame::data(chunk.into()))
                }))
            }
        };
        Either::Right(StreamBody::new(chunks))
    }
}

fn read_chunks(file: Take<File>) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    stream::try_unfold(file, async |mut file| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        Ok((file.read_buf(&mut chunk).await? > 0).then(|| (Frame::data(chunk.into()), file)))
    })
}
