//! The reference services, through their APIs and under their bundled scenarios.
#![cfg(feature = "reference")]

mod chat_api;
mod chat_cluster;
mod chat_room_list;
mod chat_scenarios;
mod chat_search;
mod chat_uploads;
mod foreign;
mod friends;
mod parts;
mod scenario;
#[path = "../support/server.rs"]
#[allow(dead_code, reason = "the tests of the CLI use the rest")]
mod server;
mod service;
mod sync;
mod sync_model;
mod sync_scenarios;
