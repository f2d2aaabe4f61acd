//! A server's entry with the proxy in front. An error is the cause for which it is left alone.
//!
//! Values move to `args` and `env` as they are written. A client fills in its variables there as it
//! does in a command, an address or a header.

use std::env;
use std::path::Path;

use serde_json::{Value, json};
use tower_tool::redact::Redactor;

use super::rewrite::{Entry, Rewrite};
use crate::clients::{Client, Server};

pub const HEADER_VARIABLE: &str = "TOWER_TOOL_HEADER_";
pub const URL_KEYS: [&str; 2] = ["httpUrl", "url"];
/// How the client logs in by itself. A command's entry may not have these.
pub const LOGIN_KEYS: [&str; 4] = ["oauth", "auth", "scopes", "authProviderType"];

/// They move the user's policy, and the state folder.
const FOLDER_VARIABLES: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];
const NETWORK_VARIABLES: [&str; 8] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

const RUNS_ELSEWHERE: &str = "it may run on another machine";
const OWN_LOGIN: &str = "the client logs in to it in a way that `tower-tool login` does not have";
const HEADERS_FROM_COMMAND: &str = "a command makes its headers";

/// The settings that would mean something else, or nothing, with the proxy in between.
const OBSTACLES: [(&str, &str); 9] = [
    ("headersHelper", HEADERS_FROM_COMMAND),
    ("http_headers_helper", HEADERS_FROM_COMMAND),
    ("oauth_resource", OWN_LOGIN),
    ("bearer_token", "the client does not take that key either"),
    ("environment_id", RUNS_ELSEWHERE),
    ("experimental_environment", RUNS_ELSEWHERE),
    ("tcp", "the proxy speaks no WebSocket"),
    ("sandboxEnabled", "in the client's sandbox the proxy could not write its journal"),
    ("dev", "the client would debug the proxy in its place"),
];

/// How the entries of one file start the proxy.
pub struct Launch<'a> {
    pub client: Client,
    pub program: &'a str,
    /// For a server whose entry names no folder.
    pub folder: Option<&'a str>,
    /// Those that hold the address of the policy's store.
    pub store_variables: &'a [String],
}

pub struct Wrapped {
    pub rewrite: Rewrite,
    /// The arguments of `tower-tool login`, if the client may have logged in by itself.
    pub login: Option<Vec<String>>,
}

pub fn wrap(server: &Server, launch: &Launch<'_>) -> Result<Wrapped, String> {
    let entry = server.entry.as_object().ok_or("its entry is not an object")?;
    let has = |key: &str| {
        entry.get(key).is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false)))
    };
    if let Some((key, why)) = OBSTACLES.iter().find(|(key, _)| has(key)) {
        return Err(format!("it has `{key}`, and {why}"));
    } else if server.name().contains('$') || server.name().starts_with('-') {
        return Err("its name would be taken for a variable or a flag".into());
    }
    let mut args = Vec::from(["proxy", "--name", server.name()].map(String::from));
    if let Some(folder) = launch.folder.filter(|_| !has("cwd")) {
        args.extend(["--cwd".into(), folder.into()]);
    }

    let mut rewrite = Rewrite::of(entry.clone());
    let url_key = URL_KEYS.into_iter().find(|key| has(key));
    let kind = entry.get("type").and_then(Value::as_str);
    let login = match (has("command"), url_key, kind) {
        (true, Some(_), _) => return Err("it has both a command and an address".into()),
        (true, None, None | Some("stdio" | "local")) => {
            args.extend(command_line(entry, launch.client)?);
            None
        }
        (false, Some(key), None | Some("http" | "sse" | "streamable-http" | "streamableHttp")) => {
            remote(&mut rewrite, key, &mut args, launch.client)?
        }
        (false, None, None) => return Err("it has neither a command nor an address".into()),
        (.., kind) => {
            return Err(format!("the proxy cannot reach it as `{}`", kind.unwrap_or_default()));
        }
    };
    pass_variables(&mut rewrite.entry, launch, url_key.is_some())?;
    rewrite.entry.insert("command".into(), launch.program.into());
    rewrite.entry.insert("args".into(), args.into());
    Ok(Wrapped { rewrite, login })
}

