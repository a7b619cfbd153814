"""The named tokens that open `/v1` and the console, and what each role may do."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from ebbtide_store import InvalidInput

# Each role may do all that the roles before it may.
Role = Literal["viewer", "privacy", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

# The name under which the audit shows EBBTIDE_API_TOKEN.
SINGLE_TOKEN_NAME = "default"
_SHORTEST_SECRET = 20
_MOST_TOKENS = 1000


@dataclass(frozen=True)
class Token:
    name: str
    role: Role
    secret: str = field(repr=False)

    def may(self, needed: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(needed)


def parse(named: str | None, single: str | None) -> list[Token]:
    """Reads EBBTIDE_API_TOKENS and EBBTIDE_API_TOKEN. No error quotes them, as any part may be a secret."""
    tokens = []
    if named is not None:
        entries = [entry.strip() for entry in named.split(",") if entry.strip()]
        if not 0 < len(entries) <= _MOST_TOKENS:
            raise InvalidInput(
                f"EBBTIDE_API_TOKENS needs 1 to {_MOST_TOKENS:,} of NAME:ROLE:SECRET, separated by commas"
            )
        tokens = [_token(entry, f"entry {n} of EBBTIDE_API_TOKENS") for n, entry in enumerate(entries, 1)]
    if single is not None:
        tokens.append(Token(SINGLE_TOKEN_NAME, "admin", _checked_secret(single, "EBBTIDE_API_TOKEN")))
    if len({token.secret for token in tokens}) < len(tokens):
        raise InvalidInput(
            "two API tokens have one secret, so the audit could not tell them apart: change one"
        )
    if len({token.name.lower() for token in tokens}) < len(tokens):
        raise InvalidInput(
            "two API tokens have one name, so the audit could not tell them apart: rename one. "
            f"EBBTIDE_API_TOKEN has the name {SINGLE_TOKEN_NAME}."
        )
    return tokens


def find(tokens: Iterable[Token], secret: str) -> Token | None:
    """The token with this secret. Digests are compared, so the time taken reveals not even a length."""
    given = _digest(secret)
    matches = [token for token in tokens if hmac.compare_digest(given, _digest(token.secret))]
    return matches[0] if matches else None


def _token(entry: str, where: str) -> Token:
    name, _, rest = entry.partition(":")
    role, _, secret = rest.partition(":")
    if not secret:
        raise InvalidInput(f"{where} is not NAME:ROLE:SECRET. A secret cannot contain a comma.")
    if not re.fullmatch("[A-Za-z0-9_.@+-]{1,100}", name):
        raise InvalidInput(f"the name in {where} must be 1 to 100 letters, digits or signs among _.@+-")
    if role not in ROLES:
        raise InvalidInput(f"the role in {where} must be one of {', '.join(ROLES)}")
    return Token(name, role, _checked_secret(secret, f"the secret in {where}"))


def _checked_secret(secret: str, what: str) -> str:
    if not (len(secret) >= _SHORTEST_SECRET and re.fullmatch("[!-~]+", secret)):
        raise InvalidInput(
            f"{what} is too short, or cannot go in a header: it needs at least {_SHORTEST_SECRET} "
            "ASCII characters, with no space. `openssl rand -hex 32` makes one."
        )
    return secret


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
