"""The library writes real times, so a test marks a moment, and sweeps as if a window had passed since."""

import json
import operator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from typing import Annotated, TypedDict

import pytest
import sqlalchemy as sa
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.trash import entries as trash
from tests.support.data import engine
from tests.support.deployment import Deployment

WINDOW = timedelta(minutes=1)
KEEP = '[defaults]\nkeep_history = "1min"\n'
LABELS = 'tenant_from = "metadata:org"\nowner_from = "metadata:user"\n'


def on(*modes):
    return pytest.mark.parametrize("site", modes, indirect=True)


def mark():
    return datetime.now(UTC)


def extend(state, writes):
    return [*state, *(each for write in writes for each in write)]


def delta_list(every):
    return Annotated[list, DeltaChannel(extend, snapshot_frequency=every)]


def config(thread, **more):
    return {"configurable": {"thread_id": thread, **more}}


class Chat:
    """A graph of one node. Each turn saves three checkpoints, and the first also sets a value for good."""

    def __init__(self, saver, said=Annotated[list, operator.add]):
        state = TypedDict("State", {"said": said, "profile": dict})  # noqa: UP013
        graph = StateGraph(state).add_node("reply", lambda _: {"said": ["ok"]})
        self.graph = graph.add_edge(START, "reply").compile(saver)

    def talk(self, thread, turns=1, **labels):
        for _ in range(turns):
            first = {} if self.state(thread) else {"profile": {"name": "n"}}
            self.graph.invoke({"said": ["hi"], **first}, config(thread, **labels), durability="sync")

    def state(self, thread, **more):
        return self.graph.get_state(config(thread, **more)).values

    def states(self, thread):
        """Each state that can be read, by the id of its checkpoint."""
        history = self.graph.get_state_history(config(thread))
        return {each.config["configurable"]["checkpoint_id"]: each.values for each in history}


def after(turns):
    return {"said": ["hi", "ok"] * turns, "profile": {"name": "n"}}


class Site(ExitStack):
    def __init__(self, folder, url, *, fast_path=True):
        super().__init__()
        self.url, self.fast_path, self.postgres = url, fast_path, url.startswith("postgresql")
        self.address = url.removeprefix("sqlite:///")
        self.saver = self.new_saver()
        self.saver.setup()
        self.chat = Chat(self.saver)
        self.deployment = self.enter_context(Deployment(folder, url))
        self.tables = [
            "checkpoints",
            *(["checkpoint_writes", "checkpoint_blobs"] if self.postgres else ["writes"]),
        ]
        self._connection = self.enter_context(
            engine(url).execution_options(isolation_level="AUTOCOMMIT").connect()
        )
        self._now = mark()
        self._runner = Runner(self.enter_context(closing(Database(url, clock=lambda: self._now))), "test")

    def new_saver(self):
        return self.enter_context(
            (PostgresSaver if self.postgres else SqliteSaver).from_conn_string(self.address)
        )

    def text(self, keep, layout):
        return f"fast_path = {json.dumps(self.fast_path)}\n{keep}\n[layouts.langgraph]\n{layout}"

    def run(self, cutoff=None, *, keep=KEEP, layout="", dry_run=False):
        """A sweep in which a window of a minute reaches back to `cutoff`, or to this moment."""
        self._now = (cutoff or mark()) + WINDOW
        policy = policy_file.parse(self.text(keep, layout), "ebbtide.toml").policy
        return self._runner.run("sweep", lambda: policy, dry_run=dry_run)

    def sweep(self, *arguments, **keywords):
        result = self.run(*arguments, **keywords)
        assert result.ok, result.as_json()
        return result

    def command(self, *arguments, keep=KEEP, layout="", status=0):
        self.deployment.policy(self.text(keep, layout))
        done = self.deployment.command(*arguments)
        assert done.status == status, done
        return done

    def sql(self, statement, **values):
        result = self._connection.execute(sa.text(statement), values)
        return [tuple(row) for row in result] if result.returns_rows else []

    def insert(self, table, rows):
        with engine(self.url).begin() as connection:
            connection.execute(sa.table(table, *map(sa.column, rows[0])).insert(), rows)

    def trash(self):
        return list(trash.entries(self._runner.database, trash.Selection()))

    def ids(self, thread, namespace=""):
        query = "SELECT checkpoint_id FROM checkpoints WHERE thread_id = :t AND checkpoint_ns = :n ORDER BY 1"
        return [id for (id,) in self.sql(query, t=thread, n=namespace)]

    def counts(self):
        return dict(self.sql("SELECT thread_id, count(*) FROM checkpoints GROUP BY thread_id"))

    def dump(self, *tables):
        return {
            table: sorted(map(repr, self.sql(f"SELECT * FROM {table}"))) for table in tables or self.tables
        }

    def leftovers(self, thread):
        """How many writes and blobs the thread has that belong to no checkpoint."""
        same = "c.thread_id = own.thread_id AND c.checkpoint_ns = own.checkpoint_ns"
        links = [
            "c.checkpoint_id = own.checkpoint_id",
            "c.checkpoint -> 'channel_versions' ->> channel = version",
        ]
        return [
            self.sql(
                f"SELECT count(*) FROM {table} own WHERE thread_id = :t "
                f"AND NOT EXISTS (SELECT 1 FROM checkpoints c WHERE {same} AND {link})",
                t=thread,
            )[0][0]
            for table, link in zip(self.tables[1:], links, strict=False)
        ]
