"""Problems that keep some contexts, and stop nothing else.

While the policy leaves such a question open, a keep rule protects the contexts that it concerns, and a sweep
exits 1. Other contexts, erasures, exports and holds go on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import sqlalchemy as sa

from ebbtide_store.db.database import Database
from ebbtide_store.db.values import Expr
from ebbtide_store.findings import Finding
from ebbtide_store.sweep.model import BoundUnit, Kind, Part
from ebbtide_store.sweep.rewriting import with_keep_rule

from .binding import Layout
from .custom.dating import DATED_BY_CREATION
from .part_of.link import Link
from .part_of.unlinked import overlaps

_REUSE_SECONDS = 10


def stops_its_layout(finding: Finding) -> bool:
    return finding.stops_deleting and finding.code != DATED_BY_CREATION


def keep_what_is_in_doubt(
    database: Database, layouts: Sequence[Layout]
) -> tuple[list[Layout], list[Finding]]:
    """The layouts with those keep rules, and the questions.

    Finding them samples the tables, so the answer for the same `Layout`s is reused for a few seconds.
    """
    return _questions(database, tuple(layouts), int(database.now().timestamp() // _REUSE_SECONDS))


@lru_cache(maxsize=4)
def _questions(
    database: Database, layouts: tuple[Layout, ...], _period: int
) -> tuple[list[Layout], list[Finding]]:
    by_name, questions = {layout.name: layout for layout in layouts}, []
    for layout in layouts:
        if asked := [each for each in layout.findings if each.code == DATED_BY_CREATION]:
            rest = replace(layout, findings=tuple(each for each in layout.findings if each not in asked))
            by_name[layout.name] = _keeping(rest, "dated by creation, with no age_from", lambda _: sa.true())
            questions += asked
    for overlap in overlaps(database, {layout.name: layout.options for layout in layouts}):
        if overlap.is_plain:
            link, names = overlap.link, (overlap.link.chats.layout, overlap.link.threads.layout)
            for name, other in (names, names[::-1]):
                rule = f"also in [layouts.{other}], with no part_of"
                by_name[name] = _keeping(by_name[name], rule, partial(_has_twin, link, name))
            questions.append(overlap.finding)
    return list(by_name.values()), questions


def _has_twin(link: Link, layout: str, row: Part) -> Expr:
    if layout == link.chats.layout:
        return link.has_thread(link.of_chat(row), link.threads.unit.anchors)
    return link.has_chat(link.of_thread(link.threads.unit, row))


def _keeping(layout: Layout, rule: str, applies: Callable[[Part], Expr]) -> Layout:
    kept: dict[Kind, BoundUnit] = {
        kind: replace(bound_unit, unit=with_keep_rule(bound_unit.unit, rule, applies))
        for kind, bound_unit in layout.units.items()
        if kind in ("context", "redaction")
    }
    return replace(layout, units={**layout.units, **kept})
