//! A node: one event loop, with its own connections.

use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::hub::Hub;
use super::{Answer, Shared};
use super::{
    feed, likes, messages, polls, restart, room_list, rooms, search, seeded, socket, unread,
    uploads,
};
use crate::host::{self, Host};
use crate::metrics::{self, LoopLag};

pub(crate) fn event_loop() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Starts a node on the current event loop, and returns its API.
pub(crate) fn start(chat: &Shared, lag: &LoopLag) -> Router {
    let hub = Arc::new(Mutex::new(Hub::default()));
    tokio::spawn(feed::follow(chat.clone(), hub.clone()));
    lag.watch();
    Router::new()
        .merge(rooms::routes())
        .merge(messages::routes())
        .merge(polls::routes())
        .merge(likes::routes())
        .merge(unread::routes())
        .merge(seeded::routes())
        .merge(room_list::routes())
        .merge(search::routes())
        .merge(uploads::routes())
        .layer(from_fn(finish_writes))
        .with_state(chat.clone())
        .route("/ws", get(socket::connect).with_state((chat.clone(), hub)))
}

/// The routes that concern the whole process: its metrics, and restarting its nodes.
pub(crate) fn controls(chat: &Shared, mut registry: Registry, lag: &LoopLag) -> Router {
    chat.counters.register(&chat.db, &mut registry);
    metrics::router(registry, lag.clone()).merge(restart::router(chat))
}

/// Runs a writing request in its own task. Otherwise a client that hangs up could cancel a change
/// after it is in the database but before it is on the backplane.
async fn finish_writes(request: Request, next: Next) -> Answer<Response> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    Ok(tokio::spawn(next.run(request)).await?)
}

/// Serves the first node on the current event loop, and each of the others on a thread.
pub(crate) async fn serve_as_threads(chat: &Shared, host: Host<'_>) -> Result<()> {
    let lag = LoopLag::default();
    let controls = controls(chat, Registry::default(), &lag);
    let first = start(chat, &lag).merge(controls.clone());
    if chat.config.nodes == 1 {
        return host.serve(first).await;
    }
    let listener = host::listen(host::bind_first_shared(host.port)?)?;
    let address = listener.local_addr()?;
    let mut others = Vec::new();
    for _ in 1..chat.config.nodes {
        let listener = host::listen(host::bind_shared(address.port())?)?.into_std()?;
        let (chat, lag, controls) = (chat.clone(), lag.clone(), controls.clone());
        let (stop, stopped) = oneshot::channel::<()>();
        let node = async move {
            let api = start(&chat, &lag).merge(controls);
            tokio::select! {
                outcome = host::accept(TcpListener::from_std(listener)?, api) => outcome,
                _ = stopped => Ok(()),
            }
        };
        others.push((stop, thread::spawn(move || event_loop()?.block_on(node))));
    }
    host.announce(address, host::accept(listener, first)).await?;
    others.into_iter().try_for_each(|(stop, thread)| {
        drop(stop);
        thread.join().expect("a node panicked")
    })
}
