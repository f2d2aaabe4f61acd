//! The files in which MCP clients list their servers.

use std::path::{self, Path, PathBuf};
use std::{env, fmt};

use serde_json::Value;

use crate::agents::{self, Agent};
use crate::settings::{Document, PROGRAM, on_path};

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Copilot,
    Cursor,
    Gemini,
    VsCode,
    /// Any other that has copied the form of `mcpServers`.
    Other,
}

pub struct ServerFile {
    pub client: Client,
    pub document: Document,
}

#[derive(Clone)]
pub struct Server {
    /// They lead to the entry, and the last is its name.
    pub keys: Vec<String>,
    pub entry: Value,
}

const DESKTOP_FILE: &str = "claude_desktop_config.json";

/// The places of servers in a file. The last two are VS Code's settings and its workspace file.
const TABLES: [&[&str]; 5] = [
    &["mcpServers"],
    &["mcp_servers"],
    &["servers"],
    &["mcp", "servers"],
    &["settings", "mcp", "servers"],
];

const PROJECT_FILES: [&str; 6] = [
    ".mcp.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".github/mcp.json",
    ".vscode/mcp.json",
];

impl ServerFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let document = Document::read_with_trailing_commas(path)?;
        Ok(Self { client: Client::of(&document), document })
    }

    pub fn servers(&self) -> Vec<Server> {
        let projects = self.document.get(&["projects"]).and_then(Value::as_object);
        let projects = projects.into_iter().flat_map(|projects| projects.keys());
        let mut tables: Vec<_> = TABLES.iter().map(|keys| keys.to_vec()).collect();
        tables.extend(projects.map(|folder| vec!["projects", folder, "mcpServers"]));
        let mut servers = Vec::new();
        for table in tables {
            for (name, entry) in
                self.document.get(&table).and_then(Value::as_object).into_iter().flatten()
            {
                let keys = table.iter().map(ToString::to_string).chain([name.clone()]).collect();
                servers.push(Server { keys, entry: entry.clone() });
            }
        }
        servers
    }

    /// The folder of the project whose file this is, and which may share it.
    pub fn project(&self) -> Option<&Path> {
        let path = self.document.path();
        let name = PROJECT_FILES.into_iter().find(|name| path.ends_with(name))?;
        let folder = path.ancestors().nth(Path::new(name).iter().count())?;
        let home = env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        let is_users =
            home == folder.canonicalize().ok() || users_files().iter().any(|own| own == path);
        (!is_users).then_some(folder)
    }
}

impl Server {
    pub fn name(&self) -> &str {
        self.keys.last().map_or("", |name| name)
    }

    pub fn keys(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    /// The one folder for which Claude Code's file has it.
    pub fn project(&self) -> Option<&Path> {
        (self.keys[0] == "projects").then(|| Path::new(&self.keys[1]))
    }

    pub fn is_enabled(&self) -> bool {
        self.entry["enabled"] != false && self.entry["disabled"] != true
    }

    /// Also behind a launcher, as in `uvx tower-tool proxy`.
    pub fn is_behind_proxy(&self) -> bool {
        let args = self.entry["args"].as_array().into_iter().flatten();
        let words: Vec<_> =
            [&self.entry["command"]].into_iter().chain(args).map(Value::as_str).collect();
        words.windows(2).any(|pair| match pair {
            [Some(program), Some("proxy")] => {
                Path::new(program).file_stem().is_some_and(|name| name == PROGRAM)
            }
            _ => false,
        })
    }

    /// The arguments that follow `proxy`.
    fn proxy_args(&self) -> impl Iterator<Item = &str> {
        let args = self.entry["args"].as_array().into_iter().flatten();
        args.filter_map(Value::as_str).skip_while(|word| *word != "proxy")
    }

    /// The value of one of the proxy's own flags, such as `--url`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let own = self.proxy_args().take_while(|word| *word != "--");
        let mut rest = own.skip_while(|word| word.split('=').next() != Some(name));
        rest.next()?.split_once('=').map(|(_, value)| value).or_else(|| rest.next())
    }

