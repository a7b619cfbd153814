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
-- chainlit: one context, under keep_contexts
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

-- 4. Lock its rows in Thread.
PERFORM true AS anon_1 FROM "Thread" WHERE "Thread".id = ebbtide_key0 FOR UPDATE OF "Thread" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_3 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in Step.
PERFORM true AS anon_1 FROM "Step" WHERE "Step"."threadId" = ebbtide_key0 FOR UPDATE OF "Step" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 7. Lock its rows in Element.
PERFORM true AS anon_1
FROM "Element"
WHERE "Element"."threadId" = ebbtide_key0
FOR UPDATE OF "Element" NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 8. Lock the rows of Element that the deletion reaches.
PERFORM
FROM (
    WITH ebbtide_going_0 AS (SELECT "Step".id AS id FROM "Step" WHERE "Step"."threadId" = ebbtide_key0)
    SELECT true AS anon_1
    FROM "Element"
    WHERE ("Element"."stepId") IN (SELECT ebbtide_going_0.id FROM ebbtide_going_0)
    FOR UPDATE OF "Element" NOWAIT
) AS ebbtide_rows;

-- 9. Stop if a row that is not its own refers to it, by the foreign key Element_stepId_fkey of Element
-- (stepId).
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            WITH ebbtide_going_0 AS (
                SELECT "Step".id AS id FROM "Step" WHERE "Step"."threadId" = ebbtide_key0
            )
            SELECT true AS anon_1
            FROM "Element"
            WHERE ("Element"."stepId") IN (SELECT ebbtide_going_0.id FROM ebbtide_going_0)
                AND ("Element"."threadId" = ebbtide_key0) IS NOT true
        )
    )
        THEN 'a row that is not its own refers to it, by the foreign key Element_stepId_fkey of Element (stepId)'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Lock the rows of Step that the deletion reaches.
PERFORM
FROM (
    WITH ebbtide_going_0 AS (SELECT "Step".id AS id FROM "Step" WHERE "Step"."threadId" = ebbtide_key0)
    SELECT true AS anon_1
    FROM "Step"
    WHERE ("Step"."parentId") IN (SELECT ebbtide_going_0.id FROM ebbtide_going_0)
    FOR UPDATE OF "Step" NOWAIT
) AS ebbtide_rows;

