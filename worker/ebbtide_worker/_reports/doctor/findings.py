"""What the doctor says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from ebbtide_store import EbbtideError
from ebbtide_store.engine import CannotRead, NeedsChange

from ..values import fields_as_json

# A problem makes a sweep wrong or impossible. With a warning it is right, but slow or incomplete.
Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    level: Level
    check: str
    message: str
    layout: str | None = None
    # Statements that mend it.
    sql: tuple[str, ...] = ()


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    # The layouts found in the database, as sections of a policy.
    found: dict[str, dict[str, Any]] = field(default_factory=dict)
    # For each layout that was checked, the bytes of each table with its indexes.
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    # Only where there is no policy, or it leaves out a layout that was found.
    starter_policy: str | None = None
    # Whether that is a whole file, and not sections to add to one.
    starter_is_whole: bool = False

    @property
    def ok(self) -> bool:
        return all(finding.level != "problem" for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok} | fields_as_json(self, "starter_is_whole")

    def add(
        self, level: Level, check: str, message: str, layout: str | None = None, sql: tuple[str, ...] = ()
    ) -> None:
        self.findings.append(Finding(level, check, message, layout, sql))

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
