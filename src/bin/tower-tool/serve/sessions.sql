-- A browser in which somebody has logged in.
CREATE TABLE tower_tool_team_sessions (
    -- SHA-256 of the cookie.
    hash TEXT PRIMARY KEY,
    -- The login that vouched for the user. A server with another login does not take the session.
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    -- A JSON array.
    user_groups TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_sessions_by_expiry ON tower_tool_team_sessions (expires_at);
