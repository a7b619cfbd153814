"""`hold add`, `hold list` and `hold release`."""

from collections import Counter
from typing import Annotated

import typer

from ebbtide_store.holds import records as holds
from ebbtide_worker.erasure.people import owner_meant
from ebbtide_worker.holds import placing, reach

from .options import AnyTenant, Context, Json, OnceEach, Owner, Person, Reason, Tenant, checked, end_or_none
from .output import amounts, cell, print_json, records, say, scope_of, warn
from .session import session

app = typer.Typer(no_args_is_help=True, help="Legal holds, which stop every way of deleting.")


@app.command(cls=OnceEach)
def add(
    tenant: Tenant,
    reason: Annotated[str, typer.Option(callback=checked, help="Why, such as a case number.")],
    owner: Owner = None,
    person: Person = None,
    context: Context = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it ends; a date means that day's end, UTC.")
    ] = None,
    json: Json = False,
) -> None:
    """Hold a tenant, an owner or a context. Once this returns, nothing that it covers is deleted."""
    end = end_or_none(until, "--until")
    with session(write=True, uses_policy=False) as workspace:
        bound = workspace.bind_last_valid()
        hold = placing.place(
            workspace.runner,
            bound,
            tenant,
            owner=owner_meant(workspace, tenant, owner, person),
            context=context,
            reason=reason,
            until=end,
            actor=workspace.actor,
        )
    warn(hold.warnings)
    if json:
        print_json(hold)
    else:
        say(f"Hold {hold.id} is in force on {scope_of(dict(hold))}, until {cell(end or 'it is released')}.")
        for layout, counts in hold.covers.items():
            at_least = "at least " * (counts.total() >= reach.MOST_COUNTED)
            say(f"In {layout} it covers {at_least}{_describe_counts(counts)}.")


@app.command("list", cls=OnceEach)
def list_(tenant: AnyTenant = None, json: Json = False) -> None:
    """Show the holds in force."""
    with session(uses_policy=False) as workspace:
        rows = [holds.describe(hold) for hold in holds.in_force(workspace.database, tenant)]
    if json:
        print_json(rows)
    else:
        records(rows, "id tenant owner context reason actor since until", none="No hold is in force.")


@app.command(cls=OnceEach)
def release(
    hold_id: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1)],
    reason: Reason = None,
    json: Json = False,
) -> None:
    """End a hold. What it kept past its window goes at the next run, and erasures that it stopped go on."""
    with session(write=True, uses_policy=False) as workspace:
        hold = placing.release(workspace.runner, hold_id, reason)
    warn(hold.warnings)
    if json:
        print_json(hold)
    else:
        say(f"Hold {hold_id} on {scope_of(dict(hold))} is released.")
        for id in hold.frees_erasures:
            say(f"That frees erasure {id}, which a running worker now finishes.", "yellow")
        for id in hold.erasures_still_held:
            say(f"Erasure {id} takes what only this hold kept, and still waits for another.", "yellow")


def _describe_counts(counts: Counter[str]) -> str:
    """Describes what a hold covers, such as "2 contexts, 1 user state"."""
    nouns = {"memory": "remembered session", "unlabelled": "unlabelled context"}
    return amounts({f"{nouns.get(kind, kind)}s": count for kind, count in counts.items()})
