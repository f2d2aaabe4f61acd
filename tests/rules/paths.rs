use serde_json::{Value, json};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::project::{Project, answer, sample_rules};

#[track_caller]
fn expect(rules: &Rules, expected: &str, paths: &[&str]) {
    for path in paths {
        assert_eq!(answer(rules, "write_file", json!({"path": path})), expected, "{path:?}");
    }
}

#[test]
fn deny_matches_every_spelling() {
    let project = Project::new();
    let (root, home) = (project.root.display(), project.home.display());
    expect(
        &project.rules(Effect::Allow, sample_rules()),
        "deny",
        &[
            &format!("{root}/.env"),
            &format!("{home}/KEYS/a"),
            &format!("file://{home}/keys/a"),
            &format!("/..{root}/app/notes"),
            &format!("FILE:{home}/keys/a"),
            "$HOME/keys/a",
            "${HOME}/keys",
            "~/keys",
            "~//keys/./a",
            "~/project/.env",
            ".env/",
            " .env ",
            "\".env\"",
            "/elsewhere/.env",
            "app/Secrets/new",
            "app/ſecrets/new",
            "app/a.txt/../notes",
        ],
    );
}

#[test]
fn deny_matches_an_accent_in_either_unicode_form() {
    let project = Project::new();
    for pattern in ["cl\u{e9}s/*.pem", "cle\u{301}s/*.pem", "*\u{e9}s", "*e\u{301}s"] {
        let rules = project.rules(Effect::Allow, [Rule::deny().paths([pattern])]);
        expect(&rules, "deny", &["cl\u{e9}s/a.pem", "cle\u{301}s/a.pem", "CLE\u{301}S/a.pem"]);
        expect(&rules, "allow", &["cles/a.pem"]);
    }
}

#[test]
fn deny_follows_links_both_ways() {
    let project = Project::new();
    project.file("other/deep/a", "");
    project.link("app/deep", "../other/deep");
    project.link("app/keys", project.home.join("keys").to_str().unwrap());
    project.link("app/chain", "notes");
    project.link("other/.env", "../app/a.txt");
    project.link("app/through", "../other/.env");
    project.link("secrets", "other/vault");
    expect(
        &project.rules(Effect::Allow, sample_rules()),
        "deny",
        &[
            "app/keys/new",
            "app/chain",
            "app/through",
            "other/vault/a",
            // The parent of the link's target, as the system reads it, and the link's own, as many tools do.
            "app/deep/../../../keys/a",
            "app/deep/../notes",
        ],
    );
}

#[test]
fn allow_needs_every_reading_to_stay_inside() {
    let project = Project::new();
    project.link("alias", "app");
    let rules = project.rules(Effect::Ask, sample_rules());
    let absolute = format!("{}/app/b", project.root.display());
    expect(
        &rules,
        "allow",
        &["alias/a.txt", &absolute, "app", "app/new/../b", "~/project/app/b", "app/é b"],
    );
    expect(&rules, "ask", &["APP/a.txt", "app/out/../b", "app/..", "", "/app/a", "other/app/a"]);
}

#[test]
fn a_link_does_not_widen_an_allow_rule() {
    let project = Project::new();
    expect(
        &project.rules(Effect::Ask, [Rule::allow().paths(["app/out/**"])]),
        "ask",
        &["app/out/a", "other/a"],
    );
}

#[test]
fn the_root_may_be_a_link_or_lie_in_a_folder_of_a_denied_name() {
    let project = Project::new();
    project.file("secrets/inner/app/a", "");
    project.link("entry", "secrets/inner");
    let rules = Rules::builder(Effect::Ask)
        .root(project.root.join("entry"))
        .rules(sample_rules())
        .build()
        .unwrap();
    expect(&rules, "allow", &["app/a", project.root.join("entry/app/a").to_str().unwrap()]);
}

#[test]
fn patterns_read_as_in_gitignore() {
    let project = Project::new();
    let keys = format!("{}/keys/*", project.home.display());
    for (rule, pattern, matching, other) in [
        (Rule::allow(), "*.md", &["a.md", "docs/b.md"][..], &["../a.md", "a.md/b"][..]),
        (Rule::allow(), "app/*", &["app/a"], &["app/b/c"]),
        (Rule::allow(), "docs/", &["docs/a/b", "app/docs/a"], &["docs2/a"]),
        (Rule::allow(), "/other/**", &["other/a"], &["/other/a", "app/other/a"]),
        (Rule::allow(), "/**", &["a"], &["../a"]),
        (Rule::allow(), ".", &["a/b"], &["../a"]),
        (Rule::allow(), "src/**/*.{rs,toml}", &["src/a.rs", "src/a/b.toml"], &["src/a.c"]),
        (Rule::allow(), &keys, &["../keys/b"], &["keys/b"]),
        (Rule::deny(), "*.PEM", &["a/.b.pem", "/c.pem", "a.pem/b"], &["a.pem2"]),
        (Rule::deny(), "a*b*a", &["aba", "a.b.a"], &["ab", "a", "aa"]),
        (Rule::deny(), "id{,_*}", &["id", "id_rsa"], &["idx"]),
        (Rule::deny(), "{a,b}{c,{d,e}}?", &["ac1", "be2"], &["ac", "ce1"]),
        (Rule::deny(), "/build", &["build/a", "/build"], &["app/build"]),
        (Rule::deny(), "./build", &["build/a", "/build"], &["app/build"]),
        (Rule::deny(), "**/.git/config", &["a/.git/config", "../.git/config"], &[".git/HEAD"]),
        (Rule::deny(), "../keys", &["~/keys/a"], &["keys/a"]),
        (Rule::deny(), "app/\\[id\\]", &["app/[id]/a"], &["app/i"]),
    ] {
        let rules = project.rules(Effect::Ask, [rule.paths([pattern])]);
        let asks = |path: &&str| answer(&rules, "write", json!({"path": path})) == "ask";
        assert!(!matching.iter().any(asks) && other.iter().all(asks), "{pattern}");
    }
}

