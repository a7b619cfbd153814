import pytest

from tests.support.operator import ago
from tests.support.stores import PRESETS, STORES, Context


@pytest.fixture
def kind():
    return "custom"


class Pair:
    """Two stores in one database: the operator's, which holds chats, and a framework's beside it."""

    def __init__(self, site, kind="langgraph"):
        self.site, self.chats = site, site.store
        self.threads = (STORES | PRESETS)[kind](site.url).create()

    def add(self, id, chat=90, thread=90, *, tenant=None, owner="u1", thread_id=None):
        """A conversation whose halves have been idle for that many days. None leaves a half out."""
        if chat is not None:
            self.chats.add(id, ago(chat), tenant=tenant, owner=owner)
        if thread is not None:
            theirs = tenant if self.threads.has_tenant else None
            self.threads.add_many([Context(thread_id or id, ago(thread), tenant=theirs, owner=owner)])

    def policy(self, more="", *, chats=None, threads=None, window="30d", **windows):
        keys = {"part_of": self.chats.kind} | (threads or {})
        section = self.threads.section(**{key: value for key, value in keys.items() if value is not None})
        self.site.deployment.policy(self.site.text(window, more, layout=chats, **windows) + section)

    def restore(self, *scope, status=0):
        """First lifts the window, since what the next sweep would take again is not restored."""
        path = self.site.deployment.policy_path
        path.write_text(path.read_text().replace('keep_contexts = "30d"', 'keep_contexts = "forever"'))
        return self.site.json("restore", "--tenant", self.site.tenant, *scope, "--yes", status=status)

    def left(self):
        return self.chats.contexts(), self.threads.contexts()

    def dump(self):
        return self.chats.dump(), self.threads.dump()


@pytest.fixture
def pair(site):
    return Pair(site)
