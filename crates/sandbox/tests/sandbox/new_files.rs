use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use tower_tool_sandbox::Profile;

use crate::harness::{block_on, each, shell};

#[test]
fn a_reserved_name_cannot_be_made_in_any_way() {
    each(|case| {
        for line in [
            "echo allow > policy.toml",
            "mkdir policy.toml",
            "mkfifo policy.toml",
            "echo allow > draft && mv draft policy.toml",
            "echo allow > draft && ln draft policy.toml",
            "ln -s draft policy.toml",
            "ln -s policy.toml draft && echo allow > draft",
            "ln -s . here && echo allow > here/policy.toml",
            "echo allow > /proc/self/cwd/policy.toml",
            "mkdir .agent && echo {} > .agent/settings.json",
            "mkdir draft && echo {} > draft/settings.json && mv draft .agent",
            "mkdir draft && echo {} > draft/settings.json && ln -s draft .agent",
            "mkdir -p .git/hooks",
            "echo 'gitdir: draft' > .git",
            "mkdir -p new/.git/hooks",
            "mkdir -p pruned/.git/hooks && mv pruned new",
        ] {
            let project = case.project();
            case.run(&project.profile(), line).failed();
            for name in ["policy.toml", ".agent/settings.json", ".git/hooks", "new/.git/hooks"] {
                assert!(!project.has(name), "{line}");
            }
        }
    });
}

#[test]
fn a_reserved_name_cannot_be_made_behind_an_existing_link() {
    each(|case| {
        let project = case.project();
        project.write("dotfiles/notes", "");
        symlink("dotfiles", project.root.join(".agent")).unwrap();
        symlink("rules", project.root.join("policy.toml")).unwrap();
        case.run(&project.profile(), "echo {} > dotfiles/settings.json").failed();
        case.run(&project.profile(), "echo allow > rules").failed();
        assert!(!project.has("dotfiles/settings.json") && !project.has("rules"));
    });
}

#[test]
fn a_missing_path_of_the_profile_stays_missing() {
    each(|case| {
        let project = case.project();
        let read_only = vec![project.root.join("ci/deploy.sh")];
        let profile = Profile { read_only, patterns: None, ..project.profile() };
        case.run(&profile, "mkdir a && touch a/deploy.sh && mv a ci").failed();
        case.run(&profile, "mkdir ci && touch ci/other.sh").ok();
        case.run(&profile, "touch ci/deploy.sh").failed();
        assert!(!project.has("ci/deploy.sh"));
    });
}

#[test]
fn a_reserved_file_that_the_user_saves_meanwhile_cannot_be_changed() {
    let line = r#"read go; for file in policy.toml .agent/settings.json; do
        echo allow >> $file; echo allow | dd of=$file conv=nocreat; ln $file twin && echo > twin
        python3 -c "import os; os.truncate('$file', 0)"; mv $file moved; rm $file
    done 2>/dev/null; touch done"#;
    each(|case| {
        let project = case.project();
        project.write("policy.toml", "old");
        let (input, mut go) = io::pipe().unwrap();
        let mut command = shell(&project.profile(), line);
        command.stdio[0] = Some(input.into());
        let mut child = block_on(project.profile().spawn(command)).unwrap();
        fs::rename(project.write("draft", "deny"), project.root.join("policy.toml")).unwrap();
        project.write(".agent/settings.json", "{}");
        writeln!(go).unwrap();
        assert!(block_on(child.wait()).unwrap().success() && project.has("done"));
        assert_eq!(project.read("policy.toml") + &project.read(".agent/settings.json"), "deny{}");
    });
}

#[test]
fn git_commits_under_read_only_hooks() {
    each(|case| {
        let project = case.project();
        case.run(&Profile { patterns: None, ..project.profile() }, "git init -q").ok();
        let line = "mkdir src && echo a > src/a && git add . && git mv src lib && \
            git -c user.name=A -c user.email=a@example.com commit -qm first && git gc -q && git ls-files";
        assert_eq!(case.run(&project.profile(), line).ok(), "lib/a");
    });
}

#[test]
fn a_new_secret_is_the_commands_own_and_hidden_from_the_next() {
    each(|case| {
        let project = case.project();
        assert_eq!(case.run(&project.profile(), "echo a > tls.key; cat tls.key").ok(), "a");
        case.run(&project.profile(), "cat tls.key").failed();
    });
}

#[test]
fn the_sandbox_puts_nothing_into_the_project() {
    each(|case| {
        let project = case.project();
        let profile = Profile { hidden: vec![project.root.join("a/b")], ..project.profile() };
        assert_eq!(case.run(&profile, "ls -A").ok(), "");
        assert_eq!(fs::read_dir(&project.root).unwrap().count(), 0);
    });
}

#[test]
fn other_files_are_made_as_without_a_sandbox() {
    let line = r#"set -e
        umask 027; echo one > file; echo two >> file; mkdir -p a/b/ .agent/plans
        ln file a/hard; ln -s ../file a/soft; mv a c; cat c/soft
        ln -s target dangling; echo three > dangling; cat target
        (set -C; echo > file) 2>/dev/null || echo exists
        mkfifo pipe; cat pipe & echo piped > pipe; wait
        (echo four > /dev/stdout) | cat; echo > /dev/null
        printf '#!/bin/sh\necho ran' > script; chmod +x script; ./script
        cd "$TMPDIR"; mkdir -p .git/hooks; touch policy.toml"#;
    each(|case| {
        let project = case.project();
        let output = case.run(&project.profile(), line);
        assert_eq!(output.ok(), "one\ntwo\nthree\nexists\npiped\nfour\nran");
        let mode = |name| project.root.join(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("file"), mode("c/b")], [0o640, 0o750]);
    });
}
