use tower::BoxError;

use crate::lifecycle::{BEFORE_COMPACTION, Compaction};
use crate::{Plugin, Scope, Verdict};

const NAME: &str = "safety-instructions";

const GENERAL: &str = "Keep, word for word, every safety rule and every limit that the user set. \
    Keep which actions were refused, and why.";

/// Tells the model that writes a summary to keep the safety rules in it.
///
/// It adds its instructions at [`BEFORE_COMPACTION`], and the host puts them into its prompt. A
/// model may still lose a rule, so enforce what matters with a [`Policy`](crate::policy::Policy).
///
/// ```
/// use tower_tool::{Runtime, plugins::SafetyInstructions};
///
/// let builder = Runtime::builder().plugin(SafetyInstructions::new().keep("Never push to main."));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SafetyInstructions {
    instructions: Vec<String>,
}

impl SafetyInstructions {
    /// Asks to keep all safety rules, the user's limits, and what was refused.
    pub fn new() -> Self {
        Self { instructions: vec![GENERAL.into()] }
    }

    /// Also quotes `rule`, so that it returns even if an earlier summary lost it.
    pub fn keep(mut self, rule: impl AsRef<str>) -> Self {
        self.instructions.push(format!("Include this rule word for word: {}", rule.as_ref()));
        self
    }
}

impl Default for SafetyInstructions {
    fn default() -> Self {
        Self::new()
    }
}

impl Plugin for SafetyInstructions {
    fn name(&self) -> &str {
        NAME
    }

    async fn setup(self, scope: Scope) -> Result<(), BoxError> {
        BEFORE_COMPACTION.on(&scope, NAME, |compaction| async move {
            let compaction =
                self.instructions.into_iter().fold(compaction, Compaction::with_instruction);
            Ok(Verdict::modify("keep the safety rules", compaction))
        });
        Ok(())
    }
}
