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
-- llama-index: one context, under keep_contexts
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

-- 4. Lock its rows in llama_index_memory.
PERFORM true AS anon_1
FROM llama_index_memory
WHERE llama_index_memory.key = ebbtide_key0
FOR UPDATE OF llama_index_memory NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_0 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from llama_index_memory, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM llama_index_memory
    WHERE llama_index_memory.key = ebbtide_key0
    RETURNING CASE
        WHEN (llama_index_memory.timestamp BETWEEN 946684800000000000 AND 221845392000000000000)
            THEN to_timestamp(
                CAST(llama_index_memory.timestamp AS DOUBLE PRECISION) / CAST(1000000000 AS NUMERIC)
            )
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_0.written) AS max_1, min(ebbtide_deleted_0.written) AS min_1
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0;

-- 7. Stop if a trigger, rule or foreign key has changed.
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

-- 8. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 9. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 10. Stop if a hold covers it.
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
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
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
                    ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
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
                    ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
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
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"), NULL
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

-- 11. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_0 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_newest_0 IS NULL OR ebbtide_oldest_0 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR CAST(NULL AS TEXT) IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (EXISTS (SELECT true AS anon_1 FROM llama_index_memory WHERE llama_index_memory.key = ebbtide_key0))
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 14. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_0, 0), 0, 0
);

COMMIT;
