"""What the environment says."""

import os
import pwd
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ebbtide_store import InvalidInput

_DEFAULT_DATABASE = "sqlite:///ebbtide.db"


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16 and ":" in text):
        raise ValueError("write HOST:PORT, such as 127.0.0.1:9712")
    return host.strip("[]") or "0.0.0.0", int(port)


def _checked_address(text: str) -> str:
    _address(text)
    return text


def _redis_url(text: str) -> str:
    if text and not text.startswith(("redis://", "rediss://")):
        raise ValueError("write redis://HOST:6379/0 or rediss://…, or leave it unset for the embedded broker")
    return text


def _path(text: object) -> object:
    if text == "":
        raise ValueError("name the policy file, or leave it unset for ebbtide.toml")
    return text


def _whoami() -> str:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    return f"{user}@{socket.gethostname()}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EBBTIDE_", str_strip_whitespace=True, frozen=True)

    database_url: str | None = Field(default=None, repr=False)
    milo_url: str | None = Field(default=None, validation_alias="CONVERSATION_STORE_URL", repr=False)
    require_database_url: bool = False
    broker_url: Annotated[str, AfterValidator(_redis_url)] = Field(default="", repr=False)
    name: str = Field(default="ebbtide", pattern=r"^[A-Za-z0-9_.-]{1,200}$")
    policy: Annotated[Path | None, BeforeValidator(_path)] = None
    listen: Annotated[str, AfterValidator(_checked_address)] = "127.0.0.1:9712"
    max_tenant_labels: int = Field(default=200, ge=1)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    actor: str = Field(default_factory=_whoami, min_length=1)

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as invalid:
            # Without the values, one of which may hold a password.
            problems = (
                f"EBBTIDE_{str(error['loc'][0]).upper()}: {error['msg'].removeprefix('Value error, ')}"
                for error in invalid.errors()
            )
            raise InvalidInput("; ".join(problems)) from None

    @property
    def database(self) -> str:
        # A variable that is set, even to nothing, is never passed over for the next.
        named = [url for url in (self.database_url, self.milo_url) if url is not None]
        if not named and self.require_database_url:
            raise InvalidInput("EBBTIDE_DATABASE_URL is not set: set it to the database to sweep")
        return named[0] if named else _DEFAULT_DATABASE

    @property
    def address(self) -> tuple[str, int]:
        return _address(self.listen)
