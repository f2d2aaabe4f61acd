//! What a search asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::facets::Facet;
use super::terms::{self, AnyOf};
use super::texts::{self, Scope};
use super::{assemble, id};
use crate::report::row::Row;

/// How many calls one search gives at most.
pub const MAX_CALLS: usize = 1000;
const MAX_PARAMETERS: usize = 200;
/// For how many pairs of filters a search asks the index, and how many pairs of values each may have.
const MAX_PAIRS: usize = 3;
const MAX_PAIRS_OF_VALUES: usize = 32;
const MAX_SEARCH_BYTES: usize = 2000;

#[derive(Default)]
pub struct Query {
    search: String,
    /// `search`, folded.
    needle: String,
    scope: Scope,
    /// The text may begin or end inside a word, so the index of words is of no use.
    pub is_inside_words: bool,
    /// A call needs one of the values of each facet.
    filters: BTreeMap<Facet, BTreeSet<String>>,
    /// Ranges of ids that do not overlap, the newest first.
    pub periods: Vec<Range<i64>>,
    pub limit: usize,
}

fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

/// Microseconds since 1970, as in `100..200`.
fn period(text: &str) -> Option<Range<i64>> {
    let (start, end) = text.split_once("..")?;
    Some(id::first_at(start.parse().ok()?)..id::first_at(end.parse().ok()?))
}

impl Query {
    pub fn latest(limit: usize, ids: Range<i64>) -> Self {
        Self { limit, periods: vec![ids], ..Self::default() }
    }

    /// With a filter for a name as a laptop wrote it.
    pub fn with(mut self, facet: Facet, name: &str) -> Self {
        self.filters.entry(facet).or_default().insert(assemble::as_stored(name.into()));
        self
    }

    /// Reads the parameters of a request. The error is a sentence for the user.
    pub fn parse(parameters: Vec<(String, String)>, oldest_id: i64) -> Result<Self, String> {
        if parameters.len() > MAX_PARAMETERS {
            return Err(format!("A search can have at most {MAX_PARAMETERS} filters."));
        }
        let (mut query, mut before) = (Self { limit: MAX_CALLS, ..Self::default() }, i64::MAX);
        for (name, value) in parameters {
            let invalid = || format!("The search's `{name}` is not valid.");
            match name.as_str() {
                "search" if value.len() > MAX_SEARCH_BYTES => {
                    return Err(format!("A search can have at most {MAX_SEARCH_BYTES} bytes."));
                }
                "search" => query.search = value,
                "scope" => query.scope = named(&value).ok_or_else(invalid)?,
                "inside" => query.is_inside_words = value.parse().ok().ok_or_else(invalid)?,
                "limit" => {
                    let limit = value.parse().ok().filter(|limit| (1..=MAX_CALLS).contains(limit));
                    query.limit = limit.ok_or_else(invalid)?;
                }
                "before" => before = value.parse().ok().ok_or_else(invalid)?,
                "period" => query.periods.push(period(&value).ok_or_else(invalid)?),
                facet => {
                    let facet = named(facet).ok_or("The search has an unknown parameter.")?;
                    query.filters.entry(facet).or_default().insert(value);
                }
            }
        }
        query.needle = texts::folded(&query.search).trim_matches(' ').into();
        if query.periods.is_empty() {
            query.periods.push(0..i64::MAX);
        }
        query.periods.sort_by_key(|period| std::cmp::Reverse(period.end));
        for period in &mut query.periods {
            *period = period.start.max(oldest_id)..period.end.min(before);
            before = before.min(period.start);
        }
        Ok(query)
    }

    /// What each candidate must have. Any part of it will do too, and only gives more candidates.
    pub fn needs(&self) -> Vec<AnyOf> {
        let facets = || self.filters.keys().copied();
        let pairs = facets().flat_map(|first| facets().map(move |second| [first, second]));
        let pairs = pairs.filter_map(|pair| Some((pair, self.terms_of_pair(pair)?)));
        let (paired, pairs): (Vec<_>, Vec<_>) = pairs.take(MAX_PAIRS).unzip();
        let singles =
            facets().filter(|facet| !paired.as_flattened().contains(facet)).map(|facet| {
                self.filters[&facet].iter().map(|value| terms::of_value(facet, value)).collect()
            });
        let words = (!self.is_inside_words).then(|| terms::of_search(&self.search, self.scope));
        pairs.into_iter().chain(singles).chain(words.into_iter().flatten()).collect()
    }

    /// `None` unless the index has all these values side by side, and they are few.
    fn terms_of_pair(&self, [first, second]: [Facet; 2]) -> Option<AnyOf> {
        let (ones, others) = (&self.filters[&first], &self.filters[&second]);
        let is_indexed = ones.iter().all(|one| first.is_paired(one, second));
        (is_indexed && ones.len() * others.len() <= MAX_PAIRS_OF_VALUES).then(|| {
            let both = ones.iter().flat_map(|one| others.iter().map(move |other| (one, other)));
            both.map(|(one, other)| terms::of_values((first, one), (second, other))).collect()
        })
    }

    pub fn matches(&self, call: &Row) -> bool {
        let is_chosen = |(facet, chosen): (&Facet, &BTreeSet<String>)| {
            facet.of(call).iter().any(|value| chosen.contains(&**value))
        };
        self.filters.iter().all(is_chosen)
            && (self.needle.is_empty() || self.scope.finds(&self.needle, call))
    }
}
