//! What a parked question keeps in order to judge its answer, and does not show.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Approval;
use super::question::Question;
use crate::ToolSpec;
use crate::call::Ground;
use crate::policy::ApprovalRequest;
use crate::redact::{hides_personal_data, keeping_personal_data};
use crate::store::digest::Digest;
use crate::util::json;

/// The largest input schema that is kept.
const SCHEMA_BYTES: usize = 64 << 10;

/// A row that nests much deeper could be written, but not read back.
const SCHEMA_LEVELS: usize = 64;

/// A row of format 1 may lack either field.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    /// A hash of each ground on which the policy asked, since a reason may quote a secret.
    grounds: Option<Vec<String>>,
    /// The tool's, so that the person hears of a bad edit at once.
    input_schema: Option<Value>,
    /// The runtime's setting, since the process that takes the answer may not have its redactor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) hides_personal_data: bool,
}

impl Terms {
    pub(super) fn of(request: &ApprovalRequest) -> Self {
        let call = request.call();
        let may_be_kept = |schema: &&Value| {
            may_fit(schema)
                && *keeping_personal_data(call.redactor().for_records()).redact_value(schema)
                    == **schema
        };
        Self {
            grounds: Some(request.decision().grounds().iter().map(hash).collect()),
            input_schema: call.spec().and_then(ToolSpec::input_schema).filter(may_be_kept).cloned(),
            hides_personal_data: hides_personal_data(&call.redactor()),
        }
    }

    /// Whether a yes to `approval`, whose terms these are, answers all that `question` asks.
    pub(super) fn cover(&self, approval: &Approval, question: &Question) -> bool {
        let asked = question.terms.grounds.as_deref().unwrap_or_default();
        match &self.grounds {
            Some(answered) => asked.iter().all(|ground| answered.contains(ground)),
            // Such a row has the reason of one rule, and that is all that the person read.
            None => asked.len() == 1 && question.shown.reason == approval.reason(),
        }
    }

    /// Makes the terms of another process fit to keep. A yes then answers only the same grounds
    /// together with the same `wording`.
    pub(super) fn distrust(&mut self, wording: Digest) {
        let grounds = self.grounds.iter().flatten();
        self.grounds = Some(vec![grounds.fold(wording, |all, ground| all.text(ground)).finish()]);
        self.input_schema.take_if(|schema| !may_fit(schema) || is_costly(schema));
    }

    /// Says why the tool would not take `edit`, as far as that can be told without the call.
    #[cfg_attr(not(feature = "schema"), allow(unused_variables))]
    pub(super) fn check_edit(&self, approval: &Approval, edit: &Value) -> Result<(), String> {
        // A marker may break the schema where the secret that it stands for does not.
        #[cfg(feature = "schema")]
        if let Some(schema) = self.input_schema.as_ref().filter(|_| !approval.input_is_redacted())
            && let Ok(schema) = crate::tool::validator::Validator::compile(approval.tool(), schema)
            && let Err(error) = schema.check(&crate::ToolCall::new(approval.tool(), edit.clone()))
        {
            return Err(format!("the tool would refuse the edited input. {error}"));
        }
        Ok(())
    }
}

fn may_fit(schema: &Value) -> bool {
    json::size_within(schema, SCHEMA_LEVELS).is_some_and(|size| size.content <= SCHEMA_BYTES)
}

/// Whether a small schema could take for ever to check an edit.
fn is_costly(schema: &Value) -> bool {
    const KEYWORDS: [&str; 5] = ["$ref", "$dynamicRef", "$recursiveRef", "pattern", "unevaluated"];
    match schema {
        Value::Object(fields) => fields.iter().any(|(key, inner)| {
            KEYWORDS.iter().any(|keyword| key.starts_with(keyword)) || is_costly(inner)
        }),
        Value::Array(items) => items.iter().any(is_costly),
        _ => false,
    }
}

fn hash(ground: &Ground) -> String {
    match ground {
        Ground::Rule(rule) => Digest::new("rule").text(rule).finish(),
        Ground::Reason(reason) => Digest::new("reason").text(reason).finish(),
    }
}
