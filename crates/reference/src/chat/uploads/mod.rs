//! Files, which pass through the service to an object store. Whoever has the URL may read one, and
//! only its owner deletes it.

mod buffered;
mod streamed;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use percent_encoding::percent_decode_str;
use rusqlite::Connection;
use serde_json::{Value, json};
use url::Url;

use super::access::require_user;
use super::db::Queries;
use super::user::User;
use super::{Answer, Shared, UserId};
use crate::refusal::Refusal;

#[derive(Clone, Copy)]
pub(crate) enum Design {
    Streamed,
    Buffered,
}

pub(crate) const DESIGNS: &[(&str, Design)] =
    &[("streamed", Design::Streamed), ("buffered", Design::Buffered)];

type Chunks<'a> = BoxStream<'a, Answer<Bytes>>;

/// Opens the store for this run's files: a prefix in the bucket at `s3`, or else a part of
/// `folder`.
pub(crate) fn open_store(
    s3: Option<&Url>,
    folder: &std::path::Path,
    namespace: &str,
) -> Result<Arc<dyn ObjectStore>> {
    let Some(url) = s3 else {
        return Ok(Arc::new(PrefixStore::new(LocalFileSystem::new_with_prefix(folder)?, "files")));
    };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let region = url.query_pairs().find(|(key, _)| key == "region");
    // The credentials are always given, so the library never asks a cloud's metadata service.
    let bucket = AmazonS3Builder::new()
        .with_endpoint(url.origin().ascii_serialization())
        .with_allow_http(true)
        .with_region(region.map_or("us-east-1".into(), |(_, region)| region))
        .with_bucket_name(url.path().trim_matches('/'))
        .with_access_key_id(decode(url.username()))
        .with_secret_access_key(decode(url.password().unwrap_or_default()))
        .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() })
        .build()?;
    Ok(Arc::new(PrefixStore::new(bucket, namespace)))
}

pub(crate) async fn probe(store: &dyn ObjectStore) -> Result<()> {
    let written = store.put(&"probe".into(), "probe".into()).await;
    written.map(drop).context("cannot write to the object store; check `s3` and its bucket")
}

pub(crate) async fn clear(store: &dyn ObjectStore) -> Result<()> {
    let keys = store.list(None).map_ok(|object| object.location).boxed();
    let deleted = store.delete_stream(keys).try_for_each(async |_| Ok(())).await;
    deleted.context("cannot delete the run's files from the object store")
}

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/files", post(upload)).route("/files/{key}", get(download).delete(delete))
}

async fn upload(State(chat): State<Shared>, User(user): User, body: Body) -> Answer<Json<Value>> {
    chat.db.read(move |db| require_user(db, user)).await?;
    let key = format!("{:032x}", rand::random::<u128>());
    let (mut size, limit) = (0, chat.config.max_upload);
    let chunks = body.into_data_stream().map(|chunk| {
        let chunk =
            chunk.map_err(|why| Refusal::bad_request(format!("upload broke off: {why}")))?;
        size += chunk.len() as u64;
        if size > limit {
            let reason = format!("a file has at most {limit} bytes; raise `max_upload`");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
        }
        Ok(chunk)
    });
    let (store, location) = (chat.files.clone(), key.as_str().into());
    match chat.config.uploads {
        Design::Buffered => buffered::store(store, location, chunks.boxed()).await?,
        Design::Streamed => streamed::store(store, location, chunks.boxed()).await?,
    }
    let url = format!("/files/{key}");
    chat.db.write(move |db| Ok(db.run("INSERT INTO files VALUES (?, ?)", (key, user))?)).await?;
    chat.counters.uploaded_bytes.inc_by(size);
    Ok(Json(json!({ "url": url, "size": size })))
}

fn owner(db: &Connection, key: &str) -> Answer<UserId> {
    let owner = db.first("SELECT owner FROM files WHERE key = ?", [key])?;
    owner.map(|(owner,)| owner).ok_or_else(|| Refusal::not_found("no such file"))
}

async fn download(
    State(chat): State<Shared>,
    Path(key): Path<String>,
) -> Answer<impl IntoResponse> {
    let location = key.as_str().into();
    chat.db.read(move |db| owner(db, &key)).await?;
    let file = chat.files.get(&location).await?;
    // These headers stop a browser from treating an uploaded file as a page of this site.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CONTENT_LENGTH, file.meta.size.to_string()),
    ];
    Ok((headers, Body::from_stream(file.into_stream())))
}

async fn delete(
    State(chat): State<Shared>,
    User(user): User,
    Path(key): Path<String>,
) -> Answer<StatusCode> {
    let location = key.as_str().into();
    let forget = move |db: &Connection| {
        if owner(db, &key)? != user {
            return Err(Refusal::forbidden("only its owner deletes a file"));
        }
        Ok(db.run("DELETE FROM files WHERE key = ?", [key])?)
    };
    chat.db.write(forget).await?;
    chat.files.delete(&location).await?;
    Ok(StatusCode::NO_CONTENT)
}
