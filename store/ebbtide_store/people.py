"""The policy's `[people]` section: the application's table of accounts."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from .layouts.options import Name, Section


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


class People(Section):
    """ebbtide only reads this table: to find a person by e-mail, say, and to list it on a receipt."""

    table: Name
    schema_name: Name | None = Field(default=None, alias="schema")
    # The column whose value the layouts call the owner.
    key: Name
    tenant: Name | None = None
    # The columns that `--person` searches, whatever the letter case.
    find_by: Annotated[tuple[Name, ...], BeforeValidator(_as_list), Field(max_length=8)] = ()
