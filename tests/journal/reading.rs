use std::fs;
use std::io::{self, Read};

use serde_json::{Value, json};
use tower_tool::journal::{Comparison, JournalErrorKind, JournalReader, Report};

use crate::journal::support::{VERSION_1, figures, line, parse, report_of};

fn sample() -> String {
    fs::read_to_string(VERSION_1).unwrap()
}

fn read(journal: impl AsRef<[u8]>) -> Report {
    report_of(journal).unwrap()
}

#[test]
fn harmless_differences_give_the_same_report() {
    let clean = sample();
    let with_new_fields = parse(&clean).into_iter().map(|mut line| {
        line["host"] = json!({ "name": "a" });
        line["data"]["colour"] = json!(["red"]);
        format!("{line}\n")
    });
    let unknown = line("other", 0, "weather.changed", 1, json!(7));
    let variants = [
        ("CRLF", clean.replace('\n', "\r\n")),
        ("byte-order mark", format!("\u{feff}{clean}")),
        ("blank lines", format!("\n{}", clean.replace('\n', "\n \t\n\n"))),
        ("no final newline", clean.trim_end().into()),
        ("unknown events", clean.replace('\n', &format!("\n{unknown}"))),
        ("unknown fields", with_new_fields.collect()),
    ];
    for (name, variant) in variants {
        assert_eq!(figures(&read(variant)), figures(&read(&clean)), "{name}");
    }
}

#[test]
fn a_damaged_line_is_skipped_and_named() {
    let clean = sample();
    let no_duration = line("a", 0, "tool.finished", 1, json!({ "tool": "x" }));
    let joined = clean.lines().take(2).collect::<Vec<_>>().join("\r");
    let damages: [(&[u8], _); 6] = [
        (joined.as_bytes(), "more text follows its event"),
        (br#"{"v":1,"runtime":"a","se"#, "it is cut short"),
        (b"\xff\xfe\x1b[2J", "it is not valid JSON"),
        (b"[1, 2]", "a field of its event"),
        (no_duration.trim_end().as_bytes(), "a field of its event"),
        (&[0; 100_000], "it is too long"),
    ];
    for (damage, reason) in damages {
        let mut lines: Vec<_> = clean.lines().map(str::as_bytes).collect();
        lines.insert(4, damage);
        let report = read(lines.join(&b'\n'));
        let [damaged] = report.damaged_lines() else { panic!("{report}") };
        assert!(
            damaged.to_string().starts_with(&format!("line 5 was skipped: {reason}")),
            "{damaged}"
        );
        let mut rest = figures(&report);
        rest["damaged_lines"] = json!({ "count": 0, "first": [] });
        assert_eq!(rest, figures(&read(&clean)));
    }
}

#[test]
fn a_journal_cut_anywhere_is_still_read() {
    let (clean, mut random) = (sample(), fastrand::Rng::with_seed(1));
    for cut in (0..30).chain((0..100).map(|_| random.usize(..clean.len()))) {
        let kept = &clean.as_bytes()[..cut];
        let whole: Vec<Value> =
            kept.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice).collect();
        let requested = whole.iter().filter(|line| line["event"] == "tool.requested").count();
        let report = read(kept);
        assert_eq!(report.calls(), requested as u64, "cut at {cut}");
        assert!(report.damaged_lines().len() <= 1);
    }
}

#[test]
fn a_newer_format_is_refused_wherever_it_begins() {
    let newer = "{\"v\":2,\"all\":\"different\"}\n";
    for (before, number) in [(String::new(), 1), (sample(), sample().lines().count() + 1)] {
        let error = report_of(before + newer).unwrap_err();
        assert_eq!(error.kind(), JournalErrorKind::NewerFormat);
        assert!(error.to_string().starts_with(&format!("line {number} is in journal format 2")));
    }
}

#[test]
fn other_files_are_refused() {
    let utf_16: Vec<_> = sample().encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others: [&[u8]; 5] =
        [b"hello\n", b"a,b\n1,2\n", b"{\"level\":\"info\"}\n", b"{\n  \"v\": 1\n}\n", &utf_16];
    for other in others {
        assert_eq!(report_of(other).unwrap_err().kind(), JournalErrorKind::NotAJournal);
    }
    let retyped = report_of(sample().replace(r#""v":1"#, r#""v":"1""#));
    assert!(retyped.unwrap_err().to_string().contains("line 1: a field of its event"));
    struct Unreached;
    impl Read for Unreached {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("it was not refused early")
        }
    }
    let huge = JournalReader::from_reader(io::repeat(0).take(1 << 20).chain(Unreached));
    assert_eq!(Report::from_journals(huge).unwrap_err().kind(), JournalErrorKind::NotAJournal);
}

#[test]
fn generated_fields_never_stop_a_report_or_put_control_codes_on_the_screen() {
    fn spoil(value: &mut Value, rng: &mut fastrand::Rng) {
        let odd = [
            json!(null),
            json!(u64::MAX),
            json!(-1),
            json!(1e308),
            json!("\u{1b}[2J漢"),
            json!([{}]),
        ];
        match value {
            Value::Object(fields) if rng.u8(..10) > 0 => {
                let chosen = rng
                    .choice(fields.iter_mut().filter(|(key, _)| *key != "v").collect::<Vec<_>>());
                chosen.into_iter().for_each(|(_, field)| spoil(field, rng));
            }
            _ => *value = rng.choice(odd).unwrap(),
        }
    }
    let (clean, mut rng) = (parse(&sample()), fastrand::Rng::with_seed(8));
    let whole = read(sample());
    for _ in 0..150 {
        let mut lines = clean.clone();
        for _ in 0..40 {
            spoil(&mut lines[rng.usize(1..clean.len())], &mut rng);
        }
        let report = read(lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        let screens = format!("{report}{}", Comparison::new(&whole, &report));
        assert!(!screens.contains(|c: char| c.is_control() && c != '\n'), "{screens:?}");
    }
}
