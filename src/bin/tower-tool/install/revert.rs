//! Taking out of a settings file what `install` put in.

use anyhow::Context;
use serde_json::{Value, json};
use tower_tool::config::Level;

use super::receipts::Receipt;
use crate::agents::Agent;
use crate::settings::prefix::{self, INNER_PREFIX, PREFIX};
use crate::settings::{Document, registrations};

/// A file that a device manager brought has no receipt, so its switch stays as it is.
pub fn revert(
    agent: Agent,
    level: Level,
    settings: &mut Document,
    receipt: Option<&Receipt>,
) -> anyhow::Result<()> {
    let before = as_in_receipt(settings, receipt.and_then(|receipt| receipt.before.clone()))?;
    let after = as_in_receipt(settings, receipt.and_then(|receipt| receipt.after.clone()))?;
    let is_untouched = after.text() == settings.text();

    let is_ours = |settings: &Document| {
        registrations(settings).into_iter().rfind(|own| own.level() == Some(level))
    };
    let had_hook = is_ours(settings).is_some();
    while let Some(own) = is_ours(settings) {
        let mut keys = own.keys();
        let is_alone = |list: &Value| list.as_array().is_some_and(|list| list.len() == 1);
        if keys.len() > 3 && settings.get(&keys[..4]).is_some_and(is_alone) {
            keys.truncate(3);
        }
        remove(settings, &keys, &before)?;
    }
    let set_by_us = prefix::variable(settings.value(), PREFIX)
        .is_some_and(|prefix| prefix::is_this_program(&prefix) && (had_hook || receipt.is_some()));
    if set_by_us {
        // One that `install` did not put behind ours is the user's latest choice.
        let inner = prefix::variable(settings.value(), INNER_PREFIX)
            .filter(|inner| prefix::variable(after.value(), INNER_PREFIX).as_ref() != Some(inner));
        restore(settings, &["env", INNER_PREFIX], &before)?;
        match inner {
            Some(prefix) => settings.set(&["env", PREFIX], prefix.into())?,
            None => restore(settings, &["env", PREFIX], &before)?,
        }
    }
    if receipt.is_none() {
        return Ok(());
    }

    if let Some(switch) = agent.switch()
        && settings.get(switch.keys) == after.get(switch.keys)
    {
        restore(settings, switch.keys, &before)?;
    }
    // Hooks that others have added since need these too.
    if settings.get(&["hooks"]).is_none() {
        for (keys, _) in agent.required(level, "".as_ref()) {
            restore(settings, keys, &before)?;
        }
    }
    let is_blank = |text: &str| text.chars().all(|c| c.is_whitespace() || "{}".contains(c));
    // The earlier text is only believed for its layout, so a damaged receipt costs no setting.
    if (is_untouched && settings.value() == before.value())
        || (before.text().is_none() && settings.text().is_some_and(is_blank))
    {
        *settings = before;
    }
    Ok(())
}

/// The file of `settings` with the text that a receipt has for it.
pub fn as_in_receipt(settings: &Document, text: Option<String>) -> anyhow::Result<Document> {
    let (mut copy, path) = (settings.clone(), settings.path().display());
    copy.replace(text)
        .with_context(|| format!("the receipt of `install` for {path} is damaged"))?;
    Ok(copy)
}

fn restore(settings: &mut Document, keys: &[&str], before: &Document) -> anyhow::Result<()> {
    match before.get(keys) {
        Some(old) => settings.set(keys, old.clone()),
        None if settings.get(keys).is_some() => remove(settings, keys, before),
        None => Ok(()),
    }
}

/// Also removes the objects and lists that were made to hold the value.
fn remove(settings: &mut Document, keys: &[&str], before: &Document) -> anyhow::Result<()> {
    settings.remove(keys)?;
    for outer in (1..keys.len()).rev().map(|len| &keys[..len]) {
        let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
        if settings.get(outer).is_some_and(is_empty) && before.get(outer).is_none() {
            settings.remove(outer)?;
        }
    }
    Ok(())
}
