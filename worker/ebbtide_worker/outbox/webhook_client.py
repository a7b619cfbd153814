"""Signs events by the Standard Webhooks specification, and posts them to the receiver."""

import asyncio
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Self

import httpx
from standardwebhooks import Webhook

# For the whole of one request. It must be well under the lease on an event.
TIMEOUT_SECONDS = 10


class Client:
    """It uses asyncio because httpx's own timeouts are for each read, and would never end a slow trickle."""

    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._signer = url, Webhook(key)
        self._http = httpx.AsyncClient(follow_redirects=False, timeout=None, verify=_trusted_certificates())
        self._loop = asyncio.Runner()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._loop:
            self._loop.run(self._http.aclose())

    def post(self, payloads: Mapping[str, str]) -> dict[str, str | None]:
        """Sends these payloads side by side. Gives, by id, why each was not taken, or None if it was."""

        async def post_all() -> list[str | None]:
            return await asyncio.gather(*(self._post(id, payload) for id, payload in payloads.items()))

        return dict(zip(payloads, self._loop.run(post_all()), strict=True))

    async def _post(self, id: str, payload: str) -> str | None:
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
            return f"the receiver did not answer in {TIMEOUT_SECONDS} s"
        except httpx.ConnectError as error:
            return f"the receiver cannot be reached ({error}): check [webhook] url"
        except httpx.HTTPError as error:
            return f"the exchange with the receiver broke off ({type(error).__name__})"
        except (httpx.InvalidURL, UnicodeError, ExceptionGroup):
            # The last is how a port number that is out of range arrives.
            return "[webhook] url is not a valid address"
        if response.is_redirect:
            return (
                f"the receiver answered {response.status_code}, and no redirect is followed: give its own URL"
            )
        return None if response.is_success else f"the receiver answered {response.status_code}"


@cache
def _trusted_certificates() -> ssl.SSLContext:
    """Loaded once, since it takes far longer than sending an event."""
    return httpx.create_ssl_context()
