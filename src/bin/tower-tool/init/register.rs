//! Registering the hook in an agent's settings for the project.

use std::path::Path;
use std::{fmt, fs};

use tower_tool::config::Level;

use crate::agents::{Agent, Claude};
use crate::settings::prefix::{self, INNER_PREFIX, PREFIX};
use crate::settings::{Document, Hook, PROGRAM, on_path, registrations};

/// An agent's settings with the hook in them, not yet saved. `Display` tells the user about them.
pub struct ProjectSettings {
    documents: Vec<Document>,
    description: String,
}

impl ProjectSettings {
    pub fn prepare(agent: Agent, program: &str, keeps_config: bool) -> anyhow::Result<Self> {
        let project = Path::new("");
        let Some(file) = agent.hook_file(Level::Project, project) else {
            anyhow::bail!("{agent} has no settings for a project: run `tower-tool install`")
        };
        let hook = Hook::new(agent, Level::Project, program)?.keeping_config(keeps_config);
        let mut shared = Document::read(&file)?;
        hook.register(&mut shared)?;

        let mut documents = Vec::new();
        if file == Path::new(Claude::SETTINGS) {
            let mut local = Document::read(Claude::LOCAL_SETTINGS.as_ref())?;
            let is_read_below = agent.holds_in_subfolders(project);
            if is_read_below {
                hook.as_in(&shared).register(&mut local)?;
                hide_copies_from_copilot(&shared, &mut local)?;
            }
            if agent.has_shell_prefix() {
                set_up_prefix(&mut shared, &mut local, program, is_read_below)?;
            }
            documents.extend(Some(local).filter(Document::is_changed));
        }
        let mut description = hook.describe(&shared);
        if agent.has_shell_prefix() {
            description += " Its commands run through tower-tool, which redacts what they print.";
        }
        if !documents.is_empty() {
            let local = Claude::LOCAL_SETTINGS;
            description += &format!(" What is for this machine alone is in {local}.");
        }
        if let (Some(switch), Some(file)) =
            (agent.switch(), agent.switch_file(Level::Project, project))
            && switch.state(Document::read(&file)?.value()) == Some(false)
        {
            let file = file.display();
            description +=
                &format!(" {file} turns all hooks off, so no call is judged until you change it.");
        }
        documents.push(shared);
        Ok(Self { documents, description })
    }

    pub fn save(&self) -> anyhow::Result<()> {
        const IGNORE: &str = ".claude/.gitignore";
        for document in &self.documents {
            // Claude Code keeps that file out of git only if it has created it itself.
            if document.path() == Path::new(Claude::LOCAL_SETTINGS)
                && [Claude::LOCAL_SETTINGS, IGNORE]
                    .iter()
                    .all(|file| fs::symlink_metadata(file).is_err())
            {
                crate::files::create_folder_of(IGNORE.as_ref())?;
                crate::files::replace(IGNORE.as_ref(), "/settings.local.json\n/.gitignore\n")?;
            }
            document.save()?;
        }
        Ok(())
    }
}

impl fmt::Display for ProjectSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// Claude Code runs a command that both files have once, but Copilot CLI would run it twice. It takes
/// `bash` in place of `command`, and Claude Code passes over that key.
fn hide_copies_from_copilot(shared: &Document, local: &mut Document) -> anyhow::Result<()> {
    let originals = registrations(shared);
    for copy in registrations(local) {
        let key = [copy.keys(), vec!["bash"]].concat();
        if local.get(&key).is_none()
            && originals.iter().any(|own| own.event == copy.event && own.command == copy.command)
        {
            local.set(&key, "true".into())?;
        }
    }
    Ok(())
}

/// `local` overrides `shared`, and is all that a session in a subfolder reads.
fn set_up_prefix(
    shared: &mut Document,
    local: &mut Document,
    program: &str,
    is_read_below: bool,
) -> anyhow::Result<()> {
    let is_ours = |settings: &Document| {
        let is_there =
            |prefix: &str| !Path::new(prefix).is_absolute() || Path::new(prefix).exists();
        prefix::variable(settings.value(), PREFIX)
            .is_some_and(|prefix| prefix::is_this_program(&prefix) && is_there(&prefix))
    };
    // A path of this machine goes into the shared file only where the hook has it already.
    let may_share = program == PROGRAM || shared.text().is_some_and(|text| text.contains(program));
    if may_share && !is_ours(shared) {
        prefix::take_over(shared, program)?;
    }
    let has_own = prefix::variable(local.value(), PREFIX).is_some();
    if (has_own || is_read_below || !is_ours(shared)) && !is_ours(local) {
        prefix::take_over(local, program)?;
    }
    let in_force =
        [&*local, &*shared].into_iter().find_map(|one| prefix::variable(one.value(), PREFIX));
    if in_force.is_some_and(|name| prefix::loophole(&name).is_some())
        && let Some(path) = on_path(PROGRAM).next()
    {
        prefix::take_over(local, &path.to_string_lossy())?;
    }
    if prefix::variable(shared.value(), INNER_PREFIX).is_none() {
        prefix::keep_behind(local, prefix::displaced(shared.value()).or_else(prefix::exported))?;
    }
    Ok(())
}
