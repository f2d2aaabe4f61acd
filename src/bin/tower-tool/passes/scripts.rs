//! Running the scripts of `[[hooks]]` to one effect at both doors.
//!
//! The pass says what the hook's scripts were shown, so the proxy can check a rewrite and can show a
//! result in the same way. It then leaves a receipt, for which the hook skips its own review.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::agents::{AdmittedAs, ScriptView};
use tower_tool::config::Config;
use tower_tool::{ToolCall, ToolOutput};

use super::sender::Sender;
use super::{digest, folder_of, is_expired, key_of, leave};
use crate::hex::hex;

const RECEIPTS: &str = "receipts";

#[derive(Serialize, Deserialize)]
pub struct Shown {
    tool_name: String,
    cwd: Option<PathBuf>,
    transcript_path: Option<String>,
    permission_mode: Option<String>,
    /// Set if it was rewritten, and the proxy cannot take the hook's word for how.
    original_input: Option<Value>,
}

impl Shown {
    /// `original` has become `admitted`.
    pub fn of(original: &ToolCall, admitted: &ToolCall, sender: &Sender) -> Option<Self> {
        let ScriptView { tool_name, cwd, transcript_path, permission_mode, .. } =
            original.extension::<ScriptView>()?.clone();
        let needs_proof = !sender.is_certain && original.input() != admitted.input();
        let original_input = needs_proof.then(|| original.input().clone());
        Some(Self { tool_name, cwd, transcript_path, permission_mode, original_input })
    }

    /// The hook's call, which `call` has come from.
    pub fn into_call(self, call: &ToolCall, session: Option<&str>, id: Option<&str>) -> AdmittedAs {
        let mut view = ScriptView::new(self.tool_name);
        (view.cwd, view.transcript_path) = (self.cwd, self.transcript_path);
        view.permission_mode = self.permission_mode;
        let input = self.original_input.unwrap_or_else(|| call.input().clone());
        let first = ToolCall::new(call.name(), input);
        let first = session.into_iter().fold(first, ToolCall::with_session_id);
        AdmittedAs(id.into_iter().fold(first.with_extension(view), ToolCall::with_model_call_id))
    }
}

/// Says that the scripts have had a call's result.
#[derive(Serialize, Deserialize)]
enum Receipt {
    /// The kernel has named the agent as the proxy's client.
    Certain,
    /// A command of the model's may have started the proxy, with a server of its own. So this counts
    /// only for a result with one of these hashes, which that command would have to know already.
    ForText(Vec<String>),
}

/// Where the proxy is to leave a call's receipt. It travels as an extension.
#[derive(Clone)]
pub struct DueReceipt {
    folder: PathBuf,
    name: String,
    is_certain: bool,
}

impl DueReceipt {
    pub(super) fn of(
        agent: &Sender,
        call: &ToolCall,
        id: Option<&str>,
        policy: &str,
    ) -> Option<Self> {
        let name = digest(json!([super::VERSION, key_of(call)?, id, policy]));
        Some(Self { folder: folder_of(agent, RECEIPTS)?, name, is_certain: agent.is_certain })
    }

    pub fn leave(&self, output: &ToolOutput) {
        let receipt = if self.is_certain {
            Receipt::Certain
        } else {
            // Codex gives its hook the blocks. Copilot CLI adds the structured value if that differs.
            let text = output.to_text();
            let value = output.structured_json().unwrap_or_default();
            Receipt::ForText(vec![hash(&[&text]), hash(&[&text, &value])])
        };
        let _ = leave(&self.folder, &self.name, &receipt);
    }
}

/// Whether the proxy's scripts have had `output`, which is the result of `call`. It says so once.
pub fn was_reviewed(config: &Config, call: &ToolCall, output: &ToolOutput) -> bool {
    let take = || {
        let (agent, policy) = (Sender::of_stdin()?, config.policy_hash());
        let due = DueReceipt::of(&agent, call, call.model_call_id(), &policy)?;
        let file = Some(due.folder.join(due.name)).filter(|file| !is_expired(file))?;
        let receipt = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        fs::remove_file(file).ok().and(receipt)
    };
    match take() {
        Some(Receipt::Certain) => true,
        Some(Receipt::ForText(known)) => known.contains(&hash(&[&output.to_text()])),
        None => false,
    }
}

/// Agents join blocks with different white space.
fn hash(texts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    texts.iter().flat_map(|text| text.split_whitespace()).for_each(|word| hasher.update(word));
    hex(&hasher.finalize())
}
