//! `tower-tool report --html`, as far as it can be checked without a browser. The rest is in
//! tests/browser.

use std::fs;

use serde_json::{Value, json};

use crate::journal::command::{path, run};
use crate::journal::support::{Scratch, call_lines, line};

/// The page, its data, and what the command said.
fn page_of(journal: &Scratch) -> (String, Value, String) {
    let file = journal.path.with_extension("html");
    let (code, _, said) = run(&["report", path(journal), "--html", file.to_str().unwrap()]);
    assert_eq!(code, 0, "{said}");
    let page = fs::read_to_string(file).unwrap();
    let data = page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0;
    let data = serde_json::from_str(data).unwrap();
    (page, data, said)
}

#[test]
fn recorded_markup_is_only_data_and_nothing_is_loaded() {
    let markup = "</script><!--<img src=x>";
    let journal = Scratch::holding(call_lines(1, "2026-01-01T00:00:00Z", markup, markup, None));
    let (page, data, _) = page_of(&journal);
    assert_eq!([&data["calls"][0]["tool"], &data["report"]["users"][0]["user"]], [markup; 2]);
    assert!(!page.contains("<img") && !page.contains("://") && page.contains("default-src 'none'"));
}

#[test]
fn past_its_size_it_says_what_it_left_out() {
    let calls = (0..20_003).map(|id| call_lines(id, "2026-01-01T00:00:00Z", "ann", "read", None));
    let (_, data, said) = page_of(&Scratch::holding(calls.collect::<String>()));
    let notice = data["notice"].as_str().unwrap();
    assert!(
        notice.contains("the 3 earliest") && notice.contains("--since") && said.contains(notice)
    );
    assert_eq!((&data["calls"][0]["id"], &data["report"]["calls"]), (&3.into(), &20_003.into()));
}

#[test]
fn it_does_not_write_over_the_journal() {
    let lines = call_lines(1, "2026-01-01T00:00:00Z", "ann", "read", None);
    let journal = Scratch::holding(&lines);
    assert_eq!(run(&["report", path(&journal), "--html", path(&journal)]).0, 2);
    assert_eq!(journal.text(), lines);
}

#[test]
fn a_call_is_put_into_words_and_its_paths_are_found() {
    let patch = "*** Begin Patch\n*** Add File: a.md\n+x\n*** Delete File: b.md\n*** End Patch\n";
    let long_patch = patch.replace("+x\n", &"+a line\n".repeat(9000));
    let large = json!({ "content": "line\n".repeat(9000), "file_path": "src/large.rs" });
    let cases = [
        (
            "bash",
            json!({ "command": "cat a/b > c", "description": "Copy" }),
            "cat a/b > c",
            json!(["a/b", "c"]),
        ),
        ("bash", json!({ "command": ["cargo", "test"] }), "cargo test", json!([])),
        ("read", json!({ "path": "a.rs", "limit": 50 }), "a.rs (limit: 50)", json!(["a.rs"])),
        ("write", large, "src/large.rs", json!(["src/large.rs"])),
        ("grep", json!({ "pattern": "TODO", "path": "src" }), "TODO in src", json!(["src"])),
        ("edit", json!({ "patch": patch }), "add a.md, delete b.md", json!(["a.md", "b.md"])),
        ("edit", json!({ "patch": long_patch }), "add a.md, delete b.md", json!(["a.md", "b.md"])),
        (
            "run",
            json!({ "cmd": "rm c", "input": patch }),
            "add a.md, delete b.md (cmd: rm c)",
            Value::Null,
        ),
        ("refund", json!({ "amount": 5, "to": ["b"] }), r#"amount: 5, to: ["b"]"#, Value::Null),
    ];
    for (tool, input, words, paths) in cases {
        let data = json!({ "tool": tool, "input": input });
        let journal = Scratch::holding(line("a", 0, "tool.requested", 1, data));
        let call = &page_of(&journal).1["calls"][0];
        assert_eq!([&call["summary"], &call["outcome"]], [words, "unfinished"]);
        assert!(paths.is_null() || call["paths"] == paths, "{}", call["paths"]);
        assert!(run(&["report", path(&journal)]).1.contains(words));
    }
}
