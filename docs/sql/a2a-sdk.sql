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
-- a2a-sdk: one context, under keep_contexts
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

-- 4. Lock its rows in task_versions.
PERFORM true AS anon_1
FROM task_versions JOIN tasks ON task_versions.task_id = tasks.id
WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
FOR UPDATE OF task_versions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 5. Lock its rows in tasks.
PERFORM true AS anon_1
FROM tasks
WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
FOR UPDATE OF tasks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 6. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_3 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 7. Delete from push_notification_configs.
DELETE FROM push_notification_configs
WHERE (push_notification_configs.task_id) IN (
    SELECT tasks.id
    FROM tasks
    WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
);
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 8. Delete from task_events.
DELETE FROM task_events
WHERE (task_events.task_id) IN (
    SELECT tasks.id
    FROM tasks
    WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
);
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 9. Delete from task_versions.
DELETE FROM task_versions
WHERE (task_versions.task_id) IN (
    SELECT tasks.id
    FROM tasks
    WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
);
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

-- 10. Delete from tasks, noting what the rows said.
WITH ebbtide_deleted_3 AS (
    DELETE FROM tasks
    WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
    RETURNING tasks.owner AS owner,
        CASE
            WHEN (strpos(replace(CAST(tasks.status AS TEXT), chr(92) || chr(92), ''), chr(92) || 'u0000') > 0)
                THEN CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            ELSE CASE
                WHEN (tasks.last_updated IS NULL)
                    THEN CASE
                        WHEN (
                            (
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'timestamp'
                            ) LIKE '20__-__-__T__:__:__.______+00:00'
                            AND translate(
                                substr(
                                    CAST(
                                        replace(
                                            CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                        ) AS JSON
                                    ) ->> 'timestamp',
                                    6, 5
                                ),
                                '23456789', '11111111'
                            ) IN (
                                '01-01', '01-10', '01-11', '10-01', '10-10', '10-11', '11-01', '11-10',
                                '11-11'
                            )
                        )
                            THEN coalesce(
                                CAST(
                                    jsonb_path_query_first(
                                        to_jsonb(
                                            CAST(
                                                CAST(
                                                    replace(
                                                        CAST(tasks.status AS TEXT), chr(92) || 'u',
                                                        chr(92) || 'n'
                                                    ) AS JSON
                                                ) ->> 'timestamp' AS TEXT
                                            )
                                        ),
                                        $$$.datetime("YYYY-MM-DD\"T\"HH24:MI:SS.USTZH:TZM")$$, '{}', true
                                    ) #>> '{}' AS TIMESTAMP WITH TIME ZONE
                                ),
                                CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            )
                        WHEN (
                            (
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'timestamp'
                            ) ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?( ?(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)| UTC)$'
                        )
                            THEN CAST(
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'timestamp' AS TIMESTAMP WITH TIME ZONE
                            )
                        WHEN (
                            (
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'timestamp'
                            ) ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?$'
                        )
                            THEN timezone(
                                'Etc/GMT+12',
                                CAST(
                                    CAST(
                                        replace(
                                            CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                        ) AS JSON
                                    ) ->> 'timestamp' AS TIMESTAMP WITHOUT TIME ZONE
                                )
                            )
                        WHEN (
                            (
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'timestamp'
                            ) ~ '^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26]))-02-29)[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)? (Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?) [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$'
                        )
                            THEN CAST(
                                regexp_replace(
                                    CAST(
                                        replace(
                                            CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                        ) AS JSON
                                    ) ->> 'timestamp',
                                    ' [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?$', ''
                                ) AS TIMESTAMP WITH TIME ZONE
                            )
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                ELSE CASE
                    WHEN (
                        tasks.last_updated BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                    )
                        THEN timezone('UTC', tasks.last_updated)
                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                END
            END
        END AS written,
        CASE
            WHEN (
                (
                    CASE
                        WHEN (
                            (
                                CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'state'
                            ) IN (
                                'input-required', 'auth-required', 'TASK_STATE_INPUT_REQUIRED',
                                'TASK_STATE_AUTH_REQUIRED'
                            )
                        )
                            THEN CASE
                                WHEN (
                                    (
                                        CAST(
                                            replace(
                                                CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                            ) AS JSON
                                        ) ->> 'message'
                                    ) IS NULL
                                    AND (
                                        (
                                            CAST(
                                                replace(
                                                    CAST(tasks.history AS TEXT), chr(92) || 'u',
                                                    chr(92) || 'n'
                                                ) AS JSON
                                            ) -> -1
                                        ) ->> 'role'
                                    ) IN ('user', 'ROLE_USER')
                                    AND (
                                        (
                                            CAST(
                                                replace(
                                                    CAST(tasks.history AS TEXT), chr(92) || 'u',
                                                    chr(92) || 'n'
                                                ) AS JSON
                                            ) -> -2
                                        ) ->> 'role'
                                    ) IN ('agent', 'ROLE_AGENT')
                                )
                                    THEN 'working'
                                ELSE CAST(
                                    replace(
                                        CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n'
                                    ) AS JSON
                                ) ->> 'state'
                            END
                        ELSE CAST(
                            replace(CAST(tasks.status AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON
                        ) ->> 'state'
                    END IN (
                        'completed', 'failed', 'canceled', 'rejected', 'input-required', 'auth-required',
                        'TASK_STATE_COMPLETED', 'TASK_STATE_FAILED', 'TASK_STATE_CANCELED',
                        'TASK_STATE_REJECTED', 'TASK_STATE_INPUT_REQUIRED', 'TASK_STATE_AUTH_REQUIRED'
                    )
                ) IS NOT true
            )
                THEN 1
        END AS unfinished,
        CASE
            WHEN (json_typeof(CAST(tasks.history AS JSON)) = 'array')
                THEN json_array_length(CAST(tasks.history AS JSON))
            ELSE 0
        END AS messages
)
SELECT count(*) AS count_1, max(ebbtide_deleted_3.written) AS max_1, min(ebbtide_deleted_3.written) AS min_1,
    max(ebbtide_deleted_3.unfinished) AS max_2, max(ebbtide_deleted_3.owner) AS max_3,
    sum(ebbtide_deleted_3.messages) AS sum_1
FROM ebbtide_deleted_3
INTO ebbtide_rows_3, ebbtide_newest_3, ebbtide_oldest_3, ebbtide_unfinished_3, ebbtide_owner_3,
    ebbtide_messages_3;

-- 11. Stop if a trigger, rule or foreign key has changed.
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

-- 12. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_3, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 14. Stop if a hold covers it.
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
                    || ebbtide_fold(CAST(ebbtide_owner_3 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST('default' AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_owner_3 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_owner_3, '') = '')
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
                    ebbtide_fold(CAST(ebbtide_owner_3 AS text) COLLATE "C") || ' AND ' || 'ANY',
                    'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(ebbtide_owner_3 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_owner_3, '') = '')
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

-- 15. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_3 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_unfinished_3 IS NOT NULL) THEN 'unfinished'
        WHEN (ebbtide_newest_3 IS NULL OR ebbtide_oldest_3 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 16. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_3 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR coalesce(ebbtide_rows_3, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 17. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            SELECT true AS anon_1
            FROM tasks
            WHERE tasks.context_id = ebbtide_key0 AND coalesce('=' || tasks.owner, '') = ebbtide_key1
        )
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
    coalesce(ebbtide_rows_3, 0), coalesce(ebbtide_messages_3, 0), 0, 0
);

COMMIT;
