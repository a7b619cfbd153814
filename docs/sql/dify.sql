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
-- dify: one context, under keep_contexts
-- ebbtide_value1 is 'succeeded'
-- ebbtide_value2 is 'failed'
-- ebbtide_value3 is 'stopped'
-- ebbtide_value4 is 'partial-succeeded'
-- ebbtide_value0 is 'paused'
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
WHERE conversations.id = ebbtide_key0
FOR UPDATE OF conversations NOWAIT;
GET DIAGNOSTICS ebbtide_locked_21 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_21 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in messages.
PERFORM true AS anon_1
FROM messages
WHERE messages.conversation_id = ebbtide_key0
FOR UPDATE OF messages NOWAIT;
GET DIAGNOSTICS ebbtide_locked_20 = ROW_COUNT;

-- 7. Lock its rows in message_files.
PERFORM true AS anon_1
FROM message_files JOIN messages ON message_files.message_id = messages.id
WHERE messages.conversation_id = ebbtide_key0
FOR UPDATE OF message_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_13 = ROW_COUNT;

-- 8. Wait for other deletions that share its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
ORDER BY workflow_runs.id
FOR UPDATE OF workflow_runs;

-- 9. Lock its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM messages
            WHERE messages.workflow_run_id = workflow_runs.id
                AND (messages.conversation_id = ebbtide_key0) IS NOT true
        )
    )
FOR UPDATE OF workflow_runs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_8 = ROW_COUNT;

