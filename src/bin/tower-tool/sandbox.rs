//! What `run` and `proxy` add to the sandbox of `[sandbox]`.

use std::fs::DirBuilder;
use std::path::Path;

use tower_tool::config::Levels;
use tower_tool::layer::SandboxLayer;

/// How many refused hosts the model is told of at once.
pub const MAX_NOTES: usize = 10;

/// Also hides the journal that a flag names, with its rotated files.
pub fn hiding(sandbox: SandboxLayer, journal: Option<&Path>) -> SandboxLayer {
    let Some(journal) = journal else { return sandbox };
    let rotated = (1..).map(|number: u32| journal.with_added_extension(number.to_string()));
    rotated.take_while(|file| file.exists()).fold(sandbox.hide(journal), SandboxLayer::hide)
}

/// Only what exists can be hidden, and a login may be stored there while the command runs.
pub fn create_state_folder() {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // If this process cannot make it, nor can one that would store something.
    let _ = Levels::of("/").state_folder().map(|folder| builder.recursive(true).create(folder));
}
