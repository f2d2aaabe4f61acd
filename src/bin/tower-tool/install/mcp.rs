//! `tower-tool install --mcp`: clients' files with their servers behind the proxy, not yet saved.

mod receipts;
mod remote;
mod rewrite;
mod undo;
mod unwrap;
mod wrap;

use std::fmt::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, ensure};
use tower_tool::Printable;
use tower_tool::config::{Level, Levels};

use self::receipts::{EntryReceipt, Receipts};
pub use self::undo::uninstall;
use self::wrap::{Launch, Wrapped, wrap};
use crate::clients::{Client, Server, ServerFile};
use crate::settings::{Document, Program};

pub struct Plan {
    level: Level,
    /// By its full path.
    program: Program,
    /// By the name that a file has if a team shares it.
    shared_program: Program,
    receipts: Receipts,
    documents: Vec<Document>,
    description: String,
}

impl Plan {
    /// `folder` is where the servers are to start, if the user has said.
    pub fn new(level: Level, paths: &[PathBuf], folder: Option<&Path>) -> anyhow::Result<Self> {
        let own = super::own_folder(level)?;
        let (program, shared_program) = match level {
            Level::Machine => (Program::for_machine(&own)?, Program::for_machine(&own)?),
            _ => (Program::for_user(&own)?, Program::for_project(Some(&own))?),
        };
        let (receipts, documents, description) =
            (Receipts::read(level)?, Vec::new(), String::new());
        let mut plan = Self { level, program, shared_program, receipts, documents, description };
        let real = |folder: &Path| {
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            real.with_context(|| format!("{} is not a folder", folder.display()))
        };
        let folder = folder.map(real).transpose()?;
        for (real_path, file) in read_all(paths)? {
            plan.add(real_path, file, folder.as_deref())?;
        }
        Ok(plan)
    }

    /// Each file's path and its whole text.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.documents.iter().filter_map(|document| Some((document.path(), document.text()?)))
    }

    /// What becomes of each server, and what is left to do.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub fn save(&self) -> anyhow::Result<String> {
        // First, so that `uninstall` can undo a run that fails halfway.
        if self.documents.iter().any(Document::is_changed) {
            self.receipts.save(self.level)?;
        }
        let mut said = String::new();
        for program in [&self.program, &self.shared_program] {
            let quoted = serde_json::to_string(program.path())?;
            let is_named = self.files().any(|(_, text)| text.contains(quoted.trim_matches('"')));
            if is_named && program.save()? {
                let path = Printable(program.path());
                writeln!(said, "Copied this program to {path}. After an upgrade, run this again.")?;
            }
        }
        self.documents.iter().try_for_each(Document::save)?;
        Ok(said + &self.description)
    }

    fn add(
        &mut self,
        real_path: PathBuf,
        mut file: ServerFile,
        folder: Option<&Path>,
    ) -> anyhow::Result<()> {
        let (client, servers) = (file.client, file.servers());
        let (old, project) = (file.document.clone(), file.project().map(Path::to_owned));
        let shown = Printable(&old.path().to_string_lossy()).to_string();
        ensure!(!servers.is_empty(), "{shown} lists no MCP server");

        ensure!(
            client != Client::ClaudeDesktop || self.level != Level::Machine || folder.is_some(),
            "the servers of {shown} need a folder that their user can enter, so give --cwd"
        );
        // Claude Desktop starts its servers in `/`, where an allow rule for `**` would cover the disk.
        let home = std::env::home_dir().filter(|_| client == Client::ClaudeDesktop);
        let folder = folder.map(Path::to_owned).or(home);
        let config =
            Levels::of(folder.as_deref().or(project.as_deref()).unwrap_or("/".as_ref())).load();
        let config = config.context("the proxy would not start")?;
        let start_in = match &folder {
            Some(folder) => Some(folder.to_str().context("the folder's name is not UTF-8")?),
            // Cursor does not promise to start a project's servers in the project.
            None => {
                project.as_ref().filter(|_| client == Client::Cursor).map(|_| "${workspaceFolder}")
            }
        };

        let (mut lines, mut entries) = (Vec::new(), Vec::new());
        for server in servers {
            // An entry's own `PATH` is the one on which a client looks for the command.
            let is_shared = project.is_some() && server.entry["env"].get("PATH").is_none();
            let program = if is_shared { &self.shared_program } else { &self.program }.path();
            let (store_variables, has_team) =
                (config.host_settings().store_variables, config.host_settings().team.is_some());
            let launch = Launch { client, program, folder: start_in, store_variables, has_team };
            let outcome = cover(&mut file.document, &server, &launch, &mut entries)?;
            let place = server.project().map(|folder| format!(" (for {})", folder.display()));
            lines.push(format!("{}{} {outcome}", server.name(), place.unwrap_or_default()));
        }
        if !entries.is_empty() {
            if let Some(folder) = &folder {
                let folder = folder.display();
                lines.push(format!(
                    "They start in {folder}, and get its policy. --cwd names another folder."
                ));
            }
            if start_in.is_none() && project.is_none() && !client.is_for_terminal() {
                lines.push(format!("They get the policy of the folder in which {client} starts them. --cwd names one."));
            }
            if config.host_settings().pin_file.is_some() {
                lines.push(
                    "The policy pins tools, so none starts before `tower-tool pin` has seen it."
                        .into(),
                );
            }
            if let (Client::ClaudeDesktop, [variable, ..]) =
                (client, config.host_settings().store_variables)
            {
                lines.push(format!("The policy needs {variable}, so add that to each `env`."));
            }
            lines.push(format!("Start {client} anew."));
        }
        writeln!(self.description, "In {shown}:")?;
        lines.iter().try_for_each(|line| writeln!(self.description, "  {}", Printable(line)))?;

        if file.document.is_changed() {
            let (earlier, mut before) =
                (self.receipts.files.remove(&real_path), ServerFile { client, document: old });
            if earlier.is_some() {
                undo::undo(&mut before, earlier.as_ref())?;
            }
            let mut receipt = earlier.unwrap_or_default();
            receipt.before = before.document.text().unwrap_or_default().into();
            receipt.after = file.document.text().unwrap_or_default().into();
            receipt.entries.retain(|old| entries.iter().all(|new| new.keys != old.keys));
            receipt.entries.append(&mut entries);
            self.receipts.files.insert(real_path, receipt);
        }
        self.documents.push(file.document);
        Ok(())
    }
}

