-- What ebbtide runs to delete. Each transaction takes one unit, such as a conversation, whole or not at all.
--
-- A name that starts with ebbtide_ and is no table is a variable. Its value is never part of the SQL text.
--   ebbtide_key0, ebbtide_key1...   the unit's key
--   ebbtide_cutoff                  now, less the tenant's window
--   ebbtide_tenant, ebbtide_owner   whose the unit was when it was listed
--   ebbtide_refusal                 why the unit must stay. Once it is set, the transaction is rolled back.
--
-- The rows are judged after they are deleted, so none can arrive between the check and the DELETE.
-- An erasure runs the same steps. Its verdict leaves out age and state, and it keeps no copy.

-- ===========================================================================================================
-- langgraph: one context, under keep_contexts
BEGIN;

-- 1. Keep new holds waiting until the commit.
ebbtide_ignored := pg_advisory_xact_lock_shared(3954646497);

-- 2. Give way to the application's locks.
ebbtide_ignored := set_config('lock_timeout', '50ms', true);

-- 3. Delete from checkpoint_blobs.
DELETE FROM checkpoint_blobs WHERE checkpoint_blobs.thread_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 4. Delete from checkpoints, noting what the rows said.
WITH ebbtide_deleted_1 AS (
    DELETE FROM checkpoints
    WHERE checkpoints.thread_id = ebbtide_key0
    RETURNING checkpoints.metadata ->> 'user_id' AS owner,
        CASE
            WHEN (
                (checkpoints.checkpoint ->> 'ts') LIKE '20__-__-__T__:__:__.______+00:00'
                AND translate(substr(checkpoints.checkpoint ->> 'ts', 6, 5), '23456789', '11111111') IN (
                    '01-01', '01-10', '01-11', '10-01', '10-10', '10-11', '11-01', '11-10', '11-11'
                )
            )
                THEN coalesce(
                    CAST(
                        jsonb_path_query_first(
                            to_jsonb(CAST(checkpoints.checkpoint ->> 'ts' AS TEXT)),
                            $$$.datetime("YYYY-MM-DD\"T\"HH24:MI:SS.USTZH:TZM")$$, '{}', true
                        ) #>> '{}' AS TIMESTAMP WITH TIME ZONE
                    ),
                    CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                )
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?( ?(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)| UTC)$'
            )
                THEN CAST(checkpoints.checkpoint ->> 'ts' AS TIMESTAMP WITH TIME ZONE)
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?$'
            )
                THEN timezone('UTC', CAST(checkpoints.checkpoint ->> 'ts' AS TIMESTAMP WITHOUT TIME ZONE))
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)? (Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?) [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$'
            )
                THEN CAST(
                    regexp_replace(
                        checkpoints.checkpoint ->> 'ts', ' [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$', ''
                    ) AS TIMESTAMP WITH TIME ZONE
                )
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_1.written) AS max_1, min(ebbtide_deleted_1.written) AS min_1,
    max(ebbtide_deleted_1.owner) AS max_2, min(ebbtide_deleted_1.owner) AS min_2
FROM ebbtide_deleted_1
INTO ebbtide_rows_1, ebbtide_newest_1, ebbtide_oldest_1, ebbtide_owner_1, ebbtide_least_owner_1;

-- 5. Delete from checkpoint_writes.
DELETE FROM checkpoint_writes WHERE checkpoint_writes.thread_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