-- 10. Lock its rows in workflow_node_executions.
PERFORM true AS anon_1
FROM workflow_node_executions
WHERE (workflow_node_executions.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_node_executions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_7 = ROW_COUNT;

-- 11. Lock its rows in workflow_node_execution_offload.
PERFORM true AS anon_1
FROM workflow_node_execution_offload
WHERE (workflow_node_execution_offload.node_execution_id) IN (
    SELECT workflow_node_executions.id
    FROM workflow_node_executions
    WHERE (workflow_node_executions.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF workflow_node_execution_offload NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 12. Lock its rows in workflow_app_logs.
PERFORM true AS anon_1
FROM workflow_app_logs
WHERE (workflow_app_logs.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_app_logs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_5 = ROW_COUNT;

-- 13. Lock its rows in workflow_pauses.
PERFORM true AS anon_1
FROM workflow_pauses
WHERE (workflow_pauses.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_pauses NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 14. Lock its rows in workflow_pause_reasons.
PERFORM true AS anon_1
FROM workflow_pause_reasons
WHERE (workflow_pause_reasons.pause_id) IN (
    SELECT workflow_pauses.id
    FROM workflow_pauses
    WHERE (workflow_pauses.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF workflow_pause_reasons NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 15. Lock its rows in human_input_forms.
PERFORM true AS anon_1
FROM human_input_forms
WHERE (human_input_forms.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF human_input_forms NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 16. Lock its rows in human_input_form_recipients.
PERFORM true AS anon_1
FROM human_input_form_recipients
WHERE (human_input_form_recipients.form_id) IN (
    SELECT human_input_forms.id
    FROM human_input_forms
    WHERE (human_input_forms.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF human_input_form_recipients NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 17. Wait for other deletions that share its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT message_files.upload_file_id
    FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    UNION ALL
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
        )
    )
)
ORDER BY upload_files.id
FOR UPDATE OF upload_files;

-- 18. Lock its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT message_files.upload_file_id
    FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    UNION ALL
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM message_files
            WHERE message_files.upload_file_id = upload_files.id
                AND (
                    (message_files.message_id) IN (
                        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
                    )
                ) IS NOT true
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
                        WHERE (workflow_node_executions.workflow_run_id) IN (
                            SELECT workflow_runs.id
                            FROM workflow_runs
                            WHERE (workflow_runs.id) IN (
                                SELECT messages.workflow_run_id
                                FROM messages
                                WHERE messages.conversation_id = ebbtide_key0
                            )
                                AND NOT (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                                    )
                                )
                        )
                    )
                ) IS NOT true
        )
    )
    AND NOT (EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0))
FOR UPDATE OF upload_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 19. Delete from upload_files, human_input_form_recipients, human_input_forms, workflow_pause_reasons,
-- workflow_pauses, workflow_app_logs, workflow_node_execution_offload, workflow_node_executions,
-- workflow_runs, app_annotation_hit_histories, dataset_retriever_resources, message_agent_thoughts,
-- message_chains, message_files, saved_messages, tool_files, workflow_conversation_variables,
-- message_feedbacks, message_annotations, pinned_conversations, messages, conversations, noting what the rows
-- said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM upload_files
    WHERE (upload_files.id) IN (
        SELECT message_files.upload_file_id
        FROM message_files
        WHERE (message_files.message_id) IN (
            SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
        UNION ALL
        SELECT workflow_node_execution_offload.file_id
        FROM workflow_node_execution_offload
        WHERE (workflow_node_execution_offload.node_execution_id) IN (
            SELECT workflow_node_executions.id
            FROM workflow_node_executions
            WHERE (workflow_node_executions.workflow_run_id) IN (
                SELECT workflow_runs.id
                FROM workflow_runs
                WHERE (workflow_runs.id) IN (
                    SELECT messages.workflow_run_id
                    FROM messages
                    WHERE messages.conversation_id = ebbtide_key0
                )
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM messages
                            WHERE messages.workflow_run_id = workflow_runs.id
                                AND (messages.conversation_id = ebbtide_key0) IS NOT true
                        )
                    )
            )
        )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM message_files
                WHERE message_files.upload_file_id = upload_files.id
                    AND (
                        (message_files.message_id) IN (
                            SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
                        )
                    ) IS NOT true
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
                            WHERE (workflow_node_executions.workflow_run_id) IN (
                                SELECT workflow_runs.id
                                FROM workflow_runs
                                WHERE (workflow_runs.id) IN (
                                    SELECT messages.workflow_run_id
                                    FROM messages
                                    WHERE messages.conversation_id = ebbtide_key0
                                )
                                    AND NOT (
                                        EXISTS (
                                            SELECT *
                                            FROM messages
                                            WHERE messages.workflow_run_id = workflow_runs.id
                                                AND (messages.conversation_id = ebbtide_key0) IS NOT true
                                        )
                                    )
                            )
                        )
                    ) IS NOT true
            )
        )
        AND NOT (
            EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0)
        )
    RETURNING true AS found
),
ebbtide_deleted_1 AS (
    DELETE FROM human_input_form_recipients
    WHERE (human_input_form_recipients.form_id) IN (
        SELECT human_input_forms.id
        FROM human_input_forms
        WHERE (human_input_forms.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING true AS found
),
ebbtide_deleted_2 AS (
    DELETE FROM human_input_forms
    WHERE (human_input_forms.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING true AS found
),
ebbtide_deleted_3 AS (
    DELETE FROM workflow_pause_reasons
    WHERE (workflow_pause_reasons.pause_id) IN (
        SELECT workflow_pauses.id
        FROM workflow_pauses
        WHERE (workflow_pauses.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING true AS found
),
ebbtide_deleted_4 AS (
    DELETE FROM workflow_pauses
    WHERE (workflow_pauses.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING true AS found
),
ebbtide_deleted_5 AS (
    DELETE FROM workflow_app_logs
    WHERE (workflow_app_logs.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING true AS found
),
ebbtide_deleted_6 AS (
    DELETE FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING true AS found
),
ebbtide_deleted_7 AS (
    DELETE FROM workflow_node_executions
    WHERE (workflow_node_executions.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING true AS found
),
ebbtide_deleted_8 AS (
    DELETE FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
    RETURNING CASE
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
    END AS written,
        CASE
            WHEN (
                (
                    workflow_runs.status IN (ebbtide_value1, ebbtide_value2, ebbtide_value3, ebbtide_value4)
                ) IS NOT true
            )
                THEN 0
        END AS keep_rule
),
ebbtide_deleted_9 AS (
    DELETE FROM app_annotation_hit_histories
    WHERE (app_annotation_hit_histories.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING true AS found
),
ebbtide_deleted_10 AS (
    DELETE FROM dataset_retriever_resources
    WHERE (dataset_retriever_resources.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING true AS found
),
ebbtide_deleted_11 AS (
    DELETE FROM message_agent_thoughts
    WHERE (message_agent_thoughts.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING true AS found
),
ebbtide_deleted_12 AS (
    DELETE FROM message_chains
    WHERE (message_chains.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING true AS found
),
ebbtide_deleted_13 AS (
    DELETE FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING true AS found
),
ebbtide_deleted_14 AS (
    DELETE FROM saved_messages
    WHERE (saved_messages.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING CASE WHEN true THEN 1 END AS keep_rule
),
ebbtide_deleted_15 AS (
    DELETE FROM tool_files WHERE tool_files.conversation_id = ebbtide_key0 RETURNING true AS found
),
ebbtide_deleted_16 AS (
    DELETE FROM workflow_conversation_variables
    WHERE workflow_conversation_variables.conversation_id = ebbtide_key0
    RETURNING CASE
        WHEN (
            workflow_conversation_variables.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
        )
            THEN timezone('UTC', workflow_conversation_variables.updated_at)
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written
),
ebbtide_deleted_17 AS (
    DELETE FROM message_feedbacks
    WHERE message_feedbacks.conversation_id = ebbtide_key0
    RETURNING CASE
        WHEN (
            message_feedbacks.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
        )
            THEN timezone('UTC', message_feedbacks.updated_at)
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        nullif(
            coalesce(
                '\x1f'
                || replace(nullif(message_feedbacks.from_end_user_id COLLATE "default", ''), '\x1f', ' ')
                || '\x1f',
                ''
            ),
            ''
        ) AS authors
),
ebbtide_deleted_18 AS (
    DELETE FROM message_annotations
    WHERE message_annotations.conversation_id = ebbtide_key0
    RETURNING CASE WHEN true THEN 2 END AS keep_rule
),
ebbtide_deleted_19 AS (
    DELETE FROM pinned_conversations
    WHERE pinned_conversations.conversation_id = ebbtide_key0
    RETURNING CASE WHEN true THEN 3 END AS keep_rule
),
ebbtide_deleted_20 AS (
    DELETE FROM messages
    WHERE messages.conversation_id = ebbtide_key0
    RETURNING CASE
        WHEN (
            least(
                CASE
                    WHEN (messages.updated_at IS NULL) THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            messages.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', messages.updated_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN (messages.created_at IS NULL) THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            messages.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', messages.created_at)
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
                        WHEN (messages.updated_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                messages.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', messages.updated_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN (messages.created_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                messages.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', messages.created_at)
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
                '\x1f' || replace(nullif(messages.from_end_user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''
            ),
            ''
        ) AS authors,
        CASE WHEN (messages.status IN (ebbtide_value0)) THEN 4 END AS keep_rule
),
ebbtide_deleted_21 AS (
    DELETE FROM conversations
    WHERE conversations.id = ebbtide_key0
    RETURNING (coalesce(nullif(conversations.from_end_user_id, ''), conversations.from_account_id)) AS owner,
        (
            SELECT CASE WHEN (count(*) = 1) THEN max(ebbtide_lookup.tenant_id) END AS anon_23
            FROM apps AS ebbtide_lookup
            WHERE ebbtide_lookup.id = conversations.app_id
        ) AS tenant,
        greatest(
            CASE
                WHEN (
                    conversations.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                )
                    THEN timezone('UTC', conversations.updated_at)
                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            END,
            (
                SELECT ebbtide_last_writes.last_write
                FROM ebbtide_last_writes
                WHERE ebbtide_last_writes.root = 'conversations'
                    AND ebbtide_last_writes.key = conversations.id
            )
        ) AS written
)
SELECT anon_1.count_1, anon_2.count_2, anon_3.count_3, anon_4.count_4, anon_5.count_5, anon_6.count_6,
    anon_7.count_7, anon_8.count_8, anon_9.count_9, anon_9.max_1, anon_9.min_1, anon_9.min_2,
    anon_10.count_10, anon_11.count_11, anon_12.count_12, anon_13.count_13, anon_14.count_14,
    anon_15.count_15, anon_15.min_3, anon_16.count_16, anon_17.count_17, anon_17.max_2, anon_17.min_4,
    anon_18.count_18, anon_18.max_3, anon_18.min_5, anon_18.string_agg_1, anon_19.count_19, anon_19.min_6,
    anon_20.count_20, anon_20.min_7, anon_21.count_21, anon_21.max_4, anon_21.min_8, anon_21.min_9,
    anon_21.string_agg_2, anon_22.count_22, anon_22.max_5, anon_22.min_10, anon_22.max_6, anon_22.max_7
FROM (SELECT count(*) AS count_1 FROM ebbtide_deleted_0) AS anon_1
    JOIN (SELECT count(*) AS count_2 FROM ebbtide_deleted_1) AS anon_2 ON true
    JOIN (SELECT count(*) AS count_3 FROM ebbtide_deleted_2) AS anon_3 ON true
    JOIN (SELECT count(*) AS count_4 FROM ebbtide_deleted_3) AS anon_4 ON true
    JOIN (SELECT count(*) AS count_5 FROM ebbtide_deleted_4) AS anon_5 ON true
    JOIN (SELECT count(*) AS count_6 FROM ebbtide_deleted_5) AS anon_6 ON true
    JOIN (SELECT count(*) AS count_7 FROM ebbtide_deleted_6) AS anon_7 ON true
    JOIN (SELECT count(*) AS count_8 FROM ebbtide_deleted_7) AS anon_8 ON true
    JOIN (
        SELECT count(*) AS count_9, max(ebbtide_deleted_8.written) AS max_1,
            min(ebbtide_deleted_8.written) AS min_1, min(ebbtide_deleted_8.keep_rule) AS min_2
        FROM ebbtide_deleted_8
    ) AS anon_9 ON true
    JOIN (SELECT count(*) AS count_10 FROM ebbtide_deleted_9) AS anon_10 ON true
    JOIN (SELECT count(*) AS count_11 FROM ebbtide_deleted_10) AS anon_11 ON true
    JOIN (SELECT count(*) AS count_12 FROM ebbtide_deleted_11) AS anon_12 ON true
    JOIN (SELECT count(*) AS count_13 FROM ebbtide_deleted_12) AS anon_13 ON true
    JOIN (SELECT count(*) AS count_14 FROM ebbtide_deleted_13) AS anon_14 ON true
    JOIN (
        SELECT count(*) AS count_15, min(ebbtide_deleted_14.keep_rule) AS min_3 FROM ebbtide_deleted_14
    ) AS anon_15 ON true
    JOIN (SELECT count(*) AS count_16 FROM ebbtide_deleted_15) AS anon_16 ON true
    JOIN (
        SELECT count(*) AS count_17, max(ebbtide_deleted_16.written) AS max_2,
            min(ebbtide_deleted_16.written) AS min_4
        FROM ebbtide_deleted_16
    ) AS anon_17 ON true
    JOIN (
        SELECT count(*) AS count_18, max(ebbtide_deleted_17.written) AS max_3,
            min(ebbtide_deleted_17.written) AS min_5,
            string_agg(DISTINCT ebbtide_deleted_17.authors, '') AS string_agg_1
        FROM ebbtide_deleted_17
    ) AS anon_18 ON true
    JOIN (
        SELECT count(*) AS count_19, min(ebbtide_deleted_18.keep_rule) AS min_6 FROM ebbtide_deleted_18
    ) AS anon_19 ON true
    JOIN (
        SELECT count(*) AS count_20, min(ebbtide_deleted_19.keep_rule) AS min_7 FROM ebbtide_deleted_19
    ) AS anon_20 ON true
    JOIN (
        SELECT count(*) AS count_21, max(ebbtide_deleted_20.written) AS max_4,
            min(ebbtide_deleted_20.written) AS min_8, min(ebbtide_deleted_20.keep_rule) AS min_9,
            string_agg(DISTINCT ebbtide_deleted_20.authors, '') AS string_agg_2
        FROM ebbtide_deleted_20
    ) AS anon_21 ON true
    JOIN (
        SELECT count(*) AS count_22, max(ebbtide_deleted_21.written) AS max_5,
            min(ebbtide_deleted_21.written) AS min_10, max(ebbtide_deleted_21.owner) AS max_6,
            max(ebbtide_deleted_21.tenant) AS max_7
        FROM ebbtide_deleted_21
    ) AS anon_22 ON true
INTO ebbtide_rows_0, ebbtide_rows_1, ebbtide_rows_2, ebbtide_rows_3, ebbtide_rows_4, ebbtide_rows_5,
    ebbtide_rows_6, ebbtide_rows_7, ebbtide_rows_8, ebbtide_newest_8, ebbtide_oldest_8, ebbtide_keep_rule_8,
    ebbtide_rows_9, ebbtide_rows_10, ebbtide_rows_11, ebbtide_rows_12, ebbtide_rows_13, ebbtide_rows_14,
    ebbtide_keep_rule_14, ebbtide_rows_15, ebbtide_rows_16, ebbtide_newest_16, ebbtide_oldest_16,
    ebbtide_rows_17, ebbtide_newest_17, ebbtide_oldest_17, ebbtide_authors_17, ebbtide_rows_18,
    ebbtide_keep_rule_18, ebbtide_rows_19, ebbtide_keep_rule_19, ebbtide_rows_20, ebbtide_newest_20,
    ebbtide_oldest_20, ebbtide_keep_rule_20, ebbtide_authors_20, ebbtide_rows_21, ebbtide_newest_21,
    ebbtide_oldest_21, ebbtide_owner_21, ebbtide_tenant_21;

-- 20. Stop if a trigger, rule or foreign key has changed.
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

-- 21. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_8, 0)
        + coalesce(ebbtide_rows_9, 0)
        + coalesce(ebbtide_rows_10, 0)
        + coalesce(ebbtide_rows_11, 0)
        + coalesce(ebbtide_rows_12, 0)
        + coalesce(ebbtide_rows_13, 0)
        + coalesce(ebbtide_rows_14, 0)
        + coalesce(ebbtide_rows_15, 0)
        + coalesce(ebbtide_rows_16, 0)
        + coalesce(ebbtide_rows_17, 0)
        + coalesce(ebbtide_rows_18, 0)
        + coalesce(ebbtide_rows_19, 0)
        + coalesce(ebbtide_rows_20, 0)
        + coalesce(ebbtide_rows_21, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 22. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 23. Stop if a hold covers it.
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
                            replace(coalesce(ebbtide_owner_21, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_17, '') || coalesce(ebbtide_authors_20, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_21, '\x1f', ' ') || '\x1f', ''), ''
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
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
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
                                WHEN (coalesce(ebbtide_owner_21, '') = '')
                                    THEN ebbtide_fold(
                                        CAST(
                                            coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text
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
                                WHEN (coalesce(ebbtide_tenant_21, '') = '') THEN 'ANY' || ' AND ' || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
                                    THEN 'ANY'
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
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
                                    coalesce(ebbtide_tenant_21, '') = ''
                                    AND coalesce(ebbtide_owner_21, '') = ''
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

-- 24. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (
            greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) >= ebbtide_cutoff
        )
            THEN 'recent'
        WHEN (
            least(
                ebbtide_keep_rule_8, ebbtide_keep_rule_14, ebbtide_keep_rule_18, ebbtide_keep_rule_19,
                ebbtide_keep_rule_20
            ) IS NOT NULL
        )
            THEN 'kept'
        WHEN (
            greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) IS NULL
            OR least(
                ebbtide_oldest_8, ebbtide_oldest_16, ebbtide_oldest_17, ebbtide_oldest_20, ebbtide_oldest_21
            ) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_tenant_21, '') = ''
            AND greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 25. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_tenant_21, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_21 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_0 != ebbtide_locked_0
        OR ebbtide_rows_1 != ebbtide_locked_1
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR ebbtide_rows_5 != ebbtide_locked_5
        OR ebbtide_rows_6 != ebbtide_locked_6
        OR ebbtide_rows_7 != ebbtide_locked_7
        OR ebbtide_rows_8 != ebbtide_locked_8
        OR ebbtide_rows_13 != ebbtide_locked_13
        OR ebbtide_rows_20 != ebbtide_locked_20
        OR coalesce(ebbtide_rows_8, 0)
            + coalesce(ebbtide_rows_9, 0)
            + coalesce(ebbtide_rows_10, 0)
            + coalesce(ebbtide_rows_11, 0)
            + coalesce(ebbtide_rows_12, 0)
            + coalesce(ebbtide_rows_13, 0)
            + coalesce(ebbtide_rows_14, 0)
            + coalesce(ebbtide_rows_15, 0)
            + coalesce(ebbtide_rows_16, 0)
            + coalesce(ebbtide_rows_17, 0)
            + coalesce(ebbtide_rows_18, 0)
            + coalesce(ebbtide_rows_19, 0)
            + coalesce(ebbtide_rows_20, 0)
            + coalesce(ebbtide_rows_21, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 26. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (EXISTS (SELECT true AS anon_1 FROM conversations WHERE conversations.id = ebbtide_key0))
        OR (EXISTS (SELECT true AS anon_1 FROM messages WHERE messages.conversation_id = ebbtide_key0))
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM pinned_conversations
                WHERE pinned_conversations.conversation_id = ebbtide_key0
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM message_annotations
                WHERE message_annotations.conversation_id = ebbtide_key0
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM message_feedbacks
                WHERE message_feedbacks.conversation_id = ebbtide_key0
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_conversation_variables
                WHERE workflow_conversation_variables.conversation_id = ebbtide_key0
            )
        )
        OR (EXISTS (SELECT true AS anon_1 FROM tool_files WHERE tool_files.conversation_id = ebbtide_key0))
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 27. Forget its last write.
DELETE FROM ebbtide_last_writes
WHERE ebbtide_last_writes.root = 'conversations' AND ebbtide_last_writes.key = ebbtide_key0;

-- 28. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, ebbtide_action, ebbtide_tenant, ebbtide_layout,
    ebbtide_owner, ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 1, 0,
    coalesce(ebbtide_rows_20, 0), 0, 0
);

COMMIT;

-- ===========================================================================================================
-- dify: one user record, only when erased
-- ebbtide_value5 is 'end_user'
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

-- 4. Delete from tool_model_invokes.
DELETE FROM tool_model_invokes
WHERE tool_model_invokes.tenant_id = ebbtide_key0 AND tool_model_invokes.user_id = ebbtide_key1;
GET DIAGNOSTICS ebbtide_rows_0 = ROW_COUNT;

-- 5. Delete from upload_files.
DELETE FROM upload_files
WHERE upload_files.tenant_id = ebbtide_key0
    AND upload_files.created_by = ebbtide_key1
    AND upload_files.created_by_role IN (ebbtide_value5)
    AND NOT (
        (EXISTS (SELECT * FROM message_files WHERE message_files.upload_file_id = upload_files.id))
        OR (
            EXISTS (
                SELECT *
                FROM workflow_node_execution_offload
                WHERE workflow_node_execution_offload.file_id = upload_files.id
            )
        )
        OR (EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0))
    );
GET DIAGNOSTICS ebbtide_rows_1 = ROW_COUNT;

-- 6. Delete from tool_files.
DELETE FROM tool_files
WHERE tool_files.tenant_id = ebbtide_key0
    AND tool_files.user_id = ebbtide_key1
    AND (tool_files.conversation_id IS NOT NULL) IS NOT true;
GET DIAGNOSTICS ebbtide_rows_2 = ROW_COUNT;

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
ebbtide_refusal := CASE
    WHEN (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0) = 0)
        THEN 'gone'
END;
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

-- 11. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif('expired', 'expired');
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 12. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_key0, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_key1 IS DISTINCT FROM ebbtide_owner
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 13. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM tool_model_invokes
                WHERE tool_model_invokes.tenant_id = ebbtide_key0
                    AND tool_model_invokes.user_id = ebbtide_key1
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM upload_files
                WHERE upload_files.tenant_id = ebbtide_key0
                    AND upload_files.created_by = ebbtide_key1
                    AND upload_files.created_by_role IN (ebbtide_value5)
                    AND NOT (
                        (
                            EXISTS (
                                SELECT *
                                FROM message_files
                                WHERE message_files.upload_file_id = upload_files.id
                            )
                        )
                        OR (
                            EXISTS (
                                SELECT *
                                FROM workflow_node_execution_offload
                                WHERE workflow_node_execution_offload.file_id = upload_files.id
                            )
                        )
                        OR (
                            EXISTS (
                                SELECT *
                                FROM documents
                                WHERE strpos(documents.data_source_info, upload_files.id) > 0
                            )
                        )
                    )
            )
        )
        OR (
            EXISTS (
                SELECT true AS anon_1
                FROM tool_files
                WHERE tool_files.tenant_id = ebbtide_key0
                    AND tool_files.user_id = ebbtide_key1
                    AND (tool_files.conversation_id IS NOT NULL) IS NOT true
            )
        )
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
    (coalesce(ebbtide_rows_0, 0) + coalesce(ebbtide_rows_1, 0) + coalesce(ebbtide_rows_2, 0))
);

COMMIT;

-- ===========================================================================================================
-- dify: one redaction, under redact_after
-- ebbtide_blank2 is ''
-- ebbtide_blank3 is ''
-- ebbtide_blank4 is '[]'
-- ebbtide_blank5 is '{}'
-- ebbtide_blank1 is ''
-- ebbtide_value1 is 'succeeded'
-- ebbtide_value2 is 'failed'
-- ebbtide_value3 is 'stopped'
-- ebbtide_value4 is 'partial-succeeded'
-- ebbtide_value0 is 'paused'
-- ebbtide_blank6 is ''
-- ebbtide_blank7 is '{}'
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
WHERE conversations.id = ebbtide_key0
FOR UPDATE OF conversations NOWAIT;
GET DIAGNOSTICS ebbtide_locked_21 = ROW_COUNT;

-- 5. Stop if it has gone.
ebbtide_refusal := CASE WHEN (ebbtide_locked_21 = 0) THEN 'gone' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 6. Lock its rows in messages.
PERFORM true AS anon_1
FROM messages
WHERE messages.conversation_id = ebbtide_key0
FOR UPDATE OF messages NOWAIT;
GET DIAGNOSTICS ebbtide_locked_20 = ROW_COUNT;

-- 7. Lock its rows in message_files.
PERFORM true AS anon_1
FROM message_files JOIN messages ON message_files.message_id = messages.id
WHERE messages.conversation_id = ebbtide_key0
FOR UPDATE OF message_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_13 = ROW_COUNT;

-- 8. Wait for other deletions that share its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
ORDER BY workflow_runs.id
FOR UPDATE OF workflow_runs;

-- 9. Lock its rows in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM messages
            WHERE messages.workflow_run_id = workflow_runs.id
                AND (messages.conversation_id = ebbtide_key0) IS NOT true
        )
    )
FOR UPDATE OF workflow_runs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_8 = ROW_COUNT;

-- 10. Lock its rows in workflow_node_executions.
PERFORM true AS anon_1
FROM workflow_node_executions
WHERE (workflow_node_executions.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_node_executions NOWAIT;
GET DIAGNOSTICS ebbtide_locked_7 = ROW_COUNT;

-- 11. Lock its rows in workflow_node_execution_offload.
PERFORM true AS anon_1
FROM workflow_node_execution_offload
WHERE (workflow_node_execution_offload.node_execution_id) IN (
    SELECT workflow_node_executions.id
    FROM workflow_node_executions
    WHERE (workflow_node_executions.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF workflow_node_execution_offload NOWAIT;
GET DIAGNOSTICS ebbtide_locked_6 = ROW_COUNT;

-- 12. Lock its rows in workflow_app_logs.
PERFORM true AS anon_1
FROM workflow_app_logs
WHERE (workflow_app_logs.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_app_logs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_5 = ROW_COUNT;

-- 13. Lock its rows in workflow_pauses.
PERFORM true AS anon_1
FROM workflow_pauses
WHERE (workflow_pauses.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF workflow_pauses NOWAIT;
GET DIAGNOSTICS ebbtide_locked_4 = ROW_COUNT;

-- 14. Lock its rows in workflow_pause_reasons.
PERFORM true AS anon_1
FROM workflow_pause_reasons
WHERE (workflow_pause_reasons.pause_id) IN (
    SELECT workflow_pauses.id
    FROM workflow_pauses
    WHERE (workflow_pauses.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF workflow_pause_reasons NOWAIT;
GET DIAGNOSTICS ebbtide_locked_3 = ROW_COUNT;

-- 15. Lock its rows in human_input_forms.
PERFORM true AS anon_1
FROM human_input_forms
WHERE (human_input_forms.workflow_run_id) IN (
    SELECT workflow_runs.id
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
)
FOR UPDATE OF human_input_forms NOWAIT;
GET DIAGNOSTICS ebbtide_locked_2 = ROW_COUNT;

-- 16. Lock its rows in human_input_form_recipients.
PERFORM true AS anon_1
FROM human_input_form_recipients
WHERE (human_input_form_recipients.form_id) IN (
    SELECT human_input_forms.id
    FROM human_input_forms
    WHERE (human_input_forms.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
)
FOR UPDATE OF human_input_form_recipients NOWAIT;
GET DIAGNOSTICS ebbtide_locked_1 = ROW_COUNT;

-- 17. Wait for other deletions that share its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT message_files.upload_file_id
    FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    UNION ALL
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
        )
    )
)
ORDER BY upload_files.id
FOR UPDATE OF upload_files;

-- 18. Lock its rows in upload_files.
PERFORM true AS anon_1
FROM upload_files
WHERE (upload_files.id) IN (
    SELECT message_files.upload_file_id
    FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    UNION ALL
    SELECT workflow_node_execution_offload.file_id
    FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM message_files
            WHERE message_files.upload_file_id = upload_files.id
                AND (
                    (message_files.message_id) IN (
                        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
                    )
                ) IS NOT true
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
                        WHERE (workflow_node_executions.workflow_run_id) IN (
                            SELECT workflow_runs.id
                            FROM workflow_runs
                            WHERE (workflow_runs.id) IN (
                                SELECT messages.workflow_run_id
                                FROM messages
                                WHERE messages.conversation_id = ebbtide_key0
                            )
                                AND NOT (
                                    EXISTS (
                                        SELECT *
                                        FROM messages
                                        WHERE messages.workflow_run_id = workflow_runs.id
                                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                                    )
                                )
                        )
                    )
                ) IS NOT true
        )
    )
    AND NOT (EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0))
FOR UPDATE OF upload_files NOWAIT;
GET DIAGNOSTICS ebbtide_locked_0 = ROW_COUNT;

-- 19. Lock its rows with text in messages.
PERFORM true AS anon_1
FROM messages
WHERE messages.conversation_id = ebbtide_key0
    AND (
        (CAST(messages.query AS TEXT) COLLATE "C") != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS text) AS TEXT)
        OR (CAST(messages.answer AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank3 AS TEXT) AS text) AS TEXT
        )
        OR messages.error IS NOT NULL
        OR messages.message_metadata IS NOT NULL
        OR (CAST(messages.message AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank4 AS TEXT) AS json) AS TEXT
        )
        OR (CAST(messages.inputs AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank5 AS TEXT) AS json) AS TEXT
        )
    )
FOR UPDATE OF messages NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_20 = ROW_COUNT;

-- 20. Lock its rows with text in message_feedbacks.
PERFORM true AS anon_1
FROM message_feedbacks
WHERE message_feedbacks.conversation_id = ebbtide_key0 AND message_feedbacks.content IS NOT NULL
FOR UPDATE OF message_feedbacks NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_17 = ROW_COUNT;

-- 21. Lock its rows with text in message_agent_thoughts.
PERFORM true AS anon_1
FROM message_agent_thoughts
WHERE (message_agent_thoughts.message_id) IN (
    SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND (
        message_agent_thoughts.thought IS NOT NULL
        OR message_agent_thoughts.tool_input IS NOT NULL
        OR message_agent_thoughts.observation IS NOT NULL
        OR message_agent_thoughts.tool_process_data IS NOT NULL
        OR message_agent_thoughts.message IS NOT NULL
        OR message_agent_thoughts.message_files IS NOT NULL
        OR message_agent_thoughts.answer IS NOT NULL
    )
FOR UPDATE OF message_agent_thoughts NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_11 = ROW_COUNT;

-- 22. Lock its rows with text in app_annotation_hit_histories.
PERFORM true AS anon_1
FROM app_annotation_hit_histories
WHERE (app_annotation_hit_histories.message_id) IN (
    SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND (
        CAST(app_annotation_hit_histories.question AS TEXT) COLLATE "C"
    ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS text) AS TEXT)
FOR UPDATE OF app_annotation_hit_histories NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_9 = ROW_COUNT;

-- 23. Lock its rows with text in workflow_runs.
PERFORM true AS anon_1
FROM workflow_runs
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM messages
            WHERE messages.workflow_run_id = workflow_runs.id
                AND (messages.conversation_id = ebbtide_key0) IS NOT true
        )
    )
    AND (
        workflow_runs.inputs IS NOT NULL
        OR workflow_runs.outputs IS NOT NULL
        OR workflow_runs.error IS NOT NULL
    )
