"""Whether a restart would help: ticks have stopped coming through a broker that is up."""

from dataclasses import dataclass

from .scheduler import TICK_SECONDS

STUCK_SECONDS = 9 * TICK_SECONDS


@dataclass
class Health:
    last_tick: float = 0
    broker_up_since: float | None = None

    def saw_broker(self, now: float, *, up: bool) -> None:
        self.broker_up_since = (self.broker_up_since or now) if up else None

    def problem(self, now: float) -> str | None:
        if self.broker_up_since is None:
            return None
        silence = now - max(self.last_tick, self.broker_up_since)
        return f"no tick for {silence:.0f} s, though the broker is up" if silence > STUCK_SECONDS else None
