-- The server's tables with schema version 1, as far as both databases share them.
CREATE TABLE tower_tool_team_schema (version BIGINT PRIMARY KEY);
INSERT INTO tower_tool_team_schema VALUES (1);
CREATE TABLE tower_tool_team_sessions (
    hash TEXT PRIMARY KEY,
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    user_groups TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_sessions_by_expiry ON tower_tool_team_sessions (expires_at);
CREATE TABLE tower_tool_team_tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    user_id TEXT NOT NULL,
    maker TEXT,
    user_groups TEXT NOT NULL DEFAULT '[]',
    machine TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at BIGINT
);
CREATE INDEX tower_tool_team_tokens_by_person ON tower_tool_team_tokens (COALESCE(maker, user_id));
CREATE TABLE tower_tool_team_devices (
    hash TEXT PRIMARY KEY,
    code_hash TEXT NOT NULL UNIQUE,
    machine TEXT NOT NULL,
    user_id TEXT,
    user_groups TEXT,
    answer TEXT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_devices_by_expiry ON tower_tool_team_devices (expires_at);
CREATE TABLE tower_tool_team_guesses (
    user_id TEXT PRIMARY KEY,
    misses BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE tower_tool_team_withdrawals (
    question TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    withdrawn_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_withdrawals_time ON tower_tool_team_withdrawals (withdrawn_at);
CREATE TABLE tower_tool_team_webhook (
    due_at BIGINT NOT NULL,
    spent_until BIGINT NOT NULL,
    failures BIGINT NOT NULL
);
CREATE TABLE tower_tool_team_announced (
    question TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_announced_expiry ON tower_tool_team_announced (expires_at);
CREATE TABLE tower_tool_team_machines (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    chain TEXT NOT NULL,
    head TEXT NOT NULL,
    head_number BIGINT NOT NULL,
    token_id TEXT NOT NULL,
    name TEXT NOT NULL,
    host TEXT NOT NULL DEFAULT '',
    version TEXT NOT NULL DEFAULT '',
    policy TEXT NOT NULL DEFAULT '',
    journals TEXT NOT NULL DEFAULT '[]',
    last_contact BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_machines_chain ON tower_tool_team_machines (user_id, chain);
CREATE TABLE tower_tool_team_batches (
    machine_id TEXT NOT NULL,
    first_number BIGINT NOT NULL,
    last_number BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    hashes TEXT NOT NULL,
    lines BYTEA NOT NULL,
    PRIMARY KEY (machine_id, last_number)
);
CREATE INDEX tower_tool_team_batches_age ON tower_tool_team_batches (received_at);
CREATE TABLE tower_tool_team_findings (
    machine_id TEXT NOT NULL,
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    found_at BIGINT NOT NULL,
    PRIMARY KEY (machine_id, subject)
);
CREATE INDEX tower_tool_team_findings_age ON tower_tool_team_findings (found_at);
