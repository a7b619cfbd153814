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
-- litellm: one context, under keep_contexts
-- ebbtide_value0 is 'applied'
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

-- 4. Lock its rows in LiteLLM_SpendLogs.
PERFORM true AS anon_1
FROM "LiteLLM_SpendLogs"
WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
    AND (coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)) = ebbtide_key1
    AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
FOR UPDATE OF "LiteLLM_SpendLogs" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_2 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Delete from LiteLLM_SpendLogDelivery, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM "LiteLLM_SpendLogDelivery"
    WHERE ("LiteLLM_SpendLogDelivery".request_id) IN (
        SELECT "LiteLLM_SpendLogs".request_id
        FROM "LiteLLM_SpendLogs"
        WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
            AND (
                coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
            ) = ebbtide_key1
            AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    )
    RETURNING CASE
        WHEN (("LiteLLM_SpendLogDelivery".state IN (ebbtide_value0)) IS NOT true) THEN 0
    END AS keep_rule
)
SELECT count(*) AS count_1, min(ebbtide_deleted_0.keep_rule) AS min_1
FROM ebbtide_deleted_0
INTO ebbtide_rows_0, ebbtide_keep_rule_0;

-- 7. Delete from LiteLLM_SpendLogToolIndex.
DELETE FROM "LiteLLM_SpendLogToolIndex"
WHERE ("LiteLLM_SpendLogToolIndex".request_id) IN (
    SELECT "LiteLLM_SpendLogs".request_id
    FROM "LiteLLM_SpendLogs"
    WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
        AND (
            coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
        ) = ebbtide_key1
        AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
);
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 8. Delete from LiteLLM_SpendLogs, noting what the rows said.
WITH ebbtide_deleted_2 AS (
    DELETE FROM "LiteLLM_SpendLogs"
    WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
        AND (
            coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
        ) = ebbtide_key1
        AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    RETURNING CASE
        WHEN (
            least(
                CASE
                    WHEN ("LiteLLM_SpendLogs"."startTime" IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs"."startTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs"."startTime")
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN ("LiteLLM_SpendLogs"."endTime" IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs"."endTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs"."endTime")
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN ("LiteLLM_SpendLogs".updated_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs".updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs".updated_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END
            ) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        ELSE coalesce(
            nullif(
                greatest(
                    CASE
                        WHEN ("LiteLLM_SpendLogs"."startTime" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs"."startTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs"."startTime")
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN ("LiteLLM_SpendLogs"."endTime" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs"."endTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs"."endTime")
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN ("LiteLLM_SpendLogs".updated_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs".updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs".updated_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END
                ),
                CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
            ),
            CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        )
    END AS written
)
SELECT count(*) AS count_1, max(ebbtide_deleted_2.written) AS max_1, min(ebbtide_deleted_2.written) AS min_1
FROM ebbtide_deleted_2
INTO ebbtide_rows_2, ebbtide_newest_2, ebbtide_oldest_2;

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
ebbtide_refusal := CASE
    WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0) = 0)
        THEN 'gone'
END;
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
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_key2, '') = '')
                            THEN ebbtide_fold(
                                CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C"
                            )
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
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
                            THEN ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN 'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '' AND coalesce(ebbtide_key2, '') = '')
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
        WHEN (ebbtide_newest_2 >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_keep_rule_0 IS NOT NULL) THEN 'kept'
        WHEN (ebbtide_newest_2 IS NULL OR ebbtide_oldest_2 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        WHEN (coalesce(ebbtide_key0, '') = '' AND ebbtide_newest_2 >= ebbtide_unlabelled_cutoff)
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
        OR ebbtide_key2 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 15. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            SELECT true AS anon_1
            FROM "LiteLLM_SpendLogs"
            WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
                AND (
                    coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
                ) = ebbtide_key1
                AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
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
    coalesce(ebbtide_rows_2, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- litellm: one redaction, under redact_after
-- ebbtide_blank2 is '{}'
-- ebbtide_blank3 is '{}'
-- ebbtide_blank4 is '{}'
-- ebbtide_blank1 is '{}'
-- ebbtide_value0 is 'applied'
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

-- 4. Lock its rows in LiteLLM_SpendLogs.
PERFORM true AS anon_1
FROM "LiteLLM_SpendLogs"
WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
    AND (coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)) = ebbtide_key1
    AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
FOR UPDATE OF "LiteLLM_SpendLogs" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_2 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows with text in LiteLLM_SpendLogs.
PERFORM true AS anon_1
FROM "LiteLLM_SpendLogs"
WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
    AND (coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)) = ebbtide_key1
    AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    AND (
        (
            CAST("LiteLLM_SpendLogs".response AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS jsonb) AS TEXT)
        OR (
            CAST("LiteLLM_SpendLogs".proxy_server_request AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank3 AS TEXT) AS jsonb) AS TEXT)
        OR (
            CAST("LiteLLM_SpendLogs".metadata AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank4 AS TEXT) AS jsonb) AS TEXT)
        OR "LiteLLM_SpendLogs".requester_ip_address IS NOT NULL
    )
FOR UPDATE OF "LiteLLM_SpendLogs" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_2 = ROW_COUNT;

-- 7. Lock its rows with text in LiteLLM_SpendLogDelivery.
PERFORM true AS anon_1
FROM "LiteLLM_SpendLogDelivery"
WHERE ("LiteLLM_SpendLogDelivery".request_id) IN (
    SELECT "LiteLLM_SpendLogs".request_id
    FROM "LiteLLM_SpendLogs"
    WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
        AND (
            coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
        ) = ebbtide_key1
        AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
)
    AND (
        (
            CAST("LiteLLM_SpendLogDelivery".accounting_payload AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS jsonb) AS TEXT)
        OR "LiteLLM_SpendLogDelivery".last_error IS NOT NULL
    )
FOR UPDATE OF "LiteLLM_SpendLogDelivery" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_0 = ROW_COUNT;

-- 8. Note what the rows of LiteLLM_SpendLogDelivery say.
SELECT count(*) AS count_1, min(anon_1.keep_rule) AS min_1, sum(anon_1.texts) AS sum_1
FROM (
    SELECT CASE
        WHEN (
            (
                CAST("LiteLLM_SpendLogDelivery".accounting_payload AS TEXT) COLLATE "C"
            ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS jsonb) AS TEXT)
            OR "LiteLLM_SpendLogDelivery".last_error IS NOT NULL
        )
            THEN 1
    END AS texts,
        CASE WHEN (("LiteLLM_SpendLogDelivery".state IN (ebbtide_value0)) IS NOT true) THEN 0 END AS keep_rule
    FROM "LiteLLM_SpendLogDelivery"
    WHERE ("LiteLLM_SpendLogDelivery".request_id) IN (
        SELECT "LiteLLM_SpendLogs".request_id
        FROM "LiteLLM_SpendLogs"
        WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
            AND (
                coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
            ) = ebbtide_key1
            AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    )
) AS anon_1
INTO ebbtide_rows_0, ebbtide_keep_rule_0, ebbtide_texts_0;

