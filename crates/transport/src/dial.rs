//! Opens connections: DNS, TCP and TLS.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::OnceCell;
use tokio_rustls::rustls::pki_types::ServerName;

use super::hosts::{Endpoint, Endpoints, Share};
use super::{Address, Socket, Stream, Tls, io_failure};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

/// How long to wait for one address before also trying the next, as RFC 8305 recommends.
const HEAD_START: Duration = Duration::from_millis(250);

/// How this machine reaches the server, whatever the scenario.
#[derive(Debug, Default)]
pub struct Network {
    pub tls: Tls,
    /// Local addresses to connect from, in turn. Empty leaves it to the system.
    pub sources: Vec<IpAddr>,
    pub http2: bool,
}

/// How long each phase of opening a connection took. None means that the phase did not happen.
#[derive(Clone, Copy, Default)]
pub struct Phases {
    pub dns: Option<Duration>,
    pub tcp: Duration,
    pub tls: Option<Duration>,
}

/// Whoever a connection is opened for, usually a simulated user.
pub trait Caller {
    fn dialer(&self) -> &Dialer;

    /// A number that decides which of a host's addresses this caller uses.
    fn turn(&self) -> usize;

    /// Sleeps. The caller provides this because the engine's threads use their own timer and not
    /// tokio's.
    fn pause(&self, length: Duration) -> impl Future<Output = ()>;
}

/// A dialer is its own caller for connections that belong to no user.
impl Caller for Dialer {
    fn dialer(&self) -> &Dialer {
        self
    }

    fn turn(&self) -> usize {
        0
    }

    fn pause(&self, length: Duration) -> impl Future<Output = ()> {
        tokio::time::sleep(length)
    }
}

pub struct Dialed {
    pub stream: Stream,
    pub phases: Phases,
    pub(super) share: Share,
}

/// A name's addresses, looked up once.
type Host = OnceCell<Endpoints>;

