//! The `friends` service over HTTP.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::Friends;
use super::fixture::{Profile, UserId};
use crate::refusal::Refusal;

#[derive(Default, Serialize)]
struct FriendList {
    friends: Vec<Profile>,
    /// The friends whose shard did not answer.
    missing: Vec<UserId>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum LinkState {
    Up,
    Down,
}

pub(crate) fn router(service: Friends) -> Router {
    Router::new()
        .route("/users/{user}/friends", get(friends))
        .route("/users/{user}/seeded", get(seeded))
        .route("/shards/{shard}/{state}", post(set_link))
        .with_state(Arc::new(service))
}

async fn friends(
    State(service): State<Arc<Friends>>,
    Path(user): Path<UserId>,
) -> Result<Json<FriendList>, Refusal> {
    let ids = friends_of(&service, user)?;
    let fetched = service.fetch(&ids).await.into_iter();
    let mut profiles: HashMap<_, _> = fetched.map(|profile| (profile.id, profile)).collect();
    let mut list = FriendList::default();
    for id in ids {
        match profiles.remove(&id) {
            Some(profile) => list.friends.push(profile),
            None => list.missing.push(id),
        }
    }
    Ok(Json(list))
}

/// The list as the fixture has it, with no shard and no design involved, to check a reply against.
async fn seeded(
    State(service): State<Arc<Friends>>,
    Path(user): Path<UserId>,
) -> Result<Json<FriendList>, Refusal> {
    let friends = friends_of(&service, user)?.into_iter().map(|id| service.population.profile(id));
    Ok(Json(FriendList { friends: friends.collect(), missing: Vec::new() }))
}

fn friends_of(service: &Friends, user: UserId) -> Result<Vec<UserId>, Refusal> {
    let users = service.population.users;
    if !(1..=users).contains(&user) {
        return Err(Refusal::not_found(format!("no user {user}; ids run from 1 to {users}")));
    }
    Ok(service.population.friends_of(user))
}

async fn set_link(
    State(service): State<Arc<Friends>>,
    Path((shard, state)): Path<(usize, LinkState)>,
) -> Result<StatusCode, Refusal> {
    match service.shards.set_up(shard, state == LinkState::Up) {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Refusal::not_found(format!("no shard {shard}; they count from 0"))),
    }
}
