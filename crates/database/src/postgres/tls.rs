//! Whether a connection is encrypted, and what the server must prove. The names are libpq's.

use std::error::Error;
use std::io;
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::password::user_file;
use super::pem::Pem;
use crate::Fault;

/// The protocol's `SSLRequest`: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(
        "the server does not offer TLS. Turn it on there, or write `sslmode=disable` in the \
         address to connect without encryption"
    )]
    NotOffered,
    #[error(
        "the server's certificate is not trusted ({0}). Name its authority's certificate with \
         `sslrootcert=FILE` in the address, and use a host name that the certificate lists"
    )]
    Untrusted(CertificateError),
    #[error("`sslmode=verify-ca` needs `sslrootcert=FILE`, or a file ~/.postgresql/root.crt")]
    NoRootFile,
    #[error("cannot read {0} as PEM: {1}")]
    Unreadable(String, pem::Error),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Disable,
    /// Checks nothing, since whoever can forge a certificate can as well say that there is no TLS.
    Prefer,
    /// As `VerifyCa` if there is a file of roots, and otherwise it checks nothing.
    Require,
    VerifyCa,
    VerifyFull,
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        Ok(match &*name.to_ascii_lowercase() {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => return Err(()),
        })
    }
}

/// The value of `sslrootcert`.
#[derive(Clone)]
pub(super) enum Roots {
    /// `~/.postgresql/root.crt` if it exists, or else the system's.
    Default,
    System,
    Given(Pem),
}

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: Mode,
    pub(super) roots: Roots,
    /// The client's certificate and its key.
    pub(super) identity: Option<(Pem, Pem)>,
}

impl Tls {
    /// Asks the server for TLS. `None` means that the connection goes on in plain text.
    pub(super) async fn negotiate(
        &self,
        stream: &mut TcpStream,
    ) -> Result<Option<MakeRustlsConnect>, Fault> {
        if self.mode == Mode::Disable {
            return Ok(None);
        }
        stream.write_all(&SSL_REQUEST).await.map_err(Fault::Network)?;
        match (stream.read_u8().await.map_err(Fault::Network)?, self.mode) {
            (b'S', _) => {}
            (b'N', Mode::Prefer) => return Ok(None),
            (b'N', _) => return Err(TlsError::NotOffered.into()),
            _ => {
                return Err(Fault::Network(io::Error::other(
                    "its first answer is not PostgreSQL's",
                )));
            }
        }
        // The files are read for each connection, so a renewed certificate needs no restart.
        let this = self.clone();
        let config = tokio::task::spawn_blocking(move || this.client_config());
        Ok(Some(MakeRustlsConnect::new(config.await.map_err(io::Error::other)??)))
    }

    fn client_config(&self) -> Result<ClientConfig, TlsError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            trusted: self.trusted()?.map(TrustedRoots::new),
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(config.with_no_client_auth());
        };
        Ok(config.with_client_auth_cert(certificate.certificates()?, key.key()?)?)
    }

    /// The only roots that the server's certificate may lead to. `None` accepts any certificate.
    fn trusted(&self) -> Result<Option<Vec<CertificateDer<'static>>>, TlsError> {
        let roots = match &self.roots {
            Roots::Default => user_file("root.crt").filter(|file| file.exists()).map(Pem::File),
            Roots::System => None,
            Roots::Given(roots) => Some(roots.clone()),
        };
        match (self.mode, roots) {
            (Mode::Disable | Mode::Prefer, _) | (Mode::Require, None) => Ok(None),
            (_, Some(roots)) => roots.certificates().map(Some),
            // Anybody can get a public certificate for some name.
            (Mode::VerifyCa, None) => Err(TlsError::NoRootFile),
            (Mode::VerifyFull, None) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        }
    }
}

/// Says what to do if `error` is about the server's certificate.
pub(super) fn explain(error: tokio_postgres::Error) -> Fault {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
    match cause.and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(why)) => TlsError::Untrusted(why.clone()).into(),
        _ => error.into(),
    }
}

#[derive(Debug)]
struct TrustedRoots {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl TrustedRoots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, roots }
    }
}

/// rustls has no verifier of its own that leaves out the name, or the chain.
#[derive(Debug)]
struct Verifier {
    trusted: Option<TrustedRoots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(TrustedRoots { certificates, roots }) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            // A self-signed certificate is its own root, and rustls refuses a root as a server's
            // certificate. It has checked the dates by then.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if certificates.contains(certificate) => {}
            chain => chain?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
