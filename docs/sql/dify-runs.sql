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
-- dify-runs: one context, under keep_contexts
-- ebbtide_value0 is 'succeeded'
-- ebbtide_value1 is 'failed'
-- ebbtide_value2 is 'stopped'
-- ebbtide_value3 is 'partial-succeeded'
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

-- 4. Lock its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE workflow_runs.id = ebbtide_key0
    AND NOT (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
FOR UPDATE OF workflow_runs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_8 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_8 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in workflow_node_executions.
PERFORM true AS anon_1
FROM workflow_node_executions
WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_node_executions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_7 = ROW_COUNT;

-- 7. Lock its rows in workflow_node_execution_offload.
PERFORM true AS anon_1
FROM workflow_node_execution_offload
    JOIN workflow_node_executions ON workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_node_executions
            WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                AND (
                    EXISTS (
                        SELECT *
                        FROM workflow_runs
                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                            AND (
                                EXISTS (
                                    SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id
                                )
                            )
                    )
                )
        )
    )
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_node_execution_offload NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 8. Lock its rows in workflow_pauses.
PERFORM true AS anon_1
FROM workflow_pauses
WHERE workflow_pauses.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_pauses NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 9. Lock its rows in human_input_forms.
PERFORM true AS anon_1
FROM human_input_forms
WHERE human_input_forms.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF human_input_forms NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 10. Wait for other deletions that share its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
)
ORDER BY upload_files.id
FOR UPDATE OF upload_files;

-- 11. Lock its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_node_execution_offload
            WHERE workflow_node_execution_offload.file_id = upload_files.id
                AND (
                    (workflow_node_execution_offload.node_execution_id) IN (
                        SELECT workflow_node_executions.id
                        FROM workflow_node_executions
                        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                            AND NOT (
                                EXISTS (
                                    SELECT *
                                    FROM workflow_runs
                                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                        AND (
                                            EXISTS (
                                                SELECT *
                                                FROM messages
                                                WHERE messages.workflow_run_id = workflow_runs.id
                                            )
                                        )
                                )
                            )
                    )
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_node_executions
                            WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM workflow_runs
                                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                            AND (
                                                EXISTS (
                                                    SELECT *
                                                    FROM messages
                                                    WHERE messages.workflow_run_id = workflow_runs.id
                                                )
                                            )
                                    )
                                )
                        )
                    )
                ) IS NOT true
        )
    )
    AND NOT (EXISTS (SELECT * FROM message_files WHERE message_files.upload_file_id = upload_files.id))
    AND NOT (EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0))
