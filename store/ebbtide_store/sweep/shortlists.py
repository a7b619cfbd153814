"""Finds the old units of many tenants in one pass, so that a night does not read a table once for each.

A shortlist only nominates. Each unit on it is judged when it is listed, and again when it is deleted.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, Select, func, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.times import cutoff

from .driver import Target
from .history_reading import whole_threads
from .model import BoundUnit, Key, Part
from .summaries import anchor_keys, roles_of
from .verdict import tenant_of

# A tenant with more old units than this lists them itself, which costs little beside deleting them.
LONGEST = 5_000
# How many keys one pass may return. It bounds the memory used.
MOST_KEYS = 50_000


def narrow(database: Database, targets: Iterable[Target], now: datetime) -> Iterator[Target]:
    """The targets that have anything old, with its keys unless there are too many.

    Neighbours with the same rules share a pass, which is made only when the first of them is asked for.
    """
    for bound_unit, alike in groupby(targets, lambda target: target.bound_unit):
        by_tenant = {target.tenant: target for target in alike}
        cutoffs = {tenant: cutoff(now, each.window) for tenant, each in by_tenant.items() if each.window}
        searched = whole_threads(bound_unit) if bound_unit.unit.kind == "history" else bound_unit
        for found in _shortlists(database, searched, cutoffs):
            narrowed = (replace(by_tenant[tenant], keys=keys) for tenant, keys in found.items())
            # The driver lets neighbours with the same windows share batches.
            yield from sorted(
                narrowed, key=lambda t: (t.keys is None, t.window, str(t.keep_deleted), t.tenant)
            )


def _shortlists(
    database: Database, bound_unit: BoundUnit, cutoffs: Mapping[str, datetime]
) -> Iterator[Mapping[str, list[Key] | None]]:
    """Yields each tenant's old keys, a few tenants at a time. None means that a tenant has too many."""
    if not cutoffs:
        return
    most = min(MOST_KEYS, LONGEST * len(cutoffs) + 1)
    windows = bound_unit.dialect.values.cutoffs(cutoffs)
    query = sa.union_all(*(_old_keys(bound_unit, part, windows) for part in bound_unit.unit.anchors)).limit(
        most
    )
    found, read = defaultdict[str, dict[Key, None]](dict), 0
    with database.read(SCAN_SECONDS) as connection:
        for tenant, *key in connection.execute(query):
            found[tenant][tuple(key)] = None
            read += 1
    too_many = dict.fromkeys(tenant for tenant, keys in found.items() if len(keys) > LONGEST)
    if read < most:
        yield {tenant: list(keys) for tenant, keys in found.items()} | too_many
        return
    # The pass was cut short, so no list is whole. Each further pass is for fewer tenants.
    del found
    rest = [tenant for tenant in cutoffs if tenant not in too_many]
    if len(cutoffs) == 1:
        too_many, rest = dict.fromkeys(cutoffs), []
    for some in [rest] if too_many else [rest[::2], rest[1::2]]:
        yield from _shortlists(database, bound_unit, {tenant: cutoffs[tenant] for tenant in some})
    yield too_many


def _old_keys(bound_unit: BoundUnit, part: Part, windows: CTE) -> Select[Any]:
    """The tenant and key of the units that have a row in this anchor from before their tenant's cutoff."""
    assert part.time is not None
    roles, rows, time = roles_of(bound_unit, part), anchor_keys(part), part.time
    if part.one_time is not None:
        # One row for each unit, since one that is still in use has old rows too.
        roles |= {role: func.max(value) for role, value in part.attributes.items()}
        rows, time = rows.group_by(*part.key), part.one_time
    dated = rows.add_columns(tenant_of(bound_unit, roles).label("tenant"), time.label("written")).subquery()
    key = map(bound_unit.dialect.values.key_out, list(dated.c)[: len(part.key)])
    old = (dated.c.tenant == windows.c.tenant) & (dated.c.written < windows.c.cutoff)
    query = select(windows.c.tenant, *key).join_from(dated, windows, old)
    return query if part.single or part.one_time is not None else query.distinct()
