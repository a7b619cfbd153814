"""The one way in which ebbtide tells an operator that something is, or may be, wrong."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Level = Literal["ok", "warning", "problem"]


class Finding(BaseModel):
    """The result of one check. `doctor`, `plan`, `status`, the log and the sweep all report these.

    A "problem" stops the deletion of its subject, and makes a command exit 1. A "warning" never stands for
    lost data: deleting goes on correctly, though perhaps slowly. "ok" is only information.
    """

    model_config = ConfigDict(frozen=True)

    level: Level
    # The group under which `doctor` shows it, such as "indexes".
    check: str
    message: str
    # The event under which it is logged, such as "index_missing".
    code: str = "finding"
    # Its subject. With neither, it concerns the whole database.
    layout: str | None = None
    tenant: str | None = None
    # The cure, where the message does not give it: statements to run, or lines to add to the policy.
    sql: tuple[str, ...] = ()
    policy_lines: tuple[str, ...] = ()

    @property
    def stops_deleting(self) -> bool:
        return self.level == "problem"

    def __str__(self) -> str:
        return " ".join([self.message, *self.sql, *self.policy_lines])
