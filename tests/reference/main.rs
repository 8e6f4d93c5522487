//! The reference services, through their APIs and under their bundled scenarios.
#![cfg(feature = "reference")]

mod chat_room_list;
pub mod parts;