FOR UPDATE OF workflow_runs NOWAIT;
GET DIAGNOSTICS ebbtide_locked_text_8 = ROW_COUNT;

-- 24. Note what the rows of workflow_app_logs say.
SELECT count(*) AS count_1
FROM (
    SELECT true AS found
    FROM workflow_app_logs
    WHERE (workflow_app_logs.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
) AS anon_1
INTO ebbtide_rows_5;

-- 25. Note what the rows of workflow_runs say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    min(anon_1.keep_rule) AS min_2, sum(anon_1.texts) AS sum_1
FROM (
    SELECT CASE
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
    END AS written,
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
                    workflow_runs.status IN (ebbtide_value1, ebbtide_value2, ebbtide_value3, ebbtide_value4)
                ) IS NOT true
            )
                THEN 0
        END AS keep_rule
    FROM workflow_runs
    WHERE (workflow_runs.id) IN (
        SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM messages
                WHERE messages.workflow_run_id = workflow_runs.id
                    AND (messages.conversation_id = ebbtide_key0) IS NOT true
            )
        )
) AS anon_1
INTO ebbtide_rows_8, ebbtide_newest_8, ebbtide_oldest_8, ebbtide_keep_rule_8, ebbtide_texts_8;

-- 26. Note what the rows of app_annotation_hit_histories say.
SELECT count(*) AS count_1, sum(anon_1.texts) AS sum_1
FROM (
    SELECT CASE
        WHEN (
            (
                CAST(app_annotation_hit_histories.question AS TEXT) COLLATE "C"
            ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS text) AS TEXT)
        )
            THEN 1
    END AS texts
    FROM app_annotation_hit_histories
    WHERE (app_annotation_hit_histories.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
) AS anon_1
INTO ebbtide_rows_9, ebbtide_texts_9;

