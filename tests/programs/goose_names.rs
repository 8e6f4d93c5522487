//! A Goose test for `tests/cli/planted.rs`, with secrets in its paths and awkward names.

use chatstorm::goose::prelude::*;

async fn paths(user: &mut GooseUser) -> TransactionResult {
    for path in ["/inbox/PLANTone", "/reset/PLANT?x=PLANT", "inbox/PLANT two", "/listed"] {
        user.get(path).await?;
    }
    user.get_named("/a", "connect").await?;
    user.get_named("/b", "delivery").await?;
    Ok(())
}

async fn quote_a_reply(user: &mut GooseUser) -> TransactionResult {
    let builder = user.get_request_builder(&GooseMethod::Get, "/c")?.header("X-Api-Key", "PLANT");
    let request = GooseRequest::builder().name("quoted").set_request_builder(builder).build();
    let mut reply = user.request(request).await?;
    let text = reply.response?.text().await?;
    user.set_failure(&text, &mut reply.request, None, None)
}

async fn misread_a_reply(user: &mut GooseUser) -> TransactionResult {
    user.get_named("/inbox/PLANT", "connect").await?.response?.json::<u8>().await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    let visit = scenario!("Visit")
        .register_transaction(transaction!(paths))
        .register_transaction(transaction!(quote_a_reply))
        .register_transaction(transaction!(misread_a_reply));
    chatstorm::cli::main_with(Test::new("names").register_scenario(visit).latency("/listed"))
}
