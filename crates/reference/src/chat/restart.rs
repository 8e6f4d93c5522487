//! What a restart of the server does to its clients: every WebSocket drops with no goodbye.
//!
//! All that a node holds about a user belongs to a connection, and goes with it.

use std::sync::Mutex;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use tokio::sync::watch;

use super::Shared;

pub(crate) const PATH: &str = "/admin/restart";

/// Tells the connections of this process about the next restart.
#[derive(Default)]
pub(crate) struct Restarts(Mutex<watch::Sender<()>>);

impl Restarts {
    /// Resolves at the next restart, which in turn waits until this future is dropped.
    pub(crate) fn next(&self) -> impl Future<Output = ()> + use<> {
        let mut restart = self.0.lock().unwrap().subscribe();
        async move { _ = restart.changed().await }
    }

    async fn restart(&self) {
        // Clients that come back at once subscribe to the new sender, and are not waited for.
        let connections = std::mem::take(&mut *self.0.lock().unwrap());
        connections.send_replace(());
        connections.closed().await;
    }
}

/// Restarts the nodes of this process.
pub(crate) fn router(chat: &Shared) -> Router {
    let restart = async |State(chat): State<Shared>| {
        chat.restarts.restart().await;
        StatusCode::NO_CONTENT
    };
    Router::new().route(PATH, post(restart)).with_state(chat.clone())
}
