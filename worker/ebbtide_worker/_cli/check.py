"""`check`."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from ebbtide_schedules.interface import Policy, policy_file
from ebbtide_store.engine import WINDOWS_OF, spell

from .options import Json
from .output import print_json, say, table, warn
from .session import environment

_MOST_TENANTS_SHOWN = 100


def check(
    file: Annotated[Path | None, typer.Argument(help="Default: EBBTIDE_POLICY, or ebbtide.toml.")] = None,
    json: Json = False,
) -> None:
    """Validate a policy file and show how it was read. Needs no database."""
    policy = policy_file.load(file or environment().policy or policy_file.DEFAULT_PATH).policy
    defaults = policy.defaults.describe()
    tenants = {name: policy.of(name).describe() for name in policy.tenants}
    warnings = list(_surprises(policy))
    if json:
        read = {"layouts": list(policy.layouts), "defaults": defaults, "tenants": tenants}
        print_json({"digest": policy.digest, **read, "warnings": warnings})
        return
    sections = [("(defaults)", defaults), *islice(tenants.items(), _MOST_TENANTS_SHOWN)]
    headers = (key.removesuffix("_schedule").replace("_", " ") for key in defaults)
    table(["tenant", *headers], [[name, *each.values()] for name, each in sections])
    if len(tenants) > _MOST_TENANTS_SHOWN:
        say(f"And {len(tenants) - _MOST_TENANTS_SHOWN:,} more tenants, which --json shows.")
    say(f"Valid. Layouts: {', '.join(policy.layouts)}.")
    warn(warnings)


def _surprises(policy: Policy) -> Iterator[str]:
    """What is valid, and yet may not be what was meant."""
    if not policy.windows_set:
        yield "every window is forever, so nothing is deleted"
    for name, section in [("[defaults]", policy.defaults), *policy.tenants.items()]:
        for key in WINDOWS_OF["sweep"]:
            if re.fullmatch("[0-9]+m", written := spell(section.windows[key])):
                yield f"{key} of {name} is {written}, and m is minutes: for months, write days"
