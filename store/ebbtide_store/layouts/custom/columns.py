"""Reads the columns that a `custom` section names: as times, and as the conditions of keep rules."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, TableClause, Text, case, func

from ebbtide_store.db.values import UNREADABLE, UNTIMED, Expr, as_text, is_number
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import variable

from .keys import Keep, Time, Value

_TICKS = {"s": [1], "ms": [10**3], "us": [10**6], "ns": [10**9], "any": [1, 10**3, 10**6, 10**9], None: []}
# How databases and programs spell the two truth values.
_SPELT = {
    True: ("true", "t", "1", "1.0", "yes", "y", "on"),
    False: ("false", "f", "0", "0.0", "no", "n", "off"),
}


class Times:
    """Dates the rows of one unit's tables."""

    def __init__(self, catalog: Catalog, zone: str | None, unit: str | None) -> None:
        self._catalog, self._zone, self._unit = catalog, zone, unit
        # Whether any column so far can hold a time with no offset, and has no zone.
        self.zone_unknown = False

    def of(self, table: TableClause, times: Sequence[Time], otherwise: Expr | None = None) -> Expr:
        """The newest that is not NULL. It is unreadable if one of them is, or if all are NULL.

        `otherwise` is the time where every column is optional and absent. With None, that is refused.
        """
        values = self._catalog.values
        present = [each for each in times if each.column in table.c or not each.optional]
        if not present and otherwise is not None:
            return otherwise
        self._catalog.require(table, [each.column for each in present or times])
        if len(present) == 1:
            return self._one(table, present[0])
        each = [case((table.c[t.column].is_(None), UNTIMED), else_=self._one(table, t)) for t in present]
        newest = func.coalesce(func.nullif(values.newest(*each), UNTIMED), UNREADABLE)
        return case((values.oldest(*each) < UNTIMED, UNREADABLE), else_=newest)

    def _one(self, table: TableClause, time: Time) -> Expr:
        catalog, name, unit = self._catalog, f"{table.name}.{time.column}", time.unit or self._unit
        declared, typed = catalog.declared_type(table, time.column), catalog.dialect.enforces_types
        # SQLite calls any type that it does not know numeric, `timestamptz` among them.
        number = is_number(declared) if typed else isinstance(declared, sa.Integer | sa.Float)
        if number and not unit:
            catalog.refuse(f'{name} is a number: say what it counts, with time_unit = "s" or "ms".')
        if typed and not (number or isinstance(declared, sa.DateTime | sa.String)):
            catalog.refuse(f"{name} is {declared}: `time` must be a timestamp, a number or text.")
        zone, value = time.timezone or self._zone, table.c[time.column]
        has_offset = typed and isinstance(declared, sa.DateTime) and declared.timezone
        self.zone_unknown |= not (zone or number or has_offset)
        if time.ignore_z and isinstance(value.type, sa.String):
            return catalog.values.time(func.rtrim(value, "Z", type_=Text), [zone], *_TICKS[unit])
        return catalog.values.time(value, [zone], *_TICKS[unit])


class Conditions:
    """Turns keep rules and `where` into SQL. Every value of the policy's is a variable."""

    def __init__(self, catalog: Catalog, root_key: Sequence[ColumnClause[Any]]) -> None:
        self._catalog, self._root_key, self._numbers = catalog, root_key, count()

    def where(self, table: TableClause, wanted: Mapping[str, Sequence[Value]]) -> Expr | None:
        self._catalog.require(table, wanted)
        for column, values in wanted.items():
            self._refuse_misfit(table, column, values)
        tests = [self._is(table.c[column], values) for column, values in wanted.items()]
        return sa.and_(*tests) if tests else None

    def keep(self, table: TableClause, bound_unit: Sequence[Keep]) -> dict[str, Expr]:
        """The conditions of these rules, by name."""
        found: dict[str, Expr] = {}
        for rule in bound_unit:
            if rule.column is None or rule.column in table.c or not rule.optional:
                matches = self._rule(table, rule)
                found[rule.label] = found[rule.label] | matches if rule.label in found else matches
        return found

    def text(self, value: str) -> Expr:
        return variable(f"value{next(self._numbers)}", Text(), value)

    def _rule(self, table: TableClause, rule: Keep) -> Expr:
        if rule.column is None:
            return sa.true()
        self._catalog.require(table, [rule.column])
        column, values = table.c[rule.column], self._catalog.values
        if rule.path:
            self._catalog.require_json(table, rule.column)
            # What cannot be read may have said to keep.
            return values.json_is_opaque(column) | self._test(values.json_value(column, *rule.path), rule)
        self._refuse_misfit(table, rule.column, rule.is_ or rule.is_not or ())
        is_json = isinstance(self._catalog.declared_type(table, rule.column), sa.JSON)
        return self._test(func.nullif(as_text(column), "null", type_=Text) if is_json else column, rule)

    def _test(self, value: Expr, rule: Keep) -> Expr:
        if rule.is_ and isinstance(rule.is_[0], bool):
            # A spelling that is neither true nor false may mean either.
            opposites = [each for each in (True, False) if each not in rule.is_]
            return ~self._is(value, opposites) if opposites else value.is_not(None)
        if rule.is_:
            # On SQLite, a column of text can hold the same word as a blob.
            typed = self._catalog.dialect.enforces_types
            return self._is(value if typed else sa.cast(value, Text), rule.is_)
        if rule.is_not:
            return self._is(value, rule.is_not).is_not(sa.true())
        if rule.contains:
            position = self._catalog.values.position
            return sa.or_(*(position(as_text(value), self.text(str(each))) > 0 for each in rule.contains))
        if rule.is_context:
            return self._is_a_context(value)
        return value.is_not(None) if rule.is_set else value.is_(None)

    def _is(self, value: Expr, wanted: Sequence[Value]) -> Expr:
        if isinstance(wanted[0], bool):
            return func.lower(as_text(value)).in_([word for each in wanted for word in _SPELT[bool(each)]])
        if isinstance(wanted[0], str):
            is_uuid = isinstance(value.type, sa.Uuid)
            texts = [self.text(str(each).lower() if is_uuid else str(each)) for each in wanted]
            return as_text(value).in_(texts)
        numbers = [variable(f"value{next(self._numbers)}", sa.BigInteger(), each) for each in wanted]
        return self._catalog.values.number(as_text(value)).in_(numbers)

    def _is_a_context(self, value: Expr) -> Expr:
        if len(self._root_key) > 1:
            self._catalog.refuse("`is_context` needs a `key` of one column.")
        key = self._root_key[0]
        assert isinstance(key.table, TableClause)
        others = key.table.alias("ebbtide_other")
        named = others.c[key.name] == self._catalog.convert(value, key).value
        return sa.exists().where(named).correlate_except(others)

    def _refuse_misfit(self, table: TableClause, column: str, values: Sequence[Value]) -> None:
        """A value that the column could never hold would match nothing, and so keep nothing."""
        declared, name = self._catalog.declared_type(table, column), f"{table.name}.{column}"
        typed = self._catalog.dialect.enforces_types
        for value in values:
            if (
                isinstance(declared, sa.Boolean)
                and not isinstance(value, bool)
                and (typed or value not in (0, 1))
            ):
                self._catalog.refuse(f"{name} is boolean: compare it with true or false, with no quotes.")
            if isinstance(declared, sa.Integer | sa.Float) and isinstance(value, str):
                self._catalog.refuse(f"{name} is a number: compare it with one, with no quotes.")
            if isinstance(declared, sa.Enum) and value not in declared.enums:
                self._catalog.refuse(f"{name} is never {value!r}: choose from {', '.join(declared.enums)}.")
