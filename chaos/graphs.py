"""Real LangGraph graphs that go on talking while their history is trimmed."""

import itertools
import operator
from contextlib import suppress
from typing import Annotated

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver

from tests.langgraph.support import Chat, config, delta_list
from tests.support.data import sql

TENANT = "graphs"
POLICY = f"""[tenants.{TENANT}]
keep_history = "1s"
keep_deleted = "10s"
[layouts.langgraph]
tenant_from = "prefix:/"
owner_from = "metadata:user"
part_of = "chats"
"""
_CHANNELS = {"plain": Annotated[list, operator.add], "delta": delta_list(every=5)}
_TURNS = 40


class Graphs:
    def __init__(self, url):
        self._url, self._numbers = url, itertools.count()
        # What each thread has acknowledged, in order; and the threads that were seen to lack some of it.
        self._said, self._damaged = {}, set()
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()

    @property
    def steps(self):
        return ((self.talk, 0.5),)

    def talk(self, random):
        number, channel = next(self._numbers), random.choice([*_CHANNELS])
        thread, token = f"{TENANT}/{channel}-{number // _TURNS}", f"turn-{number}"
        # When the server goes, the saver's pipeline can raise any of the driver's errors.
        with suppress(psycopg.Error), PostgresSaver.from_conn_string(self._url) as saver:
            first = {} if thread in self._said else {"profile": {"name": thread}}
            graph = Chat(saver, _CHANNELS[channel]).graph
            state = graph.invoke({"said": [token], **first}, config(thread, user="u1"), durability="sync")
            self._said.setdefault(thread, []).append(token)
            self._check(thread, state)

    def _check(self, thread, state):
        acknowledged = self._said[thread]
        kept = [token for token in state.get("said", []) if token in acknowledged]
        if (kept, state.get("profile")) != (acknowledged, {"name": thread}):
            self._damaged.add(thread)

    def broken(self):
        with PostgresSaver.from_conn_string(self._url) as saver:
            for thread in self._said:
                channel = thread.partition("/")[2].partition("-")[0]
                self._check(thread, Chat(saver, _CHANNELS[channel]).state(thread))
        return {"threads that lost some of their state": self._damaged}

    def untrimmed(self):
        """With no delta channel, a thread needs only its newest checkpoint."""
        query = "SELECT thread_id FROM checkpoints WHERE thread_id ~ 'plain' GROUP BY 1 HAVING count(*) > 1"
        return {"threads whose history is still there": {id for (id,) in sql(self._url, query)}}

    def figures(self):
        query = "SELECT coalesce(sum(messages), 0) FROM ebbtide_audit WHERE layout = 'langgraph'"
        return {
            "turns of graphs": sum(map(len, self._said.values())),
            "checkpoints trimmed": sql(self._url, query)[0][0],
        }
