-- One row. Whoever moves `due_at` ahead has the turn to send.
CREATE TABLE tower_tool_team_webhook (
    due_at BIGINT NOT NULL,
    -- Each message moves this ahead, and the next must wait while it is too far off.
    spent_until BIGINT NOT NULL,
    -- Since the last message that was accepted.
    failures BIGINT NOT NULL
);
INSERT INTO tower_tool_team_webhook VALUES (0, 0, 0);

-- The questions that an accepted message has told of.
CREATE TABLE tower_tool_team_announced (
    question TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_team_announced_expiry ON tower_tool_team_announced (expires_at);
