//! A question as the store keeps it, with no secret of its call.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::terms::Terms;
use crate::ToolCall;
use crate::event::id::Ids;
use crate::policy::ApprovalRequest;
use crate::redact::{Detail, Redactor, keeping_personal_data};
use crate::store::database::Fault;
use crate::store::digest;
use crate::util::{json, repository};

/// An input up to this size is kept whole. A larger one loses its bulk, if it has any.
pub(super) const WHOLE_BYTES: usize = 256 << 10;

/// The attributes that a remote caller may state about itself.
pub(super) const CLAIMS: [&str; 3] = ["login", "folder", "repository"];

/// What the `question` column holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Question {
    #[serde(flatten)]
    pub(super) shown: Shown,
    #[serde(flatten)]
    pub(super) terms: Terms,
    /// The session and the principal of the call that asked. A row of version 1 has none.
    #[serde(default)]
    pub(super) ids: Ids,
    /// The scope that a person is shown may be redacted. A row of version 1 has only that.
    pub(super) scope_hash: Option<String>,
    /// A remote question has none, and states the same among its attributes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<Place>,
}

/// Where a call is made.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    folder: String,
    repository: Option<String>,
}

/// What a person is shown.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Shown {
    pub(super) tool: String,
    pub(super) input: Value,
    pub(super) input_is_whole: bool,
    pub(super) input_is_redacted: bool,
    pub(super) user: Option<String>,
    pub(super) server: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) reason: String,
    pub(super) rule: Option<String>,
    /// The parts of `reason`, in a remote question or if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) rules: Vec<Reason>,
    pub(super) needs_another_person: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expired_approval_id: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reason {
    pub(super) rule: Option<String>,
    pub(super) reason: String,
}

/// Personal data stays, since the person must read it.
pub(super) fn redactor_for(call: &ToolCall) -> Redactor {
    keeping_personal_data(call.redactor().for_records()).with_detail(Detail::Summary)
}

impl Question {
    pub(super) fn new(request: &ApprovalRequest, scope: Option<&str>) -> Self {
        let (call, redactor) = (request.call(), redactor_for(request.call()));
        let text = |text: &str| redactor.redact(text).into_owned();
        let redacted = redactor.redact_value(call.input());
        let summary = (json::size(&redacted) > WHOLE_BYTES)
            .then(|| redactor.view(&redacted))
            .filter(|summary| *summary != *redacted);
        let shown = Shown {
            tool: redactor.view_text(call.name()),
            input_is_whole: summary.is_none(),
            input_is_redacted: *redacted != *call.input(),
            input: summary.unwrap_or_else(|| redacted.into_owned()),
            user: call.principal().map(|principal| principal.id().to_owned()),
            server: call.server().map(text),
            scope: scope.map(text),
            reason: text(request.reason()),
            rule: request.rule().map(text),
            rules: Vec::new(),
            needs_another_person: request.decision().needs_another_person(),
            expired_approval_id: None,
        };
        let Ids { session_id, principal_id, attributes, .. } = call.ids();
        let ids = Ids { session_id, principal_id, attributes, ..Ids::default() };
        Self {
            shown,
            terms: Terms::of(request),
            ids,
            scope_hash: scope.map(digest::scope),
            place: None,
        }
    }

    /// Adds each rule if several ask, and where a call is made that names its folder, as a coding
    /// agent's does.
    pub(super) fn for_here(mut self, request: &ApprovalRequest) -> Self {
        if request.decision().concerns().len() > 1 {
            self.shown.rules = rules_of(request);
        }
        self.place = folder_of(request.call()).map(|folder| Place::of(request.call(), folder));
        self
    }

    /// Adds what a person cannot look up from another machine: each rule, and where the call is made.
    pub(super) fn for_afar(mut self, request: &ApprovalRequest) -> Self {
        let call = request.call();
        self.shown.rules = rules_of(request);
        let folder = folder_of(call).or_else(|| Some((std::env::current_dir().ok()?, true)));
        let place = folder.map(|folder| Place::of(call, folder));
        let (folder, repository) = place.map(|place| (place.folder, place.repository)).unzip();
        let login = self.shown.user.take().map(|login| redactor_for(call).redact(&login).into());
        let claims = CLAIMS.into_iter().zip([login, folder, repository.flatten()]);
        self.ids.attributes = claims.filter_map(|(name, value)| Some((name, value?))).collect();
        self
    }

    /// The column. The person reads `note` after the reasons, and `expired` names the earlier
    /// question if this one is asked again.
    pub(super) fn column(
        &self,
        note: Option<&str>,
        expired: Option<&str>,
    ) -> Result<String, Fault> {
        let mut question = self.clone();
        let shown = &mut question.shown;
        shown.expired_approval_id = expired.map(Into::into);
        if let Some(note) = note {
            shown.reason = format!("{}; {note}", shown.reason);
            if !shown.rules.is_empty() {
                shown.rules.push(Reason { rule: None, reason: note.into() });
            }
        }
        Ok(serde_json::to_string(&question)?)
    }
}

impl Place {
    fn of(call: &ToolCall, (folder, is_here): (PathBuf, bool)) -> Self {
        let redactor = redactor_for(call);
        let repository = is_here.then(|| repository::around(&folder)).flatten();
        Self {
            folder: redactor.redact(&folder.to_string_lossy()).into(),
            repository: repository.map(|name| redactor.redact(&name).into()),
        }
    }

    /// A part, by the name of the attribute that a remote question has for it.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        match name {
            "folder" => Some(&self.folder),
            "repository" => self.repository.as_deref(),
            _ => None,
        }
    }
}

fn rules_of(request: &ApprovalRequest) -> Vec<Reason> {
    let redactor = redactor_for(request.call());
    let text = |text: &str| redactor.redact(text).into_owned();
    let concerns = request.decision().concerns().iter();
    concerns
        .map(|each| Reason { rule: each.rule.as_deref().map(text), reason: text(&each.reason) })
        .collect()
}

/// Where the relative paths of `call` count from, and whether that is on this machine.
#[cfg_attr(not(feature = "rules"), allow(unused_variables))]
fn folder_of(call: &ToolCall) -> Option<(PathBuf, bool)> {
    #[cfg(feature = "rules")]
    if let Some(folders) = call.extension::<crate::policy::rules::WorkingFolders>()
        && let Some(first) = folders.iter().next()
    {
        return match folders.is_remote() {
            true => Some((first.into(), false)),
            false => Some((std::path::absolute(first).ok()?, true)),
        };
    }
    None
}
