"""Sets what is in the database against what it acknowledged. Plain SQL, and none of the engine's."""

import re
from collections import Counter, defaultdict

from ebbtide_store import Swept
from tests.support.data import sql

from .traffic import TOKEN


class Verdict:
    """Of one layout. `broken` gives, for each promise, the contexts or writes that break it."""

    def __init__(self, traffic, events=None):
        """`events` are the requests that the receiver has had. With none, they are not checked."""
        store = traffic.store
        originals, written = _rows(traffic)
        whole = {id for id, rows in originals.items() if rows == sum(1 for _ in store.rows(traffic.sent[id]))}
        audit, restored = _audit(store)
        query = "SELECT context FROM ebbtide_trash WHERE layout = :kind"
        in_trash = {id for (id,) in sql(store.url, query, {"kind": store.kind})}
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
            "expired, and still there": originals.keys()
            - traffic.protected.keys()
            - held
            - touched
            - traffic.erasable,
            "erased, and still there": traffic.erased & (originals.keys() | in_trash),
            "both in its tables and in the trash": in_trash & originals.keys(),
            "without exactly one true audit row": {id for id in gone if audit.get(id) != [store.size]}
            | (audit.keys() - gone),
            "charged an attempt or quarantined": {id for (id,) in failed},
        }
        if events is not None:
            self.broken |= _about_events(traffic, events, final=gone - in_trash, held=held)
        self.figures = {
            "contexts": len(gone) + len(originals),
            "contexts deleted": len(gone),
            "  by an erasure": len(gone & traffic.erasable),
            "contexts restored": restored,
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
    """The counts of each context's deletions that no restore has undone, and how many restores there were."""
    rows, restored = defaultdict(list), 0
    query = """SELECT action, context, contexts, tasks, messages, digests, state_keys FROM ebbtide_audit
        WHERE action IN ('sweep', 'erase', 'restore') AND layout = :kind ORDER BY action = 'restore'"""
    for action, id, *counts in sql(store.url, query, {"kind": store.kind}):
        if action != "restore":
            rows[id].append(Swept(*counts))
            continue
        restored += 1
        # A restore with no deletion before it leaves a row that matches none.
        rows[id] = rows[id][:-1] if rows[id] else [None]
    return {id: counts for id, counts in rows.items() if counts}, restored


def _about_events(traffic, events, *, final, held):
    ids = defaultdict(set)
    for _, id, event in events:
        if event["data"]["layout"] == traffic.store.kind:
            ids[event["data"]["context"]].add(id)
    # An event cannot be taken back when a backup returns its context. One of a held context waits.
    told = ids.keys() - traffic.brought_back
    return {
        "gone for good, with no event": final - ids.keys() - held,
        "not gone for good, with an event": told - final,
        "with events of several ids": {context for context in told if len(ids[context]) > 1},
    }


def about_the_trash(url, tenants):
    """Each entry that was ever made has been restored, has been destroyed, or is there with its rows."""
    ledger = """SELECT tenant FROM ebbtide_audit a WHERE tenant = ANY(:tenants) GROUP BY tenant
        HAVING count(*) FILTER (WHERE action = 'sweep') <> count(*) FILTER (WHERE action = 'restore')
            + coalesce(sum(CAST(split_part(reason, ' ', 1) AS int)) FILTER (WHERE action = 'empty_trash'), 0)
            + (SELECT count(*) FROM ebbtide_trash WHERE tenant = a.tenant)"""
    unmatched = """SELECT batch, position FROM ebbtide_trash t FULL JOIN ebbtide_trash_pieces p
        USING (batch, position) WHERE t.batch IS NULL OR p.batch IS NULL"""
    # The copy for a resumed run lasts an hour.
    unheld = """SELECT context FROM ebbtide_trash WHERE resume_only IS NOT true
        EXCEPT SELECT context FROM ebbtide_holds"""
    return {
        "tenants whose trash does not add up": set(sql(url, ledger, {"tenants": tenants})),
        "entries without rows, or rows without one": set(sql(url, unmatched)),
        "entries never destroyed": set(sql(url, unheld)),
    }
