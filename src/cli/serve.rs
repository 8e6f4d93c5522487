use anyhow::Result;

use super::{key_and_value, say, signals};
use crate::engine::limits;
use crate::reference;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = reference::SERVICES.to_vec())]
    service: String,
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// One of the service's settings; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Also stop when stdin closes, as it does when the parent process ends
    #[arg(long)]
    until_stdin_closes: bool,
}

pub fn main(args: Args) -> Result<u8> {
    limits::make_room_for_descriptors(limits::raise_descriptor_limit()?.min(1 << 16) - 1);
    let (closed, on_close) = tokio::sync::oneshot::channel();
    if args.until_stdin_closes {
        // A thread of its own: tokio's stdin would keep the runtime from shutting down.
        std::thread::spawn(move || {
            closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()))
        });
    }
    let shutdown = async move {
        match signals::Signals::catch() {
            Ok(mut signals) => tokio::select! { _ = signals.next() => {}, Ok(_) = on_close => {} },
            Err(_) => drop(on_close.await),
        }
    };
    reference::serve(&args.service, args.port, args.set, say, shutdown)?;
    Ok(0)
}
