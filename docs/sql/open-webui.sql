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
-- open-webui: one context, under keep_contexts
-- ebbtide_value0 is 'shared_chat'
BEGIN;

-- 1. Keep new holds waiting until the commit.
ebbtide_ignored := pg_advisory_xact_lock_shared(3954646497);

-- 2. Give way to the application's locks.
ebbtide_ignored := set_config('lock_timeout', '50ms', true);

-- 3. Lock its rows in chat.
PERFORM true AS anon_1 FROM chat WHERE chat.id = ebbtide_key0 FOR UPDATE OF chat NOWAIT;
GET DIAGNOSTICS ebbtide_locked_5 = ROW_COUNT;

-- 4. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_5 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 5. Lock its rows in chat_file.
PERFORM true AS anon_1 FROM chat_file WHERE chat_file.chat_id = ebbtide_key0 FOR UPDATE OF chat_file NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 6. Delete from feedback.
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
) = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 7. Delete from access_grant.
DELETE FROM access_grant
WHERE access_grant.resource_id = ebbtide_key0 AND access_grant.resource_type IN (ebbtide_value0);
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 8. Delete from shared_chat.
DELETE FROM shared_chat WHERE shared_chat.chat_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

-- 9. Delete from chat_file.
DELETE FROM chat_file WHERE chat_file.chat_id = ebbtide_key0;
GET DIAGNOSTICS ebbtide_rows_3 = ROW_COUNT;

-- 10. Delete from chat_message, noting what the rows said.
WITH ebbtide_deleted_4 AS (
    DELETE FROM chat_message
    WHERE chat_message.chat_id = ebbtide_key0
    RETURNING CASE
        WHEN (chat_message.updated_at BETWEEN 946684800 AND 221845392000)
            THEN to_timestamp(CAST(chat_message.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE
            WHEN ((lower(CAST(chat_message.done AS TEXT)) NOT IN ('true', 't', '1', '1.0', 'yes', 'y', 'on')))
                THEN 0
        END AS keep_rule
)
SELECT count(*) AS count_1, max(ebbtide_deleted_4.written) AS max_1, min(ebbtide_deleted_4.written) AS min_1,
    min(ebbtide_deleted_4.keep_rule) AS min_2
FROM ebbtide_deleted_4
INTO ebbtide_rows_4, ebbtide_newest_4, ebbtide_oldest_4, ebbtide_keep_rule_4;

-- 11. Delete from chat.
DELETE FROM chat
WHERE chat.id = ebbtide_key0
RETURNING CASE
    WHEN (chat.updated_at BETWEEN 946684800 AND 221845392000)
        THEN to_timestamp(CAST(chat.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
END AS newest,
    CASE
        WHEN (chat.updated_at BETWEEN 946684800 AND 221845392000)
            THEN to_timestamp(CAST(chat.updated_at AS DOUBLE PRECISION) / CAST(1 AS NUMERIC))
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS oldest,
    CASE
        WHEN ((lower(CAST(chat.pinned AS TEXT)) NOT IN ('false', 'f', '0', '0.0', 'no', 'n', 'off'))) THEN 1
        WHEN (chat.share_id IS NOT NULL) THEN 2
        WHEN (chat.timer_at IS NOT NULL) THEN 3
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
            THEN 4
    END AS keep_rule,
    chat.user_id AS owner
INTO ebbtide_newest_5, ebbtide_oldest_5, ebbtide_keep_rule_5, ebbtide_owner_5;
GET DIAGNOSTICS ebbtide_rows_5 = ROW_COUNT;

-- 12. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_0, 0)
        + coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_3, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop unless the deleted rows were free to go, and under no hold.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_4, ebbtide_newest_5) >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            (
                EXISTS (
                    SELECT *
                    FROM ebbtide_holds
                    WHERE ebbtide_holds.tenant = 'default'
                        AND ebbtide_holds.context = ''
                        AND (false OR ebbtide_holds.owner IN ('', ebbtide_owner_5))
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
                        AND (false OR ebbtide_holds.owner IN ('', ebbtide_owner_5) OR ebbtide_owner_5 IS NULL)
                        AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
                )
            )
        )
            THEN 'held'
        WHEN (least(ebbtide_keep_rule_4, ebbtide_keep_rule_5) IS NOT NULL) THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_4, ebbtide_newest_5) IS NULL
            OR least(ebbtide_oldest_4, ebbtide_oldest_5) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 14. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_5 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_3, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 15. Stop if a new row has arrived meanwhile.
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

-- 16. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_4, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- open-webui: one user state, under keep_user_state
BEGIN;

-- 1. Keep new holds waiting until the commit.
ebbtide_ignored := pg_advisory_xact_lock_shared(3954646497);

-- 2. Give way to the application's locks.
ebbtide_ignored := set_config('lock_timeout', '50ms', true);

-- 3. Delete from memory, noting what the rows said.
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

-- 4. Stop if nothing was there.
ebbtide_refusal := CASE WHEN (coalesce(ebbtide_rows_0, 0) = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 5. Stop unless the deleted rows were free to go, and under no hold.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_0 >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            EXISTS (
                SELECT *
                FROM ebbtide_holds
                WHERE ebbtide_holds.tenant = 'default'
                    AND ebbtide_holds.context = ''
                    AND (false OR ebbtide_holds.owner IN ('', ebbtide_key0))
                    AND (ebbtide_holds.until IS NULL OR ebbtide_holds.until > ebbtide_holds_at)
            )
        )
            THEN 'held'
        WHEN (ebbtide_newest_0 IS NULL OR ebbtide_oldest_0 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key0 IS DISTINCT FROM ebbtide_owner
        OR coalesce(ebbtide_rows_0, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 7. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (EXISTS (SELECT true AS anon_1 FROM memory WHERE memory.user_id = ebbtide_key0)) THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 8. Write the audit row.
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
