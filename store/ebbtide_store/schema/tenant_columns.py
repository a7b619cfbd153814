"""Tenant columns that ignore letter case, such as `citext` or SQLite's NOCASE.

ebbtide schedules and counts each spelling of a tenant by itself. Grouping by such a column would show one
spelling, and the rows that have another would be in no plan and never be swept.
"""

from dataclasses import replace

from sqlalchemy import ColumnClause

from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.sweep.model import Part, Unit
from ebbtide_store.sweep.rewriting import map_parts

from .catalog import Catalog


def read_exactly(catalog: Catalog, unit: Unit) -> Unit:
    """The unit, with its tenant read as exact text if the column would not tell two spellings apart."""
    labels = {part: label for part in unit.parts if (label := _label(unit, part)) is not None}
    columns = [label for label in labels.values() if isinstance(label, ColumnClause)]
    if unit.tenant_separator or all(map(catalog.compares_exactly, columns)):
        return unit

    def with_exact_tenant(part: Part) -> Part:
        exact = {"tenant": catalog.values.exact(as_text(labels[part]))} if part in labels else {}
        return replace(part, attributes={**part.attributes, **exact})

    return replace(map_parts(unit, with_exact_tenant), tenant_role="tenant")


def _label(unit: Unit, part: Part) -> Expr | None:
    in_key = dict(zip(unit.key, part.key, strict=True)) if part.anchor else {}
    return (in_key | dict(part.attributes)).get(unit.tenant_role)
