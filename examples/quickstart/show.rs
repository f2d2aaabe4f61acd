//! What the quickstart prints.

use std::io::{self, Write};

use tower_tool::event::Event;
use tower_tool::event::payload::{
    PermissionDenied, ToolFailed, ToolFinished, ToolRequested, ToolStarted,
};
use tower_tool::trail::Revision;

/// Prints one line. It picks from the typed payloads; `println!("{event}")` would show all fields.
pub fn event(event: Event) {
    let detail = if let Some(requested) = event.payload::<ToolRequested>() {
        format!("{} {}", requested.tool(), requested.input())
    } else if let Some(started) = event.payload::<ToolStarted>() {
        format!("{} {}", started.tool(), started.input())
    } else if let Some(denied) = event.payload::<PermissionDenied>() {
        denied.reason().to_owned()
    } else if let Some(finished) = event.payload::<ToolFinished>() {
        format!("{:?}{}", finished.output().to_text(), changes(finished.trail()))
    } else if let Some(failed) = event.payload::<ToolFailed>() {
        format!("{:?}: {}{}", failed.kind(), failed.error().to_text(), changes(failed.trail()))
    } else {
        String::new()
    };
    let id = event.ids().model_call_id().unwrap_or_default();
    line(format!("{:<19} {id:<7} {detail}", event.name()).trim_end());
}

fn changes(trail: &[Revision]) -> String {
    let change = |revision: &Revision| {
        format!("  [{:?} changed: {}]", revision.changed(), revision.reason())
    };
    trail.iter().map(change).collect()
}

/// Prints a model's or a tool's text so that it cannot steer the terminal. JSON stays valid JSON.
pub fn line(text: &str) {
    let spelled = |c: char| match c {
        '\n' => r"\n".to_owned(),
        '\0'..='\u{1f}'
        | '\u{7f}'..='\u{9f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    // Unlike `println!`, this does not panic under `| head`.
    _ = writeln!(io::stdout(), "{}", text.chars().map(spelled).collect::<String>());
}
