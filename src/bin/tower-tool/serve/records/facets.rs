//! What calls are filtered by. These follow `FACETS` in report/page/facets.js.

use std::borrow::Cow;

use serde::Deserialize;
use tower_tool::policy::Effect;

use crate::report::row::{Ending, Question, Row};

/// The numbers go into the stored terms, so they never change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Session = 0,
    User = 1,
    Only = 2,
    Rule = 3,
    By = 4,
    Outcome = 5,
    Tool = 6,
    Repository = 7,
    Host = 8,
    Cwd = 9,
    Server = 10,
    Subagent = 11,
    Agent = 12,
}

impl Facet {
    pub const ALL: [Self; 13] = {
        use Facet::*;
        [
            Session, User, Only, Rule, By, Outcome, Tool, Repository, Host, Cwd, Server, Subagent,
            Agent,
        ]
    };

    /// Whether the calls with this value are indexed together with their value of `other`, so that a
    /// search for both need not go through all that have one. Doing so for every two would nearly
    /// double the index. The stored terms depend on it.
    pub fn is_paired(self, value: &str, other: Self) -> bool {
        use Facet::*;
        let is_main = |facet| matches!(facet, User | Outcome | Tool | Repository | Host);
        match self {
            // Most calls are of no such kind, and a session alone has few calls.
            Only => !value.is_empty() && !matches!(other, Only | Session),
            _ => self < other && is_main(self) && is_main(other),
        }
    }

    /// The values that a call has. An empty one stands for none.
    pub fn of(self, call: &Row) -> Vec<Cow<'_, str>> {
        let value = match self {
            Self::Only => return kinds(call).map(Cow::from).collect(),
            Self::By => return vec![call.question.as_ref().map(signer).unwrap_or_default()],
            Self::Session if call.session.is_none() => {
                return vec![format!("runtime {}", call.runtime).into()];
            }
            Self::Session => call.session.as_ref(),
            Self::User => call.user.as_ref(),
            Self::Rule => call.decision.as_ref().and_then(|decision| decision.rule.as_ref()),
            Self::Outcome => Some(&call.outcome),
            Self::Tool => Some(&call.tool),
            Self::Repository => call.repository.as_ref(),
            Self::Host => call.host.as_ref(),
            Self::Cwd => call.cwd.as_ref(),
            Self::Server => call.server.as_ref(),
            Self::Subagent => call.subagent.as_ref(),
            Self::Agent => call.agent.as_ref(),
        };
        vec![value.map(Cow::from).unwrap_or_default()]
    }
}

fn kinds(call: &Row) -> impl Iterator<Item = &'static str> {
    let on_trial = call.decision.as_ref().filter(|decision| !decision.enforced);
    let would = on_trial.map(|decision| decision.effect);
    let kinds = [
        ("", true),
        ("refused", call.ending == Ending::Refused),
        ("would-deny", would == Some(Effect::Deny)),
        ("would-ask", would == Some(Effect::Ask)),
        ("asked", call.asked),
        ("failed", call.ending == Ending::Failed),
        ("open", call.ending == Ending::Open),
        ("replayed", call.replayed),
    ];
    kinds.into_iter().filter_map(|(kind, holds)| holds.then_some(kind))
}

/// As `signer` in report/page/text.js.
fn signer(question: &Question) -> Cow<'_, str> {
    match (&question.by, &question.unverified_login) {
        (None, _) => "".into(),
        (Some(by), _) if question.is_claim => format!("(the laptop's claim) {by}").into(),
        (Some(by), Some(login)) => format!("(unverified, login {login}) {by}").into(),
        (Some(by), None) => by.into(),
    }
}
