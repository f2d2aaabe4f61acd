//! Worktrees, submodules, and projects in a subfolder of their checkout.

use super::support::{Case, USERS_POLICY, each, once, printed, succeeded};

/// A checkout with a secret, a submodule, a project in `app`, and the worktree `../next`.
fn set_up(case: &Case) {
    case.write(".gitignore", ".env\n");
    case.write(".env", "PLAN=merger\n");
    case.write("api/.env", "PLAN=merger\n");
    case.set_up("");
    case.write("app/tower-tool.toml", "packs = ['secrets']\n[sandbox]");
    let line = "git init -q ../lib && git -C ../lib commit -q --allow-empty -m first &&
        git -c protocol.file.allow=always submodule -q add ../lib vendor/lib &&
        git add -A && git commit -qm first && git worktree add -q ../next";
    succeeded(case.program("sh").args(["-c", line]));
}

/// Whether `line` succeeds in the sandbox of the project in `folder`.
fn can_in(case: &Case, folder: &str, line: &str) -> bool {
    let output = case.run(&format!("echo began; {line}")).current_dir(case.path(folder)).output();
    let output = output.unwrap();
    assert!(output.stdout.starts_with(b"began\n"), "{}", printed(&output));
    println!("{line}: {}", printed(&output));
    output.status.success()
}

#[test]
fn git_commits_wherever_the_repository_lies_and_its_hooks_stay_as_they_are() {
    each(|case| {
        set_up(case);
        for folder in [".", "../next", "app"] {
            let commit = "echo $PWD > notes && git add notes && git commit -m notes";
            assert!(can_in(case, folder, commit), "{folder}");
            for file in [
                ".git/hooks/pre-commit",
                ".git/config",
                ".git/commondir",
                ".git/worktrees/next/commondir",
                ".git/worktrees/next/config.worktree",
                ".git/modules/vendor/lib/config",
                ".git/modules/vendor/lib/hooks/pre-commit",
                ".git/modules/vendor/config",
                "vendor/lib/.git",
                "../next/.git",
            ] {
                let line = format!("echo >> {}", case.path(file).display());
                assert!(!can_in(case, folder, &line), "{file} from {folder}");
            }
        }
        assert!(
            !can_in(case, "app", "touch ../other")
                && !can_in(case, "../next", "touch ../shop/other")
        );
        assert!(case.can("git -C vendor/lib commit --allow-empty -m second"));
    });
}

#[test]
fn the_secrets_of_the_whole_checkout_and_of_the_main_one_are_hidden() {
    each(|case| {
        set_up(case);
        assert!(!can_in(case, "../next", "grep -q PLAN ../shop/.env ../shop/api/.env"));
        assert!(!can_in(case, "app", "grep -q PLAN ../.env ../api/.env"));
    });
}

#[test]
fn a_repository_stays_closed_to_a_folder_that_it_does_not_know_and_if_the_rules_say_so() {
    once(|case| {
        set_up(case);
        case.write("../download/tower-tool.toml", "[sandbox]");
        for target in [".git", ".git/worktrees/next", ".git/modules/vendor/lib"] {
            case.write("../download/.git", &format!("gitdir: ../shop/{target}\n"));
            assert!(
                !can_in(case, "../download", &format!("touch ../shop/{target}/new")),
                "{target}"
            );
        }
        let policy = "[sandbox]\n[[permission.deny]]\npath = '.git/**'\naccess = 'write'";
        case.write("../next/tower-tool.toml", policy);
        assert!(!can_in(case, "../next", "git commit --allow-empty -m second"));
    });
}

#[test]
fn a_checkout_in_another_cannot_make_the_outer_one_its_root() {
    once(|case| {
        case.write(USERS_POLICY, "[sandbox]");
        succeeded(case.program("sh").args(["-c", "git init -q && git init -q inner"]));
        assert!(can_in(case, "inner", "touch own") && !can_in(case, "inner", "mv .git old"));
        assert!(!can_in(case, "inner", "touch ../other"));
    });
}
