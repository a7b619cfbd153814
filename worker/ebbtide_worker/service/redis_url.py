"""Reads EBBTIDE_BROKER_URL.

Three parsers see it: Kombu's for the queue, Celery's for results, and redis-py's. Only what they read alike
is let through. Otherwise they could reach two servers, check no certificate, or log half a password.
"""

import os
import re
from urllib.parse import unquote

from ebbtide_store import InvalidInput
from ebbtide_store.layouts.options import nearest

_URL = re.compile(
    r"(?P<server>rediss?://([^/?#;\[\]\s]*@)?([\w.-]+|\[[\da-fA-F:.]+])(:(?P<port>\d{1,5}))?(/\d*)?)"
    r"(\?(?P<options>ssl_\w+=[^&#;]*(&ssl_\w+=[^&#;]*)*))?"
)
_CHOICES = {"ssl_cert_reqs": ("required", "optional", "none"), "ssl_check_hostname": ("true", "false")}
_PATHS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_OPTIONS = (*_CHOICES, *_PATHS, "ssl_ca_data", "ssl_ciphers", "ssl_password")


def normalised(url: str) -> str:
    """The URL as all three understand it. Raises `InvalidInput`, which never quotes a password."""
    scheme = re.match(r"([a-z+-]{1,20})://", url)
    if scheme and scheme[1] not in ("redis", "rediss"):
        raise _refusal(
            f"starts with {scheme[1]}://, and only one Redis server will do: write redis://HOST:6379/0, "
            "or leave it unset for the embedded broker"
        )
    found, tls = _URL.fullmatch(url), url.startswith("rediss:")
    if not found or not 0 < int(found["port"] or 6379) < 2**16 or (found["options"] and not tls):
        raise _refusal(
            "cannot be read: write redis://:PASSWORD@HOST:6379/0, with the password percent-encoded. "
            "Only rediss:// takes options, and only ssl_ ones."
        )
    if not tls:
        return url
    options: dict[str, str] = {}
    for option in found["options"].split("&") if found["options"] else ():
        name, _, value = option.partition("=")
        if name in options:
            raise _refusal(f"gives {name} twice: keep one")
        options[name] = _checked(name, value)
    # Without it, Celery would check no certificate for the queue, and refuse to start for the results.
    options.setdefault("ssl_cert_reqs", "required")
    return f"{found['server']}?" + "&".join(f"{name}={value}" for name, value in options.items())


def _checked(name: str, value: str) -> str:
    if name not in _OPTIONS:
        raise _refusal(f"cannot take the option {name}: {nearest(name, _OPTIONS)}")
    if name in _CHOICES:
        # Celery's manual writes CERT_REQUIRED, which redis-py refuses. Kombu reads a misspelling as "none".
        value = value.lower().removeprefix("cert_")
        if value not in _CHOICES[name]:
            raise _refusal(f"has an unknown value for {name}: write one of {', '.join(_CHOICES[name])}")
    if name in _PATHS and value and not os.access(unquote(value), os.R_OK):
        raise _refusal(f"gives {name} as {unquote(value)!r}, which cannot be read: check the path")
    return value


def _refusal(why: str) -> InvalidInput:
    return InvalidInput(f"EBBTIDE_BROKER_URL {why}")
