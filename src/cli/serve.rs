//! `chatstorm serve`: runs a reference service by itself.

use anyhow::Result;

use super::{key_and_value, say, signals};
use chatstorm_engine::limits;
use chatstorm_reference as reference;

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
    let shutdown = async move {
        let mut signals = signals::Signals::catch().ok();
        tokio::select! {
            Some(_) = async { Some(signals.as_mut()?.next().await) } => {}
            () = signals::stdin_closed(), if args.until_stdin_closes => {}
            else => std::future::pending().await,
        }
    };
    let settings = [chatstorm_support::handover::settings_from_parent()?, args.set].concat();
    reference::serve(&args.service, args.port, settings, say, shutdown)?;
    Ok(0)
}
