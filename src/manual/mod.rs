//! The pages that have Rust blocks, so that those run as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    approvals: "docs/approvals.md",
    architecture: "docs/architecture.md",
    backend: "docs/guides/backend.md",
    configuration: "docs/configuration.md",
    events: "docs/events.md",
    flow: "docs/flow.md",
    hooks: "docs/hooks.md",
    idempotency: "docs/idempotency.md",
    journal: "docs/journal.md",
    layers: "docs/layers.md",
    layers_and_policies: "docs/guides/layers-and-policies.md",
    log: "docs/log.md",
    mcp: "docs/mcp.md",
    packs: "docs/packs.md",
    permissions: "docs/permissions.md",
    redaction: "docs/redaction.md",
    rust_agent: "docs/guides/rust-agent.md",
    sandbox: "docs/sandbox.md",
    shell: "docs/shell.md",
    store: "docs/store.md",
    wire: "docs/wire.md",
}
