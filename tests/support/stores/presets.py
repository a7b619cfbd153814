"""The stores that have a preset, on tables written from what is known of each. Only what matters is here."""

import json

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive
from .dify import Dify, DifyRuns

CONTENT = json.dumps({"text": SECRET})


class Preset(Fixture):
    size = Swept(contexts=1, messages=2)
    # A statement for each way of writing to the context {id} at the time {at}, or {s} in seconds.
    writes = ()

    def dump(self):
        return {table: sorted(map(repr, self.query(f'SELECT * FROM "{table}"'))) for table in self.links}


class OpenWebUi(Preset):
    kind = "open-webui"
    has_owner = has_user_state = True
    links = dict.fromkeys(
        ("chat", "chat_message", "chat_file", "file", "shared_chat", "access_grant", "feedback"), "id"
    )
    writes = (
        "UPDATE chat SET updated_at = {s} WHERE id = '{id}'",
        "UPDATE chat_message SET updated_at = {s} WHERE chat_id = '{id}'",
    )

    def ddl(self):
        of_chat = "id text PRIMARY KEY, chat_id text NOT NULL REFERENCES chat (id) ON DELETE CASCADE"
        return [
            """CREATE TABLE chat (
                id varchar PRIMARY KEY, user_id varchar, title text, chat json, created_at bigint,
                updated_at bigint, share_id text UNIQUE, archived boolean, pinned boolean,
                meta json NOT NULL DEFAULT '{}', folder_id text, timer_at bigint)""",
            "CREATE INDEX user_id_idx ON chat (user_id)",
            "CREATE TABLE file (id text PRIMARY KEY, path text, user_id text)",
            f"""CREATE TABLE chat_message (
                {of_chat}, user_id text, content json, done boolean, created_at bigint, updated_at bigint)""",
            f"CREATE TABLE chat_file ({of_chat}, file_id text NOT NULL REFERENCES file ON DELETE CASCADE)",
            f"CREATE TABLE shared_chat ({of_chat}, chat json)",
            *(f"CREATE INDEX {table}_chat ON {table} (chat_id)" for table in ("chat_message", "chat_file")),
            """CREATE TABLE access_grant (
                id text PRIMARY KEY, resource_type text, resource_id text, principal_id text,
                UNIQUE (resource_type, resource_id, principal_id))""",
            "CREATE TABLE feedback (id text PRIMARY KEY, user_id text, meta json, snapshot json)",
            "CREATE TABLE memory (id text PRIMARY KEY, user_id text, content text, updated_at bigint)",
            "CREATE INDEX memory_user ON memory (user_id)",
        ]

    def rows(self, c):
        at, own = int(c.at.timestamp()), {"id": c.task, "chat_id": c.id}
        yield "chat", {"id": c.id, "user_id": c.owner, "chat": CONTENT, "updated_at": at, "pinned": False}
        for n in range(c.messages):
            # A client gives `created_at`, sometimes in milliseconds.
            times = {"created_at": at * 1000, "updated_at": at}
            yield "chat_message", own | times | {"id": f"{c.task}/{n}", "content": CONTENT, "done": True}
        yield "file", {"id": c.task, "user_id": c.owner, "path": f"/app/backend/data/uploads/{c.task}"}
        yield "chat_file", own | {"file_id": c.task}
        yield "shared_chat", own | {"chat": CONTENT}
        yield "access_grant", {"id": c.task, "resource_type": "shared_chat", "resource_id": c.id}
        meta = json.dumps({"chat_id": c.id})
        yield "feedback", {"id": c.task, "user_id": c.owner, "meta": meta, "snapshot": CONTENT}

    def add_user_state(self, owner, at):
        row = {"id": owner, "user_id": owner, "content": SECRET, "updated_at": int(at.timestamp())}
        self.insert(("memory", row))

    def user_states(self):
        return {owner for (owner,) in self.query("SELECT user_id FROM memory")}


