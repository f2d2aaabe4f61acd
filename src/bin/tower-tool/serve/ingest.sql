-- One row for each outbox that a user has sent. An outbox that forks, as on a cloned disk, gets a row for each branch.
CREATE TABLE tower_tool_team_machines (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    chain TEXT NOT NULL,
    -- The link of the last line, and its number.
    head TEXT NOT NULL,
    head_number BIGINT NOT NULL,
    token_id TEXT NOT NULL,
    name TEXT NOT NULL,
    host TEXT NOT NULL DEFAULT '',
    version TEXT NOT NULL DEFAULT '',
    policy TEXT NOT NULL DEFAULT '',
    -- JSON: the heads of the journals that the lines were copied from.
    journals TEXT NOT NULL DEFAULT '[]',
    -- With no index, since each upload changes it.
    last_contact BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_machines_chain ON tower_tool_team_machines (user_id, chain);

CREATE TABLE tower_tool_team_batches (
    machine_id TEXT NOT NULL,
    first_number BIGINT NOT NULL,
    last_number BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    -- The first 16 digits of each line's hash.
    hashes TEXT NOT NULL,
    -- The lines as they came, in gzip.
    lines BYTEA NOT NULL,
    PRIMARY KEY (machine_id, last_number)
);
CREATE INDEX tower_tool_team_batches_age ON tower_tool_team_batches (received_at);

-- Gaps, forks and rewrites.
CREATE TABLE tower_tool_team_findings (
    machine_id TEXT NOT NULL,
    -- A digest of what it is about, so that each is kept once.
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    found_at BIGINT NOT NULL,
    PRIMARY KEY (machine_id, subject)
);
CREATE INDEX tower_tool_team_findings_age ON tower_tool_team_findings (found_at);
