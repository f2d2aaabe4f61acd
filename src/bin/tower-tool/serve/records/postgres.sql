-- `id` begins with the call's time, and `call` is JSON.
CREATE TABLE tower_tool_team_calls (
    id BIGINT PRIMARY KEY,
    terms INTEGER[] NOT NULL,
    call TEXT NOT NULL
);
-- Each search reads all that waits to be merged into the index, so that is kept to 1 MB.
CREATE INDEX tower_tool_team_terms ON tower_tool_team_calls USING gin (terms) WITH (gin_pending_list_limit = 1024);
-- A search forces its plan, so statistics of the terms would only make planning slow.
ALTER TABLE tower_tool_team_calls ALTER terms SET STATISTICS 0;

-- The lines of the calls that may get more. `first_id` is that of the first row that they made.
CREATE TABLE tower_tool_team_open_calls (
    user_id TEXT NOT NULL,
    call_key TEXT NOT NULL,
    first_id BIGINT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (user_id, call_key)
);
CREATE INDEX tower_tool_team_open_calls_by_time ON tower_tool_team_open_calls (first_id);
