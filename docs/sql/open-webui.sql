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
-- open-webui: one context, under keep_contexts
-- ebbtide_value0 is 'shared_chat'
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

-- 4. Lock its rows in chat.
PERFORM true AS anon_1 FROM chat WHERE chat.id = ebbtide_key0 FOR UPDATE OF chat NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_6 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in chat_file.
PERFORM true AS anon_1 FROM chat_file WHERE chat_file.chat_id = ebbtide_key0 FOR UPDATE OF chat_file NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 7. Wait for other deletions that share its rows in file.
PERFORM true AS anon_1
FROM file
WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
ORDER BY file.id
FOR UPDATE OF file;

-- 8. Lock its rows in file.
PERFORM true AS anon_1
FROM file
WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
    AND NOT (
        EXISTS (
            SELECT *
            FROM chat_file
            WHERE chat_file.file_id = file.id AND (chat_file.chat_id = ebbtide_key0) IS NOT true
        )
    )
FOR UPDATE OF file NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 9. Delete from feedback, access_grant, shared_chat, file, chat_file, chat_message, chat, noting what the
-- rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM feedback
    WHERE (
        CAST(
            CASE
                WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                    THEN regexp_replace(
                        CAST(feedback.meta AS TEXT),
                        replace('(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~', chr(92) || chr(92)),
                        chr(92) || '1', 'gi'
                    )
                ELSE CAST(feedback.meta AS TEXT)
            END AS JSON
        ) ->> 'chat_id'
    ) = ebbtide_key0
    RETURNING nullif(
        coalesce('\x1f' || replace(nullif(feedback.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''), ''
    ) AS authors
),
ebbtide_deleted_1 AS (
    DELETE FROM access_grant
    WHERE access_grant.resource_id = ebbtide_key0 AND access_grant.resource_type IN (ebbtide_value0)
    RETURNING true AS found
),
ebbtide_deleted_2 AS (
    DELETE FROM shared_chat WHERE shared_chat.chat_id = ebbtide_key0 RETURNING true AS found
),
ebbtide_deleted_3 AS (
    DELETE FROM file
    WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
        AND NOT (
            EXISTS (
                SELECT *
                FROM chat_file
                WHERE chat_file.file_id = file.id AND (chat_file.chat_id = ebbtide_key0) IS NOT true
            )
        )
    RETURNING nullif(
        coalesce('\x1f' || replace(nullif(file.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''), ''
    ) AS authors
),
ebbtide_deleted_4 AS (DELETE FROM chat_file WHERE chat_file.chat_id = ebbtide_key0 RETURNING true AS found),
ebbtide_deleted_5 AS (
    DELETE FROM chat_message
    WHERE chat_message.chat_id = ebbtide_key0
    RETURNING CASE
        WHEN (chat_message.updated_at BETWEEN 946684800 AND 221845392000)
            THEN to_timestamp(CAST(chat_message.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        nullif(
            coalesce('\x1f' || replace(nullif(chat_message.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''),
            ''
        ) AS authors,
        CASE
            WHEN ((lower(CAST(chat_message.done AS TEXT)) NOT IN ('true', 't', '1', '1.0', 'yes', 'y', 'on')))
                THEN 4
        END AS keep_rule
),
ebbtide_deleted_6 AS (
    DELETE FROM chat
    WHERE chat.id = ebbtide_key0
    RETURNING chat.user_id AS owner,
        CASE
            WHEN (chat.updated_at BETWEEN 946684800 AND 221845392000)
                THEN to_timestamp(CAST(chat.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END AS written,
        CASE
            WHEN ((lower(CAST(chat.pinned AS TEXT)) NOT IN ('false', 'f', '0', '0.0', 'no', 'n', 'off')))
                THEN 0
            WHEN (chat.share_id IS NOT NULL) THEN 1
            WHEN (chat.timer_at IS NOT NULL) THEN 2
            WHEN (
                (json_typeof(chat.meta) NOT IN ('object', 'null'))
                OR (
                    EXISTS (
                        SELECT *
                        FROM chat AS ebbtide_other
                        WHERE ebbtide_other.id = (
                            CAST(
                                CASE
                                    WHEN (strpos(CAST(chat.meta AS TEXT), chr(92) || 'u') > 0)
                                        THEN regexp_replace(
                                            CAST(chat.meta AS TEXT),
                                            replace(
                                                '(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~',
                                                chr(92) || chr(92)
                                            ),
                                            chr(92) || '1', 'gi'
                                        )
                                    ELSE CAST(chat.meta AS TEXT)
                                END AS JSON
                            ) ->> 'parent_chat_id'
                        )
                    )
                )
            )
                THEN 3
        END AS keep_rule
)
SELECT anon_1.count_1, anon_1.string_agg_1, anon_2.count_2, anon_3.count_3, anon_4.count_4,
    anon_4.string_agg_2, anon_5.count_5, anon_6.count_6, anon_6.max_1, anon_6.min_1, anon_6.min_2,
    anon_6.string_agg_3, anon_7.count_7, anon_7.max_2, anon_7.min_3, anon_7.min_4, anon_7.max_3
FROM (
    SELECT count(*) AS count_1, string_agg(DISTINCT ebbtide_deleted_0.authors, '') AS string_agg_1
    FROM ebbtide_deleted_0
) AS anon_1
    JOIN (SELECT count(*) AS count_2 FROM ebbtide_deleted_1) AS anon_2 ON true
    JOIN (SELECT count(*) AS count_3 FROM ebbtide_deleted_2) AS anon_3 ON true
    JOIN (
        SELECT count(*) AS count_4, string_agg(DISTINCT ebbtide_deleted_3.authors, '') AS string_agg_2
        FROM ebbtide_deleted_3
    ) AS anon_4 ON true
    JOIN (SELECT count(*) AS count_5 FROM ebbtide_deleted_4) AS anon_5 ON true
    JOIN (
        SELECT count(*) AS count_6, max(ebbtide_deleted_5.written) AS max_1,
            min(ebbtide_deleted_5.written) AS min_1, min(ebbtide_deleted_5.keep_rule) AS min_2,
            string_agg(DISTINCT ebbtide_deleted_5.authors, '') AS string_agg_3
        FROM ebbtide_deleted_5
    ) AS anon_6 ON true
    JOIN (
        SELECT count(*) AS count_7, max(ebbtide_deleted_6.written) AS max_2,
            min(ebbtide_deleted_6.written) AS min_3, min(ebbtide_deleted_6.keep_rule) AS min_4,
            max(ebbtide_deleted_6.owner) AS max_3
        FROM ebbtide_deleted_6
    ) AS anon_7 ON true
INTO ebbtide_rows_0, ebbtide_authors_0, ebbtide_rows_1, ebbtide_rows_2, ebbtide_rows_3, ebbtide_authors_3,
    ebbtide_rows_4, ebbtide_rows_5, ebbtide_newest_5, ebbtide_oldest_5, ebbtide_keep_rule_5,
    ebbtide_authors_5, ebbtide_rows_6, ebbtide_newest_6, ebbtide_oldest_6, ebbtide_keep_rule_6,
    ebbtide_owner_6;

-- 10. Stop if a trigger, rule or foreign key has changed.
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

-- 11. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_0, 0)
        + coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0)
        + coalesce(ebbtide_rows_6, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 13. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            EXISTS (
                SELECT 1
                FROM unnest(
                    string_to_array(
                        concat(
                            replace(coalesce(ebbtide_owner_6, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_0, '')
                                        || coalesce(ebbtide_authors_3, '')
                                        || coalesce(ebbtide_authors_5, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_6, '\x1f', ' ') || '\x1f', ''), ''
                                ),
                                ''
                            ),
                            ' '
                        ),
                        '\x1f'
                    )
                ) AS anon_1(part)
                WHERE (
                    SELECT 1
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.full_key IN (
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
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
                                WHEN (coalesce(ebbtide_owner_6, '') = '')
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
                            ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C") || ' AND ' || 'ANY',
                            'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                            ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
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
                                WHEN (coalesce(ebbtide_owner_6, '') = '')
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
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 14. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_5, ebbtide_newest_6) >= ebbtide_cutoff) THEN 'recent'
        WHEN CASE
            WHEN (least(ebbtide_keep_rule_5, ebbtide_keep_rule_6) = 4)
                THEN greatest(ebbtide_newest_5, ebbtide_newest_6) >= (
                    ebbtide_holds_at - (interval '1 second' * 604800)
                )
            ELSE least(ebbtide_keep_rule_5, ebbtide_keep_rule_6) IS NOT NULL
        END
            THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_5, ebbtide_newest_6) IS NULL
            OR least(ebbtide_oldest_5, ebbtide_oldest_6) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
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
        OR ebbtide_owner_6 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0)
            + coalesce(ebbtide_rows_6, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 16. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT true AS anon_1 FROM chat WHERE chat.id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM chat_message WHERE chat_message.chat_id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM chat_file WHERE chat_file.chat_id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM shared_chat WHERE shared_chat.chat_id = ebbtide_key0))
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM access_grant
                WHERE access_grant.resource_id = ebbtide_key0
                    AND access_grant.resource_type IN (ebbtide_value0)
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM feedback
                WHERE (
                    CAST(
                        CASE
                            WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                                THEN regexp_replace(
                                    CAST(feedback.meta AS TEXT),
                                    replace(
                                        '(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~',
                                        chr(92) || chr(92)
                                    ),
                                    chr(92) || '1', 'gi'
                                )
                            ELSE CAST(feedback.meta AS TEXT)
                        END AS JSON
                    ) ->> 'chat_id'
                ) = ebbtide_key0
            )
        )
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 17. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_5, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- open-webui: one user state, under keep_user_state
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

-- 4. Delete from memory, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM memory
    WHERE memory.user_id = ebbtide_key0
    RETURNING CASE
        WHEN (memory.updated_at BETWEEN 946684800 AND 221845392000)
            THEN to_timestamp(CAST(memory.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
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
    WHEN (EXISTS (SELECT true AS anon_1 FROM memory WHERE memory.user_id = ebbtide_key0)) THEN 'written_since'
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

-- ===========================================================================================================
-- open-webui: one user record, only when erased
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

-- 4. Delete from feedback.
DELETE FROM feedback
WHERE feedback.user_id = ebbtide_key0
    AND (
        (
            CAST(
                CASE
                    WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                        THEN regexp_replace(
                            CAST(feedback.meta AS TEXT),
                            replace(
                                '(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~', chr(92) || chr(92)
                            ),
                            chr(92) || '1', 'gi'
                        )
                    ELSE CAST(feedback.meta AS TEXT)
                END AS JSON
            ) ->> 'chat_id'
        ) IS NOT NULL
    ) IS NOT true;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 5. Delete from file.
DELETE FROM file
WHERE file.user_id = ebbtide_key0
    AND NOT (EXISTS (SELECT * FROM chat_file WHERE chat_file.file_id = file.id));
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 6. Stop if a trigger, rule or foreign key has changed.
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

-- 7. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 8. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 9. Stop if a hold covers it.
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

-- 10. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif('expired', 'expired');
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN ('default' IS DISTINCT FROM ebbtide_tenant OR ebbtide_key0 IS DISTINCT FROM ebbtide_owner)
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM feedback
                WHERE feedback.user_id = ebbtide_key0
                    AND (
                        (
                            CAST(
                                CASE
                                    WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                                        THEN regexp_replace(
                                            CAST(feedback.meta AS TEXT),
                                            replace(
                                                '(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~',
                                                chr(92) || chr(92)
                                            ),
                                            chr(92) || '1', 'gi'
                                        )
                                    ELSE CAST(feedback.meta AS TEXT)
                                END AS JSON
                            ) ->> 'chat_id'
                        ) IS NOT NULL
                    ) IS NOT true
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM file
                WHERE file.user_id = ebbtide_key0
                    AND NOT (EXISTS (SELECT * FROM chat_file WHERE chat_file.file_id = file.id))
            )
        )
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
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0,
    (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0))
);

