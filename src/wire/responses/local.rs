//! The tools that OpenAI defines and the client runs: `shell`, `local_shell` and `apply_patch`.

use serde_json::{Value, json};

use crate::ErrorKind;
use crate::wire::outcome::{Outcome, Piece};
use crate::wire::reply::SentCall;

#[derive(Clone, Copy)]
pub(in crate::wire) enum LocalTool {
    Shell,
    LocalShell,
    ApplyPatch,
}

impl LocalTool {
    pub(in crate::wire) fn of(item: &Value) -> Option<Self> {
        match item["type"].as_str()? {
            // The provider runs that one itself.
            "shell_call" if item["environment"]["type"] == "container_reference" => None,
            "shell_call" => Some(Self::Shell),
            "local_shell_call" => Some(Self::LocalShell),
            "apply_patch_call" => Some(Self::ApplyPatch),
            _ => None,
        }
    }

    /// The call has the name by which a request offers the tool.
    pub(super) fn call(self, item: &Value) -> SentCall {
        let (name, input) = match self {
            Self::Shell => ("shell", &item["action"]),
            Self::LocalShell => ("local_shell", &item["action"]),
            Self::ApplyPatch => ("apply_patch", &item["operation"]),
        };
        SentCall::new(&item["call_id"], &name.into(), input).ended(item["status"] == "completed")
    }

    /// These items hold only text, so images move to `later`.
    pub(super) fn output<'a>(
        self,
        item: &Value,
        outcome: Outcome<'a>,
        later: &mut Vec<Piece<'a>>,
    ) -> Value {
        let id = outcome.id;
        match self {
            Self::Shell => {
                let ending = ending(&outcome);
                let stream = if outcome.failed && outcome.exit_code().is_none() {
                    "stderr"
                } else {
                    "stdout"
                };
                let mut chunk = json!({"stdout": "", "stderr": "", "outcome": ending});
                chunk[stream] = outcome.into_text(later).into();
                let mut output =
                    json!({"type": "shell_call_output", "call_id": id, "output": [chunk]});
                if let Some(limit) = item["action"]["max_output_length"].as_u64() {
                    output["max_output_length"] = limit.into();
                }
                output
            }
            Self::LocalShell => {
                let text = outcome.with_failure_in_words().into_text(later);
                // The SDKs' types have the call's id under `id`, and the API wants `call_id`.
                json!({"type": "local_shell_call_output", "id": id, "call_id": id, "output": text})
            }
            Self::ApplyPatch => {
                let status = if outcome.failed { "failed" } else { "completed" };
                let text = outcome.into_text(later);
                json!({"type": "apply_patch_call_output", "call_id": id, "status": status, "output": text})
            }
        }
    }
}

fn ending(outcome: &Outcome<'_>) -> Value {
    if outcome.error_kind() == Some(ErrorKind::TimedOut) {
        return json!({"type": "timeout"});
    }
    json!({"type": "exit", "exit_code": outcome.exit_code().unwrap_or(outcome.failed.into())})
}
