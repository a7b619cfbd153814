"""The settings that come from environment variables, and their checks."""

import base64
import os
import pwd
import re
import socket
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ebbtide_store import InvalidInput
from ebbtide_store.db.urls import UnusableUrl, is_local, parse_url

from . import tokens

_PREFIX = "EBBTIDE_"
_DEFAULT_DATABASE = "sqlite:///ebbtide.db"
# As the Standard Webhooks specification asks.
_SHORTEST_SECRET_BYTES = 24


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16 and ":" in text):
        raise ValueError("write HOST:PORT, such as 127.0.0.1:9712")
    return host.strip("[]") or _every_address(), int(port)


def _every_address() -> str:
    """The host that means every address, of both IP versions where the machine has both."""
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def _checked_address(text: str) -> str:
    _address(text)
    return text


def _path(text: object) -> object:
    if not str(text).strip():
        raise ValueError("name the policy file, or leave it unset for ebbtide.toml")
    return text


def _queue_name(text: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_.-]{1,200}", text):
        raise ValueError("write up to 200 letters, digits, dots, dashes or underscores")
    return text


def _shared_database(text: str, variable: str) -> str:
    try:
        url = parse_url(text)
    except UnusableUrl as error:
        raise UnusableUrl(f"{variable}: {error}") from None
    if is_local(url) and not url.database:
        raise UnusableUrl(f"{variable} names a database in memory, which is always empty: name a file")
    return text


def _refuse_misspelling(known: list[str]) -> None:
    """Refuses a variable that is nearly one of ebbtide's.

    Other unknown ones are allowed, because Kubernetes sets EBBTIDE_PORT and more for a Service of that name.
    """
    given = [name.removeprefix(_PREFIX) for name in map(str.upper, os.environ) if name.startswith(_PREFIX)]
    for name in given:
        for meant in get_close_matches(name, known, n=1, cutoff=0.82):
            if meant not in given:
                raise InvalidInput(f"{_PREFIX}{name} is not a setting: did you mean {_PREFIX}{meant}?")


def _whoami() -> str:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    return f"{user}@{socket.gethostname()}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, str_strip_whitespace=True, frozen=True)

    database_url: str | None = Field(default=None, repr=False)
    milo_url: str | None = Field(default=None, validation_alias="CONVERSATION_STORE_URL", repr=False)
    require_database_url: bool = False
    broker_url: str = Field(default="", repr=False)
    journal_url: str | None = Field(default=None, repr=False)
    api_token: str | None = Field(default=None, repr=False)
    api_tokens: str | None = Field(default=None, repr=False)
    webhook_secret: str | None = Field(default=None, repr=False)
    name: Annotated[str, AfterValidator(_queue_name)] = "ebbtide"
    policy: Annotated[Path | None, BeforeValidator(_path)] = None
    listen: Annotated[str, AfterValidator(_checked_address)] = "127.0.0.1:9712"
    max_tenant_labels: int = Field(default=200, ge=1)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    actor: str = Field(default_factory=_whoami, min_length=1)

    @classmethod
    def from_environment(cls) -> "Settings":
        _refuse_misspelling([name.upper() for name in cls.model_fields])
        try:
            return cls()
        except ValidationError as invalid:
            # Without the values, one of which may hold a password.
            problems = (
                f"{_PREFIX}{str(error['loc'][0]).upper()}: {error['msg'].removeprefix('Value error, ')}"
                for error in invalid.errors()
            )
            raise InvalidInput("; ".join(problems)) from None

    @property
    def database(self) -> str:
        # A variable that is set, even to nothing, is never passed over for the next.
        if self.database_url is not None:
            return _shared_database(self.database_url, "EBBTIDE_DATABASE_URL")
        if self.milo_url is not None:
            return _shared_database(self.milo_url, "CONVERSATION_STORE_URL")
        if self.require_database_url:
            raise InvalidInput("EBBTIDE_DATABASE_URL is not set: set it to the database to sweep")
        return _DEFAULT_DATABASE

    @property
    def journal(self) -> str | None:
        """None stands for the local file, and "none" for no journal."""
        if self.journal_url is None or self.journal_url.lower() == "none":
            return self.journal_url and "none"
        return _shared_database(self.journal_url, "EBBTIDE_JOURNAL_URL")

    @property
    def address(self) -> tuple[str, int]:
        return _address(self.listen)

    def checked_tokens(self) -> list[tokens.Token]:
        """The API's tokens. Only the service asks for them, so that a bad one stops no command."""
        return tokens.parse(self.api_tokens, self.api_token)

    def webhook_key(self) -> bytes:
        """The key that signs deletion events. Only a service whose policy has `[webhook]` asks for it."""
        secret, key = self.webhook_secret or "", b""
        if found := re.fullmatch("whsec_([A-Za-z0-9+/]+)=*", secret):
            with suppress(ValueError):
                key = base64.b64decode(f"{found[1]}==")
        if len(key) < _SHORTEST_SECRET_BYTES:
            problem = (
                f"is not whsec_ and {_SHORTEST_SECRET_BYTES} or more bytes in base64"
                if secret
                else "is not set"
            )
            raise InvalidInput(
                f"the policy has [webhook], but EBBTIDE_WEBHOOK_SECRET {problem}, so no event can be signed: "
                "set it to whsec_ followed by the output of `openssl rand -base64 32`"
            )
        return key