fn command_line(entry: &Entry, client: Client) -> Result<Vec<String>, String> {
    let command = entry["command"].as_str().filter(|command| !command.trim().is_empty());
    let command = command.ok_or("its `command` is not a program's name")?;
    if client == Client::Cursor && command.contains(' ') && !Path::new(command).exists() {
        return Err(
            "Cursor splits its `command` at the spaces, so move the arguments to `args`".into()
        );
    }
    let args = texts(entry.get("args")).ok_or("its `args` is not a list of texts")?;
    Ok(["--".into(), command.into()].into_iter().chain(args).collect())
}

/// Turns the address and the headers into `args`. Gives the arguments of `login`, if it may be needed.
fn remote(
    rewrite: &mut Rewrite,
    url_key: &str,
    args: &mut Vec<String>,
    client: Client,
) -> Result<Option<Vec<String>>, String> {
    if client == Client::ClaudeDesktop {
        return Err("Claude Desktop takes only commands from this file".into());
    }
    let old = rewrite.entry.clone();
    let url = old[url_key].as_str().ok_or("its address is not a text")?;
    check_address(url)?;
    let login = login(&old, url)?;
    args.extend(["--url".into(), url.into()]);
    rewrite.rename(&[url_key], "command");

    let headers_key = if client == Client::Codex { "http_headers" } else { "headers" };
    let (mut has_authorization, mut variables) = (false, Vec::new());
    let mut send = |header: &str, variable: &str| {
        if header.is_empty()
            || !header.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Err("the name of one of its headers has a sign that the proxy does not take");
        }
        has_authorization |= header.eq_ignore_ascii_case("authorization");
        args.extend(["--header-env".into(), format!("{header}={variable}")]);
        Ok(())
    };
    for (header, value) in pairs(&old, headers_key)? {
        let variable = format!("{HEADER_VARIABLE}{}", header.to_uppercase().replace('-', "_"));
        send(header, &variable)?;
        if environment(&mut rewrite.entry)?.insert(variable.clone(), value.into()).is_some() {
            return Err(format!("two of its settings would share the variable {variable}"));
        }
        rewrite.rename(&[headers_key, header], &variable);
    }
    if rewrite.entry.contains_key("env") {
        rewrite.rename(&[headers_key], "env");
    }
    if client == Client::Codex {
        for (header, variable) in pairs(&old, "env_http_headers")? {
            send(header, variable)?;
            variables.push(variable);
        }
        if let Some(variable) = old.get("bearer_token_env_var").and_then(Value::as_str) {
            has_authorization = true;
            args.extend(["--bearer-env".into(), variable.into()]);
            variables.push(variable);
        }
        forward(&mut rewrite.entry, variables)?;
    }

    let moved = [headers_key, "env_http_headers", "bearer_token_env_var"];
    for key in URL_KEYS.into_iter().chain(LOGIN_KEYS).chain(moved) {
        rewrite.entry.remove(key);
    }
    if let Some(kind) = rewrite.entry.get_mut("type") {
        *kind = "stdio".into();
    }
    Ok((!has_authorization).then_some(login))
}

/// The address becomes an argument, which every user of the machine can read.
fn check_address(url: &str) -> Result<(), &'static str> {
    const SECRET_WORDS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "sig", "credential"];
    let lower = url.to_lowercase();
    if !["http://", "https://", "$"].iter().any(|start| lower.starts_with(start)) {
        return Err("its address is not one of HTTP");
    }
    let rest = lower.split_once("://").map_or(&*lower, |(_, rest)| rest);
    let has_user = rest.split('/').next().is_some_and(|host| host.contains('@'));
    // The names of its variables, and its query.
    let variables = lower.split('$').skip(1).filter_map(|name| name.split(['}', '/']).next());
    let mut names = variables.chain(lower.split_once('?').map(|(_, query)| query));
    let names_secret = names.any(|name| SECRET_WORDS.iter().any(|word| name.contains(word)));
    if has_user || names_secret || Redactor::new().redact(url) != url {
        return Err(
            "its address seems to hold a secret, which would show in the list of processes. \
                    Move that to a header",
        );
    }
    Ok(())
}

