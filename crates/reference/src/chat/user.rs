//! Identifies the user of a request. The service listens only on loopback, so it trusts the
//! `X-User` header.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::{Answer, UserId};
use crate::refusal::Refusal;

pub(crate) struct User(pub UserId);

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Answer<Self> {
        let id = request.headers.get("x-user").and_then(|id| id.to_str().ok()?.parse().ok());
        let reason = "say who you are with the header `X-User: ID`, where ids count from 0";
        id.map(Self).ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, reason))
    }
}
