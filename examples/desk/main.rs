//! A support desk of your own: Goose decides what to do, and chatstorm audits the chat.
//!
//! As a crate, this is `src/main.rs`, with `chatstorm` and `serde_json` as its dependencies.
//!
//! ```sh
//! cargo run --release --example desk -- run desk
//! ```

use chatstorm::goose::prelude::*;
use serde_json::{Value, json};

#[derive(Clone)]
struct Session {
    chat: Chat,
    answered: u64,
}

async fn start_shift(user: &mut GooseUser) -> TransactionResult {
    user.set_session_data(Session { chat: Chat::current(), answered: 0 });
    Ok(())
}

async fn answer_the_latest(user: &mut GooseUser) -> TransactionResult {
    let page: Value = user.get_named("/room-list", "list").await?.response?.json().await?;
    let latest = &page["rooms"][0];
    if latest["status"] != "new" {
        return Ok(());
    }
    let session = user.get_session_data_unchecked_mut::<Session>();
    session.answered += 1;
    let text = format!("You are number {} today.", session.answered);
    session.chat.run("answer", json!({ "room": latest["id"], "text": text })).await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    let agent = scenario!("Agent")
        .register_transaction(transaction!(start_shift).set_on_start())
        .register_transaction(transaction!(answer_the_latest));
    chatstorm::cli::main_with(
        Test::with_yaml("desk", include_str!("desk.yaml")).register_scenario(agent),
    )
}
