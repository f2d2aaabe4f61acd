//! The tools that OpenAI defines and the client runs: `shell`, `local_shell`, `apply_patch` and
//! `computer`.

use serde_json::{Value, json};

use crate::ErrorKind;
use crate::wire::outcome::{Outcome, Piece};
use crate::wire::reply::SentCall;

/// A black square. The answer to a `computer_call` must be a screenshot, even if nothing ran.
const BLANK_SCREEN: &str = "data:image/png;base64,\
    iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQAAAABbAUdZAAAADElEQVR42mNgGNwAAACgAAGO+7G0AAAAAElFTkSuQmCC";

#[derive(Clone, Copy)]
pub(in crate::wire) enum LocalTool {
    Shell,
    LocalShell,
    ApplyPatch,
    Computer,
}

impl LocalTool {
    pub(in crate::wire) fn of(item: &Value) -> Option<Self> {
        match item["type"].as_str()? {
            // The provider runs that one itself.
            "shell_call" if item["environment"]["type"] == "container_reference" => None,
            "shell_call" => Some(Self::Shell),
            "local_shell_call" => Some(Self::LocalShell),
            "apply_patch_call" => Some(Self::ApplyPatch),
            "computer_call" => Some(Self::Computer),
            _ => None,
        }
    }

    /// The call has the name by which a request offers the tool.
    pub(super) fn call(self, item: &Value) -> SentCall {
        let actions;
        let (name, input) = match self {
            Self::Shell => ("shell", &item["action"]),
            Self::LocalShell => ("local_shell", &item["action"]),
            Self::ApplyPatch => ("apply_patch", &item["operation"]),
            Self::Computer => {
                actions = computer_input(item);
                ("computer", &actions)
            }
        };
        SentCall::new(&item["call_id"], &name.into(), input).ended(item["status"] == "completed")
    }

    /// What the item cannot hold moves to `later`: the images, or for a screenshot all else.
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
            Self::Computer => {
                let mut output = json!({"type": "computer_call_output", "call_id": id});
                // Only the tool can say that a person has seen them.
                let checks = outcome.structured("acknowledged_safety_checks");
                if let Some(checks) = checks.filter(|_| !outcome.failed) {
                    output["acknowledged_safety_checks"] = checks.clone();
                }
                let image = outcome.with_failure_in_words().into_last_image(later);
                let url = image.map_or_else(|| BLANK_SCREEN.into(), |image| image.url());
                output["output"] = json!({"type": "computer_screenshot", "image_url": url});
                output
            }
        }
    }
}

/// The preview of the tool sends one `action`. One rule serves both if that is a list too.
fn computer_input(item: &Value) -> Value {
    let batch = item["actions"].as_array().filter(|all| !all.is_empty()).cloned();
    let one = Some(&item["action"]).filter(|action| !action.is_null());
    let checks = item["pending_safety_checks"].as_array().cloned().unwrap_or_default();
    let actions = batch.unwrap_or_else(|| Vec::from_iter(one.cloned()));
    json!({"actions": actions, "pending_safety_checks": checks})
}

fn ending(outcome: &Outcome<'_>) -> Value {
    if outcome.error_kind() == Some(ErrorKind::TimedOut) {
        return json!({"type": "timeout"});
    }
    json!({"type": "exit", "exit_code": outcome.exit_code().unwrap_or(outcome.failed.into())})
}
