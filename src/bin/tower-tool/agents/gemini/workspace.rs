//! The folders that a flag, a setting or `/directory add` has added to Gemini CLI's workspace. Only its
//! transcript names them.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::{Map, Value};
use tower_tool_text::json::field;

use crate::agents::session::{Rows, texts};

/// Begins their list in the first message of a session.
const HEADING: &str = "- **Workspace Directories:**";

/// Whether the call looks for its files in all of them.
pub fn is_searched(tool: &str, input: &Map<String, Value>, cwd: &Path) -> bool {
    let text = |name: &str| input.get(name).and_then(Value::as_str).unwrap_or_default();
    match tool {
        "read_many_files" => true,
        "grep_search" | "search_file_content" | "glob" => text("dir_path").is_empty(),
        "replace" => !cwd.join(text("file_path")).exists(),
        _ => false,
    }
}

pub fn folders(transcript: &Path) -> IndexSet<PathBuf> {
    let mut folders = IndexSet::new();
    for row in Rows::open(transcript, 0) {
        if row.contains(HEADING) {
            let context = texts(field(&row, "content").unwrap_or_default()).next();
            let context = context.filter(|text| text.starts_with("<session_context>"));
            let context = context.unwrap_or_default();
            let list = context.lines().skip_while(|line| *line != HEADING).skip(1);
            folders.extend(list.map_while(|line| line.strip_prefix("  - ")).map(PathBuf::from));
        } else if row.contains(r#""directories""#) {
            let list = field(field(&row, "$set").unwrap_or(&row), "directories");
            let list = serde_json::from_str::<Vec<PathBuf>>(list.unwrap_or_default());
            folders.extend(list.unwrap_or_default());
        }
    }
    folders
}
