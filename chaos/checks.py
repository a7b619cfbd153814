"""Sets what is in the database against what it acknowledged. Plain SQL, and none of the engine's."""

import re
from collections import Counter, defaultdict

from ebbtide_store import Swept
from tests.support.data import sql

from .traffic import TOKEN


class Verdict:
    """Of one layout. `broken` gives, for each promise, the contexts or writes that break it."""

    def __init__(self, traffic):
        store = traffic.store
        originals, written = _rows(traffic)
        whole = {id for id, rows in originals.items() if rows == sum(1 for _ in store.rows(traffic.sent[id]))}
        audit = _audit(store)
        # Of a batch that was never acknowledged, only the database can say whether it was stored.
        gone = (traffic.stored | audit.keys()) - originals.keys()
        held = {id for (id,) in sql(store.url, "SELECT context FROM ebbtide_holds")}
        touched = set(written.values())
        failed = sql(
            store.url, "SELECT context FROM ebbtide_failures WHERE layout = :kind", {"kind": store.kind}
        )
        self.broken = {
            "torn contexts": originals.keys() - whole,
            "lost writes": traffic.writes.keys() - written.keys(),
            "unexpired or held, and gone": gone & traffic.protected.keys(),
            "expired, and still there": originals.keys() - traffic.protected.keys() - held - touched,
            "without exactly one true audit row": {id for id in gone if audit.get(id) != [store.size]}
            | (audit.keys() - gone),
            "charged an attempt or quarantined": {id for (id,) in failed},
        }
        self.figures = {
            "contexts": len(gone) + len(originals),
            "contexts deleted": len(gone),
            "contexts that had to stay": len(traffic.protected.keys() & originals.keys()),
            "acknowledged writes": len(traffic.writes),
            "  that saved their context": sum(id in originals for id in traffic.writes.values()),
            "  that came after its sweep": sum(id in gone for id in traffic.writes.values()),
        }


def _rows(traffic):
    """How many of its first rows each context still has, and the context that each live write is in."""
    store, originals, written = traffic.store, Counter(), {}
    by_name = {name: c.id for c in traffic.sent.values() for name in (c.id, c.task)}
    for table, links in store.links.items():
        # A write after a sweep starts the context afresh, with a new row in the parent table.
        older = "WHERE created_at < now() - interval '1 day'" if table == store.parent else ""
        # The id of a new task does not say which context it is in.
        link = "context_id" if table.endswith("tasks") else links.split()[-1]
        for name, row in sql(store.url, f"SELECT {link}, CAST(t AS text) FROM {table} t {older}"):
            if token := re.search(rf"{TOKEN}\d+", row):
                written[token[0]] = by_name[name]
            else:
                originals[by_name[name]] += 1
    return originals, written


def _audit(store):
    rows = defaultdict(list)
    query = "SELECT context, contexts, tasks, messages, digests, state_keys FROM ebbtide_audit"
    for id, *counts in sql(
        store.url, f"{query} WHERE action = 'sweep' AND layout = :kind", {"kind": store.kind}
    ):
        rows[id].append(Swept(*counts))
    return dict(rows)
