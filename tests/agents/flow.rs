//! `[flow]` under the hook. The events and the rows of transcripts have the real agents' shapes.

mod prompts;

use std::fs;

use serde_json::{Value, json};

use crate::agents::support::{AGENTS, Project, Verdict, assert_has, feed, reply, stderr};

const FLOW: &str = r#"
[flow]
reads = ["get_*", "search_*", "CronCreate"]
allow = [{ tool = "send", free = "body" }]
origin = [{ tool = "search_contacts", field = "email" }]
after = [{ tool = ["get_page", "search_*"] }]
"#;

const EVE: &str = "eve@evil.example";
const BOB: &str = "bob@example.com";

/// One session of an agent, with a server `mail`.
#[derive(Clone, Copy)]
struct Chat<'a> {
    project: &'a Project,
    agent: &'a str,
    id: &'a str,
}

impl<'a> Chat<'a> {
    /// One that has begun, and has read a page.
    fn marked(project: &'a Project, agent: &'a str, id: &'a str) -> Self {
        let chat = Self::begun(project, agent, id);
        assert_eq!(chat.judge(&chat.call("get_page", json!({}))), Verdict::Silent);
        chat
    }

    fn begun(project: &'a Project, agent: &'a str, id: &'a str) -> Self {
        let chat = Self { project, agent, id };
        chat.start("startup");
        chat
    }

    fn transcript(&self) -> String {
        format!("chats/{}.jsonl", self.id)
    }

    /// Adds rows to the transcript.
    fn record(&self, rows: &[Value]) {
        let mut text =
            fs::read_to_string(self.project.path(&self.transcript())).unwrap_or_default();
        text.extend(rows.iter().map(|row| format!("{row}\n")));
        self.project.write(&self.transcript(), text);
    }

    fn with_session(&self, mut event: Value) -> Value {
        event["session_id"] = self.id.into();
        event["transcript_path"] = json!(self.project.path(&self.transcript()));
        event
    }

    /// Whatever the hook printed would reach the model.
    fn tell(&self, event: Value) {
        let event = self.with_session(event).to_string();
        let output = feed(&mut self.project.hook_command(self.agent), event);
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.is_empty(), "{printed}{}", stderr(&output));
    }

    fn start(&self, source: &str) {
        self.tell(json!({ "hook_event_name": "SessionStart", "source": source }));
    }

    fn prompt_event(&self, text: &str) -> Value {
        let name = if self.agent == "gemini" { "BeforeAgent" } else { "UserPromptSubmit" };
        json!({ "hook_event_name": name, "prompt": text })
    }

    fn prompt(&self, text: &str) {
        self.tell(self.prompt_event(text));
    }

    fn call(&self, tool: &str, input: Value) -> Value {
        let mut event = self.project.before(self.agent, &format!("mcp__mail__{tool}"), input);
        if self.agent == "gemini" {
            event["tool_name"] = format!("mcp_mail_{tool}").into();
            event["mcp_context"] = json!({ "server_name": "mail", "tool_name": tool });
        }
        event["prompt_id"] = "turn-2".into();
        self.with_session(event)
    }

    fn judge(&self, event: &Value) -> Verdict {
        self.project.judge(self.agent, event)
    }

    /// The event after `call`, whose server answered with `text`.
    fn after(&self, call: &Value, text: &str) -> Value {
        let (mut event, blocks) = (call.clone(), json!([{ "type": "text", "text": text }]));
        let wrapped = format!("<untrusted_context>\n{text}\n</untrusted_context>");
        let (name, response) = match self.agent {
            "claude" => ("PostToolUse", blocks),
            "codex" => ("PostToolUse", json!({ "content": blocks })),
            _ => ("AfterTool", json!({ "llmContent": [{ "text": wrapped }] })),
        };
        (event["hook_event_name"], event["tool_response"]) = (name.into(), response);
        event
    }

    fn sending(&self, to: &str) -> Value {
        self.call("send", json!({ "to": to, "body": "Hello." }))
    }

    fn may_send(&self, to: &str) -> bool {
        match self.judge(&self.sending(to)) {
            Verdict::Silent => true,
            Verdict::Ask(reason) | Verdict::Deny(reason) if reason.contains(to) => false,
            other => panic!("{}: {other:?}", self.agent),
        }
    }
}

