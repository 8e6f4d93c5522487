//! Opening connections: names, TCP and TLS.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::stream::{Socket, Stream};
use super::{Address, io_failure};
use crate::failure::Failure;
use crate::result::ErrorKind;

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config =
        ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_root_certificates(roots)
            .with_no_client_auth();
    TlsConnector::from(Arc::new(config))
});

/// A host's addresses, looked up once, and which of them last answered.
#[derive(Default)]
struct Host {
    addresses: OnceCell<Vec<SocketAddr>>,
    preferred: Cell<usize>,
}

/// One for each worker.
#[derive(Default)]
pub struct Dialer {
    hosts: RefCell<FxHashMap<(String, u16), Rc<Host>>>,
    opened: Cell<u64>,
}

impl Dialer {
    /// Reads the system's certificates now, and not on a worker in mid-run.
    pub fn prepare_tls() {
        LazyLock::force(&TLS);
    }

    /// TCP connections opened since the last call.
    pub fn take_opened(&self) -> u64 {
        self.opened.take()
    }

    pub async fn dial(&self, address: &Address) -> Result<Stream, Failure> {
        let name = address.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = address.url.port_or_known_default().unwrap_or_default();
        let socket = Socket::new(self.connect(name, port).await?);
        if !address.is_secure() {
            self.opened.update(|opened| opened + 1);
            return Ok(Stream::Plain(socket));
        }
        let server = ServerName::try_from(name.to_owned())
            .map_err(|error| Failure::new(ErrorKind::Tls, error))?;
        let secured = Box::pin(TLS.connect(server, socket)).await;
        let secured =
            secured.map_err(|error| io_failure(ErrorKind::Tls, address.authority(), &error))?;
        self.opened.update(|opened| opened + 1);
        Ok(Stream::Tls(Box::new(secured)))
    }

    async fn connect(&self, name: &str, port: u16) -> Result<TcpStream, Failure> {
        let host = self.hosts.borrow_mut().entry((name.to_owned(), port)).or_default().clone();
        let look_up = || async { tokio::net::lookup_host((name, port)).await.map(Vec::from_iter) };
        let addresses = Box::pin(host.addresses.get_or_try_init(look_up)).await;
        let addresses = addresses.map_err(|error| io_failure(ErrorKind::Dns, name, &error))?;

        let (first, mut failure) = (host.preferred.get(), None);
        for index in (first..addresses.len()).chain(0..first) {
            match TcpStream::connect(addresses[index]).await {
                Ok(tcp) => {
                    host.preferred.set(index);
                    return Ok(tcp);
                }
                // A machine with no IPv6 says this of every IPv6 address: it is not short of ports.
                Err(error)
                    if error.kind() == std::io::ErrorKind::AddrNotAvailable
                        && addresses[index].is_ipv6()
                        && addresses.iter().any(SocketAddr::is_ipv4) => {}
                Err(error) => {
                    failure.get_or_insert(io_failure(
                        ErrorKind::Connect,
                        &addresses[index].to_string(),
                        &error,
                    ));
                }
            }
        }
        Err(failure
            .unwrap_or_else(|| Failure::new(ErrorKind::Dns, format!("{name} has no address"))))
    }
}
