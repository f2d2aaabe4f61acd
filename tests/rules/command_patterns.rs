//! Command patterns as a rule spells them. The crate in `crates/bash` tests how each one matches.

use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::commands::{expect, only};

#[test]
fn a_deny_that_ends_in_a_colon_and_a_star_means_what_it_does_in_claude_code() {
    let patterns = ["dd:*", "git push --force:*", "npm run test:*", "git push * :*"];
    let rules = only(Effect::Allow, Rule::deny().commands(patterns));
    let denied =
        ["dd", "dd if=a", "git push -f", "npm run test", "npm run test:unit", "git push a :b"];
    expect(&rules, "deny", &denied);
    let passed = ["ddev start", "git push --force-with-lease", "npm run tests", "git push a b"];
    expect(&rules, "allow", &passed);
}

#[test]
fn allowing_awk_does_not_allow_what_its_script_starts() {
    let rules = only(Effect::Ask, Rule::allow().commands("awk *"));
    expect(&rules, "allow", &["awk '{print $1}' a"]);
    expect(&rules, "ask", &["awk 'BEGIN {system(\"id\")}'", "awk '{print > \"b\"}' a"]);
}

#[test]
fn a_pipeline_is_refused_where_it_would_let_a_line_pass() {
    let build = |rule| Rules::builder(Effect::Ask).rule(rule).build();
    for rule in
        [Rule::allow().commands("curl | sh"), Rule::deny().commands("curl").except("curl | sh")]
    {
        assert!(build(rule).unwrap_err().to_string().contains("can only be stopped"));
    }
    assert!(build(Rule::deny().commands("curl | sh")).is_ok());
}
