"""How to reach a server, its credentials, and what may be sent to it."""

import ipaddress
import os
import re
import shlex
from collections.abc import Callable, Container, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any, Protocol, TypeAlias
from urllib.parse import urlsplit

INSECURE = "credentials are sent only over https, or to loopback"
HEADER_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_LAUNCHER = re.compile(r"(?:python[\d.]*|node|npx|uvx|bunx?|ruby|php)(?:\.exe|\.cmd)?")
_PUBLIC_WORD = re.compile(r"-\w|--[a-z-]+|run|serve|stdio")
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
    #: Called with each secret that turns up during a run, and its name.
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
        """A better token than the one that got a 401 with these headers, if one can be had."""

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


class Transport(StrEnum):
    STDIO = "stdio"
    HTTP = "http"
    SSE = "sse"


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The user's consent. `mcproof.client.policy` decides what follows from it."""

    allow_writes: bool = False
    allow_disruptive: bool = False
    read_only: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    skip_tools: tuple[str, ...] = ()
    scratch: Path | None = None
    max_calls: int | None = None
    rate: float | None = None
    #: Values for parameters, by `NAME` or `TOOL.NAME`. Text is read as JSON where the parameter takes no text.
    arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)
    #: For each tool, arguments that a test of the server's suite gives it.
    examples: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)
    #: The filters of a host's file; None enables every tool. Unlike `tools`, they are no consent to call a tool.
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()


@dataclass(frozen=True)
class LaunchSpec:
    """How a server's process is started."""

    command: tuple[str, ...]
    #: Added to our own environment.
    env: Mapping[str, str] = field(repr=False)
    cwd: Path | None
    #: File descriptors that the process inherits, besides its three pipes.
    descriptors: tuple[int, ...] = ()
    #: A folder to which the process keeps writing for a wrapper, and so is given a moment before it is killed.
    #: A sandbox has an empty folder of its own at that path, whose files are copied out once it has ended.
    outbox: Path | None = None


#: Entered before a server's process starts, and left once it has been stopped. It yields the spec to use.
LaunchWrapper: TypeAlias = Callable[[LaunchSpec], AbstractAsyncContextManager[LaunchSpec]]


class Upstream(Protocol):
    """Stands in for all that a server's process connects to. See `mcproof.standin` and `mcproof.sandbox`."""

    #: The process can change nothing outside itself.
    is_isolated: bool

    @property
    def opens_every_tool(self) -> bool:
        """Whether any tool may be called with any value."""

    @property
    def tools_with_requests(self) -> Container[str]: ...

    def launch(self, spec: LaunchSpec) -> AbstractAsyncContextManager[LaunchSpec]:
        """The last launch wrapper."""

    def begin(self, exchange: Any) -> None:
        """Put what the server sends into this exchange's `effects`, until `end`."""

    def end(self, exchange: Any) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Server:
    """A server to test: a `command` to start, a `url` to reach, or an `app` to run in our own process."""

    command: tuple[str, ...] = ()
    url: str | None = None
    #: A server object of the Python SDK or of FastMCP.
    app: object = None
    name: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    auth: Auth = field(default_factory=Auth)
    #: Set for the length of a run, so that its connections share their tokens.
    tokens: TokenSource | None = field(default=None, repr=False, compare=False)
    #: None finds out.
    transport: Transport | None = None
    protocol: str | None = None
    timeout: float = 10.0
    start_timeout: float = 60.0
    tool_timeouts: Mapping[str, float] = field(default_factory=dict)
    ca_cert: Path | None = None
    proxy: str | None = None
    policy: Policy = Policy()
    #: Start the `command` only in a sandbox, where every tool may be called.
    sandbox: bool = False
    #: Set for the length of a run, in a sandbox or with `--stand-in`.
    stand_in: Upstream | None = field(default=None, repr=False, compare=False)
    #: Its suite's stubs, by their ports.
    stubs: Mapping[int, Any] = field(default_factory=dict, repr=False)
    #: Sends its requests to the stubs that have a `host`, unless it has a `stand_in` to do that.
    redirect: LaunchWrapper | None = field(default=None, repr=False, compare=False)
    #: Every start of the `command` goes through these. Each receives the spec that the one before it yielded.
    launch_wrappers: tuple[LaunchWrapper, ...] = field(default=(), repr=False)
    #: For a suite's server: sets the suite up, and yields the server with its variables filled in. Its optional
    #: arguments are the `ServerProcess` in which to run a command behind a URL, and a handle's `prepare`.
    provider: "Callable[..., AbstractAsyncContextManager[Server]] | None" = None

    @property
    def address(self) -> str:
        """Where the server is, for messages. It leaves out the parts of a URL that hold credentials."""
        if self.url is None:
            return shlex.join(self.command)
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def is_plainly_public(self) -> bool:
        """Whether no part of the address can be a key. Masking knows only the keys that are named or shaped as one."""
        if self.url is not None:
            return all(re.fullmatch(r"[a-z]{0,12}|v\d", part) for part in urlsplit(self.url).path.split("/"))
        return all(
            _PUBLIC_WORD.fullmatch(word)
            or _LAUNCHER.fullmatch(PurePath(before).name)
            or before in ("-m", "-y", "run")
            or os.path.exists(Path(self.cwd or "", word))  # noqa: PTH110 - `Path.exists` raises on a long word
            for before, word in pairwise(self.command)
        )

    @property
    def fallback_name(self) -> str:
        if self.name or self.url:
            return self.name or self.address
        if self.app is not None:
            return str(getattr(self.app, "name", "the server"))
        # `python` or `npx` says little. What it runs says more.
        program, *arguments = (PurePath(word).name for word in self.command)
        script = next((word for word in arguments if re.fullmatch(r"\w[\w.@-]*", word)), program)
        return script if _LAUNCHER.fullmatch(program) else program

    @property
    def is_local(self) -> bool:
        return self.url is None or is_loopback(urlsplit(self.url).hostname or "")


def is_confidential(url: str) -> bool:
    """Whether what is sent to the URL is hidden from the network."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2].lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