    /// The program that the proxy would start for a client in `folder`, if it is not there. What the
    /// client's variables stand for is not known, so a place with one counts as there.
    pub fn missing_program(&self, folder: &Path) -> Option<&str> {
        let program = self.proxy_args().skip_while(|word| *word != "--").nth(1)?;
        let places: Vec<_> = if program.contains(path::is_separator) {
            let moves = [self.entry["cwd"].as_str(), self.flag("--cwd")];
            let moves = PathBuf::from_iter(moves.into_iter().flatten());
            folder.ancestors().map(|start| start.join(&moves)).collect()
        } else {
            let own = self.entry["env"]["PATH"].as_str().map(Into::into);
            env::split_paths(&own.or_else(|| env::var_os("PATH"))?).collect()
        };
        let may_be_there = |file: PathBuf| {
            file.is_file()
                || (cfg!(windows) && file.with_extension("exe").is_file())
                || file.to_string_lossy().contains(['$', '%', '~'])
        };
        (!places.iter().any(|place| may_be_there(place.join(program)))).then_some(program)
    }

    /// Whether its command is a full path with no variable in it, at which there is nothing.
    pub fn has_lost_its_program(&self) -> bool {
        let program = self.entry["command"].as_str().filter(|program| !program.contains('$'));
        program.map(Path::new).is_some_and(|program| program.is_absolute() && !program.exists())
    }
}

impl Client {
    fn of(document: &Document) -> Self {
        let path = document.path();
        let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            _ if document.is_toml() => Self::Codex,
            DESKTOP_FILE => Self::ClaudeDesktop,
            ".mcp.json" | ".claude.json" | "managed-mcp.json" => Self::ClaudeCode,
            "mcp-config.json" => Self::Copilot,
            _ if is_in(".github") => Self::Copilot,
            _ if is_in(".cursor") => Self::Cursor,
            _ if TABLES[2..].iter().any(|keys| document.get(keys).is_some()) => Self::VsCode,
            "settings.json" => Self::Gemini,
            _ => Self::Other,
        }
    }

    /// Whether it is started in a folder of the user's choice.
    pub fn is_for_terminal(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Codex | Self::Copilot | Self::Gemini)
    }

    /// The coding agent that it is, whose hook sees its calls.
    pub fn agent(self) -> Option<Agent> {
        let command = match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
            Self::Copilot => "copilot",
            Self::Cursor => "cursor",
            Self::Gemini => "gemini",
            Self::ClaudeDesktop | Self::VsCode | Self::Other => return None,
        };
        agents::find(command).ok()
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::VsCode => "VS Code",
            _ => self.agent().map_or("the client", |agent| agent.product()),
        })
    }
}

/// Whether this user has VS Code, of which a project's file says nothing.
pub fn has_vs_code() -> bool {
    on_path("code").next().is_some() || applications().is_some_and(|all| all.join("Code").is_dir())
}

/// The files that exist, and that a client would read for work in `folder`.
pub fn files_for(folder: &Path) -> Vec<PathBuf> {
    let mut files = users_files();
    for file in folder.ancestors().flat_map(|folder| PROJECT_FILES.map(|name| folder.join(name))) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    files.retain(|file| file.is_file());
    files
}

fn users_files() -> Vec<PathBuf> {
    let of_agent = |client: Client, name| Some(client.agent()?.home()?.join(name));
    let of_application = |name| Some(applications()?.join(name));
    let claudes = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(env::home_dir);
    let files = [
        claudes.map(|folder| folder.join(".claude.json")),
        of_agent(Client::Codex, "config.toml"),
        of_agent(Client::Copilot, "mcp-config.json"),
        of_agent(Client::Cursor, "mcp.json"),
        of_agent(Client::Gemini, "settings.json"),
        of_application("Claude").map(|folder| folder.join(DESKTOP_FILE)),
        of_application("Code/User/mcp.json"),
    ];
    files.into_iter().flatten().collect()
}

/// Where desktop applications keep their settings.
fn applications() -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        return Some(env::home_dir()?.join("Library/Application Support"));
    }
    let named = env::var_os(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" });
    named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".config")))
}
