"""Derives, from a layout's unit of whole contexts, the unit that `redact_after` applies to.

It has the same parts, so the same rows date it, keep it and say whose it is. They differ in their fate:
a part with `reset` stays, and has those columns blanked, if any; the rows of the others are deleted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Text

from ebbtide_store.db.conditions import either
from ebbtide_store.db.copies import Column, Definition
from ebbtide_store.db.derived import columns_read_by
from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep import last_writes
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import JOINED, Blank, Part, Unit, rows_in, rows_of, unit_key, variable
from ebbtide_store.sweep.rewriting import map_parts

from .custom.keys import ROWS, Redacted
from .custom.layout import Custom
from .options import LayoutOptions

_Setting = Sequence[Redacted] | Literal["rows"]


def is_declared(options: LayoutOptions) -> bool:
    return isinstance(options, Custom) and bool(options.redact or any(c.redact for c in options.children))


def with_last_writes(catalog: Catalog, options: LayoutOptions, contexts: Unit) -> Unit:
    """The unit of contexts, dated also by the rows that redaction has deleted, if it can have deleted any."""
    if not isinstance(options, Custom) or contexts.kind != "context":
        return contexts
    dated = (part for part in contexts.parts if part.time is not None and part.time is not UNTIMED)
    loses_dated_rows = is_declared(options) and any(_setting(options, part) == ROWS for part in dated)
    # Rows that a redaction deleted under an earlier policy still date the context.
    if not (loses_dated_rows or any(catalog.ask(last_writes.any_recorded(contexts)))):
        return contexts
    anchors = contexts.anchors

    def dated_by_record(part: Part) -> Part:
        if part not in anchors or part.time is None:
            return part
        return replace(
            part, time=catalog.values.greatest([part.time, last_writes.recorded(contexts, part.key)])
        )

    return replace(map_parts(contexts, dated_by_record), has_recorded_last_write=True)


def units_of(catalog: Catalog, options: LayoutOptions, units: Sequence[Unit], *, indexed: bool) -> list[Unit]:
    """The unit of redaction, if the layout says what to redact."""
    contexts = (unit for unit in units if unit.kind == "context" and is_declared(options))
    return [_redacting(catalog, options, unit, indexed) for unit in contexts]


def _redacting(catalog: Catalog, options: LayoutOptions, contexts: Unit, indexed: bool) -> Unit:
    """Refuses a `redact` that would change what the layout reads, or that the columns cannot take."""
    assert isinstance(options, Custom)
    settings = {part.table: _setting(options, part) for part in contexts.parts}
    for part in (each for each in contexts.parts if settings[each.table] == ROWS):
        _refuse_deleting(catalog, part, settings)
    columns = {table: its for table, its in settings.items() if not isinstance(its, str)}
    blanks = _Blanks(catalog, contexts, [table for table, its in columns.items() if its])
    fates = {table: blanks.of(table, its) for table, its in columns.items()}

    def redacting(part: Part) -> Part:
        if part.table not in fates:
            # A `via` row goes or stays with those that point at it, and they have text already.
            return replace(part, has_text=None if part.via else sa.true(), announce={}, shared_by=None)
        its = fates[part.table]
        return replace(
            part,
            reset={name: sa.null() if blank.value is None else blank.value for name, blank in its.items()},
            blanks=its,
            has_text=sa.or_(*(blank.has_text for blank in its.values())) if its else None,
            counts={},
            announce={},
            shared_by=None,
            files=None,
        )

    unit = map_parts(contexts, redacting)
    deleted = [part for part in unit.parts if part.reset is None]
    for via in filter(None, (part.via for part in deleted)):
        # A row that stays keeps what it points at, although it is the same conversation's.
        via.referrers[:] = [
            replace(r, parts=tuple(p for p in r.parts if p.reset is None)) for r in via.referrers
        ]
    anchors = unit.anchors
    nominated = {anchor: _leads_to_text(unit, anchor, indexed) for anchor in anchors}
    unit = map_parts(unit, lambda part: replace(part, nominates=nominated[part]) if part in anchors else part)
    return replace(
        unit,
        kind="redaction",
        open_to_inserts=tuple(part for part in unit.open_to_inserts if part.reset is None),
        circular=len(deleted) > 1 and any(part.via or part.joined_from for part in deleted) and unit.circular,
    )


def _setting(section: Custom, part: Part) -> _Setting:
    """What the policy says of a part's table. Rows that hang from deleted rows are deleted too."""
    if part.joined_from or (part.parent and _setting(section, part.parent) == ROWS):
        return "rows"
    if (name := part.table.name) == section.table:
        return section.redact
    named = (child for child in section.children if child.table == name)
    by_suffix = (
        child for child in section.children if child.every_suffix and name.startswith(f"{child.table}_")
    )
    return next((child.redact for child in (*named, *by_suffix)), ())


