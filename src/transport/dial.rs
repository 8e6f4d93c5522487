//! Opening connections: names, TCP and TLS.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::OnceCell;
use tokio_rustls::rustls::pki_types::ServerName;

use super::{Address, Socket, Stream, Tls, io_failure};
use crate::failure::Failure;
use crate::result::ErrorKind;

/// How this machine reaches the server, whatever the scenario.
#[derive(Debug, Default)]
pub struct Network {
    pub tls: Tls,
    /// Local addresses to connect from, in turn. Empty leaves it to the system.
    pub sources: Vec<IpAddr>,
    pub http2: bool,
}

/// How long each part of opening a connection took, where it had that part.
#[derive(Clone, Copy, Default)]
pub struct Phases {
    pub dns: Option<Duration>,
    pub tcp: Duration,
    pub tls: Option<Duration>,
}

/// A host's addresses, looked up once, and which of them last answered.
#[derive(Default)]
struct Host {
    addresses: OnceCell<Vec<SocketAddr>>,
    preferred: Cell<usize>,
    /// Ports run out for each pair of addresses, so each host has its own turn among the sources.
    turn: Cell<usize>,
}

/// One for each worker.
#[derive(Default)]
pub struct Dialer {
    network: Arc<Network>,
    /// Whether HTTP requests go by HTTP/2.
    pub http2: bool,
    hosts: RefCell<FxHashMap<(String, u16), Rc<Host>>>,
    opened: Cell<u64>,
}

impl Dialer {
    pub fn new(network: Arc<Network>) -> Self {
        Self { http2: network.http2, network, ..Self::default() }
    }

    /// TCP connections opened since the last call.
    pub fn take_opened(&self) -> u64 {
        self.opened.take()
    }

    pub async fn dial(&self, address: &Address) -> Result<(Stream, Phases), Failure> {
        self.dial_for(address, false).await
    }

    pub(super) async fn dial_for(
        &self,
        address: &Address,
        http2: bool,
    ) -> Result<(Stream, Phases), Failure> {
        let name = address.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = address.url.port_or_known_default().unwrap_or_default();
        let (tcp, mut phases) = self.connect(name, port).await?;
        let stream = if address.is_secure() {
            let started = Instant::now();
            let secured = Box::pin(self.secure(Socket::new(tcp), name, http2)).await;
            phases.tls = Some(started.elapsed());
            secured.map_err(|error| io_failure(ErrorKind::Tls, address.authority(), &error))?
        } else {
            Stream::Plain(Socket::new(tcp))
        };
        self.opened.update(|opened| opened + 1);
        Ok((stream, phases))
    }

    async fn secure(&self, socket: Socket, name: &str, http2: bool) -> io::Result<Stream> {
        let server = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let secured = self.network.tls.connector(http2).connect(server, socket).await?;
        if http2 && secured.get_ref().1.alpn_protocol().is_none() {
            return Err(io::Error::other("the server does not offer HTTP/2; leave out --http2"));
        }
        Ok(Stream::Tls(Box::new(secured)))
    }

    async fn connect(&self, name: &str, port: u16) -> Result<(TcpStream, Phases), Failure> {
        let host = self.hosts.borrow_mut().entry((name.to_owned(), port)).or_default().clone();
        let started = Instant::now();
        let looks_up = !host.addresses.initialized() && name.parse::<IpAddr>().is_err();
        let look_up = || async { tokio::net::lookup_host((name, port)).await.map(Vec::from_iter) };
        let addresses = Box::pin(host.addresses.get_or_try_init(look_up)).await;
        let addresses = addresses.map_err(|error| io_failure(ErrorKind::Dns, name, &error))?;
        let (dns, started) = (looks_up.then(|| started.elapsed()), Instant::now());

        let (first, mut failure) = (host.preferred.get(), None);
        for index in (first..addresses.len()).chain(0..first) {
            let (to, sources) = (addresses[index], &self.network.sources);
            let fitting = sources.iter().filter(|source| source.is_ipv4() == to.is_ipv4());
            let outcome = match fitting.clone().count() {
                _ if sources.is_empty() => connect_from(None, to).await,
                0 => continue,
                count => {
                    let turn = host.turn.replace(host.turn.get() + 1) % count;
                    connect_from(fitting.clone().nth(turn).copied(), to).await
                }
            };
            match outcome {
                Ok(tcp) => {
                    host.preferred.set(index);
                    return Ok((tcp, Phases { dns, tcp: started.elapsed(), tls: None }));
                }
                // A machine with no IPv6 says this of every IPv6 address: it is not short of ports.
                Err(error)
                    if error.kind() == io::ErrorKind::AddrNotAvailable
                        && to.is_ipv6()
                        && addresses.iter().any(SocketAddr::is_ipv4) => {}
                Err(error) => {
                    failure.get_or_insert(io_failure(ErrorKind::Connect, &to.to_string(), &error));
                }
            }
        }
        let none =
            || format!("{name} has no address that this machine, or its --source, can reach");
        Err(failure.unwrap_or_else(|| Failure::new(ErrorKind::Dns, none())))
    }
}

async fn connect_from(source: Option<IpAddr>, to: SocketAddr) -> io::Result<TcpStream> {
    let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    #[cfg(target_os = "linux")]
    take_odd_ports_too(&socket);
    if let Some(source) = source {
        // Otherwise `bind` picks a port that no connection to anywhere uses, slowly once most are taken.
        #[cfg(target_os = "linux")]
        nix::sys::socket::setsockopt(
            &socket,
            nix::sys::socket::sockopt::IpBindAddressNoPort,
            &true,
        )?;
        socket.bind((source, 0).into())?;
    }
    socket.connect(to).await
}

/// Linux tries every even port before an odd one, so past half of the range each connection stalls
/// its worker for half a millisecond. Since 6.8, a socket that has a range of its own does not.
#[cfg(target_os = "linux")]
fn take_odd_ports_too(socket: &TcpSocket) {
    use std::os::fd::AsRawFd;
    use std::sync::atomic::{AtomicU64, Ordering};

    use nix::libc::{IPPROTO_IP, setsockopt};

    const IP_LOCAL_PORT_RANGE: i32 = 51;
    // Odd ports are what a server on this machine gets when it asks for a free one, so they are
    // left alone until the 14,116 even ones of the usual range may be running out.
    const EVEN_ONLY: u64 = 10_000;
    static DIALED: AtomicU64 = AtomicU64::new(0);
    if DIALED.fetch_add(1, Ordering::Relaxed) < EVEN_ONLY {
        return;
    }
    // From 1 to 65535, which the kernel narrows to the system's.
    let range: u32 = 0xffff_0001;
    // SAFETY: the pointer is to four bytes that outlive the call. An older kernel just refuses.
    unsafe {
        setsockopt(
            socket.as_raw_fd(),
            IPPROTO_IP,
            IP_LOCAL_PORT_RANGE,
            (&raw const range).cast(),
            4,
        )
    };
}
