//! TLS settings: which server certificates to trust, and which client certificate to present.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{
    Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// A PEM file's name and contents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pem {
    pub name: String,
    pub text: Vec<u8>,
}

/// The TLS options from the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trust {
    pub trusted: Vec<Pem>,
    /// A certificate and its key, which may be in the same file.
    pub client: Option<(Pem, Pem)>,
    pub is_insecure: bool,
}

#[derive(Debug, Default)]
pub struct Tls {
    pub trust: Trust,
    /// The certificates that are trusted in addition to the system's roots.
    trusted: Vec<CertificateDer<'static>>,
    identity: Option<Arc<CertifiedKey>>,
    /// The configurations for HTTP/1.1 and HTTP/2. They are made on first use, because reading the
    /// system's roots is slow.
    configs: OnceLock<[Arc<ClientConfig>; 2]>,
}

fn certificates(Pem { name, text }: &Pem) -> Result<Vec<CertificateDer<'static>>, String> {
    let read = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>();
    match read.map_err(|why| format!("{name}: {why}"))? {
        all if !all.is_empty()
            && all.iter().all(|one| ParsedCertificate::try_from(one).is_ok()) =>
        {
            Ok(all)
        }
        _ => Err(format!("{name} is not a file of X.509 v3 certificates; give one in PEM")),
    }
}

fn identity((certificate, key): &(Pem, Pem)) -> Result<Arc<CertifiedKey>, String> {
    let chain = certificates(certificate)?;
    let private = PrivateKeyDer::from_pem_slice(&key.text).map_err(|why| {
        format!("{}: {why}; give an unencrypted key in PEM with --client-key", key.name)
    })?;
    let pair = CertifiedKey::from_der(chain, private, &aws_lc_rs::default_provider());
    pair.map(Arc::new).map_err(|why| format!("{} is not the certificate's key: {why}", key.name))
}

impl Tls {
    pub fn new(trust: Trust) -> Result<Self, String> {
        Ok(Self {
            trusted: trust
                .trusted
                .iter()
                .map(certificates)
                .collect::<Result<Vec<_>, _>>()?
                .concat(),
            identity: trust.client.as_ref().map(identity).transpose()?,
            configs: OnceLock::new(),
            trust,
        })
    }

    /// Reads the system's certificates now, so that no thread stalls on that during the run.
    pub fn prepare(&self) {
        self.connector(false);
    }

    pub(super) fn connector(&self, http2: bool) -> TlsConnector {
        let configs = self.configs.get_or_init(|| {
            let plain = self.config();
            let mut http2 = plain.clone();
            http2.alpn_protocols = vec![b"h2".into()];
            [plain, http2].map(Arc::new)
        });
        configs[usize::from(http2)].clone().into()
    }

    fn config(&self) -> ClientConfig {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let roots = (!self.trust.is_insecure).then(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots.add_parsable_certificates(self.trusted.iter().cloned());
            roots
        });
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(Verifier { roots, trusted: self.trusted.clone(), algorithms });
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match self.identity.clone() {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        // Real users do not share TLS sessions. Resuming another user's would spare the server a
        // handshake that it would really have to make.
        config.resumption = Resumption::disabled();
        config
    }
}

#[derive(Debug)]
struct Verifier {
    /// None accepts any certificate.
    roots: Option<RootCertStore>,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(own)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                chain,
                now,
                self.algorithms.all,
            ) {
                // `openssl req -x509` marks a self-signed certificate as a CA, and webpki rejects a
                // CA as a server's certificate. Accept it if the user has listed it as trusted.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.trusted.contains(own) => {}
                outcome => outcome?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Returns advice to append to the message if the error comes from TLS, and None for any other
/// error.
pub(super) fn mend(error: &std::io::Error) -> Option<&'static str> {
    Some(match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(_) => {
            "; trust it with --ca-cert, or check nothing with --insecure"
        }
        Error::AlertReceived(tokio_rustls::rustls::AlertDescription::CertificateRequired) => {
            "; give one with --client-cert"
        }
        Error::InvalidMessage(_) => "; if this port has no TLS, use ws:// or http://",
        _ => "",
    })
}
