"""Offers the keys of LangGraph's metadata as a thread's tenant and owner."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.schema import naming
from ebbtide_store.sweep.model import BoundUnit
from ebbtide_worker.wording import counted

from .lines import comment, offer, setting

_THREADS_SAMPLED = 1000
_MOST_OFFERED = 8
# The keys that LangGraph writes by itself, which say nothing about whose a thread is.
_ITS_OWN = (
    "source",
    "step",
    "run_id",
    "thread_id",
    "thread_ts",
    "checkpoint_id",
    "checkpoint_ns",
    "run_attempt",
)
_A_LOOKUP = {"table": "TABLE", "key": "thread_id", "tenant": "org_id", "owner": "user_id"}


@dataclass(frozen=True)
class _MetadataKey:
    """A key found in LangGraph's metadata. Its values are counted, and never kept."""

    name: str
    # Of the threads sampled, the part that has it.
    share: float
    distinct_values: int

    @property
    def spread(self) -> str:
        # Rounded down, so that 100% means every thread in the sample.
        return f"in {int(self.share * 100)}% of threads, {counted(self.distinct_values, 'value')}"


def whose_threads(database: Database, threads: BoundUnit, *, has_chats: bool) -> Iterator[str]:
    """The lines that say whose a thread is. With `has_chats`, its chat says so already."""
    offered = {key.name: key for key in _metadata_keys(database, threads)}
    guesses = {"tenant_from": naming.tenant_among(offered), "owner_from": naming.owner_among(offered)}
    chosen = {option: offered.pop(name) for option, name in guesses.items() if name}
    for option, key in chosen.items():
        yield from setting(option, f"metadata:{key.name}", f"guess: {key.spread}")
    if has_chats:
        return
    if not (chosen or offered):
        yield from comment(
            "No thread's metadata says whose it is, and LangGraph.js never copies that there. So every "
            "thread is in the tenant default, and none can be erased by its owner, until you name the "
            "table that knows:"
        )
        yield from offer("lookup", _A_LOOKUP)
        return
    if "tenant_from" not in chosen:
        yield from comment("Without tenant_from or a lookup, every thread is in the tenant default.")
    if "owner_from" not in chosen:
        yield from comment("Without owner_from or a lookup, no thread can be erased by its owner.")
    if others := [f"{key.name} ({key.spread})" for key in offered.values()][:_MOST_OFFERED]:
        yield from comment(f'Other keys that "metadata:KEY" can read: {", ".join(others)}.')


def _metadata_keys(database: Database, bound_unit: BoundUnit) -> list[_MetadataKey]:
    """The application's keys that hold a name or a number in a sample of threads, the commonest first."""
    table = bound_unit.unit.anchors[0].table
    every_thread = select(table.c.thread_id).distinct().subquery()
    threads = select(every_thread).order_by(func.random()).limit(_THREADS_SAMPLED).subquery()
    of_thread = select(table.c.metadata).where(table.c.thread_id == threads.c.thread_id).limit(1)
    sampled, present, values = 0, Counter[str](), defaultdict[str, set[int]](set)
    with database.read(SCAN_SECONDS) as connection:
        for document in connection.scalars(select(of_thread.scalar_subquery()).select_from(threads)):
            sampled += 1
            for key, value in _json_object(document).items():
                if key not in _ITS_OWN and type(value) in (str, int) and value != "":
                    present[key] += 1
                    values[key].add(hash(value))
    found = [_MetadataKey(key, count / sampled, len(values[key])) for key, count in present.items()]
    return sorted(found, key=lambda key: (-key.share, key.name))


def _json_object(document: Any) -> dict[str, Any]:
    try:
        value = json.loads(document) if isinstance(document, str | bytes) else document
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
