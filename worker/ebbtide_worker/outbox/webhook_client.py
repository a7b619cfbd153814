"""Signs events by the Standard Webhooks specification, and posts them to the receiver."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from ipaddress import ip_address, ip_network
from typing import NamedTuple, Self
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import httpx
from socksio import SOCKSError
from standardwebhooks import Webhook

from ebbtide_store import InvalidInput

# For the whole of one request. It must be well under the lease on an event.
TIMEOUT_SECONDS = 10
# A longer `Retry-After` is cut to this, so that one wrong header cannot stop all events for days.
_LONGEST_REST = timedelta(hours=1)
# The statuses for which Standard Webhooks advises sending less.
_OVERLOADED = (429, 502, 504)


class Refusal(NamedTuple):
    """Why the receiver did not take an event."""

    why: str
    too_large: bool = False
    # Whether the receiver wants fewer requests, and how long it asks to be left alone.
    overloaded: bool = False
    retry_after: timedelta | None = None


class Client:
    """Posts events to the receiver.

    It uses asyncio because httpx's own timeouts apply to each read, and would never end a slow trickle.
    """

    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._signer = url, Webhook(key)
        try:
            self._http = httpx.AsyncClient(
                follow_redirects=False,
                timeout=None,
                verify=_trusted_certificates(),
                trust_env=False,
                proxy=proxy_for(url),
            )
        except (httpx.InvalidURL, ValueError):
            raise InvalidInput(
                "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http, https or socks5 address: "
                "correct it, or add the receiver to NO_PROXY"
            ) from None
        self._loop = asyncio.Runner()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._loop:
            self._loop.run(self._http.aclose())

    def post(self, payloads: Mapping[str, str]) -> dict[str, Refusal | None]:
        """Sends these payloads side by side. Gives, by id, why each was not taken, or None if it was."""

        async def post_all() -> list[Refusal | None]:
            return await asyncio.gather(*(self._post(id, payload) for id, payload in payloads.items()))

        return dict(zip(payloads, self._loop.run(post_all()), strict=True))

    async def _post(self, id: str, payload: str) -> Refusal | None:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "ebbtide",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, payload),
        }
        # No reason quotes the URL, which can hold a password, or the reply, which can echo the event.
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._http.stream("POST", self._url, content=payload, headers=headers) as response,
            ):
                # The reply is read, and thrown away, so that the connection can be used again.
                async for _ in response.aiter_raw():
                    pass
        except TimeoutError:
            return Refusal(f"the receiver did not answer in {TIMEOUT_SECONDS} s")
        except httpx.ConnectError as error:
            return Refusal(f"the receiver cannot be reached ({error}): check [webhook] url")
        except (httpx.HTTPError, SOCKSError) as error:
            return Refusal(f"the exchange with the receiver broke off ({type(error).__name__})")
        except (httpx.InvalidURL, UnicodeError, ExceptionGroup):
            # The last is how a port number that is out of range arrives.
            return Refusal("[webhook] url is not a valid address")
        return None if response.is_success else _refusal(response)


def _refusal(response: httpx.Response) -> Refusal:
    status = response.status_code
    if response.is_redirect:
        return Refusal(f"the receiver answered {status}, and no redirect is followed: give its own URL")
    wait = _retry_after(response.headers.get("retry-after", ""))
    overloaded = status in _OVERLOADED or (status == 503 and wait is not None)
    return Refusal(f"the receiver answered {status}", status == 413, overloaded, wait)


def _retry_after(header: str) -> timedelta | None:
    """The header gives seconds, or a date."""
    with suppress(ValueError, TypeError, OverflowError):
        if header.isdecimal():
            return timedelta(seconds=min(int(header), _LONGEST_REST.total_seconds()))
        return max(min(parsedate_to_datetime(header) - datetime.now(UTC), _LONGEST_REST), timedelta(0))
    return None


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL.

    httpx would read every one of those variables, and fail on an entry that has nothing to do with the
    receiver.
    """
    proxies, target = getproxies_environment(), urlsplit(url)
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if any(_is_excepted(target.hostname or "", target.netloc, each) for each in exceptions):
        return None
    proxy = proxies.get(target.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _is_excepted(host: str, netloc: str, entry: str) -> bool:
    """An entry is `*`, an address, a network, or a domain with its subdomains. It may have a port."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    domain = entry.rpartition("://")[2].lstrip("*.")
    names = host, netloc.rpartition("@")[2].lower()
    return entry == "*" or any(name == domain or name.endswith(f".{domain}") for name in names)


@cache
def _trusted_certificates() -> ssl.SSLContext:
    """Loaded once, since it takes far longer than sending an event."""
    return httpx.create_ssl_context()