-- 27. Note what the rows of message_agent_thoughts say.
SELECT count(*) AS count_1, sum(anon_1.texts) AS sum_1
FROM (
    SELECT CASE
        WHEN (
            message_agent_thoughts.thought IS NOT NULL
            OR message_agent_thoughts.tool_input IS NOT NULL
            OR message_agent_thoughts.observation IS NOT NULL
            OR message_agent_thoughts.tool_process_data IS NOT NULL
            OR message_agent_thoughts.message IS NOT NULL
            OR message_agent_thoughts.message_files IS NOT NULL
            OR message_agent_thoughts.answer IS NOT NULL
        )
            THEN 1
    END AS texts
    FROM message_agent_thoughts
    WHERE (message_agent_thoughts.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
) AS anon_1
INTO ebbtide_rows_11, ebbtide_texts_11;

-- 28. Note what the rows of saved_messages say.
SELECT count(*) AS count_1, min(anon_1.keep_rule) AS min_1
FROM (
    SELECT CASE WHEN true THEN 1 END AS keep_rule
    FROM saved_messages
    WHERE (saved_messages.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
) AS anon_1
INTO ebbtide_rows_14, ebbtide_keep_rule_14;

-- 29. Note what the rows of message_feedbacks say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    sum(anon_1.texts) AS sum_1, string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT CASE
        WHEN (
            message_feedbacks.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
        )
            THEN timezone('UTC', message_feedbacks.updated_at)
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE WHEN (message_feedbacks.content IS NOT NULL) THEN 1 END AS texts,
        nullif(
            coalesce(
                '\x1f'
                || replace(nullif(message_feedbacks.from_end_user_id COLLATE "default", ''), '\x1f', ' ')
                || '\x1f',
                ''
            ),
            ''
        ) AS authors
    FROM message_feedbacks
    WHERE message_feedbacks.conversation_id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_17, ebbtide_newest_17, ebbtide_oldest_17, ebbtide_texts_17, ebbtide_authors_17;

-- 30. Note what the rows of message_annotations say.
SELECT count(*) AS count_1, min(anon_1.keep_rule) AS min_1
FROM (
    SELECT CASE WHEN true THEN 2 END AS keep_rule
    FROM message_annotations
    WHERE message_annotations.conversation_id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_18, ebbtide_keep_rule_18;

-- 31. Note what the rows of pinned_conversations say.
SELECT count(*) AS count_1, min(anon_1.keep_rule) AS min_1
FROM (
    SELECT CASE WHEN true THEN 3 END AS keep_rule
    FROM pinned_conversations
    WHERE pinned_conversations.conversation_id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_19, ebbtide_keep_rule_19;

-- 32. Note what the rows of messages say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    min(anon_1.keep_rule) AS min_2, sum(anon_1.texts) AS sum_1,
    string_agg(DISTINCT anon_1.authors, '') AS string_agg_1
FROM (
    SELECT CASE
        WHEN (
            least(
                CASE
                    WHEN (messages.updated_at IS NULL) THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            messages.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', messages.updated_at)
                        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                    END
                END,
                CASE
                    WHEN (messages.created_at IS NULL) THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                    ELSE CASE
                        WHEN (
                            messages.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                        )
                            THEN timezone('UTC', messages.created_at)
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
                        WHEN (messages.updated_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                messages.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', messages.updated_at)
                            ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
                        END
                    END,
                    CASE
                        WHEN (messages.created_at IS NULL)
                            THEN CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
                        ELSE CASE
                            WHEN (
                                messages.created_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                            )
                                THEN timezone('UTC', messages.created_at)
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
                (CAST(messages.query AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank2 AS TEXT) AS text) AS TEXT
                )
                OR (CAST(messages.answer AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank3 AS TEXT) AS text) AS TEXT
                )
                OR messages.error IS NOT NULL
                OR messages.message_metadata IS NOT NULL
                OR (CAST(messages.message AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank4 AS TEXT) AS json) AS TEXT
                )
                OR (CAST(messages.inputs AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank5 AS TEXT) AS json) AS TEXT
                )
            )
                THEN 1
        END AS texts,
        nullif(
            coalesce(
                '\x1f' || replace(nullif(messages.from_end_user_id COLLATE "default", ''), '\x1f', ' ') || '\x1f', ''
            ),
            ''
        ) AS authors,
        CASE WHEN (messages.status IN (ebbtide_value0)) THEN 4 END AS keep_rule
    FROM messages
    WHERE messages.conversation_id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_20, ebbtide_newest_20, ebbtide_oldest_20, ebbtide_keep_rule_20, ebbtide_texts_20,
    ebbtide_authors_20;

-- 33. Note what the rows of conversations say.
SELECT count(*) AS count_1, max(anon_1.written) AS max_1, min(anon_1.written) AS min_1,
    sum(anon_1.texts) AS sum_1, max(anon_1.owner) AS max_2, max(anon_1.tenant) AS max_3
FROM (
    SELECT (coalesce(nullif(conversations.from_end_user_id, ''), conversations.from_account_id)) AS owner,
        (
            SELECT CASE WHEN (count(*) = 1) THEN max(ebbtide_lookup.tenant_id) END AS anon_2
            FROM apps AS ebbtide_lookup
            WHERE ebbtide_lookup.id = conversations.app_id
        ) AS tenant,
        greatest(
            CASE
                WHEN (
                    conversations.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
                )
                    THEN timezone('UTC', conversations.updated_at)
                ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
            END,
            (
                SELECT ebbtide_last_writes.last_write
                FROM ebbtide_last_writes
                WHERE ebbtide_last_writes.root = 'conversations'
                    AND ebbtide_last_writes.key = conversations.id
            )
        ) AS written,
        CASE
            WHEN (
                (CAST(conversations.name AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank6 AS TEXT) AS character varying(255)) AS TEXT
                )
                OR conversations.summary IS NOT NULL
                OR conversations.introduction IS NOT NULL
                OR (CAST(conversations.inputs AS TEXT) COLLATE "C") != CAST(
                    CAST(CAST(ebbtide_blank7 AS TEXT) AS json) AS TEXT
                )
            )
                THEN 1
        END AS texts
    FROM conversations
    WHERE conversations.id = ebbtide_key0
) AS anon_1
INTO ebbtide_rows_21, ebbtide_newest_21, ebbtide_oldest_21, ebbtide_texts_21, ebbtide_owner_21,
    ebbtide_tenant_21;

-- 34. Blank its text in workflow_runs.
UPDATE workflow_runs SET inputs=NULL, outputs=NULL, error=NULL
WHERE (workflow_runs.id) IN (
    SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND NOT (
        EXISTS (
            SELECT *
            FROM messages
            WHERE messages.workflow_run_id = workflow_runs.id
                AND (messages.conversation_id = ebbtide_key0) IS NOT true
        )
    )
    AND (
        workflow_runs.inputs IS NOT NULL
        OR workflow_runs.outputs IS NOT NULL
        OR workflow_runs.error IS NOT NULL
    );
GET DIAGNOSTICS ebbtide_blanked_8 = ROW_COUNT;

-- 35. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_8 > ebbtide_locked_text_8) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 36. Blank its text in app_annotation_hit_histories.
UPDATE app_annotation_hit_histories SET question=CAST(CAST(ebbtide_blank1 AS TEXT) AS text)
WHERE (app_annotation_hit_histories.message_id) IN (
    SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND (
        CAST(app_annotation_hit_histories.question AS TEXT) COLLATE "C"
    ) != CAST(CAST(CAST(ebbtide_blank1 AS TEXT) AS text) AS TEXT);
GET DIAGNOSTICS ebbtide_blanked_9 = ROW_COUNT;

-- 37. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_9 > ebbtide_locked_text_9) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 38. Blank its text in message_agent_thoughts.
UPDATE message_agent_thoughts SET thought=NULL, tool_input=NULL, observation=NULL, tool_process_data=NULL,
    message=NULL, message_files=NULL, answer=NULL
WHERE (message_agent_thoughts.message_id) IN (
    SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
)
    AND (
        message_agent_thoughts.thought IS NOT NULL
        OR message_agent_thoughts.tool_input IS NOT NULL
        OR message_agent_thoughts.observation IS NOT NULL
        OR message_agent_thoughts.tool_process_data IS NOT NULL
        OR message_agent_thoughts.message IS NOT NULL
        OR message_agent_thoughts.message_files IS NOT NULL
        OR message_agent_thoughts.answer IS NOT NULL
    );
GET DIAGNOSTICS ebbtide_blanked_11 = ROW_COUNT;

-- 39. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_11 > ebbtide_locked_text_11) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 40. Blank its text in message_feedbacks.
UPDATE message_feedbacks SET content=NULL
WHERE message_feedbacks.conversation_id = ebbtide_key0 AND message_feedbacks.content IS NOT NULL;
GET DIAGNOSTICS ebbtide_blanked_17 = ROW_COUNT;

-- 41. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_17 > ebbtide_locked_text_17) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 42. Blank its text in messages.
UPDATE messages SET query=CAST(CAST(ebbtide_blank2 AS TEXT) AS text),
    answer=CAST(CAST(ebbtide_blank3 AS TEXT) AS text), message=CAST(CAST(ebbtide_blank4 AS TEXT) AS json),
    inputs=CAST(CAST(ebbtide_blank5 AS TEXT) AS json), error=NULL, message_metadata=NULL