-- 6. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0) = 0)
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 7. Stop unless the deleted rows were free to go, and under no hold.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_1 >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            (
                EXISTS (
                    SELECT *
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.tenant = 'default'
                        AND ebbtide_holds.context = ''
                        AND (
                            ebbtide_least_owner_1 != ebbtide_owner_1
                            OR coalesce(ebbtide_owner_1, '') = ''
                            OR ebbtide_holds.owner IN ('', ebbtide_owner_1)
                        )
                        AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                )
            )
            OR (
                EXISTS (
                    SELECT *
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.tenant = 'default'
                        AND ebbtide_holds.context = ebbtide_key0
                        AND ebbtide_holds.context > ''
                        AND (
                            ebbtide_least_owner_1 != ebbtide_owner_1
                            OR coalesce(ebbtide_owner_1, '') = ''
                            OR ebbtide_holds.owner IN ('', ebbtide_owner_1)
                            OR ebbtide_owner_1 IS NULL
                        )
                        AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                )
            )
        )
            THEN 'held'
        WHEN (ebbtide_newest_1 IS NULL OR ebbtide_oldest_1 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 8. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_1 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 9. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT true AS anon_1 FROM checkpoint_blobs WHERE checkpoint_blobs.thread_id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM checkpoints WHERE checkpoints.thread_id = ebbtide_key0))
        OR (
            EXISTS (
                SELECT true AS anon_1 FROM checkpoint_writes WHERE checkpoint_writes.thread_id = ebbtide_key0
            )
        )
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_1, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- langgraph: one history, under keep_history
BEGIN;

-- 1. Keep new holds waiting until the commit.
ebbtide_ignored := pg_advisory_xact_lock_shared(3954646497);

-- 2. Give way to the application's locks.
ebbtide_ignored := set_config('lock_timeout', '50ms', true);

-- 3. Stop if a newer piece of its history is still there.
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            SELECT true AS anon_1
            FROM checkpoints AS other
            WHERE other.thread_id = ebbtide_key0 AND other.checkpoint_id = ebbtide_piece_previous
        )
    )
        THEN 'a newer piece of its history is still there'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 4. Delete from checkpoint_writes.
DELETE FROM checkpoint_writes
WHERE checkpoint_writes.thread_id = ebbtide_key0
    AND checkpoint_writes.checkpoint_id BETWEEN ebbtide_piece_oldest
    AND ebbtide_piece_newest
    AND (
        (checkpoint_writes.checkpoint_ns, checkpoint_writes.checkpoint_id) IN (
            SELECT deleted.checkpoint_ns, deleted.checkpoint_id
            FROM checkpoints AS deleted
            WHERE deleted.thread_id = ebbtide_key0
                AND deleted.checkpoint_id BETWEEN ebbtide_piece_oldest
                AND ebbtide_piece_newest
        )
    ) IS true;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 5. Delete from checkpoint_blobs.
DELETE FROM checkpoint_blobs
WHERE checkpoint_blobs.thread_id = ebbtide_key0
    AND (
        (checkpoint_blobs.checkpoint_ns, checkpoint_blobs.channel, checkpoint_blobs.version) IN (
            SELECT every.checkpoint_ns, anon_1.key, anon_1.value
            FROM checkpoints AS every, jsonb_each_text(every.checkpoint -> 'channel_versions') AS anon_1
            WHERE every.thread_id = ebbtide_key0
            GROUP BY every.checkpoint_ns, anon_1.key, anon_1.value
            HAVING bool_and(every.checkpoint_id BETWEEN ebbtide_piece_oldest AND ebbtide_piece_newest)
        )
    ) IS true;
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 6. Delete from checkpoints, noting what the rows said.
WITH ebbtide_deleted_2 AS (
    DELETE FROM checkpoints
    WHERE checkpoints.thread_id = ebbtide_key0
        AND checkpoints.checkpoint_id BETWEEN ebbtide_piece_oldest
        AND ebbtide_piece_newest
    RETURNING checkpoints.metadata ->> 'user_id' AS owner,
        CASE
            WHEN (
                (checkpoints.checkpoint ->> 'ts') LIKE '20__-__-__T__:__:__.______+00:00'
                AND translate(substr(checkpoints.checkpoint ->> 'ts', 6, 5), '23456789', '11111111') IN (
                    '01-01', '01-10', '01-11', '10-01', '10-10', '10-11', '11-01', '11-10', '11-11'
                )
            )
                THEN coalesce(
                    CAST(
                        jsonb_path_query_first(
                            to_jsonb(CAST(checkpoints.checkpoint ->> 'ts' AS TEXT)),
                            $$$.datetime("YYYY-MM-DD\"T\"HH24:MI:SS.USTZH:TZM")$$, '{}', true
                        ) #>> '{}' AS TIMESTAMP WITH TIME ZONE
                    ),
                    CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                )
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?( ?(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)| UTC)$'
            )
                THEN CAST(checkpoints.checkpoint ->> 'ts' AS TIMESTAMP WITH TIME ZONE)
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?$'
            )
                THEN timezone('UTC', CAST(checkpoints.checkpoint ->> 'ts' AS TIMESTAMP WITHOUT TIME ZONE))
            WHEN (
                (checkpoints.checkpoint ->> 'ts') ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)? (Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?) [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$'
            )
                THEN CAST(
                    regexp_replace(
                        checkpoints.checkpoint ->> 'ts', ' [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$', ''
                    ) AS TIMESTAMP WITH TIME ZONE
                )
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_2.written) AS max_1, min(ebbtide_deleted_2.written) AS min_1,
    max(ebbtide_deleted_2.owner) AS max_2, min(ebbtide_deleted_2.owner) AS min_2
