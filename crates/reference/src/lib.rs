//! The services that the bundled scenarios run against. Each holds competing designs of the same
//! features, chosen by its settings, and is reached by URL like anyone's server.

pub mod chat;
pub mod child;
pub mod fixture;
pub mod friends;
pub mod host;
mod mariadb;
pub mod metrics;
pub mod refusal;
pub mod settings;
pub mod sync;
pub mod wire;

use anyhow::{Result, anyhow};

use host::Host;
use settings::Settings;

pub const SERVICES: &[&str] = &["chat", "friends", "sync"];

/// A service whose settings have been read, but which has not been started.
trait Service {
    /// Builds a runtime and serves until the host shuts down, leaving no file or child behind.
    fn run(self: Box<Self>, host: Host) -> Result<()>;
}

fn configure(service: &str, given: &[(String, String)]) -> Result<Box<dyn Service>> {
    let mut settings = Settings::new(given);
    let configured: Box<dyn Service> = match service {
        "chat" => Box::new(chat::Config::read(&mut settings)?),
        "friends" => Box::new(friends::Config::read(&mut settings)?),
        "sync" => Box::new(sync::Config::read(&mut settings)?),
        _ => return Err(unknown("service", service, SERVICES)),
    };
    settings.finish()?;
    Ok(configured)
}

/// Validates a service's name and settings, and starts nothing.
pub fn check(service: &str, settings: &[(String, String)]) -> Result<()> {
    configure(service, settings).map(drop)
}

/// Runs a service on 127.0.0.1 and blocks until `shutdown` resolves. Port 0 picks a free one.
/// `ready` gets the URL once it takes traffic.
pub fn serve(
    service: &str,
    port: u16,
    settings: Vec<(String, String)>,
    ready: impl FnOnce(&str),
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    let host = Host { port, ready: Box::new(ready), shutdown: Box::pin(shutdown) };
    configure(service, &settings)?.run(host)
}

fn unknown(kind: &str, word: &str, known: &[&str]) -> anyhow::Error {
    match chatstorm_support::suggest::nearest(word, known.iter().copied()) {
        Some(nearest) => anyhow!("unknown {kind} `{word}`; did you mean `{nearest}`?"),
        None => anyhow!("unknown {kind} `{word}`; choose from {}", known.join(", ")),
    }
}
