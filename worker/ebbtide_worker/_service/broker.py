"""The broker: Redis, or a SQLite file that is found again by the database's URL."""

import hashlib
import os
import re
import sqlite3
import stat
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol

import redis

from ebbtide_store import EbbtideError, InvalidInput
from ebbtide_store.engine import display, parse_url

from .._settings import Settings

_TIMEOUT_SECONDS = 3
# Only what Celery and redis-py read alike. Otherwise they could reach two servers, or log half a password.
_REDIS_URL = re.compile(
    r"rediss?://([^/?#;\[\]\s]*@)?([\w.-]+|\[[\da-fA-F:.]+])(:(?P<port>\d{1,5}))?(/\d*)?"
    r"(\?(?P<options>ssl_\w+=[^&#;]*(&ssl_\w+=[^&#;]*)*))?"
)


class BrokerDown(EbbtideError):
    """The broker does not answer."""


class Broker(Protocol):
    name: str
    url: str
    results_url: str
    transport_options: dict[str, Any]

    def mark_tick(self) -> None:
        """Notes, in the broker itself, that a tick came through it. All its workers then agree."""

    def last_tick(self) -> float:
        """When one last did, or 0. Raises `BrokerDown`."""

    def prune(self) -> None: ...


def broker_for(settings: Settings) -> Broker:
    return _Redis(settings) if settings.broker_url else _Embedded(settings)


class _Redis:
    def __init__(self, settings: Settings) -> None:
        self.url = self.results_url = _redis_url(settings.broker_url)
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
            self._client.set(self._key, time.time())

    def last_tick(self) -> float:
        try:
            stored: Any = self._client.get(self._key)
        except redis.RedisError as error:
            raise BrokerDown(f"{self.name} does not answer ({error}): check EBBTIDE_BROKER_URL") from None
        return float(stored or 0)

    def prune(self) -> None:
        """Redis forgets a message once it is taken."""


def _redis_url(url: str) -> str:
    found, tls = _REDIS_URL.fullmatch(url), url.startswith("rediss:")
    if not found or int(found["port"] or 0) >= 2**16 or (found["options"] and not tls):
        raise InvalidInput(
            "EBBTIDE_BROKER_URL cannot be read: write redis://:PASSWORD@HOST:6379/0, with the password "
            "percent-encoded. Only rediss:// takes options, and only ssl_ ones."
        )
    if tls and "ssl_cert_reqs=" not in (found["options"] or ""):
        # Celery would check no certificate for the queue, and refuse to start for the results.
        return f"{url}{'&' if found['options'] else '?'}ssl_cert_reqs=required"
    return url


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
        """This transport only hides the messages that it has delivered."""
        with closing(sqlite3.connect(self._path, _TIMEOUT_SECONDS)) as connection, connection:
            connection.execute("DELETE FROM kombu_message WHERE NOT visible")


def _private_folder() -> Path:
    """Whoever can write to the broker can order an erasure, so the folder must be ours alone."""
    folder = Path(tempfile.gettempdir()) / f"ebbtide-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & stat.S_IWOTH:
        raise InvalidInput(f"{folder} is open to other users: remove it, or set EBBTIDE_BROKER_URL")
    return folder
