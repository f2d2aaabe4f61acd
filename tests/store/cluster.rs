//! A PostgreSQL server in a temporary folder. It listens on a socket there, or on loopback too.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use tokio_postgres::{Client, NoTls};

pub const PASSWORD: &str = "only-for-these-tests";

pub struct Cluster {
    programs: PathBuf,
    folder: PathBuf,
    /// PostgreSQL will not run as root.
    owner: Option<(u32, u32)>,
    /// Stops the server and removes the folder when its input closes, however this process ends.
    cleaner: Option<Child>,
    databases: AtomicUsize,
    /// The port on loopback, if it listens there.
    port: Option<u16>,
}

impl Cluster {
    /// Says so and gives `None` if PostgreSQL is not installed. Under `.ci/run` that is a failure.
    pub fn start() -> Option<Self> {
        Self::create().inspect(Self::resume)
    }

    /// With `certificates`, it offers TLS. That folder has `server.crt` and `server.key`, and the
    /// root `ours.crt`, whose certificates are the only way into the database `template1`.
    #[allow(dead_code, reason = "the tests of TLS need the command")]
    pub fn on_loopback(certificates: Option<&Path>) -> Option<Self> {
        let mut cluster = Self::create()?;
        if let Some(certificates) = certificates {
            let (data, (user, group)) = (cluster.folder.join("data"), cluster.owner.unzip());
            for name in ["server.crt", "server.key", "ours.crt"] {
                fs::copy(certificates.join(name), data.join(name)).unwrap();
                chown(data.join(name), user, group).unwrap();
            }
            let settings = "ssl = on\nssl_ca_file = 'ours.crt'\n";
            fs::write(data.join("postgresql.auto.conf"), settings).unwrap();
            let logins = "hostssl template1 all 127.0.0.1/32 cert\n\
                          host all all 127.0.0.1/32 scram-sha-256\n";
            fs::write(data.join("pg_hba.conf"), logins).unwrap();
        }
        cluster.port = Some(TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        cluster.resume();
        Some(cluster)
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(5432)
    }

    /// One of PostgreSQL's programs, which lie beside `initdb` and not beside a link to that.
    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join("initdb").canonicalize().unwrap().with_file_name(name)
    }

    fn create() -> Option<Self> {
        let Some(programs) = find_programs() else {
            let may_skip = env::var_os("TOWER_TOOL_NO_SKIP").is_none();
            assert!(may_skip, "these tests need PostgreSQL's `initdb` and `pg_ctl`");
            // Past the harness, which would swallow `eprintln!`.
            let note = b"skipped the store's tests on PostgreSQL: `initdb` is not installed\n";
            std::io::stderr().write_all(note).unwrap();
            return None;
        };
        let folder = tempfile::tempdir().unwrap().keep();
        let owner = (fs::metadata(&folder).unwrap().uid() == 0).then(|| (id("-u"), id("-g")));
        chown(&folder, owner.map(|(user, _)| user), owner.map(|(_, group)| group)).unwrap();
        fs::write(folder.join("password"), PASSWORD).unwrap();
        let mut cluster =
            Self { programs, folder, owner, cleaner: None, databases: 0.into(), port: None };

        let clean_up = r#"read _; "$0" stop -D data -m immediate; rm -rf "$1""#;
        let mut cleaner = cluster.command("/bin/sh");
        cleaner.args(["-c", clean_up]).arg(cluster.programs.join("pg_ctl")).arg(&cluster.folder);
        cleaner.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cluster.cleaner = Some(cleaner.spawn().unwrap());

        let init = "-D data -U agent -A password --pwfile password -E UTF8 --no-locale --no-sync";
        cluster.run("initdb", init.split(' '));
        Some(cluster)
    }

    /// Ends the server as a crash does.
    pub fn crash(&self) {
        self.run("pg_ctl", ["stop", "-D", "data", "-m", "immediate"]);
    }

    pub fn resume(&self) {
        let (host, port) = (self.port.map_or("", |_| "127.0.0.1"), self.port());
        let options = format!("-h '{host}' -p {port} -N 300 -k '{}'", self.folder.display());
        self.run("pg_ctl", ["start", "-D", "data", "-l", "log", "-o", &options]);
    }

    /// Creates an empty database, and gives its address.
    pub async fn new_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let admin = connect(&self.url("postgres")).await;
        admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        self.url(&name)
    }

    fn url(&self, database: &str) -> String {
        let socket = self.folder.display().to_string().replace('/', "%2F");
        format!("postgres://agent:{PASSWORD}@{socket}:{}/{database}", self.port())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.program(program));
        command.current_dir(&self.folder);
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn run<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) {
        let output = self.command(program).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {output:?}\n{log}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the cleaner's input first.
        self.cleaner.take().map(|mut cleaner| cleaner.wait());
    }
}

/// A connection past the library.
pub async fn connect(url: &str) -> Client {
    let (client, socket) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(socket);
    client
}

/// On the path, or where Debian puts them.
fn find_programs() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders =
        env::split_paths(&path).chain(versions.map(|version| version.path().join("bin")));
    folders.find(|folder| folder.join("initdb").exists() && folder.join("pg_ctl").exists())
}

fn id(which: &str) -> u32 {
    let of = |user| {
        let output = Command::new("id").args([which, user]).output().ok()?;
        String::from_utf8_lossy(&output.stdout).trim().parse().ok()
    };
    of("postgres").or_else(|| of("nobody")).expect("a user other than root")
}
