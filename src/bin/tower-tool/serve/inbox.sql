CREATE TABLE tower_tool_team_withdrawals (
    question TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    withdrawn_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_withdrawals_time ON tower_tool_team_withdrawals (withdrawn_at);