class Agno(Preset):
    kind = "agno"
    has_owner = has_user_state = True
    links = {"agno_sessions": "session_id", "agno_runs": "run_id", "agno_transcripts": "agno_session_id"}
    writes = (
        "UPDATE agno_sessions SET updated_at = {s} WHERE session_id = '{id}'",
        "UPDATE agno_runs SET updated_at = {s} WHERE session_id = '{id}'",
    )

    def ddl(self):
        times = "created_at bigint NOT NULL, updated_at bigint"
        return [
            f"""CREATE TABLE agno_sessions (
                session_id varchar PRIMARY KEY, session_type varchar, agent_id varchar, team_id varchar,
                workflow_id varchar, user_id varchar, session_data json, {times})""",
            f"""CREATE TABLE agno_runs (
                run_id varchar PRIMARY KEY, run_type varchar, status varchar, run_data json, {times},
                session_id varchar NOT NULL REFERENCES agno_sessions ON DELETE CASCADE)""",
            "CREATE INDEX agno_runs_session ON agno_runs (session_id)",
            "CREATE TABLE agno_transcripts (session_id varchar, agno_session_id varchar, entry json)",
            "CREATE INDEX agno_transcripts_session ON agno_transcripts (agno_session_id)",
            f"CREATE TABLE agno_memories (memory_id text PRIMARY KEY, user_id text, memory json, {times})",
            "CREATE INDEX agno_memories_user ON agno_memories (user_id)",
        ]

    def rows(self, c):
        own = {"session_id": c.id, "created_at": int(c.at.timestamp())}
        yield "agno_sessions", own | {"user_id": c.owner, "session_data": CONTENT}
        for n in range(c.messages):
            yield "agno_runs", own | {"run_id": f"{c.task}/{n}", "status": "COMPLETED", "run_data": CONTENT}
        yield "agno_transcripts", {"session_id": "past", "agno_session_id": c.id, "entry": CONTENT}

    def add_user_state(self, owner, at):
        row = {"memory_id": owner, "user_id": owner, "memory": CONTENT, "created_at": int(at.timestamp())}
        self.insert(("agno_memories", row))

    def user_states(self):
        return {owner for (owner,) in self.query("SELECT user_id FROM agno_memories")}


class Mastra(Preset):
    kind = "mastra"
    has_owner = has_user_state = True
    size = Swept(contexts=1, messages=2, digests=1)
    links = dict.fromkeys(
        ("mastra_threads", "mastra_messages", "mastra_observational_memory", "memory_messages_384"), "id"
    )
    writes = (
        """UPDATE mastra_threads SET "updatedAt" = '{at}' WHERE id = '{id}'""",
        """UPDATE mastra_messages SET "createdAt" = '{at}' WHERE thread_id = '{id}'""",
    )

    def ddl(self):
        def time(name):
            return self.pick(f'"{name}" timestamp NOT NULL, "{name}Z" timestamptz', f'"{name}" TEXT NOT NULL')

        own, updated, document = (
            'id text PRIMARY KEY, "resourceId" text',
            time("updatedAt"),
            self.pick("jsonb", "TEXT"),
        )
        return [
            f"""CREATE TABLE mastra_threads (
                {own}, title text, metadata {document}, "createdAt" text, {updated})""",
            f"""CREATE TABLE mastra_messages (
                {own}, thread_id text NOT NULL, content text, role text, type text, {time("createdAt")})""",
            'CREATE INDEX mastra_messages_thread ON mastra_messages (thread_id, "createdAt")',
            f'CREATE TABLE mastra_observational_memory ({own}, scope text, "threadId" text, {updated})',
            f"CREATE TABLE memory_messages_384 (id text PRIMARY KEY, embedding text, metadata {document})",
            f'CREATE TABLE mastra_resources (id text PRIMARY KEY, "workingMemory" text, {updated})',
        ]

    def time(self, name, at):
        spelt = naive(at, precision="milliseconds")
        return self.pick({name: spelt, f"{name}Z": at}, {name: spelt.replace(" ", "T") + "Z"})

    def rows(self, c):
        own, updated = {"id": c.task, "resourceId": c.owner}, self.time("updatedAt", c.at)
        yield "mastra_threads", own | {"id": c.id, "title": SECRET} | updated
        for n in range(c.messages):
            message = {"id": f"{c.task}/{n}", "thread_id": c.id, "content": SECRET}
            yield "mastra_messages", own | message | self.time("createdAt", c.at)
        yield "mastra_observational_memory", own | {"scope": "thread", "threadId": c.id} | updated
        yield "memory_messages_384", {"id": c.task, "metadata": json.dumps({"thread_id": c.id})}

    def add_user_state(self, owner, at):
        self.insert(("mastra_resources", {"id": owner, "workingMemory": SECRET} | self.time("updatedAt", at)))

    def user_states(self):
        return {owner for (owner,) in self.query("SELECT id FROM mastra_resources")}


