-- What ebbtide runs to delete. Each transaction takes one unit, such as a conversation, whole or not at all.
--
-- A name that starts with ebbtide_ and is no table is a variable. Its value is never part of the SQL text.
--   ebbtide_key0, ebbtide_key1...   the unit's key
--   ebbtide_cutoff                  now, less the tenant's window
--   ebbtide_tenant, ebbtide_owner   whose the unit was when it was listed
--   ebbtide_known_...               the triggers, rules and foreign keys, as ebbtide last read them
--   ebbtide_refusal                 why the unit must stay. Once it is set, the transaction is rolled back.
--
-- The rows are judged after they are deleted, so none can arrive between the check and the DELETE.
-- An erasure runs the same steps. Its verdict leaves out age and state, and it keeps no copy.

-- ===========================================================================================================
-- langgraph: one context, under keep_contexts
-- ebbtide_source_2 is '{"schema":"public","table":"checkpoint_blobs","columns":[["thread_id","text"],["checkp
-- oint_ns","text"],["channel","text"],["version","text"],["type","text"],["blob","bytea"]]}'
-- ebbtide_source_1 is '{"schema":"public","table":"checkpoints","columns":[["thread_id","text"],["checkpoint_
-- ns","text"],["checkpoint_id","text"],["parent_checkpoint_id","text"],["type","text"],["checkpoint","jsonb"]
-- ,["metadata","jsonb"]]}'
-- ebbtide_source_0 is '{"schema":"public","table":"checkpoint_writes","columns":[["thread_id","text"],["check
-- point_ns","text"],["checkpoint_id","text"],["task_id","text"],["idx","integer"],["channel","text"],["type",
-- "text"],["blob","bytea"],["task_path","text"]]}'
BEGIN;

-- 1. Keep new holds waiting until the commit.
ebbtide_ignored := pg_advisory_xact_lock_shared(3954646497);

-- 2. Give way to the application's locks.
ebbtide_ignored := set_config('lock_timeout', '50ms', true);

-- 3. Lift any transaction_timeout.
ebbtide_ignored := CASE
    WHEN (current_setting('transaction_timeout', true) != '0')
        THEN set_config('transaction_timeout', '0', true)
END;

-- 4. Note the thread's newest checkpoint.
SELECT checkpoints.thread_id, checkpoints.checkpoint_id
FROM checkpoints
WHERE checkpoints.thread_id = ebbtide_key0 AND checkpoints.checkpoint_ns = ''
ORDER BY checkpoints.checkpoint_id DESC
LIMIT 1
INTO ebbtide_thread, ebbtide_newest_checkpoint;

-- 5. Fix how values are written as text, so that the copy is exact.
ebbtide_ignored := set_config('DateStyle', 'ISO', true)
|| set_config('IntervalStyle', 'postgres', true)
|| set_config('extra_float_digits', '3', true)
|| set_config('lc_monetary', 'C', true)
|| set_config('array_nulls', 'on', true)
|| set_config('xmloption', 'content', true);

-- 6. Copy the rows of checkpoint_blobs that a resumed run would need.
INSERT INTO ebbtide_trash_pieces (batch, position, part, source, number, row_count, cells)
SELECT ebbtide_batch AS anon_1, ebbtide_position AS anon_2, 2, ebbtide_source_2 AS anon_3, anon_4.piece,
    count(*) AS count_1, array_agg(anon_4.ebbtide_cells) AS array_agg_1
