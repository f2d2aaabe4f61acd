//! Which parts of a server's message the protocol needs intact.
//!
//! Whatever is not listed here is data, and loses every secret. A listed key counts only in the
//! protocol's own objects, so a `taskId` inside a log entry is data too.

use crate::redact::{Labels, Place, Treatment};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Message,
    /// A response whose texts and structured content the stack has redacted.
    CallResponse,
    CallResult,
    CallContent,
    CallBlock,
    /// What the stack has redacted already.
    Redacted,
    /// An object that the protocol defines, or a list of them.
    Protocol,
    /// An error, whose `data` is only partly the protocol's.
    Error,
    ErrorData,
    /// Objects of the protocol, under keys that the server chooses and the client sends back.
    Requests,
    Meta,
    /// A JSON Schema, or the tree of capabilities. Its keys and numbers have a meaning.
    Schema,
    /// Schemas, under the names of arguments or definitions.
    Schemas,
    /// What the client sends back, or must recognise: a tool's name, an address, a tag or a count.
    Name,
    /// An id, a cursor, a token, opaque state or base64. It looks like a secret, and shows none.
    Opaque,
    Data,
}

impl Place for Part {
    fn treatment(self) -> Treatment {
        match self {
            Self::Redacted => Treatment::Skip,
            Self::Opaque => Treatment::Keep,
            Self::Name | Self::Schema => Treatment::Name,
            _ => Treatment::Data,
        }
    }

    fn field(self, key: &str, object: &Labels<'_>) -> (Treatment, Self) {
        match self {
            Self::Requests => (Treatment::Name, Self::Protocol),
            Self::Schemas => (Treatment::Name, Self::Schema),
            Self::Schema => (Treatment::Name, in_schema(key)),
            _ => match self.known_field(key, object) {
                Some(part) => (Treatment::Keep, part),
                None => (Treatment::Data, Self::Data),
            },
        }
    }

    fn item(self) -> Self {
        match self {
            Self::CallContent => Self::CallBlock,
            Self::CallResult | Self::CallBlock => Self::Protocol,
            other => other,
        }
    }
}

impl Part {
    fn known_field(self, key: &str, object: &Labels<'_>) -> Option<Self> {
        let is_text = || object.get("type").is_some_and(|kind| kind == "text");
        Some(match (self, key) {
            (Self::CallResponse, "result") => Self::CallResult,
            (Self::Message | Self::CallResponse, "id" | "jsonrpc") => Self::Opaque,
            (Self::Message | Self::CallResponse, "method" | "params" | "result" | "error") => {
                in_protocol(key, object)?
            }
            (Self::CallResult, "structuredContent") => Self::Redacted,
            (Self::CallResult, "content") => Self::CallContent,
            (Self::CallBlock, "text") if is_text() => Self::Redacted,
            (Self::Error, "data") => Self::ErrorData,
            (Self::ErrorData, "elicitations") => Self::Protocol,
            (Self::ErrorData, "supported" | "requested") => Self::Name,
            (Self::ErrorData, "requiredCapabilities") => Self::Schema,
            (Self::Meta, "progressToken" | "io.modelcontextprotocol/subscriptionId") => {
                Self::Opaque
            }
            (Self::Meta, "io.modelcontextprotocol/related-task") => Self::Protocol,
            (Self::Meta, "io.modelcontextprotocol/serverInfo") => Self::Protocol,
            (
                Self::CallResult
                | Self::CallContent
                | Self::CallBlock
                | Self::Protocol
                | Self::Error,
                _,
            ) => in_protocol(key, object)?,
            _ => return None,
        })
    }
}

fn in_protocol(key: &str, object: &Labels<'_>) -> Option<Part> {
    let is =
        |label: &str, words: &[&str]| object.get(label).is_some_and(|word| words.contains(&&*word));
    Some(match key {
        "nextCursor" | "cursor" | "progressToken" | "requestId" | "requestState" | "taskId"
        | "elicitationId" | "toolUseId" => Part::Opaque,
        "id" if is("type", &["tool_use"]) => Part::Opaque,
        "data" if is("type", &["image", "audio"]) => Part::Opaque,
        "blob" if object.get("uri").is_some() => Part::Opaque,
        // The person opens it to log in, and it carries the state of that login.
        "url" if is("mode", &["url"]) => Part::Opaque,

        "method"
        | "name"
        | "uri"
        | "uriTemplate"
        | "src"
        | "mimeType"
        | "type"
        | "role"
        | "audience"
        | "level"
        | "status"
        | "mode"
        | "resultType"
        | "cacheScope"
        | "theme"
        | "sizes"
        | "includeContext"
        | "taskSupport"
        | "protocolVersion"
        | "supportedVersions"
        | "resourceSubscriptions"
        | "createdAt"
        | "lastUpdatedAt"
        | "lastModified"
        | "code"
        | "progress"
        | "total"
        | "size"
        | "priority"
        | "ttl"
        | "ttlMs"
        | "pollInterval"
        | "pollIntervalMs"
        | "maxTokens"
        | "temperature"
        | "costPriority"
        | "speedPriority"
        | "intelligencePriority"
        | "isError"
        | "required"
        | "hasMore" => Part::Name,

        "params" | "result" | "content" | "contents" | "resource" | "messages" | "tools"
        | "prompts" | "arguments" | "resources" | "resourceTemplates" | "task" | "tasks"
        | "annotations" | "icons" | "execution" | "serverInfo" | "completion" | "notifications"
        | "modelPreferences" | "hints" | "toolChoice" => Part::Protocol,

        "text" | "message" | "statusMessage" | "title" | "description" | "instructions"
        | "systemPrompt" | "version" | "values" | "data" | "input" | "structuredContent" => {
            Part::Data
        }

        "error" => Part::Error,
        "inputRequests" => Part::Requests,
        "_meta" => Part::Meta,
        "inputSchema" | "outputSchema" | "requestedSchema" | "capabilities" => Part::Schema,
        _ => return None,
    })
}

fn in_schema(key: &str) -> Part {
    match key {
        "properties" | "patternProperties" | "$defs" | "definitions" => Part::Schemas,
        "description" | "title" | "default" | "examples" | "$comment" => Part::Data,
        _ => Part::Schema,
    }
}
