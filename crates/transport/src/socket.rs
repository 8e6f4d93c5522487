//! A TCP socket that is first driven by tokio. Once a chat connection is open, its socket is moved
//! to the engine's poller, which then says when to read it.

use std::io::{self, Write};
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use mio::event::Event;
use mio::{Interest, Registry, Token};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::kernel_time;

pub enum Socket {
    Waking(TcpStream),
    /// Under the engine's poller. The socket wakes no task, so its owner must retry after each
    /// event.
    Polled(Polled),
    /// The socket was lost because moving it to the poller failed.
    Gone,
}

pub struct Polled {
    tcp: mio::net::TcpStream,
    may_have_bytes: bool,
    /// The peer has closed. No further event will report that, so reading must go on until the end
    /// is reached.
    is_ending: bool,
    /// Nanoseconds since the Unix epoch, or 0 where the kernel gave no time.
    received_ns: u64,
}

impl Socket {
    pub(super) fn new(tcp: TcpStream) -> Self {
        // This fails only if the peer has already gone, which the first read will report.
        let _ = tcp.set_nodelay(true);
        Self::Waking(tcp)
    }

    /// Moves the socket from tokio to the poller. It also turns on kernel timestamps, so that a
    /// busy reader's delay is not counted as latency.
    pub fn move_to(&mut self, poller: &Registry, token: Token) -> io::Result<()> {
        let Self::Waking(tcp) = std::mem::replace(self, Self::Gone) else {
            unreachable!("a socket moves once")
        };
        let mut tcp = mio::net::TcpStream::from_std(tcp.into_std()?);
        kernel_time::enable(&tcp);
        poller.register(&mut tcp, token, Interest::READABLE | Interest::WRITABLE)?;
        *self =
            Self::Polled(Polled { tcp, may_have_bytes: false, is_ending: false, received_ns: 0 });
        Ok(())
    }

    #[inline]
    pub fn take_note(&mut self, event: &Event) {
        if let Self::Polled(socket) = self {
            socket.is_ending |= event.is_read_closed() || event.is_error();
            socket.may_have_bytes |= event.is_readable() || socket.is_ending;
        }
    }

    /// How long ago the last bytes that were read reached this machine, as far as is known.
    #[inline]
    pub fn age_of_last_read(&self) -> Duration {
        match self {
            Self::Polled(Polled { received_ns: ns @ 1.., .. }) => {
                (SystemTime::UNIX_EPOCH + Duration::from_nanos(*ns)).elapsed().unwrap_or_default()
            }
            _ => Duration::ZERO,
        }
    }
}

impl Polled {
    #[inline]
    fn read(&mut self, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if !self.may_have_bytes {
            return Poll::Pending;
        }
        let room = buffer.initialize_unfilled();
        let Poll::Ready(read) = pending_if_blocked(kernel_time::receive(&self.tcp, room)) else {
            self.may_have_bytes = false;
            return Poll::Pending;
        };
        let (length, received_ns) = read?;
        // A read that does not fill the buffer has emptied the socket. Remembering that saves a
        // second system call for each frame.
        self.may_have_bytes = self.is_ending || !(1..room.len()).contains(&length);
        self.received_ns = received_ns;
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

#[inline]
fn pending_if_blocked<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}

fn gone<T>() -> Poll<io::Result<T>> {
    Poll::Ready(Err(io::ErrorKind::NotConnected.into()))
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Waking(tcp) => Pin::new(tcp).poll_read(cx, buffer),
            Self::Polled(socket) => socket.read(buffer),
            Self::Gone => gone(),
        }
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Waking(tcp) => Pin::new(tcp).poll_write(cx, bytes),
            Self::Polled(socket) => pending_if_blocked(socket.tcp.write(bytes)),
            Self::Gone => gone(),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Waking(tcp) => Pin::new(tcp).poll_shutdown(cx),
            Self::Polled(socket) => Poll::Ready(socket.tcp.shutdown(Shutdown::Write)),
            Self::Gone => gone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn read(socket: &mut Socket) -> Poll<Vec<u8>> {
        let mut space = [0; 16];
        let mut buffer = ReadBuf::new(&mut space);
        let read = Pin::new(socket).poll_read(&mut Context::from_waker(Waker::noop()), &mut buffer);
        read.map(|outcome| outcome.map(|()| buffer.filled().to_vec()).unwrap())
    }

    #[tokio::test]
    async fn an_end_that_comes_in_one_event_with_the_last_bytes_is_read_too() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let tcp = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        listener.accept().unwrap().0.write_all(b"bye").unwrap();
        let (mut socket, mut poller) = (Socket::new(tcp), mio::Poll::new().unwrap());
        socket.move_to(poller.registry(), Token(0)).unwrap();
        assert_eq!(read(&mut socket), Poll::Pending);

        let mut events = mio::Events::with_capacity(4);
        while !events.iter().any(Event::is_read_closed) {
            poller.poll(&mut events, Some(Duration::from_secs(60))).unwrap();
            assert!(!events.is_empty());
            events.iter().for_each(|event| socket.take_note(event));
        }
        assert_eq!(read(&mut socket), Poll::Ready(b"bye".to_vec()));
        assert_eq!(read(&mut socket), Poll::Ready(Vec::new()));
    }
}
