//! What the generated history holds for a user, for a storm to check badges against.

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use super::access::no_user;
use super::db::Queries;
use super::user::User;
use super::{Answer, Shared};

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/seeded", get(show))
}

/// The generator wrote the reply, so neither the design under test nor a later post can change it.
async fn show(State(chat): State<Shared>, User(user): User) -> Answer<impl IntoResponse> {
    let find = move |db: &rusqlite::Connection| {
        let reply: Option<(String,)> =
            db.first("SELECT reply FROM seeded WHERE user = ?", [user])?;
        reply.ok_or_else(|| no_user(user))
    };
    let (reply,) = chat.db.read_directly(find).await?;
    Ok(([(CONTENT_TYPE, "application/json")], reply))
}
