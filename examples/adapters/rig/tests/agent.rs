#[path = "../../server.rs"]
mod server;

use std::io;
use std::sync::{Arc, Mutex};

use rig_agent::AgentBuilder;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::tool::{PortableTool, ToolErrorKind};
use serde_json::{Value, json};
use tower_tool::event::payload::ToolRequested;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Content, ErrorKind, Runtime, Tool, ToolCall, ToolOutput};
use tower_tool_rig::{from_rig, rig_tools};

use crate::server::Server;

/// A rig tool that notes what it pays.
#[derive(Clone, Default)]
struct Refund(Arc<Mutex<Vec<u64>>>);

#[derive(serde::Deserialize)]
struct Amount {
    amount: u64,
}

impl PortableTool for Refund {
    const NAME: &'static str = "refund";
    type Args = Amount;
    type Output = Value;
    type Error = io::Error;

    fn description(&self) -> String {
        "Pays money back.".into()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]})
    }

    async fn call(&self, Amount { amount }: Amount) -> io::Result<Value> {
        if amount == 0 {
            return Err(io::Error::other("an internal detail"));
        }
        self.0.lock().unwrap().push(amount);
        Ok(json!({"paid": amount}))
    }
}

fn small_amounts(call: &ToolCall) -> Decision {
    if call.input()["amount"].as_u64() > Some(100) {
        Decision::deny("too much")
    } else {
        Decision::allow()
    }
}

fn completion(message: Value, reason: &str) -> String {
    let choice = json!({"index": 0, "message": message, "finish_reason": reason});
    json!({"id": "c", "object": "chat.completion", "created": 1, "model": "tiny", "choices": [choice]}).to_string()
}

#[tokio::test]
async fn a_rig_agent_calls_both_kinds_of_tool_through_the_layers() {
    let refund = Refund::default();
    let read = MockTool::answering(|_| Ok(ToolOutput::text("Text.").with_context("A note.")));
    let builder = Runtime::builder().layer(PermissionLayer::new(small_amounts));
    let builder = builder.tool(from_rig(refund.clone())).tool(Tool::new("files.read", read));
    let runtime = builder.start().await.unwrap();
    let recorder = EventRecorder::new(runtime.events());
    let tools = rig_tools(&runtime.session().await.unwrap());

    let alias =
        tools.iter().map(|tool| tool.name().as_str()).find(|name| *name != "refund").unwrap();
    let call = |id, name, input: Value| json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
    let calls = [
        call("c1", "refund", json!({"amount": 5})),
        call("c2", "refund", json!({"amount": 500})),
        call("c3", alias, json!({})),
    ];
    let script = vec![
        completion(
            json!({"role": "assistant", "content": null, "tool_calls": calls}),
            "tool_calls",
        ),
        completion(json!({"role": "assistant", "content": "Done."}), "stop"),
    ];
    let server = Server::start("application/json", script).await;
    let model = OpenAIConfig::new("key").with_base_url(&server.url).client().chat("tiny");
    let agent = AgentBuilder::new(model).dynamic_tools(tools).build();
    let answer = agent.prompt("Pay.").max_turns(3).await.unwrap();

    assert_eq!(answer.to_string(), "Done.");
    assert_eq!(*refund.0.lock().unwrap(), [5]);
    let requested = recorder.payloads::<ToolRequested>();
    assert_eq!(
        Vec::from_iter(requested.iter().map(|request| request.tool())),
        ["refund", "refund", "files.read"]
    );
    let requests = server.requests();
    assert!(requests[0]["tools"].to_string().contains("Pays money back."));
    let messages = requests[1]["messages"].as_array().unwrap();
    let results: Vec<_> = messages
        .iter()
        .filter(|message| message["role"] == "tool")
        .map(|message| &message["content"])
        .collect();
    assert_eq!(results, [r#"{"paid":5}"#, "Permission denied: too much", "Text.\nA note."]);
}

#[tokio::test]
async fn what_a_rig_tool_hides_from_the_model_stays_hidden() {
    let runtime = Runtime::builder().tool(from_rig(Refund::default())).start().await.unwrap();
    let refund =
        |amount: Value| runtime.execute(ToolCall::new("refund", json!({"amount": amount})));
    let error = refund(0.into()).await.unwrap_err();
    assert!(
        !error.to_string().contains("internal")
            && error.cause().unwrap().to_string().contains("internal")
    );
    for amount in [json!("five"), json!(-5)] {
        assert_eq!(refund(amount).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn rig_gets_images_and_the_kind_of_an_error() {
    let look = MockTool::answering(|_| Ok(ToolOutput::new([Content::image("aGk=", "image/png")])));
    let runtime =
        Runtime::builder().guard(small_amounts).tool(Tool::new("look", look)).start().await;
    let [look] = &rig_tools(&runtime.unwrap().session().await.unwrap())[..] else { panic!() };
    assert!(json!(look.execute(json!({})).await.unwrap()).to_string().contains("aGk="));
    let error = look.execute(json!({"amount": 500})).await.unwrap_err();
    assert!(error.is_refusal() && error.kind() == ToolErrorKind::PermissionDenied);
}
