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
/// What zsh reads otherwise than bash, and what gives a variable its value.
const FURTHER_COMMANDS: &[&str] = &[
    "=C",
    "{C}",
    "{ C }",
    "C &! C",
    "C &!C",
    "C &| C",
    "C >! W",
    "nocorrect C",
    "noglob C",
    "- C",
    "repeat 1 C",
    "repeat 1 { C }",
    "repeat v[W] C",
    "2>&1 C",
    "v=W C",
    "builtin C",
    "exec C",
    "coproc bad W",
    "emulate sh -c 'C'",
    "zsh -c 'C'",
    "zsh -o globsubst -c 'C'",
    "setopt promptsubst; print -P W",
    "set -o globsubst; C",
    "print W W",
    "print -f %d W",
    "printf %d W",
    "printf '%s %*s' W W W",
    "exit W",
    "return W",
    "shift W",
    "integer v=W",
    "typeset -F v=W",
    "test -t W",
    "test W -eq W",
    "[[ -t W ]]",
    "[[ -o W ]]",
    "read -t W",
    "ulimit -c W",
    "umask W",
    "SECONDS=W",
    "COLUMNS=W C",
    "functions=(ok 'C'); C",
    "functions[ok]=W; C",
    "set -A functions ok W; C",
    "aliases=(ok W); eval ok",
    "commands=(ok W); C",
    "options=(globsubst on); C",
    "hash ok==bad; C",
    "NULLCMD=W; <<< W",
    "sh <<< W <<< W",
    "ok | sh <<< W",
    "echo W | sh",
    "cat <<< 'C' | sh",
    "() { C; }",
    "v=W; C; C",
    "v=W && C",
    "(v=W); C",
    "v=W | C; C",
    "v='C'; $v",
    "v='C'; eval $v",
    "export v=W; C",
    "v=read; C; tool $v",
    "v=write; C; tool $v",
    "v=ok; C; $v W",
    "v=bad; C; $v W",
    "v=read; for u in 1 2; do tool $v; C; done",
    "v=read; f() { C; }; f; tool \"$v\"",
    "trap 'C' EXIT; C",
    "unset v",
];
const FURTHER_WORDS: &[&str] = &[
    "$~v",
    "$=v",
    "\"$=v\"",
    "$^v",
    "$+v",
    "$#v",
    "$~",
    "$=",
    "$v:r",
    "\"$v:r\"",
    "\"$v:l\"",
    "$v[W]",
    "\"$v[2,-1]\"",
    "${=v}",
    "${v:r}",
    "${(e)v}",
    "${v%.a}",
    "${v##*.}",
    "=bad",
    "=(C)",
    "write.a",
    "WRITE",
    "'path[$(bad)]'",
    "'path[v]'",
    "'$(bad)'",
    "'.(e:bad:)'",
    ".(e:bad:)",
    "'read a'",
    "''",
    "1",
    "<->",
    "$'a\\'W'",
];
/// What breaks a line where it is dropped in.
const STRAY: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "#", "$", "(", ")", "{", "}", ";", "&", "|", "<", ">",
    "[", "]", "=", "!", "\t", "\r", " bad ",
];

pub fn line(rng: &mut Rng) -> String {
    line_with(rng, false)
}

/// A line that also has zsh's syntax, and more uses of variables.
pub fn further_line(rng: &mut Rng) -> String {
    line_with(rng, true)
}

fn line_with(rng: &mut Rng, is_further: bool) -> String {
    let mut pieces = Vec::new();
    expand(rng, "C", 3, is_further, &mut pieces);
    for _ in 0..[0, 0, 1, 2][rng.usize(..4)] {
        pieces.insert(rng.usize(..=pieces.len()), STRAY[rng.usize(..STRAY.len())]);
    }
    pieces.concat()
}

fn expand(
    rng: &mut Rng,
    form: &'static str,
    depth: u32,
    is_further: bool,
    pieces: &mut Vec<&'static str>,
) {
    // Whole, so that no other absolute path can come about.
    let (form, end) =
        form.strip_suffix("/dev/null ").map_or((form, ""), |rest| (rest, "/dev/null "));
    for (at, piece) in form.match_indices(|_| true) {
        // The letters of a name such as `SECONDS` stand for themselves.
        let is_in_name = ["SECONDS", "COLUMNS", "NULLCMD", "WRITE"]
            .iter()
            .any(|name| form.starts_with(name) && at < name.len());
        let (usual, further) = match piece {
            "C" if !is_in_name => (COMMANDS, FURTHER_COMMANDS),
            "W" if !is_in_name => (WORDS, FURTHER_WORDS),
            _ => {
                pieces.push(piece);
                continue;
            }
        };
        let simple = depth == 0 || rng.u8(..4) == 0;
        let choices = if is_further && !simple && rng.bool() { further } else { usual };
        let inner = choices[rng.usize(..if simple { 7 } else { choices.len() })];
        expand(rng, inner, depth.saturating_sub(1), is_further, pieces);
    }
    pieces.push(end);
}
