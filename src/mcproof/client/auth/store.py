"""The file in which `mcproof login` keeps tokens, which only its owner can read."""

import os
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from mcproof.model.errors import AuthError, UsageError
from mcproof.model.files import locked
from mcproof.model.server import Server


class OAuthClient(msgspec.Struct, frozen=True, kw_only=True):
    """Our OAuth client at one authorization server, for one resource."""

    issuer: str
    token_endpoint: str
    resource: str
    id: str
    secret: str | None = None
    #: How the secret is sent to the token endpoint.
    method: str = "none"


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    client: OAuthClient
    access_token: str
    refresh_token: str | None = None
    scope: str = ""
    #: Shortly before the token expires, in seconds since 1970.
    renew_at: float | None = None


def token_file() -> Path:
    if named := os.environ.get("MCPROOF_TOKEN_FILE"):
        return Path(named)
    folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or os.path.expanduser("~/.config")  # noqa: PTH111 - it never raises
    return Path(folder, "mcproof", "tokens.json")


def canonical(url: str) -> str:
    """The URL as a resource indicator: no credentials, query, default port or final slash."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def load(url: str) -> Grant | None:
    """Raises AuthError."""
    return _read().get(canonical(url))


def save(url: str, grant: Grant | None) -> None:
    """Stores the server's grant, or with None removes it. Raises AuthError."""
    path, key = token_file(), canonical(url)
    try:
        if path.exists() and not path.is_file():
            raise AuthError(f"cannot keep tokens in {path}: it is not a regular file")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path):
            _write(path, {name: kept for name, kept in {**_read(), key: grant}.items() if kept})
    except OSError as error:
        raise AuthError(f"cannot write {path}: {error.strerror}") from None
    except UsageError as error:
        raise AuthError(str(error)) from None


def logout(server: Server) -> bool:
    """Forget a server's tokens. Returns whether there were any. Raises AuthError."""
    known = server.url is not None and load(server.url) is not None
    if known:
        save(server.url or "", None)
    return known


def _write(path: Path, grants: dict[str, Grant]) -> None:
    # This has mode 0600 from the start, so there is no moment at which others could open it.
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(grants)))
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _read() -> dict[str, Grant]:
    path = token_file()
    try:
        return msgspec.json.decode(path.read_bytes() or b"{}", type=dict[str, Grant])
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise AuthError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError):
        raise AuthError(f"{path} is not a file of tokens; delete it, and sign in again") from None
