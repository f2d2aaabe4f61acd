-- What only PostgreSQL has.
CREATE OR REPLACE FUNCTION tower_tool_journal_append(
    of_scope BIGINT, keep_for BIGINT, last_link TEXT,
    lines TEXT[], write_ids JSONB, entries JSONB
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size BIGINT := cardinality(lines);
    expiry BIGINT := CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT) + keep_for;
    start BIGINT;
    known tower_tool_journal_chains;
    chain TEXT;
    number BIGINT;
    hash TEXT;
BEGIN
    UPDATE tower_tool_journal_head SET last_id = last_id + size WHERE id = 1
    RETURNING last_id - size + 1 INTO start;
    SELECT * INTO known FROM tower_tool_journal_chains
    WHERE scope = of_scope AND kept_for = keep_for FOR UPDATE;
    last_link := coalesce(known.link, last_link);
    expiry := greatest(known.expires_at, expiry);
    chain := split_part(last_link, ':', 1);
    number := split_part(last_link, ':', 2);
    hash := split_part(last_link, ':', 4);
    FOR n IN 1..size LOOP
        last_link := chain || ':' || (number + n)::text || ':' || hash || ':';
        hash := encode(substr(sha256(convert_to(lines[n] || last_link, 'UTF8')), 1, 16), 'hex');
        lines[n] := lines[n] || (last_link || hash || '"}');
    END LOOP;
    INSERT INTO tower_tool_journal_chains
    VALUES (of_scope, keep_for, last_link || hash, expiry, expiry)
    ON CONFLICT (scope, kept_for) DO UPDATE SET link = excluded.link, expires_at = expiry;
    INSERT INTO tower_tool_journal
    SELECT start + n - 1, of_scope, (write_ids -> (n - 1)::text)::bigint, expiry, line
    FROM unnest(lines) WITH ORDINALITY AS sealed (line, n);
    INSERT INTO tower_tool_journal_labels
    SELECT (e -> 'label')::bigint, start + (e -> 'first')::bigint, (e -> 'minute')::bigint,
        e ->> 'offsets', (e -> 'bytes')::bigint, expiry
    FROM jsonb_array_elements(entries) AS e;
    INSERT INTO tower_tool_journal_minutes AS m
    SELECT of_scope, (e -> 'minute')::bigint, start + (e -> 'first')::bigint,
        start + (e -> 'last')::bigint, keep_for, expiry
    FROM jsonb_array_elements(entries) AS e WHERE (e -> 'label')::bigint = of_scope
    ON CONFLICT (scope, minute) DO UPDATE SET last_id = excluded.last_id,
        kept_for = greatest(m.kept_for, keep_for), expires_at = greatest(m.expires_at, expiry);
END $$;
