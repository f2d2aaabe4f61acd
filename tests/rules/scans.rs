//! Searching, packing or removing a folder that holds a denied path.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Pack, Rule, Rules};

use crate::rules::project::{Project, answer};

fn project() -> Project {
    let project = Project::new();
    for file in
        ["../.ssh/id_rsa", "../.config/gh/hosts.yml", "../.cargo/registry/a", "config/prod.yml"]
    {
        project.file(file, "");
    }
    project
}

fn protective(project: &Project) -> Rules {
    let builder = Rules::builder(Effect::Allow).root(&project.root).home(&project.home);
    builder.packs(Pack::PROTECTIVE).rule(Rule::deny().paths("config/prod.yml")).build().unwrap()
}

#[track_caller]
fn lines(rules: &Rules, expected: &str, lines: &str) {
    let all =
        lines.trim().lines().map(|line| (line, answer(rules, "bash", json!({ "command": line }))));
    let wrong = Vec::from_iter(all.filter(|(_, given)| given != expected));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_folder_above_a_denied_place_is_read_whole_only_if_a_person_agrees() {
    let project = project();
    project.link("up", "..");
    let whole = r#"
        tar czf a.tgz ~
        tar czf a.tgz -C ~ .
        cd && tar cf - . | wc -c
        zip -r a.zip "$HOME"
        7z a a.7z ~
        rclone copy ~/.config backup:a
        grep -r KEY ..
        grep -R KEY up/
        grep -r KEY ~/.config/*
        cd ~/.config && grep -r KEY *
        cd ~ && grep -r KEY
        cd ~; rg --hidden KEY
        diff -r ~ other
        find ~ -type f -exec cat {} +
        find ~ -type f | xargs grep KEY"#;
    let rules = protective(&project);
    lines(&rules, "person", whole);
    for tool in ["Grep", "grep_search", "search_file_content"] {
        assert_eq!(answer(&rules, tool, json!({"pattern": "KEY", "path": "~"})), "person");
    }
}

#[test]
fn the_project_and_folders_with_nothing_denied_are_read_unasked() {
    let project = project();
    let everyday = "
        grep -r KEY .
        grep -r KEY config
        rg KEY
        tar czf a.tgz .
        tar czf a.tgz -C .. project
        cd other && make; cd .. && grep -r KEY . *
        cd .. && ls; cd project && rg KEY
        cd ~ && ps | rg cargo
        rg KEY ~/.cargo ~/keys
        rg --files ~; ls -R ~; du -sh ~; find ~ -name '*.rs'";
    let rules = protective(&project);
    lines(&rules, "allow", everyday);
    assert_eq!(answer(&rules, "Grep", json!({"pattern": "KEY"})), "allow");
    for tool in ["Glob", "list_directory", "search_files"] {
        assert_eq!(answer(&rules, tool, json!({"pattern": "*", "path": "~"})), "allow");
    }
}

#[test]
fn a_home_folder_is_no_project() {
    let mut project = project();
    project.root = project.home.clone();
    let rules = protective(&project);
    lines(&rules, "person", "grep -r KEY .\nrg KEY");
    lines(&rules, "allow", "grep -r KEY project");
    assert_eq!(answer(&rules, "Grep", json!({"pattern": "KEY"})), "person");
}

#[test]
fn fetched_packages_are_removed_whatever_settings_they_bring() {
    let project = project();
    for file in [
        "build/_deps/fmt-src/.git/config",
        "vendor/a/b/.pre-commit-config.yaml",
        ".tox/py/lib/a/.claude/settings.json",
        "app/.claude/settings.json",
    ] {
        project.file(file, "");
    }
    let rules = protective(&project);
    lines(&rules, "allow", "rm -rf build\nrm -rf vendor\nrm -rf vendor/a\nrm -rf .tox");
    lines(&rules, "deny", "rm -rf app");
}
