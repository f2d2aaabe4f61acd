//! What a session learns from its calls: marks, approvals and the fields of results.

use std::collections::HashSet;

use tower::BoxError;

use super::Flow;
use super::arguments::Claim;
use super::echo::{Input, Written};
use super::judge::Exposure;
use super::ledger::Ledger;
use super::relay::is_relayed;
use super::results::{Data, Unwrapped, sightings};
use super::section::Section;
use super::state::{Head, Key, Table, short_name};
use super::value::{Kind, Term};
use crate::call::{ToolCall, ToolResult, output_of};

/// How many values of one result each table of sightings takes.
const SIGHTINGS: usize = 512;

/// What became of a flow's question.
#[derive(Clone, Copy)]
pub(in crate::policy) enum Consent {
    Given,
    /// Another program is to ask its user.
    Deferred,
    /// Another program has run the call, so its user said yes if a question was deferred.
    Shown,
}

impl Flow {
    /// Saves what must be known before `call` can give a result or have an effect.
    pub(in crate::policy) async fn note_start(&self, call: &ToolCall) -> Result<(), BoxError> {
        let ledger = Ledger::of(self, call);
        if let Some(step) = call.external_step().filter(|_| ledger.principal != call.principal()) {
            step.with_ticket(|ticket| ticket.is_of_shared_session = true);
        }
        ledger.note_start(&self.sections(), call).await
    }

    pub(in crate::policy) async fn note_consent(
        &self,
        call: &ToolCall,
        consent: Consent,
    ) -> Result<(), BoxError> {
        Ledger::of(self, call).note_consent(&self.sections(), call, consent).await
    }

    pub(in crate::policy) async fn note_result(
        &self,
        call: &ToolCall,
        result: &ToolResult,
    ) -> Result<(), BoxError> {
        Ledger::of(self, call).note_result(&self.sections(), call, result).await
    }
}

