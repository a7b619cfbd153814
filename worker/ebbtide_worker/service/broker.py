"""The broker: Redis, or a SQLite file that is found again by the database's URL."""

import hashlib
import os
import sqlite3
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import redis
from celery.backends.redis import RedisBackend
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, MasterDownError

from ebbtide_store import EbbtideError, InvalidInput
from ebbtide_store.db.urls import display, parse_url
from ebbtide_worker.settings import Settings

from . import redis_url

_TIMEOUT_SECONDS = 3
_CLUSTER_ERRORS = (AskError, ClusterCrossSlotError, ClusterDownError)


class BrokerDown(EbbtideError):
    """The broker does not answer."""


class BrokerUnusable(BrokerDown, InvalidInput):
    """The broker answers, but cannot carry the queue. Waiting will not cure that."""


class Broker(Protocol):
    """Where Celery keeps the queue and the results."""

    name: str
    url: str
    results_url: str
    transport_options: dict[str, Any]

    def mark_tick(self) -> None:
        """Records in the broker that a tick came through, so that all workers agree on its health."""

    def last_tick(self) -> float:
        """When a tick last came through the broker, or 0. Raises `BrokerDown`."""

    def prune(self) -> None:
        """Removes the messages that have been delivered."""


def broker_for(settings: Settings) -> Broker:
    return _Redis(settings) if settings.broker_url else _Embedded(settings)


class RedisResults(RedisBackend):
    """Celery's store of results, made to follow a failover."""

    def set(self, key: str, value: str, **retry_policy: Any) -> Any:
        return _write_to_primary(self.client, partial(super().set, key, value, **retry_policy))


def _write_to_primary(client: redis.Redis, write: Callable[[], Any]) -> Any:
    """Writes a result, and reconnects once if Redis has failed over.

    A demoted primary keeps its connections and refuses writes. A new connection reaches its successor.
    """
    try:
        return write()
    except redis.ReadOnlyError:
        client.connection_pool.disconnect(inuse_connections=False)
        return write()


class _Redis:
    def __init__(self, settings: Settings) -> None:
        self.url = redis_url.normalised(settings.broker_url)
        self.results_url = f"{__name__}:{RedisResults.__name__}+{self.url}"
        timeouts: dict[str, Any] = {
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "socket_timeout": _TIMEOUT_SECONDS,
        }
        self._client = redis.Redis.from_url(self.url, retry=None, **timeouts)
        where = self._client.get_connection_kwargs()
        self.name = f"Redis at {where.get('host')}:{where.get('port', 6379)}"
        self._key = f"{settings.name}:last_tick"
        self.transport_options: dict[str, Any] = {
            "global_keyprefix": f"{settings.name}:",
            # Leases in the database do the redelivering.
            "ack_emulation": False,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "socket_timeout": 10,
            "socket_keepalive": True,
        }

    def mark_tick(self) -> None:
        with suppress(redis.RedisError):
            _write_to_primary(self._client, lambda: self._client.set(self._key, time.time()))

    def last_tick(self) -> float:
        try:
            # With a second key, because the queue reads several at once and a cluster refuses that.
            stored: Any = self._client.mget(self._key, f"{self._key}:other")
        except (redis.ConnectionError, redis.TimeoutError, MasterDownError, redis.InvalidResponse) as error:
            raise BrokerDown(f"{self.name} does not answer ({error}): check EBBTIDE_BROKER_URL") from None
        except redis.RedisError as error:
            if isinstance(error, _CLUSTER_ERRORS) or "cluster mode" in str(error):
                raise BrokerUnusable(
                    f"{self.name} is in cluster mode, which ebbtide cannot use: set EBBTIDE_BROKER_URL to a "
                    "Redis with cluster mode off, or leave it unset for the embedded broker"
                ) from None
            raise BrokerUnusable(f"{self.name} refuses ebbtide ({error}): check EBBTIDE_BROKER_URL") from None
        return float(stored[0] or 0)

    def prune(self) -> None:
        """Nothing to do: Redis forgets a message once it is taken."""


class _Embedded:
    def __init__(self, settings: Settings) -> None:
        identity = f"{settings.name} {display(parse_url(settings.database))}"
        self._path = _private_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.db"
        self._tick = self._path.with_suffix(".tick")
        self.name = f"embedded, in {self._path}"
        self.url, self.results_url = f"sqla+sqlite:///{self._path}", f"db+sqlite:///{self._path}-results"
        self.transport_options: dict[str, Any] = {}

    def mark_tick(self) -> None:
        self._tick.touch()

    def last_tick(self) -> float:
        return self._tick.stat().st_mtime if self._tick.exists() else 0

    def prune(self) -> None:
        """Deletes delivered messages, which Kombu's SQLite transport only hides."""
        with closing(sqlite3.connect(self._path, _TIMEOUT_SECONDS)) as connection, connection:
            connection.execute("DELETE FROM kombu_message WHERE NOT visible")


def _private_folder() -> Path:
    """A folder that only this user can use, since whoever can write to the broker can order an erasure."""
    folder = Path(tempfile.gettempdir()) / f"ebbtide-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & stat.S_IWOTH:
        raise InvalidInput(f"{folder} is open to other users: remove it, or set EBBTIDE_BROKER_URL")
    return folder
