//! Simulates the network between the service and one shard, with a TCP relay that delays replies.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use crate::wire::Wire;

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
            let (bytes, far_end) = (buffer.split().freeze(), far_end.clone());
            // A send fails only if the receiver has gone, and then nobody needs the bytes.
            wire.carry(move || drop(far_end.send(bytes)));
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
    use std::time::{Duration, Instant};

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
