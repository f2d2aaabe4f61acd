//! A summary keeps what says what was done, and shortens only bulk.

use serde_json::{Value, json};
use tower_tool::ToolCall;
use tower_tool::redact::Redactor;

use crate::journal::support::{Scratch, echoing};

const MIB: usize = 1 << 20;

fn view(input: &Value) -> Value {
    let summary = Redactor::new().view(input);
    assert!(summary.to_string().len() < MIB + MIB / 8);
    summary
}

fn long_command(letters: usize) -> String {
    format!("git commit -m \"{}\" && terraform destroy", "a".repeat(letters))
}

#[test]
fn commands_paths_addresses_and_short_values_are_whole() {
    let paths: Vec<_> = (0..5000).map(|n| format!("src/generated/file_{n}.rs")).collect();
    let by_path: Value =
        (0..100).map(|n| (format!("{}{n}", "dir/".repeat(200)), json!(n))).collect();
    for input in [
        json!({ "command": long_command(600) }),
        json!({ "command": format!("data:; {}", long_command(600).repeat(2)) }),
        json!({ "commandLine": long_command(500_000) }),
        json!({ "argv": ["sh", "-c", long_command(100_000)] }),
        json!({ "sql_text": format!("DELETE FROM t WHERE id IN ({}1)", "7, ".repeat(50_000)) }),
        json!({ "url": format!("https://example.com/?q={}", "a".repeat(50_000)) }),
        json!({ "body": { "steps": [{ "wibble": long_command(30_000) }] } }),
        json!({ "paths": paths, "files": by_path }),
        (0..60).fold(json!("rm -r x"), |inner, _| json!({ "then": inner })),
    ] {
        assert!(view(&input) == input, "{:.200}", input.to_string());
    }
}

#[test]
fn a_key_that_is_itself_a_long_text_says_nothing_about_its_value() {
    let input = json!({ "a note about the ".repeat(20) + "text": vec!["word ".repeat(200); 3] });
    assert_eq!(view(&input), input);
}

#[test]
fn a_patch_that_is_too_long_for_a_command_still_names_its_files() {
    let lines = "+a line\n".repeat(MIB / 8);
    let patch = format!(
        "*** Begin Patch\n*** Add File: a\n{lines}*** Delete File: b\n*** Add File: c\n{lines}*** End Patch"
    );
    let summary = view(&json!({ "command": patch }));
    assert!(summary["command"].as_str().unwrap().contains("\n*** Delete File: b\n"));
}

#[test]
fn bulk_is_shortened_to_its_ends() {
    let text = |bytes: usize| format!("first {} last", "é ".repeat(bytes / 3));
    for (name, text) in [
        ("content", text(600)),
        ("newString", text(600)),
        ("file_text", text(600)),
        ("wibble", text(40_000)),
        ("image_url", format!("data:first {} last", "A".repeat(9000))),
    ] {
        let summary = view(&json!({ name: text, "path": "z.txt" }));
        let short = summary[name].as_str().unwrap();
        let (head, rest) = short.split_once("[…]").unwrap();
        let (tail, count) = rest.strip_suffix(" more bytes]").unwrap().split_once("… [").unwrap();
        assert!(short.len() <= 512 && head.contains("first") && tail.ends_with("last"), "{short}");
        assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), text.len());
        assert_eq!((&summary["path"], &view(&summary)), (&json!("z.txt"), &summary));
    }
}

#[test]
fn no_value_pushes_a_short_one_out() {
    let many: Value = (0..100_000).map(|n| (format!("a{n}"), json!(n))).collect();
    let wide: Value = (0..500).map(|n| (format!("a{n}"), json!("word ".repeat(2000)))).collect();
    for crowd in [json!("x ".repeat(MIB)), json!(vec![7; 500_000]), many.clone(), wide.clone()] {
        let summary = view(&json!({ "args": crowd, "command": long_command(600), "z": "last" }));
        assert_eq!(json!([summary["command"], summary["z"]]), json!([long_command(600), "last"]));
        assert!(summary["args"].to_string().contains(" more "));
    }
    let mut beside = (many, wide);
    (beside.0["command"], beside.1["z"]) = (long_command(600).into(), "last".into());
    assert_eq!(view(&beside.0)["command"], long_command(600));
    assert_eq!(view(&beside.1)["z"], "last");

    let edit = |n| json!({ "content": "line\n".repeat(200), "path": format!("src/{n}.rs") });
    let summary = view(&json!({ "edits": Vec::from_iter((0..4000).map(edit)) }));
    assert!((0..4000).all(|n| summary["edits"][n]["path"] == format!("src/{n}.rs")));
}

#[test]
fn a_patch_keeps_the_name_of_each_file() {
    let body = "+a line\n".repeat(1000);
    let codex = |n| format!("*** Add File: src/{n}.rs\n{body}");
    let unified = |n| format!("--- /dev/null\n+++ b/src/{n}.rs\n@@ -0,0 +1,1000 @@\n{body}");
    for input in [
        json!({ "input": format!("*** Begin Patch\n{}*** End Patch", String::from_iter((0..50).map(codex))) }),
        json!({ "diff": String::from_iter((0..50).map(unified)) }),
    ] {
        let summary = view(&input);
        let text = summary.to_string();
        assert!(
            text.len() < 5000 && (0..50).all(|n| text.contains(&format!("src/{n}.rs"))),
            "{text}"
        );
        assert_eq!(view(&summary), summary);
    }
}

#[tokio::test]
async fn a_result_stays_small_and_keeps_its_short_values() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    let rows: Vec<_> = (0..5000).map(|n| json!({ "id": n, "note": "word ".repeat(200) })).collect();
    runtime.execute(ToolCall::new("echo", json!({ "rows": rows, "total": 5000 }))).await.unwrap();
    runtime.shutdown().await;
    let result = &file.named("tool.finished")[0]["data"]["output"]["structured"];
    assert!(result.to_string().len() < 5000, "{result}");
    assert_eq!(json!([result["total"], result["rows"][3]["id"]]), json!([5000, 3]));
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_log_and_the_report_show_the_end_of_a_long_command() {
    use tower_tool::Runtime;
    use tower_tool::redact::Detail;
    use tower_tool::testing::MockTool;

    use crate::journal::command::{path, run};

    for detail in [Detail::Summary, Detail::Whole] {
        let file = Scratch::new();
        let builder = Runtime::builder().redactor(Redactor::new().with_detail(detail));
        let runtime =
            builder.journal(file.journal()).fallback(MockTool::new()).start().await.unwrap();
        let input = json!({ "body": "word ".repeat(50_000), "command": long_command(9000) });
        runtime.execute(ToolCall::new("bash", input)).await.unwrap();
        runtime.shutdown().await;

        assert!(run(&["report", path(&file)]).1.contains("terraform destroy"));
        let page = ["report", path(&file), "--html", "/dev/stdout"];
        for command in [&["log", path(&file)][..], &["report", path(&file), "--json"], &page] {
            let printed = run(command).1;
            assert!(printed.contains(&"a".repeat(9000)) && printed.contains("terraform destroy"));
            assert!(printed.len() < 100_000, "{command:?}");
        }
    }
}
