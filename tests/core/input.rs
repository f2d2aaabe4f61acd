//! What models send, and what a host gets wrong at the start.

use serde_json::{Value, json};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, SetupError, Tool, ToolCall};

use crate::core::support::*;

#[tokio::test]
async fn missing_arguments_mean_an_empty_object() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    for text in ["", " \r\n", "null", "{}", r#""""#, r#""{}""#, r#""null""#] {
        runtime.execute(ToolCall::from_json("t", text)).await.unwrap();
    }
    runtime.execute(ToolCall::new("t", Value::Null)).await.unwrap();
    assert_eq!(tool.inputs(), vec![json!({}); 8]);
}

#[test]
fn an_object_encoded_twice_is_decoded_but_a_field_that_holds_json_is_not() {
    let input = json!({"body": r#"{"a":1}"#});
    let twice = Value::String(input.to_string()).to_string();
    assert_eq!(ToolCall::from_json("t", &twice).input(), &input);
    assert_eq!(ToolCall::new("t", input.to_string().into()).input(), &input);
}

#[tokio::test]
async fn unusable_input_is_a_call_with_events_that_no_layer_sees() {
    let (tool, log) = (MockTool::new(), Log::default());
    let (runtime, events) = start(log.layer("seen"), tool.clone()).await;
    let deep = |levels| format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    let large = json!({"a": "x".repeat(32 << 20)});
    let thrice = Value::String(Value::String("{}".into()).to_string()).to_string();
    let cases = [
        (ToolCall::from_json("t", r#"{"path": "a", "mode": tru"#), "in field `mode`"),
        (ToolCall::from_json("t", r#"{"a":1}{"a":2}"#), "trailing characters"),
        (ToolCall::from_json("t", "[1]"), "not an array"),
        (ToolCall::from_json("t", "7"), "not a number"),
        (ToolCall::from_json("t", &thrice), "not a string"),
        (ToolCall::from_json("t", &deep(65)), "nest deeper"),
        (ToolCall::from_json("t", &deep(100_000)), "nest deeper"),
        (ToolCall::new("t", large), "larger than the limit of 32 MiB"),
    ];
    let cases_run = cases.len();
    for (call, expected) in cases {
        let error = runtime.execute(call).await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ErrorKind::InvalidInput, false));
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert_eq!(events.names(), ["tool.requested", "tool.failed"].repeat(cases_run));
    assert_eq!((tool.call_count(), log.entries().len()), (0, 0));

    runtime.execute(ToolCall::from_json("t", &deep(64))).await.unwrap();
}

#[tokio::test]
async fn a_rewrite_cannot_smuggle_in_a_non_object() {
    let tool = MockTool::new();
    let layer = tower_tool::layer::before(|_| tower_tool::Verdict::modify("oops", json!([])));
    let (runtime, _) = start(layer, tool.clone()).await;
    assert_eq!(kind(&runtime.execute(call()).await), Some(ErrorKind::InvalidInput));
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn generated_arguments_run_the_tool_or_are_invalid_input() {
    const PIECES: [&str; 14] =
        ["{", "}", "[", "]", "\"", "\\", ":", ",", "a", "1e999", "null", "\\ud800", "é", "\0"];
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..9)).map(|_| random.choice(PIECES).unwrap()).collect();
        let result = runtime.execute(ToolCall::from_json("t", &text)).await;
        assert!(matches!(kind(&result), None | Some(ErrorKind::InvalidInput)), "{text}");
    }
    assert!(tool.call_count() > 0 && tool.inputs().iter().all(Value::is_object));
}

#[tokio::test]
async fn an_unknown_tool_suggests_the_nearest_name() {
    let tool = MockTool::new();
    let tools = ["read_file", "write_file", "bash"].map(|name| Tool::new(name, tool.clone()));
    let runtime = Runtime::builder().tools(tools).start().await.unwrap();
    for (sent, meant) in
        [("raed_file", "read_file"), ("Bash", "bash"), ("fs.write_file", "write_file")]
    {
        let error = runtime.execute(ToolCall::new(sent, json!({}))).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownTool);
        assert!(error.to_string().ends_with(&format!("Did you mean `{meant}`?")), "{error}");
    }
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn a_duplicate_name_fails_at_the_start() {
    let twice = [Tool::new("t", MockTool::new()), Tool::new("t", MockTool::new())];
    let error = Runtime::builder().tools(twice).start().await.unwrap_err();
    assert!(matches!(error, SetupError::DuplicateTool { tool, .. } if tool == "t"));
}

#[cfg(feature = "schema")]
mod schemas {
    use tower_tool::ToolOutput;

    use super::*;

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Fetch {
        host: std::net::Ipv4Addr,
        options: Option<Options>,
    }

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Options {
        tries: u8,
    }

    #[tokio::test]
    async fn promise_05_a_schema_holds_with_no_layer_and_names_the_field() {
        let log = Log::default();
        let ran = log.clone();
        let tool = Tool::typed("t", |args: Fetch, _| async move {
            ran.push(format!("{} {}", args.host, args.options.map_or(0, |options| options.tries)));
            Ok(ToolOutput::text("ok"))
        });
        let runtime = Runtime::builder().tool(tool).start().await.unwrap();
        for (input, field) in [
            (json!({}), "host"),
            (json!({"host": 1}), "`host`"),
            (json!({"host": "nowhere"}), "`host`"),
            (json!({"host": "127.0.0.1", "options": {"tries": 300}}), "`options.tries`"),
        ] {
            let error = runtime.execute(ToolCall::new("t", input)).await.unwrap_err();
            assert_eq!((error.kind(), error.started()), (ErrorKind::InvalidInput, false));
            assert!(error.to_string().contains(field), "{error}");
        }
        let good = json!({"host": "127.0.0.1", "options": {"tries": 3}});
        runtime.execute(ToolCall::new("t", good)).await.unwrap();
        assert_eq!(log.entries(), ["127.0.0.1 3"]);
    }

    #[tokio::test]
    async fn a_bad_schema_fails_at_the_start_and_a_ref_fetches_nothing() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let remote = json!({"$ref": format!("http://{}/schema", server.local_addr().unwrap())});
        for schema in [json!({"type": "objekt"}), json!({"type": "string"}), json!(7), remote] {
            let tool = Tool::new("t", MockTool::new()).input_schema(schema);
            let error = Runtime::builder().tool(tool).start().await.unwrap_err();
            assert!(matches!(error, SetupError::InvalidSchema { .. }), "{error}");
        }
        assert_eq!(server.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