/// Opens connections and caches DNS lookups. Each of the engine's threads has its own.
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
        let Dialed { stream, phases, .. } = self.dial_for(self, address, false).await?;
        Ok((stream, phases))
    }

    pub async fn dial_for(
        &self,
        caller: &impl Caller,
        address: &Address,
        http2: bool,
    ) -> Result<Dialed, Failure> {
        let name = address.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = address.url.port_or_known_default().unwrap_or_default();
        let (tcp, mut phases, share) = self.connect(caller, name, port).await?;
        let stream = if address.is_secure() {
            let started = Instant::now();
            let secured = Box::pin(self.secure(Socket::new(tcp), name, http2)).await;
            phases.tls = Some(started.elapsed());
            secured.map_err(|error| io_failure(ErrorKind::Tls, address.authority(), &error))?
        } else {
            Stream::Plain(Socket::new(tcp))
        };
        self.opened.update(|opened| opened + 1);
        Ok(Dialed { stream, phases, share })
    }

    async fn secure(&self, socket: Socket, name: &str, http2: bool) -> io::Result<Stream> {
        let server = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let secured = self.network.tls.connector(http2).connect(server, socket).await?;
        if http2 && secured.get_ref().1.alpn_protocol().is_none() {
            return Err(io::Error::other("the server does not offer HTTP/2; leave out --http2"));
        }
        Ok(Stream::Tls(Box::new(secured)))
    }

    async fn connect(
        &self,
        caller: &impl Caller,
        name: &str,
        port: u16,
    ) -> Result<(TcpStream, Phases, Share), Failure> {
        let host = self.hosts.borrow_mut().entry((name.to_owned(), port)).or_default().clone();
        let started = Instant::now();
        let looks_up = !host.initialized() && name.parse::<IpAddr>().is_err();
        let look_up = || async {
            let found = tokio::net::lookup_host((name, port)).await?;
            let is_reachable = |to: &SocketAddr| {
                self.network.sources.is_empty() || self.sources_for(*to).next().is_some()
            };
            Ok(Endpoints::new(found.filter(is_reachable)))
        };
        let endpoints = Box::pin(host.get_or_try_init(look_up)).await;
        let endpoints = endpoints.map_err(|error| io_failure(ErrorKind::Dns, name, &error))?;
        let (dns, started) = (looks_up.then(|| started.elapsed()), Instant::now());

        let tcp = match endpoints.in_order(caller.turn(), started)[..] {
            [] => {
                let why =
                    format!("{name} has no address that this machine, or its --source, can reach");
                return Err(Failure::new(ErrorKind::Dns, why));
            }
            [only] => self.attempt(only).await.map_err(|error| unreached(only, &error))?,
            ref several => Box::pin(self.first_to_answer(caller, several)).await?,
        };
        let phases = Phases { dns, tcp: started.elapsed(), tls: None };
        Ok((tcp, phases, endpoints.share_of(caller.turn())))
    }

    /// Returns the first connection to succeed. The next address is tried whenever an attempt fails
    /// or has taken [`HEAD_START`].
    async fn first_to_answer(
        &self,
        caller: &impl Caller,
        order: &[&Endpoint],
    ) -> Result<TcpStream, Failure> {
        let attempt = async |index: usize| (index, self.attempt(order[index]).await);
        let (mut attempts, mut untried) = (FuturesUnordered::new(), 0..order.len());
        let mut failure = None;
        loop {
            attempts.extend(untried.next().map(attempt));
            let finished = if untried.is_empty() {
                attempts.next().await
            } else {
                match select(attempts.next(), pin!(caller.pause(HEAD_START))).await {
                    Either::Left((finished, _)) => finished,
                    Either::Right(_) => continue,
                }
            };
            match finished {
                Some((index, Ok(tcp))) => {
                    order[..index].iter().for_each(|beaten| beaten.skip(Instant::now()));
                    order[index].answered();
                    return Ok(tcp);
                }
                // A machine without IPv6 gives this error for every IPv6 address. Ignore it, or it
                // would be reported as a shortage of ports.
                Some((index, Err(error)))
                    if error.kind() == io::ErrorKind::AddrNotAvailable
                        && order[index].address.is_ipv6()
                        && order.iter().any(|other| other.address.is_ipv4()) => {}
                Some((index, Err(error))) => {
                    failure.get_or_insert_with(|| unreached(order[index], &error));
                }
                None => return Err(failure.expect("an IPv4 address's failure is always kept")),
            }
        }
    }

    fn sources_for(&self, to: SocketAddr) -> impl Iterator<Item = IpAddr> {
        self.network.sources.iter().copied().filter(move |source| source.is_ipv4() == to.is_ipv4())
    }

    async fn attempt(&self, to: &Endpoint) -> io::Result<TcpStream> {
        let turn = to.source_turn.replace(to.source_turn.get() + 1);
        let index = turn.checked_rem(self.sources_for(to.address).count());
        let source = index.and_then(|index| self.sources_for(to.address).nth(index));
        connect_from(source, to.address).await
    }
}

fn unreached(endpoint: &Endpoint, error: &io::Error) -> Failure {
    io_failure(ErrorKind::Connect, &endpoint.address.to_string(), error)
}

async fn connect_from(source: Option<IpAddr>, to: SocketAddr) -> io::Result<TcpStream> {
    let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    #[cfg(target_os = "linux")]
    take_odd_ports_too(&socket);
    if let Some(source) = source {
        // Without this option, `bind` must find a port that no connection to any address uses,
        // which is slow once most are taken.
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

/// Lets the socket use odd local ports as readily as even ones.
///
/// Linux tries every even port before an odd one, so once half of the range is taken, each
/// connection stalls its thread for half a millisecond. Since Linux 6.8, a socket that sets its own
/// port range avoids that search.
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
    // This encodes the range 1 to 65535, which the kernel narrows to the system's range.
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
