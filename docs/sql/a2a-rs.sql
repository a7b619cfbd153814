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
-- a2a-rs: one context, under keep_contexts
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

-- 4. Lock its rows in contexts.
PERFORM true AS anon_1 FROM contexts WHERE contexts.id = ebbtide_key0 FOR UPDATE OF contexts NOWAIT;
GET DIAGNOSTICS ebbtide_locked_5 = ROW_COUNT;

-- 5. Lock its rows in tasks.
PERFORM true AS anon_1 FROM tasks WHERE tasks.context_id = ebbtide_key0 FOR UPDATE OF tasks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 6. Delete from push_notification_configs.
DELETE FROM push_notification_configs
WHERE (push_notification_configs.task_id) IN (
    SELECT tasks.id FROM tasks WHERE tasks.context_id = ebbtide_key0
);
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 7. Delete from task_history, noting what the rows said.
WITH ebbtide_deleted_1 AS (
    DELETE FROM task_history
    WHERE task_history.context_id = ebbtide_key0
        OR task_history.task_id = ANY (
            array((SELECT tasks.id FROM tasks WHERE tasks.context_id = ebbtide_key0))
        )
    RETURNING CASE
        WHEN (task_history.timestamp <= '9000-01-01 00:00:00+00:00') THEN task_history.timestamp
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE WHEN (task_history.message IS NULL) THEN 0 ELSE 1 END AS messages
)
SELECT count(*) AS count_1, max(ebbtide_deleted_1.written) AS max_1, min(ebbtide_deleted_1.written) AS min_1,
    sum(ebbtide_deleted_1.messages) AS sum_1
FROM ebbtide_deleted_1
INTO ebbtide_rows_1, ebbtide_newest_1, ebbtide_oldest_1, ebbtide_messages_1;

-- 8. Delete from tasks, noting what the rows said.
WITH ebbtide_deleted_2 AS (
    DELETE FROM tasks
    WHERE tasks.context_id = ebbtide_key0
    RETURNING CASE
        WHEN (tasks.updated_at <= '9000-01-01 00:00:00+00:00') THEN tasks.updated_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE
            WHEN (
                (
                    tasks.status_state IN (
                        'completed', 'failed', 'canceled', 'rejected', 'input-required', 'auth-required'
                    )
                ) IS NOT true
            )
                THEN 1
        END AS unfinished
)
SELECT count(*) AS count_1, max(ebbtide_deleted_2.written) AS max_1, min(ebbtide_deleted_2.written) AS min_1,
    max(ebbtide_deleted_2.unfinished) AS max_2
FROM ebbtide_deleted_2
INTO ebbtide_rows_2, ebbtide_newest_2, ebbtide_oldest_2, ebbtide_unfinished_2;

-- 9. Delete from context_digests, noting what the rows said.
WITH ebbtide_deleted_3 AS (
    DELETE FROM context_digests
    WHERE context_digests.context_id = ebbtide_key0
    RETURNING CASE
        WHEN (context_digests.created_at <= '9000-01-01 00:00:00+00:00') THEN context_digests.created_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_3.written) AS max_1, min(ebbtide_deleted_3.written) AS min_1
FROM ebbtide_deleted_3
INTO ebbtide_rows_3, ebbtide_newest_3, ebbtide_oldest_3;

-- 10. Delete from context_state, noting what the rows said.
WITH ebbtide_deleted_4 AS (
    DELETE FROM context_state
    WHERE context_state.scope_key = ebbtide_key0 AND context_state.scope = 'context'
    RETURNING CASE
        WHEN (context_state.updated_at <= '9000-01-01 00:00:00+00:00') THEN context_state.updated_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_4.written) AS max_1, min(ebbtide_deleted_4.written) AS min_1
FROM ebbtide_deleted_4
INTO ebbtide_rows_4, ebbtide_newest_4, ebbtide_oldest_4;

-- 11. Delete from contexts.
DELETE FROM contexts
WHERE contexts.id = ebbtide_key0
RETURNING CASE
    WHEN (contexts.updated_at <= '9000-01-01 00:00:00+00:00') THEN contexts.updated_at
    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
END AS newest,
    CASE
        WHEN (contexts.updated_at <= '9000-01-01 00:00:00+00:00') THEN contexts.updated_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS oldest,
    contexts.owner AS owner
INTO ebbtide_newest_5, ebbtide_oldest_5, ebbtide_owner_5;
GET DIAGNOSTICS ebbtide_rows_5 = ROW_COUNT;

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
    WHEN (
        coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_3, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0) = 0
    )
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
                    || ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_owner_5, '') = '')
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
                    ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_owner_5, '') = '')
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
        WHEN (
            greatest(
                ebbtide_newest_1, ebbtide_newest_2, ebbtide_newest_3, ebbtide_newest_4, ebbtide_newest_5
            ) >= ebbtide_cutoff
        )
            THEN 'recent'
        WHEN (ebbtide_unfinished_2 IS NOT NULL) THEN 'unfinished'
        WHEN (
            greatest(
                ebbtide_newest_1, ebbtide_newest_2, ebbtide_newest_3, ebbtide_newest_4, ebbtide_newest_5
            ) IS NULL
            OR least(
                ebbtide_oldest_1, ebbtide_oldest_2, ebbtide_oldest_3, ebbtide_oldest_4, ebbtide_oldest_5
            ) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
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
        OR ebbtide_owner_5 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_3, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 18. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT true AS anon_1 FROM contexts WHERE contexts.id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM tasks WHERE tasks.context_id = ebbtide_key0))
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM context_state
                WHERE context_state.scope_key = ebbtide_key0 AND context_state.scope = 'context'
            )
        )
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 19. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1,
    coalesce(ebbtide_rows_2, 0), coalesce(ebbtide_messages_1, 0), coalesce(ebbtide_rows_3, 0),
    coalesce(ebbtide_rows_4, 0)
);

COMMIT;

-- ===========================================================================================================
-- a2a-rs: one user state, under keep_user_state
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

-- 4. Delete from context_state, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM context_state
    WHERE context_state.scope_key = ebbtide_key0 AND context_state.scope = 'user'
    RETURNING CASE
        WHEN (context_state.updated_at <= '9000-01-01 00:00:00+00:00') THEN context_state.updated_at
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_0.written) AS max_1, min(ebbtide_deleted_0.written) AS min_1
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0;

-- 5. Stop if a trigger, rule or foreign key has changed.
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

-- 6. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 7. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 8. Stop if a hold covers it.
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
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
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
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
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
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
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
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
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

-- 9. Stop unless the deleted rows were free to go.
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

-- 10. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key0 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            SELECT true AS anon_1
            FROM context_state
            WHERE context_state.scope_key = ebbtide_key0 AND context_state.scope = 'user'
        )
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0,
    coalesce(ebbtide_rows_0, 0)
);

COMMIT;