class Chainlit(Preset):
    """ChainlitDataLayer's tables. A thread has its user's surrogate id, and the owner is the login."""

    kind = "chainlit"
    has_owner = True
    on_sqlite = False
    options = {"timezone": "UTC"}
    links = dict.fromkeys(("Thread", "Step", "Element", "Feedback"), "id")
    writes = (
        """UPDATE "Thread" SET "updatedAt" = '{at}' WHERE id = '{id}'""",
        """INSERT INTO "Step" (id, "threadId", "createdAt") VALUES ('new', '{id}', '{at}')""",
    )

    def ddl(self):
        of_thread = 'id text PRIMARY KEY, "threadId" text REFERENCES "Thread" ON DELETE CASCADE'
        return [
            'CREATE TABLE "User" (id text PRIMARY KEY, identifier text UNIQUE)',
            """INSERT INTO "User" SELECT 'id of ' || name, name
               FROM unnest(ARRAY['u1', 'u2', 'idle', 'ancient']) AS name""",
            """CREATE TABLE "Thread" (
                id text PRIMARY KEY, name text, "userId" text REFERENCES "User" ON DELETE SET NULL,
                metadata jsonb, "createdAt" timestamp, "updatedAt" timestamp, "deletedAt" timestamp)""",
            f"""CREATE TABLE "Step" (
                {of_thread}, "parentId" text REFERENCES "Step" ON DELETE CASCADE, type text, output text,
                metadata jsonb, "createdAt" timestamp(3))""",
            f"""CREATE TABLE "Element" (
                {of_thread}, "stepId" text REFERENCES "Step" ON DELETE CASCADE, "objectKey" text)""",
            """CREATE TABLE "Feedback" (
                id text PRIMARY KEY, "stepId" text REFERENCES "Step" ON DELETE SET NULL,
                value float8, comment text)""",
            *(f'CREATE INDEX ON "{table}" ("threadId")' for table in ("Step", "Element")),
            *(f'CREATE INDEX ON "{table}" ("stepId")' for table in ("Feedback", "Element")),
            'CREATE INDEX ON "Step" ("parentId")',
        ]

    def rows(self, c):
        at, first = naive(c.at), f"{c.task}/0"
        thread = {"id": c.id, "userId": c.owner and f"id of {c.owner}", "metadata": "{}"}
        yield "Thread", thread | {"createdAt": at, "updatedAt": at}
        for n in range(c.messages):
            step = {"id": f"{c.task}/{n}", "threadId": c.id, "parentId": first if n else None}
            yield "Step", step | {"output": SECRET, "createdAt": at}
        yield "Element", {"id": c.task, "threadId": c.id, "stepId": first, "objectKey": f"files/{c.task}"}
        yield "Feedback", {"id": c.task, "stepId": first, "comment": SECRET}


class LangChain(Preset):
    """As n8n makes it, once it has been given a time."""

    kind = "langchain"
    options = {"table": "n8n_chat_histories"}
    links = {"n8n_chat_histories": "session_id"}
    writes = ("INSERT INTO n8n_chat_histories (session_id, created_at) VALUES ('{id}', '{at}Z')",)

    def ddl(self):
        return [
            f"""CREATE TABLE n8n_chat_histories (
                id {self.pick("serial", "INTEGER")} PRIMARY KEY, session_id varchar(255) NOT NULL,
                message jsonb, created_at {self.pick("timestamptz", "TEXT")})""",
            "CREATE INDEX n8n_session ON n8n_chat_histories (session_id)",
        ]

    def rows(self, c):
        row = {"session_id": c.id, "message": CONTENT, "created_at": c.at.isoformat()}
        return [("n8n_chat_histories", row)] * c.messages


