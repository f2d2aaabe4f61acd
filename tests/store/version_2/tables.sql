-- The tables of a store with schema version 2, in SQL that both databases read.
CREATE TABLE tower_tool_schema (version BIGINT PRIMARY KEY);
CREATE TABLE tower_tool_approvals (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    is_current BIGINT,
    state TEXT NOT NULL,
    asked_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    answered_at BIGINT,
    claim TEXT,
    outcome TEXT,
    labels TEXT NOT NULL,
    answer TEXT,
    question TEXT NOT NULL, claimant TEXT, claimant_key TEXT,
    UNIQUE (fingerprint, is_current)
);
CREATE INDEX tower_tool_approvals_asked ON tower_tool_approvals (asked_at, id);
CREATE INDEX tower_tool_approvals_pending ON tower_tool_approvals (asked_at, id)
    WHERE state = 'pending';
CREATE INDEX tower_tool_approvals_expiry ON tower_tool_approvals (expires_at);
CREATE TABLE tower_tool_budgets (
    account TEXT PRIMARY KEY,
    spent BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_budgets_expiry ON tower_tool_budgets (expires_at);
CREATE TABLE tower_tool_charges (
    account TEXT NOT NULL REFERENCES tower_tool_budgets ON DELETE CASCADE,
    id BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE INDEX tower_tool_charges_expiry ON tower_tool_charges (account, expires_at);
CREATE TABLE tower_tool_states (
    id TEXT PRIMARY KEY,
    value TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_states_expiry ON tower_tool_states (expires_at);
CREATE INDEX tower_tool_approvals_open ON tower_tool_approvals (expires_at)
    WHERE state IN ('pending', 'approved');
CREATE INDEX tower_tool_approvals_answered ON tower_tool_approvals (answered_at, id)
    WHERE answered_at IS NOT NULL;
CREATE TABLE tower_tool_waiters (
    conversation TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    approval TEXT NOT NULL REFERENCES tower_tool_approvals ON DELETE CASCADE,
    session TEXT NOT NULL,
    is_scoped BIGINT NOT NULL,
    due_at BIGINT,
    busy_until BIGINT NOT NULL,
    holder TEXT,
    awaited_key TEXT,
    PRIMARY KEY (conversation, fingerprint)
);
CREATE INDEX tower_tool_waiters_approval ON tower_tool_waiters (approval);
CREATE INDEX tower_tool_waiters_due ON tower_tool_waiters (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tower_tool_waiters_key ON tower_tool_waiters (awaited_key)
    WHERE awaited_key IS NOT NULL;
CREATE TABLE tower_tool_leases (
    conversation TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    held_until BIGINT NOT NULL
);
CREATE TABLE tower_tool_journal (
    id BIGINT PRIMARY KEY,
    scope BIGINT NOT NULL,
    write_id BIGINT,
    expires_at BIGINT NOT NULL,
    line TEXT NOT NULL
);
CREATE UNIQUE INDEX tower_tool_journal_write ON tower_tool_journal (write_id)
    WHERE write_id IS NOT NULL;
CREATE INDEX tower_tool_journal_expiry ON tower_tool_journal (expires_at);
CREATE TABLE tower_tool_journal_head (id BIGINT PRIMARY KEY, last_id BIGINT NOT NULL);
CREATE TABLE tower_tool_journal_chains (
    scope BIGINT NOT NULL,
    kept_for BIGINT NOT NULL,
    link TEXT NOT NULL,
    whole_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (scope, kept_for)
);
CREATE INDEX tower_tool_journal_chains_expiry ON tower_tool_journal_chains (expires_at);
CREATE TABLE tower_tool_journal_labels (
    label BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    minute BIGINT NOT NULL,
    offsets TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (label, first_id)
);
CREATE INDEX tower_tool_journal_labels_expiry ON tower_tool_journal_labels (expires_at);
CREATE TABLE tower_tool_journal_minutes (
    scope BIGINT NOT NULL,
    minute BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    kept_for BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (scope, minute)
);
CREATE INDEX tower_tool_journal_minutes_expiry ON tower_tool_journal_minutes (expires_at);
CREATE TABLE tower_tool_keys (
    id TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    state TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    claim TEXT NOT NULL,
    labels TEXT NOT NULL,
    lifetime BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    expires_at BIGINT,
    started_at BIGINT,
    summary TEXT,
    result TEXT
);
CREATE INDEX tower_tool_keys_expiry ON tower_tool_keys (expires_at);
CREATE INDEX tower_tool_approvals_claim ON tower_tool_approvals (claim) WHERE claim IS NOT NULL;
INSERT INTO tower_tool_schema VALUES (1), (2);
