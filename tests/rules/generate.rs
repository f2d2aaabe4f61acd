//! Harmless command lines, made of the stand-ins `ok`, `tool` and `bad`.

use fastrand::Rng;

/// In these, `C` stands for a command and `W` for a word.
const COMMANDS: &[&str] = &[
    "ok W",
    "ok W W",
    "ok W",
    "tool read W",
    "tool W",
    "tool W W",
    "bad W",
    "W W",
    "C; C",
    "C && C",
    "C || C",
    "C | C",
    "C\nC",
    "C & C",
    "(C)",
    "{ C; }",
    "! C",
    "C # C",
    "if C; then C; else C; fi",
    "for v in W; do C; done",
    "case W in W) C;; *) C;; esac",
    "f() { C; }; f",
    "v=W; C",
    "V=W C",
    "ok <<E\nW\nE\nC",
    "ok <<'E'\nW\nE\nC",
    "ok <<< W",
    "C 2>&1",
    "C >/dev/null ",
    "C > W",
    "C >& W",
    "env C",
    "eval W",
    "eval 'C'",
    "sh -c 'C'",
    "bash -c \"C\"",
    "command C",
    "time C",
    "[[ W == W ]]",
    "[[ W -eq W ]]",
    "(( W ))",
    "v=(W W)",
    "test W W",
    "printf W W W",
    "declare W",
    "read W <<< W",
    "C |& C",
    "C | time C",
    "if ! C; then C; elif C\nthen C; fi",
    "for v in W W\n{ C; }",
    "case W in (W|*) C;& W) C;;& *) C\nesac",
    "function f (C); f",
    "{ sh <<E; } <<F\nC\nE\nW\nF\nC",
    "[[ W || C ]]",
];
const WORDS: &[&str] = &[
    "a",
    "a",
    "read",
    "read",
    "write",
    "bad",
    "-v",
    "$v",
    "\"$v\"",
    "v",
    "WW",
    "'W'",
    "\"W\"",
    "'C'",
    "$(C)",
    "\"$(C)\"",
    "`C`",
    "<(C)",
    "${v:-W}",
    "\"${v:-W}\"",
    "${v:=W}",
    "${v#W}",
    "${!v}",
    "${v[W]}",
    "${v:W}",
    "$((W))",
    "$'W'",
    "{W,W}",
    "b\\ad",
    "'v[$(bad)]'",
    "\\;",
    "\\W",
    "*",
    "v=W",
    "é",
];
/// What breaks a line where it is dropped in.
const STRAY: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "#", "$", "(", ")", "{", "}", ";", "&", "|", "<", ">",
    "[", "]", "=", "!", "\t", "\r", " bad ",
];

pub fn line(rng: &mut Rng) -> String {
    let mut pieces = Vec::new();
    expand(rng, "C", 3, &mut pieces);
    for _ in 0..[0, 0, 1, 2][rng.usize(..4)] {
        pieces.insert(rng.usize(..=pieces.len()), STRAY[rng.usize(..STRAY.len())]);
    }
    pieces.concat()
}

fn expand(rng: &mut Rng, form: &'static str, depth: u32, pieces: &mut Vec<&'static str>) {
    // Whole, so that no other absolute path can come about.
    let (form, end) =
        form.strip_suffix("/dev/null ").map_or((form, ""), |rest| (rest, "/dev/null "));
    for piece in form.split_inclusive(|_| true) {
        let choices = match piece {
            "C" => COMMANDS,
            "W" => WORDS,
            _ => {
                pieces.push(piece);
                continue;
            }
        };
        let simple = depth == 0 || rng.u8(..4) == 0;
        let inner = choices[rng.usize(..if simple { 7 } else { choices.len() })];
        expand(rng, inner, depth.saturating_sub(1), pieces);
    }
    pieces.push(end);
}
