use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Decision};
use crate::call::{Principal, ToolCall};
use crate::event::id::Ids;

/// A call that waits for approval.
///
/// As JSON it is one object with `tool`, `input`, `reason`, `needs_person` and
/// `needs_another_person`, the `rule` and the `server` if there are any, and the ids that the call's
/// events carry. The input is whole and not redacted, since the person must see what will run. A
/// request that is read back from JSON holds a copy of the call, whose principal has only its id and
/// its recorded attributes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Json", into = "Json")]
pub struct ApprovalRequest {
    pub(crate) call: ToolCall,
    pub(crate) decision: Decision,
}

impl ApprovalRequest {
    /// The call, with the input that will run. Nothing in it is redacted.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// The input without its secrets, to show to a person.
    ///
    /// # Errors
    ///
    /// The answer to give in place of asking, if a shell would read a hidden part as code, as in
    /// `TOKEN=a1b2c3;reboot`. Only the feature `rules` can tell that.
    pub fn input_to_show(&self) -> Result<Cow<'_, Value>, Answer> {
        let shown = self.call.redactor().redact_value(self.call.input());
        self.refusal_if_shown_as(&shown).map_or(Ok(shown), Err)
    }

    #[cfg_attr(not(feature = "rules"), allow(unused_variables))]
    pub(crate) fn refusal_if_shown_as(&self, redacted: &Value) -> Option<Answer> {
        #[cfg(feature = "rules")]
        if redacted != self.call.input() && super::rules::hides_code(&self.call, redacted) {
            let why = "a part of its command looks like a secret, which the person is not shown, and \
                       the shell would read that part as code. Put each secret in single quotes, with \
                       nothing else in them";
            return Some(Answer::Unavailable(why.into()));
        }
        None
    }

    /// The decision that asks, which also says who may answer.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Why the policy asks: the reasons of all rules, policies and guards that do.
    pub fn reason(&self) -> &str {
        self.decision.reason()
    }

    /// The rule that asks, or the first of the strictest if several do.
    pub fn rule(&self) -> Option<&str> {
        self.decision.rule()
    }
}

/// Shows the reason redacted, since a policy may quote the input in it.
impl fmt::Debug for ApprovalRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApprovalRequest")
            .field("call", &self.call)
            .field("reason", &self.call.redactor().for_records().redact(self.reason()))
            .field("rule", &self.rule())
            .finish()
    }
}

#[derive(Serialize, Deserialize)]
struct Json {
    tool: String,
    input: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    #[serde(default)]
    needs_person: bool,
    #[serde(default)]
    needs_another_person: bool,
    #[serde(flatten)]
    ids: Ids,
}

impl From<ApprovalRequest> for Json {
    fn from(ApprovalRequest { call, decision }: ApprovalRequest) -> Self {
        Self {
            tool: call.name().into(),
            input: call.input().clone(),
            server: call.server().map(Into::into),
            reason: decision.reason().into(),
            rule: decision.rule().map(Into::into),
            needs_person: decision.needs_person(),
            needs_another_person: decision.needs_another_person(),
            ids: call.ids(),
        }
    }
}

impl From<Json> for ApprovalRequest {
    fn from(json: Json) -> Self {
        let principal = json.ids.principal_id().map(|id| {
            let add = |principal: Principal, (name, value)| principal.with_attribute(name, value);
            json.ids.attributes().fold(Principal::new(id), add)
        });
        let mut call = ToolCall::with_ids(json.tool, json.input, json.ids);
        if let Some(principal) = principal {
            call = call.with_principal(principal);
        }
        if let Some(server) = json.server {
            call = call.with_server(server);
        }
        let mut decision = match (json.needs_another_person, json.needs_person) {
            (true, _) => Decision::ask_another_person(json.reason),
            (false, true) => Decision::ask_person(json.reason),
            (false, false) => Decision::ask(json.reason),
        };
        // The name is that of only one of the rules that ask, so it cannot stand for the question.
        if let Some(rule) = json.rule {
            decision = decision.labelled(rule);
        }
        Self { call, decision }
    }
}
