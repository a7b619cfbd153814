"""`export`."""

import base64
import json
import math
from collections import Counter
from typing import Any

import typer

from ebbtide_worker.erasure import erasure
from ebbtide_worker.erasure import export as exports
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.wording import counted

from .options import Context, Json, Owner, Tenant
from .output import say, warn
from .session import session


def export(tenant: Tenant, owner: Owner = None, context: Context = None, as_json: Json = False) -> None:
    """Write one person's rows, or one context's, as JSON Lines. It changes nothing."""
    scope, written = erasure.Scope(tenant, owner, context), Counter[str]()
    with session(uses_policy=False) as workspace:
        bound = workspace.bind_for_erasure(deleting=False)
        found = exports.find(bound, scope)
        for line in exports.lines(bound, found):
            row = {name: _for_json(value) for name, value in line.row.items()}
            print(json.dumps(line._asdict() | {"row": row}))
            written[line.table] += 1
    # Standard output is only for rows.
    if as_json:
        typer.echo(json.dumps(found.as_json() | {"rows": written}), err=True)
    else:
        _summarize(found, written)
    raise typer.Exit(0 if found.ok else FAILED)


def _summarize(found: exports.Export, written: Counter[str]) -> None:
    warn(found.warnings)
    say(f"Exported {counted(written.total(), 'row')} from {counted(len(written), 'table')}.", stderr=True)
    for each in found.left_out:
        where = each.get("table", each["layout"])
        say(f"Left out: {each['kind']} {each['name']} in {where}: {each['reason']}", "red", stderr=True)
    for place, why in found.not_searched.items():
        say(f"Not searched: {place}: {why}", "red", stderr=True)
    if found.ok and not written:
        say("Nothing has that owner or context: check the spelling.", "yellow", stderr=True)


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
