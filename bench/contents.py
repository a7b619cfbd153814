"""What it costs to redact text instead of deleting it, and to delete files."""

import statistics
import tempfile
from pathlib import Path

from ebbtide_store.db.database import Database

from .backlogs import TEXT, copy_of, execute, scalar, seeds, times
from .one_sweep import sweep
from .sweeps import CONTEXTS, ROUNDS

_MESSAGES, _FILES_IN_A_CHAT = 12, 10
_LAYOUT = """
    kind = "custom"
    table = "chats"
    key = "id"
    time = "updated_at"
    redact = ["title"]
    [[layouts.chats.children]]
    table = "messages"
    key = "chat_id"
    time = "sent_at"
    redact = ["body"]
"""


def _fill(url, contexts, messages, **backlog):
    execute(
        url,
        seeds(contexts, **backlog),
        "CREATE TABLE chats AS SELECT id, md5(id) AS title, at AS updated_at FROM seed",
        f"CREATE TABLE messages AS SELECT id AS chat_id, i AS number, {TEXT} AS body, "
        f"left(id, 2) || '/' || id || i AS file, at AS sent_at {times(messages)}",
        "ALTER TABLE chats ADD PRIMARY KEY (id)",
        "ALTER TABLE messages ADD PRIMARY KEY (chat_id, number), ADD FOREIGN KEY (chat_id) REFERENCES chats",
        "VACUUM ANALYZE",
    )
    Database(url).close()


def redaction(postgres, report):
    """20,000 chats of 12 messages, half of them idle, deleted and redacted"""
    seconds = {"keep_contexts": [], "redact_after": []}
    with postgres.database() as original:
        _fill(original, CONTEXTS, _MESSAGES)
        for window in [*seconds] * ROUNDS:
            with copy_of(postgres, original) as url:
                seconds[window].append(sweep(url, "chats", options=_LAYOUT, window=window).seconds)
                rows, with_text = (
                    scalar(url, f"SELECT count({each}) FROM messages") for each in ("*", "body")
                )
            half = CONTEXTS * _MESSAGES // 2
            if (rows, with_text) != (2 * half if window == "redact_after" else half, half):
                raise RuntimeError(f"{window} left {rows} messages, {with_text} of them with text")
    deleting, redacting = (CONTEXTS / 2 / statistics.median(each) for each in seconds.values())
    report.note(f"contexts a second: {deleting:,.0f} deleted, {redacting:,.0f} redacted")
    report.at_least("rate of redacting / deleting", redacting / deleting, 0.5)


def files(postgres, report):
    """A sweep that deletes 25,000 files from a folder, and one that deletes 100,000"""
    measured = [_sweep_files(postgres, count) for count in (25_000, 100_000)]
    few, many = measured
    report.note(
        f"{few.peak_mib:.0f} and {many.peak_mib:.0f} MiB; {100_000 / many.seconds:,.0f} files a second"
    )
    report.at_most("peak memory with four times the files", many.peak_mib / few.peak_mib, 1.15)


def _sweep_files(postgres, count):
    with postgres.database() as url, tempfile.TemporaryDirectory() as name:
        _fill(url, count // _FILES_IN_A_CHAT, _FILES_IN_A_CHAT, expired_if="true")
        execute(url, "CREATE INDEX ON messages (file)")
        folder = Path(name)
        for path in scalar(url, "SELECT array_agg(file) FROM messages"):
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).touch()
        measured = sweep(
            url, "chats", options=f'{_LAYOUT}files = {{ column = "file", at = "{folder.as_uri()}" }}'
        )
        if left := sum(1 for _ in folder.glob("*/*")):
            raise RuntimeError(f"{left} of {count} files are still there")
    return measured
