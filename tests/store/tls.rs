//! TLS to a PostgreSQL server on loopback, beside what psql does with the same address.
//!
//! The server is `db.test` to the client, which makes it remote, and `hostaddr` leads there. Each
//! case runs the command, since it needs variables and a home folder of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::store::cluster::{Cluster, PASSWORD};

const REMOTE: &str = "db.test";
const UNTRUSTED: &str = "certificate is not trusted";
const NO_TLS: &str = "write `sslmode=disable` in the address";

/// Makes `NAME.crt` and `NAME.key` for `subject`. Without an issuer, it is a root.
fn certify(folder: &Path, name: &str, subject: &str, issuer: Option<&str>) {
    let mut words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout {name}.key \
         -out {name}.crt -subj /CN={subject} -addext subjectAltName=DNS:{subject}"
    );
    if let Some(issuer) = issuer {
        words += &format!(" -CA {issuer}.crt -CAkey {issuer}.key");
        words += " -addext basicConstraints=critical,CA:FALSE";
    }
    let output = Command::new("openssl").args(words.split(' ')).current_dir(folder).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}

#[derive(Clone, Copy)]
enum Server {
    Plain,
    SignedByOurs,
    SelfSigned,
}

struct Rig {
    cluster: Cluster,
    /// The client's working and home folder. It has the roots `ours.crt` and `other.crt`.
    folder: TempDir,
}

