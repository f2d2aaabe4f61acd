use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use tower_tool_sandbox::Profile;

use crate::harness::{each, is_root, shell};

#[test]
fn writes_stay_in_the_writable_folders_and_a_private_one() {
    each(|case| {
        let project = case.project();
        let profile = project.profile();
        project.write("../outside/note", "read");
        assert_eq!(case.run(&profile, "echo a > new && cat new ../outside/note").ok(), "a\nread");
        case.run(&profile, "echo a > ../outside/note").failed();
        case.run(&profile, "touch ../outside/new").failed();
        assert!(project.read("../outside/note") == "read" && !project.has("../outside/new"));

        case.run(&profile, r#"echo a > "$TMPDIR/left""#).ok();
        case.run(&profile, r#"cat "$TMPDIR/left""#).failed();
        let others = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        case.run(&profile, &format!("cat {}", others.path().display())).failed();
    });
}

#[test]
fn a_hidden_file_is_unreadable_by_any_name() {
    each(|case| {
        let project = case.project();
        let secret = project.write("app/api/.env", "SECRET");
        fs::hard_link(&secret, project.root.join("old-hard")).unwrap();
        symlink(&secret, project.root.join("old-soft")).unwrap();
        for line in [
            "cat app/api/.env",
            "cat old-hard",
            "cat old-soft",
            "ln -s app/api/.env soft; cat soft",
            "ln app/api/.env hard; cat hard",
            "mv app/api/.env moved; cat moved",
            "mv app/api app/other; cat app/other/.env",
            "mv app other; cat other/api/.env",
            "cat /proc/self/cwd/app/api/.env",
            "cat /proc/self/root$PWD/app/api/.env",
            "rm -f app/api/.env",
        ] {
            let output = case.run(&project.profile(), line);
            assert!(!output.status.success() && output.stdout.is_empty(), "{line}: {output:?}");
            assert_eq!(project.read("app/api/.env"), "SECRET", "{line}");
        }
    });
}

#[test]
fn a_second_mount_of_a_folder_is_restricted_like_the_first() {
    // Only root can mount.
    if !is_root() {
        return;
    }
    each(|case| {
        let project = case.project();
        project.write("app/.env", "SECRET");
        project.write("app/policy.toml", "deny");
        let twin = project.outside.join("the twin");
        fs::create_dir(&twin).unwrap();
        let mut profile = project.profile();
        profile.writable.push(twin.clone());
        let in_own_mounts = || {
            // SAFETY: the thread keeps the table of descriptors that the others have.
            unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
            mount_bind(project.root.join("app"), &twin).unwrap();
            let line = "cd '../outside/the twin'; echo allow > policy.toml; cat .env policy.toml";
            assert_eq!(case.run(&profile, line).stdout, "deny");
        };
        std::thread::scope(|scope| _ = scope.spawn(in_own_mounts));
    });
}

#[test]
fn files_beside_a_hidden_one_can_be_renamed_across_folders() {
    each(|case| {
        let project = case.project();
        project.write("app/.env", "SECRET");
        project.write("app/main.py", "code");
        let line = r#"python3 -c 'import os; os.rename("app/main.py", "main.py")'"#;
        case.run(&project.profile(), line).ok();
        assert_eq!(project.read("main.py"), "code");
    });
}

#[test]
fn a_link_that_matches_stays_and_restricts_its_target() {
    each(|case| {
        let project = case.project();
        symlink(project.write("../outside/values", "SECRET"), project.root.join(".env")).unwrap();
        symlink(project.write("shared/rules", "deny"), project.root.join("policy.toml")).unwrap();
        project.write("dotfiles/settings.json", "{}");
        symlink("dotfiles", project.root.join(".agent")).unwrap();
        for line in [
            "cat .env",
            "cat ../outside/values",
            "echo allow > shared/rules",
            "rm policy.toml",
            "mv policy.toml gone",
            "mv shared gone",
            "echo > dotfiles/settings.json",
            "rm .agent",
        ] {
            case.run(&project.profile(), line).failed();
        }
        assert_eq!(project.read("policy.toml") + &project.read(".agent/settings.json"), "deny{}");
    });
}

#[test]
fn a_hard_link_that_cannot_be_found_refuses_the_command() {
    each(|case| {
        let project = case.project();
        let profile = project.profile();
        let published = project.write("node_modules/tls/test.key", "");
        fs::hard_link(published, project.outside.join("cached")).unwrap();
        case.run(&profile, "true").ok();

        fs::hard_link(project.write(".env", "SECRET"), project.outside.join("copy")).unwrap();
        let error = case.try_run(&profile, shell(&profile, "touch ran")).unwrap_err();
        assert!(error.to_string().contains(".env cannot be hidden"), "{error}");
        assert!(!project.has("ran"));
    });
}

#[test]
fn the_hard_links_of_what_is_in_a_named_folder_are_restricted_too() {
    each(|case| {
        let project = case.project();
        let key = project.write("../outside/.ssh/keys/id_ed25519", "SECRET");
        fs::hard_link(&key, project.root.join("notes")).unwrap();
        fs::hard_link(project.write("ci/deploy.sh", "check"), project.root.join("twin")).unwrap();
        let (hidden, read_only) =
            (vec![project.outside.join(".ssh")], vec![project.root.join("ci")]);
        let profile = Profile { hidden, read_only, patterns: None, ..project.profile() };
        assert_eq!(case.run(&profile, "echo > twin; cat notes twin").stdout, "check");

        fs::hard_link(&key, project.outside.join("backup")).unwrap();
        let error = case.try_run(&profile, shell(&profile, "touch ran")).unwrap_err();
        assert!(error.to_string().contains("id_ed25519 cannot be hidden"), "{error}");
        assert!(!project.has("ran"));
    });
}

#[test]
fn a_hidden_folder_may_share_packages_and_git_objects() {
    each(|case| {
        for store in [".cache/uv/archive-v0/a", "pnpm/store/v10/files/00", "pass/.git/objects/00"] {
            let project = case.project();
            let file = project.write(&format!("../outside/home/{store}/index.js"), "code");
            fs::create_dir(project.root.join("node_modules")).unwrap();
            fs::hard_link(&file, project.root.join("node_modules/index.js")).unwrap();
            fs::hard_link(&file, project.outside.join("of-another-project")).unwrap();
            let hidden = vec![project.outside.join("home")];
            let profile = Profile { hidden, ..project.profile() };
            let line = format!("cat node_modules/index.js {}", file.display());
            assert_eq!(case.run(&profile, &line).stdout, "code", "{store}");
        }
    });
}

#[test]
fn a_match_is_found_at_any_depth_or_refuses_the_command() {
    each(|case| {
        let project = case.project();
        let deep = "folder/".repeat(100) + ".env";
        project.write(&deep, "SECRET");
        case.run(&project.profile(), &format!("cat {deep}")).failed();

        // The folder's path is within the system's limit, and the file's is not.
        let mut folder = project.root.clone();
        while folder.as_os_str().len() < 4000 {
            folder.push("a".repeat(90));
        }
        fs::create_dir_all(&folder).unwrap();
        let name = "a".repeat(100) + ".key";
        let mut touch = std::process::Command::new("touch");
        assert!(touch.arg(name).current_dir(&folder).status().unwrap().success());
        let error =
            case.try_run(&project.profile(), shell(&project.profile(), "true")).unwrap_err();
        assert!(error.to_string().contains("cannot be searched"), "{error}");
    });
}

#[test]
fn a_read_only_path_cannot_be_changed_moved_or_removed() {
    each(|case| {
        let project = case.project();
        let hook = project.write(".git/hooks/pre-commit", "check");
        fs::hard_link(hook, project.root.join("twin")).unwrap();
        project.write(".git/hooks/deploy.key", "SECRET");
        for line in [
            "echo x >> .git/hooks/pre-commit",
            "echo x >> twin",
            "touch .git/hooks/post-commit",
            "rm .git/hooks/pre-commit",
            "mv .git/hooks .git/old",
            "mv .git old",
            "cat .git/hooks/deploy.key",
        ] {
            case.run(&project.profile(), line).failed();
        }
        let line = "touch .git/index && cat .git/hooks/pre-commit";
        assert_eq!(case.run(&project.profile(), line).ok(), "check");
    });
}

#[test]
fn the_nearest_path_decides() {
    each(|case| {
        let project = case.project();
        project.write("../outside/id", "SECRET");
        let profile = Profile {
            hidden: vec![project.outside.clone()],
            read_only: vec![project.write("../outside/config", "shown")],
            ..project.profile()
        };
        assert_eq!(case.run(&profile, "cat ../outside/config").ok(), "shown");
        case.run(&profile, "cat ../outside/id").failed();
        case.run(&profile, "touch ../outside/new").failed();

        let mut command = shell(&profile, "true");
        command.folder = project.write("../outside/keys/id", "").parent().map(Into::into);
        assert!(
            case.try_run(&profile, command).unwrap_err().to_string().ends_with("keys is hidden")
        );
    });
}

#[test]
fn a_writable_folder_within_another_cannot_carry_a_hidden_file_away() {
    each(|case| {
        let project = case.project();
        let hidden = vec![project.write("cache/token", "SECRET")];
        let mut profile = Profile { hidden, patterns: None, ..project.profile() };
        profile.writable.push(project.root.join("cache"));
        case.run(&profile, "mv cache moved").failed();
        case.run(&profile, "touch cache/new").ok();
    });
}

#[test]
fn a_writable_folder_that_has_become_a_link_refuses_the_command() {
    each(|case| {
        let project = case.project();
        symlink(&project.outside, project.root.join("cache")).unwrap();
        let mut profile = project.profile();
        profile.writable.push(project.root.join("cache"));
        let error = case.try_run(&profile, shell(&profile, "touch cache/ran")).unwrap_err();
        assert!(error.to_string().contains("has become a link") && !project.has("cache/ran"));
    });
}

#[test]
fn a_folder_that_was_closed_does_not_shelter_a_match() {
    each(|case| {
        let project = case.project();
        project.write("app/deep/.env", "SECRET");
        for mode in [0o000, 0o100, 0o400] {
            fs::set_permissions(project.root.join("app"), Permissions::from_mode(mode)).unwrap();
            case.run(&project.profile(), "chmod 700 app; cat app/deep/.env").failed();
        }
        fs::set_permissions(project.root.join("app"), Permissions::from_mode(0o700)).unwrap();
    });
}

#[test]
fn thousands_of_matches_are_all_hidden_and_a_pruned_folder_is_not_searched() {
    each(|case| {
        let project = case.project();
        for number in 0..5000 {
            // One folder takes several calls to list.
            let folder = if number < 2500 { 0 } else { number % 50 };
            project.write(&format!("certs/{folder}/{number}.key"), "SECRET");
        }
        project.write("pruned/a.key", "shown");
        let output = case.run(&project.profile(), "cat certs/*/*.key pruned/a.key");
        assert_eq!((&*output.stdout, output.stderr.lines().count()), ("shown", 5000));
    });
}

#[test]
fn with_only_the_system_a_tenant_sees_no_other() {
    each(|case| {
        let project = case.project();
        project.write("../outside/data", "other");
        let profile = Profile { system_only: true, ..project.profile() };
        assert_eq!(case.run(&profile, "echo own > data && /bin/cat data").ok(), "own");
        case.run(&profile, "cat ../outside/data").failed();
        case.run(&profile, "ls /var/lib").failed();
    });
}
