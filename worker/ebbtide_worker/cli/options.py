"""Options that several commands share."""

from datetime import datetime, time
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ebbtide_worker import inputs


class OnceEach(TyperCommand):
    """Refuses `--owner a --owner b`, where the last would win and a would silently go without its hold."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not getattr(option, "is_flag", False):
                ctx.fail(f"{option.opts[0]} is given more than once: run the command once for each")
        return super().parse_args(ctx, args)


def checked(parameter: typer.CallbackParam, value: str | None) -> str | None:
    """An unset shell variable gives an empty option, which must not come to mean "all"."""
    return None if value is None else inputs.text(value, parameter.opts[0])


def time_or_none(value: str | None, option: str) -> datetime | None:
    return None if value is None else inputs.instant(value, option)


def end_or_none(value: str | None, option: str) -> datetime | None:
    """A bare date means the end of that day."""
    return None if value is None else inputs.instant(value, option, time_of_day=time.max)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count what would go, over a read-only connection.")]
Tenant = Annotated[str, typer.Option("--tenant", callback=checked, help="The tenant.")]
AnyTenant = Annotated[str | None, typer.Option("--tenant", callback=checked, help="Only this tenant.")]
Owner = Annotated[str | None, typer.Option("--owner", callback=checked, help="An end user of the tenant.")]
Person = Annotated[
    str | None,
    typer.Option("--person", callback=checked, help="Finds the owner in [people], as by an e-mail address."),
]
Everything = Annotated[bool, typer.Option("--everything", help="All of the tenant's data.")]
Exact = Annotated[bool, typer.Option("--exact", help="Other spellings of these names are other people.")]
Context = Annotated[str | None, typer.Option("--context", callback=checked, help="A conversation's id.")]
Reason = Annotated[str | None, typer.Option("--reason", callback=checked, help="Why, for the audit.")]
Now = Annotated[
    str | None,
    typer.Option("--now", metavar="TIME", help="Judge ages as at this time, e.g. 2027-01-05T03:00Z."),
]