-- 9. Note what the rows of LiteLLM_SpendLogToolIndex say.
SELECT count(*) AS count_1
FROM (
    SELECT true AS found
    FROM "LiteLLM_SpendLogToolIndex"
    WHERE ("LiteLLM_SpendLogToolIndex".request_id) IN (
        SELECT "LiteLLM_SpendLogs".request_id
        FROM "LiteLLM_SpendLogs"
        WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
            AND (
                coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
            ) = ebbtide_key1
            AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    )
) AS anon_1
INTO ebbtide_rows_1;

-- 10. Note what the rows of LiteLLM_SpendLogs say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    sum(anon_1.texts) AS sum_1
FROM (
    SELECT CASE
        WHEN (
            least(
                CASE
                    WHEN ("LiteLLM_SpendLogs"."startTime" IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs"."startTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs"."startTime")
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN ("LiteLLM_SpendLogs"."endTime" IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs"."endTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs"."endTime")
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN ("LiteLLM_SpendLogs".updated_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            "LiteLLM_SpendLogs".updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', "LiteLLM_SpendLogs".updated_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END
            ) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        ELSE coalesce(
            nullif(
                greatest(
                    CASE
                        WHEN ("LiteLLM_SpendLogs"."startTime" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs"."startTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs"."startTime")
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN ("LiteLLM_SpendLogs"."endTime" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs"."endTime" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs"."endTime")
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN ("LiteLLM_SpendLogs".updated_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "LiteLLM_SpendLogs".updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "LiteLLM_SpendLogs".updated_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END
                ),
                CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
            ),
            CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        )
    END AS written,
        CASE
            WHEN (
                (
                    CAST("LiteLLM_SpendLogs".response AS TEXT) COLLATE "C"
                ) != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS jsonb) AS TEXT)
                OR (
                    CAST("LiteLLM_SpendLogs".proxy_server_request AS TEXT) COLLATE "C"
                ) != CAST(CAST(CAST(ebbtide_blank3 AS TEXT) AS jsonb) AS TEXT)
                OR (
                    CAST("LiteLLM_SpendLogs".metadata AS TEXT) COLLATE "C"
                ) != CAST(CAST(CAST(ebbtide_blank4 AS TEXT) AS jsonb) AS TEXT)
                OR "LiteLLM_SpendLogs".requester_ip_address IS NOT NULL
            )
                THEN 1
        END AS texts
    FROM "LiteLLM_SpendLogs"
    WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
        AND (
            coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
        ) = ebbtide_key1
        AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
) AS anon_1
INTO ebbtide_rows_2, ebbtide_newest_2, ebbtide_oldest_2, ebbtide_texts_2;

-- 11. Blank its text in LiteLLM_SpendLogDelivery.
UPDATE "LiteLLM_SpendLogDelivery" SET accounting_payload=CAST(CAST(ebbtide_blank1 AS TEXT) AS jsonb),
    last_error=NULL
WHERE ("LiteLLM_SpendLogDelivery".request_id) IN (
    SELECT "LiteLLM_SpendLogs".request_id
    FROM "LiteLLM_SpendLogs"
    WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
        AND (
            coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)
        ) = ebbtide_key1
        AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
)
    AND (
        (
            CAST("LiteLLM_SpendLogDelivery".accounting_payload AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS jsonb) AS TEXT)
        OR "LiteLLM_SpendLogDelivery".last_error IS NOT NULL
    );
GET DIAGNOSTICS ebbtide_blanked_0 = ROW_COUNT;

-- 12. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_0 > ebbtide_locked_text_0) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Blank its text in LiteLLM_SpendLogs.
UPDATE "LiteLLM_SpendLogs" SET requester_ip_address=NULL,
    metadata=CASE
        WHEN ("LiteLLM_SpendLogs".metadata IS NOT NULL) THEN CAST(CAST(ebbtide_blank4 AS TEXT) AS jsonb)
    END,
    response=CASE
        WHEN ("LiteLLM_SpendLogs".response IS NOT NULL) THEN CAST(CAST(ebbtide_blank2 AS TEXT) AS jsonb)
    END,
    proxy_server_request=CASE
        WHEN ("LiteLLM_SpendLogs".proxy_server_request IS NOT NULL)
            THEN CAST(CAST(ebbtide_blank3 AS TEXT) AS jsonb)
    END
WHERE (coalesce("LiteLLM_SpendLogs".team_id, '')) = ebbtide_key0
    AND (coalesce(nullif("LiteLLM_SpendLogs".session_id, ''), "LiteLLM_SpendLogs".request_id)) = ebbtide_key1
    AND (coalesce("LiteLLM_SpendLogs".end_user, '')) = ebbtide_key2
    AND (
        (
            CAST("LiteLLM_SpendLogs".response AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS jsonb) AS TEXT)
        OR (
            CAST("LiteLLM_SpendLogs".proxy_server_request AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank3 AS TEXT) AS jsonb) AS TEXT)
        OR (
            CAST("LiteLLM_SpendLogs".metadata AS TEXT) COLLATE "C"
        ) != CAST(CAST(CAST(ebbtide_blank4 AS TEXT) AS jsonb) AS TEXT)
        OR "LiteLLM_SpendLogs".requester_ip_address IS NOT NULL
    );
GET DIAGNOSTICS ebbtide_blanked_2 = ROW_COUNT;

-- 14. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_2 > ebbtide_locked_text_2) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 15. Stop if a trigger, rule or foreign key has changed.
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

