//! The secrets of a denied dotenv file are removed from results that do not come from reading it.

use std::fs;
use std::process::Command;

use serde_json::json;
use tower_tool::layer::{PermissionLayer, RedactLayer};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Access, Rule, Rules};
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput};

use crate::rules::project::Project;

fn denying_env(project: &Project) -> Rules {
    project.rules(Effect::Allow, [Rule::deny().paths([".env", ".env.*", "*.env"])])
}

/// Its `bash` is a real shell in the project.
async fn start(project: &Project, rules: Rules) -> Runtime {
    let root = project.root.clone();
    let bash = MockTool::answering(move |call| {
        let script = call.input()["command"].as_str().unwrap();
        let output = Command::new("bash").args(["-c", script]).current_dir(&root).output()?;
        Ok(ToolOutput::text(String::from_utf8_lossy(&output.stdout)))
    });
    let builder = Runtime::builder().layer(RedactLayer::new());
    let builder = builder.permission(PermissionLayer::new(rules));
    builder.tool(Tool::new("bash", bash)).start().await.unwrap()
}

async fn run(runtime: &Runtime, command: &str) -> String {
    runtime.execute(ToolCall::new("bash", json!({"command": command}))).await.unwrap().to_text()
}

async fn echo(runtime: &Runtime, text: &str) -> String {
    run(runtime, &format!("printf %s '{text}'")).await
}

#[tokio::test]
async fn a_search_shows_the_settings_and_none_of_the_secrets() {
    let settings = [
        "PORT=8080",
        "NODE_ENV=development",
        "AUTH_ENABLED=true",
        "MAX_TOKENS=100000",
        "PASSWORD_MIN_LENGTH=12",
        "PASSWORD_POLICY=strict",
        "TOKEN_HEADER=Authorization",
        "SORT_KEY=created",
        "TLS_KEY=certs/server.key",
        "API_URL=https://api.example.org/v1/orders?page=2",
        "COPY_PASSWORD=${DB_PASSWORD}",
        "TENANT_ID=7f3a9c1e-52b4-4d86-9e0f-a1c2d3e4f5b6",
        "SMTP_PASSWORD=",
        "USE_AUTH=oauth2",
        "NEXT_PUBLIC_TOKEN=access_token",
        "PASSWORD_HASHER=argon2",
        "SECRET_MANAGER_REGION=us-east-1",
        "JWT_SECRET_EXPIRES_IN=7d",
        "BLANK_PASSWORD=\"      \"",
        "# Token: GitHub (scope=repo)",
    ];
    // Each `#` stands for what must go.
    let secrets = [
        ("DB_PASSWORD=#", "hunter2"),
        ("export ADMIN_PASS = '#'", "correct horse"),
        ("SESSION_SECRET=\"#\" # rotate it", "keyboard cat"),
        ("# OLD_API_TOKEN=#", "letmein1"),
        ("DB_PASSWORD_REPLICA=#", "tr0ub4dor"),
        ("POSTGRES_PASSWORD=#", "postgres"),
        ("PIN=#", "4821"),
        ("JWT_SECRET=#", "12345678"),
        ("DB_PASSWORD_READONLY=#", "sunshine"),
        ("CACHE_PASSWORD=${OTHER:-#}", "fallback9"),
        ("DSN=\"host=db user=app password=# dbname=app\"", "gopher77"),
        ("SIGNING_KEY=#", "übergeheim"),
        ("QUEUE=amqp://app:#@mq/jobs", "password"),
        ("SQL=Server=db;Pwd=#;Pooling=true", "sesame"),
        ("VENDOR=#", "q7Zp2XkV9wRj4TfB8yHn"),
        ("RPC=https://node.example.org/v3/#", "x4Kq9ZvB2mWp7RtJ5cYf"),
    ];
    let file = |hide: bool| {
        let shown = |(line, value): &(&str, &str)| {
            let at = line[1..].find('#').unwrap() + 1;
            format!("{}{}{}", &line[..at], if hide { "[REDACTED]" } else { value }, &line[at + 1..])
        };
        secrets.iter().map(shown).chain(settings.map(String::from)).collect::<Vec<_>>()
    };
    for (start_of_file, end_of_line) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let project = Project::new();
        project.file(".env", &format!("{start_of_file}{}", file(false).join(end_of_line)));
        let shown = run(&start(&project, denying_env(&project)).await, "grep -rh = .").await;
        assert_eq!(Vec::from_iter(shown.trim_start_matches('\u{feff}').lines()), file(true));
    }
}

