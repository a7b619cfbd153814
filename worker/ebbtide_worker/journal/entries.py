"""What a journal remembers. It has ids and times, and no reasons, actors or content."""

import hashlib
import json
from datetime import datetime

from pydantic import BaseModel, ConfigDict

from ebbtide_store.times import iso

BEHIND = "this database is behind its journal"


class Hold(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)

    id: int
    tenant: str
    # Empty where the hold does not name one.
    owner: str
    context: str
    since: datetime
    until: datetime | None

    @property
    def key(self) -> str:
        """What identifies this hold. Its id would not, because a restored database can reuse an id."""
        identity = [self.tenant, self.owner, self.context, iso(self.since)]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


class Erasure(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)

    id: str
    tenant: str
    # With neither an owner nor a context, the erasure was of the whole tenant.
    owner: str | None
    context: str | None
    exact: bool | None = None
    requested_at: datetime
    covers_until: datetime
    revision: int
    # A checksum of the id and the revision. Equal sums of marks mean that two sets of erasures are equal.
    mark: int
    cancelled: bool
    # One covered unit on each line, as the swept database stores it.
    covered: str


class Lost(BaseModel):
    """What a journal has and the swept database lacks."""

    # Set where the database has lost even the name by which a shared journal knows it.
    identity: str | None = None
    holds: list[Hold] = []
    # Holds that were released, and have come back.
    releases: list[Hold] = []
    erasures: list[Erasure] = []
    # The highest id that a hold is known to have had.
    last_hold_id: int = 0

    def __bool__(self) -> bool:
        return bool(self.identity or self.holds or self.releases or self.erasures)

    def __str__(self) -> str:
        missing = {"holds": len(self.holds), "releases": len(self.releases), "erasures": len(self.erasures)}
        counts = ", ".join(f"{name}: {each:,}" for name, each in missing.items())
        return (
            f"{BEHIND}, as after a restore (missing {counts}), so nothing is deleted: run `ebbtide recover`"
        )

    def merged_with(self, other: "Lost") -> "Lost":
        """What either journal has. Of two states of one erasure, the later counts."""
        by_revision = sorted([*self.erasures, *other.erasures], key=lambda each: each.revision)
        erasures = {each.id: each for each in by_revision}.values()
        return Lost(
            identity=self.identity or other.identity,
            holds=_once_each([*other.holds, *self.holds]),
            releases=_once_each([*other.releases, *self.releases]),
            erasures=sorted(erasures, key=lambda each: (each.requested_at, each.id)),
            last_hold_id=max(self.last_hold_id, other.last_hold_id),
        )

    def without(self, other: "Lost") -> "Lost":
        """What is still lost once the other has been put back."""
        placed, released = ({hold.key for hold in some} for some in (other.holds, other.releases))
        revisions = {each.id: each.revision for each in other.erasures}
        return Lost(
            identity=None if other.identity else self.identity,
            holds=[hold for hold in self.holds if hold.key not in placed],
            releases=[hold for hold in self.releases if hold.key not in released],
            erasures=[each for each in self.erasures if each.revision > revisions.get(each.id, -1)],
            last_hold_id=self.last_hold_id,
        )


def _once_each(holds: list[Hold]) -> list[Hold]:
    return sorted({hold.key: hold for hold in holds}.values(), key=lambda hold: (hold.id, hold.since))