/// Gives the end of a sentence about the server.
fn cover(
    document: &mut Document,
    server: &Server,
    launch: &Launch<'_>,
    receipts: &mut Vec<EntryReceipt>,
) -> anyhow::Result<String> {
    let keys = server.keys();
    if server.is_behind_proxy() {
        if server.entry["args"][0] != "proxy" || !server.has_lost_its_program() {
            return Ok("is behind the proxy already.".into());
        }
        document.set(&[&keys[..], &["command"]].concat(), launch.program.into())?;
        return Ok(format!("is behind the proxy, which is now at {}.", launch.program));
    }
    let Wrapped { rewrite, login } = match wrap(server, launch) {
        Ok(wrapped) => wrapped,
        Err(why) => return Ok(format!("is LEFT ALONE: {why}.")),
    };
    let (before, after) = (server.entry.clone(), rewrite.entry.clone().into());
    rewrite.apply(document, &keys)?;
    receipts.push(EntryReceipt { keys: server.keys.clone(), before, after });
    Ok(match login {
        None => "goes behind the proxy.".into(),
        Some(words) => format!(
            "goes behind the proxy, which cannot use the client's login. If it needs one, run: tower-tool login {}",
            shlex::try_join(words.iter().map(String::as_str))?
        ),
    })
}

/// Each file once, with its path behind all links.
fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<(PathBuf, ServerFile)>> {
    let mut files = Vec::<(PathBuf, ServerFile)>::new();
    for path in paths {
        let real =
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        if files.iter().all(|(known, _)| *known != real) {
            // The client is known by the name that the file has for it, which may be a link's.
            files.push((real, ServerFile::read(&path::absolute(path)?)?));
        }
    }
    Ok(files)
}

/// The files that `install --mcp` has changed.
pub fn installed_files(level: Level) -> anyhow::Result<Vec<PathBuf>> {
    Ok(Receipts::read(level)?.files.into_keys().collect())
}