FOR UPDATE OF upload_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 12. Delete from upload_files, human_input_form_recipients, human_input_forms, workflow_pause_reasons,
-- workflow_pauses, workflow_app_logs, workflow_node_execution_offload, workflow_node_executions,
-- workflow_runs, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM upload_files
    WHERE (upload_files.id) IN (
        SELECT workflow_node_execution_offload.file_id
        FROM workflow_node_execution_offload
        WHERE (workflow_node_execution_offload.node_execution_id) IN (
            SELECT workflow_node_executions.id
            FROM workflow_node_executions
            WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM workflow_runs
                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                            AND (
                                EXISTS (
                                    SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id
                                )
                            )
                    )
                )
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_node_executions
                    WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                        AND (
                            EXISTS (
                                SELECT *
                                FROM workflow_runs
                                WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                    AND (
                                        EXISTS (
                                            SELECT *
                                            FROM messages
                                            WHERE messages.workflow_run_id = workflow_runs.id
                                        )
                                    )
                            )
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_execution_offload
                WHERE workflow_node_execution_offload.file_id = upload_files.id
                    AND (
                        (workflow_node_execution_offload.node_execution_id) IN (
                            SELECT workflow_node_executions.id
                            FROM workflow_node_executions
                            WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                                AND NOT (
                                    EXISTS (
                                        SELECT *
                                        FROM workflow_runs
                                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                            AND (
                                                EXISTS (
                                                    SELECT *
                                                    FROM messages
                                                    WHERE messages.workflow_run_id = workflow_runs.id
                                                )
                                            )
                                    )
                                )
                        )
                        AND NOT (
                            EXISTS (
                                SELECT *
                                FROM workflow_node_executions
                                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                                    AND (
                                        EXISTS (
                                            SELECT *
                                            FROM workflow_runs
                                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                                AND (
                                                    EXISTS (
                                                        SELECT *
                                                        FROM messages
                                                        WHERE messages.workflow_run_id = workflow_runs.id
                                                    )
                                                )
                                        )
                                    )
                            )
                        )
                    ) IS NOT true
            )
        )
        AND NOT (EXISTS (SELECT * FROM message_files WHERE message_files.upload_file_id = upload_files.id))
        AND NOT (
            EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0)
        )
    RETURNING nullif(
        coalesce('\x1f' || replace(nullif(upload_files.created_by COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''),
        ''
    ) AS authors
),
ebbtide_deleted_1 AS (
    DELETE FROM human_input_form_recipients
    WHERE (human_input_form_recipients.form_id) IN (
        SELECT human_input_forms.id
        FROM human_input_forms
        WHERE human_input_forms.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE human_input_forms.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM human_input_forms
                WHERE human_input_form_recipients.form_id = human_input_forms.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING true AS found
),
ebbtide_deleted_2 AS (
    DELETE FROM human_input_forms
    WHERE human_input_forms.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE human_input_forms.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING true AS found
),
ebbtide_deleted_3 AS (
    DELETE FROM workflow_pause_reasons
    WHERE (workflow_pause_reasons.pause_id) IN (
        SELECT workflow_pauses.id
        FROM workflow_pauses
        WHERE workflow_pauses.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_pauses
                WHERE workflow_pause_reasons.pause_id = workflow_pauses.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING true AS found
),
ebbtide_deleted_4 AS (
    DELETE FROM workflow_pauses
    WHERE workflow_pauses.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING true AS found
),
ebbtide_deleted_5 AS (
    DELETE FROM workflow_app_logs
    WHERE workflow_app_logs.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_app_logs.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING nullif(
        coalesce(
            '\x1f' || replace(nullif(workflow_app_logs.created_by COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''
        ),
        ''
    ) AS authors
),
ebbtide_deleted_6 AS (
    DELETE FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING true AS found
),
ebbtide_deleted_7 AS (
    DELETE FROM workflow_node_executions
    WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING CASE
        WHEN (
            least(
                CASE
                    WHEN (workflow_node_executions.created_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            workflow_node_executions.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', workflow_node_executions.created_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN (workflow_node_executions.finished_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            workflow_node_executions.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', workflow_node_executions.finished_at)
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
                        WHEN (workflow_node_executions.created_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                workflow_node_executions.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', workflow_node_executions.created_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN (workflow_node_executions.finished_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                workflow_node_executions.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', workflow_node_executions.finished_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END
                ),
                CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
            ),
            CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        )
    END AS written,
        nullif(
            coalesce(
                '\x1f'
                || replace(nullif(workflow_node_executions.created_by COLLATE "default", ''), '\x1f', ' ')
                || '\x1f',
                ''
            ),
            ''
        ) AS authors
),
ebbtide_deleted_8 AS (
    DELETE FROM workflow_runs
    WHERE workflow_runs.id = ebbtide_key0
        AND NOT (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
    RETURNING workflow_runs.tenant_id AS tenant, workflow_runs.created_by AS owner,
        greatest(
            CASE
                WHEN (
                    least(
                        CASE
                            WHEN (workflow_runs.created_at IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    workflow_runs.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', workflow_runs.created_at)
                                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            END
                        END,
                        CASE
                            WHEN (workflow_runs.finished_at IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    workflow_runs.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', workflow_runs.finished_at)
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
                                WHEN (workflow_runs.created_at IS NULL)
                                    THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                                ELSE CASE
                                    WHEN (
                                        workflow_runs.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                    )
                                        THEN timezone('UTC', workflow_runs.created_at)
                                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                                END
                            END,
                            CASE
                                WHEN (workflow_runs.finished_at IS NULL)
                                    THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                                ELSE CASE
                                    WHEN (
                                        workflow_runs.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                    )
                                        THEN timezone('UTC', workflow_runs.finished_at)
                                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                                END
                            END
                        ),
                        CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ),
                    CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                )
            END,
            (
                SELECT ebbtide_last_writes.last_write
                FROM ebbtide_last_writes
                WHERE ebbtide_last_writes.root = 'workflow_runs'
                    AND ebbtide_last_writes.key = workflow_runs.id
            )
        ) AS written,
        CASE
            WHEN (
                (
                    workflow_runs.status IN (ebbtide_value0, ebbtide_value1, ebbtide_value2, ebbtide_value3)
                ) IS NOT true
            )
                THEN 0
        END AS keep_rule
)
SELECT anon_1.count_1, anon_1.string_agg_1, anon_2.count_2, anon_3.count_3, anon_4.count_4, anon_5.count_5,
    anon_6.count_6, anon_6.string_agg_2, anon_7.count_7, anon_8.count_8, anon_8.max_1, anon_8.min_1,
    anon_8.string_agg_3, anon_9.count_9, anon_9.max_2, anon_9.min_2, anon_9.min_3, anon_9.max_3, anon_9.max_4
FROM (
    SELECT count(*) AS count_1, string_agg(DISTINCT ebbtide_deleted_0.authors, '') AS string_agg_1
    FROM ebbtide_deleted_0
) AS anon_1
    JOIN (SELECT count(*) AS count_2 FROM ebbtide_deleted_1) AS anon_2 ON true
    JOIN (SELECT count(*) AS count_3 FROM ebbtide_deleted_2) AS anon_3 ON true
    JOIN (SELECT count(*) AS count_4 FROM ebbtide_deleted_3) AS anon_4 ON true
    JOIN (SELECT count(*) AS count_5 FROM ebbtide_deleted_4) AS anon_5 ON true
    JOIN (
        SELECT count(*) AS count_6, string_agg(DISTINCT ebbtide_deleted_5.authors, '') AS string_agg_2
        FROM ebbtide_deleted_5
    ) AS anon_6 ON true
    JOIN (SELECT count(*) AS count_7 FROM ebbtide_deleted_6) AS anon_7 ON true
    JOIN (
        SELECT count(*) AS count_8, max(ebbtide_deleted_7.written) AS max_1,
            min(ebbtide_deleted_7.written) AS min_1,
            string_agg(DISTINCT ebbtide_deleted_7.authors, '') AS string_agg_3
        FROM ebbtide_deleted_7
    ) AS anon_8 ON true
    JOIN (
        SELECT count(*) AS count_9, max(ebbtide_deleted_8.written) AS max_2,
            min(ebbtide_deleted_8.written) AS min_2, min(ebbtide_deleted_8.keep_rule) AS min_3,
            max(ebbtide_deleted_8.owner) AS max_3, max(ebbtide_deleted_8.tenant) AS max_4
        FROM ebbtide_deleted_8
    ) AS anon_9 ON true
INTO ebbtide_rows_0, ebbtide_authors_0, ebbtide_rows_1, ebbtide_rows_2, ebbtide_rows_3, ebbtide_rows_4,
    ebbtide_rows_5, ebbtide_authors_5, ebbtide_rows_6, ebbtide_rows_7, ebbtide_newest_7, ebbtide_oldest_7,
    ebbtide_authors_7, ebbtide_rows_8, ebbtide_newest_8, ebbtide_oldest_8, ebbtide_keep_rule_8,
    ebbtide_owner_8, ebbtide_tenant_8;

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
        coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_3, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0)
        + coalesce(ebbtide_rows_6, 0)
        + coalesce(ebbtide_rows_7, 0)
        + coalesce(ebbtide_rows_8, 0) = 0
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
            EXISTS (
                SELECT 1
                FROM unnest(
                    string_to_array(
                        concat(
                            replace(coalesce(ebbtide_owner_8, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_0, '')
                                        || coalesce(ebbtide_authors_5, '')
                                        || coalesce(ebbtide_authors_7, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_8, '\x1f', ' ') || '\x1f', ''), ''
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
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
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
                                WHEN (coalesce(ebbtide_owner_8, '') = '')
                                    THEN ebbtide_fold(
                                        CAST(
                                            coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text
                                        ) COLLATE "C"
                                    )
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
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '') THEN 'ANY' || ' AND ' || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN 'ANY'
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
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
                                WHEN (
                                    coalesce(ebbtide_tenant_8, '') = '' AND coalesce(ebbtide_owner_8, '') = ''
                                )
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

-- 17. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_7, ebbtide_newest_8) >= ebbtide_cutoff) THEN 'recent'
        WHEN (ebbtide_keep_rule_8 IS NOT NULL) THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_7, ebbtide_newest_8) IS NULL
            OR least(ebbtide_oldest_7, ebbtide_oldest_8) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_tenant_8, '') = ''
            AND greatest(ebbtide_newest_7, ebbtide_newest_8) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 18. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_tenant_8, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_8 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_0 != ebbtide_locked_0
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR ebbtide_rows_6 != ebbtide_locked_6
        OR ebbtide_rows_7 != ebbtide_locked_7
        OR coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_3, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0)
            + coalesce(ebbtide_rows_6, 0)
            + coalesce(ebbtide_rows_7, 0)
            + coalesce(ebbtide_rows_8, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 19. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_runs
                WHERE workflow_runs.id = ebbtide_key0
                    AND NOT (
                        EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_node_executions
                WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_app_logs
                WHERE workflow_app_logs.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_app_logs.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_pauses
                WHERE workflow_pauses.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM human_input_forms
                WHERE human_input_forms.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 20. Forget its last write.
DELETE FROM ebbtide_last_writes
WHERE ebbtide_last_writes.root = 'workflow_runs' AND ebbtide_last_writes.key = ebbtide_key0;

-- 21. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_7, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- dify-runs: one user record, only when erased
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

-- 4. Delete from dataset_queries.
DELETE FROM dataset_queries
WHERE coalesce(
    (
        SELECT CASE WHEN (count(*) = 1) THEN max(ebbtide_lookup.tenant_id) END AS anon_1
        FROM datasets AS ebbtide_lookup
        WHERE ebbtide_lookup.id = dataset_queries.dataset_id
    ),
    ''
) = ebbtide_key0
    AND dataset_queries.created_by = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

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

-- 9. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif('expired', 'expired');
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 10. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key1 IS DISTINCT FROM ebbtide_owner
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 11. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        EXISTS (
            SELECT true AS anon_1
            FROM dataset_queries
            WHERE coalesce(
                (
                    SELECT CASE WHEN (count(*) = 1) THEN max(ebbtide_lookup.tenant_id) END AS anon_2
                    FROM datasets AS ebbtide_lookup
                    WHERE ebbtide_lookup.id = dataset_queries.dataset_id
                ),
                ''
            ) = ebbtide_key0
                AND dataset_queries.created_by = ebbtide_key1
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

-- ===========================================================================================================
-- dify-runs: one redaction, under redact_after
-- ebbtide_value0 is 'succeeded'
-- ebbtide_value1 is 'failed'
-- ebbtide_value2 is 'stopped'
-- ebbtide_value3 is 'partial-succeeded'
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

-- 4. Lock its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE workflow_runs.id = ebbtide_key0
    AND NOT (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
FOR UPDATE OF workflow_runs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_8 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_8 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in workflow_node_executions.
PERFORM true AS anon_1
FROM workflow_node_executions
WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_node_executions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_7 = ROW_COUNT;

-- 7. Lock its rows in workflow_node_execution_offload.
PERFORM true AS anon_1
FROM workflow_node_execution_offload
    JOIN workflow_node_executions ON workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_node_executions
            WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                AND (
                    EXISTS (
                        SELECT *
                        FROM workflow_runs
                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                            AND (
                                EXISTS (
                                    SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id
                                )
                            )
                    )
                )
        )
    )
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_node_execution_offload NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 8. Lock its rows in workflow_pauses.
PERFORM true AS anon_1
FROM workflow_pauses
WHERE workflow_pauses.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF workflow_pauses NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 9. Lock its rows in human_input_forms.
PERFORM true AS anon_1
FROM human_input_forms
WHERE human_input_forms.workflow_run_id = ebbtide_key0
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_runs
            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
        )
    )
FOR UPDATE OF human_input_forms NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 10. Wait for other deletions that share its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
)
ORDER BY upload_files.id
FOR UPDATE OF upload_files;

-- 11. Lock its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM workflow_node_execution_offload
            WHERE workflow_node_execution_offload.file_id = upload_files.id
                AND (
                    (workflow_node_execution_offload.node_execution_id) IN (
                        SELECT workflow_node_executions.id
                        FROM workflow_node_executions
                        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                            AND NOT (
                                EXISTS (
                                    SELECT *
                                    FROM workflow_runs
                                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                        AND (
                                            EXISTS (
                                                SELECT *
                                                FROM messages
                                                WHERE messages.workflow_run_id = workflow_runs.id
                                            )
                                        )
                                )
                            )
                    )
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_node_executions
                            WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM workflow_runs
                                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                            AND (
                                                EXISTS (
                                                    SELECT *
                                                    FROM messages
                                                    WHERE messages.workflow_run_id = workflow_runs.id
                                                )
                                            )
                                    )
                                )
                        )
                    )
                ) IS NOT true
        )
    )
    AND NOT (EXISTS (SELECT * FROM message_files WHERE message_files.upload_file_id = upload_files.id))
    AND NOT (EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0))
