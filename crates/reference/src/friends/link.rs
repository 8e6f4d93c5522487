//! Simulates the network between the service and one shard, with a TCP relay that delays replies.
//!
//! The delay happens in the relay, so it does not keep the shard busy, and concurrent queries wait
//! at the same time.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc as blocking;
use std::thread;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

/// Delays bytes by the round-trip time. It uses its own thread, because tokio's timer is a
/// millisecond late.
#[derive(Clone)]
pub(crate) struct Wire {
    delay: Duration,
    in_flight: blocking::Sender<(Instant, Bytes, mpsc::UnboundedSender<Bytes>)>,
}

impl Wire {
    pub(crate) fn new(delay: Duration) -> io::Result<Self> {
        let (in_flight, arrivals) = blocking::channel();
        let wire = Self { delay, in_flight };
        // All bytes get the same delay, so the queue is already sorted by due time.
        thread::Builder::new().name("wire".into()).spawn(move || {
            for (due, bytes, far_end) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let _ = far_end.send(bytes);
            }
        })?;
        Ok(wire)
    }

    fn carry(&self, bytes: Bytes, far_end: &mpsc::UnboundedSender<Bytes>) {
        // A send fails only if the receiver has gone, and then nobody needs the bytes.
        if self.delay.is_zero() {
            let _ = far_end.send(bytes);
        } else {
            let _ = self.in_flight.send((Instant::now() + self.delay, bytes, far_end.clone()));
        }
    }
}

pub(crate) struct Link {
    /// Connect here to reach the shard.
    pub address: SocketAddr,
    up: watch::Sender<bool>,
}

impl Link {
    pub(crate) async fn to(shard: SocketAddr, wire: Wire) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (up, state) = watch::channel(true);
        let link = Self { address: listener.local_addr()?, up };
        tokio::spawn(accept_each(listener, move |client| {
            let (wire, mut state) = (wire.clone(), state.clone());
            async move {
                tokio::select! {
                    biased;
                    _ = state.wait_for(|up| !up) => Ok(()),
                    ended = relay(client, shard, wire) => ended,
                }
            }
        }));
        Ok(link)
    }

    /// Brings the link up or down. While it is down, open connections are cut and new ones are
    /// closed at once.
    pub(crate) fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }
}

/// Serves each connection in its own task. If a task fails, the client sees its connection close.
pub(crate) async fn accept_each<F>(mut listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    loop {
        let (client, _) = axum::serve::Listener::accept(&mut listener).await;
        if client.set_nodelay(true).is_ok() {
            tokio::spawn(serve(client));
        }
    }
}

async fn relay(mut client: TcpStream, shard: SocketAddr, wire: Wire) -> io::Result<()> {
    let mut shard = TcpStream::connect(shard).await?;
    shard.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_shard, mut to_shard)) =
        (client.split(), shard.split());
    let (far_end, mut arrived) = mpsc::unbounded_channel();
    let send = async move {
        let mut buffer = BytesMut::with_capacity(4096);
        while from_shard.read_buf(&mut buffer).await? > 0 {
            wire.carry(buffer.split().freeze(), &far_end);
            buffer.reserve(4096);
        }
        io::Result::Ok(())
    };
    let deliver = async {
        while let Some(bytes) = arrived.recv().await {
            to_client.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::select! {
        asked = tokio::io::copy(&mut from_client, &mut to_shard) => asked.map(drop),
        answered = async { tokio::try_join!(send, deliver) } => answered.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn echo_behind(delay: Duration) -> io::Result<Link> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(accept_each(listener, |mut client| async move {
            let (mut from, mut to) = client.split();
            tokio::io::copy(&mut from, &mut to).await.map(drop)
        }));
        Link::to(address, Wire::new(delay)?).await
    }

    #[tokio::test]
    async fn bytes_come_back_whole_in_order_and_no_sooner_than_the_delay() -> io::Result<()> {
        for delay in [Duration::ZERO, Duration::from_millis(40)] {
            let link = echo_behind(delay).await?;
            let sent: Vec<u8> = (0..20_000).map(|count| (count % 251) as u8).collect();
            let mut client = TcpStream::connect(link.address).await?;
            let began = Instant::now();
            client.write_all(&sent).await?;
            let mut received = vec![0; sent.len()];
            client.read_exact(&mut received).await?;
            assert!(began.elapsed() >= delay);
            assert_eq!(received, sent);
        }
        Ok(())
    }
}
