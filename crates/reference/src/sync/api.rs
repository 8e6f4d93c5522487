//! The `sync` service over HTTP.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Pipeline;
use super::audit::{self, Audit};
use super::editor::{BadEdit, BulkEdit, Edit};
use super::index::Found;
use super::tables::{Id, Table};
use crate::refusal::Refusal;

type Shared = State<Arc<Pipeline>>;
type Reply<T> = Result<Json<T>, Refusal>;

#[derive(Deserialize)]
struct Search {
    q: String,
}

pub(crate) fn router(pipeline: Pipeline) -> Router {
    Router::new()
        .route("/search", get(search))
        .route("/audit", get(audit))
        .route("/reindex", post(reindex))
        .route("/kill-builder", post(kill_builder))
        .route("/{table}", post(insert).patch(update_many))
        .route("/{table}/{id}", patch(update).delete(delete))
        .with_state(Arc::new(pipeline))
}

/// Runs a call into the pipeline on a separate thread, because all such calls block.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Reply<T> {
    tokio::task::spawn_blocking(call).await?.map(Json).map_err(|error| match error.downcast_ref() {
        Some(BadEdit::NoSuchRow(..)) => Refusal::not_found(error.to_string()),
        Some(_) => Refusal::bad_request(error.to_string()),
        None => error.into(),
    })
}

fn table(name: &str) -> Result<Table, Refusal> {
    let names = Table::CONTENT.map(Table::name);
    let found = Table::CONTENT.into_iter().find(|table| table.name() == name);
    found.ok_or_else(|| Refusal::not_found(crate::unknown("table", name, &names).to_string()))
}

async fn insert(
    State(pipeline): Shared,
    Path(name): Path<String>,
    Json(edit): Json<Edit>,
) -> Reply<Value> {
    let table = table(&name)?;
    blocking(move || Ok(json!({ "id": pipeline.editor.insert(table, &edit)? }))).await
}

async fn update(
    State(pipeline): Shared,
    Path((name, id)): Path<(String, Id)>,
    Json(edit): Json<Edit>,
) -> Reply<Value> {
    let table = table(&name)?;
    blocking(move || pipeline.editor.update(table, id, &edit).map(|()| json!({ "id": id }))).await
}

async fn update_many(
    State(pipeline): Shared,
    Path(name): Path<String>,
    Json(edit): Json<BulkEdit>,
) -> Reply<Value> {
    let table = table(&name)?;
    blocking(move || Ok(json!({ "rows": pipeline.editor.update_many(table, &edit)? }))).await
}

async fn delete(State(pipeline): Shared, Path((name, id)): Path<(String, Id)>) -> Reply<Value> {
    let table = table(&name)?;
    blocking(move || pipeline.editor.delete(table, id).map(|()| json!({ "id": id }))).await
}

async fn search(State(pipeline): Shared, Query(search): Query<Search>) -> Reply<Found> {
    blocking(move || pipeline.parts.index.search(&search.q)).await
}

/// Waits until the writes made so far have been indexed, then compares the index with the database.
async fn audit(State(pipeline): Shared) -> Reply<Audit> {
    blocking(move || {
        pipeline.design.catch_up()?;
        pipeline.parts.index.refresh()?;
        audit::audit(&mut pipeline.parts.database.connect()?, &pipeline.parts.index)
    })
    .await
}

/// Answers once every document has been built again and is searchable.
async fn reindex(State(pipeline): Shared) -> Reply<Value> {
    blocking(move || {
        pipeline.design.reindex()?;
        pipeline.parts.index.refresh().map(|()| json!({}))
    })
    .await
}

async fn kill_builder(State(pipeline): Shared) -> StatusCode {
    pipeline.parts.threads.kill_a_builder();
    StatusCode::ACCEPTED
}
