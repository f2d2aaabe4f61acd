//! The uses of a dotenv file that set a project up, and show nobody what is in it.

use crate::command::Command;
use crate::effects::{Argument, Role};
use crate::programs::is_listed;

/// They load the value of `--env-file` into the environment of what they run.
const LOADERS: &str = "node bun bunx deno tsx npx pnpm uv uvx uvicorn flask docker docker-compose \
    podman podman-compose";

const OPTIONS: &str = "--env-file --env-file-if-exists";

const SAMPLE_ENDINGS: &str = "example sample template tmpl dist";

/// How a command sets a project up with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setup {
    /// It is loaded into a program's environment, as by `node --env-file=.env`.
    Loaded,
    /// It becomes a copy of a sample, as by `cp .env.example .env`.
    FromSample {
        /// Whether a file that is there already would be replaced.
        replaces: bool,
    },
}

impl Command {
    pub(super) fn setup_with(&self, argument: &Argument) -> Option<Setup> {
        let (invocation, (at, _)) = (self.invocation(), argument.value?);
        if self.name == "cp" && argument.role == Role::Into && !invocation.has_unknown_option {
            let mut sources = invocation.operands().filter(|one| one.role == Role::Copy);
            let is_sample = |source: &Argument| {
                let ending = self.words[source.at].text.rsplit_once('.');
                ending.is_some_and(|(_, ending)| is_listed(SAMPLE_ENDINGS, ending))
            };
            return (sources.next().is_some_and(is_sample) && sources.next().is_none())
                .then(|| Setup::FromSample { replaces: !invocation.has_option("-n") });
        }
        let option = match self.words[at].text.split_once('=') {
            Some((option, _)) => option,
            None => &self.words[at - 1].text,
        };
        (is_listed(OPTIONS, option) && is_listed(LOADERS, &self.name)).then_some(Setup::Loaded)
    }
}