WHERE messages.conversation_id = ebbtide_key0
    AND (
        (CAST(messages.query AS TEXT) COLLATE "C") != CAST(CAST(CAST(ebbtide_blank2 AS TEXT) AS text) AS TEXT)
        OR (CAST(messages.answer AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank3 AS TEXT) AS text) AS TEXT
        )
        OR messages.error IS NOT NULL
        OR messages.message_metadata IS NOT NULL
        OR (CAST(messages.message AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank4 AS TEXT) AS json) AS TEXT
        )
        OR (CAST(messages.inputs AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank5 AS TEXT) AS json) AS TEXT
        )
    );
GET DIAGNOSTICS ebbtide_blanked_20 = ROW_COUNT;

-- 43. Stop if that met a row that was not judged.
ebbtide_refusal := CASE WHEN (ebbtide_blanked_20 > ebbtide_locked_text_20) THEN 'written_since' END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 44. Blank its text in conversations.
UPDATE conversations SET name=CAST(CAST(ebbtide_blank6 AS TEXT) AS character varying(255)), summary=NULL,
    introduction=NULL, inputs=CAST(CAST(ebbtide_blank7 AS TEXT) AS json)
WHERE conversations.id = ebbtide_key0
    AND (
        (CAST(conversations.name AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank6 AS TEXT) AS character varying(255)) AS TEXT
        )
        OR conversations.summary IS NOT NULL
        OR conversations.introduction IS NOT NULL
        OR (CAST(conversations.inputs AS TEXT) COLLATE "C") != CAST(
            CAST(CAST(ebbtide_blank7 AS TEXT) AS json) AS TEXT
        )
    );