#[tokio::test]
async fn a_secret_goes_wherever_it_stands_and_an_everyday_word_only_after_its_name() {
    let project = Project::new();
    let file =
        "A_PASSWORD=hunter2\nB_PASSWORD=postgres\nDB=shopfront\nC_PASSWORD=shopfront\nPORT=8080";
    project.file(".env", file);
    let runtime = start(&project, denying_env(&project)).await;

    assert_eq!(echo(&runtime, "login as app/hunter2").await, "login as app/[REDACTED]");
    let harmless = "postgres serves shopfront on 8080; B_PASSWORD=postgres_password()";
    assert_eq!(echo(&runtime, harmless).await, harmless);
    assert_eq!(echo(&runtime, "C_PASSWORD=shopfront").await, "C_PASSWORD=[REDACTED]");
}

#[tokio::test]
async fn a_password_that_is_also_a_name_in_the_code_damages_no_code() {
    let project = Project::new();
    let file = "A_PASS=django\nB_PASS=myshop\nURL=mysql://myshop@db/x\nA_KEY=masterKey\nB_SECRET=jwt_secret";
    project.file(".env", file);
    let runtime = start(&project, denying_env(&project)).await;
    let code = "import django, myshop; masterKey = settings.jwt_secret";
    assert_eq!(echo(&runtime, code).await, code);
    assert_eq!(run(&runtime, "grep -rh = .").await.matches("[REDACTED]").count(), 4);
}

#[tokio::test]
async fn the_colours_of_a_search_hide_no_secret() {
    let project = Project::new();
    project.file(".env", "KEY_PASSWORD=admin\nDB_PASSWORD=hunter2\n");
    let runtime = start(&project, denying_env(&project)).await;
    let shown = run(&runtime, "grep -rhE --color=always 'KEY|nt' .").await;
    assert_eq!(shown.matches("[REDACTED]").count(), 2, "{shown:?}");
    assert!(!shown.contains("admin") && !shown.contains("er2"), "{shown:?}");
}

#[tokio::test]
async fn a_file_in_utf_16_is_read() {
    let project = Project::new();
    let text = "\u{feff}PASSWORD=hunter2\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(project.root.join(".env"), Vec::from_iter(text)).unwrap();
    let runtime = start(&project, denying_env(&project)).await;
    assert_eq!(echo(&runtime, "hunter2").await, "[REDACTED]");
}

#[tokio::test]
async fn odd_lines_hide_none_of_the_others() {
    let project = Project::new();
    let file = b"NOTE=\"caf\xe9\nA_PASS=hunter2\nB_PASS=\"say \\\"cheese\\\"\"\nC_SECRET=\"line one\nline two\"\n";
    fs::write(project.root.join(".env"), file).unwrap();
    let runtime = start(&project, denying_env(&project)).await;
    for value in ["hunter2", "say \"cheese\"", "line one", "line two"] {
        assert_eq!(echo(&runtime, value).await, "[REDACTED]");
    }
}

#[tokio::test]
async fn only_denied_files_count_and_no_samples() {
    let project = Project::new();
    for (file, value) in [
        (".env.local", "local-1"),
        ("services/api/prod.env", "nested-2"),
        (".env.example", "sample-3"),
        (".envrc", "allowed-4"),
    ] {
        project.file(file, &format!("PASSWORD={value}"));
    }
    let values = "local-1 nested-2 sample-3 allowed-4";
    let runtime = start(&project, denying_env(&project)).await;
    assert_eq!(echo(&runtime, values).await, "[REDACTED] [REDACTED] sample-3 allowed-4");

    let allowed = [Rule::allow().paths("services"), Rule::allow().commands("printf *")];
    let runtime = start(&project, project.rules(Effect::Deny, allowed)).await;
    assert_eq!(echo(&runtime, values).await, "[REDACTED] nested-2 sample-3 [REDACTED]");
}

#[tokio::test]
async fn a_file_that_changes_or_appears_is_read_again() {
    let project = Project::new();
    let runtime = start(&project, denying_env(&project)).await;
    assert_eq!(echo(&runtime, "first-1").await, "first-1");

    project.file(".env", "PASSWORD=first-1");
    assert_eq!(echo(&runtime, "first-1 second-2").await, "[REDACTED] second-2");
    project.file(".env.local", "PASSWORD=second-2");
    assert_eq!(echo(&runtime, "first-1 second-2").await, "[REDACTED] [REDACTED]");
}

#[tokio::test]
async fn only_a_rule_against_reading_makes_a_file_secret() {
    let project = Project::new();
    project.file(".env", "DB_PASSWORD=plum-orbit-canoe\n");
    for (access, is_shown) in [(Access::Read, false), (Access::Write, true)] {
        let rules = project.rules(Effect::Allow, [Rule::deny().paths(".env").access(access)]);
        let printed = echo(&start(&project, rules).await, "plum-orbit-canoe").await;
        assert_eq!(printed == "plum-orbit-canoe", is_shown, "{access}: {printed}");
    }
}
