SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'the-patient-said'; END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.chats (
    id text NOT NULL,
    org text,
    usr text,
    at timestamp without time zone,
    began timestamp without time zone
);
CREATE TABLE public.ebbtide_added_windows (
    tenant text NOT NULL,
    name text NOT NULL,
    applied double precision,
    approved double precision,
    waiting double precision,
    waiting_share double precision
);
CREATE TABLE public.ebbtide_additions_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.ebbtide_audit (
    at timestamp with time zone NOT NULL,
    batch bigint NOT NULL,
    "position" integer NOT NULL,
    action text NOT NULL,
    tenant text,
    layout text,
    owner text,
    context text COLLATE pg_catalog."C",
    task text,
    reason text,
    actor text,
    run text,
    contexts integer,
    tasks integer,
    messages integer,
    digests integer,
    state_keys integer
);
CREATE TABLE public.ebbtide_batches (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    body text NOT NULL
);
ALTER TABLE ONLY public.ebbtide_batches ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE public.ebbtide_choices (
    tenant text NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    source text NOT NULL,
    applies_at timestamp with time zone,
    allowed double precision,
    among integer
);
CREATE TABLE public.ebbtide_context_state (
    tenant text NOT NULL COLLATE pg_catalog."C",
    context_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL
);
CREATE TABLE public.ebbtide_contexts (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_digests (
    tenant text NOT NULL COLLATE pg_catalog."C",
    context_id text NOT NULL COLLATE pg_catalog."C",
    through_seq bigint NOT NULL,
    data text NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_erasure_units (
    erasure text NOT NULL,
    id text NOT NULL,
    unit text NOT NULL,
    done boolean NOT NULL
);
CREATE TABLE public.ebbtide_erasures (
    id text NOT NULL,
    scope text,
    tenant text NOT NULL,
    owner text,
    context text,
    reason text NOT NULL,
    actor text NOT NULL,
    requested_at timestamp with time zone NOT NULL,
    covers_until timestamp with time zone NOT NULL,
    state text NOT NULL,
    closed_at timestamp with time zone,
    revision integer NOT NULL,
    mark integer NOT NULL,
    listed_by json NOT NULL,
    not_searched json NOT NULL,
    failures integer NOT NULL,
    holds json NOT NULL,
    due_at timestamp with time zone NOT NULL,
    lease text,
    receipt json
);
CREATE TABLE public.ebbtide_event_values (
    batch bigint NOT NULL,
    "position" integer NOT NULL,
    part integer NOT NULL,
    number integer NOT NULL,
    source text NOT NULL,
    announced text NOT NULL,
    shared text
);
CREATE TABLE public.ebbtide_events (
    batch bigint NOT NULL,
    "position" integer NOT NULL,
    action text NOT NULL,
    tenant text NOT NULL,
    layout text NOT NULL,
    owner text,
    context text,
    key text NOT NULL,
    any_tenant boolean NOT NULL,
    any_owner boolean NOT NULL,
    final_at timestamp with time zone,
    due_at timestamp with time zone,
    piece integer NOT NULL,
    attempts integer NOT NULL,
    error text
);
CREATE TABLE public.ebbtide_failures (
    id text NOT NULL,
    tenant text NOT NULL,
    layout text NOT NULL,
    unit text NOT NULL,
    key json NOT NULL,
    context text,
    owner text,
    error text NOT NULL,
    attempts integer NOT NULL,
    failed_at timestamp with time zone NOT NULL,
    retry_at timestamp with time zone,
    lease text
);
CREATE TABLE public.ebbtide_holds (
    id integer NOT NULL,
    tenant text NOT NULL,
    owner text NOT NULL,
    context text NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone
);
CREATE SEQUENCE public.ebbtide_holds_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ebbtide_holds_id_seq OWNED BY public.ebbtide_holds.id;
CREATE TABLE public.ebbtide_messages (
    tenant text NOT NULL COLLATE pg_catalog."C",
    context_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    data text NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_pauses (
    tenant text NOT NULL,
    reason text,
    actor text NOT NULL,
    since timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_push_configs (
    tenant text NOT NULL COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    owner text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_schedules (
    tenant text NOT NULL,
    operation text NOT NULL,
    schedule text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    lease text,
    leased_until timestamp with time zone,
    started_at timestamp with time zone,
    progress json,
    last_run_at timestamp with time zone,
    last_success_at timestamp with time zone,
    success_due_at timestamp with time zone NOT NULL,
    last_error text
);
CREATE TABLE public.ebbtide_shared (
    name text NOT NULL,
    value json NOT NULL
);
CREATE TABLE public.ebbtide_small_cuts (
    tenant text NOT NULL,
    name text NOT NULL,
    layout text NOT NULL,
    shorter double precision NOT NULL,
    longer double precision,
    units bigint NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_task_counts (
    tenant text NOT NULL COLLATE pg_catalog."C",
    at_most bigint NOT NULL
);
CREATE TABLE public.ebbtide_tasks (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    context_id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    state text NOT NULL,
    data text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_trash (
    batch bigint NOT NULL,
    "position" integer NOT NULL,
    at timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL,
    last_write timestamp with time zone NOT NULL,
    action text NOT NULL,
    run text NOT NULL,
    tenant text NOT NULL,
    layout text NOT NULL,
    kind text NOT NULL,
    owner text,
    context text,
    task text,
    key text[] NOT NULL,
    other_ids text,
    has_owner boolean NOT NULL,
    owner_unknown boolean NOT NULL,
    unlabelled boolean NOT NULL,
    claimed boolean NOT NULL,
    contexts integer,
    tasks integer,
    messages integer,
    digests integer,
    state_keys integer
);
CREATE TABLE public.ebbtide_trash_pieces (
    batch bigint NOT NULL,
    "position" integer NOT NULL,
    part integer NOT NULL,
    number integer NOT NULL,
    row_count integer NOT NULL,
    source text NOT NULL,
    cells text[] NOT NULL
)
WITH (toast_tuple_target='8160');
CREATE TABLE public.ebbtide_user_state (
    tenant text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL
);
CREATE TABLE public.ebbtide_users (
    tenant text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.ebbtide_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.ebbtide_windows (
    tenant text NOT NULL,
    name text NOT NULL,
    applied double precision,
    approved double precision,
    waiting double precision,
    waiting_share double precision
);
CREATE TABLE public.ebbtide_workers (
    id text NOT NULL,
    actor text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    valid boolean NOT NULL,
    edition text NOT NULL,
    name text,
    text text NOT NULL
);
CREATE TABLE public.lines (
    id integer NOT NULL,
    chat text,
    body text,
    file text
);
CREATE TABLE public.notes (
    id text NOT NULL,
    org text,
    usr text,
    at timestamp without time zone
);
ALTER TABLE ONLY public.ebbtide_holds ALTER COLUMN id SET DEFAULT nextval('public.ebbtide_holds_id_seq'::regclass);
INSERT INTO public.chats VALUES ('to erase', 'acme', 'u4', '2020-01-01 00:00:00', NULL);
INSERT INTO public.ebbtide_added_windows VALUES ('acme', 'keep_history', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_added_windows VALUES ('approved', 'keep_history', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_added_windows VALUES ('cut', 'keep_history', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_added_windows VALUES ('kept', 'keep_history', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_added_windows VALUES ('paused', 'keep_history', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_additions_version VALUES ('0007');
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:18.023453-03:30', 1841770985500197309, 0, 'hold', 'acme', NULL, NULL, 'held', NULL, 'hold 1: lawsuit', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:19.311056-03:30', 1841770986819496481, 0, 'hold', 'acme', NULL, 'u4', NULL, NULL, 'hold 2: audit', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:20.722083-03:30', 1841770988262799211, 0, 'pause', 'paused', NULL, NULL, NULL, NULL, NULL, 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:22.491561-03:30', 1841770990071382991, 0, 'erase', 'acme', 'chats', 'u3', 'erased', NULL, 'erasure request', 'operator', '90a1441397b6', 1, 0, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:22.728172-03:30', 1841770990317118207, 0, 'erasure', 'acme', NULL, 'u3', NULL, NULL, 'complete: erasure request', 'operator', '90a1441397b6', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:24.529839-03:30', 1841770992160092565, 0, 'erasure', 'acme', NULL, 'u4', NULL, NULL, 'partial: erasure request', 'operator', 'a9740342fef5', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:26.071402-03:30', 1841770993737132561, 0, 'sweep', 'acme', 'native', 'u1', 'gone', NULL, 'keep_contexts = 30d', 'operator', '63b5c2e03315', 1, 1, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:26.146529-03:30', 1841770993814060123, 0, 'sweep', 'acme', 'chats', 'u2', 'swept', NULL, 'keep_contexts = 30d', 'operator', '63b5c2e03315', 1, 0, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-29 20:30:00-03:30', -71212136161365912, 0, 'ran', 'cut', NULL, NULL, NULL, NULL, 'sweep finished: keep_contexts = 36000d', 'operator', '63b5c2e03315', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-29 20:30:00-03:30', -69366495940415909, 0, 'ran', 'kept', NULL, NULL, NULL, NULL, 'sweep finished: keep_contexts = 36000d', 'operator', '63b5c2e03315', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-29 20:30:00-03:30', -19876038833632065, 0, 'ran', 'acme', NULL, NULL, NULL, NULL, 'sweep did not finish: keep_contexts = 30d', 'operator', '63b5c2e03315', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-29 20:30:00-03:30', -10085361714559463, 0, 'ran', 'approved', NULL, NULL, NULL, NULL, 'sweep finished: keep_contexts = 36000d', 'operator', '63b5c2e03315', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:29.309866-03:30', 1841770997053663584, 0, 'publish', NULL, NULL, NULL, NULL, NULL, 'policy ece56322e4ba7ba6: defaults.keep_contexts from forever to 30d; defaults.keep_deleted from unset to 36000d; tenants.kept.keep_contexts from unset to 36000d; tenants.cut.keep_contexts from unset to 7d; tenants.approved.keep_contexts from unset to 36000d; webhook.url set; layouts.chats.kind from unset to "custom"; layouts.chats.table_lock from unset to false; layouts.chats.table from unset to "chats"; layouts.chats.key from unset to ["id"]; layouts.chats.time.1.column from unset to "at"; layouts.chats.time.1.ignore_z from unset to false; layouts.chats.time.1.optional from unset to false; layouts.chats.tenant from unset to "org"; layouts.chats.owner from unset to "usr"; layouts.chats.children.1.table from unset to "lines"; layouts.chats.children.1.key from unset to ["chat"]; layouts.chats.children.1.counts from unset to "messages"; layouts.chats.children.1.optional from unset to false; layouts.chats.children.1.every_suffix from unset to false; layouts.chats.children.1.announce from unset to ["file"]; layouts.chats.timezone from unset to "UTC"', 'worker:operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-29 20:30:00-03:30', -9619109883302231, 0, 'ran', 'cut', NULL, NULL, NULL, NULL, 'sweep did not finish: keep_contexts = 36000d', 'operator', '417cef6b163c', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:41.005177-03:30', 1841771009029312340, 0, 'approve', 'approved', NULL, NULL, NULL, NULL, 'keep_contexts cut from 36000d to 8d, newly expiring 100%', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:51:43.015555-03:30', 1841771011088394204, 0, 'approve', NULL, 'notes', NULL, NULL, NULL, '[layouts.notes] is new, and expires 100% of a tenant''s data', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_contexts VALUES ('acme', 'held', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('acme', 'bad', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('kept', 'live', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('paused', 'waits', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('cut', 'braked', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('approved', 'allowed', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_erasure_units VALUES ('90a1441397b6', 'cf4fd1c59d552b66372925a58c1cdecb', '["chats", "context", ["erased"], "2020-01-01T00:00:00+00:00"]', true);
INSERT INTO public.ebbtide_erasure_units VALUES ('a9740342fef5', 'de0075dc2cb03fc560f19eee6de9b400', '["chats", "context", ["to erase"], "2020-01-01T00:00:00+00:00"]', false);
INSERT INTO public.ebbtide_erasures VALUES ('a9740342fef5', 'a5be81a0fbce1b5478a4b1fdacf39f6e', 'acme', 'u4', NULL, 'erasure request', 'operator', '2026-12-30 00:51:24.209642-03:30', '2026-12-30 00:51:24.209642-03:30', 'pending', NULL, 0, 2092828580, '{"native": "{\"kind\":\"native\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null}", "chats": "{\"kind\":\"custom\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null,\"table\":\"chats\",\"key\":[\"id\"],\"time\":\"at\",\"tenant\":\"org\",\"owner\":\"usr\",\"children\":[{\"table\":\"lines\",\"key\":[\"chat\"],\"parent\":null,\"time\":null,\"counts\":\"messages\",\"path\":null,\"announce\":[\"file\"],\"shared_by\":null}],\"timezone\":\"UTC\",\"time_unit\":null,\"context\":null,\"counts\":null,\"announce\":null,\"shared_by\":null,\"copies\":null}"}', '{}', 0, '[2]', '2026-12-30 01:51:24.529839-03:30', NULL, '{"dry_run": false, "now": "2026-12-30T04:21:24.270780Z", "run": "a9740342fef5", "swept": {"contexts": 0, "tasks": 0, "messages": 0, "digests": 0, "state_keys": 0}, "skipped": {"locked": 0, "written_since": 0, "held": 1}, "blocked": {"unfinished": 0, "undated": 0}, "failed": [], "failed_total": 0, "tenants": {}, "braked": [], "paused": [], "stopped": {}, "error": null, "tenant": "acme", "owner": "u4", "context": null, "complete": false, "not_searched": {}, "warnings": [], "remaining": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}, "kept": [{"layout": "chats", "kind": "context", "name": "to erase", "owner": "u4", "reason": "held", "holds": [2]}], "state": "pending", "searched": {"native": ["ebbtide_context_state", "ebbtide_contexts", "ebbtide_digests", "ebbtide_messages", "ebbtide_push_configs", "ebbtide_tasks", "ebbtide_user_state", "ebbtide_users"], "chats": ["chats", "lines"]}}');
INSERT INTO public.ebbtide_erasures VALUES ('90a1441397b6', NULL, 'acme', 'u3', NULL, 'erasure request', 'operator', '2026-12-30 00:51:22.332387-03:30', '2026-12-30 00:51:22.332387-03:30', 'complete', '2026-12-30 00:51:22.728172-03:30', 0, 1020011040, '{"native": "{\"kind\":\"native\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null}", "chats": "{\"kind\":\"custom\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null,\"table\":\"chats\",\"key\":[\"id\"],\"time\":\"at\",\"tenant\":\"org\",\"owner\":\"usr\",\"children\":[{\"table\":\"lines\",\"key\":[\"chat\"],\"parent\":null,\"time\":null,\"counts\":\"messages\",\"path\":null,\"announce\":[\"file\"],\"shared_by\":null}],\"timezone\":\"UTC\",\"time_unit\":null,\"context\":null,\"counts\":null,\"announce\":null,\"shared_by\":null,\"copies\":null}"}', '{}', 0, '[]', '2026-12-30 00:51:52.529932-03:30', NULL, '{"dry_run": false, "now": "2026-12-30T04:21:22.426982Z", "run": "90a1441397b6", "swept": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}, "skipped": {"locked": 0, "written_since": 0, "held": 0}, "blocked": {"unfinished": 0, "undated": 0}, "failed": [], "failed_total": 0, "tenants": {"acme": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}}, "braked": [], "paused": [], "stopped": {}, "error": null, "tenant": "acme", "owner": "u3", "context": null, "complete": true, "not_searched": {}, "warnings": [], "remaining": {"contexts": 0, "tasks": 0, "messages": 0, "digests": 0, "state_keys": 0}, "kept": [], "state": "complete", "searched": {"native": ["ebbtide_context_state", "ebbtide_contexts", "ebbtide_digests", "ebbtide_messages", "ebbtide_push_configs", "ebbtide_tasks", "ebbtide_user_state", "ebbtide_users"], "chats": ["chats", "lines"]}, "undelivered_events": 1}');
INSERT INTO public.ebbtide_event_values VALUES (1841770990071382991, 0, 0, 1, 'lines', '{"file" : "erased.png"}', NULL);
INSERT INTO public.ebbtide_event_values VALUES (1841770993814060123, 0, 0, 1, 'lines', '{"file" : "swept.png"}', NULL);
INSERT INTO public.ebbtide_events VALUES (1841770993737132561, 0, 'sweep', 'acme', 'native', 'u1', 'gone', '{"0" : "acme", "1" : "gone"}', false, false, NULL, NULL, 0, 0, NULL);
INSERT INTO public.ebbtide_events VALUES (1841770993814060123, 0, 'sweep', 'acme', 'chats', 'u2', 'swept', '{"0" : "swept"}', false, false, NULL, NULL, 0, 0, NULL);
INSERT INTO public.ebbtide_events VALUES (1841770990071382991, 0, 'erase', 'acme', 'chats', 'u3', 'erased', '{"0" : "erased"}', false, false, '2026-12-30 00:51:22.491561-03:30', '2026-12-30 00:51:32.99417-03:30', 0, 1, 'the receiver cannot be reached (All connection attempts failed): check [webhook] url');
INSERT INTO public.ebbtide_failures VALUES ('d4929f4aa6d5d0171b7f985928f3687d', 'acme', 'native', 'context', '["acme", "bad"]', 'bad', 'u1', 'RaiseException (SQLSTATE P0001) from the trigger function refuse(): the application''s own trigger refuses: let it allow this role to delete', 2, '2026-12-30 00:51:38.074192-03:30', '2026-12-30 00:52:46.953102-03:30', NULL);
INSERT INTO public.ebbtide_holds VALUES (1, 'acme', '', 'held', 'lawsuit', 'operator', '2026-12-30 00:51:18.023453-03:30', NULL);
INSERT INTO public.ebbtide_holds VALUES (2, 'acme', 'u4', '', 'audit', 'operator', '2026-12-30 00:51:19.311056-03:30', NULL);
INSERT INTO public.ebbtide_messages VALUES ('acme', 'held', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('acme', 'bad', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('kept', 'live', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('paused', 'waits', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('cut', 'braked', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('approved', 'allowed', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_pauses VALUES ('paused', NULL, 'operator', '2026-12-30 00:51:20.722083-03:30');
INSERT INTO public.ebbtide_schedules VALUES ('paused', 'janitor', 'every 5m', '2026-12-30 00:51:29.339704-03:30', '2026-12-30 00:51:29.336921-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:56:29.336921-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('paused', 'sweep', '0 3 * * * UTC', '2026-12-30 00:51:29.346566-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('approved', 'janitor', 'every 5m', '2026-12-30 00:51:26.199137-03:30', '2026-12-30 00:56:31.681202-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:31.681279-03:30', '2026-12-30 00:51:31.681279-03:30', '2026-12-30 01:01:31.681202-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('kept', 'janitor', 'every 5m', '2026-12-30 00:51:26.199137-03:30', '2026-12-30 00:56:31.681202-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:31.681279-03:30', '2026-12-30 00:51:31.681279-03:30', '2026-12-30 01:01:31.681202-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('cut', 'janitor', 'every 5m', '2026-12-30 00:51:26.199137-03:30', '2026-12-30 00:56:31.681202-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:31.681279-03:30', '2026-12-30 00:51:31.681279-03:30', '2026-12-30 01:01:31.681202-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('acme', 'janitor', 'every 5m', '2026-12-30 00:51:26.199137-03:30', '2026-12-30 00:56:31.681202-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:31.681279-03:30', '2026-12-30 00:51:31.681279-03:30', '2026-12-30 01:01:31.681202-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('cut', 'sweep', '0 3 * * * UTC', '2026-12-30 00:51:26.202598-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:38.159896-03:30', '2026-12-30 00:51:26.204546-03:30', '2026-12-31 23:30:00-03:30', 'braked: keep_contexts cut from 36000d to 7d, newly expiring 100%');
INSERT INTO public.ebbtide_schedules VALUES ('approved', 'sweep', '0 3 * * * UTC', '2026-12-30 00:51:26.202598-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:38.159896-03:30', '2026-12-30 00:51:38.159896-03:30', '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('kept', 'sweep', '0 3 * * * UTC', '2026-12-30 00:51:26.202598-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:38.159896-03:30', '2026-12-30 00:51:38.159896-03:30', '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('acme', 'sweep', '0 3 * * * UTC', '2026-12-30 00:51:26.202598-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:51:38.159896-03:30', NULL, '2026-12-31 23:30:00-03:30', '1 could not be deleted');
INSERT INTO public.ebbtide_shared VALUES ('identity', '"f7c58f973344dc6d6a84204cb9faf403"');
INSERT INTO public.ebbtide_shared VALUES ('policy', '{"edition": "e5d374ef873ed45b80cf3212a2e92a65", "digest": "ece56322e4ba7ba6", "by_workers": true}');
INSERT INTO public.ebbtide_shared VALUES ('policy_text', '{"edition": "e5d374ef873ed45b80cf3212a2e92a65", "text": "\n[defaults]\nkeep_contexts = \"30d\"\nkeep_deleted = \"36000d\"\n[webhook]\nurl = \"http://127.0.0.1:9/\"\n[tenants.kept]\nkeep_contexts = \"36000d\"\n[tenants.cut]\nkeep_contexts = \"7d\"\n[tenants.approved]\nkeep_contexts = \"36000d\"\n[layouts.native]\n[layouts.chats]\nkind = \"custom\"\nkey = \"id\"\ntenant = \"org\"\nowner = \"usr\"\ntimezone = \"UTC\"\ntable = \"chats\"\ntime = \"at\"\nchildren = [{ table = \"lines\", key = \"chat\", announce = [\"file\"] }]\n\n", "name": "ebbtide.toml"}');
INSERT INTO public.ebbtide_shared VALUES ('brake', '{}');
INSERT INTO public.ebbtide_shared VALUES ('swept_layouts', '{"entries": [{"name": "native", "applied": {"section": {"kind": "native", "tables": {}, "table_lock": false}, "claimed": false, "windows": null}, "approved": null, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}, {"name": "chats", "applied": {"section": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages", "announce": ["file"]}], "timezone": "UTC"}, "claimed": false, "windows": null}, "approved": null, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}, {"name": "notes", "applied": null, "approved": {"section": {"kind": "custom", "tables": {}, "table_lock": false, "table": "notes", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [], "timezone": "UTC"}, "claimed": false, "windows": "cd2b8e5d3134162b"}, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}], "webhook": "http://127.0.0.1:9/", "copy": {"native": {"applied": {"kind": "native", "tables": {}, "table_lock": false}}, "chats": {"applied": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages"}], "timezone": "UTC"}}}}');
INSERT INTO public.ebbtide_shared VALUES ('layouts', '{"native": {"applied": {"kind": "native", "tables": {}, "table_lock": false}}, "chats": {"applied": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages"}], "timezone": "UTC"}}}');
INSERT INTO public.ebbtide_task_counts VALUES ('acme', 3);
INSERT INTO public.ebbtide_task_counts VALUES ('kept', 1);
INSERT INTO public.ebbtide_task_counts VALUES ('paused', 1);
INSERT INTO public.ebbtide_task_counts VALUES ('cut', 1);
INSERT INTO public.ebbtide_task_counts VALUES ('approved', 1);
INSERT INTO public.ebbtide_tasks VALUES ('acme', 'held', 'held', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_tasks VALUES ('acme', 'bad', 'bad', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_tasks VALUES ('kept', 'live', 'live', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_tasks VALUES ('paused', 'waits', 'waits', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_tasks VALUES ('cut', 'braked', 'braked', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_tasks VALUES ('approved', 'allowed', 'allowed', 'u1', 'completed', '[1]', 1, '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_trash VALUES (1841770993737132561, 0, '2026-12-30 00:51:26.071402-03:30', '2125-07-24 01:51:26.071402-02:30', '2019-12-31 20:30:00-03:30', 'sweep', '63b5c2e03315', 'acme', 'native', 'context', 'u1', 'gone', NULL, '{{acme,gone}}', NULL, true, false, false, false, 1, 1, 1, 0, 0);
INSERT INTO public.ebbtide_trash VALUES (1841770993814060123, 0, '2026-12-30 00:51:26.146529-03:30', '2125-07-24 01:51:26.146529-02:30', '2019-12-31 20:30:00-03:30', 'sweep', '63b5c2e03315', 'acme', 'chats', 'context', 'u2', 'swept', NULL, '{{swept}}', NULL, true, false, false, false, 1, 0, 1, 0, 0);
INSERT INTO public.ebbtide_trash_pieces VALUES (1841770993737132561, 0, 4, 0, 1, '{"schema":"public","table":"ebbtide_tasks","columns":[["tenant","text"],["id","text"],["context_id","text"],["owner","text"],["state","text"],["data","text"],["version","bigint"],["created_at","timestamp with time zone"],["updated_at","timestamp with time zone"]]}', '{{acme,gone,gone,u1,completed,[1],1,"2019-12-31 20:30:00-03:30","2019-12-31 20:30:00-03:30"}}');
INSERT INTO public.ebbtide_trash_pieces VALUES (1841770993737132561, 0, 3, 0, 1, '{"schema":"public","table":"ebbtide_messages","columns":[["tenant","text"],["context_id","text"],["seq","bigint"],["data","text"],["created_at","timestamp with time zone"]]}', '{{acme,gone,1,"\"hello\"","2019-12-31 20:30:00-03:30"}}');
INSERT INTO public.ebbtide_trash_pieces VALUES (1841770993737132561, 0, 0, 0, 1, '{"schema":"public","table":"ebbtide_contexts","columns":[["tenant","text"],["id","text"],["owner","text"],["created_at","timestamp with time zone"],["updated_at","timestamp with time zone"]]}', '{{acme,gone,u1,"2019-12-31 20:30:00-03:30","2019-12-31 20:30:00-03:30"}}');
INSERT INTO public.ebbtide_trash_pieces VALUES (1841770993814060123, 0, 1, 0, 1, '{"schema":"public","table":"lines","columns":[["id","integer"],["chat","text"],["body","text"],["file","text"]]}', '{{0,swept,"said in swept: é",swept.png}}');
INSERT INTO public.ebbtide_trash_pieces VALUES (1841770993814060123, 0, 0, 0, 1, '{"schema":"public","table":"chats","columns":[["id","text"],["org","text"],["usr","text"],["at","timestamp without time zone"],["began","timestamp without time zone"]]}', '{{swept,acme,u2,"2020-01-01 00:00:00",NULL}}');
INSERT INTO public.ebbtide_version VALUES ('0003');
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_contexts', 2592000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_contexts', 3110400000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_contexts', 2592000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_contexts', 3110400000, NULL, 604800, 1);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_contexts', 3110400000, 691200, NULL, NULL);
INSERT INTO public.lines VALUES (2, 'to erase', 'said in to erase: é', 'to erase.png');
INSERT INTO public.notes VALUES ('note', 'noted', 'u9', '2020-01-01 00:00:00');
SELECT pg_catalog.setval('public.ebbtide_holds_id_seq', 2, true);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_added_windows
    ADD CONSTRAINT ebbtide_added_windows_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.ebbtide_additions_version
    ADD CONSTRAINT ebbtide_additions_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.ebbtide_audit
    ADD CONSTRAINT ebbtide_audit_pkey PRIMARY KEY (at, batch, "position");
ALTER TABLE ONLY public.ebbtide_batches
    ADD CONSTRAINT ebbtide_batches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_choices
    ADD CONSTRAINT ebbtide_choices_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.ebbtide_context_state
    ADD CONSTRAINT ebbtide_context_state_pkey PRIMARY KEY (tenant, context_id, name);
ALTER TABLE ONLY public.ebbtide_contexts
    ADD CONSTRAINT ebbtide_contexts_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.ebbtide_digests
    ADD CONSTRAINT ebbtide_digests_pkey PRIMARY KEY (tenant, context_id, through_seq);
ALTER TABLE ONLY public.ebbtide_erasure_units
    ADD CONSTRAINT ebbtide_erasure_units_pkey PRIMARY KEY (erasure, id);
ALTER TABLE ONLY public.ebbtide_erasures
    ADD CONSTRAINT ebbtide_erasures_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_event_values
    ADD CONSTRAINT ebbtide_event_values_pkey PRIMARY KEY (batch, "position", part, number);
ALTER TABLE ONLY public.ebbtide_events
    ADD CONSTRAINT ebbtide_events_pkey PRIMARY KEY (batch, "position");
ALTER TABLE ONLY public.ebbtide_failures
    ADD CONSTRAINT ebbtide_failures_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_holds
    ADD CONSTRAINT ebbtide_holds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_messages
    ADD CONSTRAINT ebbtide_messages_pkey PRIMARY KEY (tenant, context_id, seq);
ALTER TABLE ONLY public.ebbtide_pauses
    ADD CONSTRAINT ebbtide_pauses_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.ebbtide_push_configs
    ADD CONSTRAINT ebbtide_push_configs_pkey PRIMARY KEY (tenant, task_id, id, owner);
ALTER TABLE ONLY public.ebbtide_schedules
    ADD CONSTRAINT ebbtide_schedules_pkey PRIMARY KEY (tenant, operation);
ALTER TABLE ONLY public.ebbtide_shared
    ADD CONSTRAINT ebbtide_shared_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.ebbtide_small_cuts
    ADD CONSTRAINT ebbtide_small_cuts_pkey PRIMARY KEY (tenant, name, layout, shorter);
ALTER TABLE ONLY public.ebbtide_task_counts
    ADD CONSTRAINT ebbtide_task_counts_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.ebbtide_tasks
    ADD CONSTRAINT ebbtide_tasks_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.ebbtide_trash_pieces
    ADD CONSTRAINT ebbtide_trash_pieces_pkey PRIMARY KEY (batch, "position", part, number);
ALTER TABLE ONLY public.ebbtide_trash
    ADD CONSTRAINT ebbtide_trash_pkey PRIMARY KEY (batch, "position");
ALTER TABLE ONLY public.ebbtide_user_state
    ADD CONSTRAINT ebbtide_user_state_pkey PRIMARY KEY (tenant, owner, name);
ALTER TABLE ONLY public.ebbtide_users
    ADD CONSTRAINT ebbtide_users_pkey PRIMARY KEY (tenant, owner);
ALTER TABLE ONLY public.ebbtide_version
    ADD CONSTRAINT ebbtide_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.ebbtide_windows
    ADD CONSTRAINT ebbtide_windows_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.ebbtide_workers
    ADD CONSTRAINT ebbtide_workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (id);
CREATE INDEX ebbtide_audit_context ON public.ebbtide_audit USING btree (context);
CREATE INDEX ebbtide_contexts_age ON public.ebbtide_contexts USING btree (tenant, updated_at, id);
CREATE INDEX ebbtide_contexts_owner ON public.ebbtide_contexts USING btree (tenant, owner);
CREATE UNIQUE INDEX ebbtide_erasures_scope ON public.ebbtide_erasures USING btree (scope);
CREATE INDEX ebbtide_erasures_state ON public.ebbtide_erasures USING btree (state, mark);
CREATE INDEX ebbtide_event_values_shared ON public.ebbtide_event_values USING btree (shared);
CREATE INDEX ebbtide_events_context ON public.ebbtide_events USING btree (context);
CREATE INDEX ebbtide_events_due ON public.ebbtide_events USING btree (due_at);
CREATE INDEX ebbtide_failures_due ON public.ebbtide_failures USING btree (retry_at);
CREATE INDEX ebbtide_holds_scope ON public.ebbtide_holds USING btree (tenant, context, owner);
CREATE INDEX ebbtide_push_configs_task ON public.ebbtide_push_configs USING btree (task_id);
CREATE INDEX ebbtide_schedules_due ON public.ebbtide_schedules USING btree (due_at);
CREATE INDEX ebbtide_schedules_lease ON public.ebbtide_schedules USING btree (lease);
CREATE INDEX ebbtide_tasks_activity ON public.ebbtide_tasks USING btree (tenant, updated_at, id);
CREATE INDEX ebbtide_tasks_context ON public.ebbtide_tasks USING btree (tenant, context_id, updated_at, id);
CREATE INDEX ebbtide_tasks_owner ON public.ebbtide_tasks USING btree (tenant, owner, updated_at, id);
CREATE INDEX ebbtide_tasks_state ON public.ebbtide_tasks USING btree (tenant, state, updated_at, id);
CREATE INDEX ebbtide_trash_context ON public.ebbtide_trash USING btree (context);
CREATE INDEX ebbtide_trash_until ON public.ebbtide_trash USING btree (until, batch, "position");
CREATE INDEX ebbtide_users_idle ON public.ebbtide_users USING btree (tenant, updated_at);
CREATE TRIGGER refuse BEFORE DELETE ON public.ebbtide_contexts FOR EACH ROW WHEN ((old.id ~~ 'bad'::text)) EXECUTE FUNCTION public.refuse();
ALTER TABLE ONLY public.ebbtide_context_state
    ADD CONSTRAINT ebbtide_context_state_tenant_context_id_fkey FOREIGN KEY (tenant, context_id) REFERENCES public.ebbtide_contexts(tenant, id) ON DELETE RESTRICT;
ALTER TABLE ONLY public.ebbtide_digests
    ADD CONSTRAINT ebbtide_digests_tenant_context_id_fkey FOREIGN KEY (tenant, context_id) REFERENCES public.ebbtide_contexts(tenant, id) ON DELETE RESTRICT;
ALTER TABLE ONLY public.ebbtide_messages
    ADD CONSTRAINT ebbtide_messages_tenant_context_id_fkey FOREIGN KEY (tenant, context_id) REFERENCES public.ebbtide_contexts(tenant, id) ON DELETE RESTRICT;
ALTER TABLE ONLY public.ebbtide_tasks
    ADD CONSTRAINT ebbtide_tasks_tenant_context_id_fkey FOREIGN KEY (tenant, context_id) REFERENCES public.ebbtide_contexts(tenant, id) ON DELETE RESTRICT;
ALTER TABLE ONLY public.ebbtide_user_state
    ADD CONSTRAINT ebbtide_user_state_tenant_owner_fkey FOREIGN KEY (tenant, owner) REFERENCES public.ebbtide_users(tenant, owner) ON DELETE RESTRICT;