COMMIT;

-- ===========================================================================================================
-- open-webui: one redaction, under redact_after
-- ebbtide_blank1 is '""'
-- ebbtide_value0 is 'shared_chat'
-- ebbtide_blank2 is '{"history": {"messages": {}, "currentId": null}, "messages": []}'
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

-- 4. Lock its rows in chat.
PERFORM true AS anon_1 FROM chat WHERE chat.id = ebbtide_key0 FOR UPDATE OF chat NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_6 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in chat_file.
PERFORM true AS anon_1 FROM chat_file WHERE chat_file.chat_id = ebbtide_key0 FOR UPDATE OF chat_file NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 7. Wait for other deletions that share its rows in file.
PERFORM true AS anon_1
FROM file
WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
ORDER BY file.id
FOR UPDATE OF file;

-- 8. Lock its rows in file.
PERFORM true AS anon_1
FROM file
WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
    AND NOT (
        EXISTS (
            SELECT *
            FROM chat_file
            WHERE chat_file.file_id = file.id AND (chat_file.chat_id = ebbtide_key0) IS NOT true
        )
    )
FOR UPDATE OF file NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 9. Lock its rows with text in chat_message.
PERFORM true AS anon_1
FROM chat_message
WHERE chat_message.chat_id = ebbtide_key0
    AND (CAST(chat_message.content AS TEXT) COLLATE "C") != CAST(
        CAST(CAST(ebbtide_blank1 AS TEXT) AS json) AS TEXT
    )