FROM (
    SELECT anon_5.ebbtide_cells AS ebbtide_cells,
        sum(pg_column_size(anon_5.ebbtide_cells)) OVER (
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) / 1000000 AS piece
    FROM (
        SELECT ARRAY[CAST(checkpoint_blobs.thread_id AS TEXT), CAST(checkpoint_blobs.checkpoint_ns AS TEXT),
            CAST(checkpoint_blobs.channel AS TEXT), CAST(checkpoint_blobs.version AS TEXT),
            CAST(checkpoint_blobs.type AS TEXT), CAST(checkpoint_blobs.blob AS TEXT)] AS ebbtide_cells
        FROM checkpoint_blobs
        WHERE checkpoint_blobs.thread_id = ebbtide_thread
            AND (
                (checkpoint_blobs.checkpoint_ns, checkpoint_blobs.channel, checkpoint_blobs.version) IN (
                    SELECT needed.checkpoint_ns, anon_6.key, anon_6.value
                    FROM (
                        SELECT every.checkpoint_ns AS checkpoint_ns,
                            CASE
                                WHEN (
                                    max(
                                        CASE
                                            WHEN (
                                                (
                                                    every.metadata ->> 'counters_since_delta_snapshot'
                                                ) IS NOT NULL
                                                OR (every.metadata ->> 'delta_writes_versioned') IS NOT NULL
                                            )
                                                THEN every.checkpoint_id
                                        END
                                    ) = max(every.checkpoint_id)
                                )
                                    THEN ''
                                ELSE max(every.checkpoint_id)
                            END AS start
                        FROM checkpoints AS every
                        WHERE every.thread_id = ebbtide_thread
                        GROUP BY every.checkpoint_ns
                        HAVING strpos(every.checkpoint_ns, ':') = 0
                            OR max(every.checkpoint_id) > ebbtide_newest_checkpoint
                    ) AS starts
                        JOIN checkpoints AS needed ON needed.checkpoint_ns = starts.checkpoint_ns
                        AND needed.checkpoint_id >= starts.start,
                        jsonb_each_text(needed.checkpoint -> 'channel_versions') AS anon_6
                    WHERE needed.thread_id = ebbtide_thread
                )
            ) IS true
    ) AS anon_5
) AS anon_4
GROUP BY anon_4.piece;

-- 7. Copy the rows of checkpoints that a resumed run would need.
INSERT INTO ebbtide_trash_pieces (batch, position, part, source, number, row_count, cells)
SELECT ebbtide_batch AS anon_1, ebbtide_position AS anon_2, 1, ebbtide_source_1 AS anon_3, anon_4.piece,
    count(*) AS count_1, array_agg(anon_4.ebbtide_cells) AS array_agg_1
FROM (
    SELECT anon_5.ebbtide_cells AS ebbtide_cells,
        sum(pg_column_size(anon_5.ebbtide_cells)) OVER (
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) / 1000000 AS piece
    FROM (
        SELECT ARRAY[CAST(checkpoints.thread_id AS TEXT), CAST(checkpoints.checkpoint_ns AS TEXT),
            CAST(checkpoints.checkpoint_id AS TEXT), CAST(checkpoints.parent_checkpoint_id AS TEXT),
            CAST(checkpoints.type AS TEXT), CAST(checkpoints.checkpoint AS TEXT),
            CAST(checkpoints.metadata AS TEXT)] AS ebbtide_cells
        FROM checkpoints
        WHERE checkpoints.thread_id = ebbtide_thread
            AND (
                (
                    (checkpoints.checkpoint_ns, checkpoints.checkpoint_id) IN (
                        SELECT needed.checkpoint_ns, needed.checkpoint_id
                        FROM (
                            SELECT every.checkpoint_ns AS checkpoint_ns,
                                CASE
                                    WHEN (
                                        max(
                                            CASE
                                                WHEN (
                                                    (
                                                        every.metadata ->> 'counters_since_delta_snapshot'
                                                    ) IS NOT NULL
                                                    OR (
                                                        every.metadata ->> 'delta_writes_versioned'
                                                    ) IS NOT NULL
                                                )
                                                    THEN every.checkpoint_id
                                            END
                                        ) = max(every.checkpoint_id)
                                    )
                                        THEN ''
                                    ELSE max(every.checkpoint_id)
                                END AS start
                            FROM checkpoints AS every
                            WHERE every.thread_id = ebbtide_thread
                            GROUP BY every.checkpoint_ns
                            HAVING strpos(every.checkpoint_ns, ':') = 0
                                OR max(every.checkpoint_id) > ebbtide_newest_checkpoint
                        ) AS starts
                            JOIN checkpoints AS needed ON needed.checkpoint_ns = starts.checkpoint_ns
                            AND needed.checkpoint_id >= starts.start
                        WHERE needed.thread_id = ebbtide_thread
                    )
                ) IS true
                OR checkpoints.checkpoint_id > ebbtide_newest_checkpoint
            )
    ) AS anon_5
) AS anon_4
GROUP BY anon_4.piece;

