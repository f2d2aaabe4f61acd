//! A server's entry with the proxy in front. An error is the cause for which it is left alone.
//!
//! Values move to `args` and `env` as they are written. A client fills in its variables there as it
//! does in a command, an address or a header.

use std::env;
use std::path::Path;

use serde_json::{Value, json};

use super::remote::{URL_KEYS, remote};
use super::rewrite::{Entry, Rewrite};
use crate::clients::{Client, Server};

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
const HEADERS_FROM_COMMAND: &str = "a command makes its headers";

/// The settings that would mean something else, or nothing, with the proxy in between.
const OBSTACLES: [(&str, &str); 8] = [
    ("headersHelper", HEADERS_FROM_COMMAND),
    ("http_headers_helper", HEADERS_FROM_COMMAND),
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
    /// The proxy then uses the network, whatever its server is.
    pub has_team: bool,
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
    } else if let Some(name) = moved_folder(&server.entry["env"]) {
        return Err(format!("its `env` sets {name}, so the proxy would not find your policy"));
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

/// The proxy gets the entry's variables too, and would look for its files in the server's folders.
fn moved_folder(variables: &Value) -> Option<&'static str> {
    ["HOME"].into_iter().chain(FOLDER_VARIABLES).find(|name| {
        let Some(value) = variables[*name].as_str() else { return false };
        let own = [format!("${name}"), format!("${{{name}}}"), format!("${{env:{name}}}")];
        own.into_iter().chain(env::var(name)).all(|own| own != value)
    })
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

/// Some clients keep from their servers the variables by which the proxy finds its policy and its store.
fn pass_variables(entry: &mut Entry, launch: &Launch<'_>, is_remote: bool) -> Result<(), String> {
    let is_set = |name: &&str| env::var_os(name).is_some();
    let of_store = launch.store_variables.iter().map(String::as_str).filter(is_set);
    let values: Vec<_> = match launch.client {
        Client::Codex => {
            let connects = is_remote || launch.has_team;
            let of_network = NETWORK_VARIABLES.into_iter().filter(|name| connects && is_set(name));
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
pub fn forward<'a>(
    entry: &mut Entry,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    let list = entry.entry("env_vars").or_insert(json!([])).as_array_mut();
    let list = list.ok_or("its `env_vars` is not a list")?;
    let new: Vec<_> =
        names.into_iter().map(Value::from).filter(|name| !list.contains(name)).collect();
    list.splice(..0, new);
    Ok(())
}

pub fn environment(entry: &mut Entry) -> Result<&mut Entry, &'static str> {
    entry.entry("env").or_insert(json!({})).as_object_mut().ok_or("its `env` is not an object")
}

/// A list that is missing is empty.
pub fn texts(list: Option<&Value>) -> Option<Vec<String>> {
    list.map_or(Some(Vec::new()), |list| serde_json::from_value(list.clone()).ok())
}
