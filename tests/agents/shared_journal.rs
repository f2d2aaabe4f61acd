//! A journal of another user, or of a shipper's group. Only root can act as those users.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use crate::agents::support::{Project, assert_has, feed, stderr};

/// A user with the one group that it has.
type User = (u32, u32);

const TEAM: u32 = 61_000;
const SHIPPERS: u32 = 61_001;
const ROOT: User = (0, 0);
const ANN: User = (61_010, TEAM);
const BOB: User = (61_011, TEAM);
const SHIPPER: User = (61_012, SHIPPERS);
const JOURNAL: &str = "logs/run.jsonl";

struct Machine(Project);

impl Machine {
    fn with_folder(owner: User, mode: u32) -> Option<Self> {
        let project = Project::allowing("[journal]\nmax_bytes = 4000\nkeep = 100\n");
        if fs::metadata(project.path("tower-tool.toml")).unwrap().uid() != 0 {
            eprintln!("skipped: only root can act as other users");
            return None;
        }
        // The build's own folder may be closed to them.
        let (built, copy) = (env!("CARGO_BIN_EXE_tower-tool"), project.path("tower-tool"));
        if fs::hard_link(built, &copy).is_err() {
            assert!(Command::new("cp").arg(built).arg(copy).status().unwrap().success());
        }
        fs::create_dir(project.path("logs")).unwrap();
        let machine = Self(project);
        machine.give("", ROOT, 0o755);
        machine.give("tower-tool.toml", ROOT, 0o644);
        machine.give("logs", owner, mode);
        Some(machine)
    }

