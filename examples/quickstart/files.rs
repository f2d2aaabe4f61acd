//! Tools that read and write real files, from the current folder.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::fs;
use tower_tool::{Tool, ToolCall, ToolOutput, ToolResult};

pub fn tools() -> [Tool; 2] {
    [Tool::typed("read_file", read).read_only(), Tool::typed("write_file", write).idempotent()]
}

/// Reads a text file.
#[derive(Deserialize, JsonSchema)]
struct Read {
    path: PathBuf,
}

async fn read(args: Read, _: ToolCall) -> ToolResult {
    Ok(ToolOutput::text(fs::read_to_string(args.path).await?))
}

/// Creates or replaces a text file, and the folders above it.
#[derive(Deserialize, JsonSchema)]
struct Write {
    path: PathBuf,
    content: String,
}

async fn write(args: Write, _: ToolCall) -> ToolResult {
    if let Some(folder) = args.path.parent() {
        fs::create_dir_all(folder).await?;
    }
    fs::write(&args.path, &args.content).await?;
    Ok(ToolOutput::text(format!("Wrote {} bytes to {}.", args.content.len(), args.path.display())))
}
