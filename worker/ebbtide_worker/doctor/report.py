"""The doctor's report: its findings, and the policy that it drafted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import computed_field

from ebbtide_store import EbbtideError, reporting
from ebbtide_store.findings import Finding, Level
from ebbtide_store.schema.catalog import NeedsChange
from ebbtide_store.schema.grants import CannotRead

from . import rights
from .related import InventoryRow


class Report(reporting.Report):
    findings: list[Finding] = []
    # The layouts found in the database, as sections of a policy.
    found: dict[str, dict[str, Any]] = {}
    # For each layout that was checked, the bytes of each table with its indexes.
    sizes: dict[str, dict[str, int]] = {}
    # Every table that concerns a conversation or a person.
    inventory: list[InventoryRow] = []
    # Set only if there is no policy, or the policy leaves out a layout that was found.
    starter_policy: str | None = None
    # Whether that is a whole file, and not sections to add to one.
    starter_is_whole: Annotated[bool, reporting.NOT_IN_JSON] = False
    # True if the role cannot read the drafted tables in full. Such a draft must not be saved.
    starter_is_partial: Annotated[bool, reporting.NOT_IN_JSON] = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grants(self) -> list[str]:
        """Every grant that the findings ask for, with one statement for each table."""
        return rights.merged(sql for each in self.findings if each.check == "privileges" for sql in each.sql)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(not finding.stops_deleting for finding in self.findings)

    def add(
        self, level: Level, check: str, message: str, layout: str | None = None, sql: tuple[str, ...] = ()
    ) -> None:
        self.findings.append(Finding(level=level, check=check, message=message, layout=layout, sql=sql))

    @contextmanager
    def checking(self, check: str, layout: str | None = None) -> Iterator[None]:
        """An error is a problem of this check, and the next one still runs."""
        try:
            yield
        except CannotRead as error:
            self.add(
                "problem", "privileges", "this role cannot read these tables. Run:", layout, error.grants
            )
        except NeedsChange as error:
            self.add("problem", check, f"{error.why} Run:", layout, error.statements)
        except EbbtideError as error:
            self.add("problem", check, str(error).removeprefix(f"[layouts.{layout}]: "), layout)
