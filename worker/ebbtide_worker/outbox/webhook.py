"""The service's side of `[webhook]`: delivers the deletion events that are due, and records how each went."""

import json
import time
from threading import Event
from typing import TYPE_CHECKING, Protocol

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError
from ebbtide_store.db.database import Database
from ebbtide_store.times import iso
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.settings import Settings

from . import event_bodies, events
from .queue import EVENTS, retry_delay

if TYPE_CHECKING:
    from .webhook_client import Client, Refusal

# How many events are sent side by side.
_AT_ONCE = 16
# After delivering for this long, the policy and the tables are read again.
_SLICE_SECONDS = 10


class Runner(Protocol):
    """What delivery needs of the sweep's runner, which itself depends on the outbox."""

    database: Database
    stopping: Event

    def require_in_step(self) -> None: ...

    def prepare(self, policy: Policy, *, deleting: bool) -> BoundPolicy: ...


class NotDelivered(EbbtideError):
    """Some events could not be delivered. They stay, and are tried again."""


def require_secret(policy: Policy, settings: Settings) -> None:
    """Stops a worker from starting if it could never deliver its policy's events."""
    if policy.webhook:
        settings.webhook_key()


def deliver_events(runner: Runner, policy: Policy, settings: Settings) -> None:
    """Delivers for a while, or until nothing is due or is taken. Call it about once a second."""
    if not policy.webhook:
        return
    key = settings.webhook_key()
    if not EVENTS.any_due(runner.database) or events.receiver_is_resting(runner.database):
        return
    # A database that was restored from a backup can have events of contexts that a lost hold covers.
    runner.require_in_step()
    # Imported only now, because the HTTP client's memory is wasted on a worker that has no events.
    from .webhook_client import Client

    bound, deadline = runner.prepare(policy, deleting=False), time.monotonic() + _SLICE_SECONDS
    files_hidden = {
        layout.name
        for layout in bound.layouts
        if (bound_unit := layout.units.get("context"))
        and event_bodies.trash_hides_files(bound.database, layout.name, bound_unit)
    }
    with Client(policy.webhook.url, key) as client:
        while time.monotonic() < deadline and not runner.stopping.is_set():
            claimed = events.claim(bound.database, _AT_ONCE)
            if not claimed:
                return
            outcomes = _send(bound, client, claimed, files_hidden)
            events.settle(bound.database, outcomes)
            _report(outcomes)
            if events.receiver_is_resting(bound.database):
                return


def _report(outcomes: list[events.Outcome]) -> None:
    """If none was taken, the receiver is probably down: the error ends the round, and gives it a rest."""
    failed = [each for each in outcomes if isinstance(each, events.Failed)]
    if failed and len(failed) == len(outcomes):
        raise NotDelivered(f"deletion events are waiting: {failed[0].error}")
    for each in failed:
        log.warning("event_not_delivered", id=each.event.id, error=each.error)


def _send(
    bound: BoundPolicy, client: "Client", claimed: list[events.Event], files_hidden: set[str]
) -> list[events.Outcome]:
    outcomes: list[events.Outcome] = []
    bodies: dict[events.Event, event_bodies.Body] = {}
    for event in claimed:
        try:
            if body := _read(bound, event, files_hidden=event.layout in files_hidden):
                bodies[event] = body
        except EbbtideError as error:
            outcomes.append(events.Failed(event, str(error), retry_delay(event.attempts + 1)))
    confirmed = EVENTS.confirm(bound.database, [event.key for event in bodies])
    durable = [event for event in bodies if event.key in confirmed]
    refusals = client.post({event.id: _payload(event, bodies[event]) for event in durable})
    for event in durable:
        refusal, body = refusals[event.id], bodies[event]
        outcomes.append(_refused(event, body, refusal) if refusal else events.Delivered(event, body.up_to))
    return outcomes


def _read(bound: BoundPolicy, event: events.Event, *, files_hidden: bool) -> event_bodies.Body | None:
    for layout in bound.layouts:
        if layout.name == event.layout and "context" in layout.units:
            return event_bodies.read(
                bound.database, layout.units["context"], event, files_hidden=files_hidden
            )
    why = bound.stopped.get(event.layout, f"the policy no longer has [layouts.{event.layout}]: put it back")
    raise NotDelivered(f"whether the id is in use again cannot be told: {why}")


def _payload(event: events.Event, body: event_bodies.Body) -> str:
    data = {
        "tenant": event.tenant,
        "layout": event.layout,
        "owner": event.owner,
        "context": event.context,
        "action": event.action,
        "announced": body.announced,
        "in_use": body.in_use,
        "more": body.up_to is not None,
    }
    return json.dumps({"type": "context.deleted", "timestamp": iso(event.final_at), "data": data})


def _refused(event: events.Event, body: event_bodies.Body, refusal: "Refusal") -> events.Outcome:
    if refusal.too_large and body.smaller_size:
        return events.TooLarge(event, body.smaller_size)
    own_wait = retry_delay(event.attempts + 1)
    rest = (refusal.retry_after or own_wait) if refusal.overloaded else None
    return events.Failed(event, refusal.why, max(own_wait, rest or own_wait), rest)