-- 16. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0) = 0)
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 17. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 18. Stop if a hold covers it.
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
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
                    || ' AND '
                    || 'ANY',
                    ebbtide_fold(CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C")
                    || ' AND '
                    || ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                        WHEN (coalesce(ebbtide_key2, '') = '')
                            THEN ebbtide_fold(
                                CAST(coalesce(nullif(ebbtide_key0, ''), 'default') AS text) COLLATE "C"
                            )
                            || ' AND '
                            || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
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
                            THEN ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN 'ANY' || ' AND ' || ebbtide_fold(CAST(ebbtide_key1 AS text) COLLATE "C")
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '')
                            THEN ebbtide_fold(CAST(ebbtide_key2 AS text) COLLATE "C")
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
                    CASE
                        WHEN (coalesce(ebbtide_key0, '') = '' AND coalesce(ebbtide_key2, '') = '')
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

-- 19. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (ebbtide_newest_2 >= ebbtide_cutoff) THEN 'recent'
        WHEN (coalesce(coalesce(ebbtide_texts_0, 0) + coalesce(ebbtide_texts_2, 0), 0) = 0) THEN 'redacted'
        WHEN (ebbtide_keep_rule_0 IS NOT NULL) THEN 'kept'
        WHEN (ebbtide_newest_2 IS NULL OR ebbtide_oldest_2 < CAST('1970-01-03 00:00:00+00:00' AS timestamptz))
            THEN 'undated'
        WHEN (coalesce(ebbtide_key0, '') = '' AND ebbtide_newest_2 >= ebbtide_unlabelled_cutoff)
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 20. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key2 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 21. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, 'redact', ebbtide_tenant, ebbtide_layout, ebbtide_owner,
    ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0, 0
);

COMMIT;
