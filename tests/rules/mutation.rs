//! Real command lines, damaged at random. `MUTATED_LINES` asks for a longer search.

use fastrand::Rng;
use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::Rule;

use crate::rules::project::{Project, answer, everyday_commands};

const PIECES: [&str; 36] = [
    "$(",
    ")",
    "`",
    "${",
    "}",
    "{a,",
    "[",
    "]",
    "*",
    "\"",
    "'",
    "\\",
    "\n",
    "\0",
    "é",
    "漢",
    "<<E\n",
    "\nE\n",
    "$'\\",
    "$a",
    " a=",
    "((",
    " -",
    "--",
    "=",
    ";",
    " ",
    "/",
    "~",
    "..",
    " cd ",
    " ssh -a ",
    " npx -c ",
    " xargs -",
    "\"$(cat <<'E'\n",
    "://",
];

fn mutate(rng: &mut Rng, lines: &[String]) -> String {
    let mut line = rng.choice(lines).unwrap().clone();
    for _ in 0..rng.usize(1..5) {
        let start = line.floor_char_boundary(rng.usize(..=line.len()));
        let end = line.floor_char_boundary(start + rng.usize(..6));
        let new = match rng.u8(..8) {
            0 => String::new(),
            1 => line[start..end].repeat(rng.usize(..40)),
            2 => rng.choice(lines).unwrap().clone(),
            _ => rng.choice(PIECES).unwrap().into(),
        };
        line.replace_range(start..if rng.bool() { start } else { end }, &new);
    }
    line
}

fn rules() -> Vec<Rule> {
    vec![
        Rule::deny().commands(["touch *", "rm -rf *", "*--no-verify*", "*DROP TABLE*"]),
        Rule::deny().paths([".env*", "~/keys"]).except(".env.example").in_commands(true),
        #[cfg(feature = "hosts")]
        Rule::deny().hosts("a.invalid").in_commands(true),
        Rule::allow().commands("git *").except("git push *"),
    ]
}

#[test]
fn no_damaged_line_panics_hangs_or_hides_the_command_before_it() {
    let project = Project::new();
    let rules = project.rules(Effect::Allow, rules());
    let lines = ["routine", "needs a question", "forbidden"].map(everyday_commands).concat();
    let rng = &mut Rng::with_seed(12);
    for _ in 0..std::env::var("MUTATED_LINES").map_or(4000, |count| count.parse().unwrap()) {
        let line = format!("touch m\n{}", mutate(rng, &lines));
        // An explanation runs every rule, where a decision stops at the first denial.
        let explanation = rules.explain(&ToolCall::new("bash", json!({"command": line})));
        assert_eq!(explanation.decision().effect(), Effect::Deny, "{line:?}");
    }
}

#[test]
fn guesses_and_values_that_multiply_end_quickly_and_allow_nothing() {
    let project = Project::new();
    let rules = project.rules(Effect::Allow, rules());
    for (piece, end) in [
        ("npx -a ", "touch m"),
        ("ssh -z a ", "touch m"),
        ("env -Z ", "touch m"),
        ("docker run -a ", "b touch m"),
        ("git -c alias.a=-c ", "; touch m"),
        ("a=$a$a$a;", "cat $a"),
        ("a={1,2,3,4}$b;b=$a$a;", "cat $a$b"),
        ("cat {a,b}{c,d}{e,f}{g,h}{i,j}{k,l};", "cat .env"),
        ("cd ..;cd app;cd a;", "cat .env"),
        ("cat \"$(cat <<'E'\n", ""),
    ] {
        for times in [20, 30_000 / piece.len()] {
            let line = format!("{}{end}", piece.repeat(times));
            assert_ne!(answer(&rules, "bash", json!({"command": line})), "allow", "{piece}");
        }
    }
}
