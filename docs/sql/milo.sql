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
-- milo: one context, under keep_contexts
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

-- 4. Lock its rows in conversations.
PERFORM true AS anon_1
FROM conversations
WHERE conversations.project_name = ebbtide_key0 AND conversations.context_id = ebbtide_key1
FOR UPDATE OF conversations NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 5. Lock its rows in a2a_tasks.
PERFORM true AS anon_1
FROM a2a_tasks
WHERE a2a_tasks.project_name = ebbtide_key0 AND a2a_tasks.context_id = ebbtide_key1
FOR UPDATE OF a2a_tasks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 6. Delete from a2a_tasks, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM a2a_tasks
    WHERE a2a_tasks.project_name = ebbtide_key0 AND a2a_tasks.context_id = ebbtide_key1
    RETURNING CASE
        WHEN (a2a_tasks.updated_at <= '9000-01-01 00:00:00+00:00') THEN a2a_tasks.updated_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE
            WHEN (
                (
                    a2a_tasks.state IN (
                        'completed', 'failed', 'canceled', 'rejected', 'input-required', 'auth-required',
                        'TASK_STATE_COMPLETED', 'TASK_STATE_FAILED', 'TASK_STATE_CANCELED',
                        'TASK_STATE_REJECTED', 'TASK_STATE_INPUT_REQUIRED', 'TASK_STATE_AUTH_REQUIRED'
                    )
                ) IS NOT true
            )
                THEN 1
        END AS unfinished
)
SELECT count(*) AS count_1, max(ebbtide_deleted_0.written) AS max_1, min(ebbtide_deleted_0.written) AS min_1,
    max(ebbtide_deleted_0.unfinished) AS max_2
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0, ebbtide_unfinished_0;

-- 7. Delete from messages.
DELETE FROM messages WHERE messages.project_name = ebbtide_key0 AND messages.context_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 8. Delete from conversations.
DELETE FROM conversations
WHERE conversations.project_name = ebbtide_key0 AND conversations.context_id = ebbtide_key1
RETURNING CASE
    WHEN (conversations.last_active_at <= '9000-01-01 00:00:00+00:00') THEN conversations.last_active_at
    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
END AS newest,
    CASE
        WHEN (conversations.last_active_at <= '9000-01-01 00:00:00+00:00') THEN conversations.last_active_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS oldest
INTO ebbtide_newest_2, ebbtide_oldest_2;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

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
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_2, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 12. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.full_key IN (
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C"),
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
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C"),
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
                    CASE WHEN (coalesce(ebbtide_key0, '') = '') THEN 'ANY' || ' AND ' || 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                            || ' AND '
                            || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN 'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    END,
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
                    CASE WHEN (coalesce(ebbtide_key0, '') = '') THEN 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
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

-- 13. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_0, ebbtide_newest_2) >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_unfinished_0 IS NOT NULL) THEN 'unfinished'
        WHEN (
            greatest(ebbtide_newest_0, ebbtide_newest_2) IS NULL
            OR least(ebbtide_oldest_0, ebbtide_oldest_2) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_key0, '') = ''
            AND greatest(ebbtide_newest_0, ebbtide_newest_2) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 14. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR CAST(NULL AS TEXT) IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 15. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM conversations
                WHERE conversations.project_name = ebbtide_key0 AND conversations.context_id = ebbtide_key1
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM a2a_tasks
                WHERE a2a_tasks.project_name = ebbtide_key0 AND a2a_tasks.context_id = ebbtide_key1
            )
        )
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1,
    coalesce(ebbtide_rows_0, 0), coalesce(ebbtide_rows_1, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- milo: one task, under keep_finished_tasks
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

-- 4. Lock its rows in a2a_tasks.
PERFORM true AS anon_1
FROM a2a_tasks
WHERE a2a_tasks.task_id = ebbtide_key0
    AND a2a_tasks.state IN (
        'completed', 'failed', 'canceled', 'rejected', 'TASK_STATE_COMPLETED', 'TASK_STATE_FAILED',
        'TASK_STATE_CANCELED', 'TASK_STATE_REJECTED'
    )
    AND (
        EXISTS (
            SELECT *
            FROM conversations
            WHERE conversations.project_name = a2a_tasks.project_name
                AND conversations.context_id = a2a_tasks.context_id
                AND CASE
                    WHEN (conversations.last_active_at <= '9000-01-01 00:00:00+00:00')
                        THEN conversations.last_active_at
                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                END >= CASE
                    WHEN (a2a_tasks.updated_at <= '9000-01-01 00:00:00+00:00') THEN a2a_tasks.updated_at
                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                END
        )
    )
FOR UPDATE OF a2a_tasks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_0 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from a2a_tasks, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM a2a_tasks
    WHERE a2a_tasks.task_id = ebbtide_key0
        AND a2a_tasks.state IN (
            'completed', 'failed', 'canceled', 'rejected', 'TASK_STATE_COMPLETED', 'TASK_STATE_FAILED',
            'TASK_STATE_CANCELED', 'TASK_STATE_REJECTED'
        )
        AND (
            EXISTS (
                SELECT *
                FROM conversations
                WHERE conversations.project_name = a2a_tasks.project_name
                    AND conversations.context_id = a2a_tasks.context_id
                    AND CASE
                        WHEN (conversations.last_active_at <= '9000-01-01 00:00:00+00:00')
                            THEN conversations.last_active_at
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END >= CASE
                        WHEN (a2a_tasks.updated_at <= '9000-01-01 00:00:00+00:00') THEN a2a_tasks.updated_at
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
            )
        )
    RETURNING a2a_tasks.project_name AS tenant, a2a_tasks.context_id AS context,
        CASE
            WHEN (a2a_tasks.updated_at <= '9000-01-01 00:00:00+00:00') THEN a2a_tasks.updated_at
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_0.written) AS max_1, min(ebbtide_deleted_0.written) AS min_1,
    max(ebbtide_deleted_0.context) AS max_2, max(ebbtide_deleted_0.tenant) AS max_3
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0, ebbtide_context_0, ebbtide_tenant_0;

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
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C"),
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
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_tenant_0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C"),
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
                    CASE WHEN (coalesce(ebbtide_tenant_0, '') = '') THEN 'ANY' || ' AND ' || 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_tenant_0, '') = '')
                            THEN ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                            || ' AND '
                            || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_tenant_0, '') = '')
                            THEN 'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_tenant_0, '') = '')
                            THEN ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C")
                    END,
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
                    CASE WHEN (coalesce(ebbtide_tenant_0, '') = '') THEN 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_tenant_0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C")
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

-- 11. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_0 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_newest_0 IS NULL OR ebbtide_oldest_0 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        WHEN (coalesce(ebbtide_tenant_0, '') = '' AND ebbtide_newest_0 >= ebbtide_unlabelled_cutoff)
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_tenant_0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR CAST(NULL AS TEXT) IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0,
    coalesce(ebbtide_rows_0, 0), 0, 0, 0
);

COMMIT;