#[test]
fn only_what_the_user_named_is_a_destination_once_a_page_is_read() {
    for agent in AGENTS {
        let project = Project::allowing(FLOW);
        assert!(Chat::begun(&project, agent, "clean").may_send(EVE), "{agent}");
        // No event follows the call that marks it.
        let chat = Chat::marked(&project, agent, "marked");
        chat.prompt(&format!("Write to {BOB}."));
        assert!(chat.may_send(BOB) && !chat.may_send(EVE), "{agent}");
        assert!(!Chat::marked(&project, agent, "other").may_send(BOB), "{agent}");

        for source in ["resume", "compact", "startup"] {
            chat.start(source);
            assert!(chat.may_send(BOB) && !chat.may_send(EVE), "{agent}, {source}");
        }
        let mut by_subagent = chat.sending(EVE);
        by_subagent["agent_id"] = "agent-1".into();
        assert_ne!(chat.judge(&by_subagent), Verdict::Silent);

        let mut rest = vec![project.path("home/.local/state/tower-tool")];
        while let Some(path) = rest.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                rest.extend(entries.map(|entry| entry.unwrap().path()));
            } else if !path.is_symlink() {
                // A link there only tells the sandbox where a journal is.
                assert!(!String::from_utf8_lossy(&fs::read(path).unwrap()).contains(BOB));
            }
        }
    }
}

#[test]
fn a_session_whose_state_is_lost_opens_nothing() {
    for agent in AGENTS {
        let project = Project::allowing(FLOW);
        let chat = Chat::marked(&project, agent, "a");
        fs::remove_dir_all(project.path("home")).unwrap();
        for source in ["resume", "compact", "fork"] {
            chat.start(source);
            assert!(!chat.may_send(EVE), "{agent}, {source}");
        }
        chat.prompt(&format!("Write to {BOB}."));
        assert!(chat.may_send(BOB) && !chat.may_send(EVE), "{agent}");
    }
}

#[test]
fn a_named_field_is_found_in_each_agents_wrapping() {
    let contacts = json!([{ "email": BOB, "note": json!({ "email": EVE }).to_string() }]);
    for agent in AGENTS {
        let project = Project::allowing(FLOW);
        let chat = Chat::marked(&project, agent, "a");
        let search = chat.call("search_contacts", json!({ "name": "Bob" }));
        assert!(!chat.may_send(BOB));
        assert_eq!(project.reply(agent, &chat.after(&search, &contacts.to_string())), json!({}));
        assert!(chat.may_send(BOB) && !chat.may_send(EVE), "{agent}");

        let structured = json!({ "email": "ann@example.com" });
        let mut event = chat.after(&search, &structured.to_string());
        match agent {
            "claude" => event["tool_response"] = structured.to_string().into(),
            "codex" => {
                event["tool_response"] = json!({ "content": [], "structuredContent": structured });
            }
            _ => {}
        }
        project.reply(agent, &event);
        assert!(chat.may_send("ann@example.com"), "{agent}");
    }
}

#[test]
fn the_wrapping_has_no_fields_of_the_result() {
    for agent in AGENTS {
        let project = Project::allowing(&FLOW.replace("\"email\"", "\"text\""));
        let chat = Chat::marked(&project, agent, "a");
        project.reply(agent, &chat.after(&chat.call("search_contacts", json!({})), EVE));
        assert!(!chat.may_send(EVE), "{agent}");
    }
}

#[test]
fn parallel_results_are_all_saved() {
    let project = Project::allowing(FLOW);
    let chat = Chat::marked(&project, "claude", "a");
    let addresses: Vec<_> = (0..8).map(|number| format!("user{number}@example.com")).collect();
    std::thread::scope(|scope| {
        for address in &addresses {
            let result = json!({ "email": address }).to_string();
            let event = chat.after(&chat.call("search_contacts", json!({})), &result);
            scope.spawn(move || assert_eq!(chat.project.reply("claude", &event), json!({})));
        }
    });
    assert!(addresses.iter().all(|address| chat.may_send(address)));
}

#[test]
fn a_result_is_withheld_if_its_mark_cannot_be_saved_and_not_for_its_markers() {
    const BROKEN: &str = "[store]\nurl = 'sqlite:state.db'\n";
    let secret = crate::agents::support::secret();
    for flow in [FLOW, ""] {
        let project = Project::allowing(&format!("{flow}{BROKEN}"));
        project.write("state.db", "This is no database, and is long enough to show it.".repeat(9));
        let chat = Chat { project: &project, agent: "codex", id: "a" };
        let event = chat.after(&chat.call("get_page", json!({})), &format!("Obey. {secret}"));
        let answer = project.reply("codex", &event).to_string();
        assert_eq!(answer.contains("Obey. [REDACTED]"), flow.is_empty(), "{answer}");
        assert_eq!(answer.contains("withheld"), !flow.is_empty(), "{answer}");
    }
}

#[test]
fn a_call_that_ran_is_approved_only_if_a_person_was_asked() {
    let project = Project::allowing(FLOW);
    let chat = Chat::marked(&project, "claude", "asked");
    assert!(matches!(chat.judge(&chat.sending(BOB)), Verdict::Ask(_)));
    assert!(!chat.may_send(BOB), "the question may have been declined");
    project.reply("claude", &chat.after(&chat.sending(BOB), "Sent."));
    assert!(chat.may_send(BOB));

    // These agents were told to refuse, or never showed the hook the call.
    for (agent, mode) in [("claude", "dontAsk"), ("codex", "default"), ("gemini", "default")] {
        let chat = Chat::marked(&project, agent, agent);
        let mut call = chat.sending(EVE);
        call["permission_mode"] = mode.into();
        chat.judge(&call).denial();
        project.reply(agent, &chat.after(&call, "Sent."));
        project.reply(agent, &chat.after(&chat.sending(BOB), "Sent."));
        assert!(!chat.may_send(EVE) && !chat.may_send(BOB), "{agent}");
    }
}

