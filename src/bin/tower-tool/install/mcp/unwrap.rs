//! A server's entry without the proxy. It is read from the entry as it is now, so that a new token,
//! address or argument stays. The receipt adds only what the entry no longer says.

use serde_json::{Value, json};

use super::receipts::EntryReceipt;
use super::remote::{HEADER_VARIABLE, URL_KEYS, URL_VARIABLE, is_login_key};
use super::rewrite::{Entry, Rewrite};
use super::wrap::texts;
use crate::clients::{Client, Server};

/// The arguments of `tower-tool proxy`.
#[derive(Default)]
pub struct ProxyLine {
    pub name: Option<String>,
    url: Option<String>,
    headers: Vec<(String, String)>,
    bearer: Option<String>,
    command: Vec<String>,
    /// It has a flag that `install` never writes.
    pub is_by_hand: bool,
}

impl ProxyLine {
    pub fn of(server: &Server) -> Option<Self> {
        let mut words = texts(server.entry.get("args"))?.into_iter();
        words.next().filter(|first| first == "proxy" && server.is_behind_proxy())?;
        let mut line = Self::default();
        while let Some(word) = words.next() {
            match &*word {
                "--name" => line.name = words.next(),
                "--cwd" => _ = words.next(),
                "--url" => line.url = words.next(),
                "--url-env" => {
                    words.next().filter(|name| name == URL_VARIABLE)?;
                    line.url = Some(server.entry["env"][URL_VARIABLE].as_str()?.into());
                }
                "--bearer-env" => line.bearer = words.next(),
                "--header-env" | "--optional-header-env" => {
                    let pair = words.next()?;
                    let (header, variable) = pair.split_once('=')?;
                    line.headers.push((header.into(), variable.into()));
                }
                "--" => line.command.extend(&mut words),
                _ => line.is_by_hand = true,
            }
        }
        (line.url.is_some() == line.command.is_empty()).then_some(line)
    }
}

/// `None` if a header's value is no longer in the entry, and the client could not name its variable.
pub fn unwrap(
    server: &Server,
    line: ProxyLine,
    client: Client,
    receipt: Option<&EntryReceipt>,
) -> Option<Rewrite> {
    let mut rewrite = Rewrite::of(server.entry.as_object()?.clone());
    let before = receipt.map_or(&Value::Null, |receipt| &receipt.before);
    if let Some(receipt) = receipt {
        take_out_variables(&mut rewrite.entry, receipt);
    }
    match line.command.split_first() {
        Some((command, args)) => {
            rewrite.entry.insert("command".into(), json!(command));
            rewrite.entry.insert("args".into(), json!(args));
        }
        None => remote(&mut rewrite, line, client, before)?,
    }
    rewrite.entry.retain(|key, value| {
        !["args", "env", "env_vars"].contains(&key.as_str())
            || !is_empty(value)
            || before.get(key).is_some()
    });
    Some(rewrite)
}

fn is_empty(value: &Value) -> bool {
    *value == json!([]) || *value == json!({})
}

/// Those that were added for the proxy's own use.
fn take_out_variables(entry: &mut Entry, EntryReceipt { before, after, .. }: &EntryReceipt) {
    if let Some(Value::Object(variables)) = entry.get_mut("env") {
        variables.retain(|name, value| {
            name.starts_with(HEADER_VARIABLE)
                || before["env"].get(name).is_some()
                || after["env"].get(name) != Some(value)
        });
    }
    if let Some(Value::Array(names)) = entry.get_mut("env_vars") {
        let lists = |entry: &Value, name| {
            entry["env_vars"].as_array().is_some_and(|all| all.contains(name))
        };
        *names = names
            .iter()
            .filter(|name| lists(before, *name) || !lists(after, *name))
            .cloned()
            .collect();
    }
}

fn remote(rewrite: &mut Rewrite, line: ProxyLine, client: Client, before: &Value) -> Option<()> {
    let is_codex = client == Client::Codex;
    let url_key = URL_KEYS.into_iter().find(|key| before.get(key).is_some()).unwrap_or("url");
    let headers_key = if is_codex { "http_headers" } else { "headers" };
    rewrite.rename(&["command"], url_key);
    if let Some(Value::Object(variables)) = rewrite.entry.get_mut("env") {
        variables.remove(URL_VARIABLE);
    }
    for (header, variable) in line.headers {
        let variables = rewrite.entry.get_mut("env").and_then(Value::as_object_mut);
        let (key, value) = match variables.and_then(|variables| variables.remove(&variable)) {
            Some(value) => (headers_key, value),
            None if is_codex => ("env_http_headers", json!(variable)),
            None => return None,
        };
        rewrite
            .entry
            .entry(key)
            .or_insert(json!({}))
            .as_object_mut()?
            .insert(header.clone(), value);
        rewrite.rename(&["env", &variable], &header);
    }
    if rewrite.entry.get("env") == Some(&json!({})) && rewrite.entry.contains_key(headers_key) {
        rewrite.rename(&["env"], headers_key);
    }

    let entry = &mut rewrite.entry;
    if let Some(variable) = line.bearer {
        entry.insert(is_codex.then_some("bearer_token_env_var")?.into(), variable.into());
    }
    // Codex refuses these beside an address.
    let of_command = ["command", "args"]
        .into_iter()
        .chain(["env_vars", "env", "cwd"].into_iter().filter(|_| is_codex));
    of_command.for_each(|key| _ = entry.remove(key));
    if entry.remove("type").is_some() && before.is_null() {
        entry.insert("type".into(), "http".into());
    }
    let was_dropped = |key: &str| is_login_key(key) || URL_KEYS.contains(&key) || key == "type";
    for (key, value) in before.as_object().cloned().unwrap_or_default() {
        if was_dropped(&key) || (is_empty(&value) && !entry.contains_key(&key)) {
            entry.insert(key, value);
        }
    }
    entry.insert(url_key.into(), line.url?.into());
    Some(())
}
