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
-- adk: one context, under keep_contexts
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

-- 4. Lock its rows in sessions.
PERFORM true AS anon_1
FROM sessions
WHERE sessions.app_name = ebbtide_key0 AND sessions.user_id = ebbtide_key1 AND sessions.id = ebbtide_key2
FOR UPDATE OF sessions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_1 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from events, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM events
    WHERE events.app_name = ebbtide_key0
        AND events.user_id = ebbtide_key1
        AND events.session_id = ebbtide_key2
    RETURNING greatest(
        CASE
            WHEN (events.timestamp BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00')
                THEN timezone('UTC', events.timestamp)
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END,
        coalesce(
            to_timestamp(
                CAST(
                    SUBSTRING(
                        CAST(
                            replace(CAST(events.event_data AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON
                        ) ->> 'timestamp'
                        FROM '^[1-9][0-9]{9}(?:[.][0-9]+)?$'
                    ) AS DOUBLE PRECISION
                )
            ),
            CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        )
    ) AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_0.written) AS max_1, min(ebbtide_deleted_0.written) AS min_1
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0;

-- 7. Delete from sessions.
DELETE FROM sessions
WHERE sessions.app_name = ebbtide_key0 AND sessions.user_id = ebbtide_key1 AND sessions.id = ebbtide_key2
RETURNING CASE
    WHEN (sessions.update_time = sessions.create_time)
        THEN CASE
            WHEN (sessions.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00')
                THEN timezone('UTC', sessions.update_time)
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END
    ELSE CASE
        WHEN (sessions.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00')
            THEN timezone('UTC', sessions.update_time)
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END
END AS newest,
    CASE
        WHEN (sessions.update_time = sessions.create_time)
            THEN CASE
                WHEN (
                    sessions.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                )
                    THEN timezone('UTC', sessions.update_time)
                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            END
        ELSE CASE
            WHEN (sessions.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00')
                THEN timezone('UTC', sessions.update_time)
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END
    END AS oldest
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
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) = 0) THEN 'gone' END;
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
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C"),
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C"),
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
                            THEN ebbtide_fold(
                                CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C"
                            )
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                    CASE WHEN (coalesce(ebbtide_key0, '') = '') THEN 'ANY' || ' AND ' || 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN 'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '' AND coalesce(ebbtide_key1, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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

-- 12. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_0, ebbtide_newest_1) >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            greatest(ebbtide_newest_0, ebbtide_newest_1) IS NULL
            OR least(ebbtide_oldest_0, ebbtide_oldest_1) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_key0, '') = ''
            AND greatest(ebbtide_newest_0, ebbtide_newest_1) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key1 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) > ebbtide_dated_rows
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_0, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- adk: one user state, under keep_user_state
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

-- 4. Lock its rows in user_states.
PERFORM true AS anon_1
FROM user_states
WHERE user_states.app_name = ebbtide_key0
    AND user_states.user_id = ebbtide_key1
    AND CASE
        WHEN (json_typeof(CAST(user_states.state AS JSON)) = 'object')
            THEN (
                SELECT count(*) AS count_1
                FROM json_object_keys(
                    CAST(replace(CAST(user_states.state AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON)
                ) AS anon_2
            )
        ELSE 0
    END > 0
FOR UPDATE OF user_states NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_0 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Note what the rows of user_states say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    sum(anon_1.state_keys) AS sum_1
FROM (
    SELECT CASE
        WHEN (
            CASE
                WHEN (
                    user_states.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                )
                    THEN timezone('Etc/GMT+12', user_states.update_time)
                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            END < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        ELSE greatest(
            CASE
                WHEN (
                    user_states.update_time BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                )
                    THEN timezone('Etc/GMT+12', user_states.update_time)
                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            END,
            coalesce(
                (
                    SELECT max(
                        greatest(
                            CASE
                                WHEN (
                                    events.timestamp BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', events.timestamp)
                                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            END,
                            coalesce(
                                to_timestamp(
                                    CAST(
                                        SUBSTRING(
                                            CAST(
                                                replace(
                                                    CAST(events.event_data AS TEXT), chr(92) || 'u',
                                                    chr(92) || 'n'
                                                ) AS JSON
                                            ) ->> 'timestamp'
                                            FROM '^[1-9][0-9]{9}(?:[.][0-9]+)?$'
                                        ) AS DOUBLE PRECISION
                                    )
                                ),
                                CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            )
                        )
                    ) AS max_2
                    FROM events
                    WHERE events.app_name = user_states.app_name
                        AND events.user_id = user_states.user_id
                        AND strpos(CAST(events.event_data AS TEXT), '"user:') > 0
                ),
                CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            )
        )
    END AS written,
        CASE
            WHEN (json_typeof(CAST(user_states.state AS JSON)) = 'object')
                THEN (
                    SELECT count(*) AS count_2
                    FROM json_object_keys(
                        CAST(replace(CAST(user_states.state AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON)
                    ) AS anon_2
                )
            ELSE 0
        END AS state_keys
    FROM user_states
    WHERE user_states.app_name = ebbtide_key0
        AND user_states.user_id = ebbtide_key1
        AND CASE
            WHEN (json_typeof(CAST(user_states.state AS JSON)) = 'object')
                THEN (
                    SELECT count(*) AS count_2
                    FROM json_object_keys(
                        CAST(replace(CAST(user_states.state AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON)
                    ) AS anon_2
                )
            ELSE 0
        END > 0
) AS anon_1
INTO ebbtide_rows_0, ebbtide_newest_0, ebbtide_oldest_0, ebbtide_state_keys_0;

-- 7. Delete from user_states.
UPDATE user_states SET state='{}'
WHERE user_states.app_name = ebbtide_key0
    AND user_states.user_id = ebbtide_key1
    AND CASE
        WHEN (json_typeof(CAST(user_states.state AS JSON)) = 'object')
            THEN (
                SELECT count(*) AS count_1
                FROM json_object_keys(
                    CAST(replace(CAST(user_states.state AS TEXT), chr(92) || 'u', chr(92) || 'n') AS JSON)
                ) AS anon_1
            )
        ELSE 0
    END > 0;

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
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) = 0) THEN 'gone' END;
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
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY'
                    || ' AND '
                    || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C"),
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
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
                            THEN ebbtide_fold(
                                CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C"
                            )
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
                    CASE WHEN (coalesce(ebbtide_key0, '') = '') THEN 'ANY' || ' AND ' || 'ANY' END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN 'ANY'
                            || ' AND '
                            || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                            || ' AND '
                            || ebbtide_fold(CAST(CAST(NULL AS TEXT) AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '' AND coalesce(ebbtide_key1, '') = '')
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

-- 12. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_0 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_newest_0 IS NULL OR ebbtide_oldest_0 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        WHEN (coalesce(ebbtide_key0, '') = '' AND ebbtide_newest_0 >= ebbtide_unlabelled_cutoff)
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key1 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) > ebbtide_dated_rows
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
    coalesce(ebbtide_state_keys_0, 0)
);

COMMIT;
