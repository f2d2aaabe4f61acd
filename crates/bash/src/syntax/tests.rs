use std::process::{Command, Stdio};

use fastrand::Rng;

use super::SYNTAX_ERROR;
use crate::Line;
use crate::line::TOO_DEEP;

fn commands(line: &Line) -> Vec<String> {
    line.commands().filter(|command| !command.is_guessed()).map(ToString::to_string).collect()
}

/// Each script comes with its commands, joined by commas.
#[track_caller]
fn assert_commands(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        let line = Line::parse(script);
        assert_eq!(
            (commands(&line).join(", "), line.doubt()),
            (expected.to_string(), None),
            "{script:?}"
        );
    }
}

#[test]
fn lists_and_pipelines() {
    assert_commands(&[
        ("", ""),
        ("\n # a\n\n", ""),
        ("a; b & c\nd;", "a, b, c, d"),
        ("a && b ||\n\nc | d |&\ne", "a, b, c, d, e"),
        ("! ! a; time -p ! b; !; time", "a, b"),
        ("a | time -p b", "a, b"),
        ("coproc a b; coproc { c; }", "a b, c"),
        ("a#b # c; d", "a#b"),
        ("a &\\\n& b", "a, b"),
    ]);
}

#[test]
fn time_within_a_pipeline_opens_no_test() {
    let line = Line::parse("a | time [[ $(b) || c ]]");
    assert_eq!(commands(&line), ["b", "a", "[[ …", "c ]]"]);
    assert!(line.doubt().is_some());
}

#[test]
fn compound_commands() {
    assert_commands(&[
        ("( (a) ); { { b; } }", "a, b"),
        ("if a; then b; elif c\nthen d; else e; fi", "a, b, c, d, e"),
        ("if (a) then (b) fi", "a, b"),
        ("while a; do b; done; until c; do d; done", "a, b, c, d"),
        ("for v in do done; do a; done; for v do b; done; for v\nin 1\n{ c; }", "a, b, c"),
        ("for ((;;)) do a; done; select v in 1; do b; done", "a, b"),
        ("case in in esac; case v\nin (esac|if) a;; *) ;& b) c;;& d) e\nesac", "a, c, e"),
        ("(case v in v) a;; esac)", "a"),
        ("[[ a < b && ( c ) ]] && ((1))", "[[ a < b && ( c ) ]], (("),
        ("f() { a; }; function g\n(b); function h ( ) if c; then d; fi", "a, b, c, d"),
        ("function f ( (a) )", "a"),
    ]);
}

#[test]
fn a_keyword_counts_only_unquoted_and_at_the_start_of_a_command() {
    assert_commands(&[
        ("a if then }", "a if then }"),
        ("'if' a; \\do b", "if a, do b"),
        ("V=1 if a; >f done", "V=1 if a, done"),
        ("i\\\nf a; then b; fi", "a, b"),
    ]);
}

#[test]
fn a_substitution_ends_at_its_own_parenthesis() {
    assert_commands(&[
        ("a $(case v in v) b;; esac) c", "b, a … c"),
        ("a \"$(b ')' # )\n)\"", "b ), a …"),
        ("a <(b) >( (c) ) $()", "b, c, a /dev/fd/… /dev/fd/… …"),
        ("case $(a) in $(b)) ;; esac; for v in `c`; do d; done >$(e)", "a, b, c, e, d"),
    ]);
}

#[test]
fn redirections_are_no_arguments() {
    assert_commands(&[
        ("2>f a <g b 3>&- c", "a b c"),
        ("a 2 >f '3'>g 4&>h", "a 2 3 4"),
        ("a >&-b", "a b"),
    ]);
    let line = Line::parse("{ a >b; } 2>>c <d >/dev/null");
    let written: Vec<_> = line.write_targets.iter().map(|target| &target.text).collect();
    assert_eq!(written, ["b", "c"]);
}

#[test]
fn each_here_document_goes_to_its_own_command() {
    assert_commands(&[
        ("a <<A; { sh <<B; } <<C; sh <<-D\nx\nA\nb\nB\ny\nC\n\tc\n\tD\nd", "a, sh, b, sh, c, d"),
        ("sh <<A |\nb\nA\nc", "sh, b, c"),
        ("a <<A <<'B'\n$(b)\nA\n$(x)\nB", "b, a"),
        ("a <<A $(b)\nx\nA", "b, a …"),
        ("a \"$(sh <<A\nb\nA\n)\"", "sh, b, a …"),
    ]);
    for script in ["a <<A $(b\nA\n)", "a $(b <<A)\nA", "a <<A\nb", "sh <<A <f\nb\nA"] {
        assert!(Line::parse(script).doubt().is_some(), "{script:?}");
    }
}

