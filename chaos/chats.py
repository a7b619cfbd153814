"""An application's own chats, each joined to a LangGraph thread, with guests, uploads and redaction.

Nobody writes to these chats. What must become of each follows from its kind alone.
"""

import itertools
from datetime import UTC, datetime

from tests.support.data import DAY, sql
from tests.support.stores.base import SECRET
from tests.support.stores.langgraph import LangGraph

TENANTS = WITH_TRASH, _ = "shop", "cafe"
HELD_GUEST = "witness"
# The age in days of the chat and of its thread, and the guest who wrote in it.
_KINDS = {
    "expired": (40, 40, "guest"),
    "idle": (15, 15, "guest"),
    "recent": (1, 1, "guest"),
    "thread in use": (40, 1, "guest"),
    "guest held": (40, 40, HELD_GUEST),
}
_KEPT_WHOLE = "recent", "thread in use", "guest held"
_TABLES = (
    "CREATE TABLE chats (id text PRIMARY KEY, org text, user_id text, updated_at timestamptz)",
    """CREATE TABLE lines (chat_id text REFERENCES chats, author text, body text, cost int, at timestamptz,
        PRIMARY KEY (chat_id, author))""",
    "CREATE TABLE uploads (chat_id text REFERENCES chats, path text)",
    *(f"CREATE INDEX ON {index}" for index in ("chats (user_id)", "lines (chat_id)", "lines (author)")),
    *(f"CREATE INDEX ON {index}" for index in ("uploads (chat_id)", "uploads (path)")),
)
_POLICY = """[tenants.shop]
redact_after = "10d"
keep_deleted = "10s"
[tenants.cafe]
redact_after = "10d"
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "updated_at"
tenant = "org"
owner = "user_id"
when_shared = "leave"
files_at = "file://{}"
children = [
    {{ table = "lines", key = "chat_id", time = "at", author = "author", redact = ["body"] }},
    {{ table = "uploads", key = "chat_id", redact = "rows", files = {{ column = "path" }} }},
]
"""
# For each chat that is left: its lines, those with text, their cost, its uploads and its checkpoints.
_LEFT = """
    SELECT id, lines.*, (SELECT count(*) FROM uploads WHERE chat_id = id),
           (SELECT count(*) FROM checkpoints WHERE thread_id = id)
    FROM chats, LATERAL (SELECT count(*), count(body), sum(cost) FROM lines WHERE chat_id = id) AS lines
"""
_WHOLE, _REDACTED, _WITHOUT_GUEST = (2, 2, 7, 2, 1), (2, 0, 7, 0, 0), (1, 1, 3, 2, 1)
# One snapshot, in which an upload's row is either live or in the trash. A chat that was redacted before it
# was swept has an entry with no such row.
_NEEDED_FILES = """
    SELECT chat_id, path FROM uploads
    UNION SELECT context, context || '.txt'
    FROM ebbtide_trash JOIN ebbtide_trash_pieces USING (batch, position)
    WHERE layout = 'chats' AND context || '.txt' = ANY (cells)
"""


class Chats:
    def __init__(self, url, folder):
        self._url, self._threads, self.files = url, LangGraph(url), folder
        self._threads.run(*_TABLES)
        folder.mkdir()
        self.policy = _POLICY.format(folder)
        self._numbers = itertools.count()
        # The kind of each chat that was acknowledged.
        self.kinds = {}
        # The chats whose guest may have been erased, and those whose guest must have been.
        self.guest_erasable, self.guest_erased = set(), set()
        # A restored backup brings back chats whose files have rightly gone.
        self._brought_back, self._missing_files = set(), set()

    @property
    def steps(self):
        return (self.feed, 1), (self.look_for_missing_files, 0.5)

    def feed(self, random):
        [(waiting,)] = sql(self._url, "SELECT count(*) FROM chats WHERE id LIKE 'expired%'")
        if waiting < 40:
            tenant, kinds = random.choice(TENANTS), random.choices([*_KINDS], [12, 6, 1, 1, 1], k=6)
            self.add(tenant, kinds)

    def add(self, tenant, kinds, guest=None):
        """Stores one chat of each kind. Each has a file of its own, and one that they all share."""
        now, rows, added = datetime.now(UTC), [], {}
        shared = f"shared-{next(self._numbers)}.txt"
        for kind in kinds:
            id, (age, thread_age, its_guest) = f"{kind}-{next(self._numbers)}", _KINDS[kind]
            at, added[id] = now - age * DAY, kind
            rows.append(("chats", {"id": id, "org": tenant, "user_id": "host", "updated_at": at}))
            for author, cost in ("host", 3), (guest or its_guest, 4):
                rows.append(
                    ("lines", {"chat_id": id, "author": author, "body": SECRET, "cost": cost, "at": at})
                )
            for path in f"{id}.txt", shared:
                (self.files / path).write_text(SECRET)
                rows.append(("uploads", {"chat_id": id, "path": path}))
            rows.append(self._threads.checkpoint(id, now - thread_age * DAY))
        self._threads.insert(*rows)
        self.kinds |= added
        return list(added)

    def look_for_missing_files(self, _):
        gone = {
            (chat, path) for chat, path in sql(self._url, _NEEDED_FILES) if not (self.files / path).exists()
        }
        # A file may have gone just after the query, and rightly.
        still_needed = gone.intersection(sql(self._url, _NEEDED_FILES)) if gone else ()
        self._missing_files |= {path for chat, path in still_needed if chat not in self._brought_back}

    def note_restored_backup(self):
        self._brought_back |= {id for id, kind in self.kinds.items() if kind not in _KEPT_WHOLE}

    def unfinished(self):
        """What the workers have yet to do, once the faults are over."""
        left, kinds = self._left(), self.kinds.copy()
        named = {path for (path,) in sql(self._url, "SELECT path FROM uploads")}
        stored = {path.name for path in self.files.iterdir()}
        return {
            "expired chats still there": {id for id in left if kinds.get(id) == "expired"},
            "idle chats not redacted": {id for id in left if kinds.get(id) == "idle" and left[id] == _WHOLE},
            "erased guests still there": {id for id in self.guest_erased if left.get(id) == _WHOLE},
            "files that nothing names": (stored & {f"{id}.txt" for id in kinds}) - named,
        }

    def broken(self):
        self.look_for_missing_files(None)
        left, allowed = self._left(), {"expired": {None, _WHOLE, _REDACTED}, "idle": {_WHOLE, _REDACTED}}
        strays = "SELECT thread_id FROM checkpoints WHERE thread_id !~ '/' EXCEPT SELECT id FROM chats"
        return {
            "chats that are torn, or lost what had to stay": {
                f"{id}: {left.get(id)}"
                for id, kind in self.kinds.items()
                if left.get(id) not in allowed.get(kind, {_WHOLE})
                and not (id in self.guest_erasable and left.get(id) == _WITHOUT_GUEST)
            },
            "threads that outlived their chat": {id for (id,) in sql(self._url, strays)},
            "files missing for a live or restorable chat": self._missing_files,
        }

    def figures(self):
        left = self._left()
        return {
            "joined chats deleted": len(self.kinds.keys() - left.keys()),
            "joined chats redacted": sum(state == _REDACTED for state in left.values()),
            "files deleted": sum(not (self.files / f"{id}.txt").exists() for id in self.kinds),
        }

    def _left(self):
        return {id: tuple(state) for id, *state in sql(self._url, _LEFT)}
