//! The value of `sslrootcert`, `sslcert` or `sslkey`.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::TlsError;

#[derive(Clone)]
pub(super) enum Pem {
    File(PathBuf),
    /// For a platform that gives a program its secrets in variables, and no files.
    Text(String),
}

impl Pem {
    /// A path is made absolute now, so that a later change of directory does not swap the file.
    pub(super) fn new(value: String, base: &Path) -> Self {
        if value.contains("-----BEGIN") {
            return Self::Text(value);
        }
        let path = base.join(value);
        Self::File(std::path::absolute(&path).unwrap_or(path))
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let read = self.bytes().and_then(|bytes| {
            let found = CertificateDer::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>()?;
            if found.is_empty() { Err(Error::NoItemsFound) } else { Ok(found) }
        });
        read.map_err(|error| match self {
            Self::File(path) => unreadable(format!("{path:?}"), error),
            Self::Text(_) => unreadable("the text of a certificate".into(), error),
        })
    }

    pub(super) fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        let read = self.bytes().and_then(|bytes| PrivateKeyDer::from_pem_slice(&bytes));
        // What we took for a path may be the key in another encoding.
        read.map_err(|error| unreadable("the client's key (`sslkey`)".into(), error))
    }

    fn bytes(&self) -> Result<Cow<'_, [u8]>, Error> {
        match self {
            Self::File(path) => fs::read(path).map(Cow::Owned).map_err(Error::Io),
            Self::Text(text) => Ok(text.as_bytes().into()),
        }
    }
}

fn unreadable(what: String, error: Error) -> TlsError {
    // The parser's other errors quote a line, which may be part of a key.
    let error = if matches!(error, Error::Io(_)) { error } else { Error::NoItemsFound };
    TlsError::Unreadable(what, error)
}
