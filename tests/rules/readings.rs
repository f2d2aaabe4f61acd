//! The ways in which a call reaches a file that it does not name as a rule does.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::access::lines;
use crate::rules::project::{Project, answer};

#[test]
fn a_filter_that_can_select_a_denied_file_needs_a_person() {
    let project = Project::new();
    project.file("app/.env.local", "");
    project.file("vault/a.rs", "");
    let denied = [".env", ".env.*", "*.pem", "credentials.json", "vault/**"];
    let rules = project.rules(Effect::Allow, [Rule::deny().paths(denied)]);
    for (expected, filters) in [
        (
            "person",
            &[".env*", ".en?", "**/.[e]nv", "*.{pem,rs}", "*.local", "{a/.en?,b}", "cred*"][..],
        ),
        ("allow", &["*.rs", "*", "**/*", "*.*", "*.json", "test_*.py", "src/**/*.ts"]),
    ] {
        for filter in filters {
            for name in ["files", "glob"] {
                let input = json!({"pattern": "A", name: filter});
                assert_eq!(answer(&rules, "search", input), expected, "{name} {filter}");
            }
            lines(&rules, expected, &[&format!("rg -g '{filter}' A")]);
        }
    }
}

#[test]
fn a_wildcard_for_one_character_matches_any_letter() {
    let project = Project::new();
    for pattern in ["cl?s", "[bc]l?s", "cl[éè]s", "cl[!a]s"] {
        let rules = project.rules(Effect::Allow, [Rule::deny().paths(pattern)]);
        assert_eq!(answer(&rules, "read", json!({"path": "clés"})), "deny", "{pattern}");
        assert_eq!(answer(&rules, "read", json!({"path": "cléés"})), "allow", "{pattern}");
    }
}

#[test]
fn a_path_is_also_read_as_gemini_cli_reads_it() {
    let project = Project::new();
    project.file("vault/db.txt", "");
    let rules = [Rule::deny().paths(["vault/**", "*.pem"]), Rule::allow().paths("app/**")];
    let rules = project.rules(Effect::Ask, rules);
    for (path, expected) in [
        ("@vault/db.txt", "deny"),
        ("@/vault/db.txt", "deny"),
        ("tls%2Epem", "deny"),
        ("@%76ault/db.txt", "deny"),
        ("app/%2E%2E/other/a", "ask"),
        ("app/100%.txt", "allow"),
        ("app/a%20b.txt", "allow"),
    ] {
        assert_eq!(answer(&rules, "read", json!({"file_path": path})), expected, "{path}");
    }
    let edit = |old| answer(&rules, "edit", json!({"file_path": "db.txt", "old_string": old}));
    assert_eq!([edit("a"), edit("")], ["deny", "ask"]);
}

#[test]
fn a_pattern_in_typographic_quotes_is_an_error() {
    for pattern in ["“.env”", "‘.env’", "„.env“", "«.env»"] {
        let built = Rules::builder(Effect::Allow).rule(Rule::deny().paths(pattern)).build();
        assert!(built.is_err(), "{pattern}");
    }
}

#[test]
fn a_number_or_a_record_is_no_path() {
    let project = Project::new();
    let rules = project.rules(Effect::Allow, [Rule::deny().paths(".env")]);
    assert_eq!(answer(&rules, "create_charge", json!({"source": {"id": 17}})), "allow");
    assert_eq!(answer(&rules, "share", json!({"file": 7})), "allow");
    assert_eq!(answer(&rules, "share", json!({"file": {"name": ".env"}})), "deny");
}