GET DIAGNOSTICS ebbtide_blanked_21 = ROW_COUNT;

-- 45. Delete from upload_files, human_input_form_recipients, human_input_forms, workflow_pause_reasons,
-- workflow_pauses, workflow_node_execution_offload, workflow_node_executions, dataset_retriever_resources,
-- message_chains, message_files, tool_files, workflow_conversation_variables, noting what the rows said.
WITH ebbtide_deleted_0 AS (
    DELETE FROM upload_files
    WHERE (upload_files.id) IN (
        SELECT message_files.upload_file_id
        FROM message_files
        WHERE (message_files.message_id) IN (
            SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
        UNION ALL
        SELECT workflow_node_execution_offload.file_id
        FROM workflow_node_execution_offload
        WHERE (workflow_node_execution_offload.node_execution_id) IN (
            SELECT workflow_node_executions.id
            FROM workflow_node_executions
            WHERE (workflow_node_executions.workflow_run_id) IN (
                SELECT workflow_runs.id
                FROM workflow_runs
                WHERE (workflow_runs.id) IN (
                    SELECT messages.workflow_run_id
                    FROM messages
                    WHERE messages.conversation_id = ebbtide_key0
                )
                    AND NOT (
                        EXISTS (
                            SELECT *
                            FROM messages
                            WHERE messages.workflow_run_id = workflow_runs.id
                                AND (messages.conversation_id = ebbtide_key0) IS NOT true
                        )
                    )
            )
        )
    )
        AND NOT (
            EXISTS (
                SELECT *
                FROM message_files
                WHERE message_files.upload_file_id = upload_files.id
                    AND (
                        (message_files.message_id) IN (
                            SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
                        )
                    ) IS NOT true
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
                            WHERE (workflow_node_executions.workflow_run_id) IN (
                                SELECT workflow_runs.id
                                FROM workflow_runs
                                WHERE (workflow_runs.id) IN (
                                    SELECT messages.workflow_run_id
                                    FROM messages
                                    WHERE messages.conversation_id = ebbtide_key0
                                )
                                    AND NOT (
                                        EXISTS (
                                            SELECT *
                                            FROM messages
                                            WHERE messages.workflow_run_id = workflow_runs.id
                                                AND (messages.conversation_id = ebbtide_key0) IS NOT true
                                        )
                                    )
                            )
                        )
                    ) IS NOT true
            )
        )
        AND NOT (
            EXISTS (SELECT * FROM documents WHERE strpos(documents.data_source_info, upload_files.id) > 0)
        )
    RETURNING true AS found
),
ebbtide_deleted_1 AS (
    DELETE FROM human_input_form_recipients
    WHERE (human_input_form_recipients.form_id) IN (
        SELECT human_input_forms.id
        FROM human_input_forms
        WHERE (human_input_forms.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_2 AS (
    DELETE FROM human_input_forms
    WHERE (human_input_forms.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_3 AS (
    DELETE FROM workflow_pause_reasons
    WHERE (workflow_pause_reasons.pause_id) IN (
        SELECT workflow_pauses.id
        FROM workflow_pauses
        WHERE (workflow_pauses.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_4 AS (
    DELETE FROM workflow_pauses
    WHERE (workflow_pauses.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_6 AS (
    DELETE FROM workflow_node_execution_offload
    WHERE (workflow_node_execution_offload.node_execution_id) IN (
        SELECT workflow_node_executions.id
        FROM workflow_node_executions
        WHERE (workflow_node_executions.workflow_run_id) IN (
            SELECT workflow_runs.id
            FROM workflow_runs
            WHERE (workflow_runs.id) IN (
                SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
            )
                AND NOT (
                    EXISTS (
                        SELECT *
                        FROM messages
                        WHERE messages.workflow_run_id = workflow_runs.id
                            AND (messages.conversation_id = ebbtide_key0) IS NOT true
                    )
                )
        )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_7 AS (
    DELETE FROM workflow_node_executions
    WHERE (workflow_node_executions.workflow_run_id) IN (
        SELECT workflow_runs.id
        FROM workflow_runs
        WHERE (workflow_runs.id) IN (
            SELECT messages.workflow_run_id FROM messages WHERE messages.conversation_id = ebbtide_key0
        )
            AND NOT (
                EXISTS (
                    SELECT *
                    FROM messages
                    WHERE messages.workflow_run_id = workflow_runs.id
                        AND (messages.conversation_id = ebbtide_key0) IS NOT true
                )
            )
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_10 AS (
    DELETE FROM dataset_retriever_resources
    WHERE (dataset_retriever_resources.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_12 AS (
    DELETE FROM message_chains
    WHERE (message_chains.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_13 AS (
    DELETE FROM message_files
    WHERE (message_files.message_id) IN (
        SELECT messages.id FROM messages WHERE messages.conversation_id = ebbtide_key0
    )
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_15 AS (
    DELETE FROM tool_files
    WHERE tool_files.conversation_id = ebbtide_key0
    RETURNING CASE WHEN true THEN 1 END AS texts
),
ebbtide_deleted_16 AS (
    DELETE FROM workflow_conversation_variables
    WHERE workflow_conversation_variables.conversation_id = ebbtide_key0
    RETURNING CASE
        WHEN (
            workflow_conversation_variables.updated_at BETWEEN '1970-01-03 00:00:00+00:00' AND '9000-01-01 00:00:00+00:00'
        )
            THEN timezone('UTC', workflow_conversation_variables.updated_at)
        ELSE CAST('1970-01-02 00:00:00+00:00' AS timestamptz)
    END AS written,
        CASE WHEN true THEN 1 END AS texts
)
SELECT anon_1.count_1, anon_2.count_2, anon_2.sum_1, anon_3.count_3, anon_3.sum_2, anon_4.count_4,
    anon_4.sum_3, anon_5.count_5, anon_5.sum_4, anon_6.count_6, anon_6.sum_5, anon_7.count_7, anon_7.sum_6,
    anon_8.count_8, anon_8.sum_7, anon_9.count_9, anon_9.sum_8, anon_10.count_10, anon_10.sum_9,
    anon_11.count_11, anon_11.sum_10, anon_12.count_12, anon_12.max_1, anon_12.min_1, anon_12.sum_11
FROM (SELECT count(*) AS count_1 FROM ebbtide_deleted_0) AS anon_1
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
        SELECT count(*) AS count_7, sum(ebbtide_deleted_7.texts) AS sum_6 FROM ebbtide_deleted_7
    ) AS anon_7 ON true
    JOIN (
        SELECT count(*) AS count_8, sum(ebbtide_deleted_10.texts) AS sum_7 FROM ebbtide_deleted_10
    ) AS anon_8 ON true
    JOIN (
        SELECT count(*) AS count_9, sum(ebbtide_deleted_12.texts) AS sum_8 FROM ebbtide_deleted_12
    ) AS anon_9 ON true
    JOIN (
        SELECT count(*) AS count_10, sum(ebbtide_deleted_13.texts) AS sum_9 FROM ebbtide_deleted_13
    ) AS anon_10 ON true
    JOIN (
        SELECT count(*) AS count_11, sum(ebbtide_deleted_15.texts) AS sum_10 FROM ebbtide_deleted_15
    ) AS anon_11 ON true
    JOIN (
        SELECT count(*) AS count_12, max(ebbtide_deleted_16.written) AS max_1,
            min(ebbtide_deleted_16.written) AS min_1, sum(ebbtide_deleted_16.texts) AS sum_11
        FROM ebbtide_deleted_16
    ) AS anon_12 ON true
INTO ebbtide_rows_0, ebbtide_rows_1, ebbtide_texts_1, ebbtide_rows_2, ebbtide_texts_2, ebbtide_rows_3,
    ebbtide_texts_3, ebbtide_rows_4, ebbtide_texts_4, ebbtide_rows_6, ebbtide_texts_6, ebbtide_rows_7,
    ebbtide_texts_7, ebbtide_rows_10, ebbtide_texts_10, ebbtide_rows_12, ebbtide_texts_12, ebbtide_rows_13,
    ebbtide_texts_13, ebbtide_rows_15, ebbtide_texts_15, ebbtide_rows_16, ebbtide_newest_16,
    ebbtide_oldest_16, ebbtide_texts_16;

-- 46. Stop if a trigger, rule or foreign key has changed.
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

-- 47. Stop if nothing was there.
ebbtide_refusal := CASE
    WHEN (
        coalesce(ebbtide_rows_8, 0)
        + coalesce(ebbtide_rows_9, 0)
        + coalesce(ebbtide_rows_10, 0)
        + coalesce(ebbtide_rows_11, 0)
        + coalesce(ebbtide_rows_12, 0)
        + coalesce(ebbtide_rows_13, 0)
        + coalesce(ebbtide_rows_14, 0)
        + coalesce(ebbtide_rows_15, 0)
        + coalesce(ebbtide_rows_16, 0)
        + coalesce(ebbtide_rows_17, 0)
        + coalesce(ebbtide_rows_18, 0)
        + coalesce(ebbtide_rows_19, 0)
        + coalesce(ebbtide_rows_20, 0)
        + coalesce(ebbtide_rows_21, 0) = 0
    )
        THEN 'gone'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 48. Look whether there is any hold.
SELECT 1 FROM ebbtide_holds LIMIT 1 INTO ebbtide_any_hold;

-- 49. Stop if a hold covers it.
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
                            replace(coalesce(ebbtide_owner_21, ''), '\x1f', ' ')
                            || coalesce(
                                '\x1f'
                                || replace(
                                    coalesce(
                                        coalesce(ebbtide_authors_17, '') || coalesce(ebbtide_authors_20, ''),
                                        ''
                                    ),
                                    coalesce('\x1f' || replace(ebbtide_owner_21, '\x1f', ' ') || '\x1f', ''), ''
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
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || 'ANY'
                        || ' AND '
                        || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C"),
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
                        )
                        || ' AND '
                        || ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                        || ' AND '
                        || 'ANY',
                        ebbtide_fold(
                            CAST(coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text) COLLATE "C"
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
                                WHEN (coalesce(ebbtide_owner_21, '') = '')
                                    THEN ebbtide_fold(
                                        CAST(
                                            coalesce(nullif(ebbtide_tenant_21, ''), 'default') AS text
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
                                WHEN (coalesce(ebbtide_tenant_21, '') = '') THEN 'ANY' || ' AND ' || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
                                    THEN ebbtide_fold(CAST(anon_1.part AS text) COLLATE "C")
                                    || ' AND '
                                    || 'ANY'
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
                                    THEN 'ANY'
                                    || ' AND '
                                    || ebbtide_fold(CAST(ebbtide_key0 AS text) COLLATE "C")
                            END,
                            CASE
                                WHEN (coalesce(ebbtide_tenant_21, '') = '')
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
                                    coalesce(ebbtide_tenant_21, '') = ''
                                    AND coalesce(ebbtide_owner_21, '') = ''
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

-- 50. Stop unless the deleted rows were free to go.
ebbtide_refusal := nullif(
    CASE
        WHEN (
            greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) >= ebbtide_cutoff
        )
            THEN 'recent'
        WHEN (
            coalesce(
                coalesce(ebbtide_texts_1, 0)
                + coalesce(ebbtide_texts_2, 0)
                + coalesce(ebbtide_texts_3, 0)
                + coalesce(ebbtide_texts_4, 0)
                + coalesce(ebbtide_texts_6, 0)
                + coalesce(ebbtide_texts_7, 0)
                + coalesce(ebbtide_texts_8, 0)
                + coalesce(ebbtide_texts_9, 0)
                + coalesce(ebbtide_texts_10, 0)
                + coalesce(ebbtide_texts_11, 0)
                + coalesce(ebbtide_texts_12, 0)
                + coalesce(ebbtide_texts_13, 0)
                + coalesce(ebbtide_texts_15, 0)
                + coalesce(ebbtide_texts_16, 0)
                + coalesce(ebbtide_texts_17, 0)
                + coalesce(ebbtide_texts_20, 0)
                + coalesce(ebbtide_texts_21, 0),
                0
            ) = 0
        )
            THEN 'redacted'
        WHEN (
            least(
                ebbtide_keep_rule_8, ebbtide_keep_rule_14, ebbtide_keep_rule_18, ebbtide_keep_rule_19,
                ebbtide_keep_rule_20
            ) IS NOT NULL
        )
            THEN 'kept'
        WHEN (
            greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) IS NULL
            OR least(
                ebbtide_oldest_8, ebbtide_oldest_16, ebbtide_oldest_17, ebbtide_oldest_20, ebbtide_oldest_21
            ) < CAST('1970-01-03 00:00:00+00:00' AS timestamptz)
        )
            THEN 'undated'
        WHEN (
            coalesce(ebbtide_tenant_21, '') = ''
            AND greatest(
                ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
            ) >= ebbtide_unlabelled_cutoff
        )
            THEN 'unlabelled'
        ELSE 'expired'
    END,
    'expired'
);
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 51. Stop if it has changed since it was listed.
ebbtide_refusal := CASE
    WHEN (
        coalesce(nullif(ebbtide_tenant_21, ''), 'default') IS DISTINCT FROM ebbtide_tenant
        OR ebbtide_owner_21 IS DISTINCT FROM ebbtide_owner
        OR ebbtide_rows_0 != ebbtide_locked_0
        OR ebbtide_rows_1 != ebbtide_locked_1
        OR ebbtide_rows_2 != ebbtide_locked_2
        OR ebbtide_rows_3 != ebbtide_locked_3
        OR ebbtide_rows_4 != ebbtide_locked_4
        OR ebbtide_rows_5 != ebbtide_locked_5
        OR ebbtide_rows_6 != ebbtide_locked_6
        OR ebbtide_rows_7 != ebbtide_locked_7
        OR ebbtide_rows_8 != ebbtide_locked_8
        OR ebbtide_rows_13 != ebbtide_locked_13
        OR ebbtide_rows_20 != ebbtide_locked_20
        OR coalesce(ebbtide_rows_8, 0)
            + coalesce(ebbtide_rows_9, 0)
            + coalesce(ebbtide_rows_10, 0)
            + coalesce(ebbtide_rows_11, 0)
            + coalesce(ebbtide_rows_12, 0)
            + coalesce(ebbtide_rows_13, 0)
            + coalesce(ebbtide_rows_14, 0)
            + coalesce(ebbtide_rows_15, 0)
            + coalesce(ebbtide_rows_16, 0)
            + coalesce(ebbtide_rows_17, 0)
            + coalesce(ebbtide_rows_18, 0)
            + coalesce(ebbtide_rows_19, 0)
            + coalesce(ebbtide_rows_20, 0)
            + coalesce(ebbtide_rows_21, 0) > ebbtide_dated_rows
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 52. Stop if a new row has arrived meanwhile.
ebbtide_refusal := CASE
    WHEN (
        (
            EXISTS (
                SELECT true AS anon_1
                FROM workflow_conversation_variables
                WHERE workflow_conversation_variables.conversation_id = ebbtide_key0
            )
        )
        OR (EXISTS (SELECT true AS anon_1 FROM tool_files WHERE tool_files.conversation_id = ebbtide_key0))
    )
        THEN 'written_since'
END;
IF ebbtide_refusal IS NOT NULL THEN RAISE SQLSTATE 'EB000'; END IF;

-- 53. Remember its last write, if that was in a deleted row.
INSERT INTO ebbtide_last_writes (root, key, last_write)
SELECT 'conversations' AS anon_1, ebbtide_key0 AS anon_2,
    greatest(
        ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
    ) AS greatest_1
WHERE greatest(
    ebbtide_newest_8, ebbtide_newest_16, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
) > greatest(
    ebbtide_newest_8, ebbtide_newest_17, ebbtide_newest_20, ebbtide_newest_21
) ON CONFLICT (root, key) DO
UPDATE SET last_write = excluded.last_write;

-- 54. Write the audit row.
INSERT INTO ebbtide_audit (
    at, batch, position, action, tenant, layout, owner, context, task, reason, actor, run, contexts, tasks,
    messages, digests, state_keys
)
VALUES (
    ebbtide_at, ebbtide_batch, ebbtide_position, 'redact', ebbtide_tenant, ebbtide_layout, ebbtide_owner,
    ebbtide_context, ebbtide_task, ebbtide_reason, ebbtide_actor, ebbtide_run, 0, 0, 0, 0, 0
);

COMMIT;
