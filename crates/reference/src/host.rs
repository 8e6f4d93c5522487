//! What a service needs to run: a port on loopback, a callback for when it is ready, and a shutdown
//! signal.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpSocket};

/// The listen backlog, large enough for a reconnect storm. The kernel caps it at `somaxconn`.
const BACKLOG: u32 = 65_535;

pub struct Host<'a> {
    /// 0 picks a free port.
    pub port: u16,
    pub(super) ready: Box<dyn FnOnce(&str) + 'a>,
    pub(super) shutdown: BoxFuture<'static, ()>,
}

impl Host<'_> {
    /// Serves `router` until shutdown. Open connections end when the runtime is dropped.
    pub async fn serve(self, router: Router) -> Result<()> {
        let listener = listen(bind(self.port)?)?;
        self.announce(listener.local_addr()?, accept(listener, router)).await
    }

    /// Reports that the service is ready at `address`, then runs `work` until it ends or shutdown
    /// is signalled.
    pub async fn announce(
        self,
        address: SocketAddr,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        (self.ready)(&format!("http://{address}"));
        tokio::select! {
            outcome = work => outcome,
            () = self.shutdown => Ok(()),
        }
    }
}

/// Binds a port on 127.0.0.1.
pub fn bind(port: u16) -> Result<TcpSocket> {
    bind_socket(TcpSocket::new_v4()?, port)
}

/// Like [`bind_shared`], but fails if the port is in use. Otherwise another program that shares the
/// port would get some of our connections.
pub fn bind_first_shared(port: u16) -> Result<TcpSocket> {
    drop(bind(port)?);
    bind_shared(port)
}

/// Binds a port that other sockets may bind too. Linux spreads connections among those that listen.
pub fn bind_shared(port: u16) -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    bind_socket(socket, port)
}

fn bind_socket(socket: TcpSocket, port: u16) -> Result<TcpSocket> {
    socket.set_reuseaddr(true)?;
    socket
        .bind((Ipv4Addr::LOCALHOST, port).into())
        .with_context(|| format!("cannot take port {port}; choose another, or 0 for any"))?;
    Ok(socket)
}

pub fn listen(socket: TcpSocket) -> Result<TcpListener> {
    socket.listen(BACKLOG).context("cannot listen on the port; choose another, or 0 for any")
}

/// Answers the connections of `listener`, for ever.
pub async fn accept(listener: TcpListener, router: Router) -> Result<()> {
    // Setting the option fails only on a connection that is already gone.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // Given a bare router, axum would rebuild its routes for every connection.
    Ok(axum::serve(listener, router.with_state(()).into_make_service()).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_second_service_cannot_join_the_nodes_of_the_first() {
        let first = listen(bind_first_shared(0).unwrap()).unwrap();
        let port = first.local_addr().unwrap().port();
        assert!(bind_shared(port).is_ok());
        assert!(bind_first_shared(port).is_err());
    }
}
