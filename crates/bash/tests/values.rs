//! A line's own values are filled in where they are sure, and nowhere else.

use tower_tool_bash::Line;

/// The arguments that `cat` is given, in each reading that is no guess.
fn arguments(script: &str) -> String {
    let line = Line::parse(script);
    let sure = line.commands().filter(|command| !command.is_guessed()).map(ToString::to_string);
    let mut given: Vec<_> = sure
        .filter_map(|text| {
            Some(
                text.split_once("cat ")
                    .filter(|(before, _)| before.is_empty() || *before == "f=a ")?
                    .1
                    .to_owned(),
            )
        })
        .collect();
    given.sort();
    given.join(", ")
}

#[test]
fn a_value_that_is_sure_is_filled_in() {
    for (script, expected) in [
        ("f=a; cat $f", "a"),
        ("f=a && cat $f", "a"),
        ("cd x && f=a && cat \"$f\"", "a"),
        ("f=a\ng=${f}/b; f=c; cat $g $f", "a/b c"),
        ("f=a; f=b g=$f; cat $g", "b"),
        ("export f=a; (cat $f); echo $(cat $f) `cat $f`", "a, a, a"),
        ("f='a b'; cat $f \"$f\"", "a b 'a b'"),
        ("f=; cat $f a \"$f\"", "a ''"),
        ("f=a; (f=b); cat $f", "a"),
        ("f=a; x && f=b; cat $f", "a, b"),
        ("if x; then f=a; else f=b; fi; cat $f", "a, b"),
        ("for f in a b; do cat $f $f.c; done", "a a.c, b b.c"),
        (
            "d=x; for f in $d/*.c; do cat \"$f\" \"${f%.c}.o\" $(basename $f); done",
            "x/….c x/….o ….c",
        ),
        ("f=`mktemp -d`; cat $f", "/tmp/tmp.XXXXXXXXXX"),
        ("f=$(mktemp); cat $f", "/tmp/tmp.XXXXXXXXXX"),
        ("d=\"$(mktemp -d -t a.XXX)\"; trap 'cat $d/b' EXIT", "/tmp/a.XXX/b"),
        ("cat $(mktemp -p /srv) $(mktemp a.XXX)", "/srv/tmp.XXXXXXXXXX a.XXX"),
        ("cat $TMPDIR/a ${TMPDIR:-/var}/b", "/tmp/a /tmp/b"),
        ("TMPDIR=/srv; cat $(mktemp)", "/srv/tmp.XXXXXXXXXX"),
        ("f=a; g=; cat ${f:-b} ${g:-c}", "a c"),
        ("f=a/b.c; cat $(dirname $f) \"$(basename \"$f\" .c)\" ${f##*/} ${f%.*}", "a b b.c a/b"),
        ("c=cat; $c a", "a"),
    ] {
        assert_eq!(arguments(script), expected, "{script:?}");
    }
}

#[test]
fn a_value_that_is_not_sure_stays_unknown() {
    for script in [
        "(f=a); cat $f",
        "cat `mktemp >&2`",
        "IFS=t; cat `mktemp`",
        "IFS=t; cat $(mktemp)",
        "mktemp() { b; }; cat `mktemp`",
        "cat $f; f=a",
        "false && f=a; cat $f",
        "x || f=a && cat $f",
        "x && f=a || cat $f",
        "f=a | x; cat $f",
        "x | f=a; cat $f",
        "f=a & cat $f",
        "f=a cat $f",
        "f=a x; cat $f",
        "x $(f=a); cat $f",
        "if x; then f=a; fi; cat $f",
        "if x; then f=a; else cat $f; fi",
        "case x in y) f=a;; esac; cat $f",
        "while x; do f=a; done; cat $f",
        "for f in a; do x; done; cat $f",
        "f=a; while x; do cat $f; f=b; done",
        "f=a; for i in 1; do cat $f; . ./x; done",
        "g() { f=a; }; cat $f",
        "g() { f=b; }; f=a; g; cat $f",
        "f=a; g() { cat $f; }; f=b; g",
        "f=a; trap 'cat $f' EXIT; f=b",
        "trap f=b DEBUG; f=a; cat $f",
        "f=a; read f; cat $f",
        "f=a; command read f; cat $f",
        "f=a; unset f; cat $f",
        "f=a; printf -v f b; cat $f",
        "f=a; eval f=b; cat $f",
        "f=a; source x; cat $f",
        "f=a; f+=b; cat $f",
        "f=1; ((f++)); cat $f",
        "declare -n g=f; f=a; g=b; cat $f",
        "readonly f=b; export f=a; cat $f",
        "local f=a; cat $f",
        "IFS=x; f=axb; cat $f",
        "f=a; sh -c 'cat $f'",
        "x <<E; f=a\n$(cat $f)\nE",
        "cat ${f:-a}",
        "mktemp() { x; }; cat $(mktemp)",
        "cat $(mktemp; x)",
    ] {
        assert_eq!(arguments(script), "…", "{script:?}");
    }
}

#[test]
fn values_that_multiply_stay_within_a_limit() {
    let doubling = format!("a=xx; {} cat $a", "a=$a$a$a$a; ".repeat(2000));
    assert_eq!(arguments(&doubling), "…");
    let items = "a b c d e f g h";
    let loops = format!(
        "for x in {items}; do for y in {items}; do {} done; done",
        "cat $x $y; ".repeat(5000)
    );
    assert!(Line::parse(&loops).commands().count() < 30_000);
}
