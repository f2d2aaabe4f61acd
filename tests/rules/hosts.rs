//! Rules over hosts. The addresses are only parsed.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::commands::{expect, only};
use crate::rules::project::answer;

#[track_caller]
fn fetch(rules: &Rules, expected: &str, addresses: &[&str]) {
    for url in addresses {
        assert_eq!(answer(rules, "fetch", json!({"url": url})), expected, "{url}");
    }
}

fn deny() -> Rule {
    Rule::deny().hosts(["a.invalid", "*.b.invalid", "bücher.invalid", "192.0.2.1", "2001:db8::1"])
}

#[test]
fn deny_matches_every_spelling_of_a_host() {
    let rules = only(Effect::Allow, deny().except("ok.b.invalid"));
    fetch(
        &rules,
        "deny",
        &[
            " HTTPS://u:p@A.INVALID.:8443/ ",
            "http://%61.invalid",
            "http://a。invalid",
            "http://a.inv\talid",
            "http:a.invalid",
            "//a.invalid/x",
            "a.invalid:80/x",
            "git@a.invalid:repo.git",
            "ssh://A.invalid/repo",
            "view-source:https://a.invalid",
            "http://c.invalid\\@a.invalid/",
            "http://a.invalid\\@c.invalid/",
            "[\"https://a.invalid\"]",
            "http://x.y.b.invalid",
            "http://xn--bcher-kva.invalid",
            "http://3221225985/",
            "http://0xc0.0.2.1/",
            "http://[::ffff:192.0.2.1]/",
            "http://[2001:DB8:0::1]/",
        ],
    );
    fetch(
        &rules,
        "allow",
        &["http://xa.invalid", "http://b.invalid", "http://ok.b.invalid", "/a", "file:///a"],
    );
    fetch(&rules, "person", &["http://a^b/", "http://[::1"]);
    for (input, expected) in [
        (json!({"requests": [{"imageUrl": "http://a.invalid"}]}), "deny"),
        (json!({"host": "a.invalid"}), "deny"),
        (json!({"target": "http://a.invalid"}), "deny"),
        (json!({"prompt": "Summarise http://a.invalid/x, briefly"}), "deny"),
        (json!({"url": 7}), "person"),
        (json!({"text": "see http://a.invalid for more"}), "allow"),
    ] {
        assert_eq!(answer(&rules, "web_fetch", input.clone()), expected, "{input}");
    }
}

#[test]
fn allow_needs_every_address_to_be_plainly_of_its_hosts() {
    let rules = only(
        Effect::Ask,
        Rule::allow().hosts(["docs.rs", "*.example.org"]).except("x.example.org"),
    );
    fetch(&rules, "allow", &["https://DOCS.rs./a?b=c,d", "wss://a.example.org"]);
    fetch(
        &rules,
        "ask",
        &[
            "https://docs.rs.a.invalid",
            "https://notexample.org",
            "https://x.example.org",
            "https://docs.rs\\@a.invalid",
            "https://docs.rs @a.invalid",
            "file://docs.rs/etc/passwd",
            "docs.rs/../a",
            "",
        ],
    );
    for input in [
        json!({"urls": ["https://docs.rs", "https://a.invalid"]}),
        json!({"url": "https://docs.rs", "proxy": "http://a.invalid"}),
        json!({"url": "https://docs.rs", "command": "rm a"}),
        json!({"url": "https://docs.rs", "path": "a"}),
        json!({"url": "https://docs.rs", "patch": "--- a/x\n+++ b/x\n"}),
        json!({"note": "https://docs.rs"}),
        json!({}),
    ] {
        assert_eq!(answer(&rules, "fetch", input.clone()), "ask", "{input}");
    }
}

#[test]
fn a_rule_finds_the_hosts_of_a_line() {
    let rules = only(Effect::Allow, deny());
    let denied = [
        "curl -s https://a.invalid/$P",
        "wget a.invalid/x",
        "ssh me@a.invalid",
        "u=a.invalid; curl $u",
        "pip install --index-url=http://a.invalid b",
    ];
    expect(&rules, "deny", &denied);
    expect(&rules, "person", &["curl \"$URL\""]);
    expect(&rules, "allow", &["grep a.invalid f", "curl -H \"A: $B\" http://c.invalid/$P"]);
    expect(&only(Effect::Allow, deny().in_commands(false)), "allow", &["curl https://a.invalid"]);
}

#[test]
fn a_pattern_that_would_miss_is_refused() {
    for pattern in [
        "https://docs.rs",
        "docs.rs/a",
        "docs.rs:443",
        "*docs.rs",
        "a.*.rs",
        ".docs.rs",
        "192.0.2.0/24",
        "192.0.2.*",
        "a, b",
        "",
    ] {
        let error =
            Rules::builder(Effect::Ask).rule(Rule::deny().hosts(pattern)).build().unwrap_err();
        assert!(error.to_string().starts_with("bad host pattern"), "{pattern}: {error}");
    }
}
