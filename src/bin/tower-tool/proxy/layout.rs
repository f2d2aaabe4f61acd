//! Which parts of a server's message the protocol needs intact.
//!
//! Whatever is not listed here is data, and loses every secret. A listed key counts only in the
//! protocol's own objects, so a `taskId` inside a log entry is data too.

use tower_tool_redact::{Labels, Place, Treatment};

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
    /// A content block, an object that the protocol defines in one, or a list of either.
    Content,
    /// Any other object that the protocol defines, or a list of them.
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
            Self::CallResult | Self::CallBlock => Self::Content,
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
            (Self::CallResult, "_meta" | "isError" | "resultType" | "contents") => {
                in_protocol(key, object)?
            }
            (Self::CallBlock, "text") if is_text() => Self::Redacted,
            (Self::Error, "code" | "message") => in_protocol(key, object)?,
            (Self::Error, "data") => Self::ErrorData,
            (Self::ErrorData, "elicitations") => Self::Protocol,
            (Self::ErrorData, "supported" | "requested") => Self::Name,
            (Self::ErrorData, "requiredCapabilities") => Self::Schema,
            (Self::Meta, "progressToken" | "io.modelcontextprotocol/subscriptionId") => {
                Self::Opaque
            }
            (Self::Meta, "io.modelcontextprotocol/related-task") => Self::Protocol,
            (Self::Meta, "io.modelcontextprotocol/serverInfo") => Self::Protocol,
            (Self::CallContent | Self::CallBlock | Self::Content, _) => in_content(key, object)?,
            (Self::Protocol, _) => in_protocol(key, object)?,
            _ => return None,
        })
    }
}

fn in_content(key: &str, object: &Labels<'_>) -> Option<Part> {
    let is_type = |words: &[&str]| object.get("type").is_some_and(|word| words.contains(&&*word));
    Some(match key {
        "id" if is_type(&["tool_use"]) => Part::Opaque,
        "toolUseId" if is_type(&["tool_result"]) => Part::Opaque,
        "data" if is_type(&["image", "audio"]) => Part::Opaque,
        "blob" if object.get("uri").is_some() => Part::Opaque,
        "type" | "name" | "uri" | "src" | "mimeType" | "size" | "sizes" | "theme" | "audience"
        | "priority" | "lastModified" | "isError" => Part::Name,
        "content" | "contents" | "resource" | "annotations" | "icons" => Part::Content,
        "text" | "title" | "description" | "data" | "input" | "structuredContent" => Part::Data,
        "_meta" => Part::Meta,
        _ => return None,
    })
}

fn in_protocol(key: &str, object: &Labels<'_>) -> Option<Part> {
    Some(match key {
        "nextCursor" | "cursor" | "progressToken" | "requestId" | "requestState" | "taskId"
        | "elicitationId" => Part::Opaque,
        // The person opens it to log in, and it carries the state of that login.
        "url" if object.get("mode").is_some_and(|mode| mode == "url") => Part::Opaque,

        "method"
        | "uriTemplate"
        | "role"
        | "level"
        | "status"
        | "mode"
        | "resultType"
        | "cacheScope"
        | "includeContext"
        | "taskSupport"
        | "protocolVersion"
        | "supportedVersions"
        | "resourceSubscriptions"
        | "createdAt"
        | "lastUpdatedAt"
        | "code"
        | "progress"
        | "total"
        | "ttl"
        | "ttlMs"
        | "pollInterval"
        | "pollIntervalMs"
        | "maxTokens"
        | "temperature"
        | "costPriority"
        | "speedPriority"
        | "intelligencePriority"
        | "required"
        | "digest"
        | "hasMore" => Part::Name,

        "params" | "result" | "messages" | "tools" | "prompts" | "arguments" | "resources"
        | "resourceTemplates" | "task" | "tasks" | "execution" | "serverInfo" | "completion"
        | "notifications" | "modelPreferences" | "hints" | "toolChoice" | "skill" | "skills" => {
            Part::Protocol
        }

        "message" | "statusMessage" | "instructions" | "systemPrompt" | "version" | "values" => {
            Part::Data
        }

        "error" => Part::Error,
        "inputRequests" => Part::Requests,
        "inputSchema" | "outputSchema" | "requestedSchema" | "capabilities" => Part::Schema,
        _ => return in_content(key, object),
    })
}

fn in_schema(key: &str) -> Part {
    match key {
        "properties" | "patternProperties" | "$defs" | "definitions" => Part::Schemas,
        "description" | "title" | "default" | "examples" | "$comment" => Part::Data,
        _ => Part::Schema,
    }
}