impl Rig {
    fn new(server: Server) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        certify(path, "ours", "ours.test", None);
        certify(path, "other", "other.test", None);
        certify(path, "client", "agent", Some("ours"));
        certify(path, "server", REMOTE, matches!(server, Server::SignedByOurs).then_some("ours"));
        let config =
            "[permission]\ndefault = 'ask'\n[store]\nurl_env = 'ADDRESS'\ntime_limit = '60s'";
        fs::write(path.join("tower-tool.toml"), config).unwrap();
        let certificates = (!matches!(server, Server::Plain)).then_some(path);
        Some(Self { cluster: Cluster::on_loopback(certificates)?, folder })
    }

    /// `case` has the address's parameters, and then variables, all separated by spaces.
    fn run(&self, mut command: Command, host: &str, case: &str) -> Output {
        let is_variable = |word: &&str| word.starts_with(char::is_uppercase);
        let (variables, parameters): (Vec<_>, Vec<_>) =
            case.split_whitespace().partition(is_variable);
        let query = [&["hostaddr=127.0.0.1"], &parameters[..]].concat().join("&");
        let address = format!("postgres://agent@{host}:{}/postgres?{query}", self.cluster.port());
        command.current_dir(&self.folder).env_clear().env("HOME", self.folder.path());
        command.env("ADDRESS", &address).env("PGPASSWORD", PASSWORD);
        command.envs(variables.iter().map(|word| word.split_once('=').unwrap()));
        if command.get_args().len() == 0 {
            command.args(["-X", "-w", "-c", "SELECT 1", &address]);
        }
        command.output().unwrap()
    }

    /// The store connects if `refusal` is empty, and otherwise its error has those words.
    #[track_caller]
    fn assert_store(&self, host: &str, case: &str, refusal: &str) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(["approvals", "list", "--config", "tower-tool.toml"]);
        let output = self.run(command, host, case);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), refusal.is_empty(), "{host} {case}: {error}");
        assert!(error.contains(refusal) && !error.contains(PASSWORD), "{host} {case}: {error}");
    }

    /// What the store says with these variables, when its root is not the working folder.
    fn error_with(&self, query: &str, variables: &[(&str, &str)]) -> Option<String> {
        let (folder, port) = (self.folder.path(), self.cluster.port());
        fs::create_dir_all(folder.join("root")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(["approvals", "list", "--config", "tower-tool.toml", "--root", "root"]);
        command.current_dir(folder).env_clear().env("HOME", folder).envs(variables.iter().copied());
        let address = format!("postgres:///postgres?user=agent&hostaddr=127.0.0.1&port={port}");
        let output = command.env("ADDRESS", address + query).output().unwrap();
        (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn assert_both(&self, host: &str, case: &str, refusal: &str) {
        self.assert_store(host, case, refusal);
        let psql = self.run(Command::new(self.cluster.program("psql")), host, case);
        assert_eq!(psql.status.success(), refusal.is_empty(), "{host} {case}: {psql:?}");
    }

    fn set_default_root(&self, name: &str) {
        let folder = self.folder.path();
        fs::create_dir_all(folder.join(".postgresql")).unwrap();
        fs::copy(folder.join(name), folder.join(".postgresql/root.crt")).unwrap();
    }
}

#[test]
fn a_given_sslmode_checks_what_psql_checks() {
    let Some(rig) = Rig::new(Server::SignedByOurs) else { return };
    let cases = [
        (REMOTE, "sslmode=verify-full sslrootcert=ours.crt", ""),
        (REMOTE, "sslmode=verify-full PGSSLROOTCERT=ours.crt", ""),
        ("wrong.test", "sslmode=verify-full sslrootcert=ours.crt", UNTRUSTED),
        ("wrong.test", "sslmode=verify-ca sslrootcert=ours.crt", ""),
        ("wrong.test", "sslmode=require sslrootcert=ours.crt", ""),
        (REMOTE, "sslmode=require", ""),
        (REMOTE, "sslmode=require sslrootcert=other.crt", UNTRUSTED),
        (REMOTE, "sslmode=require PGSSLROOTCERT=other.crt", UNTRUSTED),
        (REMOTE, "sslmode=prefer", ""),
        (REMOTE, "sslmode=disable", ""),
        // A given root replaces the system's, which would accept the server.
        (REMOTE, "sslmode=verify-full sslrootcert=other.crt SSL_CERT_FILE=ours.crt", UNTRUSTED),
        (REMOTE, "sslmode=verify-ca sslrootcert=other.crt SSL_CERT_FILE=ours.crt", UNTRUSTED),
        (REMOTE, "sslmode=verify-ca SSL_CERT_FILE=ours.crt", "needs `sslrootcert=FILE`"),
        (REMOTE, "sslmode=verify-full sslrootcert=missing.crt", "missing.crt"),
        (REMOTE, "sslmode=verify-full sslrootcert=ours.key", "ours.key"),
        (REMOTE, "sslmode=require channel_binding=require connect_timeout=60", ""),
        (REMOTE, "sslmode=disable channel_binding=require", "channel binding"),
        ("localhost", "", ""),
        ("localhost", "PGSSLMODE=verify-full PGSSLROOTCERT=ours.crt", UNTRUSTED),
    ];
    for (host, case, refusal) in cases {
        rig.assert_both(host, case, refusal);
    }
    // psql goes on unchecked here.
    rig.assert_store(REMOTE, "sslmode=require sslrootcert=missing.crt", "missing.crt");

    rig.set_default_root("other.crt");
    rig.assert_both(REMOTE, "sslmode=require", UNTRUSTED);
    rig.assert_both(REMOTE, "sslmode=verify-full SSL_CERT_FILE=ours.crt", UNTRUSTED);
    rig.assert_store(REMOTE, "sslrootcert=system SSL_CERT_FILE=ours.crt", "");
    rig.set_default_root("ours.crt");
    rig.assert_both(REMOTE, "sslmode=verify-full", "");
    rig.assert_store(REMOTE, "", "");
}

#[test]
fn a_remote_server_must_prove_its_name_unless_the_address_says_otherwise() {
    let Some(rig) = Rig::new(Server::SignedByOurs) else { return };
    let cases = [
        (REMOTE, "", UNTRUSTED),
        (REMOTE, "SSL_CERT_FILE=ours.crt", ""),
        (REMOTE, "sslrootcert=ours.crt", ""),
        (REMOTE, "sslrootcert=other.crt SSL_CERT_FILE=ours.crt", UNTRUSTED),
        ("wrong.test", "SSL_CERT_FILE=ours.crt", UNTRUSTED),
        ("wrong.test", "sslrootcert=ours.crt PGSSLMODE=verify-ca", UNTRUSTED),
        (REMOTE, "PGSSLMODE=require", UNTRUSTED),
        (REMOTE, "PGSSLMODE=disable", UNTRUSTED),
        (REMOTE, "sslmode=", UNTRUSTED),
        (REMOTE, "sslrootcert=system", UNTRUSTED),
        (REMOTE, "sslmode=verify-full PGSSLROOTCERT=system SSL_CERT_FILE=ours.crt", ""),
        ("localhost", "sslrootcert=system SSL_CERT_FILE=ours.crt", UNTRUSTED),
        (REMOTE, "sslrootcert=system sslmode=require", "needs `sslmode=verify-full`"),
    ];
    for (host, case, refusal) in cases {
        rig.assert_store(host, case, refusal);
    }
}

#[test]
fn only_a_local_server_may_lack_tls_unless_the_address_says_otherwise() {
    let Some(rig) = Rig::new(Server::Plain) else { return };
    for case in ["", "PGSSLMODE=prefer", "PGSSLMODE=disable"] {
        rig.assert_store(REMOTE, case, NO_TLS);
    }
    rig.assert_store("localhost.test", "", NO_TLS);
    rig.assert_both("localhost", "sslmode=require", NO_TLS);
    for (host, case) in [("localhost", ""), ("127.0.0.1", ""), ("[::1]", "")] {
        rig.assert_both(host, case, "");
    }
    for case in ["sslmode=disable", "sslmode=allow", "sslmode=prefer"] {
        rig.assert_both(REMOTE, case, "");
    }
}

#[test]
fn a_self_signed_certificate_can_be_its_own_root() {
    let Some(rig) = Rig::new(Server::SelfSigned) else { return };
    rig.assert_both(REMOTE, "sslmode=verify-full sslrootcert=server.crt", "");
    rig.assert_both("wrong.test", "sslmode=verify-full sslrootcert=server.crt", UNTRUSTED);
    rig.assert_both(REMOTE, "sslmode=require sslrootcert=ours.crt", UNTRUSTED);
}

#[test]
fn a_client_logs_in_with_its_certificate_or_its_password_file() {
    let Some(rig) = Rig::new(Server::SignedByOurs) else { return };
    let certified = "sslmode=require dbname=template1";
    rig.assert_both(REMOTE, &format!("{certified} sslcert=client.crt sslkey=client.key"), "");
    rig.assert_both(REMOTE, certified, "client certificate");

    let file = rig.folder.path().join(".pgpass");
    let lines = format!(
        "# a:b\nother.test:*:*:*:wrong\n{REMOTE}:*:postgres:a\\gent:{PASSWORD}\n*:*:*:*:wrong"
    );
    fs::write(&file, lines).unwrap();
    for (mode, host, refusal) in [
        (0o600, REMOTE, ""),
        (0o600, "wrong.test", "authentication failed"),
        (0o644, REMOTE, "password missing"),
    ] {
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
        rig.assert_both(host, "sslmode=require PGPASSWORD=", refusal);
    }
}

#[test]
fn a_variable_holds_a_path_or_the_text_itself_and_no_error_shows_a_key() {
    let Some(rig) = Rig::new(Server::SignedByOurs) else { return };
    let log_in = |root: &str, certificate: &str, key: &str| {
        let variables = [("PGSSLROOTCERT", root), ("PGSSLCERT", certificate), ("PGSSLKEY", key)];
        rig.error_with("&sslmode=verify-ca&dbname=template1", &variables)
    };
    let [root, other, certificate, key] = ["ours.crt", "other.crt", "client.crt", "client.key"]
        .map(|name| fs::read_to_string(rig.folder.path().join(name)).unwrap());
    assert_eq!(log_in("ours.crt", "client.crt", "client.key"), None);
    assert_eq!(log_in(&root, &certificate, &key), None);
    assert!(log_in(&other, &certificate, &key).unwrap().contains(UNTRUSTED));

    let (secret, escaped) = (key.lines().nth(2).unwrap(), key.replace('\n', "\\n"));
    for (certificate, key) in [(&*certificate, &*escaped), (&certificate, secret), (&key, &key)] {
        let error = log_in(&root, certificate, key).unwrap();
        assert!(error.contains("as PEM") && !error.contains(secret), "{error}");
    }
}

#[test]
fn a_client_certificate_without_sslkey_takes_the_default_key() {
    let Some(rig) = Rig::new(Server::SignedByOurs) else { return };
    let certified = "sslmode=require dbname=template1 PGSSLCERT=client.crt";
    rig.assert_both(REMOTE, "sslmode=disable PGSSLCERT=client.crt", "");
    rig.assert_both(REMOTE, certified, "`sslkey`");
    rig.set_default_root("ours.crt");
    let folder = rig.folder.path();
    fs::copy(folder.join("client.key"), folder.join(".postgresql/postgresql.key")).unwrap();
    rig.assert_both(REMOTE, certified, "");
}

#[test]
fn the_password_file_is_read_past_what_does_not_fit() {
    let Some(rig) = Rig::new(Server::Plain) else { return };
    let file = rig.folder.path().join(".pgpass");
    let write = |password: &str| {
        let line = format!("localhost:*:*:agent:{password}\n");
        fs::write(&file, [&b"# caf\xe9\n"[..], line.as_bytes()].concat()).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    };
    write(PASSWORD);
    for other_file in ["", "missing"] {
        assert_eq!(rig.error_with("", &[("PGPASSFILE", other_file)]), None);
    }
    // A colon does not end the password.
    write(&format!("{PASSWORD}:more"));
    assert!(rig.error_with("", &[]).unwrap().contains("authentication failed"));
}

#[test]
fn the_options_of_the_variable_and_of_the_address_add_up() {
    let Some(rig) = Rig::new(Server::Plain) else { return };
    let (nowhere, other) = ("&options=-c%20search_path%3Dnowhere", "&options=-c%20work_mem%3D5MB");
    let variables = [("PGPASSWORD", PASSWORD), ("PGOPTIONS", "-c search_path=nowhere")];
    for error in [
        rig.error_with(other, &variables),
        rig.error_with(&[nowhere, other].concat(), &variables[..1]),
    ] {
        assert!(error.unwrap().contains("no schema has been selected"));
    }
    assert_eq!(rig.error_with("&options=-c%20search_path%3Dpublic", &variables), None);
}
