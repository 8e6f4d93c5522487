//! A connection's bytes, plain or under TLS, and the time at which the kernel received them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

pub struct Socket {
    tcp: TcpStream,
    timestamps: bool,
    /// Nanoseconds since the Unix epoch, or 0 where the kernel gave no time.
    received_ns: u64,
}

impl Socket {
    pub(super) fn new(tcp: TcpStream) -> Self {
        // Failing that, the peer has gone already, and the first read says so.
        let _ = tcp.set_nodelay(true);
        Self { tcp, timestamps: false, received_ns: 0 }
    }
}

pub enum Stream {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

impl Stream {
    #[inline]
    fn socket(&mut self) -> &mut Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.get_mut().0,
        }
    }

    /// Has the kernel time each arrival, so that a busy reader's delay is not counted as latency.
    pub fn time_arrivals(&mut self) {
        let socket = self.socket();
        socket.timestamps = kernel_time::enable(&socket.tcp);
    }

    /// How long ago the last bytes that were read reached this machine, as far as is known.
    #[inline]
    pub fn age_of_last_read(&mut self) -> Duration {
        match self.socket().received_ns {
            0 => Duration::ZERO,
            ns => (SystemTime::UNIX_EPOCH + Duration::from_nanos(ns)).elapsed().unwrap_or_default(),
        }
    }
}

#[cfg(target_os = "linux")]
mod kernel_time {
    use std::io::{self, IoSliceMut};
    use std::os::fd::AsRawFd;

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
    use tokio::net::TcpStream;

    pub fn enable(tcp: &TcpStream) -> bool {
        setsockopt(tcp, sockopt::ReceiveTimestampns, &true).is_ok()
    }

    /// The bytes read, and when the last of them came.
    #[inline]
    pub fn receive(tcp: &TcpStream, into: &mut [u8]) -> io::Result<(usize, u64)> {
        #[repr(align(8))]
        struct Control([u8; 32]);
        let (mut parts, mut control) = ([IoSliceMut::new(into)], Control([0; 32]));
        let message =
            recvmsg::<()>(tcp.as_raw_fd(), &mut parts, Some(&mut control.0), MsgFlags::empty())?;
        let received_ns = match message.cmsgs().ok().and_then(|mut all| all.next()) {
            Some(ControlMessageOwned::ScmTimestampns(time)) => {
                std::time::Duration::from(time).as_nanos() as u64
            }
            _ => 0,
        };
        Ok((message.bytes, received_ns))
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel_time {
    use tokio::net::TcpStream;

    pub fn enable(_: &TcpStream) -> bool {
        false
    }

    pub fn receive(tcp: &TcpStream, into: &mut [u8]) -> std::io::Result<(usize, u64)> {
        Ok((tcp.try_read(into)?, 0))
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Socket { tcp, timestamps, received_ns } = self.get_mut();
        if !*timestamps {
            return Pin::new(tcp).poll_read(cx, buffer);
        }
        loop {
            std::task::ready!(tcp.poll_read_ready(cx))?;
            let (room, mut read) = (buffer.initialize_unfilled(), None);
            let outcome = tcp.try_io(tokio::io::Interest::READABLE, || {
                let (length, _) = *read.insert(kernel_time::receive(tcp, room)?);
                // A short read emptied the socket. Saying so now saves a second call per frame.
                if (1..room.len()).contains(&length) {
                    Err(io::ErrorKind::WouldBlock.into())
                } else {
                    Ok(())
                }
            });
            match (read, outcome) {
                (Some((length, at_ns)), _) => {
                    *received_ns = at_ns;
                    buffer.advance(length);
                    return Poll::Ready(Ok(()));
                }
                (None, Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (None, _) => {}
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}

macro_rules! on_either {
    ($stream:ident.$method:ident($($argument:ident),*)) => {
        match $stream.get_mut() {
            Stream::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Stream::Tls(tls) => Pin::new(&mut **tls).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        on_either!(self.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_either!(self.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either!(self.poll_shutdown(cx))
    }
}
