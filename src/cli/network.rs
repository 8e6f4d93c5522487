//! The arguments that say how this machine reaches the server.

use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Error, Result};

use chatstorm_transport::{Network, Pem, Tls, Trust};

#[derive(Clone, clap::Args)]
pub struct NetworkArgs {
    /// Trust the certificates in this PEM file, besides the system's; may be repeated
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Vec<PathBuf>,
    /// Show the server this PEM certificate
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// That certificate's key [default: in the same file]
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// Accept any certificate from the server
    #[arg(long)]
    insecure: bool,
    /// Send HTTP requests by HTTP/2
    #[arg(long)]
    http2: bool,
    /// Connect from these local addresses in turn, each of which has its own ports
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    source: Vec<IpAddr>,
}

pub fn check_sources(sources: &[IpAddr]) -> Result<()> {
    for source in sources {
        TcpListener::bind((*source, 0)).with_context(|| {
            format!("--source {source} is not an address of this machine; `ip address` lists them")
        })?;
    }
    Ok(())
}

impl NetworkArgs {
    pub fn load(&self) -> Result<Network> {
        check_sources(&self.source)?;
        let read = |path: &PathBuf| {
            let name = path.display().to_string();
            anyhow::Ok(Pem { text: std::fs::read(path).context(name.clone())?, name })
        };
        let key = self.client_key.as_ref().or(self.client_cert.as_ref());
        let client = self.client_cert.as_ref().zip(key);
        let trust = Trust {
            trusted: self.ca_cert.iter().map(read).collect::<Result<_>>()?,
            client: client.map(|(it, key)| anyhow::Ok((read(it)?, read(key)?))).transpose()?,
            is_insecure: self.insecure,
        };
        let tls = Tls::new(trust).map_err(Error::msg)?;
        Ok(Network { tls, sources: self.source.clone(), http2: self.http2 })
    }

    /// These settings as command-line arguments, for repeating the run.
    pub fn arguments(&self) -> Vec<String> {
        let files = self.ca_cert.iter().map(|file| ("--ca-cert", file));
        let files = files
            .chain(self.client_cert.iter().map(|file| ("--client-cert", file)))
            .chain(self.client_key.iter().map(|file| ("--client-key", file)));
        let flags = [self.insecure.then_some("--insecure"), self.http2.then_some("--http2")];
        files
            .map(|(flag, file)| (flag, file.display().to_string()))
            .chain(self.source.iter().map(|source| ("--source", source.to_string())))
            .flat_map(|(flag, value)| [flag.to_owned(), value])
            .chain(flags.into_iter().flatten().map(String::from))
            .collect()
    }
}
