//! The flags that choose among whole calls.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use tower_tool::Patterns;
use tower_tool::journal::{Record, RecordedCall, RecordedSession};
use unicode_normalization::UnicodeNormalization;

const OUTCOMES: [&str; 14] = [
    "succeeded",
    "failed",
    "denied",
    "declined",
    "pending",
    "timed_out",
    "cancelled",
    "unknown_tool",
    "invalid_input",
    "overloaded",
    "panicked",
    "interceptor_failed",
    "unknown",
    "unfinished",
];
const OUTCOME_WORDS: [&str; 4] =
    ["timed out", "unknown tool", "invalid input", "interceptor failed"];

/// It takes the names of `--json`, and the words of the table.
fn outcome_parser() -> impl TypedValueParser<Value = String> {
    let with_words = |name| {
        let words = OUTCOME_WORDS.into_iter().filter(move |words| words.replace(' ', "_") == name);
        PossibleValue::new(name).aliases(words)
    };
    PossibleValuesParser::new(OUTCOMES.map(with_words)).map(|outcome| outcome.replace(' ', "_"))
}

#[derive(Debug, clap::Args)]
pub struct FilterFlags {
    /// Only calls that ended this way; may be repeated
    #[arg(long = "outcome", value_name = "OUTCOME", value_delimiter = ',')]
    #[arg(value_parser = outcome_parser())]
    outcomes: Vec<String>,
    /// Only calls that this rule decided, as in git/* for a pack; may be repeated
    #[arg(long = "rule", value_name = "PATTERN")]
    rules: Vec<String>,
    /// Only calls of this agent or subagent; may be repeated
    #[arg(long = "agent", value_name = "PATTERN")]
    agents: Vec<String>,
    /// Only calls to this MCP server; may be repeated
    #[arg(long = "server", value_name = "PATTERN")]
    servers: Vec<String>,
    /// Only calls that were made on this machine; may be repeated
    #[arg(long = "host", value_name = "PATTERN")]
    hosts: Vec<String>,
    /// Only calls with this text in their input, result or reason, in any case; if repeated, with
    /// all the texts
    #[arg(long = "grep", value_name = "TEXT", allow_hyphen_values = true)]
    texts: Vec<String>,
}

pub struct Filter {
    outcomes: Vec<String>,
    rules: Names,
    agents: Names,
    servers: Names,
    hosts: Names,
    texts: Vec<String>,
    is_empty: bool,
}

/// With no pattern, it asks for nothing.
struct Names(Option<Patterns>);

impl Filter {
    pub fn new(flags: FilterFlags) -> Self {
        let FilterFlags { outcomes, rules, agents, servers, hosts, texts } = flags;
        let lists = [&outcomes, &rules, &agents, &servers, &hosts, &texts];
        let is_empty = lists.iter().all(|list| list.is_empty());
        let [rules, agents, servers, hosts] = [rules, agents, servers, hosts].map(Names::new);
        let texts = texts.iter().map(|text| folded(text)).collect();
        Self { outcomes, rules, agents, servers, hosts, texts, is_empty }
    }

    /// What is no call has none of these things, and so meets no condition.
    pub fn keeps(&self, record: &Record) -> bool {
        self.is_empty || matches!(record, Record::Call(call) if self.keeps_call(call))
    }

    pub fn keeps_session(&self, session: &RecordedSession) -> bool {
        self.agents.fit(session.agent.as_deref()) && self.hosts.fit(session.host.as_deref())
    }

    fn keeps_call(&self, call: &RecordedCall) -> bool {
        let is_outcome = |wanted: &String| wanted == call.outcome().as_str();
        (self.outcomes.is_empty() || self.outcomes.iter().any(is_outcome))
            && self.rules.fit(call.decision().and_then(|decision| decision.rule()))
            && (self.agents.fit(call.agent()) || self.agents.fit(call.subagent()))
            && self.servers.fit(call.server())
            && self.hosts.fit(call.host())
            && self.texts.iter().all(|text| mentions(call, text))
    }
}

impl Names {
    fn new(patterns: Vec<String>) -> Self {
        let patterns: Vec<_> = patterns.iter().map(|pattern| folded(pattern)).collect();
        Self((!patterns.is_empty()).then(|| patterns[..].into()))
    }

    fn fit(&self, name: Option<&str>) -> bool {
        let fits = |patterns: &Patterns| name.is_some_and(|name| patterns.matches(&folded(name)));
        self.0.as_ref().is_none_or(fits)
    }
}

/// It looks in the values and not in their JSON, where quotes and backslashes are escaped.
fn mentions(call: &RecordedCall, wanted: &str) -> bool {
    let has = |text: &str| folded(text).contains(wanted);
    let reason = call.decision().and_then(|decision| decision.reason());
    let comment = call.question().and_then(|question| question.comment());
    has_text(&call.input(), &has)
        || call.final_input().is_some_and(|input| has_text(&input, &has))
        || [reason, comment].into_iter().flatten().any(has)
        || call.result().is_some_and(|result| {
            has(&result.to_text()) || result.structured().is_some_and(|value| has_text(value, &has))
        })
}

fn has_text(value: &Value, has: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => has(text),
        Value::Number(number) => has(&number.to_string()),
        Value::Array(items) => items.iter().any(|item| has_text(item, has)),
        Value::Object(fields) => fields.iter().any(|(key, item)| has(key) || has_text(item, has)),
        Value::Null | Value::Bool(_) => false,
    }
}

/// In lower case, and with each accent joined to its letter.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // By way of upper case, since the lower case of a Greek sigma depends on what follows it.
    text.nfc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
}
