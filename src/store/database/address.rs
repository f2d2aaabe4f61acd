//! Where a database is, and how to name it without its password.

use std::fmt;
use std::path::{Path, PathBuf};

use sqlx::postgres::PgConnectOptions;

use crate::store::{StoreError, StoreErrorKind};

/// The driver ignores any other parameter and logs its value, which may be a password.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

#[derive(Clone)]
pub(in crate::store) enum Address {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

/// `why` must not quote the address, since any part of a malformed one may be the password.
fn invalid(why: impl fmt::Display) -> StoreError {
    StoreError::new(StoreErrorKind::InvalidAddress, format_args!("the store's address {why}"))
}

impl Address {
    pub(in crate::store) fn parse(url: &str, base: &Path) -> Result<Self, StoreError> {
        match url.trim().split_once(':') {
            Some(("sqlite", path)) => Self::parse_sqlite(path, base),
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Self::parse_postgres(&rest[2..])
            }
            _ => Err(invalid("must begin with `sqlite:` or `postgres://`")),
        }
    }

    /// The path is made absolute now, so that a later change of directory does not move the store.
    pub(in crate::store) fn sqlite(path: &Path) -> Self {
        Self::Sqlite(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    pub(in crate::store) fn in_state_folder() -> Result<Self, StoreError> {
        let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" };
        let folder = std::env::var_os(variable)
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
            .ok_or_else(|| invalid(format_args!("is unknown: set {variable}, or give a `url`")))?;
        Ok(Self::Sqlite(folder.join("tower-tool").join("state.db")))
    }

    fn parse_sqlite(path: &str, base: &Path) -> Result<Self, StoreError> {
        let path = path.strip_prefix("//").unwrap_or(path);
        if path.is_empty() || path == ":memory:" || path.contains('?') {
            return Err(invalid("must name a file and no options, as in `sqlite:state.db`"));
        }
        Ok(match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => Self::sqlite(&home.join(rest)),
            _ => Self::sqlite(&base.join(path)),
        })
    }

    fn parse_postgres(rest: &str) -> Result<Self, StoreError> {
        // With one of these characters in the password, the rest of it would be read as the host
        // or the database, and so be shown.
        if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
            return Err(invalid(
                "has an `@` after its host: percent-encode each `@`, `/`, `?` and `#` in the \
                 user's name and password",
            ));
        }
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        let mut names = query.split_terminator('&').filter_map(|pair| pair.split('=').next());
        if !names.all(|name| PARAMETERS.contains(&name)) {
            return Err(invalid(format_args!(
                "has a parameter other than {}",
                PARAMETERS.join(", ")
            )));
        }
        match format!("postgres://{rest}").parse() {
            Ok(options) => Ok(Self::Postgres(Box::new(options))),
            Err(_) => Err(invalid(
                "is not of the form `postgres://user:password@host:port/database`, or a \
                 parameter has a wrong value",
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = match self {
            Self::Sqlite(path) => return write!(f, "sqlite:{}", path.display()),
            Self::Postgres(options) => options,
        };
        match options.get_socket() {
            Some(folder) => write!(f, "postgres://{}", folder.display())?,
            None => write!(f, "postgres://{}", options.get_host())?,
        }
        write!(f, ":{}/{}", options.get_port(), options.get_database().unwrap_or_default())
    }
}