fn login(entry: &Entry, url: &str) -> Result<Vec<String>, String> {
    let mut words = vec!["--url".to_owned(), url.into()];
    let mut settings = Vec::new();
    for (key, value) in entry.iter().filter(|(key, _)| LOGIN_KEYS.contains(&key.as_str())) {
        match value {
            Value::Object(inner) => settings.extend(inner),
            _ => settings.push((key, value)),
        }
    }
    for (key, value) in settings {
        let mut add = |flag: &str, value: &str| words.extend([flag.into(), value.into()]);
        match (&*key.to_lowercase().replace('_', ""), value) {
            ("enabled", _) => {}
            ("auth" | "authprovidertype", _)
                if value == "oauth" || value == "dynamic_discovery" => {}
            ("clientid", Value::String(id)) => add("--client-id", id),
            ("redirecturi", Value::String(uri)) => add("--redirect-uri", uri),
            ("callbackport", Value::Number(port)) => {
                add("--redirect-uri", &format!("http://localhost:{port}/callback"));
            }
            ("scopes", Value::String(scopes)) => {
                scopes.split_whitespace().for_each(|scope| add("--scope", scope));
            }
            ("scopes", Value::Array(scopes)) => {
                scopes.iter().filter_map(Value::as_str).for_each(|scope| add("--scope", scope));
            }
            _ => return Err(format!("it has `{key}`, so {OWN_LOGIN}")),
        }
    }
    Ok(words)
}

/// Some clients keep from their servers the variables by which the proxy finds its policy and its store.
fn pass_variables(entry: &mut Entry, launch: &Launch<'_>, is_remote: bool) -> Result<(), String> {
    let is_set = |name: &&str| env::var_os(name).is_some();
    let of_store = launch.store_variables.iter().map(String::as_str).filter(is_set);
    let values: Vec<_> = match launch.client {
        Client::Codex => {
            let of_network = NETWORK_VARIABLES.into_iter().filter(|name| is_remote && is_set(name));
            return forward(entry, FOLDER_VARIABLES.into_iter().chain(of_store).chain(of_network));
        }
        Client::Gemini => of_store.map(|name| (name, format!("${{{name}}}"))).collect(),
        // It has no variables, so only what is no secret can be written out.
        Client::ClaudeDesktop => {
            let value = |name| Some((name, env::var(name).ok()?));
            FOLDER_VARIABLES.into_iter().filter_map(value).collect()
        }
        _ => Vec::new(),
    };
    for (name, value) in values {
        environment(entry)?.entry(name).or_insert(value.into());
    }
    Ok(())
}

/// Has Codex pass on its own variables with these names.
fn forward<'a>(entry: &mut Entry, names: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let list = entry.entry("env_vars").or_insert(json!([])).as_array_mut();
    let list = list.ok_or("its `env_vars` is not a list")?;
    let new: Vec<_> =
        names.into_iter().map(Value::from).filter(|name| !list.contains(name)).collect();
    list.splice(..0, new);
    Ok(())
}

fn environment(entry: &mut Entry) -> Result<&mut Entry, &'static str> {
    entry.entry("env").or_insert(json!({})).as_object_mut().ok_or("its `env` is not an object")
}

fn pairs<'a>(entry: &'a Entry, key: &str) -> Result<Vec<(&'a str, &'a str)>, String> {
    let Some(table) = entry.get(key) else { return Ok(Vec::new()) };
    let pair = |(name, value): (&'a String, &'a Value)| {
        Some((name.as_str(), value.as_str().filter(|text| !text.trim().is_empty())?))
    };
    let all = table.as_object().and_then(|table| table.iter().map(pair).collect());
    all.ok_or_else(|| format!("one of its `{key}` is empty or is not a text"))
}

/// A list that is missing is empty.
pub fn texts(list: Option<&Value>) -> Option<Vec<String>> {
    list.map_or(Some(Vec::new()), |list| serde_json::from_value(list.clone()).ok())
}
