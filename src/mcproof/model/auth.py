"""Credentials for a protected server, and the challenge with which it asks for them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

_WORD = r"[\w!#$%&'*+.^`|~-]+"
_PIECE = re.compile(rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')


@dataclass(frozen=True, kw_only=True)
class Auth:
    """How to get tokens, and which bad ones to try. A fixed token is simply one of the server's headers."""

    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    #: With spaces between. By default, what the server asks for.
    scope: str | None = None
    #: The only authorization server that may be given our credentials. By default, the first that the server names.
    issuer: str | None = None
    expired_token: str | None = field(default=None, repr=False)
    wrong_audience_token: str | None = field(default=None, repr=False)
    narrow_token: str | None = field(default=None, repr=False)
    #: Also try the real token with one character changed, which may put most of it in the server's logs.
    near_miss: bool = False
    #: Told each secret that turns up during a run, and its name.
    on_secret: Callable[[str, str], None] | None = field(default=None, repr=False, compare=False)

    @property
    def secrets(self) -> dict[str, str]:
        """The name of each, by its value."""
        names = ("client_secret", "expired_token", "wrong_audience_token", "narrow_token")
        return {value: f"the {name.replace('_', ' ')}" for name in names if (value := getattr(self, name))}


class TokenSource(Protocol):
    """Supplies the tokens of one server to all its connections."""

    #: The one URL whose origin may be sent them.
    url: str

    async def current(self) -> str | None: ...

    async def renewed(self, refused: str | None, headers: Mapping[str, str]) -> str | None:
        """A better token than the one that drew a 401 with these headers, if one can be had."""

    def refused(self, status: int, headers: Mapping[str, str], *, retried: bool) -> None:
        """A request ended in 401 or 403."""


def bearer_challenge(headers: Mapping[str, str]) -> dict[str, str]:
    """The parameters of the `Bearer` challenge, which may be one of several in `WWW-Authenticate`."""
    found: dict[str, str] = {}
    scheme = ""
    for piece in _PIECE.finditer(headers.get("www-authenticate", "")):
        name, quoted, bare = piece.groups()
        if quoted is None and bare is None:
            scheme = name.lower()
        elif scheme == "bearer":
            found.setdefault(name.lower(), bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    return found
