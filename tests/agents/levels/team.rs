//! `[team]` in a file, and among the levels.

use std::time::Duration;

use tower_tool::config::Config;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Tool, ToolCall};

use super::keys::{load, trusted};
use super::support::{MACHINE, Machine, PROJECT, USER};
use crate::agents::support::assert_has;

const OURS: &str = "team.url = 'https://ours.example'\n";
const THEIRS: &str = "team.url = 'https://theirs.example'\n";
const PARKS: &str = "store = { url = 'sqlite:a.db', approvals = true, wait = '1s' }\n";
const COLLEAGUE: &str = "[[permission.ask]]\ntool = 'a'\nanother_person = true\n";

fn alone(text: &str) -> Result<Config, String> {
    let text = format!("permission.default = 'ask'\n{text}");
    Config::from_toml(&text, ".").map_err(|error| error.to_string())
}

fn url(config: &Config) -> Option<&str> {
    config.host_settings().team.map(|team| &*team.url)
}

#[test]
fn one_server_has_one_address_however_it_is_typed() {
    for (typed, kept) in [
        (" HTTPS://Ours.Example:443/ ", "https://ours.example"),
        ("https://ours.example/tools/", "https://ours.example/tools"),
        ("http://localhost:7000", "http://localhost:7000"),
        ("http://[::1]:7000/", "http://[::1]:7000"),
    ] {
        assert_eq!(url(&alone(&format!("team.url = '{typed}'")).unwrap()), Some(kept));
    }
    let config = alone(&format!("{OURS}team.wait = '30s'\nteam.bind_to_session = true")).unwrap();
    let team = config.host_settings().team.unwrap();
    assert_eq!((team.wait, team.bind_to_session), (Some(Duration::from_secs(30)), true));
    assert_eq!((team.time_limit, team.expire_after), (Duration::from_secs(5), None));
}

#[test]
fn a_bad_section_is_refused_with_its_cause() {
    for (text, cause) in [
        ("team.url = 'http://ours.example'", "begins with https://"),
        ("team.url = 'http://localhost.ours.example'", "begins with https://"),
        ("team.url = 'ours.example'", "begins with https://"),
        ("team.url = 'https://ann:hunter2@ours.example'", "no password"),
        ("team.url = 'https://ours.example?key=hunter2'", "nothing after"),
        ("team.wait = '1s'", "missing field `url`"),
        (&format!("{OURS}{PARKS}"), "take `approvals` out of `[store]`"),
    ] {
        let error = alone(text).unwrap_err();
        assert_has(&error, cause);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_rust_host_refuses_what_the_team_would_be_asked() {
    let (config, deploy) = (alone(OURS).unwrap(), MockTool::new());
    let runtime = config.builder().tool(Tool::new("deploy", deploy.clone())).start().await.unwrap();
    let refusal = runtime.execute(ToolCall::from_json("deploy", "{}")).await.unwrap_err();
    assert_eq!((refusal.kind(), deploy.call_count()), (ErrorKind::Denied, 0));
}

#[test]
fn no_lower_level_chooses_who_answers_a_higher_one() {
    let (ours, theirs) = (Some("https://ours.example"), Some("https://theirs.example"));
    for (higher, lower, team, overruled) in [
        ("", THEIRS, theirs, None),
        ("store.url = 'sqlite:a.db'", THEIRS, theirs, None),
        (OURS, THEIRS, ours, Some("[team]")),
        (OURS, "team.url = 'https://ours.example/'", ours, None),
        (OURS, &format!("{OURS}team.expire_after = '900h'"), ours, Some("[team]")),
        (OURS, PARKS, ours, Some("`approvals` in [store]")),
        (PARKS, THEIRS, None, Some("[team]")),
        (COLLEAGUE, THEIRS, None, Some("[team]")),
    ] {
        let under_machine = Machine::with(&[(MACHINE, higher), (USER, lower)]);
        for config in [load(&under_machine), load(&trusted(higher, lower))] {
            let left_out = config.levels().pop().unwrap().overruled;
            assert_eq!((url(&config), left_out), (team, Vec::from_iter(overruled)), "{lower}");
            assert_eq!(config.parking_approver().is_some(), higher == PARKS, "{higher} | {lower}");
            assert!(config.host_settings().team.is_none_or(|team| team.expire_after.is_none()));
        }
    }
}

#[test]
fn a_projects_team_waits_for_trust() {
    let machine = Machine::with(&[(PROJECT, THEIRS)]);
    let config = load(&machine);
    assert_eq!((url(&config), &config.levels()[0].needs_trust[..]), (None, &["[team]"][..]));
    machine.trust();
    assert_eq!(url(&load(&machine)), Some("https://theirs.example"));
}
