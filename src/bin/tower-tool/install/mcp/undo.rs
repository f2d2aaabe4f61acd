//! `tower-tool uninstall --mcp`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Context;
use tower_tool::Printable;
use tower_tool::config::Level;

use super::receipts::{EntryReceipt, Receipt, Receipts};
use super::unwrap::{ProxyLine, unwrap};
use crate::clients::ServerFile;
use crate::install::revert::as_in_receipt;

/// Gives the lines that tell the user what was done.
pub fn uninstall(level: Level, paths: &[PathBuf]) -> anyhow::Result<String> {
    // Everything is read and checked before anything is written.
    let (mut receipts, mut said) = (Receipts::read(level)?, String::new());
    let mut files = super::read_all(paths).context("nothing was changed")?;
    for (real_path, file) in &mut files {
        let left =
            undo(file, receipts.files.remove(real_path).as_ref()).context("nothing was changed")?;
        let path = file.document.path().to_string_lossy();
        if file.document.is_changed() {
            writeln!(said, "Restored {}. Start {} anew.", Printable(&path), file.client)?;
        } else if left.is_empty() {
            writeln!(said, "No server of {} is behind the proxy.", Printable(&path))?;
        }
        for name in left {
            writeln!(
                said,
                "{} stays behind the proxy, as it was set up by hand.",
                Printable(&name)
            )?;
        }
    }
    files.iter().try_for_each(|(_, file)| file.document.save())?;
    receipts.save(level)?;
    Ok(said)
}

/// Gives the names of the servers that stay behind the proxy.
///
/// A file that came with a checkout has no receipt. There an entry is undone if it is as `install`
/// writes one.
pub fn undo(file: &mut ServerFile, receipt: Option<&Receipt>) -> anyhow::Result<Vec<String>> {
    let untouched = receipt.filter(|receipt| file.document.text() == Some(&receipt.after));
    let before = untouched.map(|own| as_in_receipt(&file.document, Some(own.before.clone())));
    let before = before.transpose()?;
    for server in file.servers() {
        let Some(line) = ProxyLine::of(&server) else { continue };
        // The user may have renamed the entry, and not the server.
        let table = &server.keys[..server.keys.len() - 1];
        let is_its = |entry: &&EntryReceipt| {
            entry.keys == server.keys
                || entry.keys.split_last() == line.name.as_ref().map(|name| (name, table))
        };
        let own = receipt.and_then(|receipt| receipt.entries.iter().find(is_its));
        let is_as_written = !line.is_by_hand && line.name.as_deref() == Some(server.name());
        if (own.is_some() || (receipt.is_none() && is_as_written))
            && let Some(rewrite) = unwrap(&server, line, file.client, own)
        {
            rewrite.apply(&mut file.document, &server.keys())?;
        }
    }
    // The earlier text is only believed for its layout, so a damaged receipt costs no setting.
    if let Some(before) = before.filter(|before| before.value() == file.document.value()) {
        file.document = before;
    }
    let left = file.servers().into_iter().filter(|server| server.is_behind_proxy());
    Ok(left.map(|server| server.name().into()).collect())
}
