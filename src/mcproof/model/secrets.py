"""Finds the secrets that a server is given, so that reports can mask them and rules can spot them."""

import base64
import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, unquote

from mcproof.model.lazy import lazy_pattern
from mcproof.model.server import Server

_SECRET_NAME = re.compile(
    r"(?:^|[_.-])(?:\w*(?:key|token|secret|password|passwd|passphrase)s?|credentials?|pass|pat"
    r"|(?<=[_.-])pwd|auth|authorization|cookie|sig|signature)(?:$|[_.-])",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = lazy_pattern(
    r"public|publishable|(?:project|space|issue|sort|partition|primary|foreign|routing|cache|object)[_.-]?keys?$"
    r"|[_.-](?:file|path|dir|sock|url|uri|host|id|name|user|username|type|mode|method|header|env"
    r"|prefix|ttl|limit|provider|helper)$",
    re.IGNORECASE,
)
_NOT_SECRET = lazy_pattern(
    r"true|false|none|null|enabled|disabled|[\d.]{1,9}|\w+://.*"
    r"|(?:~|\.{0,2})/[\w ./-]*|[a-z]:[\\/].*|[\w ./\\-]+\.(?:json|pem|key|p12|pfx|txt|ya?ml)"
)
_URL_QUERY = re.compile(r"\w://[^?\s]*\?([^#\s]+)")
_URL_PASSWORD = re.compile(r"\w://[^/:\s]*:([^/\s]+)@")
_SHORTEST = 6


def secrets_of(server: Server, inherited: Mapping[str, str]) -> dict[str, str]:
    """The name of each secret, by its value. A child also gets the `inherited` environment."""
    given = list({**(inherited if server.command else {}), **server.env}.items())
    given += _options(server.command)
    given += server.headers.items()
    texts = [server.url or "", *server.command, *(value for _, value in given)]
    given += [pair for text in texts for query in _URL_QUERY.findall(text) for pair in parse_qsl(query)]
    found = {
        secret: name
        for name, value in given
        if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name)
        for secret in _parts(name, value.strip())
        if not _NOT_SECRET.fullmatch(secret.lower())
    }
    urls = [("the URL", server.url or ""), ("the proxy", server.proxy or "")]
    for name, value in [*given, *urls, *(("the command", word) for word in server.command)]:
        for password in _URL_PASSWORD.findall(value):
            found[password] = found[unquote(password)] = f"the password in {name}"
    found |= server.auth.secrets
    return {secret: name for secret, name in found.items() if len(secret) >= _SHORTEST}


def credential_headers(server: Server) -> dict[str, str]:
    """The headers by which the server knows us. Beside `Authorization`, any other is taken to be a gateway's."""
    headers = {name.title(): value for name, value in server.headers.items()}
    if "Authorization" in headers:
        return {"Authorization": headers["Authorization"]}
    return {
        name: value for name, value in headers.items() if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name)
    }


def is_distinctive(secret: str) -> bool:
    """Whether finding the text in a reply proves anything. `postgres` and `changeme` do not."""
    return len(secret) >= 16 or (len(secret) >= 8 and not secret.isdigit() and any(map(str.isdigit, secret)))


def _options(command: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for word, following in zip(command, (*command[1:], ""), strict=False):
        name, equals, value = word.partition("=")
        # A header comes first, because a base64 value ends in `=`.
        if header := re.fullmatch(r"(?:--?[\w-]+=)?([\w-]+):(?!//) *(.+)", word):
            yield header[1], header[2]
        if equals and ":" not in name:
            yield name, value
        elif word.startswith("--") and not following.startswith("-"):
            yield word, following


def _parts(name: str, value: str) -> Iterator[str]:
    scheme, _, token = value.partition(" ")
    if name.lower() == "cookie":
        yield from (cookie.partition("=")[2] for cookie in value.split(";"))
    elif token and scheme.lower() in ("bearer", "basic", "token"):
        yield token.strip()
        if scheme.lower() == "basic":
            try:
                yield base64.b64decode(token).decode().partition(":")[2]
            except ValueError:
                return
    else:
        yield value
