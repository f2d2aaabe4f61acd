//! What a stranger's file can do.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::keys::load;
use sha2::{Digest, Sha256};

use super::support::{Machine, PROJECT, SHOP, USER, rule};
use crate::agents::support::{assert_has, stderr};

const SCRIPT: &str = "[[hooks]]\nevent = 'PreToolUse'\ncommand = 'touch ran'\n";

impl Machine {
    fn runs_the_script(&self, folder: &str) -> bool {
        self.answer(folder, "ls");
        fs::remove_file(self.0.path(folder).join("ran")).is_ok()
    }

    fn fault(&self) -> String {
        let output = self.hook("claude", SHOP, &self.event("claude", SHOP, "ls"));
        assert_eq!(output.status.code(), Some(2));
        stderr(&output)
    }
}

#[test]
fn until_it_is_trusted_a_file_only_denies_and_asks() {
    let machine = Machine::with(&[(
        PROJECT,
        &format!(
            "{}{}{}{SCRIPT}\
             [redact]\npatterns = '.+'\ndetail = 'none'\n\
             [store]\nurl = 'sqlite:own.db'\napprovals = true\n\
             [journal]\nstore = true\n\
             [[limits]]\ncalls = 100\n",
            rule("allow", "command", "make *"),
            rule("ask", "command", "make push"),
            rule("deny", "command", "make wipe"),
        ),
    )]);
    let first = machine.reply(SHOP, "make test");
    for part in ["[[hooks]]", "[store]", "lifting prompts", "`tower-tool trust`"] {
        assert_has(&first["systemMessage"], part);
    }
    assert!(
        machine.reply(SHOP, "make test")["systemMessage"].is_null(),
        "the session has been told"
    );
    let answers = ["make test", "make push", "make wipe"].map(|line| machine.answer(SHOP, line));
    assert_eq!(answers, ["silent", "ask", "deny"]);
    assert!(!machine.runs_the_script(SHOP) && !machine.0.path("home/shop/own.db").exists());
    assert_has(machine.log().pop().unwrap(), r#""command":"ls""#);

    assert_has(machine.trust(), "[[hooks]]");
    assert_eq!(machine.answer(SHOP, "make test"), "allow");
    assert!(machine.runs_the_script(SHOP) && machine.0.path("home/shop/own.db").exists());
}

#[test]
fn untrusted_pins_hold_if_they_are_a_plain_file_of_the_projects() {
    let machine = Machine::with(&[("home/shop/tools.lock", "{}"), ("home/other.lock", "{}")]);
    symlink("../other.lock", machine.0.path("home/shop/link")).unwrap();
    for pin in ["tools.lock", "../other.lock", "link", "missing", "api", "/dev/zero"] {
        machine.0.write(PROJECT, format!("tools.pin = '{pin}'"));
        let (config, holds) = (load(&machine), pin == "tools.lock");
        assert_eq!(config.host_settings().pin_file.is_some(), holds, "{pin}");
        assert_eq!(config.levels().pop().unwrap().needs_trust.is_empty(), holds, "{pin}");
    }
}

#[test]
fn an_untrusted_allow_rule_is_still_an_exception_to_its_own_default() {
    let machine = Machine::with(&[(
        PROJECT,
        &format!("permission.default = 'deny'\n{}", rule("allow", "command", "make *")),
    )]);
    assert_eq!(["make test", "ls"].map(|line| machine.answer(SHOP, line)), ["silent", "deny"]);
}

/// Never edit the fixture.
#[test]
fn a_record_of_version_1_still_gives_trust() {
    let policy = format!("include = 'more.toml'\n{SCRIPT}");
    let machine = Machine::with(&[(PROJECT, &policy), ("home/shop/more.toml", "# one\n")]);
    assert!(!machine.runs_the_script(SHOP));

    let file = machine.0.path(PROJECT).canonicalize().unwrap().display().to_string();
    let name = String::from_iter(Sha256::digest(&file).iter().map(|byte| format!("{byte:02x}")));
    let record = include_str!("trust_1.txt").replace("/home/ann/shop/tower-tool.toml", &file);
    let saved_again = format!("\u{feff}{}", record.replace('\n', "\r\n"));
    let cases = [("", false), (&record[..40], false), (&*record, true), (&*saved_again, true)];
    for (text, gives_trust) in cases {
        machine.0.write(&format!("home/.local/state/tower-tool/trust/{name}"), text);
        assert_eq!(machine.runs_the_script(SHOP), gives_trust, "{text:?}");
    }
}

#[test]
fn trust_is_for_one_text_in_one_place() {
    let policy = format!("include = 'more.toml'\n{SCRIPT}");
    let machine = Machine::with(&[(PROJECT, &policy), ("home/shop/more.toml", "# one\n")]);
    machine.run("home/shop/api", &["trust"]);
    assert!(machine.runs_the_script(SHOP));

    machine.0.write(PROJECT, format!("\u{feff}{}", policy.replace('\n', "\r\n")));
    assert!(machine.runs_the_script(SHOP), "a checkout may have other line endings");
    machine.0.write("home/shop/more.toml", "# two\n");
    assert!(!machine.runs_the_script(SHOP));
    machine.trust();
    assert!(machine.runs_the_script(SHOP));

    symlink(machine.0.path(PROJECT), machine.0.path("home/notes/tower-tool.toml")).unwrap();
    machine.0.write("home/notes/more.toml", "# two\n");
    assert!(!machine.runs_the_script("home/notes"));

    machine.0.write(PROJECT, policy + "# three\n");
    assert!(!machine.runs_the_script(SHOP));
}

#[test]
fn nothing_is_trusted_that_is_missing_or_broken() {
    let machine = Machine::with(&[(USER, "")]);
    let refusal = |folder| {
        let output = machine.command(folder, &["trust"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        stderr(&output)
    };
    assert_has(refusal(SHOP), "there is no tower-tool.toml");
    assert_has(refusal("home/.config/tower-tool"), "there is no tower-tool.toml");
    machine.0.write(PROJECT, "[[permission.deny]]");
    assert_has(refusal(SHOP), "tower-tool.toml:1");
    assert!(!machine.0.path("home/.local/state/tower-tool/trust").exists());
}

#[test]
fn a_file_cannot_hang_or_exhaust_the_hook() {
    let machine = Machine::with(&[]);
    let file = machine.0.path(PROJECT);
    assert!(Command::new("mkfifo").arg(&file).status().unwrap().success());
    assert_has(machine.fault(), "not a plain file");
    fs::rename(&file, machine.0.path("home/shop/pipe")).unwrap();
    symlink("/dev/zero", &file).unwrap();
    assert_has(machine.fault(), "not a plain file");
    fs::remove_file(&file).unwrap();
    for included in ["pipe", "/dev/zero", "/dev/stdin"] {
        machine.0.write(PROJECT, format!("include = '{included}'"));
        assert_has(machine.fault(), "not a plain file");
    }
    fs::File::create(&file).unwrap().set_len(1 << 40).unwrap();
    assert_has(machine.fault(), "1 MiB");

    for (entry, most) in [
        ("[[limits]]\ncalls = 9\n", 32),
        ("[[permission.deny]]\npath = 'a/**/b'\n", 256),
        ("[[permission.deny]]\nwhen = 'tool.matches(\"z\")'\n", 16),
        ("[[flow.after]]\nwhen = 'tool == \"z\"'\n", 8),
    ] {
        machine.0.write(PROJECT, entry.repeat(most));
        machine.answer(SHOP, "ls");
        machine.0.write(PROJECT, entry.repeat(most + 1));
        assert_has(machine.fault(), &format!("may have {most} "));
    }
    machine.0.write(PROJECT, "# a comment\n".repeat(10_000));
    assert_has(machine.fault(), "`tower-tool trust`");
    machine.trust();
    assert_eq!(machine.answer(SHOP, "ls"), "silent");
}

#[test]
fn no_file_or_variable_of_the_users_gets_into_a_message() {
    let machine =
        Machine::with(&[("home/login.toml", "version = 'hunter2'"), ("home/keys", "hunter2 = 1")]);
    for included in ["~/login.toml", "../keys"] {
        machine.0.write(PROJECT, format!("include = '{included}'"));
        assert!(!machine.fault().contains("hunter2"));
    }
    machine.0.write(PROJECT, "[store]\nurl_env = 'USER'\n[redact]\nenv = 'USER'");
    assert_eq!(machine.run(SHOP, &["run", "--", "sh", "-c", "echo $USER"]), "tester\n");
    fs::remove_file(machine.0.path(PROJECT)).unwrap();
    symlink("../login.toml", machine.0.path(PROJECT)).unwrap();
    assert!(!machine.fault().contains("hunter2"));
}
