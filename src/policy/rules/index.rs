//! Finding the rules for a tool's name without trying each one.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::Patterns;

#[derive(Debug, Default)]
pub(super) struct ToolIndex {
    for_all_tools: Numbers,
    by_name: HashMap<String, Vec<usize>>,
    /// Patterns with wildcards, by the text before the first one.
    by_prefix: HashMap<String, Vec<(usize, Patterns)>>,
    prefix_lengths: Vec<usize>,
}

/// A set of rules' numbers, one bit for each.
#[derive(Clone, Debug, Default)]
pub(super) struct Numbers(SmallVec<[u64; 4]>);

impl ToolIndex {
    /// Takes each rule's tool patterns, or `None` for a rule that is for all tools.
    pub(super) fn new<'a>(rules: impl ExactSizeIterator<Item = Option<&'a Patterns>>) -> Self {
        let for_all_tools = Numbers(smallvec![0; rules.len().div_ceil(64)]);
        let mut index = Self { for_all_tools, ..Self::default() };
        for (number, tools) in rules.enumerate() {
            match tools {
                Some(tools) => tools.texts().for_each(|pattern| index.add(number, pattern)),
                None => index.for_all_tools.insert(number),
            }
        }
        index.prefix_lengths.sort_unstable();
        index.prefix_lengths.dedup();
        index
    }

    fn add(&mut self, number: usize, pattern: &str) {
        match pattern.split_once(['*', '?']) {
            None => self.by_name.entry(pattern.into()).or_default().push(number),
            Some((prefix, _)) => {
                self.by_prefix.entry(prefix.into()).or_default().push((number, pattern.into()));
                self.prefix_lengths.push(prefix.len());
            }
        }
    }

    /// The rules for any of these names.
    pub(super) fn find<'a>(&self, names: impl Iterator<Item = &'a str>) -> Numbers {
        let mut found = self.for_all_tools.clone();
        names.for_each(|name| self.add_found(name, &mut found));
        found
    }

    fn add_found(&self, tool: &str, found: &mut Numbers) {
        self.by_name.get(tool).into_iter().flatten().for_each(|number| found.insert(*number));
        let prefixes = self.prefix_lengths.iter().filter_map(|length| tool.get(..*length));
        for (number, pattern) in prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten()
        {
            if pattern.matches(tool) {
                found.insert(*number);
            }
        }
    }
}

impl Numbers {
    fn insert(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }

    /// In ascending order.
    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(word, bits)| {
            let mut bits = *bits;
            std::iter::from_fn(move || {
                let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                Some(word * 64 + lowest)
            })
        })
    }
}
