//! Scripts that were written for Claude Code's hooks, as a layer.

mod by_file;
mod layer;
mod process;
mod protocol;
mod relay;
mod script;
mod view;

pub use self::layer::ScriptLayer;
pub use self::relay::AdmittedAs;
pub use self::script::Script;
pub use self::view::ScriptView;