-- 8. Copy the rows of checkpoint_writes that a resumed run would need.
INSERT INTO ebbtide_trash_pieces (batch, position, part, source, number, row_count, cells)
SELECT ebbtide_batch AS anon_1, ebbtide_position AS anon_2, 0, ebbtide_source_0 AS anon_3, anon_4.piece,
    count(*) AS count_1, array_agg(anon_4.ebbtide_cells) AS array_agg_1
FROM (
    SELECT anon_5.ebbtide_cells AS ebbtide_cells,
        sum(pg_column_size(anon_5.ebbtide_cells)) OVER (
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) / 1000000 AS piece
    FROM (
        SELECT ARRAY[CAST(checkpoint_writes.thread_id AS TEXT), CAST(checkpoint_writes.checkpoint_ns AS TEXT),
            CAST(checkpoint_writes.checkpoint_id AS TEXT), CAST(checkpoint_writes.task_id AS TEXT),
            CAST(checkpoint_writes.idx AS TEXT), CAST(checkpoint_writes.channel AS TEXT),
            CAST(checkpoint_writes.type AS TEXT), CAST(checkpoint_writes.blob AS TEXT),
            CAST(checkpoint_writes.task_path AS TEXT)] AS ebbtide_cells
        FROM checkpoint_writes
        WHERE checkpoint_writes.thread_id = ebbtide_thread
            AND (
                (
                    (checkpoint_writes.checkpoint_ns, checkpoint_writes.checkpoint_id) IN (
                        SELECT needed.checkpoint_ns, needed.checkpoint_id
                        FROM (
                            SELECT every.checkpoint_ns AS checkpoint_ns,
                                CASE
                                    WHEN (
                                        max(
                                            CASE
                                                WHEN (
                                                    (
                                                        every.metadata ->> 'counters_since_delta_snapshot'
                                                    ) IS NOT NULL
                                                    OR (
                                                        every.metadata ->> 'delta_writes_versioned'
                                                    ) IS NOT NULL
                                                )
                                                    THEN every.checkpoint_id
                                            END
                                        ) = max(every.checkpoint_id)
                                    )
                                        THEN ''
                                    ELSE max(every.checkpoint_id)
                                END AS start
                            FROM checkpoints AS every
                            WHERE every.thread_id = ebbtide_thread
                            GROUP BY every.checkpoint_ns
                            HAVING strpos(every.checkpoint_ns, ':') = 0
                                OR max(every.checkpoint_id) > ebbtide_newest_checkpoint
                        ) AS starts
                            JOIN checkpoints AS needed ON needed.checkpoint_ns = starts.checkpoint_ns
                            AND needed.checkpoint_id >= starts.start
                        WHERE needed.thread_id = ebbtide_thread
                    )
                ) IS true
                OR checkpoint_writes.checkpoint_id > ebbtide_newest_checkpoint
            )
    ) AS anon_5
) AS anon_4
GROUP BY anon_4.piece;

-- 9. Delete from checkpoint_blobs.
DELETE FROM checkpoint_blobs WHERE checkpoint_blobs.thread_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 10. Delete from checkpoints, noting what the rows said.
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

-- 11. Delete from checkpoint_writes.
DELETE FROM checkpoint_writes WHERE checkpoint_writes.thread_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

