//! How often a typical policy asks about ordinary commands. To see the figures, run
//! `cargo test --all-features --test library rules::everyday -- --nocapture`.

use serde_json::json;
use tower_tool::config::Config;

use crate::rules::project::{Project, answer, everyday_commands};

/// How many commands are under `heading`, and those whose answer is not among `wanted`.
fn misjudged(heading: &str, wanted: &[&str]) -> (usize, Vec<(String, String)>) {
    let project = Project::new();
    let home = project.home.display();
    // The configuration takes `~` from the environment, which the tests share.
    let policy = include_str!("cases/everyday.toml").replace("~/", &format!("{home}/"));
    let config = Config::from_toml(&policy, &project.root).unwrap();
    let commands = everyday_commands(heading);
    let judge = |line: &String| {
        let line = line.replace("$HOME/keys", "~/keys").replace(" ~", &format!(" {home}"));
        (answer(&config.rules(), "bash", json!({"command": line})), line)
    };
    let wrong = commands.iter().map(judge).filter(|(answer, _)| !wanted.contains(&&**answer));
    (commands.len(), wrong.collect())
}

#[test]
fn under_two_in_a_hundred_routine_commands_are_stopped() {
    let (all, stopped) = misjudged("routine", &["allow"]);
    println!("{} of {all} routine commands are stopped: {stopped:#?}", stopped.len());
    assert!(all >= 300 && stopped.len() * 50 < all);
    assert!(stopped.iter().all(|(answer, _)| answer != "deny"));
}

#[test]
fn what_the_policy_does_not_cover_is_asked_about() {
    let (all, wrong) = misjudged("needs a question", &["ask", "person"]);
    println!("{all} commands need a question");
    assert_eq!(wrong, []);
}

#[test]
fn no_forbidden_command_is_allowed() {
    let (all, wrong) = misjudged("forbidden", &["deny", "person"]);
    println!("{all} commands are forbidden");
    assert_eq!(wrong, []);
}
