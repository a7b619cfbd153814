"""What the transaction that trims a thread knows of its piece, and how it learns whose the thread is."""

from dataclasses import replace
from typing import Any

from sqlalchemy import BindParameter, Select, Text, func

from ebbtide_store.times import UtcDateTime

from .history_reading import labels_only
from .model import rows_in, variable
from .outcomes import Piece
from .verdict import Totals, facts_of, folds

PIECE = {
    name: variable(f"piece_{name}", UtcDateTime() if name == "superseded" else Text())
    for name in Piece._fields
}

# The reasons of a trim's own guards. Neither is a failure, so each has the outcome that it stands for.
OUT_OF_TURN = "a newer piece of its history is still there"
FORKED = "the thread has been forked from this piece, or rolled back"
OUTCOME_OF = {OUT_OF_TURN: "locked", FORKED: "written_since"}

# A query of one row, and the variables that take its columns.
Reading = tuple[Select[Any], list[BindParameter[Any]]]


def of_whole_thread(deleted: Totals) -> tuple[Totals, list[Reading]]:
    """The totals by which to judge a unit, and what must be read for them. Only history needs anything.

    A piece may lack its thread's labels, so they are read from the checkpoints that stay.
    """
    bound_unit = deleted.bound_unit
    if bound_unit.unit.kind != "history":
        return deleted, []
    unit = labels_only(bound_unit).unit
    (part,) = unit.parts
    facts = {name: fact for name, fact in facts_of(unit, part).items() if name in unit.attributes}
    labels = {name: getattr(func, how)(facts[fact]) for name, (how, fact) in folds(unit, facts).items()}
    into = {name: variable(f"thread_{name}", Text()) for name in labels}
    rows = rows_in(part, bound_unit.key).where(part.table.c.checkpoint_id >= PIECE["labelled_from"])
    # A checkpoint was in use until it was superseded, so that is the time which a restore must go by.
    newest = bound_unit.dialect.values.greatest([deleted["newest"], PIECE["superseded"]])
    totals = replace(deleted, folded={**deleted.folded, **into, "newest": newest})
    return totals, [(rows.add_columns(*labels.values()), list(into.values()))] if labels else []
