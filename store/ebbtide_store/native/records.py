"""What the store hands back. Payloads stay out of `repr`, and so out of logs."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Row


@dataclass(frozen=True, slots=True)
class Task:
    tenant: str
    id: str
    context_id: str
    owner: str | None
    state: str
    data: Any = field(repr=False)
    version: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class TaskPage:
    """`total` counts the matches on all pages. `next_page_token` is None on the last."""

    tasks: list[Task]
    next_page_token: str | None
    total: int


@dataclass(frozen=True, slots=True)
class Message:
    """`seq` counts from 1 in each context, without gaps."""

    seq: int
    data: Any = field(repr=False)
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Digest:
    """A summary of the messages up to and including `through_seq`."""

    through_seq: int
    data: Any = field(repr=False)
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Recap:
    """The latest digest, if there is one, and the messages that it does not cover."""

    digest: Digest | None
    messages: list[Message]


@dataclass(frozen=True, slots=True)
class PushConfig:
    id: str
    owner: str | None
    data: Any = field(repr=False)


def task_of(row: Row[*tuple[Any, ...]]) -> Task:
    """From a whole row of the tasks table."""
    tenant, task_id, context_id, owner, state, data, version, created_at, updated_at = row
    return Task(tenant, task_id, context_id, owner, state, json.loads(data), version, created_at, updated_at)
