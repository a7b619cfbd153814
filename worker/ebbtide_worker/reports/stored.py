"""What is stored about a person, a conversation or a tenant, and where. It has no conversation's content."""

from collections import deque

from ebbtide_store.holds import records as holds
from ebbtide_store.reporting import Report
from ebbtide_worker.erasure import erasure
from ebbtide_worker.erasure.export import Export
from ebbtide_worker.erasure.reports import Receipt
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.workspace import Workspace


class Stored(Report):
    """What an export would write, and what an erasure would do."""

    rows: dict[str, int] | None
    """By table, with the trash. Null for a whole tenant, as counting them would read all its data."""
    preview: Receipt
    holds: list[holds.HoldReport]
    """The holds that keep what the preview lists as kept."""


def stored(workspace: Workspace, scope: Scope) -> Stored:
    """It searches the swept tables, and changes nothing."""
    bound = workspace.bind_for_erasure(deleting=False)
    preview, rows = erasure.preview(workspace.runner, bound, scope), None
    if not scope.everything:
        export = Export(bound, scope)
        # The rows are counted as they are read, and thrown away.
        deque(export.json_lines(), maxlen=0)
        rows = export.summary().rows
    in_the_way = {id for each in preview.kept for id in each.holds}
    in_force = holds.in_force(workspace.database) if in_the_way else []
    return Stored(
        rows=rows, preview=preview, holds=[holds.describe(hold) for hold in in_force if hold.id in in_the_way]
    )
