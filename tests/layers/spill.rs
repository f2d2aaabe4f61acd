use std::fs;
use std::path::Path;

use serde_json::json;
use tower_tool::layer::{BoxLayer, RedactLayer, TruncateLayer};
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Runtime, Tool, ToolCall, ToolError, ToolOutput};

use crate::layers::support::*;

fn named_file(text: &str) -> &Path {
    Path::new(text.split_once("The whole result is in ").expect("the model is told where").1)
}

#[tokio::test]
async fn the_whole_redacted_text_goes_to_a_private_file() {
    let temp = tempfile::tempdir().unwrap();
    let layer = TruncateLayer::new(600).spill_to(temp.path().join("not yet/ëxisting"));
    let whole = |secret: &str| format!("{0}{secret}\n{0}", "línea\r\n".repeat(500));
    let output = ToolOutput::text(whole(&made_up_token())).with_structured(json!({"exit": 0}));

    let short = text(&through(&layer, Ok(output)).await);
    assert!(short.len() <= 600 && short.contains("bytes left out"));
    let file = named_file(&short);
    assert_eq!(fs::read_to_string(file).unwrap(), whole("[REDACTED]") + "\n{\"exit\":0}");
    #[cfg(unix)]
    for path in [file, file.parent().unwrap()] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }

    through(&layer, Ok(ToolOutput::text("short"))).await.unwrap();
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_result_that_cannot_be_saved_is_still_cut_and_the_trail_says_why() {
    let temp = tempfile::tempdir().unwrap();
    fs::write(temp.path().join("file"), "").unwrap();
    for (limit, folder) in [(600, temp.path().join("file/below")), (50, temp.path().to_owned())] {
        let builder = Runtime::builder().layer(TruncateLayer::new(limit).spill_to(folder));
        let runtime =
            builder.tool(Tool::new("cat", saying(&"x".repeat(5000)))).start().await.unwrap();
        let output = runtime.execute(call("cat")).await.unwrap();
        assert!(output.to_text().len() <= limit && output.context().is_empty());
        assert!(
            output.trail().unwrap().revisions()[0]
                .reason()
                .starts_with("could not save the whole result: ")
        );
        assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn no_piece_of_a_secret_slid_across_the_cut_gets_out() {
    const LENGTH: usize = 620;
    let temp = tempfile::tempdir().unwrap();
    let truncate = BoxLayer::new(TruncateLayer::new(400).spill_to(temp.path()));
    let redact = BoxLayer::new(RedactLayer::new());
    let orders =
        [vec![truncate.clone()], vec![truncate.clone(), redact.clone()], vec![redact, truncate]];
    for (order, secret) in orders.into_iter().zip([made_up_token(), noise(40), noise(39)]) {
        let redactor = Redactor::new().with_detail(Detail::Whole);
        redactor.add_secret(noise(40));
        redactor.add_secret(noise(39));
        let slid = secret.clone();
        let tool = MockTool::answering(move |call| {
            let at = call.input()["at"].as_u64().unwrap() as usize;
            let text = format!("{}{slid}{}", ".".repeat(at), ".".repeat(LENGTH - at));
            match call.input()["as"].as_str() {
                Some("text") => Ok(ToolOutput::text(text)),
                Some("json") => Ok(ToolOutput::json(json!({"text": text}))),
                _ => Err(ToolError::failed(text)),
            }
        });
        let builder = Runtime::builder().redactor(redactor).layer(BoxLayer::from_iter(order));
        let runtime = builder.tool(Tool::new("cat", tool)).start().await.unwrap();
        let events = EventRecorder::new(runtime.events());

        for at in (0..LENGTH).step_by(3) {
            for shape in ["text", "json", "error"] {
                let short = text(
                    &runtime.execute(ToolCall::new("cat", json!({"at": at, "as": shape}))).await,
                );
                let saved = fs::read_to_string(named_file(&short)).unwrap();
                assert!(
                    !leaks(short.split("The whole result").next().unwrap(), &secret),
                    "{short}"
                );
                assert!(
                    short.len() <= 400 && saved.contains("[REDACTED]") && !leaks(&saved, &secret),
                    "{saved}"
                );
            }
        }
        // File names are random letters, which could match by chance.
        for event in events.events() {
            let data = event.data().to_string();
            let name = data
                .find("The whole result")
                .map_or(0..0, |at| at..at + data[at..].find(".txt").unwrap());
            assert!(
                !leaks(&data[..name.start], &secret) && !leaks(&data[name.end..], &secret),
                "{data}"
            );
        }
    }
}

#[tokio::test]
async fn old_results_are_removed_by_age_and_by_size_and_other_files_stay() {
    use std::time::{Duration, SystemTime};

    let hour = Duration::from_secs(3600);
    let names =
        ["result-aaaaaa.txt", "result-bbbbbb.txt", "result-cccccc.txt", "result-of-mine.txt"];
    let plain = TruncateLayer::new(600);
    for (layer, kept, saved) in [
        (plain.clone(), [true; 4], true),
        (plain.clone().spill_max_age(hour * 3), [true, true, false, true], true),
        (plain.clone().spill_max_bytes(6999), [true, false, false, true], true),
        (plain.spill_max_bytes(4999), [true; 4], false),
    ] {
        let temp = tempfile::tempdir().unwrap();
        for (age, name) in (0..).step_by(2).zip(names) {
            let file = fs::File::create(temp.path().join(name)).unwrap();
            file.set_len(1000).unwrap();
            file.set_modified(SystemTime::now() - hour * age).unwrap();
        }
        let layer = layer.spill_to(temp.path());
        let short = text(&through(&layer, Ok(ToolOutput::text("x".repeat(5000)))).await);
        assert_eq!(names.map(|name| temp.path().join(name).exists()), kept);
        assert_eq!(short.contains("The whole result") && named_file(&short).exists(), saved);
    }
}
