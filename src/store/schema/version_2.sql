-- Times are milliseconds since 1970, by the database's clock.

-- Each row is one value of a `SessionState`.
ALTER TABLE tower_tool_repeats RENAME TO tower_tool_states;
ALTER TABLE tower_tool_states RENAME COLUMN session TO id;
ALTER TABLE tower_tool_states RENAME COLUMN history TO value;
DROP INDEX tower_tool_repeats_expiry;
CREATE INDEX tower_tool_states_expiry ON tower_tool_states (expires_at);

-- An approval whose expiry has been recorded has the state "expired". This finds those that are next.
CREATE INDEX tower_tool_approvals_open ON tower_tool_approvals (expires_at)
    WHERE state IN ('pending', 'approved');
CREATE INDEX tower_tool_approvals_answered ON tower_tool_approvals (answered_at, id)
    WHERE answered_at IS NOT NULL;

-- The conversation of the call that claimed it, as JSON.
ALTER TABLE tower_tool_approvals ADD COLUMN claimant TEXT;
-- That call's row in tower_tool_keys, or empty text.
ALTER TABLE tower_tool_approvals ADD COLUMN claimant_key TEXT;

-- Each row is a conversation that was told to wait for a question, until it has gone on.
CREATE TABLE tower_tool_waiters (
    -- A hash of the scope and the session. It is the fingerprint for a question of version 1, whose
    -- session is not known.
    conversation TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    approval TEXT NOT NULL REFERENCES tower_tool_approvals ON DELETE CASCADE,
    -- The session's id as JSON, which can hold any text.
    session TEXT NOT NULL,
    is_scoped BIGINT NOT NULL,
    -- When the question stopped being pending.
    due_at BIGINT,
    -- Until then the call itself waits for the answer, so no host is needed.
    busy_until BIGINT NOT NULL,
    -- The holder of the lease under which it was last taken up.
    holder TEXT,
    -- A key whose unknown outcome has stopped the conversation under that lease.
    awaited_key TEXT,
    PRIMARY KEY (conversation, fingerprint)
);
CREATE INDEX tower_tool_waiters_approval ON tower_tool_waiters (approval);
CREATE INDEX tower_tool_waiters_due ON tower_tool_waiters (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tower_tool_waiters_key ON tower_tool_waiters (awaited_key)
    WHERE awaited_key IS NOT NULL;

INSERT INTO tower_tool_waiters
    (conversation, fingerprint, approval, session, is_scoped, due_at, busy_until)
SELECT fingerprint, fingerprint, id, 'null',
    CASE WHEN question LIKE '%,"scope":null,"reason":"%' THEN 0 ELSE 1 END, answered_at, 0
FROM tower_tool_approvals WHERE is_current = 1 AND state IN ('pending', 'approved', 'declined');

-- The conversations that a host is going on with.
CREATE TABLE tower_tool_leases (
    conversation TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    held_until BIGINT NOT NULL
);

CREATE TABLE tower_tool_journal (
    -- Rises in the order of the commits.
    id BIGINT PRIMARY KEY,
    -- The label that all lines of one scope have.
    scope BIGINT NOT NULL,
    -- On the first line of a write that may be tried again, so that only one try can succeed.
    write_id BIGINT,
    expires_at BIGINT NOT NULL,
    line TEXT NOT NULL
);
CREATE UNIQUE INDEX tower_tool_journal_write ON tower_tool_journal (write_id)
    WHERE write_id IS NOT NULL;
CREATE INDEX tower_tool_journal_expiry ON tower_tool_journal (expires_at);

-- One row. A writer takes its ids here, and holds the row's lock until it commits.
CREATE TABLE tower_tool_journal_head (id BIGINT PRIMARY KEY, last_id BIGINT NOT NULL);
INSERT INTO tower_tool_journal_head VALUES (1, 0);

-- The lines of a scope that are kept equally long form a chain, so lines expire only at its front.
CREATE TABLE tower_tool_journal_chains (
    scope BIGINT NOT NULL,
    kept_for BIGINT NOT NULL,
    -- That of its last line. Only the writer that has the head's lock may change it.
    link TEXT NOT NULL,
    -- No line of it expires before this, and none after `expires_at`.
    whole_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (scope, kept_for)
);
CREATE INDEX tower_tool_journal_chains_expiry ON tower_tool_journal_chains (expires_at);

-- The lines of one commit that have a label, and whose calls came in during one minute.
CREATE TABLE tower_tool_journal_labels (
    -- A hash of the scope, alone or with a session, an attribute, an approval or the like.
    label BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    -- Since 1970, by the clock of the host.
    minute BIGINT NOT NULL,
    -- The id of each line less `first_id`, with commas between.
    offsets TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (label, first_id)
);
CREATE INDEX tower_tool_journal_labels_expiry ON tower_tool_journal_labels (expires_at);

-- Between which ids the lines of a minute's calls lie.
CREATE TABLE tower_tool_journal_minutes (
    scope BIGINT NOT NULL,
    minute BIGINT NOT NULL,
    first_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    -- The longest retention time of those lines.
    kept_for BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (scope, minute)
);
CREATE INDEX tower_tool_journal_minutes_expiry ON tower_tool_journal_minutes (expires_at);

-- The keys of an `IdempotencyLayer`.
CREATE TABLE tower_tool_keys (
    -- A hash of the scope, the principal, the tool and what names the call.
    id TEXT PRIMARY KEY,
    -- Tells the call that has the key from any other.
    holder TEXT NOT NULL,
    -- reserved, running, overdue, unknown, finished or confirmed. A running one becomes overdue when
    -- another call finds that its lease has run out.
    state TEXT NOT NULL,
    -- A hash of the input.
    fingerprint TEXT NOT NULL,
    -- These two are as in tower_tool_approvals.
    claim TEXT NOT NULL,
    labels TEXT NOT NULL,
    -- How long the result is kept.
    lifetime BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    -- NULL from the tool's start until its outcome is known.
    expires_at BIGINT,
    started_at BIGINT,
    -- Both are redacted JSON.
    summary TEXT,
    result TEXT
);
CREATE INDEX tower_tool_keys_expiry ON tower_tool_keys (expires_at);
CREATE INDEX tower_tool_approvals_claim ON tower_tool_approvals (claim) WHERE claim IS NOT NULL;
