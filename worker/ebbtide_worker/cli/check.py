"""`check`: validates a policy file, and shows how it was read."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from ebbtide_schedules.policy import policy_file
from ebbtide_store.reporting import OMIT_NONE, Report, to_plain
from ebbtide_store.sweep.model import GOVERNS, WINDOWS_OF
from ebbtide_store.times import format_duration

from .options import Json
from .output import print_json, say, table, warn
from .session import environment

_MOST_TENANTS_SHOWN = 100


class CheckReport(Report):
    digest: str
    layouts: list[str]
    defaults: dict[str, str]
    tenants: dict[str, dict[str, str]]
    windows_from: Annotated[dict[str, object] | None, OMIT_NONE]
    warnings: list[str]


def check(
    file: Annotated[Path | None, typer.Argument(help="Default: EBBTIDE_POLICY, or ebbtide.toml.")] = None,
    json: Json = False,
) -> None:
    """Validate a policy file and show how it was read. Needs no database."""
    policy = policy_file.load(file or environment().policy or policy_file.DEFAULT_PATH).policy
    defaults = policy.defaults.describe()
    tenants = {name: policy.of(name).describe() for name in policy.tenants}
    warnings = [] if policy.windows_set else ["every window is forever, so nothing is deleted"]
    source = policy.windows_from
    if json:
        report = CheckReport(
            digest=policy.digest,
            layouts=list(policy.layouts),
            defaults=defaults,
            tenants=tenants,
            windows_from=to_plain(source.model_dump(by_alias=True, exclude_none=True)) if source else None,
            warnings=warnings,
        )
        print_json(report)
        return
    sections = [("(defaults)", defaults), *islice(tenants.items(), _MOST_TENANTS_SHOWN)]
    in_use = {"keep_contexts", *policy.windows_set}
    unused = {*GOVERNS} - in_use | {
        f"{job}_schedule" for job in WINDOWS_OF if in_use.isdisjoint(WINDOWS_OF[job])
    }
    given = dict.fromkeys(key for _, each in sections for key in each if key not in unused)
    keys = sorted(given, key=lambda key: "schedule" in key)
    headers = (key.removesuffix("_schedule").replace("_", " ") for key in keys)
    table(["tenant", *headers], [[name, *map(each.get, keys)] for name, each in sections])
    if len(tenants) > _MOST_TENANTS_SHOWN:
        say(f"And {len(tenants) - _MOST_TENANTS_SHOWN:,} more tenants, which --json shows.")
    if source:
        least = f"from {format_duration(source.at_least)} " if source.at_least else ""
        bounds = f"{least}up to {format_duration(source.at_most)}"
        for name, column in source.columns.items():
            say(f"Tenants choose {name} in {source.table}.{column}, {bounds}.")
        say(f"A shorter choice applies after {format_duration(source.delay)}.")
    say(f"Valid. Layouts: {', '.join(policy.layouts)}.")
    warn(warnings)
