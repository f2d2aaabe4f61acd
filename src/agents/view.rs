use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

type Translate = Arc<dyn Fn(&mut Map<String, Value>) + Send + Sync>;
type Split = Arc<dyn Fn(&Map<String, Value>) -> Result<Vec<Part>, String> + Send + Sync>;

/// A tool's name, and its arguments.
pub(super) type Part = (&'static str, Map<String, Value>);

/// How [scripts](super::Script) see a call, for a host whose tools are not Claude Code's. Attach it
/// with [`ToolCall::with_extension`](crate::ToolCall::with_extension).
///
/// [`Script::tools`](super::Script::tools) also matches such a call by its
/// [`Aliases`](crate::policy::rules::Aliases).
///
/// ```
/// use tower_tool::agents::{Script, ScriptLayer, ScriptView};
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let no_bash = Script::pre_tool_use(r#"if grep -q '"tool_name":"Bash"'; then exit 2; fi"#);
/// let runtime = Runtime::builder()
///     .layer(ScriptLayer::new([no_bash]))
///     .tool(Tool::new("shell", MockTool::new()))
///     .start()
///     .await?;
///
/// let call = || ToolCall::from_json("shell", r#"{"command": "ls"}"#);
/// assert!(runtime.execute(call()).await.is_ok());
/// assert!(runtime.execute(call().with_extension(ScriptView::new("Bash"))).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ScriptView {
    /// The event's `tool_name`.
    pub tool_name: String,
    /// The event's `cwd`, which is otherwise the script's folder.
    pub cwd: Option<PathBuf>,
    /// The event's `transcript_path`, which is otherwise empty.
    pub transcript_path: Option<String>,
    /// The event's `permission_mode`, which is otherwise `default`.
    pub permission_mode: Option<String>,
    /// Whether `PostToolUse` scripts also get the error of a tool that started.
    pub shows_failure: bool,
    to_script: Option<Translate>,
    from_script: Option<Translate>,
    pub(super) split: Option<(&'static [&'static str], Split)>,
}

impl ScriptView {
    /// Shows the call as one of `tool_name`, with its own arguments.
    pub fn new(tool_name: impl Into<String>) -> Self {
        Self {
            tool_name: tool_name.into(),
            cwd: None,
            transcript_path: None,
            permission_mode: None,
            shows_failure: false,
            to_script: None,
            from_script: None,
            split: None,
        }
    }

    /// `to_script` changes a copy of the call's arguments into the event's `tool_input`.
    /// `from_script` changes a script's `updatedInput` back.
    #[must_use]
    pub fn map_arguments(
        mut self,
        to_script: impl Fn(&mut Map<String, Value>) + Send + Sync + 'static,
        from_script: impl Fn(&mut Map<String, Value>) + Send + Sync + 'static,
    ) -> Self {
        self.to_script = Some(Arc::new(to_script));
        self.from_script = Some(Arc::new(from_script));
        self
    }

    /// Also shows a call on several files as one call for each, of one of `tools`.
    ///
    /// `split` takes the event's `tool_input`. It gives each file's tool, and the arguments to add,
    /// such as `file_path`. Its error says why the files cannot be listed, and fails the script.
    #[must_use]
    pub fn split_by_file(
        mut self,
        tools: &'static [&'static str],
        split: impl Fn(&Map<String, Value>) -> Result<Vec<(&'static str, Map<String, Value>)>, String>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.split = Some((tools, Arc::new(split)));
        self
    }

    pub(super) fn input_for_script<'a>(&self, input: &'a Value) -> Cow<'a, Value> {
        let (Some(translate), Value::Object(arguments)) = (&self.to_script, input) else {
            return Cow::Borrowed(input);
        };
        let mut arguments = arguments.clone();
        translate(&mut arguments);
        Cow::Owned(arguments.into())
    }

    pub(super) fn input_from_script(&self, mut input: Value) -> Value {
        if let (Some(translate), Value::Object(arguments)) = (&self.from_script, &mut input) {
            translate(arguments);
        }
        input
    }
}

opaque_debug!(ScriptView);
