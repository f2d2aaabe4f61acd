//! A `postgres://` address, which the `PG*` variables complete as they do for libpq.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;
use url::Url;

use super::password;
use super::pem::Pem;
use super::tls::{Mode, Roots, Tls};
use crate::address::invalid;
use crate::{Error, Variables};

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 14] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("user", "PGUSER"),
];

/// Where Debian, Homebrew and PostgreSQL's own build put the server's socket.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];

#[derive(Clone)]
pub struct Address {
    /// The name that the certificate must have, or the folder of a socket.
    pub(super) host: String,
    /// Where to connect, in place of looking `host` up.
    pub(super) hostaddr: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) tls: Tls,
    pub(super) login: Config,
}

impl Address {
    /// `rest` is what follows `postgres://`. A relative path of a file in it counts from `base`.
    pub fn parse(rest: &str, base: &Path, variables: Variables) -> Result<Self, Error> {
        let parameters = Parameters::of(rest, variables)?;
        let port = parameters.parsed("port")?.unwrap_or(5432);
        let hostaddr: Option<IpAddr> = parameters.parsed("hostaddr")?;
        let host = (parameters.get("host"))
            .or_else(|| hostaddr.map(|ip| ip.to_string()))
            .unwrap_or_else(|| default_host(port));
        let is_local = host.starts_with('/')
            || (is_loopback(&host) && hostaddr.is_none_or(|ip| ip.is_loopback()));
        let seconds: Option<i64> = parameters.parsed("connect_timeout")?;
        let connect_timeout = (seconds.filter(|&seconds| seconds > 0))
            .map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        let (tls, login) = (parameters.tls(is_local, base)?, parameters.login(&host, port)?);
        Ok(Self { host, hostaddr, port, connect_timeout, tls, login })
    }

    #[cfg(unix)]
    pub(super) fn socket(&self) -> Option<PathBuf> {
        self.host.starts_with('/').then(|| socket_in(&self.host, self.port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port, database) = (&self.host, self.port, self.login.get_dbname());
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "postgres://{open}{host}{close}:{port}/{}", database.unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

fn default_host(port: u16) -> String {
    let folder = SOCKET_FOLDERS.into_iter().find(|folder| socket_in(folder, port).exists());
    folder.unwrap_or("localhost").into()
}

/// Any other name counts as remote wherever it leads, since DNS can be forged.
fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

struct Parameters {
    /// The values that the address itself gives. An empty one is as good as none.
    written: HashMap<String, String>,
    variables: Variables,
}

impl Parameters {
    fn of(rest: &str, variables: Variables) -> Result<Self, Error> {
        // With one of these characters in the password, the rest of it would be read as the host
        // or the database, and so be shown.
        if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
            return Err(invalid(
                "has an `@` after its host: percent-encode each `@`, `/`, `?` and `#` in the \
                 user's name and password",
            ));
        }
        let malformed =
            || invalid("is not of the form `postgres://user:password@host:port/database`");
        let url = Url::parse(&format!("postgres://{rest}")).map_err(|_| malformed())?;
        let parts = [
            ("user", url.username()),
            ("password", url.password().unwrap_or_default()),
            ("host", url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
            ("port", &url.port().map(|port| port.to_string()).unwrap_or_default()),
            ("dbname", url.path().trim_start_matches('/')),
        ];
        let mut values = HashMap::new();
        for (name, value) in parts {
            let value = percent_decode_str(value).decode_utf8().map_err(|_| malformed())?;
            values.insert(name.to_owned(), value.into_owned());
        }
        for (name, value) in url.query_pairs().into_owned() {
            match values.get_mut(&name) {
                Some(earlier) if name == "options" => *earlier = format!("{earlier} {value}"),
                _ => drop(values.insert(name, value)),
            }
        }

        let names = PARAMETERS.map(|(name, _)| name);
        if !values.keys().all(|name| names.contains(&name.as_str())) {
            return Err(invalid(format_args!("has a parameter other than {}", names.join(", "))));
        }
        values.retain(|_, value| !value.is_empty());
        Ok(Self { written: values, variables })
    }

    /// The address's value, or else the variable's.
    fn get(&self, name: &str) -> Option<String> {
        self.written.get(name).cloned().or_else(|| self.variable(name))
    }

    fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Error> {
        self.get(name).map(|value| value.parse().map_err(|_| self.wrong_value(name))).transpose()
    }

    fn wrong_value(&self, name: &str) -> Error {
        let place = if self.written.contains_key(name) { name } else { variable_of(name) };
        invalid(format_args!("gets a wrong value from `{place}`"))
    }

    /// A path in a variable counts from the working folder, since other programs read it too.
    fn pem(&self, name: &str, base: &Path) -> Option<Pem> {
        let base = if self.written.contains_key(name) { base } else { Path::new("") };
        Some(Pem::new(self.get(name)?, base))
    }

    fn tls(&self, is_local: bool, base: &Path) -> Result<Tls, Error> {
        let roots = match self.get("sslrootcert").as_deref() {
            Some("system") => Roots::System,
            _ => self.pem("sslrootcert", base).map_or(Roots::Default, Roots::Given),
        };
        // `PGSSLMODE` may have been set for another program, so it cannot weaken a remote connection.
        let is_chosen = is_local || self.written.contains_key("sslmode");
        let mode = match (if is_chosen { self.parsed("sslmode")? } else { None }, &roots) {
            (None | Some(Mode::VerifyFull), Roots::System) => Mode::VerifyFull,
            (Some(_), Roots::System) => {
                return Err(invalid("needs `sslmode=verify-full` to go with `sslrootcert=system`"));
            }
            (Some(mode), _) => mode,
            (None, _) if is_local => Mode::Prefer,
            (None, _) => Mode::VerifyFull,
        };
        let default_key = || password::user_file("postgresql.key").map(Pem::File);
        let identity = self.pem("sslcert", base).zip(self.pem("sslkey", base).or_else(default_key));
        Ok(Tls { mode, roots, identity })
    }

    fn login(&self, host: &str, port: u16) -> Result<Config, Error> {
        let mut login = Config::new();
        let user = self.get("user").or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| invalid("must name a user"))?;
        let database = self.get("dbname").unwrap_or_else(|| user.clone());
        let is_localhost =
            host.starts_with('/') || (self.get("host").is_none() && is_loopback(host));
        let hosts: &[&str] = if is_localhost { &[host, "localhost"] } else { &[host] };
        let password =
            self.get("password").or_else(|| password::find(hosts, port, &database, &user));
        if let Some(password) = password {
            login.password(password);
        }
        if let Some(name) = self.get("application_name") {
            login.application_name(name);
        }
        // Each may set `search_path`, which decides where the tables are. The later setting wins.
        let options = [self.variable("options"), self.written.get("options").cloned()];
        let options: Vec<_> = options.into_iter().flatten().collect();
        if !options.is_empty() {
            login.options(options.join(" "));
        }
        login.user(user).dbname(database).channel_binding(
            match self.get("channel_binding").as_deref() {
                Some("disable") => ChannelBinding::Disable,
                Some("prefer") | None => ChannelBinding::Prefer,
                Some("require") => ChannelBinding::Require,
                Some(_) => return Err(self.wrong_value("channel_binding")),
            },
        );
        Ok(login)
    }

    fn variable(&self, parameter: &str) -> Option<String> {
        (self.variables)(variable_of(parameter)).filter(|value| !value.is_empty())
    }
}

fn variable_of(parameter: &str) -> &'static str {
    let found = PARAMETERS.into_iter().find(|(name, _)| *name == parameter);
    found.expect("every parameter is listed").1
}