-- 11. Stop if a row that is not its own refers to it, by the foreign key Step_parentId_fkey of Step
-- (parentId).
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            WITH ebbtide_going_0 AS (
                SELECT "Step".id AS id FROM "Step" WHERE "Step"."threadId" = ebbtide_key0
            )
            SELECT true AS anon_1
            FROM "Step"
            WHERE ("Step"."parentId") IN (SELECT ebbtide_going_0.id FROM ebbtide_going_0)
                AND ("Step"."threadId" = ebbtide_key0) IS NOT true
        )
    )
        THEN 'a row that is not its own refers to it, by the foreign key Step_parentId_fkey of Step (parentId)'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Delete from Feedback, Element, Step, Thread, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM "Feedback"
    WHERE ("Feedback"."stepId") IN (SELECT "Step".id FROM "Step" WHERE "Step"."threadId" = ebbtide_key0)
    RETURNING true AS found
),
ebbtide_deleted_1 AS (
    DELETE FROM "Element" WHERE "Element"."threadId" = ebbtide_key0 RETURNING true AS found
),
ebbtide_deleted_2 AS (
    DELETE FROM "Step"
    WHERE "Step"."threadId" = ebbtide_key0
    RETURNING CASE
        WHEN ("Step"."createdAt" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00')
            THEN timezone('UTC', "Step"."createdAt")
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE
            WHEN (
                (jsonb_typeof("Step".metadata) NOT IN ('object', 'null'))
                OR (lower("Step".metadata ->> 'favorite') NOT IN ('false', 'f', '0', '0.0', 'no', 'n', 'off'))
            )
                THEN 0
        END AS keep_rule
),
ebbtide_deleted_3 AS (
    DELETE FROM "Thread"
    WHERE "Thread".id = ebbtide_key0
    RETURNING (
        SELECT CASE WHEN (count(*) = 1) THEN max(ebbtide_lookup.identifier) END AS anon_5
        FROM "User" AS ebbtide_lookup
        WHERE ebbtide_lookup.id = "Thread"."userId"
    ) AS owner,
        CASE
            WHEN (
                least(
                    CASE
                        WHEN ("Thread"."updatedAt" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "Thread"."updatedAt" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "Thread"."updatedAt")
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN ("Thread"."createdAt" IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                "Thread"."createdAt" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', "Thread"."createdAt")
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
                            WHEN ("Thread"."updatedAt" IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    "Thread"."updatedAt" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', "Thread"."updatedAt")
                                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            END
                        END,
                        CASE
                            WHEN ("Thread"."createdAt" IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    "Thread"."createdAt" BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', "Thread"."createdAt")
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
                (jsonb_typeof("Thread".metadata) NOT IN ('object', 'null'))
                OR (
                    lower("Thread".metadata ->> 'is_shared') NOT IN (
                        'false', 'f', '0', '0.0', 'no', 'n', 'off'
                    )
                )
            )
                THEN 1
        END AS keep_rule
)
SELECT anon_1.count_1, anon_2.count_2, anon_3.count_3, anon_3.max_1, anon_3.min_1, anon_3.min_2,
    anon_4.count_4, anon_4.max_2, anon_4.min_3, anon_4.min_4, anon_4.max_3
FROM (SELECT count(*) AS count_1 FROM ebbtide_deleted_0) AS anon_1
    JOIN (SELECT count(*) AS count_2 FROM ebbtide_deleted_1) AS anon_2 ON true
    JOIN (
        SELECT count(*) AS count_3, max(ebbtide_deleted_2.written) AS max_1,
            min(ebbtide_deleted_2.written) AS min_1, min(ebbtide_deleted_2.keep_rule) AS min_2
        FROM ebbtide_deleted_2
    ) AS anon_3 ON true
    JOIN (
        SELECT count(*) AS count_4, max(ebbtide_deleted_3.written) AS max_2,
            min(ebbtide_deleted_3.written) AS min_3, min(ebbtide_deleted_3.keep_rule) AS min_4,
            max(ebbtide_deleted_3.owner) AS max_3
        FROM ebbtide_deleted_3
    ) AS anon_4 ON true
INTO ebbtide_rows_0, ebbtide_rows_1, ebbtide_rows_2, ebbtide_newest_2, ebbtide_oldest_2, ebbtide_keep_rule_2,
    ebbtide_rows_3, ebbtide_newest_3, ebbtide_oldest_3, ebbtide_keep_rule_3, ebbtide_owner_3;

-- 13. Stop if a trigger, rule or foreign key has changed.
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

-- 14. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_0, 0)
        + coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_3, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 15. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 16. Stop if a hold covers it.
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
                            THEN ebbtide_fold(CAST('default' AS text) COLLATE "C") || ' AND ' || 'ANY'
                    END,
                    CASE
                        WHEN (coalesce(ebbtide_owner_3, '') = '' OR coalesce(ebbtide_owner_3, '') = '')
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
                        WHEN (coalesce(ebbtide_owner_3, '') = '' OR coalesce(ebbtide_owner_3, '') = '')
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

-- 17. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_2, ebbtide_newest_3) >= ebbtide_cutoff) THEN 'recent'
        WHEN (least(ebbtide_keep_rule_2, ebbtide_keep_rule_3) IS NOT NULL) THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_2, ebbtide_newest_3) IS NULL
            OR least(ebbtide_oldest_2, ebbtide_oldest_3) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 18. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        'default' IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_3 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_1 != ebbtide_locked_1
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR coalesce(ebbtide_rows_0, 0)
            + coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_3, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 19. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT true AS anon_1 FROM "Thread" WHERE "Thread".id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM "Step" WHERE "Step"."threadId" = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM "Element" WHERE "Element"."threadId" = ebbtide_key0))
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 20. Write the audit row.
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