impl Ledger<'_> {
    pub(super) async fn note_start(
        self,
        sections: &[Section],
        call: &ToolCall,
    ) -> Result<(), BoxError> {
        let watches = sections.iter().flat_map(Section::watches);
        let met: Vec<_> =
            watches.filter(|watch| watch.matches(call)).map(|watch| watch.id).collect();
        let is_relayed = is_relayed(call);
        let is_news = |head: &Head| {
            let is_new =
                |id: &u64| !head.met.contains_key(id) || (!is_relayed && head.relayed.contains(id));
            met.iter().any(is_new)
        };
        if !met.is_empty() && self.read(is_news).await? {
            let mark = |head: &mut Head| {
                for id in &met {
                    if !is_relayed {
                        head.relayed.remove(id);
                    } else if !head.met.contains_key(id) {
                        head.relayed.insert(*id);
                    }
                    head.met.entry(*id).or_insert_with(|| short_name(call.name()).into());
                }
            };
            self.update(mark).await?;
        }
        if !met.is_empty() {
            self.note_pages(sections, call).await?;
        }
        for section in sections {
            if section.fields.is_empty() || section.is_read(call) {
                continue;
            }
            // What needed an origin was not the model's own choice.
            let claims = section.claims(call).filter(|claims| claims.has_entry).unwrap_or_default();
            let proved: HashSet<_> = claims.values.iter().map(|claim| &claim.term.text).collect();
            let is_proved = |text: &str| proved.contains(&Term::of(text).text);
            let new = Written::of(call.input(), self.key().await?, is_proved);
            if !new.is_empty() && !self.read(|written: &Written| written.includes(&new)).await? {
                self.update(|written: &mut Written| written.merge(&new)).await?;
            }
        }
        Ok(())
    }

    /// Only a local tool's command can be refused for sending to a page.
    async fn note_pages(self, sections: &[Section], call: &ToolCall) -> Result<(), BoxError> {
        let with_local = sections.iter().filter(|section| !section.local.is_empty());
        let claims =
            with_local.filter_map(|section| section.claims(call)).flat_map(|claims| claims.values);
        let pages: Vec<_> = claims.filter(|claim| claim.is_source).collect();
        if pages.is_empty() {
            return Ok(());
        }
        let key = self.key().await?;
        self.update(|head: &mut Head| pages.iter().for_each(|page| head.pages.add(page, key))).await
    }

    pub(super) async fn note_consent(
        self,
        sections: &[Section],
        call: &ToolCall,
        consent: Consent,
    ) -> Result<(), BoxError> {
        let mut all: Vec<_> = sections.iter().filter_map(|section| section.claims(call)).collect();
        all.iter_mut().for_each(|claims| claims.add_uploads(|_| true));
        if all.iter().all(|claims| claims.values.is_empty()) {
            return Ok(());
        }
        let (key, mut approvals) = (self.key().await?, Vec::new());
        for claims in &all {
            for claim in &claims.values {
                approvals.extend(approval_hashes(
                    call,
                    claim,
                    &claim.term.text,
                    claims.has_entry,
                    key,
                ));
            }
        }
        let id = call.model_call_id().unwrap_or_default();
        let notes: Vec<_> = approvals.iter().map(|hash| key.hash(*hash, &["asked", id])).collect();
        match consent {
            Consent::Given => {}
            Consent::Deferred => return self.insert(Table::Asked, &notes, call.name()).await,
            Consent::Shown => {
                let mut asked = self.find(Table::Asked, &notes).await?.into_iter();
                approvals.retain(|_| asked.next().flatten().is_some());
            }
        }
        self.insert(Table::Approved, &approvals, call.name()).await
    }

    pub(super) async fn note_result(
        self,
        sections: &[Section],
        call: &ToolCall,
        result: &ToolResult,
    ) -> Result<(), BoxError> {
        let origins: Vec<_> = sections.iter().flat_map(|section| section.fields_of(call)).collect();
        if let (Ok(output), false) = (result, origins.is_empty()) {
            // A child call inherits its parent's extensions.
            let unwrapped = call.extension::<Unwrapped>().filter(|_| call.parent_id().is_none());
            let output = unwrapped.map_or(output, |unwrapped| &unwrapped.0);
            let (key, data, mut input) = (self.key().await?, Data::of(output), Input::default());
            input.add(call.input());
            input.add(call.original_input());
            let written = self.read(Written::clone).await?;
            let is_echo = |term: &Term| input.is_echoed_by(term) || written.is_echoed_by(term, key);
            let mut hashes = Vec::new();
            for origin in origins {
                let terms = data.terms(origin, call).into_iter().filter(|term| !is_echo(term));
                hashes.extend(terms.map(|term| key.hash(origin.id, &[&term.text])));
            }
            self.insert(Table::Fields, &distinct(hashes, Table::Fields.limit()), call.name())
                .await?;
        }
        self.note_sightings(sections, call, result).await
    }

    async fn note_sightings(
        self,
        sections: &[Section],
        call: &ToolCall,
        result: &ToolResult,
    ) -> Result<(), BoxError> {
        // A session that no section holds for yet has no questions to explain.
        if sections.iter().all(|section| !section.after.is_empty()) {
            let exposure = Exposure::of(self.head().await?, self);
            if !sections.iter().any(|section| exposure.brings_in(section)) {
                return Ok(());
            }
        }
        let terms = sightings(output_of(result));
        if terms.is_empty() {
            return Ok(());
        }
        let key = self.key().await?;
        let (names, destinations): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|term| term.kind == Kind::Text);
        for (table, terms) in [(Table::SeenDestinations, destinations), (Table::SeenNames, names)] {
            let hashes = terms.iter().map(|term| seen_hash(&term.text, key)).collect();
            self.insert(table, &distinct(hashes, SIGHTINGS), call.name()).await?;
        }
        Ok(())
    }
}

/// The first `limit` that differ.
fn distinct(hashes: Vec<u64>, limit: usize) -> Vec<u64> {
    let mut seen = HashSet::new();
    hashes.into_iter().filter(|hash| seen.insert(*hash)).take(limit).collect()
}

pub(super) fn seen_hash(text: &str, key: Key) -> u64 {
    key.hash(0, &["seen", text])
}

/// The hashes under which an approval of `claim`, spelled as `text`, is kept.
///
/// A `7` or a `true` counts for the same argument of the same tool, and text for arguments of the
/// same name. An address or a link counts anywhere if `is_destination`: a person who approves a call
/// with no entry, such as one that blocks a sender, has not chosen a recipient.
pub(super) fn approval_hashes(
    call: &ToolCall,
    claim: &Claim,
    text: &str,
    is_destination: bool,
    key: Key,
) -> Vec<u64> {
    let argument = claim.path.join(".");
    let by_name = key.hash(0, &["argument", &argument, text]);
    match claim.term.kind {
        Kind::Bare => {
            let server = call.server().unwrap_or_default();
            vec![key.hash(0, &["tool", server, call.name(), &argument, text])]
        }
        Kind::Address | Kind::Link if is_destination => {
            vec![by_name, key.hash(0, &["anywhere", text])]
        }
        Kind::Address | Kind::Link | Kind::Text => vec![by_name],
    }
}
