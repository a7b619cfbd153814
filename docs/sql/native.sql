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
-- native: one context, under keep_contexts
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

-- 4. Lock its rows in ebbtide_contexts.
PERFORM true AS anon_1
FROM ebbtide_contexts
WHERE ebbtide_contexts.tenant = ebbtide_key0 AND ebbtide_contexts.id = ebbtide_key1
FOR UPDATE OF ebbtide_contexts NOWAIT;
GET DIAGNOSTICS ebbtide_locked_5 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_5 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from ebbtide_push_configs.
DELETE FROM ebbtide_push_configs
WHERE (ebbtide_push_configs.tenant, ebbtide_push_configs.task_id) IN (
    SELECT ebbtide_tasks.tenant, ebbtide_tasks.id
    FROM ebbtide_tasks
    WHERE ebbtide_tasks.tenant = ebbtide_key0 AND ebbtide_tasks.context_id = ebbtide_key1
);
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 7. Delete from ebbtide_tasks, noting what the rows said.
WITH ebbtide_deleted_1 AS (
    DELETE FROM ebbtide_tasks
    WHERE ebbtide_tasks.tenant = ebbtide_key0 AND ebbtide_tasks.context_id = ebbtide_key1
    RETURNING CASE
        WHEN (
            (
                ebbtide_tasks.state IN (
                    'completed', 'failed', 'canceled', 'rejected', 'input_required', 'auth_required'
                )
            ) IS NOT true
        )
            THEN 1
    END AS unfinished
)
SELECT count(*) AS count_1, max(ebbtide_deleted_1.unfinished) AS max_1
FROM ebbtide_deleted_1
INTO ebbtide_rows_1, ebbtide_unfinished_1;

-- 8. Delete from ebbtide_messages.
DELETE FROM ebbtide_messages
WHERE ebbtide_messages.tenant = ebbtide_key0 AND ebbtide_messages.context_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

-- 9. Delete from ebbtide_digests.
DELETE FROM ebbtide_digests
WHERE ebbtide_digests.tenant = ebbtide_key0 AND ebbtide_digests.context_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_3 = ROW_COUNT;

-- 10. Delete from ebbtide_context_state.
DELETE FROM ebbtide_context_state
WHERE ebbtide_context_state.tenant = ebbtide_key0 AND ebbtide_context_state.context_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_4 = ROW_COUNT;

-- 11. Delete from ebbtide_contexts.
DELETE FROM ebbtide_contexts
WHERE ebbtide_contexts.tenant = ebbtide_key0 AND ebbtide_contexts.id = ebbtide_key1
RETURNING ebbtide_contexts.updated_at AS newest, ebbtide_contexts.updated_at AS oldest,
    ebbtide_contexts.owner AS owner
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
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_5, 0) = 0) THEN 'gone' END;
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
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_5 AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_owner_5, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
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
        WHEN (ebbtide_newest_5 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_unfinished_1 IS NOT NULL) THEN 'unfinished'
        WHEN (ebbtide_newest_5 IS NULL OR ebbtide_oldest_5 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 17. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        ebbtide_key0 IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_5 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_5, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 18. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1,
    coalesce(ebbtide_rows_1, 0), coalesce(ebbtide_rows_2, 0), coalesce(ebbtide_rows_3, 0),
    coalesce(ebbtide_rows_4, 0)
);

COMMIT;

-- ===========================================================================================================
-- native: one user state, under keep_user_state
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

-- 4. Lock its rows in ebbtide_users.
PERFORM true AS anon_1
FROM ebbtide_users
WHERE ebbtide_users.tenant = ebbtide_key0 AND ebbtide_users.owner = ebbtide_key1
FOR UPDATE OF ebbtide_users NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_1 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from ebbtide_user_state.
DELETE FROM ebbtide_user_state
WHERE ebbtide_user_state.tenant = ebbtide_key0 AND ebbtide_user_state.owner = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 7. Delete from ebbtide_users.
DELETE FROM ebbtide_users
WHERE ebbtide_users.tenant = ebbtide_key0 AND ebbtide_users.owner = ebbtide_key1
RETURNING ebbtide_users.updated_at AS newest, ebbtide_users.updated_at AS oldest
INTO ebbtide_newest_1, ebbtide_oldest_1;
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 8. Stop if a trigger, rule or foreign key has changed.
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

-- 9. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_1, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 11. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.full_key IN (
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_key1, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
                LIMIT 1
            ) IS NOT NULL
        )
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 12. Stop unless the deleted rows were free to go.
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

-- 13. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        ebbtide_key0 IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key1 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_1, 0) > ebbtide_dated_rows
    )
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0,
    coalesce(ebbtide_rows_0, 0)
);

COMMIT;

-- ===========================================================================================================
-- native: one stray push config, under keep_contexts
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

-- 4. Lock its rows in ebbtide_push_configs.
PERFORM true AS anon_1
FROM ebbtide_push_configs
WHERE ebbtide_push_configs.tenant = ebbtide_key0
    AND ebbtide_push_configs.task_id = ebbtide_key1
    AND ebbtide_push_configs.id = ebbtide_key2
    AND ebbtide_push_configs.owner = ebbtide_key3
    AND NOT (
        EXISTS (
            SELECT ebbtide_tasks.context_id
            FROM ebbtide_tasks
            WHERE ebbtide_tasks.tenant = ebbtide_push_configs.tenant
                AND ebbtide_tasks.id = ebbtide_push_configs.task_id
        )
    )
