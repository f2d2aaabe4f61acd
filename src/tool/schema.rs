//! Input schemas: declared or derived, and checked.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{SetupError, Tool, tool_fn};
use crate::call::ToolCall;
use crate::call::error::{ErrorKind, ToolError, ToolResult};
use crate::redact::Detail;
use crate::util::text::quoted;

pub(super) type TypeCheck = fn(&ToolCall) -> Result<(), ToolError>;

impl Tool {
    /// A tool from an async function over a typed argument, whose schema is derived. The type's doc
    /// comment becomes the description.
    ///
    /// ```
    /// use tower_tool::{Tool, ToolCall, ToolOutput, ToolResult};
    ///
    /// /// Reads a text file.
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Read { path: String }
    ///
    /// async fn read(args: Read, _: ToolCall) -> ToolResult {
    ///     Ok(ToolOutput::text(tokio::fs::read_to_string(args.path).await?))
    /// }
    ///
    /// let tool = Tool::typed("read_file", read).read_only();
    /// assert_eq!(tool.spec().description(), "Reads a text file.");
    /// ```
    pub fn typed<Args, F, Fut>(name: impl Into<String>, f: F) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send + 'static,
        F: FnOnce(Args, ToolCall) -> Fut + Clone + Send + Sync + 'static,
        // The compiler quotes these two lines in its errors.
        Fut: Future<Output = ToolResult>, // end with a `ToolResult`, as in `Ok(ToolOutput::text(..))`
        Fut: Send + 'static, // use `async move`, and drop locks and `Rc`s before each `.await`
    {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            // Models follow a flat schema better, and not every provider takes `$ref` or `$schema`.
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        let description = schema.remove("description");
        let service = tool_fn(|call: ToolCall| async move { f(parse(&call)?, call).await });
        Self { fits_type: Some(|call| parse::<Args>(call).map(drop)), ..Self::new(name, service) }
            .description(description.as_ref().and_then(Value::as_str).unwrap_or_default())
            .input_schema(schema.to_value())
    }

    /// Sets the JSON Schema that the input must fit. A `$ref` may point only into the schema itself.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.spec.edit().input_schema = Some(schema);
        self
    }
}

fn parse<Args: DeserializeOwned>(call: &ToolCall) -> Result<Args, ToolError> {
    serde_path_to_error::deserialize(call.input()).map_err(|error| {
        // Serde quotes the value, which may be large or secret.
        let problem =
            call.redactor().with_detail(Detail::Summary).view_text(&error.inner().to_string());
        let field = error.path().to_string();
        invalid(call, [describe(field.trim_start_matches('.'), &problem)])
    })
}

/// A compiled input schema.
pub(super) struct Validator(boon::Schemas, boon::SchemaIndex);

impl Validator {
    /// Enough to fix a call in one go, and a bound on the message.
    const PROBLEMS_SHOWN: usize = 5;

    pub(super) fn compile(tool: &str, schema: &Value) -> Result<Self, SetupError> {
        const ADDRESS: &str = "tool:///input";
        let bad = |reason: String| SetupError::InvalidSchema { tool: tool.to_owned(), reason };
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        // Without this, a `$ref` could read a file.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        let root = compiler
            .add_resource(ADDRESS, schema.clone())
            .and_then(|()| compiler.compile(ADDRESS, &mut schemas))
            .map_err(|error| bad(format!("{error:#}")))?;
        match schema.get("type").and_then(Value::as_str) {
            Some("object") | None if schema.is_object() => Ok(Self(schemas, root)),
            _ => {
                Err(bad("a tool's input is an object, but the schema does not describe one".into()))
            }
        }
    }

    pub(super) fn check(&self, call: &ToolCall) -> Result<(), ToolError> {
        let Err(error) = self.0.validate(call.input(), self.1) else { return Ok(()) };
        let short = call.redactor().with_detail(Detail::Summary);
        let problems = error.causes.iter().take(Self::PROBLEMS_SHOWN).map(|error| {
            let field = error.instance_location.to_string();
            let field = field.trim_start_matches('/').replace('/', ".");
            describe(&field, &short.view_text(&error.kind.to_string()))
        });
        Err(invalid(call, problems))
    }
}

fn describe(field: &str, problem: &str) -> String {
    if field.is_empty() {
        problem.to_owned()
    } else {
        format!("field {}: {problem}", quoted(field))
    }
}

fn invalid(call: &ToolCall, problems: impl IntoIterator<Item = String>) -> ToolError {
    let problems: Vec<_> = problems.into_iter().collect();
    ToolError::new(
        ErrorKind::InvalidInput,
        format!("Invalid arguments for {}: {}.", quoted(call.name()), problems.join("; ")),
    )
}