class LlamaIndex(Preset):
    kind = "llama-index"
    links = {"llama_index_memory": "key"}
    writes = ("""INSERT INTO llama_index_memory ("key", "timestamp") VALUES ('{id}', {s}000000000)""",)

    def ddl(self):
        return [
            f"""CREATE TABLE llama_index_memory (
                id {self.pick("serial", "INTEGER")} PRIMARY KEY, "key" varchar NOT NULL,
                "timestamp" bigint NOT NULL, role varchar, status varchar, data json)""",
            'CREATE INDEX llama_key ON llama_index_memory ("key")',
        ]

    def rows(self, c):
        row = {"key": c.id, "timestamp": int(c.at.timestamp()) * 10**9, "status": "archived", "data": CONTENT}
        return [("llama_index_memory", row)] * c.messages


class SpringAi(Preset):
    kind = "spring-ai"
    options = {"timezone": "UTC"}
    links = {"spring_ai_chat_memory": "conversation_id"}

    @property
    def writes(self):
        # The driver for SQLite may count in seconds, as here, or in milliseconds, as below.
        time = self.pick("'{at}'", "{s}")
        return [f"INSERT INTO spring_ai_chat_memory VALUES ('{{id}}', '', 'USER', {time})"]

    def ddl(self):
        return [
            f"""CREATE TABLE spring_ai_chat_memory (
                conversation_id varchar(36) NOT NULL, content text NOT NULL, type varchar(10) NOT NULL,
                "timestamp" {self.pick("timestamp", "INTEGER")} NOT NULL)""",
            'CREATE INDEX spring_ai_conversation ON spring_ai_chat_memory (conversation_id, "timestamp")',
        ]

    def rows(self, c):
        at = self.pick(naive(c.at), int(c.at.timestamp() * 1000))
        row = {"conversation_id": c.id, "content": SECRET, "type": "USER", "timestamp": at}
        return [("spring_ai_chat_memory", row)] * c.messages


class LiteLlm(Preset):
    """A few columns of a few tables. tests/programs runs the same cases on LiteLLM's real migrations."""

    kind = "litellm"
    has_blank_ids = False
    has_tenant = has_owner = True
    on_sqlite = False
    links = dict.fromkeys(
        ("LiteLLM_SpendLogs", "LiteLLM_SpendLogToolIndex", "LiteLLM_SpendLogDelivery"), "request_id"
    )
    writes = ("""UPDATE "LiteLLM_SpendLogs" SET "endTime" = '{at}' WHERE session_id = '{id}'""",)

    def ddl(self):
        return [
            """CREATE TABLE "LiteLLM_SpendLogs" (
                request_id text PRIMARY KEY, call_type text, api_key text, spend float8, total_tokens int,
                "startTime" timestamp(3), "endTime" timestamp(3), updated_at timestamp(3), team_id text,
                end_user text, session_id text, requester_ip_address text, metadata jsonb, response jsonb,
                proxy_server_request jsonb)""",
            """CREATE TABLE "LiteLLM_SpendLogToolIndex" (
                request_id text, tool_name text, start_time date, PRIMARY KEY (request_id, tool_name))""",
            """CREATE TABLE "LiteLLM_SpendLogDelivery" (
                delivery_id text PRIMARY KEY, request_id text, state text, accounting_payload jsonb NOT NULL,
                is_batch boolean, last_error text)""",
        ]

    def rows(self, c):
        at, own = naive(c.at), {"team_id": c.tenant, "end_user": c.owner, "session_id": c.id}
        own |= dict.fromkeys(("startTime", "endTime", "updated_at"), at)
        own |= dict.fromkeys(("metadata", "response", "proxy_server_request"), CONTENT)
        for n in range(c.messages):
            request = {"request_id": f"{c.task}/{n}"}
            yield "LiteLLM_SpendLogs", request | own | {"call_type": "chat", "spend": 0.25, "total_tokens": 7}
            yield "LiteLLM_SpendLogToolIndex", request | {"tool_name": "search", "start_time": at}
            applied = {"state": "applied", "accounting_payload": CONTENT, "is_batch": False}
            yield "LiteLLM_SpendLogDelivery", request | applied | {"delivery_id": request["request_id"]}


_EVERY = OpenWebUi, Agno, Mastra, Chainlit, LangChain, LlamaIndex, SpringAi, Dify, DifyRuns, LiteLlm
PRESETS = {each.kind: each for each in _EVERY}