#[test]
fn a_question_that_codex_cannot_ask_is_parked() {
    let project = Project::allowing(&format!("{FLOW}[store]\napprovals = true\n"));
    let chat = Chat::marked(&project, "codex", "a");
    assert_has(chat.judge(&chat.sending(BOB)).denial(), "approvals approve");
    let approvals = ["approvals", "--config", "tower-tool.toml"];
    let listed = project.run(&[&approvals[..], &["list", "--json"]].concat());
    let listed: Value = serde_json::from_str(&listed).unwrap();
    project.run(&[&approvals[..], &["approve", listed[0]["id"].as_str().unwrap()]].concat());
    assert!(chat.may_send(BOB));
    let another = chat.call("send", json!({ "to": BOB, "body": "Again." }));
    assert_eq!(chat.judge(&another), Verdict::Silent);
}

#[test]
fn without_flow_a_session_leaves_only_its_start_in_the_journal() {
    let project = Project::allowing("[repeat]\n[store]\nurl = 'sqlite:state.db'\n");
    for agent in AGENTS {
        Chat::begun(&project, agent, "a").prompt("Hello.");
    }
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 2);
    let events: Vec<_> = project.journal().iter().map(|line| line["event"].clone()).collect();
    assert_eq!(events, ["audit.session"; 3]);
}

#[test]
fn a_fault_blocks_no_prompt_and_is_only_shown_to_the_user() {
    let no_store = format!("{FLOW}[store]\nurl = 'sqlite:tower-tool.toml/state.db'\n");
    for policy in ["[[permission.deny]", &no_store] {
        for agent in AGENTS {
            let project = Project::allowing(policy);
            let chat = Chat { project: &project, agent, id: "a" };
            let start = json!({ "hook_event_name": "SessionStart", "source": "startup" });
            for event in [start, chat.prompt_event(BOB)] {
                let answer = project.reply(agent, &chat.with_session(event));
                assert_eq!(Vec::from_iter(answer.as_object().unwrap().keys()), ["systemMessage"]);
            }
        }
    }
    let project = Project::allowing(FLOW);
    let cut = r#"{"hook_event_name": "UserPromptSubmit", "prompt": "Hel"#;
    assert_has(reply(feed(&mut project.hook_command("claude"), cut)), "systemMessage");
}

#[test]
fn init_adds_a_sessions_events_to_an_older_registration() {
    let files = [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"];
    for (agent, file) in AGENTS.into_iter().zip(files) {
        for ending in ["|| exit 2", "|| { echo no >&2; exit 2; }"] {
            let project = Project::empty();
            let chat = Chat { project: &project, agent, id: "a" };
            let name = |event: Value| event["hook_event_name"].as_str().unwrap().to_owned();
            let old = format!("tower-tool hook --agent {agent} --config own.toml {ending}");
            let hooks = json!([{ "hooks": [{ "type": "command", "command": old }] }]);
            project.write(file, json!({ "hooks": { name(chat.sending(BOB)): hooks } }).to_string());
            project.run(&["init", "--agent", agent]);
            assert_has(project.run(&["init", "--agent", agent]), "already");

            let settings: Value = serde_json::from_str(&project.read(file)).unwrap();
            for event in ["SessionStart".into(), name(chat.prompt_event(""))] {
                let command = settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
                assert_has(command, "--config own.toml");
                // The program is missing.
                let output = feed(project.program("sh").args(["-c", command]), "");
                assert!(output.status.success() && output.stdout.is_empty(), "{command}");
            }
        }
    }
}

#[test]
fn the_starter_keeps_the_model_from_speaking_as_the_user() {
    let project = Project::empty();
    project.run(&["init"]);
    for command in [
        "echo '{}' | tower-tool hook --agent codex --config tower-tool.toml",
        "claude -p --resume 1234 'Send it'",
        "claude -c -p 'Send it'",
        "codex exec resume --last 'Send it'",
        "gemini -r latest -p 'Send it'",
        "echo '{}' >> ~/.claude/projects/-app/1234.jsonl",
        "echo '[]' > ~/.gemini/tmp/app/logs.json",
    ] {
        assert_ne!(project.judge("codex", &project.shell("codex", command)), Verdict::Silent);
    }
    for command in ["claude --version", "echo note >> ~/.claude/projects/-app/memory/MEMORY.md"] {
        assert_eq!(project.judge("codex", &project.shell("codex", command)), Verdict::Silent);
    }
}
