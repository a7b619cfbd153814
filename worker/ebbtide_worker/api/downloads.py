"""Files that `/v1` and the console send as they are made, so that none is too large for memory."""

from collections.abc import Generator, Iterator
from itertools import chain, islice

from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ebbtide_store.reporting import to_json
from ebbtide_worker.erasure.export import Export
from ebbtide_worker.erasure.reports import ExportSummary
from ebbtide_worker.erasure.scope import Scope as Subject
from ebbtide_worker.wording import counted, printable
from ebbtide_worker.workspace import Workspace

_LINES_AT_ONCE = 200


class Download(StreamingResponse):
    """The first lines are read at once, so that an early error still gets a reply of its own.

    A later error drops the connection, so a client never takes half a file for the whole.
    """

    def __init__(self, name: str, media_type: str, lines: Iterator[str]) -> None:
        self._lines = lines
        pieces = iter(lambda: "".join(islice(lines, _LINES_AT_ONCE)), "")
        encoded = (piece.encode(errors="backslashreplace") for piece in chain([next(pieces, "")], pieces))
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        super().__init__(encoded, media_type=media_type, headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            # If the client has left, the lines may still hold a connection to the database.
            if isinstance(self._lines, Generator):
                await run_in_threadpool(self._lines.close)


def export(workspace: Workspace, subject: Subject, *, readable: bool) -> Download:
    """Records the export in the audit, and sends it. Its end says whether it is complete."""
    found = Export(workspace.bind_for_erasure(deleting=False), subject)
    found.record(workspace.actor)

    def as_text() -> Iterator[str]:
        yield from found.readable()
        yield from (f"{printable(line)}\n" for line in _closing_lines(found.summary()))

    def as_json_lines() -> Iterator[str]:
        yield from found.json_lines()
        yield to_json({"summary": found.summary()}) + "\n"

    if readable:
        return Download("export.txt", "text/plain", as_text())
    return Download("export.jsonl", "application/x-ndjson", as_json_lines())


def _closing_lines(summary: ExportSummary) -> Iterator[str]:
    """The person will read these, so they name no conversation or id that may be someone else's."""
    yield ""
    size = f"{counted(sum(summary.rows.values()), 'row')} from {counted(len(summary.rows), 'table')}"
    yield f"End of the export: {size}. It is {'complete' if summary.complete else 'NOT complete'}."
    for place, reason in dict.fromkeys((each.table or each.layout, each.reason) for each in summary.left_out):
        yield f"Left out: data in {place} ({reason})"
    yield from (f"Not searched: {place}" for place in summary.not_searched)
    for table in dict.fromkeys(each.table for each in summary.left_in_place if not each.context):
        yield f"Also stored, and not part of this export: {table}"
