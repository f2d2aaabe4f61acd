-- A revoked token's row is deleted. `maker` is set for a CI token alone. `user_groups` is a JSON
-- list of the groups that its person had when it was made.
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

-- Machines that wait for a person. `answer` is 'confirm' or 'decline', by `user_id`.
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

-- How many wrong codes a person has entered lately, at any replica.
CREATE TABLE tower_tool_team_guesses (
    user_id TEXT PRIMARY KEY,
    misses BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
