//! Code that hides in what the redactor takes for a secret, as in `TOKEN=a1b2c3;reboot`.

use serde_json::Value;

use super::arguments::Names;
use super::shell::written_files;
use super::subject::command_line;
use crate::ToolCall;
use crate::redact::MARKER;

/// Whether `call` would run, expand or write something that its `redacted` input does not show.
pub(crate) fn hides_code(call: &ToolCall, redacted: &Value) -> bool {
    // A shell would read the marker as a pattern.
    let plain = serde_json::from_str(&redacted.to_string().replace(MARKER, "secret"));
    plain.map_or(true, |plain| outline(call, &plain) != outline(call, call.input()))
}

/// Each command's program and number of expansions, and the number of files that are written.
fn outline(call: &ToolCall, input: &Value) -> (Vec<(Option<String>, usize)>, usize) {
    let line = command_line(call, input, &Names::USUAL);
    let commands = line.commands().map(|command| {
        // What is only guessed to be a program may well be the secret.
        let program = command.program().filter(|_| !command.is_guessed());
        (program, command.to_string().matches('…').count())
    });
    (commands.collect(), written_files(&line).files().count())
}
