"""`export`."""

import sys
from typing import Annotated

import typer

from ebbtide_store.reporting import to_json
from ebbtide_worker.erasure.export import Export
from ebbtide_worker.erasure.people import owner_meant
from ebbtide_worker.erasure.reports import ExportSummary
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.wording import counted

from .options import Context, Everything, Exact, Json, Owner, Person, Tenant
from .output import say, warn
from .receipts import show_choices, show_untouched
from .session import session

Readable = Annotated[bool, typer.Option("--readable", help="Write who said what and when, and not rows.")]


def export(
    tenant: Tenant,
    owner: Owner = None,
    person: Person = None,
    context: Context = None,
    everything: Everything = False,
    exact: Exact = False,
    readable: Readable = False,
    json: Json = False,
) -> None:
    """Write the rows of one person, one context or a whole tenant, as JSON Lines. It changes nothing."""
    # A scope that means nothing is refused before the database is touched.
    Scope(tenant, owner or person, context, everything)
    with session(uses_policy=False) as workspace:
        scope = Scope(tenant, owner_meant(workspace, tenant, owner, person), context, everything, exact)
        found = Export(workspace.bind_for_erasure(deleting=False), scope)
        sys.stdout.writelines(found.readable() if readable else found.json_lines())
    # Standard output is only for the data.
    summary = found.summary()
    if json:
        typer.echo(to_json(summary), err=True)
    else:
        _summarize(summary)
    raise typer.Exit(0 if summary.complete else FAILED)


def _summarize(summary: ExportSummary) -> None:
    warn(summary.warnings)
    rows, tables = counted(sum(summary.rows.values()), "row"), counted(len(summary.rows), "table")
    say(f"Exported {rows} from {tables}.", stderr=True)
    for each in summary.left_out:
        say(
            f"Left out: {each.kind} {each.name} in {each.table or each.layout}: {each.reason}",
            "red",
            stderr=True,
        )
    show_choices(summary.choices, stderr=True)
    show_untouched(summary, stderr=True)
