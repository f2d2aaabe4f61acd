//! rmcp's client, through the proxy, to an rmcp server: the ground that tests/interop covers with
//! the TypeScript client and the npm servers.

use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};

use super::*;
use crate::mcp::fixture::{call, child, parse};
use crate::mcp::secret;

/// Approves what mentions `approved.txt`.
struct Person;

impl ClientHandler for Person {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities = parse(json!({ "elicitation": { "form": {} } }));
        config
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let approved = json!(question)["message"].as_str().unwrap().contains("approved.txt");
        Ok(parse(if approved { yes() } else { json!({ "action": "decline" }) }))
    }
}

#[tokio::test]
async fn rules_approval_and_redaction_hold_in_both_families_of_protocol_versions() {
    // Past the test harness, which hides what passing tests print.
    let skipped = "\nSKIPPED: the TypeScript client against the npm servers. Run tests/interop/run, which needs Node 20 and npm.\n";
    std::io::stderr().write_all(skipped.as_bytes()).unwrap();

    for lifecycle in [
        ClientLifecycleMode::Initialize,
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
    ] {
        let folder = tempfile::tempdir().unwrap();
        let exists = |name: &str| folder.path().join(name).exists();
        let config =
            format!("{CONFIG}\n[[permission.ask]]\ntool = \"write_file\"\npath = [\"*.txt\"]");
        let proxy = proxy_command(folder.path(), &config, &fixture::words("files"));
        let client = Person.serve_with_lifecycle(child(proxy), lifecycle).await.unwrap();
        assert_eq!(client.list_all_tools().await.unwrap().len(), 13);

        let write = async |path: &str| {
            call(&client, "write_file", json!({ "path": path, "content": secret() })).await
        };
        assert_tool_error(&response(0, write(".env").await), "protected by policy");
        write("x").await;
        let moved =
            call(&client, "move_file", json!({ "source": "x", "destination": ".env" })).await;
        assert_tool_error(&response(0, moved), "protected by policy");
        assert!(exists("x") && !exists(".env"));

        let read = call(&client, "read_file", json!({ "path": "x" })).await;
        assert!(!read.to_string().contains(&secret()));
        assert!(
            [&read["content"][0]["text"], &read["structuredContent"]["content"]]
                .iter()
                .all(|text| text.as_str().unwrap().contains("REDACTED"))
        );

        write("approved.txt").await;
        assert_tool_error(&response(0, write("other.txt").await), "declined");
        assert!(exists("approved.txt") && !exists("other.txt"));

        client.cancel().await.unwrap();
        let journal = journal(folder.path());
        assert_eq!((count(&journal, "tool.finished"), count(&journal, "tool.failed")), (3, 3));
        assert!(!format!("{journal:?}").contains(&secret()));
    }
}
