//! The part of [`wrap`](super::wrap) for a remote server: its address, its headers and its login.

use serde_json::Value;
use tower_tool::redact::Redactor;

use super::rewrite::{Entry, Rewrite};
use super::wrap::{environment, forward};
use crate::clients::Client;
use crate::login::may_be_key;

pub const HEADER_VARIABLE: &str = "TOWER_TOOL_HEADER_";
pub const URL_VARIABLE: &str = "TOWER_TOOL_SERVER_URL";
pub const URL_KEYS: [&str; 2] = ["httpUrl", "url"];

/// Whether it says how the client logs in by itself. A command's entry may not have such a key.
pub fn is_login_key(key: &str) -> bool {
    key.starts_with("oauth")
        || ["auth", "scopes", "authProviderType", "oidc", "redirectPort"].contains(&key)
}

/// Turns the address and the headers into `args`. Gives the arguments of `login`, if it may be needed.
pub fn remote(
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
    if !["http://", "https://", "$"].iter().any(|start| url.to_lowercase().starts_with(start)) {
        return Err("its address is not one of HTTP".into());
    }
    let is_plain = is_plain(url);
    let login = login(&old, if is_plain { url } else { "ITS_ADDRESS" })?;
    if is_plain {
        args.extend(["--url".into(), url.into()]);
    } else {
        args.extend(["--url-env".into(), URL_VARIABLE.into()]);
        environment(&mut rewrite.entry)?.insert(URL_VARIABLE.into(), url.into());
    }
    rewrite.rename(&[url_key], "command");

    let headers_key = if client == Client::Codex { "http_headers" } else { "headers" };
    let (mut has_authorization, mut variables) = (false, Vec::new());
    let mut send = |header: &str, variable: &str, may_be_empty: bool| {
        if header.is_empty()
            || !header.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Err("the name of one of its headers has a sign that the proxy does not take");
        }
        has_authorization |= header.eq_ignore_ascii_case("authorization");
        let flag = if may_be_empty { "--optional-header-env" } else { "--header-env" };
        args.extend([flag.into(), format!("{header}={variable}")]);
        Ok(())
    };
    for (header, value) in pairs(&old, headers_key)? {
        let variable = format!("{HEADER_VARIABLE}{}", header.to_uppercase().replace('-', "_"));
        // Many servers also work with no key, so the client's variable may be empty.
        send(header, &variable, value.starts_with('$'))?;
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
            send(header, variable, true)?;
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
    rewrite.entry.retain(|key, _| {
        !(URL_KEYS.contains(&&**key) || moved.contains(&&**key) || is_login_key(key))
    });
    if let Some(kind) = rewrite.entry.get_mut("type") {
        *kind = "stdio".into();
    }
    Ok((!has_authorization).then_some(login))
}

/// Whether it may be an argument, which every user of the machine can read. Servers take keys in
/// the query and in the path, and a variable may hold anything.
fn is_plain(url: &str) -> bool {
    !url.contains(['$', '?', '@', '#'])
        && !url.split('/').skip(3).any(may_be_key)
        && Redactor::new().redact(url) == url
}

fn login(entry: &Entry, url: &str) -> Result<Vec<String>, String> {
    let mut words = vec!["--url".to_owned(), url.into()];
    let mut settings = Vec::new();
    for (key, value) in entry.iter().filter(|(key, _)| is_login_key(key)) {
        match value {
            Value::Object(inner) => settings.extend(inner),
            _ => settings.push((key, value)),
        }
    }
    for (key, value) in settings {
        let mut add = |flag: &str, value: &str| words.extend([flag.into(), value.into()]);
        let name = key.to_lowercase().replace('_', "");
        // Copilot CLI has `oauthClientId` where others have `oauth.clientId`.
        match (name.trim_start_matches("oauth"), value) {
            ("enabled", _) | ("publicclient", Value::Bool(true)) | ("oidc", Value::Bool(false)) => {
            }
            ("granttype", _) if value == "authorization_code" => {}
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
            _ => {
                return Err(format!(
                    "it has `{key}`, so the client logs in to it in a way that `tower-tool login` does not have"
                ));
            }
        }
    }
    Ok(words)
}

fn pairs<'a>(entry: &'a Entry, key: &str) -> Result<Vec<(&'a str, &'a str)>, String> {
    let Some(table) = entry.get(key) else { return Ok(Vec::new()) };
    let pair = |(name, value): (&'a String, &'a Value)| {
        Some((name.as_str(), value.as_str().filter(|text| !text.trim().is_empty())?))
    };
    let all = table.as_object().and_then(|table| table.iter().map(pair).collect());
    all.ok_or_else(|| format!("one of its `{key}` is empty or is not a text"))
}
