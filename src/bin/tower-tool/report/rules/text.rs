//! The suggestions as TOML. Recorded text is only ever in a string.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use tower_tool::Printable;

use super::Suggestions;
use super::evidence::Counts;
use super::grant::Scope;
use super::policy::Policy;
use super::programs;

/// Comments that say what the rules are worth, and where they go.
pub fn preface(counts: &Counts, allowed: u64, policy: &Policy) -> String {
    let Counts { all, refused, overruled } = *counts;
    if all == 0 {
        return "# No rule to suggest: the policy stops none of these calls.\n".into();
    }
    let mut lines = vec![match allowed {
        0 => format!("No rule to suggest for the calls that were stopped or would be ({all})."),
        _ => {
            format!("These rules allow {allowed} of the {all} calls that were stopped or would be.")
        }
    }];
    let left_out = [
        (refused, "declined by a person, or denied by a rule or a pack"),
        (overruled, "asked about by an ask rule or [flow], which no allow rule overrules"),
        (
            all - allowed - refused - overruled,
            "rare, outside this project, or not safe to allow unread",
        ),
    ];
    let left_out = left_out.into_iter().filter(|(count, _)| *count > 0);
    lines.extend(left_out.map(|(count, why)| format!("Left out: {count} {why}.")));
    if allowed > 0 && policy.targets.is_empty() {
        lines.push("No policy here has a default that asks. Name yours with --config, to check the rules against it.".into());
    }
    for target in policy.targets.iter().filter(|_| allowed > 0) {
        let then = if target.loses_trust { ", and run `tower-tool trust` again" } else { "" };
        let file = target.file.to_string_lossy();
        lines.push(format!("Read them, then add them to {}{then}.", Printable(&file)));
    }
    lines.iter().map(|line| format!("# {line}\n")).collect()
}

/// One section for the commands of a tool, and one for each kind of access.
pub fn sections(suggestions: &Suggestions) -> String {
    let mut sections = IndexMap::<_, Vec<(String, u64)>>::new();
    for (grant, suggestion) in suggestions {
        let mut lines = String::new();
        if let Some(server) = &grant.server {
            lines += &format!("server = {}\n", quoted(server));
        }
        if !matches!(grant.scope, Scope::Tool(_) | Scope::Arguments(_)) {
            lines += &format!("tool = {}\n", list(suggestion.tools.iter().map(String::as_str)));
        }
        let (key, pattern) = match &grant.scope {
            Scope::Command(pattern) => ("command", pattern),
            Scope::Path(pattern, access) => {
                lines += &format!("access = \"{access}\"\n");
                ("path", pattern)
            }
            Scope::Host(host) => ("host", host),
            Scope::Tool(tool) => ("tool", tool),
            Scope::Arguments(tool) => {
                // JSON's literals are also CEL's.
                let condition = format!("input.all(name, name in {})", json!(suggestion.arguments));
                lines += &format!("when = {}\n", quoted(&condition));
                ("tool", tool)
            }
        };
        sections.entry((lines, key)).or_default().push((pattern.clone(), suggestion.calls));
    }
    let text = |((lines, key), mut patterns): ((String, &str), Vec<(String, u64)>)| {
        // So that the subcommands of a program stand together.
        patterns.sort();
        let entry =
            |(pattern, calls): &(String, u64)| format!("{},  # {calls} calls", quoted(pattern));
        let value = match &patterns[..] {
            [(pattern, calls)] => format!("{}  # {calls} calls", quoted(pattern)),
            _ => format!("[\n    {}\n]", Vec::from_iter(patterns.iter().map(entry)).join("\n    ")),
        };
        let commands = patterns.iter().filter(|_| key == "command");
        let left_out: IndexSet<_> =
            commands.flat_map(|(pattern, _)| programs::exceptions(pattern)).collect();
        let except =
            (!left_out.is_empty()).then(|| format!("except = {}\n", list(left_out.into_iter())));
        format!("\n[[permission.allow]]\n{lines}{key} = {value}\n{}", except.unwrap_or_default())
    };
    sections.into_iter().map(text).collect()
}

fn list<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    match &Vec::from_iter(texts.map(quoted))[..] {
        [only] => only.clone(),
        all => format!("[{}]", all.join(", ")),
    }
}

/// It is shown on a terminal, so whatever does not print is escaped.
pub fn quoted(text: &str) -> String {
    if text.contains('"') && !text.contains('\'') && Printable(text).to_string() == text {
        return format!("'{text}'");
    }
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    let spelled = Printable(&escaped).spell_with(|hidden| format!("\\U{:08X}", u32::from(hidden)));
    format!("\"{spelled}\"")
}