def _refuse_deleting(catalog: Catalog, part: Part, settings: Mapping[sa.TableClause, _Setting]) -> None:
    name = part.table.name
    if part.via and part.parent and settings[part.parent.table] != ROWS:
        catalog.refuse(
            f'redact = "rows" would leave {part.parent.table.name!r} pointing at deleted rows of {name!r}. '
            "Put it on that table instead."
        )
    if part.announce and not part.files:
        catalog.refuse(
            f'redact = "rows" would delete rows of {name!r} that no event could then `announce`. '
            "List its columns in `redact` instead."
        )
    if roles := sorted(part.attributes.keys() - JOINED.values()):
        catalog.refuse(
            f"redaction deletes the rows of {name!r}, and only those name a conversation's {roles[0]}. "
            f"Give this layout its own `{roles[0]}`."
        )


def _leads_to_text(unit: Unit, anchor: Part, indexed: bool) -> Expr | None:
    """Whether a row of the anchor belongs to a context with text. Each night then lists no others."""
    if len(unit.anchors) > 1 or any(part.table is anchor.table and part is not anchor for part in unit.parts):
        return None
    found = [] if anchor.has_text is None else [anchor.has_text]
    for part in unit.parts:
        if part is anchor or part.has_text is None:
            continue
        if indexed and not (part.via_root or part.joined_from):
            # A scalar subquery is sure to be one look-up for each context, and not a scan for each page.
            first = rows_in(part, anchor.key).where(part.has_text).add_columns(sa.true()).limit(1)
            found.append(first.correlate(anchor.table).scalar_subquery().is_not(None))
        else:
            keys = rows_of(part, part.has_text).add_columns(*unit_key(part)).correlate(None)
            found.append(sa.tuple_(*anchor.key).in_(keys))
    return either(*found)


class _Blanks:
    """Chooses the value that each redacted column gets."""

    def __init__(self, catalog: Catalog, contexts: Unit, tables: Sequence[sa.TableClause]) -> None:
        connection, dialect, names = catalog.connection, catalog.dialect, list(map(name_of, tables))
        self._catalog, self._count = catalog, 0
        self._definitions = dialect.copies.define(connection, names)
        self._read = {
            column for part in contexts.parts for each in _reads(part) for column in columns_read_by(each)
        }
        for key in dialect.keys.referring_to(connection, dialect.keys.roots(connection, names).values()):
            self._read |= {(key.parent_root[1], column) for column in key.referred}

    def of(self, table: sa.TableClause, setting: Sequence[Redacted]) -> dict[str, Blank]:
        present = [each for each in setting if each.column in table.c or not each.optional]
        self._catalog.require(table, [each.column for each in present])
        return {each.column: self._blank(table, self._definitions[name_of(table)], each) for each in present}

    def _blank(self, table: sa.TableClause, definition: Definition, redacted: Redacted) -> Blank:
        column, stored = definition.column(redacted.column), table.c[redacted.column]
        assert column
        if (
            column.generated
            or column.name in definition.primary_key
            or (table.name, column.name) in self._read
        ):
            why = "is generated" if column.generated else "is a key, or the layout reads it"
            self._catalog.refuse(f"{table.name}.{column.name} {why}, so it cannot be in `redact`.")
        if (text := self._text(table, column, redacted.to)) is None:
            return Blank(None, None, stored.is_not(None))
        self._count += 1
        blanks = self._catalog.dialect.blanks
        value = blanks.value(column, variable(f"blank{self._count}", Text(), text))
        kept_null = sa.case((stored.is_not(None), value)) if column.nullable else value
        return Blank(text, kept_null, blanks.differs(stored, value))

    def _text(self, table: sa.TableClause, column: Column, wanted: str | None) -> str | None:
        catalog, name = self._catalog, f"{table.name}.{column.name}"
        if wanted is not None and not catalog.dialect.blanks.fits(catalog.connection, column, wanted):
            catalog.refuse(
                f"{name} is {column.type}, which cannot hold {wanted!r}: change its `to` in `redact`."
            )
        if wanted is not None or column.nullable:
            return wanted
        if (empty := catalog.dialect.blanks.empty_value(catalog.connection, column)) is None:
            catalog.refuse(
                f"{name} is {column.type} NOT NULL, which has no empty value. "
                f'Give one in `redact`: {{ column = "{column.name}", to = "VALUE" }}.'
            )
        return empty


def _reads(part: Part) -> Iterator[Expr]:
    """The expressions that a redaction must not blank: a row's context, owner, verdict and dependants."""
    path = part.files.column if part.files else None
    optional = (part.where, part.on, part.time, part.state, part.shared_by, path)
    yield from (each for each in optional if each is not None)
    yield from (*part.key, *part.keep.values(), *part.attributes.values(), *part.announce.values())
    yield from (author.column for author in part.authors)
    yield from (column for above in part.ancestors for column in above.id)
