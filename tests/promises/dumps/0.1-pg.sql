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
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:27.757763-03:30', 1841770872590386333, 0, 'hold', 'acme', NULL, NULL, 'held', NULL, 'hold 1: lawsuit', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:28.981559-03:30', 1841770873843321201, 0, 'hold', 'acme', NULL, 'u4', NULL, NULL, 'hold 2: audit', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:30.341976-03:30', 1841770875233460539, 0, 'pause', 'paused', NULL, NULL, NULL, NULL, NULL, 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:33.186001-03:30', 1841770878142525328, 1, 'sweep', 'acme', 'native', 'u1', 'gone', NULL, 'keep_contexts = 30d', 'operator', '312649aa45cd', 1, 1, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:33.306345-03:30', 1841770878265738092, 0, 'sweep', 'acme', 'chats', 'u3', 'erased', NULL, 'keep_contexts = 30d', 'operator', '312649aa45cd', 1, 0, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:33.306345-03:30', 1841770878265738092, 1, 'sweep', 'acme', 'chats', 'u2', 'swept', NULL, 'keep_contexts = 30d', 'operator', '312649aa45cd', 1, 0, 1, 0, 0);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:36.978269-03:30', 1841770882026358177, 0, 'publish', NULL, NULL, NULL, NULL, NULL, 'policy 3f0c6cfa19ea10c6', 'worker:operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_audit VALUES ('2026-12-30 00:49:44.484202-03:30', 1841770889712224601, 0, 'approve', 'approved', NULL, NULL, NULL, NULL, 'keep_contexts cut from 36000d to 8d, newly expiring 100%', 'operator', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_contexts VALUES ('acme', 'held', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('acme', 'bad', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('kept', 'live', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('paused', 'waits', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('cut', 'braked', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_contexts VALUES ('approved', 'allowed', 'u1', '2019-12-31 20:30:00-03:30', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_failures VALUES ('d4929f4aa6d5d0171b7f985928f3687d', 'acme', 'native', 'context', '["acme", "bad"]', 'bad', 'u1', 'RaiseException (SQLSTATE P0001) from the trigger function refuse()', 2, '2026-12-30 00:49:41.106944-03:30', '2026-12-30 00:50:49.076664-03:30', NULL);
INSERT INTO public.ebbtide_holds VALUES (1, 'acme', '', 'held', 'lawsuit', 'operator', '2026-12-30 00:49:27.757763-03:30', NULL);
INSERT INTO public.ebbtide_holds VALUES (2, 'acme', 'u4', '', 'audit', 'operator', '2026-12-30 00:49:28.981559-03:30', NULL);
INSERT INTO public.ebbtide_messages VALUES ('acme', 'held', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('acme', 'bad', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('kept', 'live', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('paused', 'waits', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('cut', 'braked', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_messages VALUES ('approved', 'allowed', 1, '"hello"', '2019-12-31 20:30:00-03:30');
INSERT INTO public.ebbtide_pauses VALUES ('paused', NULL, 'operator', '2026-12-30 00:49:30.341976-03:30');
INSERT INTO public.ebbtide_schedules VALUES ('acme', 'janitor', 'every 5m', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 00:49:33.358858-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:54:33.358858-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('approved', 'janitor', 'every 5m', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 00:49:33.358858-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:54:33.358858-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('cut', 'janitor', 'every 5m', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 00:49:33.358858-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:54:33.358858-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('kept', 'janitor', 'every 5m', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 00:49:33.358858-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:54:33.358858-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('paused', 'janitor', 'every 5m', '2026-12-30 00:49:37.041371-03:30', '2026-12-30 00:49:37.041371-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-30 00:54:37.041371-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('paused', 'sweep', '0 3 * * * UTC', '2026-12-30 00:49:37.041371-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('cut', 'sweep', '0 3 * * * UTC', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:49:41.198493-03:30', '2026-12-30 00:49:33.379548-03:30', '2026-12-31 23:30:00-03:30', 'braked: keep_contexts cut from 36000d to 7d, newly expiring 100%');
INSERT INTO public.ebbtide_schedules VALUES ('acme', 'sweep', '0 3 * * * UTC', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:49:41.198493-03:30', NULL, '2026-12-31 23:30:00-03:30', '1 could not be deleted');
INSERT INTO public.ebbtide_schedules VALUES ('approved', 'sweep', '0 3 * * * UTC', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:49:41.198493-03:30', '2026-12-30 00:49:41.198493-03:30', '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_schedules VALUES ('kept', 'sweep', '0 3 * * * UTC', '2026-12-30 00:49:33.358858-03:30', '2026-12-30 23:30:00-03:30', NULL, NULL, NULL, NULL, '2026-12-30 00:49:41.198493-03:30', '2026-12-30 00:49:41.198493-03:30', '2026-12-31 23:30:00-03:30', NULL);
INSERT INTO public.ebbtide_shared VALUES ('policy', '{"edition": "94f5198dfdd97822", "digest": "3f0c6cfa19ea10c6"}');
INSERT INTO public.ebbtide_shared VALUES ('policy_text', '{"edition": "94f5198dfdd97822", "text": "\n[defaults]\nkeep_contexts = \"30d\"\n\n[tenants.kept]\nkeep_contexts = \"36000d\"\n[tenants.cut]\nkeep_contexts = \"7d\"\n[tenants.approved]\nkeep_contexts = \"36000d\"\n[layouts.native]\n[layouts.chats]\nkind = \"custom\"\nkey = \"id\"\ntenant = \"org\"\nowner = \"usr\"\ntimezone = \"UTC\"\ntable = \"chats\"\ntime = \"at\"\nchildren = [{ table = \"lines\", key = \"chat\" }]\n\n", "name": "ebbtide.toml"}');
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
INSERT INTO public.ebbtide_version VALUES ('0003');
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_contexts', 2592000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('acme', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_contexts', 3110400000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('kept', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_contexts', 2592000, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_user_state', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('paused', 'keep_finished_tasks', NULL, NULL, NULL, NULL);
INSERT INTO public.ebbtide_windows VALUES ('cut', 'keep_contexts', 3110400000, NULL, 604800, 1);
INSERT INTO public.ebbtide_windows VALUES ('approved', 'keep_contexts', 3110400000, 691200, NULL, NULL);
INSERT INTO public.lines VALUES (2, 'to erase', 'said in to erase: é', 'to erase.png');
INSERT INTO public.notes VALUES ('note', 'noted', 'u9', '2020-01-01 00:00:00');
SELECT pg_catalog.setval('public.ebbtide_holds_id_seq', 2, true);
ALTER TABLE ONLY public.chats
    ADD CONSTRAINT chats_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_audit
    ADD CONSTRAINT ebbtide_audit_pkey PRIMARY KEY (at, batch, "position");
ALTER TABLE ONLY public.ebbtide_batches
    ADD CONSTRAINT ebbtide_batches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ebbtide_context_state
    ADD CONSTRAINT ebbtide_context_state_pkey PRIMARY KEY (tenant, context_id, name);
ALTER TABLE ONLY public.ebbtide_contexts
    ADD CONSTRAINT ebbtide_contexts_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.ebbtide_digests
    ADD CONSTRAINT ebbtide_digests_pkey PRIMARY KEY (tenant, context_id, through_seq);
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
ALTER TABLE ONLY public.ebbtide_task_counts
    ADD CONSTRAINT ebbtide_task_counts_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.ebbtide_tasks
    ADD CONSTRAINT ebbtide_tasks_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.ebbtide_user_state
    ADD CONSTRAINT ebbtide_user_state_pkey PRIMARY KEY (tenant, owner, name);
ALTER TABLE ONLY public.ebbtide_users
    ADD CONSTRAINT ebbtide_users_pkey PRIMARY KEY (tenant, owner);
ALTER TABLE ONLY public.ebbtide_version
    ADD CONSTRAINT ebbtide_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.ebbtide_windows
    ADD CONSTRAINT ebbtide_windows_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (id);
CREATE INDEX ebbtide_audit_context ON public.ebbtide_audit USING btree (context);
CREATE INDEX ebbtide_contexts_age ON public.ebbtide_contexts USING btree (tenant, updated_at, id);
CREATE INDEX ebbtide_contexts_owner ON public.ebbtide_contexts USING btree (tenant, owner);
CREATE INDEX ebbtide_failures_due ON public.ebbtide_failures USING btree (retry_at);
CREATE INDEX ebbtide_holds_scope ON public.ebbtide_holds USING btree (tenant, context, owner);
CREATE INDEX ebbtide_push_configs_task ON public.ebbtide_push_configs USING btree (task_id);
CREATE INDEX ebbtide_schedules_due ON public.ebbtide_schedules USING btree (due_at);
CREATE INDEX ebbtide_schedules_lease ON public.ebbtide_schedules USING btree (lease);
CREATE INDEX ebbtide_tasks_activity ON public.ebbtide_tasks USING btree (tenant, updated_at, id);
CREATE INDEX ebbtide_tasks_context ON public.ebbtide_tasks USING btree (tenant, context_id, updated_at, id);
CREATE INDEX ebbtide_tasks_owner ON public.ebbtide_tasks USING btree (tenant, owner, updated_at, id);
CREATE INDEX ebbtide_tasks_state ON public.ebbtide_tasks USING btree (tenant, state, updated_at, id);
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
