//! An ordinary Goose test. Only its `main` is chatstorm's.
//!
//! ```sh
//! cargo run --release --example http_only -- run shop --target http://127.0.0.1:8080
//! ```

use chatstorm::goose::prelude::*;

async fn front_page(user: &mut GooseUser) -> TransactionResult {
    user.get_named("/", "front").await?;
    Ok(())
}

async fn item(user: &mut GooseUser) -> TransactionResult {
    let mut reply = user.get_named("/item", "item").await?;
    if reply.request.status_code == 404 {
        // Sold out is a fair answer.
        return user.set_success(&mut reply.request);
    }
    if reply.response?.text().await?.is_empty() {
        return user.set_failure("the page is empty", &mut reply.request, None, None);
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    let browse = scenario!("Browse")
        .register_transaction(transaction!(front_page))
        .register_transaction(transaction!(item));
    let test =
        Test::new("shop").register_scenario(browse).latency("item").gate("item.p99 < 2s").inspect(
            |metrics| {
                for (name, requests) in &metrics.requests {
                    eprintln!(
                        "Goose counted {name}: {} good, {} failed",
                        requests.success_count, requests.fail_count
                    );
                }
            },
        );
    chatstorm::cli::main_with(test)
}
