//! The reference services, through their APIs and under their bundled scenarios.
#![cfg(feature = "reference")]

mod chat_api;
mod chat_cluster;
mod chat_room_list;
mod chat_scenarios;
mod chat_search;
mod chat_uploads;
mod friends;
mod parts;
mod scenario;
mod service;
mod sync;
mod sync_model;
mod sync_scenarios;
