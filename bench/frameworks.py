"""Backlogs in the tables that LangGraph and ADK make, and the loops that their users write today."""

import asyncio
import time

from google.adk.sessions import DatabaseSessionService
from langgraph.checkpoint.postgres import PostgresSaver

from .backlogs import CUTOFF, TEXT, connect, execute, seeds, times


def _expired(url, query):
    with connect(url) as connection:
        return connection.execute(query).fetchall()


class LangGraph:
    """Two turns of a one-node graph: six checkpoints, seven blobs and six writes."""

    name = "langgraph"
    tenancy = 'tenant_from = "metadata:org_id"'
    tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
    listing = f"""
        SELECT thread_id AS id FROM checkpoints
        GROUP BY 1 HAVING max(CAST(checkpoint ->> 'ts' AS timestamptz)) < {CUTOFF}
    """

    @staticmethod
    def fill(url, contexts, **backlog):
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
        versions = "jsonb_build_object('messages', md5(id) || '.' || md5(owner), '__start__', md5(id || i))"
        ts = """to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.USTZH:TZM')"""
        checkpoint = (
            f"jsonb_build_object('v', 4, 'id', id, 'ts', {ts}, 'channel_values', '{{}}'::jsonb, "
            f"'channel_versions', {versions}, 'versions_seen', jsonb_build_object('agent', {versions}))"
        )
        blob = f"convert_to({TEXT}, 'utf8')"
        execute(
            url,
            seeds(contexts, **backlog),
            "SET timezone = 'UTC'",
            "INSERT INTO checkpoints (thread_id, checkpoint_id, checkpoint, metadata) "
            f"SELECT id, md5(id || i), {checkpoint}, jsonb_build_object('step', i, 'org_id', tenant) "
            f"{times(6)}",
            "INSERT INTO checkpoint_blobs (thread_id, channel, version, type, blob) "
            f"SELECT id, 'messages', md5(id || i), 'msgpack', {blob} {times(7)}",
            "INSERT INTO checkpoint_writes (thread_id, checkpoint_id, task_id, idx, channel, type, blob) "
            f"SELECT id, md5(id || i), id, 0, 'messages', 'msgpack', {blob} {times(6)}",
            "VACUUM ANALYZE",
        )

    @classmethod
    def statements(cls, chosen):
        return [f"DELETE FROM {table} WHERE thread_id {chosen}" for table in cls.tables]

    @classmethod
    def loop(cls, url):
        with PostgresSaver.from_conn_string(url) as saver:
            start = time.perf_counter()
            for (thread,) in _expired(url, cls.listing):
                saver.delete_thread(thread)
            return time.perf_counter() - start


class Adk:
    """A session and eighteen events."""

    name = "adk"
    tenancy = ""
    tables = ("sessions", "events")
    listing = f"SELECT app_name, user_id, id FROM sessions WHERE update_time < {CUTOFF}"

    @staticmethod
    async def _service(url):
        service = DatabaseSessionService(url.replace("postgresql://", "postgresql+asyncpg://"))
        await service.list_sessions(app_name="makes-the-tables")
        return service

    @classmethod
    def fill(cls, url, contexts, **backlog):
        async def make_tables():
            await (await cls._service(url)).close()

        asyncio.run(make_tables())
        data = f"json_build_object('content', {TEXT}::json, 'timestamp', extract(epoch FROM at))"
        utc = "at AT TIME ZONE 'UTC'"
        execute(
            url,
            seeds(contexts, **backlog),
            "INSERT INTO sessions (app_name, user_id, id, state, create_time, update_time) "
            f"SELECT tenant, owner, id, '{{}}', {utc}, {utc} FROM seed",
            "INSERT INTO events (id, app_name, user_id, session_id, invocation_id, timestamp, event_data) "
            f"SELECT md5(id || i), tenant, owner, id, id, {utc}, {data} {times(18)}",
            "VACUUM ANALYZE",
        )

    @classmethod
    def loop(cls, url):
        async def delete_each():
            service = await cls._service(url)
            start = time.perf_counter()
            for app, user, session in _expired(url, cls.listing):
                await service.delete_session(app_name=app, user_id=user, session_id=session)
            seconds = time.perf_counter() - start
            await service.close()
            return seconds

        return asyncio.run(delete_each())
