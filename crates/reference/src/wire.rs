//! The distance between a service and its database, which loopback does not have.
//!
//! The delay is on the wire, so it does not keep the database busy, and concurrent queries wait at
//! the same time.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, ensure};

use crate::settings::Settings;

const MAX_DELAY: Duration = Duration::from_secs(10);

type Arrival = Box<dyn FnOnce() + Send>;

/// Delays replies by the round-trip time. It uses its own thread, because tokio's timer is a
/// millisecond late. The default has no delay.
#[derive(Clone, Default)]
pub struct Wire {
    delay: Duration,
    in_flight: Option<mpsc::Sender<(Instant, Arrival)>>,
}

impl Wire {
    pub fn new(delay: Duration) -> io::Result<Self> {
        if delay.is_zero() {
            return Ok(Self::default());
        }
        let (in_flight, arrivals) = mpsc::channel::<(Instant, Arrival)>();
        // Every reply gets the same delay, so the queue is already sorted by due time.
        thread::Builder::new().name("wire".into()).spawn(move || {
            for (due, arrive) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                arrive();
            }
        })?;
        Ok(Self { delay, in_flight: Some(in_flight) })
    }

    /// Calls `arrive` after the delay. Calls keep their order, so `arrive` must not block.
    pub(crate) fn carry(&self, arrive: impl FnOnce() + Send + 'static) {
        match &self.in_flight {
            // The thread takes arrivals for as long as there is a sender.
            Some(in_flight) => _ = in_flight.send((Instant::now() + self.delay, Box::new(arrive))),
            None => arrive(),
        }
    }
}

/// Reads a setting that declares a round-trip time.
pub(crate) fn read_delay(
    settings: &mut Settings,
    key: &'static str,
    default: Duration,
) -> Result<Duration> {
    let delay = settings.duration(key, default)?;
    ensure!(delay <= MAX_DELAY, "the setting `{key}` may be at most {MAX_DELAY:?}");
    Ok(delay)
}
