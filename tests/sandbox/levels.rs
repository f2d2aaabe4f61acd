//! The keys of `[sandbox]`, alone and at several levels.

use tower_tool::config::Config;

use super::support::{Case, Site, USERS_POLICY, each, once, printed, succeeded};
use crate::agents::support::assert_has;

fn with_folders(case: &Case) {
    for file in ["../cache/a/x", "../cache/b/x", "../other/x", "../.ssh/config", "../.npmrc"] {
        case.write(file, "text");
    }
}

#[test]
fn a_project_cannot_add_to_the_users_sandbox() {
    once(|case| {
        let (users, projects) = (Site::start(), Site::start());
        with_folders(case);
        let hosts = format!("'127.0.0.1:{}'", users.port);
        case.write(USERS_POLICY, &format!("[sandbox]\nwritable = '~/cache'\nhosts = {hosts}"));
        case.write("tower-tool.toml", "");
        assert!(case.can("touch ../cache/b/y") && !case.can("touch ../other/y"));

        let keys = "writable = ['~/cache/a', '~/other']\nreadable = '~/.npmrc'\nenv = 'TOKEN'";
        let hosts = format!("hosts = [{hosts}, '127.0.0.1:{}']", projects.port);
        case.write("tower-tool.toml", &format!("[sandbox]\n{keys}\n{hosts}"));
        assert_has(
            succeeded(&mut case.tower_tool(&["trust"])) + &succeeded(&mut case.run("true")),
            "`hosts` in [sandbox]",
        );
        assert!(case.can(&format!("touch own ../cache/a/y && {}", users.fetch())));
        for line in
            ["touch ../other/y", "touch ../cache/b/z", "grep text ../.npmrc", &projects.fetch()]
        {
            assert!(!case.can(line), "{line}");
        }
        assert!(!succeeded(case.run("env").env("TOKEN", "1")).contains("TOKEN"));
        assert_eq!(projects.visits(), 0);
    });
}

#[test]
fn a_project_cannot_widen_the_root_nor_show_a_credential() {
    once(|case| {
        with_folders(case);
        case.write(USERS_POLICY, "[sandbox]");
        case.write("../tower-tool.toml", "[sandbox]");
        assert!(case.can("touch own") && !case.can("touch ../other/y"));

        case.write(USERS_POLICY, "sandbox.writable = '~'");
        case.write("tower-tool.toml", "sandbox.writable = ['~/.ssh', '~/other']");
        assert!(case.can("touch ../other/y") && !case.can("grep text ../.ssh/config"));
    });
}

#[test]
fn a_strangers_file_turns_it_on_and_opens_nothing_until_it_is_trusted() {
    once(|case| {
        with_folders(case);
        let keys = "writable = ['~/other', '~/absent']\nreadable = '~/.npmrc'\nenv = 'TOKEN'";
        case.write("tower-tool.toml", &format!("[sandbox]\n{keys}"));
        let lines = ["touch ../other/y", "grep text ../.npmrc", "test $TOKEN"];
        let run = |line| case.run(line).env("TOKEN", "1").output().unwrap();
        assert!(case.can("touch own") && lines.iter().all(|line| !run(line).status.success()));
        assert_has(printed(&run("true")), "`writable` in [sandbox]");
        succeeded(&mut case.tower_tool(&["trust"]));
        assert!(lines.iter().all(|line| run(line).status.success()));
    });
}

#[test]
fn a_link_that_a_command_makes_does_not_move_a_writable_folder() {
    once(|case| {
        with_folders(case);
        case.set_up("writable = ['out', '~/cache', '~/cache/new']");
        assert!(case.can("ln -s ../other out && ln -s ../other ../cache/new"));
        assert!(!case.can("touch ../other/y"));
    });
}

#[test]
fn with_no_pack_a_command_makes_or_changes_no_policy_in_a_subfolder() {
    each(|case| {
        case.write("tower-tool.toml", "[sandbox]");
        case.write("api/tower-tool.toml", "[sandbox]");
        for line in [
            "mkdir -p web && touch web/tower-tool.toml",
            "touch draft && mv draft web/tower-tool.toml",
            "mkdir -p target/a && touch target/a/tower-tool.toml && mv target/a web",
            "echo > api/tower-tool.toml",
            "rm api/tower-tool.toml",
        ] {
            assert!(!case.can(line), "{line}");
        }
        assert!(
            case.can("grep sandbox api/tower-tool.toml && touch web/a $TMPDIR/tower-tool.toml")
        );
        assert!(!case.path("web/tower-tool.toml").exists() && !case.path("web/a").is_dir());
    });
}

#[test]
fn with_no_pack_a_hard_link_to_a_key_is_hidden() {
    each(|case| {
        case.write("tower-tool.toml", "[sandbox]");
        case.write("../.ssh/id_ed25519", "text");
        std::fs::hard_link(case.path("../.ssh/id_ed25519"), case.path("notes")).unwrap();
        assert!(!case.can("grep text notes"));
    });
}

#[test]
fn the_smallest_limit_counts() {
    once(|case| {
        case.write(USERS_POLICY, "sandbox.max_memory_bytes = 100_000_000");
        case.set_up("max_memory_bytes = 8_000_000_000");
        let take = |megabytes| format!("dd if=/dev/zero of=/dev/null count=1 bs={megabytes}M");
        assert!(case.can(&take(10)) && !case.can(&take(300)));
    });
}

#[test]
fn a_bad_entry_is_named_with_its_line() {
    for (key, cause) in [
        ("hosts = [\n'https://crates.io']", "3: \"https://crates.io\" is not a host"),
        ("writable = '$HOME/.cache'", "2: `$HOME/.cache` is no path"),
        ("readable = '~/.config/*'", "2: `~/.config/*` is no path"),
        ("env = 'TOKEN=abc'", "2: `env` takes the names"),
        ("max_processes = 0", "2: invalid value"),
        ("enabled = false", "2: unknown field `enabled`"),
    ] {
        assert_has(
            Config::from_toml(&format!("[sandbox]\n{key}\n[permission]\ndefault = 'ask'"), ".")
                .unwrap_err(),
            cause,
        );
    }
}