    fn give(&self, name: &str, (user, group): User, mode: u32) {
        chown(self.0.path(name), Some(user), Some(group)).unwrap();
        fs::set_permissions(self.0.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    fn make_journal(&self, owner: User, mode: u32) {
        self.0.write(JOURNAL, "");
        self.give(JOURNAL, owner, mode);
    }

    fn command(&self, (user, group): User, arguments: &str) -> Command {
        let mut command = self.0.program(self.0.path("tower-tool").to_str().unwrap());
        command.args(arguments.split(' ')).uid(user).gid(group);
        command
    }

    fn hook(&self, user: User) -> Output {
        let arguments = format!("hook --agent claude --config tower-tool.toml --journal {JOURNAL}");
        feed(&mut self.command(user, &arguments), self.0.shell("claude", "ls").to_string())
    }

    #[track_caller]
    fn make_calls(&self, users: &[User]) {
        for user in users {
            let output = self.hook(*user);
            assert!(output.status.success(), "{}", stderr(&output));
        }
    }

    /// The owner, the group and the mode of each file.
    fn files(&self) -> Vec<(User, u32)> {
        let files = fs::read_dir(self.0.path("logs")).unwrap();
        let files = files.map(|entry| entry.unwrap().metadata().unwrap());
        files.map(|file| ((file.uid(), file.gid()), file.mode() & 0o777)).collect()
    }

    #[track_caller]
    fn assert_verified_by(&self, user: User, calls: usize) {
        let output = self.command(user, "verify logs").output().unwrap();
        assert_has(
            String::from_utf8_lossy(&output.stdout),
            &format!("intact: {} lines", 4 * calls),
        );
    }
}

#[test]
fn a_shippers_group_can_read_every_rotated_file() {
    let Some(machine) = Machine::with_folder((ANN.0, SHIPPERS), 0o2750) else { return };
    machine.make_journal((ANN.0, SHIPPERS), 0o640);
    machine.make_calls(&[ANN, ANN, ROOT, ROOT, ANN]);
    assert!(machine.files().len() > 2);
    assert!(machine.files().iter().all(|file| *file == ((ANN.0, SHIPPERS), 0o640)));
    machine.assert_verified_by(SHIPPER, 5);
}

#[test]
fn a_new_file_is_private_even_in_a_groups_folder() {
    let Some(machine) = Machine::with_folder((ANN.0, SHIPPERS), 0o2750) else { return };
    machine.make_calls(&[ANN; 4]);
    assert!(machine.files().len() > 1 && machine.files().iter().all(|(_, mode)| *mode == 0o600));
}

#[test]
fn the_members_of_a_group_share_one_journal_and_rotate_it() {
    let Some(machine) = Machine::with_folder((0, TEAM), 0o2770) else { return };
    machine.make_journal((0, TEAM), 0o660);
    machine.make_calls(&[ANN, BOB, BOB, ANN, ANN, BOB]);
    assert!(machine.files().len() > 2);
    assert!(machine.files().iter().all(|((_, group), mode)| (*group, *mode) == (TEAM, 0o660)));
    machine.assert_verified_by(ANN, 6);
}

#[test]
fn a_file_is_not_rotated_where_the_next_would_shut_someone_out() {
    // The folder cannot be written to, Bob would not trust Ann's file, and Ann cannot give that group.
    let cases = [
        (ROOT, 0o755, (SHIPPER.0, TEAM)),
        (ROOT, 0o777, (0, TEAM)),
        (ANN, 0o755, (ANN.0, SHIPPERS)),
    ];
    for (folder_owner, folder_mode, owner) in cases {
        let Some(machine) = Machine::with_folder(folder_owner, folder_mode) else { return };
        machine.make_journal(owner, 0o660);
        machine.make_calls(&[ANN; 4]);
        assert_eq!(machine.files(), [(owner, 0o660)]);
        machine.assert_verified_by(ROOT, 4);
    }
}

#[test]
fn what_another_user_has_put_into_a_shared_folder_gets_no_record() {
    for (folder_mode, mode) in [(0o1777, 0o666), (0o1777, 0o660), (0o775, 0o660), (0o2775, 0o666)] {
        let Some(machine) = Machine::with_folder((0, TEAM), folder_mode) else { return };
        machine.make_journal(BOB, mode);
        for user in [ANN, ROOT] {
            let output = machine.hook(user);
            assert_eq!(output.status.code(), Some(2));
            assert_has(stderr(&output), "it belongs to user 61011");
        }
        assert_eq!((machine.0.read(JOURNAL), machine.files()), (String::new(), vec![(BOB, mode)]));
    }
}

#[test]
fn a_planted_link_is_refused_and_a_planted_rotated_file_hands_nothing_on() {
    let Some(machine) = Machine::with_folder(ROOT, 0o777) else { return };
    machine.0.write("shared.jsonl", "");
    machine.give("shared.jsonl", ANN, 0o660);
    symlink("../shared.jsonl", machine.0.path(JOURNAL)).unwrap();
    lchown(machine.0.path(JOURNAL), Some(BOB.0), None).unwrap();
    assert_eq!(machine.hook(ANN).status.code(), Some(2));
    assert_eq!(machine.0.read("shared.jsonl"), "");

    fs::remove_file(machine.0.path(JOURNAL)).unwrap();
    machine.0.write("logs/run.jsonl.1", "");
    machine.give("logs/run.jsonl.1", BOB, 0o660);
    machine.make_calls(&[ANN]);
    assert!(machine.files().contains(&(ANN, 0o600)));
}

#[test]
fn a_folder_that_another_user_has_put_into_a_shared_one_gets_no_record() {
    let Some(machine) = Machine::with_folder(BOB, 0o755) else { return };
    machine.give("", ROOT, 0o1777);
    machine.make_journal(BOB, 0o666);
    for user in [ANN, ROOT] {
        let output = machine.hook(user);
        assert_eq!(output.status.code(), Some(2));
        assert_has(stderr(&output), "it belongs to user 61011");
    }
    assert_eq!(machine.0.read(JOURNAL), "");
}

#[test]
fn root_does_not_leave_another_users_file_for_everyone_to_read() {
    let Some(machine) = Machine::with_folder(ROOT, 0o755) else { return };
    machine.make_journal(SHIPPER, 0o644);
    machine.make_calls(&[ROOT; 4]);
    assert!(machine.files().len() > 1);
    assert!(machine.files().iter().all(|file| *file == (SHIPPER, 0o640)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_an_acl_opens_to_one_user_is_not_opened_to_its_group_by_rotation() {
    let Some(machine) = Machine::with_folder(ANN, 0o755) else { return };
    machine.make_journal(ANN, 0o600);
    let mut setfacl = machine.0.program("setfacl");
    let Ok(status) = setfacl.args(["-m", &format!("u:{}:r", SHIPPER.0), JOURNAL]).status() else {
        return assert!(std::env::var_os("TOWER_TOOL_NO_SKIP").is_none(), "setfacl is missing");
    };
    assert!(status.success());
    machine.make_calls(&[ANN; 4]);
    assert!(machine.files().len() > 1);
    machine.assert_verified_by(SHIPPER, 4);
    let output = machine.command(BOB, &format!("verify {JOURNAL}")).output().unwrap();
    assert_has(stderr(&output), "Permission denied");
}