#[test]
fn a_syntax_error_keeps_only_the_lines_before_it() {
    for error in [
        ";",
        "b;;",
        "b &&",
        "b | ! c",
        "()",
        "{ }",
        "{ b }",
        "(b) c",
        "{ { b; } >f }",
        "fi",
        "in",
        "if b; fi",
        "while b; do done",
        "for v in 1 do b; done",
        "case v in v b;; esac",
        "f() b",
        "v=1 f() { b; }",
        "b >",
        "b $(c",
        "b )",
        "b 'c",
    ] {
        let line = Line::parse(&format!("a\nx; {error}"));
        assert_eq!(
            (commands(&line), line.doubt()),
            (vec!["a".into()], Some(SYNTAX_ERROR)),
            "{error}"
        );
    }
}

#[test]
fn every_kind_of_nesting_has_the_same_limit() {
    for (open, close) in [
        ("( ", " )"),
        ("{ ", "; }"),
        ("f() { ", "; }"),
        ("coproc { ", "; }"),
        ("if ", "; then b; fi"),
        ("until ", "; do b; done"),
        ("for v do ", "; done"),
        ("case v in v) ", ";; esac"),
        ("b $(", ")"),
    ] {
        let nested =
            |depth| Line::parse(&format!("{}a{}", open.repeat(depth), close.repeat(depth)));
        assert_eq!(nested(23).doubt(), None, "{open}");
        assert!(commands(&nested(23)).contains(&"a".into()), "{open}");
        assert_eq!(nested(25).doubt(), Some(TOO_DEEP), "{open}");
        assert_eq!(nested(20_000).doubt(), Some(TOO_DEEP), "{open}");
    }
}

/// Valid scripts, in which `C` stands for another. Spaces separate the tokens.
const FORMS: &[&str] = &[
    "a",
    "a b",
    "v=1 a",
    "a >f",
    "2>f a",
    "C ; C",
    "C & C",
    "C \n C",
    "C && C",
    "C || \n C",
    "C | C",
    "! C",
    "time C",
    "( C )",
    "{ C ; }",
    "{ C \n } >f",
    "if C ; then C ; fi",
    "if C \n then C ; elif C ; then C ; else C ; fi",
    "while C ; do C ; done",
    "for v in a b ; do C ; done",
    "for v do C ; done",
    "for v in a \n { C ; }",
    "for ((;;)) ; do C ; done",
    "case a in a ) C ;; ( a | b ) C ;& b ) ;; esac",
    "case a \n in \n a ) C \n esac",
    "f ( ) { C ; }",
    "function f \n ( C )",
    "coproc { C ; }",
    "((1))",
];

fn expand(rng: &mut Rng, depth: u32, tokens: &mut Vec<&'static str>) {
    for token in FORMS[rng.usize(..if depth == 0 { 5 } else { FORMS.len() })].split(' ') {
        if token == "C" { expand(rng, depth - 1, tokens) } else { tokens.push(token) }
    }
}

/// `GRAMMAR_SCRIPTS` asks for a longer search.
#[test]
#[cfg(unix)]
fn the_grammar_takes_the_same_scripts_as_bash() {
    let count = std::env::var("GRAMMAR_SCRIPTS").map_or(1000, |count| count.parse().unwrap());
    let vocabulary: Vec<_> =
        FORMS.iter().flat_map(|form| form.split(' ')).filter(|token| *token != "C").collect();
    let (mut rng, mut valid, mut disagreements) = (Rng::with_seed(1), 0, Vec::new());
    for _ in 0..count {
        let mut tokens = Vec::new();
        expand(&mut rng, 2, &mut tokens);
        for _ in 0..rng.usize(..3) {
            let start = rng.usize(..=tokens.len());
            let end = (start + rng.usize(..2)).min(tokens.len());
            tokens.splice(start..end, rng.choice(&vocabulary).copied().filter(|_| rng.bool()));
        }
        let script = tokens.join(" ");
        let bash =
            Command::new("bash").args(["-n", "-c", "--", &script]).stderr(Stdio::null()).status();
        let is_valid = bash.unwrap().success();
        valid += usize::from(is_valid);
        // A doubt for another reason, such as a loop over `v=1`, says nothing about the grammar.
        let doubt = Line::parse(&script).doubt();
        if (is_valid && doubt == Some(SYNTAX_ERROR)) || (!is_valid && doubt.is_none()) {
            disagreements.push((script, is_valid));
        }
    }
    assert!(disagreements.is_empty(), "with whether bash takes them: {disagreements:?}");
    assert!((count / 4..count * 3 / 4).contains(&valid), "{valid} of {count} are valid");
}
