//! Where a database is, and how to name it without its password.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, postgres};

/// Reads an environment variable.
pub type Variables = fn(&str) -> Option<String>;

/// Where a database is. It is shown without its user and password.
#[derive(Clone)]
pub enum Address {
    /// A file.
    Sqlite(PathBuf),
    /// A server.
    Postgres(Box<postgres::Address>),
}

/// `why` must not quote the address, since any part of a malformed one may be the password.
pub(crate) fn invalid(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidAddress, format_args!("the store's address {why}"))
}

impl Address {
    /// Reads `sqlite:PATH` or `postgres://...`. A relative path counts from `base`, and the `PG*`
    /// among `variables` fill in what is left out.
    pub fn parse(url: &str, base: &Path, variables: Variables) -> Result<Self, Error> {
        match url.trim().split_once(':') {
            Some(("sqlite", path)) => Self::parse_sqlite(path, base),
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(Box::new(postgres::Address::parse(&rest[2..], base, variables)?)))
            }
            _ => Err(invalid("must begin with `sqlite:` or `postgres://`")),
        }
    }

    /// The path is made absolute now, so that a later change of directory does not move the store.
    pub fn sqlite(path: &Path) -> Self {
        Self::Sqlite(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    fn parse_sqlite(path: &str, base: &Path) -> Result<Self, Error> {
        let path = path.strip_prefix("//").unwrap_or(path);
        if path.is_empty() || path == ":memory:" || path.contains('?') {
            return Err(invalid("must name a file and no options, as in `sqlite:state.db`"));
        }
        Ok(match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => Self::sqlite(&home.join(rest)),
            _ => Self::sqlite(&base.join(path)),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Self::Postgres(address) => address.fmt(f),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
