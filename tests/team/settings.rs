//! The server's file.

use std::fs;

use super::provider::Provider;
use super::rig::Server;

const OIDC: &str = "[oidc]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'a'\n";
const DATABASE: &str = "database.url = 'sqlite:team.db'\n";

fn refusal(listen: &str, file: &str) -> String {
    Server::start(listen, Some(file), |_| {}).err().unwrap_or_else(|| panic!("it took {file}"))
}

#[test]
fn a_fault_has_its_line_and_its_cause_however_the_file_is_saved() {
    for (file, line, cause) in [
        ("# ours\nulr = 'x'".into(), 2, "unknown field `ulr`, expected one of `url`"),
        (format!("{DATABASE}{OIDC}client_secret = 'hunter2'"), 5, "`client_secret_env`"),
        (format!("{DATABASE}{OIDC}client_secret_env = 'hunter2'"), 5, "not its value"),
        (format!("{DATABASE}{OIDC}client_secret_env = 'UNSET'"), 5, "UNSET is not set"),
        (format!("{DATABASE}{OIDC}[answer]\ngroups = 3"), 6, "a list of strings"),
        (format!("{DATABASE}{OIDC}[answer]\ngroup = 'a'"), 6, "unknown field `group`"),
        (format!("{DATABASE}[oidc]\nissuer = 'http://id.example.org'"), 3, "https://"),
        (format!("{DATABASE}[oidc]\nclient_id = 'a'"), 2, "missing field `issuer`"),
        (format!("\n{OIDC}"), 2, "needs a [database]"),
        ("\n[database]\nurl = 'mysql://a:hunter2@b'".into(), 2, "`postgres://`"),
        ("\ndatabase.url = 'postgres://a:hunter2@b".into(), 2, "string"),
        ("\ndatabase = 'postgres://a:hunter2@b'".into(), 2, "`url` or `url_env`"),
        ("\n[database]".into(), 2, "`url` or `url_env`"),
        ("\nurl = 'https://example.org/tools'".into(), 2, "no path"),
        ("\nurl = 'http://example.org'".into(), 2, "https://"),
        ("\nurl = 'https://example.org'".into(), 2, "needs a login"),
        ("\n\nread.users = 'ann'".into(), 3, "without [oidc]"),
        ("\nsession_lifetime = '12'".into(), 2, "with its unit"),
        ("\nsession_lifetime = 12".into(), 2, "with its unit"),
    ] {
        let said = refusal("127.0.0.1:0", &file);
        let has_place = said.starts_with(&format!("tower-tool: serve.toml:{line}: "));
        assert!(has_place && said.contains(cause) && !said.contains("hunter2"), "{file}\n{said}");
        let from_windows = format!("\u{feff}{}", file.replace('\n', "\r\n"));
        assert_eq!(refusal("127.0.0.1:0", &from_windows), said);
    }
}

#[test]
fn a_server_that_could_not_work_does_not_start() {
    let said = refusal("0.0.0.0:0", &format!("{DATABASE}{OIDC}"));
    assert!(said.contains("needs `url`"), "{said}");
    let said = refusal("127.0.0.1:0", "database.url = 'sqlite:serve.toml'");
    assert!(said.contains("not a database"), "{said}");
    let first = Server::start("127.0.0.1:0", None, |_| {}).unwrap();
    let said = refusal(&first.url["http://".len()..], "");
    assert!(said.contains("cannot listen on"), "{said}");
}

#[tokio::test]
async fn the_manuals_file_starts_a_server() {
    let manual = fs::read_to_string("docs/serve.md").unwrap().replace("\r\n", "\n");
    let blocks = manual.split("```toml\n# serve.toml\n").skip(1);
    let file = String::from_iter(blocks.map(|block| block.split_once("```").unwrap().0));
    let provider = Provider::start();
    let file = file.replace("https://id.example.org", &provider.issuer).replace('\n', "\r\n");
    let elsewhere = tempfile::tempdir().unwrap();
    let server = Server::start("127.0.0.1:0", None, |command| {
        fs::write(elsewhere.path().join("serve.toml"), format!("\u{feff}{file}")).unwrap();
        let variables =
            file.lines().filter_map(|line| line.split_once("_env = \"")?.1.split('"').next());
        command
            .envs(variables.map(|name| (name, &provider.issuer)))
            .env("DATABASE_URL", "sqlite:team.db\n");
        command.arg("--config").arg(elsewhere.path().join("serve.toml"));
    });
    let server = server.unwrap();
    let begun = server.anonymous().get("/login").await;
    assert!(begun.location().contains("&scope=openid+email+profile"), "{begun:?}");
    assert!(elsewhere.path().join("team.db").exists());
}
