-- Times are milliseconds since 1970, by the database's clock.

CREATE TABLE tower_tool_approvals (
    id TEXT PRIMARY KEY,
    -- A hash of the scope, the principal, the server, the tool and the input.
    fingerprint TEXT NOT NULL,
    -- 1 in the row that the same call will find, and NULL in earlier ones.
    is_current BIGINT,
    -- pending, approved, declined, withdrawn, claimed or ended.
    state TEXT NOT NULL,
    asked_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    answered_at BIGINT,
    -- Tells the call that claimed the approval from any other.
    claim TEXT,
    -- The kind of error with which that call ended, or "ok".
    outcome TEXT,
    -- Hashes of the principal, its id and each of its attributes, for filters.
    labels TEXT NOT NULL,
    -- Both are redacted JSON.
    answer TEXT,
    question TEXT NOT NULL,
    UNIQUE (fingerprint, is_current)
);
CREATE INDEX tower_tool_approvals_asked ON tower_tool_approvals (asked_at, id);
CREATE INDEX tower_tool_approvals_pending ON tower_tool_approvals (asked_at, id)
    WHERE state = 'pending';
CREATE INDEX tower_tool_approvals_expiry ON tower_tool_approvals (expires_at);

CREATE TABLE tower_tool_budgets (
    -- A hash of the scope, the budget's name and the key that is counted.
    account TEXT PRIMARY KEY,
    -- For a rate, the sum of the account's charges.
    spent BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_budgets_expiry ON tower_tool_budgets (expires_at);

-- The calls in the window of a rate.
CREATE TABLE tower_tool_charges (
    account TEXT NOT NULL REFERENCES tower_tool_budgets ON DELETE CASCADE,
    id BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE INDEX tower_tool_charges_expiry ON tower_tool_charges (account, expires_at);

-- What the repeat guard remembers of a session.
CREATE TABLE tower_tool_repeats (
    session TEXT PRIMARY KEY,
    history TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tower_tool_repeats_expiry ON tower_tool_repeats (expires_at);
