//! The last step of all that goes from the server to the client.

use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_redact::{MARKER, redact_document};
use tower_tool_text::json::{Reader, Splice, Token, requote, unquote};

use super::layout::Part;
use super::session::Session;

/// A shorter header value, such as a version, would also be found in ids and names.
const SHORTEST_CREDENTIAL: usize = 8;

impl Session {
    /// Redacts the message, and withholds the resources that rules deny.
    pub(super) fn screen(&self, mut message: Message) -> Message {
        let answered = self.state.lock().answered_for_task.take();
        self.withhold_resources(&mut message, Some(&self.calls.events()), || answered.clone());
        self.redact_whole(message)
    }

    /// For a message whose resources have been judged.
    pub(super) fn redact_whole(&self, message: Message) -> Message {
        self.redact(message, Part::Message)
    }

    /// Redacts those parts of the response to a call that the stack has not seen.
    pub(super) fn screen_rest(&self, response: Message) -> Message {
        self.redact(response, Part::CallResponse)
    }

    fn redact(&self, message: Message, root: Part) -> Message {
        match redact_document(&self.redactor, message.text(), root) {
            Some(redacted) => Message::of_text(redacted).expect("only strings and numbers changed"),
            None => message,
        }
    }

    /// Removes the values of our headers, even from the fields that are otherwise kept intact.
    pub(super) fn remove_credentials(&self, message: &mut Message) {
        let all = self.credentials.all();
        let credentials = || all.iter().filter(|secret| secret.len() >= SHORTEST_CREDENTIAL);
        // JSON has several spellings for some characters, but encoders leave these as they are.
        let may_hold = |secret: &String| {
            let mut runs = secret.split(|c: char| !c.is_ascii_alphanumeric());
            runs.all(|run| message.body().contains(run))
        };
        if !credentials().any(may_hold) {
            return;
        }
        let mut copy = Splice::new(message.body());
        for token in Reader::new(message.body()) {
            let Token::String(json) = token else { continue };
            let text = unquote(json);
            if credentials().any(|secret| text.contains(secret)) {
                let clean = credentials()
                    .fold(text.to_string(), |text, secret| text.replace(secret, MARKER));
                copy.replace(json, &requote(json, &text, &clean, MARKER));
            }
        }
        if let Some(body) = copy.finish() {
            message.set_body(&body);
        }
    }
}