#[test]
fn allow_rules_share_the_paths_of_a_call() {
    let project = Project::new();
    let copy = |rules: &Rules, a, b| answer(rules, "copy", json!({"a": a, "b": b}));
    let rule = |arg, path| Rule::allow().arg(arg).paths([path]);
    let rules = project.rules(Effect::Ask, [rule("a", "app/**"), rule("b", "other/**")]);
    assert_eq!(copy(&rules, "app/a", "other/a"), "allow");
    assert_eq!(copy(&rules, "app/a", "app/b"), "ask");
}

#[test]
fn moving_a_folder_that_holds_a_denied_path_is_denied() {
    let project = Project::new();
    project.file("certs/old/a.pem", "");
    project.file("certs/text/a.txt", "");
    let rules =
        project.rules(Effect::Allow, [Rule::deny().paths(["config/prod/key", "certs/**/*.pem"])]);
    for (source, destination, expected) in [
        ("config", "b", "deny"),
        ("b", "config/prod", "deny"),
        ("certs", "b", "deny"),
        ("certs/old", "b", "deny"),
        ("certs/text", "b", "allow"),
        ("certs/text/a.txt", "certs/b.txt", "allow"),
        ("config/dev", "b", "allow"),
    ] {
        let input = json!({"source": source, "destination": destination});
        assert_eq!(answer(&rules, "relocate", input), expected, "{source} to {destination}");
    }
    assert_eq!(answer(&rules, "delete_folder", json!({"path": "config"})), "deny");
    assert_eq!(answer(&rules, "list_directory", json!({"path": "config"})), "allow");
}

#[test]
fn what_cannot_be_resolved_needs_a_person() {
    let project = Project::new();
    project.link("app/loop", "loop");
    let rules = project.rules(Effect::Allow, sample_rules());
    let long = "a/../".repeat(1000);
    expect(&rules, "person", &["app/loop/a", ".env\0.txt", "~root/keys", "file:///%2ea", &long]);
    expect(&rules, "deny", &["file:///%2eenv"]);
    expect(&rules, "person", &["~jo.doe", "file:///.env#top"]);
    expect(&rules, "allow", &["$HOMEWORK/keys", "file:///a%20b"]);
    let many = |count| answer(&rules, "read", json!({"paths": Value::from(vec!["app/a"; count])}));
    assert_eq!([many(1000), many(1001)], ["allow", "person"]);
}

#[test]
fn a_file_address_can_be_denied_but_a_folders_allow_rule_does_not_cover_it() {
    let project = Project::new();
    let rules = project.rules(Effect::Ask, sample_rules());
    for argument in ["path", "uri", "url"] {
        let judge = |path: &str| {
            let address = format!("file://{}/{path}", project.root.display());
            answer(&rules, "read", json!({ argument: address }))
        };
        assert_eq!([".env", "app/../.env", "app/notes"].map(judge), ["deny"; 3]);
        assert_eq!(["app/..\\.env", ".e\tnv", ".e\nnv"].map(judge), ["person"; 3]);
        // A tool that takes the address for a name would work in a folder called `file:`.
        assert_eq!(judge("app/a.txt"), "ask");
    }
}

#[test]
fn deny_knows_the_data_volume_of_macos() {
    let project = Project::new();
    let (rules, home) = (project.rules(Effect::Allow, sample_rules()), project.home.display());
    for volume in ["/System/Volumes/Data", "/system/VOLUMES/data"] {
        expect(&rules, "deny", &[&format!("{volume}{home}/keys/a")]);
        expect(&rules, "allow", &[&format!("{volume}{home}/letters/a")]);
    }
    expect(&rules, "allow", &[&format!("/System/Volumes/Other{home}/keys/a")]);
}

/// As `/tmp` is on macOS.
#[test]
fn an_exception_holds_for_a_folder_that_is_a_link() {
    let (project, outside) = (Project::new(), tempfile::tempdir().unwrap());
    let [link, real] = ["tmp", "private"].map(|name| outside.path().join(name));
    std::fs::create_dir(&real).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    std::os::unix::fs::symlink(project.file("b.pem", ""), real.join("out")).unwrap();
    let (link, real) = (link.display(), real.display());
    for exception in [format!("{link}/**"), link.to_string()] {
        let rules = project.rules(Effect::Allow, [Rule::deny().paths("*.pem").except(exception)]);
        expect(&rules, "allow", &[&format!("{link}/a.pem"), &format!("{real}/a.pem")]);
        expect(&rules, "deny", &["a.pem", &format!("{link}/out"), &format!("{link}/../a.pem")]);
    }
}
