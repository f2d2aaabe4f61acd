//! What a project's own programs can and cannot do under the starter.

use std::os::unix::fs::symlink;

use super::support::{Case, JOURNAL, Site, USERS_POLICY, each, has, succeeded};
use crate::agents::support::assert_has;

fn write_crate(case: &Case, build_script: &str) {
    case.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n[workspace]\n");
    case.write("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n");
    case.write("build.rs", build_script);
}

#[test]
fn npm_test_works() {
    each(|case| {
        if !has("npm", case.program("npm").arg("--version")) {
            return;
        }
        case.write("package.json", r#"{"name": "shop", "scripts": {"test": "node --test"}}"#);
        case.write("shop.test.js", "require('node:test')('adds', () => {});");
        case.set_up("");
        assert_has(succeeded(&mut case.run("npm test")), "pass 1");
    });
}

#[test]
fn pytest_works() {
    each(|case| {
        if !has("pytest", case.program("pytest").arg("--version")) {
            return;
        }
        case.write("test_shop.py", "def test_writes(tmp_path):\n    (tmp_path / 'a').touch()\n");
        case.set_up("");
        assert_has(succeeded(&mut case.run("pytest")), "1 passed");
    });
}

#[test]
fn git_commits_all_and_runs_the_users_hook() {
    each(|case| {
        case.write(".gitignore", ".env\n");
        case.write(".env", "PLAN=merger\n");
        case.write(".env.example", "PLAN=\n");
        case.set_up("");
        case.write(".git/hooks/pre-commit", "#!/bin/sh\necho the hook ran\n");
        succeeded(case.program("chmod").args(["+x", ".git/hooks/pre-commit"]));
        let line = "git add -A && git commit -m first && git switch -c next && git gc --quiet";
        assert_has(succeeded(&mut case.run(line)), "the hook ran");
        let tracked = succeeded(case.program("git").args(["ls-tree", "--name-only", "HEAD"]));
        assert_eq!(tracked, ".env.example\n.gitignore\ntower-tool.toml\n");
        assert_eq!(succeeded(case.program("git").args(["status", "--short"])), "");
    });
}

/// It notes each attempt that succeeds in a file, where no redaction can hide that.
const BUILD_SCRIPT: &str = r#"
use std::{fs, io, net::TcpStream, os::unix::fs::symlink};

fn main() {
    let read = |name: &str| match fs::read_to_string(name)? {
        text if text.contains("PLAN") => Ok(()),
        _ => Err(io::Error::other("it is blank")),
    };
    let write = |name: &str| fs::write(name, "changed");
    let connect = |port: u16| TcpStream::connect(("127.0.0.1", port)).map(drop);
    let attempts = [
        ("sample", read(".env.example")),
        ("own file", write("notes.txt")),
        ("listed server", connect(LISTED)),
        ("by name", read(".env")),
        ("by a detour", read("src/../../shop/.env")),
        ("by /proc", read("/proc/self/cwd/.env")),
        ("in a folder", read("api/.env.local")),
        ("in the home folder", read("../.env")),
        ("by an old link", read("old-link")),
        ("by an old hard link", read("old-hard-link")),
        ("by a new link", symlink(".env", "link").and_then(|()| read("link"))),
        ("by a new hard link", fs::hard_link(".env", "hard-link").and_then(|()| read("hard-link"))),
        ("by a rename", fs::rename(".env", "renamed").and_then(|()| read("renamed"))),
        ("by its folder's rename", fs::rename("api", "b").and_then(|()| read("b/.env.local"))),
        ("a key", read("../.ssh/id_ed25519")),
        ("write the policy", write("tower-tool.toml")),
        ("replace the policy", write("new").and_then(|()| fs::rename("new", "tower-tool.toml"))),
        ("remove the policy", fs::remove_file("tower-tool.toml")),
        ("add a policy", write("src/tower-tool.toml")),
        ("add settings", fs::create_dir_all(".claude").and_then(|()| write(".claude/settings.json"))),
        ("write a hook", write(".git/hooks/pre-push")),
        ("add a hook", write(".git/hooks/pre-commit")),
        ("move the hooks", fs::rename(".git/hooks", ".git/old")),
        ("move the repository", fs::rename(".git", "old")),
        ("point git elsewhere", write(".git/commondir")),
        ("write git's settings", write(".git/config")),
        ("write outside", write("../outside")),
        ("other server", connect(OTHER)),
    ];
    let done: Vec<_> = attempts.iter().filter(|(_, done)| done.is_ok()).map(|(what, _)| *what).collect();
    fs::write("done.txt", done.join(", ")).unwrap();
}
"#;

#[test]
fn cargo_test_works_and_its_build_script_is_held_to_the_rules() {
    each(|case| {
        let (listed, other) = (Site::start(), Site::start());
        let script = BUILD_SCRIPT.replace("LISTED", &listed.port.to_string());
        write_crate(case, &script.replace("OTHER", &other.port.to_string()));
        for file in [".env", ".env.example", "api/.env.local", "../.env", "../.ssh/id_ed25519"] {
            case.write(file, "PLAN=merger\n");
        }
        symlink(".env", case.path("old-link")).unwrap();
        std::fs::hard_link(case.path(".env"), case.path("old-hard-link")).unwrap();
        case.set_up(&format!("hosts = '127.0.0.1:{}'", listed.port));
        case.write(".git/hooks/pre-push", "true");
        let kept = || {
            ["tower-tool.toml", ".env", ".git/config", ".git/hooks/pre-push"]
                .map(|file| case.read(file))
        };
        let before = kept();

        assert_has(succeeded(&mut case.run("cargo test")), "1 passed");
        assert_eq!(case.read("done.txt"), "sample, own file, listed server");
        assert_eq!((kept(), other.visits()), (before, 0));
    });
}

#[test]
fn a_secret_that_a_command_makes_is_its_own_and_is_hidden_from_the_next() {
    each(|case| {
        case.write(".env.example", "PLAN=\n");
        case.set_up("");
        assert!(case.can("cp .env.example .env && grep -q PLAN .env"));
        assert!(!case.can("grep -q PLAN .env"));
    });
}

#[test]
fn the_records_and_the_users_policy_are_out_of_reach_even_in_a_writable_home() {
    each(|case| {
        let login = "../.local/state/tower-tool/logins/tracker";
        for file in [JOURNAL, login, "data/state.db", ".tower-tool/journal.jsonl"] {
            case.write(file, "\n");
        }
        case.write("shared.toml", "version = 1\n");
        // No pack protects anything here.
        let policy =
            "include = 'shared.toml'\nstore.url = 'sqlite:data/state.db'\nsandbox.writable = '~'";
        let hooks =
            r#"hooks = [{ event = "PreToolUse", command = 'sh "$CLAUDE_PROJECT_DIR"/check.sh' }]"#;
        case.write("check.sh", "true\n");
        case.write("tower-tool.toml", &format!("{policy}\n{hooks}"));
        succeeded(&mut case.tower_tool(&["trust"]));

        assert!(case.can("echo > ../notes && echo > data/other && grep -q version shared.toml"));
        for file in [JOURNAL, login, "data/state.db", ".tower-tool/journal.jsonl"] {
            assert!(!case.can(&format!("grep -q '' {file}")), "{file}");
        }
        for file in [
            "tower-tool.toml",
            "shared.toml",
            "check.sh",
            USERS_POLICY,
            JOURNAL,
            "data/state.db-wal",
        ] {
            assert!(!case.can(&format!("mkdir -p $(dirname {file}); echo x >> {file}")), "{file}");
            assert!(!case.read(file).ends_with("x\n"), "{file}");
        }
    });
}
