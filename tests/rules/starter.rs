//! `examples/tower-tool.toml`, in front of the tools of @modelcontextprotocol/server-filesystem.

use serde_json::json;
use tower_tool::config::Config;
use tower_tool::policy::Policy;
use tower_tool::testing::MockTool;
use tower_tool::{Tool, ToolCall};

use crate::rules::project::{Project, answer};

const STARTER: &str = include_str!("../../examples/tower-tool.toml");
const READS: [&str; 10] = [
    "read_file",
    "read_text_file",
    "read_media_file",
    "read_multiple_files",
    "list_directory",
    "list_directory_with_sizes",
    "directory_tree",
    "search_files",
    "get_file_info",
    "list_allowed_directories",
];
const CHANGES: [&str; 4] = ["write_file", "edit_file", "create_directory", "move_file"];

#[test]
fn it_allows_reads_denies_secrets_and_asks_about_changes() {
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let uncommented =
        STARTER.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let project = Project::new();
    for text in [STARTER, &uncommented.collect::<Vec<_>>().join("\n")] {
        let config = Config::from_toml(text, &project.root).unwrap();
        for (path, read, change) in [
            ("README.md", "allow", "ask"),
            (".gitignore", "allow", "ask"),
            (".git/hooks/pre-commit", "allow", "deny"),
            ("tower-tool.toml", "allow", "deny"),
            (".env", "deny", "deny"),
            ("app/.env.production", "deny", "deny"),
            ("app/notes", "deny", "deny"),
            ("~/.ssh/id_ed25519", "deny", "deny"),
        ] {
            for (tools, expected) in [(&READS[..], read), (&CHANGES, change)] {
                for &tool in tools {
                    let input = match tool {
                        "read_multiple_files" => json!({"paths": ["a", path]}),
                        "move_file" => json!({"source": "a", "destination": path}),
                        _ => json!({"path": path}),
                    };
                    assert_eq!(answer(&config.rules(), tool, input), expected, "{tool} {path}");
                }
            }
        }
        assert_eq!(answer(&config.rules(), "read_email", json!({})), "ask");
    }
}

#[test]
fn it_gives_no_warning_though_no_tool_is_declared_read_only() {
    let spec = |name: &&str| Tool::new(*name, MockTool::new()).spec().clone();
    let tools: Vec<_> = READS.iter().chain(&CHANGES).map(spec).collect();
    assert_eq!(Config::from_toml(STARTER, ".").unwrap().warnings(&tools), [""; 0]);
}

#[test]
fn the_docs_cite_the_right_line() {
    let config = Config::load("examples/tower-tool.toml", ".").unwrap();
    let decision = config.rules().decide(&ToolCall::new("write_file", json!({"path": ".env"})));
    let cited = format!("rule: {}", decision.rule().unwrap());
    assert!(std::fs::read_to_string("docs/configuration.md").unwrap().contains(&cited), "{cited}");
}
