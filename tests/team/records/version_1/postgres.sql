-- The tables of calls in PostgreSQL.
CREATE TABLE tower_tool_team_calls (
    id BIGINT PRIMARY KEY,
    terms INTEGER[] NOT NULL,
    call TEXT NOT NULL
);
CREATE INDEX tower_tool_team_terms ON tower_tool_team_calls USING gin (terms) WITH (gin_pending_list_limit = 1024);
ALTER TABLE tower_tool_team_calls ALTER terms SET STATISTICS 0;
CREATE TABLE tower_tool_team_open_calls (
    user_id TEXT NOT NULL,
    call_key TEXT NOT NULL,
    first_id BIGINT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (user_id, call_key)
);
CREATE INDEX tower_tool_team_open_calls_by_time ON tower_tool_team_open_calls (first_id);
