//! Where rules meet `tower-tool-bash`, which reads the commands of a line.

use tower_tool_bash::{CommandPattern, Line, Match, Mentions, Refusal};

use super::{Fit, patch};
use crate::util::text::quoted;

/// The most text that is read for one call. Linux passes no longer argument to `sh -c`.
pub(super) const MAX_BYTES: usize = 128 * 1024;

impl From<Match> for Fit {
    fn from(found: Match) -> Self {
        match found {
            Match::No => Self::No,
            Match::Maybe(why) => Self::Unknown(why),
            Match::Yes => Self::Yes,
        }
    }
}

/// The patterns that a rule's `text` stands for.
///
/// `git status:*` is how Claude Code spells `git status *`, and `npm run test:*` is also meant for
/// the script `test:unit`. `*:*` gets no second reading, since that would allow nearly anything.
/// A pattern is `wide` if it stops commands, and not if it lets them pass.
pub(super) fn patterns(text: &str, wide: bool) -> Result<Vec<CommandPattern>, String> {
    let parse = |text: &str| CommandPattern::new(text).map_err(|error| error.to_string());
    let mut patterns = vec![parse(text)?];
    if !wide && patterns[0].is_pipeline() {
        return Err(
            "a pipeline can only be stopped, since each command of a line is allowed by itself"
                .into(),
        );
    }
    if let Some(stem) = text.trim().strip_suffix(":*")
        && !stem.trim().is_empty()
        && !stem.trim_end().ends_with('*')
    {
        patterns.push(parse(&format!("{stem} *"))?);
    }
    Ok(patterns)
}

/// Of a command it names only the program, since arguments may be long or secret.
pub(super) fn refusal_reason(refusal: Refusal<'_>) -> String {
    let command = match refusal {
        Refusal::Doubt(why) => return why.into(),
        Refusal::SideEffect(what) => return format!("no command rule covers {what}"),
        Refusal::Empty => return "the command line holds no command".into(),
        Refusal::Command(command) => command,
    };
    match (command.program().as_deref().map(quoted), command.assigned_names().next().map(quoted)) {
        (Some(program), Some(variable)) => {
            format!("no rule allows this use of {program} with {variable} set")
        }
        (Some(program), None) => format!("no rule allows this use of {program}"),
        (None, Some(variable)) => format!("no rule allows setting {variable}"),
        (None, None) => "no rule allows setting a variable".into(),
    }
}

/// The files that the line may write, with those of any patch in it.
pub(super) fn written_files(line: &Line) -> Mentions {
    line.written(|text| patch::files(text).into_iter().map(|file| file.path).collect())
}