FOR UPDATE OF upload_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 12. Note what the rows of workflow_app_logs say.
SELECT count(*) AS count_1, string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT nullif(
        coalesce(
            '\x1f' || replace(nullif(workflow_app_logs.created_by COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''
        ),
        ''
    ) AS authors
    FROM workflow_app_logs
    WHERE workflow_app_logs.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_app_logs.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
) AS anon_1
INTO ebbtide_rows_5, ebbtide_authors_5;

-- 13. Note what the rows of workflow_runs say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    min(anon_1.keep_rule) AS min_2, sum(anon_1.texts) AS sum_1, max(anon_1.owner) AS max_2,
    max(anon_1.tenant) AS max_3
FROM (
    SELECT workflow_runs.tenant_id AS tenant, workflow_runs.created_by AS owner,
        greatest(
            CASE
                WHEN (
                    least(
                        CASE
                            WHEN (workflow_runs.created_at IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    workflow_runs.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', workflow_runs.created_at)
                                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                            END
                        END,
                        CASE
                            WHEN (workflow_runs.finished_at IS NULL)
                                THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                            ELSE CASE
                                WHEN (
                                    workflow_runs.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                )
                                    THEN timezone('UTC', workflow_runs.finished_at)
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
                                WHEN (workflow_runs.created_at IS NULL)
                                    THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                                ELSE CASE
                                    WHEN (
                                        workflow_runs.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                    )
                                        THEN timezone('UTC', workflow_runs.created_at)
                                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                                END
                            END,
                            CASE
                                WHEN (workflow_runs.finished_at IS NULL)
                                    THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                                ELSE CASE
                                    WHEN (
                                        workflow_runs.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                                    )
                                        THEN timezone('UTC', workflow_runs.finished_at)
                                    ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                                END
                            END
                        ),
                        CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ),
                    CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                )
            END,
            (
                SELECT ebbtide_last_writes.last_write
                FROM ebbtide_last_writes
                WHERE ebbtide_last_writes.root = 'workflow_runs'
                    AND ebbtide_last_writes.key = workflow_runs.id
            )
        ) AS written,
        CASE
            WHEN (
                workflow_runs.inputs IS NOT NULL
                OR workflow_runs.outputs IS NOT NULL
                OR workflow_runs.error IS NOT NULL
            )
                THEN 1
        END AS texts,
        CASE
            WHEN (
                (
                    workflow_runs.status IN (ebbtide_value0, ebbtide_value1, ebbtide_value2, ebbtide_value3)
                ) IS NOT true
            )
                THEN 0
        END AS keep_rule
    FROM workflow_runs
    WHERE workflow_runs.id = ebbtide_key0
        AND NOT (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
) AS anon_1
INTO ebbtide_rows_8, ebbtide_newest_8, ebbtide_oldest_8, ebbtide_keep_rule_8, ebbtide_texts_8,
    ebbtide_owner_8, ebbtide_tenant_8;

-- 14. Blank its text in workflow_runs.
UPDATE workflow_runs SET inputs=NULL, outputs=NULL, error=NULL
WHERE workflow_runs.id = ebbtide_key0
    AND NOT (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
    AND (
        workflow_runs.inputs IS NOT NULL
        OR workflow_runs.outputs IS NOT NULL
        OR workflow_runs.error IS NOT NULL
    );
GET DIAGNOSTICS ebbtide_blanked_8 = ROW_COUNT;

-- 15. Delete from upload_files, human_input_form_recipients, human_input_forms, workflow_pause_reasons,
-- workflow_pauses, workflow_node_execution_offload, workflow_node_executions, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM upload_files
    WHERE (upload_files.id) IN (
        SELECT workflow_node_execution_offload.file_id
        FROM workflow_node_execution_offload
        WHERE (workflow_node_execution_offload.node_execution_id) IN (
            SELECT workflow_node_executions.id
            FROM workflow_node_executions
            WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM workflow_runs
                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                            AND (
                                EXISTS (
                                    SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id
                                )
                            )
                    )
                )
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_node_executions
                    WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                        AND (
                            EXISTS (
                                SELECT *
                                FROM workflow_runs
                                WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                    AND (
                                        EXISTS (
                                            SELECT *
                                            FROM messages
                                            WHERE messages.workflow_run_id = workflow_runs.id
                                        )
                                    )
                            )
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_execution_offload
                WHERE workflow_node_execution_offload.file_id = upload_files.id
                    AND (
                        (workflow_node_execution_offload.node_execution_id) IN (
                            SELECT workflow_node_executions.id
                            FROM workflow_node_executions
                            WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                                AND NOT (
                                    EXISTS (
                                        SELECT *
                                        FROM workflow_runs
                                        WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                            AND (
                                                EXISTS (
                                                    SELECT *
                                                    FROM messages
                                                    WHERE messages.workflow_run_id = workflow_runs.id
                                                )
                                            )
                                    )
                                )
                        )
                        AND NOT (
                            EXISTS (
                                SELECT *
                                FROM workflow_node_executions
                                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                                    AND (
                                        EXISTS (
                                            SELECT *
                                            FROM workflow_runs
                                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                                AND (
                                                    EXISTS (
                                                        SELECT *
                                                        FROM messages
                                                        WHERE messages.workflow_run_id = workflow_runs.id
                                                    )
                                                )
                                        )
                                    )
                            )
                        )
                    ) IS NOT true
            )
        )
        AND NOT (EXISTS (SELECT * FROM message_files WHERE message_files.upload_file_id = upload_files.id))
        AND NOT (
            EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0)
        )
    RETURNING nullif(
        coalesce('\x1f' || replace(nullif(upload_files.created_by COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''),
        ''
    ) AS authors
),
ebbtide_deleted_1 AS (
    DELETE FROM human_input_form_recipients
    WHERE (human_input_form_recipients.form_id) IN (
        SELECT human_input_forms.id
        FROM human_input_forms
        WHERE human_input_forms.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE human_input_forms.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM human_input_forms
                WHERE human_input_form_recipients.form_id = human_input_forms.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_2 AS (
    DELETE FROM human_input_forms
    WHERE human_input_forms.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE human_input_forms.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_3 AS (
    DELETE FROM workflow_pause_reasons
    WHERE (workflow_pause_reasons.pause_id) IN (
        SELECT workflow_pauses.id
        FROM workflow_pauses
        WHERE workflow_pauses.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_pauses
                WHERE workflow_pause_reasons.pause_id = workflow_pauses.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_4 AS (
    DELETE FROM workflow_pauses
    WHERE workflow_pauses.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_6 AS (
    DELETE FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM workflow_runs
                    WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                        AND (
                            EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id)
                        )
                )
            )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_node_executions
                WHERE workflow_node_execution_offload.node_execution_id = workflow_node_executions.id
                    AND (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_7 AS (
    DELETE FROM workflow_node_executions
    WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
        AND NOT (
            EXISTS (
                SELECT *
                FROM workflow_runs
                WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                    AND (EXISTS (SELECT * FROM messages WHERE messages.workflow_run_id = workflow_runs.id))
            )
        )
    RETURNING CASE
        WHEN (
            least(
                CASE
                    WHEN (workflow_node_executions.created_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            workflow_node_executions.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', workflow_node_executions.created_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN (workflow_node_executions.finished_at IS NULL)
                        THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            workflow_node_executions.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', workflow_node_executions.finished_at)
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
                        WHEN (workflow_node_executions.created_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                workflow_node_executions.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', workflow_node_executions.created_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN (workflow_node_executions.finished_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                workflow_node_executions.finished_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', workflow_node_executions.finished_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END
                ),
                CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
            ),
            CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
        )
    END AS written,
        CASE WHEN true THEN 1 END AS texts,
        nullif(
            coalesce(
                '\x1f'
                || replace(nullif(workflow_node_executions.created_by COLLATE "default", ''), '\x1f', ' ')
                || '\x1f',
                ''
            ),
            ''
        ) AS authors
)
SELECT anon_1.count_1, anon_1.string_agg_1, anon_2.count_2, anon_2.sum_1, anon_3.count_3, anon_3.sum_2,
    anon_4.count_4, anon_4.sum_3, anon_5.count_5, anon_5.sum_4, anon_6.count_6, anon_6.sum_5, anon_7.count_7,
    anon_7.max_1, anon_7.min_1, anon_7.sum_6, anon_7.string_agg_2
FROM (
    SELECT count(*) AS count_1, string_agg(DISTINCT ebbtide_deleted_0.authors, '') AS string_agg_1
    FROM ebbtide_deleted_0
) AS anon_1
    JOIN (
        SELECT count(*) AS count_2, sum(ebbtide_deleted_1.texts) AS sum_1 FROM ebbtide_deleted_1
    ) AS anon_2 ON true
    JOIN (
        SELECT count(*) AS count_3, sum(ebbtide_deleted_2.texts) AS sum_2 FROM ebbtide_deleted_2
    ) AS anon_3 ON true
    JOIN (
        SELECT count(*) AS count_4, sum(ebbtide_deleted_3.texts) AS sum_3 FROM ebbtide_deleted_3
    ) AS anon_4 ON true
    JOIN (
        SELECT count(*) AS count_5, sum(ebbtide_deleted_4.texts) AS sum_4 FROM ebbtide_deleted_4
    ) AS anon_5 ON true
    JOIN (
        SELECT count(*) AS count_6, sum(ebbtide_deleted_6.texts) AS sum_5 FROM ebbtide_deleted_6
    ) AS anon_6 ON true
    JOIN (
        SELECT count(*) AS count_7, max(ebbtide_deleted_7.written) AS max_1,
            min(ebbtide_deleted_7.written) AS min_1, sum(ebbtide_deleted_7.texts) AS sum_6,
            string_agg(DISTINCT ebbtide_deleted_7.authors, '') AS string_agg_2
        FROM ebbtide_deleted_7
    ) AS anon_7 ON true
INTO ebbtide_rows_0, ebbtide_authors_0, ebbtide_rows_1, ebbtide_texts_1, ebbtide_rows_2, ebbtide_texts_2,
    ebbtide_rows_3, ebbtide_texts_3, ebbtide_rows_4, ebbtide_texts_4, ebbtide_rows_6, ebbtide_texts_6,
    ebbtide_rows_7, ebbtide_newest_7, ebbtide_oldest_7, ebbtide_texts_7, ebbtide_authors_7;

-- 16. Stop if a trigger, rule or foreign key has changed.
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

-- 17. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_1, 0)
        + coalesce(ebbtide_rows_2, 0)
        + coalesce(ebbtide_rows_3, 0)
        + coalesce(ebbtide_rows_4, 0)
        + coalesce(ebbtide_rows_5, 0)
        + coalesce(ebbtide_rows_6, 0)
        + coalesce(ebbtide_rows_7, 0)
        + coalesce(ebbtide_rows_8, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 18. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 19. Stop if a hold covers it.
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
                            replace(coalesce(ebbtide_owner_8, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_0, '')
                                        || coalesce(ebbtide_authors_5, '')
                                        || coalesce(ebbtide_authors_7, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_8, '\x1f', ' ') || '\x1f', ''), ''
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
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text) COLLATE "C"
                        )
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
                                WHEN (coalesce(ebbtide_owner_8, '') = '')
                                    THEN ebbtide_fold(
                                        CAST(
                                            coalesce(nullif(ebbtide_tenant_8, ''), 'default') AS text
                                        ) COLLATE "C"
                                    )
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
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '') THEN 'ANY' || ' AND ' || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN 'ANY'
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_8, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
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
                                WHEN (
                                    coalesce(ebbtide_tenant_8, '') = '' AND coalesce(ebbtide_owner_8, '') = ''
                                )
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

-- 20. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (greatest(ebbtide_newest_7, ebbtide_newest_8) >= ebbtide_cutoff) THEN 'recent'
        WHEN (
            coalesce(
                coalesce(ebbtide_texts_1, 0)
                + coalesce(ebbtide_texts_2, 0)
                + coalesce(ebbtide_texts_3, 0)
                + coalesce(ebbtide_texts_4, 0)
                + coalesce(ebbtide_texts_6, 0)
                + coalesce(ebbtide_texts_7, 0)
                + coalesce(ebbtide_texts_8, 0),
                0
            ) = 0
        )
            THEN 'redacted'
        WHEN (ebbtide_keep_rule_8 IS NOT NULL) THEN 'kept'
        WHEN (
            greatest(ebbtide_newest_7, ebbtide_newest_8) IS NULL
            OR least(ebbtide_oldest_7, ebbtide_oldest_8) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_tenant_8, '') = ''
            AND greatest(ebbtide_newest_7, ebbtide_newest_8) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 21. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_tenant_8, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_8 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_0 != ebbtide_locked_0
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR ebbtide_rows_6 != ebbtide_locked_6
        OR ebbtide_rows_7 != ebbtide_locked_7
        OR coalesce(ebbtide_rows_1, 0)
            + coalesce(ebbtide_rows_2, 0)
            + coalesce(ebbtide_rows_3, 0)
            + coalesce(ebbtide_rows_4, 0)
            + coalesce(ebbtide_rows_5, 0)
            + coalesce(ebbtide_rows_6, 0)
            + coalesce(ebbtide_rows_7, 0)
            + coalesce(ebbtide_rows_8, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 22. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_node_executions
                WHERE workflow_node_executions.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_node_executions.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_pauses
                WHERE workflow_pauses.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE workflow_pauses.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM human_input_forms
                WHERE human_input_forms.workflow_run_id = ebbtide_key0
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM workflow_runs
                            WHERE human_input_forms.workflow_run_id = workflow_runs.id
                                AND (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                    )
                                )
                        )
                    )
            )
        )
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 23. Remember its last write, if that was in a deleted row.
INSERT INTO ebbtide_last_writes (root, key, last_write)
SELECT 'workflow_runs' AS anon_1, ebbtide_key0 AS anon_2,
    greatest(ebbtide_newest_7, ebbtide_newest_8) AS greatest_1
WHERE greatest(ebbtide_newest_7, ebbtide_newest_8) > ebbtide_newest_8 ON CONFLICT (root, key) DO
UPDATE SET last_write = excluded.last_write;

-- 24. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, 'redact', ebbtide_tenant, ebbtide_layout, ebbtide_owner,
    ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0,
    coalesce(ebbtide_rows_7, 0), 0, 0
);

COMMIT;
