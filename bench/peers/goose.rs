//! Goose by itself: users request `/item` back to back. It prints how many requests they made.

use goose::prelude::*;

async fn item(user: &mut GooseUser) -> TransactionResult {
    user.get("/item").await?.response?.bytes().await?;
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let attack = GooseAttack::initialize()?
        .register_scenario(scenario!("Items").register_transaction(transaction!(item)));
    let metrics = tokio::runtime::Runtime::new()?.block_on(attack.execute())?;
    let requests: usize = metrics.requests.values().map(|requests| requests.success_count).sum();
    println!("{{\"requests\":{requests}}}");
    Ok(())
}
