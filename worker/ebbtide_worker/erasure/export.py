"""The rows of a person, a context or a tenant, for an access request. It finds them as an erasure would."""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ebbtide_store import audit
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.sweep.listing import key_values
from ebbtide_store.sweep.model import rows_in
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash.contents import Contents
from ebbtide_worker.wording import printable

from . import covering, in_trash, readable, receipts, variants
from .follow_up import FollowUp
from .in_trash import Concerned, TrashSearch
from .listing import Listed
from .proof import proof as proving
from .proof.layout_tables import holds_data, name_of
from .proof.proof import Proof, Search
from .readable import Line
from .reports import ExportSummary
from .scope import Scope

_ROWS_AT_ONCE = 200


class Export:
    """Read `json_lines` or `readable` to its end, and then `summary`. Other people's rows are left out."""

    def __init__(self, bound: BoundPolicy, scope: Scope) -> None:
        self._bound, self._database, self._scope = bound, bound.database, scope
        self._units, known = covering.for_reading(bound, scope)
        self._trash_search = TrashSearch(bound, scope, known)
        self._proof, self._written, self._warnings = Proof(bound, scope), Counter[str](), list[str]()
        self._is_over = False

    def json_lines(self) -> Iterator[str]:
        for line in self._counted():
            row = {name: _for_json(value) for name, value in line.row.items()}
            where = {name: getattr(line, name) for name in ("layout", "table", "context", "in_trash")}
            yield json.dumps(where | {"row": row}) + "\n"

    def readable(self) -> Iterator[str]:
        """Yields each conversation as who said what and when. Only one is in memory at a time."""
        yield f"Export of {printable(str(self._scope))}\n"
        for _, lines in groupby(self._counted(), lambda line: (line.layout, line.unit, line.in_trash)):
            yield readable.conversation(list(lines))

    def summary(self) -> ExportSummary:
        proof = self._proof
        return ExportSummary(
            **vars(self._scope),
            **proof.fields("left_in_place", "choices", "not_searched"),
            complete=self._is_over and proof.is_clean,
            rows=self._written,
            left_out=proof.kept,
            warnings=self._warnings,
        )

    def record(self, actor: str) -> None:
        """Writes to the audit that this export is being handed out. Do it before the first line is sent."""
        with self._database.write() as connection:
            audit.record(connection, self._database.now(), "export", actor, **self._scope.names)

    def _counted(self) -> Iterator[Line]:
        for line in self._lines():
            self._written[line.table] += 1
            yield line

    def _lines(self) -> Iterator[Line]:
        bound, scope, proof = self._bound, self._scope, self._proof
        passes = proving.begin(bound, [scope])
        search = Search(
            passes, scope, FollowUp(bound, scope, self._database.now(), exporting=True), self._units
        )
        for _, present in search.present():
            whole = {(each.layout, each.candidate.key) for each in present.left_for_others}
            parts = [each for each in present.theirs if (each.layout, each.candidate.key) not in whole]
            for each in (*present.left_for_others, *parts):
                if each.candidate.verdict == "shared" and (each.layout, each.candidate.key) not in whole:
                    proof.note_units([each])
                else:
                    yield from self._live(each)
        rows, _ = search.unexplained(remnants := search.remnants())
        for each in remnants:
            yield from self._live(each)
        # The trash comes last, so that a unit that is being swept is seen in one place or the other.
        for page in in_trash.concerning(bound, self._trash_search, refile=False):
            for entry in page:
                yield from self._swept(entry)
        search.conclude(proof, rows, self._units)
        self._warnings = receipts.warnings(passes, proof, found_any=bool(self._written))
        self._is_over = True

    def _live(self, listed: Listed) -> Iterator[Line]:
        """The unit's rows from one snapshot, a few at a time."""
        scope, bound_unit, unit = self._scope, listed.bound_unit, listed.candidate
        as_read, streamed = self._database.dialect.searching.readable, {"yield_per": _ROWS_AT_ONCE}
        with self._database.read(SCAN_SECONDS) as connection:
            parts = bound_unit.unit.parts
            if scope.owner and (bound_unit.unit.has_authors or not scope.context):
                parts = variants.without_others(connection, bound_unit, person=scope.owner).parts
            for part in filter(holds_data, reversed(parts)):
                query = rows_in(part, bound_unit.key).add_columns(
                    *(as_read(c).label(None) for c in part.table.c)
                )
                with connection.execute(query, key_values(unit.key), execution_options=streamed) as rows:
                    for row in rows:
                        values = dict(zip(part.table.c.keys(), row, strict=True))
                        yield Line(listed.layout, name_of(part.table), unit.context, False, values, unit.key)

    def _swept(self, found: Concerned) -> Iterator[Line]:
        entry, search = found.entry, self._trash_search
        contexts = search.contexts_of(entry) if self._scope.owner and entry.guest_names else None
        if contexts and found.share in ("whole", "own rows", "shared"):
            with self._database.read(SCAN_SECONDS) as connection:
                contents = Contents(connection, contexts, entry.id)
            others = contents.written_by(lambda name: name not in search.people)
            own = (
                contents.written_by(search.people.__contains__)
                if found.unit.kind == "guest_rows"
                else {*contents}
            )
            rows: Iterator[tuple[str, dict[str, Any]]] = (
                (row.table, row.values) for row in contents if row in own and row not in others
            )
        elif found.share == "whole":
            rows = trash.rows(self._database, entry.id)
        else:
            self._proof.note_entries([found if found.share != "own rows" else found._replace(share="shared")])
            return
        for table, row in rows:
            yield Line(entry.layout, table, entry.context, True, row, entry.id)


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