-- 12. Stop if a trigger, rule or foreign key has changed.
ebbtide_refusal := CASE
    WHEN (
        (
            SELECT CAST(coalesce(sum(version), 0) AS text)
            FROM (
                SELECT CAST(CAST(xmin AS text) AS bigint)
                    + CASE
                        WHEN tgisinternal THEN 0
                        ELSE (SELECT CAST(CAST(xmin AS text) AS bigint) FROM pg_proc WHERE oid = tgfoid)
                    END
                FROM pg_trigger
                WHERE tgrelid = ANY (CAST(CAST(ebbtide_known_tables AS regclass[]) AS oid[]))
                UNION ALL
                SELECT CAST(CAST(xmin AS text) AS bigint)
                FROM pg_rewrite
                WHERE ev_class = ANY (CAST(CAST(ebbtide_known_tables AS regclass[]) AS oid[]))
            ) AS triggers_and_rules (version)
        ) != CAST(ebbtide_known_fingerprint AS TEXT)
    )
        THEN 'schema_changed'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0) = 0)
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 14. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 15. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.full_key IN (
                    ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY' || ' AND ' || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.full_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.any_owner_key IN (
                    CASE
                        WHEN (ebbtide_least_owner_1 != ebbtide_owner_1 OR coalesce(ebbtide_owner_1, '') = '')
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (
                            ebbtide_least_owner_1 != ebbtide_owner_1
                            OR coalesce(ebbtide_owner_1, '') = ''
                            OR coalesce(ebbtide_owner_1, '') = ''
                        )
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.any_tenant_key IN (
                    ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_tenant_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.context_key IN (
                    CASE
                        WHEN (
                            ebbtide_least_owner_1 != ebbtide_owner_1
                            OR coalesce(ebbtide_owner_1, '') = ''
                            OR coalesce(ebbtide_owner_1, '') = ''
                        )
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.context_key
                LIMIT 1
            ) IS NOT NULL
        )
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 16. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_1 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_newest_1 IS NULL OR ebbtide_oldest_1 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 17. Stop if it has changed since it was listed.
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

-- 18. Stop if a new row has arrived meanwhile.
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

-- 19. Stop if the copy lacks a new column.
ebbtide_refusal := CASE
    WHEN (
        (
            SELECT count(*) AS count_1
            FROM pg_attribute
            WHERE pg_attribute.attrelid IN (
                CAST('"public"."checkpoint_blobs"' AS REGCLASS), CAST('"public"."checkpoints"' AS REGCLASS),
                CAST('"public"."checkpoint_writes"' AS REGCLASS)
            )
                AND pg_attribute.attnum > 0
                AND NOT pg_attribute.attisdropped
        ) != 22
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 20. Enter the copy in the trash.
INSERT INTO ebbtide_trash (
    batch, position, tenant, owner, context, guests, other_ids, owner_unknown, unlabelled, claimed,
    tenantless, action, run, layout, task, at, until, last_write, dating, dangling_keys, kind, key, has_owner,
    contexts, tasks, messages, digests, state_keys, thread, newest_checkpoint, resume_only
)
SELECT ebbtide_batch AS anon_1, ebbtide_position AS anon_2, ebbtide_tenant AS anon_3, ebbtide_owner AS anon_4,
    ebbtide_context AS anon_5, NULL AS anon_6, NULL AS anon__1,
    (ebbtide_least_owner_1 != ebbtide_owner_1 OR coalesce(ebbtide_owner_1, '') = '') IS true AS anon_7,
    false IS true AS anon_8, false IS true AS anon_9, true IS true AS anon_10, ebbtide_action AS anon_11,
    ebbtide_run AS anon_12, ebbtide_layout AS anon_13, ebbtide_task AS anon_14, ebbtide_at AS anon_15,
    ebbtide_restorable_until AS anon_16, ebbtide_newest_1 AS anon_17, '4a889f9dbf248f07' AS anon_18,
    ebbtide_dangling_keys AS anon_19, 'context' AS anon_20,
    ARRAY[ARRAY[CAST(ebbtide_key0 AS TEXT)]] AS anon_21, true AS anon_22, 1, 0,
    coalesce(ebbtide_rows_1, 0) AS coalesce_1, 0, 0, ebbtide_thread AS anon_23,
    ebbtide_newest_checkpoint AS anon_24, true AS anon__2
WHERE ebbtide_thread IS NOT NULL;

-- 21. Write the audit row.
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

-- 3. Lift any transaction_timeout.
ebbtide_ignored := CASE
    WHEN (current_setting('transaction_timeout', true) != '0')
        THEN set_config('transaction_timeout', '0', true)
END;

-- 4. Stop if a newer piece of its history is still there.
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

-- 5. Delete from checkpoint_writes.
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

-- 6. Delete from checkpoint_blobs.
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

-- 7. Delete from checkpoints, noting what the rows said.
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

-- 8. Stop if the thread has been forked from this piece, or rolled back.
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

-- 9. Stop if a trigger, rule or foreign key has changed.
ebbtide_refusal := CASE
    WHEN (
        (
            SELECT CAST(coalesce(sum(version), 0) AS text)
            FROM (
                SELECT CAST(CAST(xmin AS text) AS bigint)
                    + CASE
                        WHEN tgisinternal THEN 0
                        ELSE (SELECT CAST(CAST(xmin AS text) AS bigint) FROM pg_proc WHERE oid = tgfoid)
                    END
                FROM pg_trigger
                WHERE tgrelid = ANY (CAST(CAST(ebbtide_known_tables AS regclass[]) AS oid[]))
                UNION ALL
                SELECT CAST(CAST(xmin AS text) AS bigint)
                FROM pg_rewrite
                WHERE ev_class = ANY (CAST(CAST(ebbtide_known_tables AS regclass[]) AS oid[]))
            ) AS triggers_and_rules (version)
        ) != CAST(ebbtide_known_fingerprint AS TEXT)
    )
        THEN 'schema_changed'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_2, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Note whose the thread is.
SELECT max(checkpoints.metadata ->> 'user_id') AS max_1, min(checkpoints.metadata ->> 'user_id') AS min_1
FROM checkpoints
WHERE checkpoints.thread_id = ebbtide_key0 AND checkpoints.checkpoint_id >= ebbtide_piece_labelled_from
INTO ebbtide_thread_owner, ebbtide_thread_least_owner;

-- 12. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 13. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.full_key IN (
                    ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY' || ' AND ' || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_thread_owner AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_thread_owner AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.full_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.any_owner_key IN (
                    CASE
                        WHEN (
                            ebbtide_thread_least_owner != ebbtide_thread_owner
                            OR coalesce(ebbtide_thread_owner, '') = ''
                        )
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (
                            ebbtide_thread_least_owner != ebbtide_thread_owner
                            OR coalesce(ebbtide_thread_owner, '') = ''
                            OR coalesce(ebbtide_thread_owner, '') = ''
                        )
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.any_tenant_key IN (
                    ebbtide_fold(CAST(ebbtide_thread_owner AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_thread_owner AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_tenant_key
                LIMIT 1
            ) IS NOT NULL
            OR (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.context_key IN (
                    CASE
                        WHEN (
                            ebbtide_thread_least_owner != ebbtide_thread_owner
                            OR coalesce(ebbtide_thread_owner, '') = ''
                            OR coalesce(ebbtide_thread_owner, '') = ''
                        )
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.context_key
                LIMIT 1
            ) IS NOT NULL
        )
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 14. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_2, ebbtide_piece_superseded) >= ebbtide_cutoff) THEN 'recent'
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

-- 15. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_thread_owner IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 16. Write the audit row.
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
