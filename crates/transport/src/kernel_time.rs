//! Reads from a socket, together with the time at which the kernel received the bytes. Only Linux
//! provides that time.

pub(crate) use self::system::{enable, receive};

#[cfg(target_os = "linux")]
mod system {
    use std::io::{self, IoSliceMut};
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::net::UnixDatagram;
    use std::sync::LazyLock;
    use std::time::{Duration, SystemTime};

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};

    /// The offset of this process's wall clock from the kernel's. It is not zero under `faketime`.
    static SKEW_NS: LazyLock<i64> = LazyLock::new(|| measure_skew().unwrap_or(0));

    /// Turns on receive timestamps. If the kernel refuses, reads simply have no time.
    pub(crate) fn enable(socket: &impl AsFd) {
        LazyLock::force(&SKEW_NS);
        let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &true);
    }

    /// Returns how many bytes were read, and when the last of them arrived, in nanoseconds since
    /// the Unix epoch or 0 if unknown.
    #[inline]
    pub(crate) fn receive(socket: &impl AsRawFd, into: &mut [u8]) -> io::Result<(usize, u64)> {
        let (length, kernel_ns) = receive_raw(socket, into)?;
        Ok((length, kernel_ns.map_or(0, |ns| ns.saturating_add_signed(*SKEW_NS))))
    }

    #[inline]
    fn receive_raw(socket: &impl AsRawFd, into: &mut [u8]) -> io::Result<(usize, Option<u64>)> {
        #[repr(align(8))]
        struct Control([u8; 32]);
        let (mut parts, mut control) = ([IoSliceMut::new(into)], Control([0; 32]));
        let message =
            recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control.0), MsgFlags::empty())?;
        let received_ns = match message.cmsgs().ok().and_then(|mut all| all.next()) {
            Some(ControlMessageOwned::ScmTimestampns(time)) => {
                Some(Duration::from(time).as_nanos() as u64)
            }
            _ => None,
        };
        Ok((message.bytes, received_ns))
    }

    /// Measures the offset by having the kernel timestamp a datagram between two readings of our
    /// own clock.
    fn measure_skew() -> Option<i64> {
        let now_ns = || Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos() as i64);
        let (near, far) = UnixDatagram::pair().ok()?;
        setsockopt(&far, sockopt::ReceiveTimestampns, &true).ok()?;
        let (before_ns, _, after_ns) = (now_ns()?, near.send(&[0]).ok()?, now_ns()?);
        let kernel_ns = receive_raw(&far, &mut [0]).ok()?.1? as i64;
        (!(before_ns..=after_ns).contains(&kernel_ns))
            .then(|| before_ns.midpoint(after_ns) - kernel_ns)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io::{self, Read};

    use mio::net::TcpStream;

    pub fn enable(_: &TcpStream) {}

    pub fn receive(mut tcp: &TcpStream, into: &mut [u8]) -> io::Result<(usize, u64)> {
        Ok((tcp.read(into)?, 0))
    }
}
