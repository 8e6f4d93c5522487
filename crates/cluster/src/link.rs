//! Sends and receives messages through Redis. Dedicated threads read, write, send heartbeats and
//! query Redis' clock, so that a busy process is not taken for a dead one.

use std::io::Write;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use redis::{Connection, RedisResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::broker::{Broker, Topic};
use super::clock::{Estimate, Estimator, Exchange};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const HEARTBEAT: Duration = Duration::from_millis(500);
/// The limits on the clock queries at each heartbeat: their number, and their total time. Outgoing
/// messages wait while they run.
const EXCHANGES: (usize, Duration) = (8, Duration::from_millis(5));

pub(crate) enum Event<Message> {
    Message(Message),
    Clock(Estimate),
}

enum Command {
    Heartbeat,
    Publish(Topic, Vec<u8>),
    /// Asks for a fresh clock estimate, which is sent once all earlier messages have been
    /// published.
    Flush(oneshot::Sender<Estimate>),
}

pub(crate) struct Link<Message> {
    pub sender: Sender,
    events: UnboundedReceiver<Result<Event<Message>>>,
}

#[derive(Clone)]
pub(crate) struct Sender(mpsc::Sender<Command>);

/// Encodes a message after a line with chatstorm's version, so that any other version can report
/// the mismatch.
pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    writeln!(bytes, "{VERSION}").expect("it is memory");
    rmp_serde::encode::write(&mut bytes, message).expect("messages are plain data");
    bytes
}

pub(crate) fn decode<Message: DeserializeOwned>(bytes: &[u8]) -> Result<Message> {
    let (version, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).unwrap_or(0));
    let message = rest.get(1..).filter(|_| version == VERSION.as_bytes());
    message.and_then(|message| rmp_serde::from_slice(message).ok()).ok_or_else(|| {
        let theirs = String::from_utf8_lossy(&version[..version.len().min(20)]);
        anyhow!("this is chatstorm {VERSION}, and it cannot read a message from version {theirs}; run the same build everywhere")
    })
}

impl Sender {
    /// Queues a message. If publishing fails, the link's next event is the error.
    pub(crate) fn send(&self, topic: Topic, message: &impl Serialize) {
        let _ = self.0.send(Command::Publish(topic, encode(message)));
    }

    /// Waits until every queued message has reached Redis, and returns a fresh clock estimate. None
    /// if the link has failed.
    pub(crate) async fn flush(&self) -> Option<Estimate> {
        let (done, flushed) = oneshot::channel();
        self.0.send(Command::Flush(done)).ok()?;
        flushed.await.ok()
    }
}

impl<Message: DeserializeOwned + Send + 'static> Link<Message> {
    /// Subscribes to the topic `ours`, and publishes `heartbeat` on its topic until the process
    /// ends.
    pub(crate) async fn open(
        broker: &Broker,
        ours: Topic,
        heartbeat: (Topic, &impl Serialize),
    ) -> Result<Self> {
        let (events_in, events) = unbounded_channel();
        let (subscribed, has_subscribed) = oneshot::channel();
        spawn(broker, events_in.clone(), move |broker, redis, events| {
            let mut subscriber = redis.as_pubsub();
            subscriber.subscribe(broker.channel(ours))?;
            subscriber.set_read_timeout(None)?;
            let _ = subscribed.send(());
            while events
                .send(decode(subscriber.get_message()?.get_payload_bytes()).map(Event::Message))
                .is_ok()
            {}
            Ok(())
        })?;
        // If subscribing failed, the first event is the error.
        let _ = has_subscribed.await;

        let ((sender, commands), heartbeat) = (mpsc::channel(), (heartbeat.0, encode(heartbeat.1)));
        spawn(broker, events_in, move |broker, redis, events| {
            write(broker, redis, &commands, &heartbeat, events)
        })?;
        let heart = sender.clone();
        std::thread::Builder::new().name("beat".to_owned()).spawn(move || {
            while heart.send(Command::Heartbeat).is_ok() {
                std::thread::sleep(HEARTBEAT);
            }
        })?;
        Ok(Self { sender: Sender(sender), events })
    }

    /// The next event, or None if the deadline has passed and no event is waiting.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Option<Event<Message>>> {
        match tokio::time::timeout_at(deadline.into(), self.events.recv()).await {
            Ok(event) => {
                event.unwrap_or_else(|| Err(anyhow!("the link to Redis has failed"))).map(Some)
            }
            Err(_) => self.events.try_recv().ok().transpose(),
        }
    }
}

type Events<Message> = UnboundedSender<Result<Event<Message>>>;

fn spawn<Message: Send + 'static>(
    broker: &Broker,
    events: Events<Message>,
    work: impl FnOnce(&Broker, &mut Connection, &Events<Message>) -> RedisResult<()> + Send + 'static,
) -> std::io::Result<()> {
    let broker = broker.clone();
    let thread = std::thread::Builder::new().name("redis".to_owned()).spawn(move || {
        if let Err(error) =
            broker.connect().and_then(|mut redis| work(&broker, &mut redis, &events))
        {
            let _ = events.send(Err(anyhow!(broker.explain(&error))));
        }
    });
    thread.map(drop)
}

fn write<Message>(
    broker: &Broker,
    redis: &mut Connection,
    commands: &mpsc::Receiver<Command>,
    heartbeat: &(Topic, Vec<u8>),
    events: &Events<Message>,
) -> RedisResult<()> {
    let mut estimator = Estimator::new(Instant::now());
    while let Ok(first) = commands.recv() {
        // Publish everything queued in one pipeline. With a distant Redis, a round trip for each
        // message would fall behind.
        let (mut all, mut flushes, mut is_heartbeat) = (redis::pipe(), Vec::new(), false);
        for command in [first].into_iter().chain(commands.try_iter()) {
            match command {
                Command::Publish(topic, bytes) => _ = all.publish(broker.channel(topic), bytes),
                Command::Flush(done) => flushes.push(done),
                Command::Heartbeat => is_heartbeat = true,
            }
        }
        if is_heartbeat {
            all.publish(broker.channel(heartbeat.0), &heartbeat.1);
        }
        if !all.is_empty() {
            all.exec(redis)?;
        }
        if is_heartbeat || !flushes.is_empty() {
            let estimate = estimator.add(&ask_time(redis)?, HEARTBEAT);
            flushes.into_iter().for_each(|done| _ = done.send(estimate));
            let _ = events.send(Ok(Event::Clock(estimate)));
        }
    }
    Ok(())
}

fn ask_time(redis: &mut Connection) -> RedisResult<Vec<Exchange>> {
    let (began, mut exchanges) = (Instant::now(), Vec::new());
    while exchanges.is_empty() || exchanges.len() < EXCHANGES.0 && began.elapsed() < EXCHANGES.1 {
        let asked = Instant::now();
        let (seconds, micros): (i64, i64) = redis::cmd("TIME").query(redis)?;
        exchanges.push(Exchange(asked, seconds * 1_000_000 + micros, Instant::now()));
    }
    Ok(exchanges)
}