FROM ebbtide_deleted_2
INTO ebbtide_rows_2, ebbtide_newest_2, ebbtide_oldest_2, ebbtide_owner_2, ebbtide_least_owner_2;

-- 7. Stop if the thread has been forked from this piece, or rolled back.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM checkpoints AS other
                WHERE other.thread_id = ebbtide_key0
                    AND other.checkpoint_id > ebbtide_piece_head
                    AND (
                        other.parent_checkpoint_id BETWEEN ebbtide_piece_oldest AND ebbtide_piece_newest
                        OR (
                            (other.metadata -> 'parents') ->> ''
                        ) BETWEEN ebbtide_piece_oldest AND ebbtide_piece_newest
                    )
            )
        )
        OR NOT (
            EXISTS (
                SELECT true AS anon_1
                FROM checkpoints AS other
                WHERE other.thread_id = ebbtide_key0 AND other.checkpoint_id = ebbtide_piece_head
            )
        )
    )
        THEN 'the thread has been forked from this piece, or rolled back'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 8. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_2, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 9. Note whose the thread is.
SELECT max(checkpoints.metadata ->> 'user_id') AS max_1, min(checkpoints.metadata ->> 'user_id') AS min_1
FROM checkpoints
WHERE checkpoints.thread_id = ebbtide_key0 AND checkpoints.checkpoint_id >= ebbtide_piece_labelled_from
INTO ebbtide_thread_owner, ebbtide_thread_least_owner;

-- 10. Stop unless the deleted rows were free to go, and under no hold.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_2, ebbtide_piece_superseded) >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            (
                EXISTS (
                    SELECT *
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.tenant = 'default'
                        AND ebbtide_holds.context = ''
                        AND (
                            ebbtide_thread_least_owner != ebbtide_thread_owner
                            OR coalesce(ebbtide_thread_owner, '') = ''
                            OR ebbtide_holds.owner IN ('', ebbtide_thread_owner)
                        )
                        AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                )
            )
            OR (
                EXISTS (
                    SELECT *
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.tenant = 'default'
                        AND ebbtide_holds.context = ebbtide_key0
                        AND ebbtide_holds.context > ''
                        AND (
                            ebbtide_thread_least_owner != ebbtide_thread_owner
                            OR coalesce(ebbtide_thread_owner, '') = ''
                            OR ebbtide_holds.owner IN ('', ebbtide_thread_owner)
                            OR ebbtide_thread_owner IS NULL
                        )
                        AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                )
            )
        )
            THEN 'held'
        WHEN (
            greatest(ebbtide_newest_2, ebbtide_piece_superseded) IS NULL
            OR ebbtide_oldest_2 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_thread_owner IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0,
    coalesce(ebbtide_rows_2, 0), 0, 0
);

COMMIT;
