//! The figures of each user.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct UserFigures {
    /// `None` stands for the calls without a principal.
    pub(super) user: Option<String>,
    pub(super) calls: u64,
    pub(super) failures: u64,
    /// The failures that are a denial or a person's no.
    pub(super) refused: u64,
    pub(super) questions: u64,
    pub(super) total_us: u64,
}

#[derive(Clone, Default)]
pub(super) struct Users {
    named: HashMap<String, UserFigures, foldhash::fast::RandomState>,
    unnamed: UserFigures,
}

impl Users {
    pub(super) fn of(&mut self, user: Option<&str>) -> &mut UserFigures {
        let Some(user) = user else { return &mut self.unnamed };
        if !self.named.contains_key(user) {
            let figures = UserFigures { user: Some(user.into()), ..UserFigures::default() };
            self.named.insert(user.into(), figures);
        }
        self.named.get_mut(user).unwrap_or(&mut self.unnamed)
    }

    /// The busiest first. Empty if no call names a user.
    pub(super) fn figures(&self) -> Vec<UserFigures> {
        let unnamed =
            Some(&self.unnamed).filter(|unnamed| unnamed.calls > 0 && !self.named.is_empty());
        let mut all: Vec<_> = self.named.values().chain(unnamed).cloned().collect();
        all.sort_by(|a, b| (Reverse(a.calls), &a.user).cmp(&(Reverse(b.calls), &b.user)));
        all
    }
}
