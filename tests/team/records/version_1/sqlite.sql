-- The tables of calls in SQLite.
CREATE TABLE tower_tool_team_calls (
    id INTEGER PRIMARY KEY,
    terms TEXT NOT NULL,
    call TEXT NOT NULL
);
CREATE VIRTUAL TABLE tower_tool_team_terms USING fts5 (
    terms, content = tower_tool_team_calls, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0
);
CREATE TRIGGER tower_tool_team_call_added AFTER INSERT ON tower_tool_team_calls BEGIN
    INSERT INTO tower_tool_team_terms (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER tower_tool_team_call_deleted AFTER DELETE ON tower_tool_team_calls BEGIN
    INSERT INTO tower_tool_team_terms (tower_tool_team_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
CREATE TABLE tower_tool_team_open_calls (
    user_id TEXT NOT NULL,
    call_key TEXT NOT NULL,
    first_id BIGINT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (user_id, call_key)
);
CREATE INDEX tower_tool_team_open_calls_by_time ON tower_tool_team_open_calls (first_id);
