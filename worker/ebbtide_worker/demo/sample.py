"""A made-up support assistant with five customers, and a month of retention behind it.

The history is real: each day is played through ebbtide itself, on a clock that is set to that day.
"""

import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from ebbtide_store.times import system_clock
from ebbtide_worker.erasure import erasure
from ebbtide_worker.sweep.runner import Runner

# Someone to look up, who has neither a hold nor an erasure.
SOMEONE = "ana.silva@acme.example"

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE users (id TEXT PRIMARY KEY, org TEXT NOT NULL, email TEXT NOT NULL);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, user_id TEXT NOT NULL REFERENCES users, cents INTEGER);
CREATE TABLE preferences (org TEXT NOT NULL, user_id TEXT NOT NULL, name TEXT NOT NULL, value TEXT);
CREATE TABLE chats (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, user_id TEXT NOT NULL, title TEXT,
    pinned BOOLEAN NOT NULL, updated_at TEXT NOT NULL
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, chat_id TEXT NOT NULL REFERENCES chats,
    role TEXT NOT NULL, body TEXT NOT NULL, sent_at TEXT NOT NULL
);
CREATE INDEX chats_by_age ON chats (org, updated_at);
CREATE INDEX chats_by_user ON chats (user_id);
CREATE INDEX messages_by_chat ON messages (chat_id);
CREATE INDEX preferences_by_user ON preferences (user_id);
"""


class _Tenant(NamedTuple):
    name: str
    chats_a_day: int
    # The age of its oldest chat, in days.
    oldest: int


_TENANTS = (
    _Tenant("acme", 14, 61),
    _Tenant("globex", 8, 121),
    _Tenant("initech", 3, 211),
    _Tenant("northwind", 4, 121),
    _Tenant("eu bank", 1, 420),
)
_NAMES = [
    f"{first}.{last}"
    for last, first in product(
        ("silva", "okafor", "novak", "tanaka"), ("ana", "ben", "chloe", "dev", "elif", "farid")
    )
]
_TOPICS = {
    "Late delivery": ("Where is my order?", "It left our warehouse on Monday, and should arrive tomorrow."),
    "Refund": ("I was charged twice.", "I can see both charges, and have refunded the second."),
    "New address": ("Can you send it to my office?", "Yes. I have changed the delivery address."),
    "Signing in": ("My password stopped working.", "I have sent you a link with which to reset it."),
}
_DAYS_OF_HISTORY = 30
# By how many days ago: the tenant, the person, and why.
_HOLDS = {
    30: ("acme", "ben.okafor", "Dispute 2291, requested by counsel"),
    19: ("globex", "dev.novak", "Regulator's inquiry R-114"),
}
_ERASURES = {
    24: ("northwind", "elif.silva", "Ticket 4821: account closed"),
    16: ("acme", "chloe.tanaka", "Ticket 4907: request by e-mail"),
    9: ("globex", "dev.novak", "Ticket 5033: request by letter"),
    3: ("globex", "farid.okafor", "Ticket 5120: account closed"),
}


def create(folder: Path) -> str:
    """Writes the database and its policy file into the folder, and returns the database's URL."""
    path, now = folder / "demo.db", system_clock()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(_SCHEMA)
        for table, row in _rows(now):
            connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    policy_path, text = folder / "ebbtide.toml", files(__package__).joinpath("policy.toml").read_text()
    policy_path.write_text(text)
    url = f"sqlite:///{path}"
    _play_history(url, policy_file.load(policy_path).policy, now)
    # An edit that is large enough to wait for approval.
    policy_path.write_text(text.replace('"180d"', '"30d"'))
    return url


def _user_id(tenant: str, name: str) -> str:
    position = [each.name for each in _TENANTS].index(tenant)
    return f"u{position + 1}{_NAMES.index(name) + 100}"


def _rows(now: datetime) -> Iterator[tuple[str, tuple[Any, ...]]]:
    chance = random.Random(1)
    for tenant in _TENANTS:
        for name in _NAMES:
            user = _user_id(tenant.name, name)
            yield "users", (user, tenant.name, f"{name}@{tenant.name.replace(' ', '')}.example")
            yield "preferences", (tenant.name, user, "language", chance.choice(["en", "de", "pt"]))
            yield from [("invoices", (None, user, chance.randrange(900, 9000)))] * chance.randint(1, 3)
        for days in range(tenant.oldest):
            day = now - timedelta(days=days)
            count = tenant.chats_a_day * chance.uniform(0.6, 1.4) * (0.5 if day.weekday() > 4 else 1)
            for _ in range(round(count)):
                yield from _chat(chance, tenant.name, day - timedelta(minutes=chance.randrange(10, 1440)))


def _chat(chance: random.Random, tenant: str, ended: datetime) -> Iterator[tuple[str, tuple[Any, ...]]]:
    id, title = f"chat-{chance.getrandbits(32):08x}", chance.choice(list(_TOPICS))
    user = _user_id(tenant, chance.choice(_NAMES))
    yield "chats", (id, tenant, user, title, chance.random() < 0.02, ended.isoformat())
    turns = [*_TOPICS[title], "Thank you.", "You are welcome."][: chance.choice([2, 4])]
    for position, body in enumerate(turns):
        sent = ended - timedelta(minutes=len(turns) - 1 - position)
        yield "messages", (None, id, ("user", "assistant")[position % 2], body, sent.isoformat())


def _play_history(url: str, policy: Policy, now: datetime) -> None:
    today = now
    with closing(Database(url, clock=lambda: today)) as database:
        worker, staff = Runner(database, "worker"), Runner(database, "console:privacy-team")
        for days in range(_DAYS_OF_HISTORY, 0, -1):
            today = now - timedelta(days=days, hours=1)
            if days in _HOLDS:
                tenant, name, reason = _HOLDS[days]
                owner = _user_id(tenant, name)
                holds.add(database, tenant, owner=owner, reason=reason, actor=staff.actor)
            today += timedelta(minutes=20)
            worker.run("sweep", lambda: policy)
            if days in _ERASURES:
                today += timedelta(minutes=25)
                tenant, name, reason = _ERASURES[days]
                scope = erasure.Scope(tenant, _user_id(tenant, name))
                erasure.erase(staff, erasure.prepare(staff, policy), scope, reason)