FOR UPDATE OF chat_message NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_5 = ROW_COUNT;

-- 10. Lock its rows with text in feedback.
PERFORM true AS anon_1
FROM feedback
WHERE (
    CAST(
        CASE
            WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                THEN regexp_replace(
                    CAST(feedback.meta AS TEXT),
                    replace('(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~', chr(92) || chr(92)),
                    chr(92) || '1', 'gi'
                )
            ELSE CAST(feedback.meta AS TEXT)
        END AS JSON
    ) ->> 'chat_id'
) = ebbtide_key0
    AND feedback.snapshot IS NOT NULL
FOR UPDATE OF feedback NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_0 = ROW_COUNT;

-- 11. Note what the rows of feedback say.
SELECT count(*) AS count_1, sum(anon_1.texts) AS sum_1,
    string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT CASE WHEN (feedback.snapshot IS NOT NULL) THEN 1 END AS texts,
        nullif(
            coalesce('\x1f' || replace(nullif(feedback.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''), ''
        ) AS authors
    FROM feedback
    WHERE (
        CAST(
            CASE
                WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                    THEN regexp_replace(
                        CAST(feedback.meta AS TEXT),
                        replace('(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~', chr(92) || chr(92)),
                        chr(92) || '1', 'gi'
                    )
                ELSE CAST(feedback.meta AS TEXT)
            END AS JSON
        ) ->> 'chat_id'
    ) = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_0, ebbtide_texts_0, ebbtide_authors_0;

-- 12. Note what the rows of access_grant say.
SELECT count(*) AS count_1
FROM (
    SELECT true AS found
    FROM access_grant
    WHERE access_grant.resource_id = ebbtide_key0 AND access_grant.resource_type IN (ebbtide_value0)
) AS anon_1
INTO ebbtide_rows_1;

-- 13. Note what the rows of file say.
SELECT count(*) AS count_1, string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT nullif(
        coalesce('\x1f' || replace(nullif(file.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''), ''
    ) AS authors
    FROM file
    WHERE (file.id) IN (SELECT chat_file.file_id FROM chat_file WHERE chat_file.chat_id = ebbtide_key0)
        AND NOT (
            EXISTS (
                SELECT *
                FROM chat_file
                WHERE chat_file.file_id = file.id AND (chat_file.chat_id = ebbtide_key0) IS NOT true
            )
        )
) AS anon_1
INTO ebbtide_rows_3, ebbtide_authors_3;

-- 14. Note what the rows of chat_file say.
SELECT count(*) AS count_1
FROM (SELECT true AS found FROM chat_file WHERE chat_file.chat_id = ebbtide_key0) AS anon_1
INTO ebbtide_rows_4;

-- 15. Note what the rows of chat_message say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    min(anon_1.keep_rule) AS min_2, sum(anon_1.texts) AS sum_1,
    string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT CASE
        WHEN (chat_message.updated_at BETWEEN 946684800 AND 221845392000)
            THEN to_timestamp(CAST(chat_message.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE
            WHEN (
                (CAST(chat_message.content AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank1 AS TEXT) AS json) AS TEXT
                )
            )
                THEN 1
        END AS texts,
        nullif(
            coalesce('\x1f' || replace(nullif(chat_message.user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''),
            ''
        ) AS authors,
        CASE
            WHEN ((lower(CAST(chat_message.done AS TEXT)) NOT IN ('true', 't', '1', '1.0', 'yes', 'y', 'on')))
                THEN 4
        END AS keep_rule
    FROM chat_message
    WHERE chat_message.chat_id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_5, ebbtide_newest_5, ebbtide_oldest_5, ebbtide_keep_rule_5, ebbtide_texts_5,
    ebbtide_authors_5;

-- 16. Note what the rows of chat say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    min(anon_1.keep_rule) AS min_2, sum(anon_1.texts) AS sum_1, max(anon_1.owner) AS max_2
FROM (
    SELECT chat.user_id AS owner,
        CASE
            WHEN (chat.updated_at BETWEEN 946684800 AND 221845392000)
                THEN to_timestamp(CAST(chat.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        END AS written,
        CASE
            WHEN (
                chat.title IS NOT NULL
                OR (CAST(chat.chat AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank2 AS TEXT) AS json) AS TEXT
                )
            )
                THEN 1
        END AS texts,
        CASE
            WHEN ((lower(CAST(chat.pinned AS TEXT)) NOT IN ('false', 'f', '0', '0.0', 'no', 'n', 'off')))
                THEN 0
            WHEN (chat.share_id IS NOT NULL) THEN 1
            WHEN (chat.timer_at IS NOT NULL) THEN 2
            WHEN (
                (json_typeof(chat.meta) NOT IN ('object', 'null'))
                OR (
                    EXISTS (
                        SELECT *
                        FROM chat AS ebbtide_other
                        WHERE ebbtide_other.id = (
                            CAST(
                                CASE
                                    WHEN (strpos(CAST(chat.meta AS TEXT), chr(92) || 'u') > 0)
                                        THEN regexp_replace(
                                            CAST(chat.meta AS TEXT),
                                            replace(
                                                '(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~',
                                                chr(92) || chr(92)
                                            ),
                                            chr(92) || '1', 'gi'
                                        )
                                    ELSE CAST(chat.meta AS TEXT)
                                END AS JSON
                            ) ->> 'parent_chat_id'
                        )
                    )
                )
            )
                THEN 3
        END AS keep_rule
    FROM chat
    WHERE chat.id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_6, ebbtide_newest_6, ebbtide_oldest_6, ebbtide_keep_rule_6, ebbtide_texts_6,
    ebbtide_owner_6;

-- 17. Blank its text in feedback.
UPDATE feedback SET snapshot=NULL
WHERE (
    CAST(
        CASE
            WHEN (strpos(CAST(feedback.meta AS TEXT), chr(92) || 'u') > 0)
                THEN regexp_replace(
                    CAST(feedback.meta AS TEXT),
                    replace('(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..', '~', chr(92) || chr(92)),
                    chr(92) || '1', 'gi'
                )
            ELSE CAST(feedback.meta AS TEXT)
        END AS JSON
    ) ->> 'chat_id'
) = ebbtide_key0
    AND feedback.snapshot IS NOT NULL;
GET DIAGNOSTICS ebbtide_blanked_0 = ROW_COUNT;

-- 18. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_0 > ebbtide_locked_text_0) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 19. Blank its text in chat_message.
UPDATE chat_message SET content=CASE
    WHEN (chat_message.content IS NOT NULL) THEN CAST(CAST(ebbtide_blank1 AS TEXT) AS json)
END
WHERE chat_message.chat_id = ebbtide_key0
    AND (CAST(chat_message.content AS TEXT) COLLATE "C") != CAST(
        CAST(CAST(ebbtide_blank1 AS TEXT) AS json) AS TEXT
    );
GET DIAGNOSTICS ebbtide_blanked_5 = ROW_COUNT;

-- 20. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_5 > ebbtide_locked_text_5) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 21. Blank its text in chat.
UPDATE chat SET title=NULL,
    chat=CASE WHEN (chat.chat IS NOT NULL) THEN CAST(CAST(ebbtide_blank2 AS TEXT) AS json) END
WHERE chat.id = ebbtide_key0
    AND (
        chat.title IS NOT NULL
        OR (CAST(chat.chat AS TEXT) COLLATE "C") != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS json) AS TEXT)
    );
GET DIAGNOSTICS ebbtide_blanked_6 = ROW_COUNT;

-- 22. Delete from shared_chat, noting what the rows said.
WITH ebbtide_deleted_2 AS (
    DELETE FROM shared_chat
    WHERE shared_chat.chat_id = ebbtide_key0
    RETURNING CASE WHEN true THEN 1 END AS texts
)
SELECT count(*) AS count_1, sum(ebbtide_deleted_2.texts) AS sum_1
FROM ebbtide_deleted_2
INTO ebbtide_rows_2, ebbtide_texts_2;

-- 23. Stop if a trigger, rule or foreign key has changed.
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

-- 24. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_0, 0)
        + coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0)
        + coalesce(ebbtide_rows_6, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 25. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 26. Stop if a hold covers it.
IF ebbtide_any_hold > 0
THEN ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT 1 FROM ebbtide_holds))
        AND (
            EXISTS (
                SELECT 1
                FROM unnest(
                    string_to_array(
                        concat(
                            replace(coalesce(ebbtide_owner_6, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_0, '')
                                        || coalesce(ebbtide_authors_3, '')
                                        || coalesce(ebbtide_authors_5, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_6, '\x1f', ' ') || '\x1f', ''), ''
                                ),
                                ''
                            ),
                            ' '
                        ),
                        '\x1f'
                    )
                ) AS anon_1(part)
                WHERE (
                    SELECT 1
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.full_key IN (
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(CAST('default' AS text) COLLATE "C")
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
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
                                WHEN (coalesce(ebbtide_owner_6, '') = '')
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
                            ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C") || ' AND ' || 'ANY',
                            'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                            ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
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
                                WHEN (coalesce(ebbtide_owner_6, '') = '')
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
    )
        THEN 'held'
END; IF ebbtide_refusal IS NOT NULL
THEN RAISE SQLSTATE 'EB000'; END IF; END IF;

-- 27. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_5, ebbtide_newest_6) >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            coalesce(
                coalesce(ebbtide_texts_0, 0)
                + coalesce(ebbtide_texts_2, 0)
                + coalesce(ebbtide_texts_5, 0)
                + coalesce(ebbtide_texts_6, 0),
                0
            ) = 0
        )
            THEN 'redacted'
        WHEN CASE
            WHEN (least(ebbtide_keep_rule_5, ebbtide_keep_rule_6) = 4)
                THEN greatest(ebbtide_newest_5, ebbtide_newest_6) >= (
                    ebbtide_holds_at - (interval '1 second' * 604800)
                )
            ELSE least(ebbtide_keep_rule_5, ebbtide_keep_rule_6) IS NOT NULL
        END
            THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_5, ebbtide_newest_6) IS NULL
            OR least(ebbtide_oldest_5, ebbtide_oldest_6) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 28. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_6 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0)
            + coalesce(ebbtide_rows_6, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 29. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (EXISTS (SELECT true AS anon_1 FROM shared_chat WHERE shared_chat.chat_id = ebbtide_key0))
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 30. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, 'redact', ebbtide_tenant, ebbtide_layout, ebbtide_owner,
    ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0, 0
);

COMMIT;
