use std::fmt;

use super::Hooks;
use crate::util::text::{Printable, quoted};

/// Why a dispatch did not go through. Its texts are redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookError {
    point: &'static str,
    kind: HookErrorKind,
    reasons: Vec<(String, String)>,
}

/// What stopped a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HookErrorKind {
    /// A handler said so.
    Blocked,
    /// Handlers that are not advisory failed, panicked or overran their time.
    Failed,
    /// The session or the token was cancelled.
    Cancelled,
    /// Hooks dispatched hooks more than 32 times in a row.
    TooDeep,
}

impl HookError {
    pub(super) fn new(
        point: &'static str,
        kind: HookErrorKind,
        reasons: Vec<(String, String)>,
    ) -> Self {
        Self { point, kind, reasons }
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.reasons.extend(other.reasons);
        self
    }

    /// The name of the hook point.
    pub fn point(&self) -> &str {
        self.point
    }

    /// What stopped the dispatch.
    pub fn kind(&self) -> HookErrorKind {
        self.kind
    }

    /// The name of each handler that blocked or failed, with its reason or error, in running order.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, &str)> {
        self.reasons.iter().map(|(handler, reason)| (handler.as_str(), reason.as_str()))
    }
}

impl fmt::Display for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let point = quoted(self.point);
        let verb = match self.kind {
            HookErrorKind::Blocked => "blocked",
            HookErrorKind::Failed => "failed at",
            HookErrorKind::Cancelled => return write!(f, "{point} was cancelled"),
            HookErrorKind::TooDeep => {
                return write!(
                    f,
                    "{point} was refused: hooks dispatched hooks more than {} times in a row",
                    Hooks::MAX_DEPTH
                );
            }
        };
        let told = |(handler, reason)| {
            format!("{} {verb} {point}: {}", quoted(handler), Printable(reason))
        };
        f.write_str(&self.reasons().map(told).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for HookError {}
