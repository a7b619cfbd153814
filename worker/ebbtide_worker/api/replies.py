"""What the API answers: the JSON that the commands print, or one sentence that says what was wrong."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import JSONResponse

from ebbtide_store.reporting import to_json


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content).encode()


def refusal(status: int, why: str, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply({"detail": why}, status, headers)


class _Described(BaseModel):
    """A reply's main fields, for the OpenAPI description. Its command's JSON may have more."""

    model_config = ConfigDict(extra="allow")


class Refusal(_Described):
    detail: str = Field(description="What was wrong, and the cure.")


class AcceptedErasure(_Described):
    id: str
    state: Literal["pending", "partial", "complete"]


class Erasure(AcceptedErasure):
    receipt: dict[str, Any] | None = Field(description="What `ebbtide erase --json` prints, once it has run.")


class Hold(_Described):
    id: int
    tenant: str
    owner: str | None
    context: str | None
    reason: str
    actor: str
    since: datetime
    until: datetime | None


class PlacedHold(Hold):
    warnings: list[str] = Field(description="Why the hold may cover more or less than was meant.")


class FoundContext(_Described):
    layout: str
    owner: str | None
    status: str
    last_write: datetime | None
    expires: datetime | None = Field(description="When its window ends, unless it is written again.")


class Deletion(_Described):
    at: datetime
    action: str


class Explanation(_Described):
    tenant: str
    context: str
    status: str = Field(description="`recent`, `expired`, `deleted`, `unknown`, or why it is kept.")
    window: str
    found: list[FoundContext]
    deleted: list[Deletion]