FOR UPDATE OF ebbtide_push_configs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_0 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from ebbtide_push_configs.
DELETE FROM ebbtide_push_configs
WHERE ebbtide_push_configs.tenant = ebbtide_key0
    AND ebbtide_push_configs.task_id = ebbtide_key1
    AND ebbtide_push_configs.id = ebbtide_key2
    AND ebbtide_push_configs.owner = ebbtide_key3
    AND NOT (
        EXISTS (
            SELECT ebbtide_tasks.context_id
            FROM ebbtide_tasks
            WHERE ebbtide_tasks.tenant = ebbtide_push_configs.tenant
                AND ebbtide_tasks.id = ebbtide_push_configs.task_id
        )
    )
RETURNING ebbtide_push_configs.updated_at AS newest, ebbtide_push_configs.updated_at AS oldest
INTO ebbtide_newest_0, ebbtide_oldest_0;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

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
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key3 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key3 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_key3, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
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
        ebbtide_key0 IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key3 IS DISTINCT FROM ebbtide_owner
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0, 0
);

COMMIT;

-- ===========================================================================================================
-- native: one guest push config, only when erased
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

-- 4. Lock its rows in ebbtide_push_configs.
PERFORM true AS anon_1
FROM ebbtide_push_configs
WHERE ebbtide_push_configs.tenant = ebbtide_key0
    AND ebbtide_push_configs.task_id = ebbtide_key1
    AND ebbtide_push_configs.id = ebbtide_key2
    AND ebbtide_push_configs.owner = ebbtide_key3
    AND ebbtide_push_configs.owner != ''
    AND (
        EXISTS (
            SELECT ebbtide_tasks.context_id
            FROM ebbtide_tasks
            WHERE ebbtide_tasks.tenant = ebbtide_push_configs.tenant
                AND ebbtide_tasks.id = ebbtide_push_configs.task_id
                AND ebbtide_tasks.owner IS DISTINCT FROM ebbtide_push_configs.owner
        )
    )
FOR UPDATE OF ebbtide_push_configs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_0 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from ebbtide_push_configs.
DELETE FROM ebbtide_push_configs
WHERE ebbtide_push_configs.tenant = ebbtide_key0
    AND ebbtide_push_configs.task_id = ebbtide_key1
    AND ebbtide_push_configs.id = ebbtide_key2
    AND ebbtide_push_configs.owner = ebbtide_key3
    AND ebbtide_push_configs.owner != ''
    AND (
        EXISTS (
            SELECT ebbtide_tasks.context_id
            FROM ebbtide_tasks
            WHERE ebbtide_tasks.tenant = ebbtide_push_configs.tenant
                AND ebbtide_tasks.id = ebbtide_push_configs.task_id
                AND ebbtide_tasks.owner IS DISTINCT FROM ebbtide_push_configs.owner
        )
    )
RETURNING ebbtide_push_configs.updated_at AS newest, ebbtide_push_configs.updated_at AS oldest,
    (
        SELECT ebbtide_tasks.context_id
        FROM ebbtide_tasks
        WHERE ebbtide_tasks.tenant = ebbtide_push_configs.tenant
            AND ebbtide_tasks.id = ebbtide_push_configs.task_id
    ) AS context
INTO ebbtide_newest_0, ebbtide_oldest_0, ebbtide_context_0;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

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
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key3 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key3 AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_key3, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_context_0 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
                LIMIT 1
            ) IS NOT NULL
        )
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 11. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif('expired', 'expired');
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (ebbtide_key0 IS DISTINCT FROM ebbtide_tenant OR ebbtide_key3 IS DISTINCT FROM ebbtide_owner)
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0, 0
);

COMMIT;

-- ===========================================================================================================
-- native: one task, under keep_finished_tasks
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

-- 4. Lock its rows in ebbtide_tasks.
PERFORM true AS anon_1
FROM ebbtide_tasks
WHERE ebbtide_tasks.tenant = ebbtide_key0
    AND ebbtide_tasks.id = ebbtide_key1
    AND ebbtide_tasks.state IN ('completed', 'failed', 'canceled', 'rejected')
FOR UPDATE OF ebbtide_tasks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_1 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from ebbtide_push_configs.
DELETE FROM ebbtide_push_configs
WHERE ebbtide_push_configs.tenant = ebbtide_key0 AND ebbtide_push_configs.task_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 7. Delete from ebbtide_tasks.
DELETE FROM ebbtide_tasks
WHERE ebbtide_tasks.tenant = ebbtide_key0
    AND ebbtide_tasks.id = ebbtide_key1
    AND ebbtide_tasks.state IN ('completed', 'failed', 'canceled', 'rejected')
RETURNING ebbtide_tasks.updated_at AS newest, ebbtide_tasks.updated_at AS oldest,
    ebbtide_tasks.context_id AS context, ebbtide_tasks.owner AS owner
INTO ebbtide_newest_1, ebbtide_oldest_1, ebbtide_context_1, ebbtide_owner_1;
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 8. Stop if a trigger, rule or foreign key has changed.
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

-- 9. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_1, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 11. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            (
                SELECT 1
                FROM ebbtide_holds
                WHERE ebbtide_holds.full_key IN (
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_1 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_1 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_context_1 AS text) COLLATE "C"),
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
                        WHEN (coalesce(ebbtide_owner_1, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_context_1 AS text) COLLATE "C")
                    END,
                    NULL
                )
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                ORDER BY ebbtide_holds.any_owner_key
                LIMIT 1
            ) IS NOT NULL
        )
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 12. Stop unless the deleted rows were free to go.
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

-- 13. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        ebbtide_key0 IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_1 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_1, 0) > ebbtide_dated_rows
    )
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0,
    coalesce(ebbtide_rows_1, 0), 0, 0, 0
);

COMMIT;
