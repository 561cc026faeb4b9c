"""Starts a server in a sandbox, and connects the sandbox's ports to the stand-in."""

import asyncio
import contextlib
import errno
import json
import os
import re
import shutil
import socket
import stat
import sys
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from mcproof.heuristics.upstream import ports_in
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.server import LaunchSpec, Server
from mcproof.model.upstream import OVER_LIMIT
from mcproof.model.values import Json, JsonObject
from mcproof.sandbox.folders import named_folders
from mcproof.sandbox.packages import OFFLINE, fetch_package
from mcproof.sandbox.supervisor import LARGEST_MESSAGE, identities
from mcproof.standin.certificates import TRUST_VARIABLES, authority
from mcproof.standin.limits import relaying
from mcproof.standin.redirect import PROXY_VARIABLES
from mcproof.standin.stand_in import KnownApis, StandIn
from mcproof.wire.serving import Streams, relay

_CERTIFICATE = "/.mcproof/ca.pem"
#: Every name resolves to this. It is public, as servers refuse private ones, and no packet leaves the sandbox.
_ADDRESS = "11.0.0.1"
_MOST_PORTS = 50
_LARGEST_OUTBOX, _MOST_OUTBOX_FILES = 256 * 2**20, 10_000
#: Seconds that the supervisor may take to answer.
_PATIENCE = 10
_OUTER = (
    *("--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--unshare-net", "--unshare-pid"),
    *("--as-pid-1", "--unshare-ipc", "--unshare-uts"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", "/"),
)
_RUN_SUPERVISOR = "import sys; sys.path.append({!r}); from mcproof.sandbox.supervisor import main; main()"


@dataclass(frozen=True)
class Limits:
    memory: int = 4 * 2**30
    disk: int = 2**30
    processes: int = 256
    #: False uses none, as on a kernel that has none for ordinary users.
    overlays: bool = True


LIMITS = Limits()


class _Supervisor:
    """mcproof's end of the socket to the supervisor of one sandbox."""

    def __init__(self, channel: socket.socket, counters: int) -> None:
        """`counters` is the sandbox's own /proc/net/snmp."""
        self._channel = channel
        self._counters = counters
        self._asking = asyncio.Lock()
        #: A request went unanswered, so a later reply might be to that one.
        self._is_lost = False
        #: Where the server has accepted a connection. To try elsewhere would count as a failed one.
        self._listens_at = ""
        #: Our own connections that were refused, as they are once the server has died.
        self._refused = 0

    async def ask(self, request: JsonObject) -> tuple[Json, list[int]]:
        """Raises NotSent."""
        async with self._asking:
            if not self._is_lost:
                self._is_lost = True
                with contextlib.suppress(OSError, ValueError):
                    # One message must fit in the socket's buffer, which the long sample files do only if compressed.
                    self._channel.send(zlib.compress(json.dumps(request).encode()))
                    reply = await asyncio.wait_for(_receive(self._channel), _PATIENCE)
                    self._is_lost = False
                    return reply
            raise NotSent("the sandbox has ended")

    async def connect(self, host: str, port: int) -> Streams:
        """Connect to a loopback port inside. Raises OSError or NotSent."""
        for address in [self._listens_at] if self._listens_at else dict.fromkeys((host, "127.0.0.1", "::1")):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            _, (descriptor,) = await self.ask({"do": "socket", "family": family})
            inside = socket.socket(fileno=descriptor)
            # On loopback a connection is made or refused at once.
            inside.settimeout(1)
            if not (error := inside.connect_ex((address, port))):
                self._listens_at = address
                return await asyncio.open_connection(sock=inside)
            inside.close()
            self._refused += error == errno.ECONNREFUSED
        raise ConnectionRefusedError

    def failed_connections(self) -> int:
        """Return the kernel's count `Tcp: AttemptFails`, without our own attempts."""
        with open(self._counters, "rb", closefd=False) as counters:
            counters.seek(0)
            return int(counters.read().rpartition(b"\nTcp:")[2].split()[6]) - self._refused


class Sandbox(StandIn):
    """Runs each process of one server in a new sandbox. `canary.sandboxed` makes one that is proven first."""

    is_isolated = True

    def __init__(self, server: Server, answers: KnownApis, *, opens_every_tool: bool, is_cached: bool = False) -> None:
        """With `is_cached`, the server has run before, so that `npx` or `uvx` has its package."""
        super().__init__(answers)
        self._opens_every_tool = opens_every_tool
        self._has_launched = False
        #: The folders that the server's settings point to.
        self.folders = named_folders(server)
        #: The files that `plant_bytes` has made, for a replay to make again in a new sandbox.
        self.samples: dict[str, bytes] = {}
        self._server = server
        self._is_cached = is_cached
        self._supervisor: _Supervisor | None = None

    @property
    def opens_every_tool(self) -> bool:
        # Whatever answers at a URL whose command we have not started is in no sandbox.
        return self._opens_every_tool and self._has_launched

    @contextlib.asynccontextmanager
    async def launch(self, spec: LaunchSpec) -> AsyncIterator[LaunchSpec]:
        if not self._server.is_local:
            raise UsageError(f"{self._server.address} is not on loopback, so a sandbox cannot serve it.")
        _require_the_program(spec)
        if not self._is_cached:
            await fetch_package(spec, self._server.start_timeout)
            self._is_cached = True
        own_port = _port_of(self._server.url)
        named = ports_in({**os.environ, **spec.env}, spec.command)[:_MOST_PORTS]
        stubs = {**self._server.stubs, **self.answers.stubs}
        named += [port for each in stubs.values() for port in each.host_ports]
        ports = sorted({80, 443, *named, *self.answers.ports[:_MOST_PORTS], *stubs} - {own_port})
        settings = self._settings(spec, ports)

        async def serve_inside() -> None:
            """Take over the sockets that the supervisor has opened. Until then, connections wait in their queues."""
            _, (counters, outbox, *descriptors) = await _receive(channel)
            # From now on the supervisor's exit closes the channel.
            theirs.close()
            stack.callback(os.close, counters)
            stack.callback(os.close, outbox)
            if spec.outbox:
                stack.callback(_copy_out, outbox, spec.outbox)
            resolver, *listeners = (stack.enter_context(socket.socket(fileno=each)) for each in descriptors)
            self._supervisor = supervisor = _Supervisor(channel, counters)
            stack.callback(self._forget, supervisor)
            transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(_Resolver, sock=resolver)
            stack.callback(transport.close)
            for listener, port in zip(listeners, ports, strict=True):
                if port in self._server.stubs:
                    stack.callback((await asyncio.start_server(relaying(partial(_to_stub, port)), sock=listener)).close)
                else:
                    await stub.serve(listener)

        async with contextlib.AsyncExitStack() as stack, self.serving(self._server.stubs.values()) as stub:
            channel, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            channel.send(json.dumps(settings).encode())
            channel.setblocking(False)
            if own_port:
                stack.callback((await self._forward(own_port)).close)
            python = [sys.executable, "-I", "-S", "-c", _RUN_SUPERVISOR.format(str(Path(__file__).parents[2]))]
            serving = asyncio.create_task(serve_inside())
            self._has_launched = True
            try:
                yield LaunchSpec(
                    (settings["bwrap"], *_OUTER, "--", *python, str(theirs.fileno()), *spec.command),
                    {**spec.env, **OFFLINE, **dict.fromkeys(TRUST_VARIABLES, _CERTIFICATE)},
                    spec.cwd,
                    (theirs.fileno(),),
                    spec.outbox,
                )
            finally:
                serving.cancel()
                await asyncio.wait([serving])

    def _settings(self, spec: LaunchSpec, ports: list[int]) -> JsonObject:
        """The supervisor's first message."""
        if sys.platform != "linux":
            raise NotImplementedError
        return vars(LIMITS) | {
            "bwrap": str(Path(shutil.which("bwrap") or "bwrap").absolute()),
            "outside": identities(),
            "uid": os.getuid(),
            "gid": os.getgid(),
            "cwd": os.path.realpath(spec.cwd or "."),
            "folders": [str(folder) for folder in {*_usual_folders({**os.environ, **spec.env}), *self.folders}],
            "ports": ports,
            "outbox": spec.outbox and str(spec.outbox),
            "files": {_CERTIFICATE: authority().cert_pem.bytes().decode(), **_resolver_settings()},
            "unset": PROXY_VARIABLES,
            "over_limit": OVER_LIMIT,
        }

    def _forget(self, supervisor: _Supervisor) -> None:
        if self._supervisor is supervisor:
            self._supervisor = None

    @property
    def _running(self) -> _Supervisor:
        if self._supervisor is None:
            raise NotSent("the sandbox has ended")
        return self._supervisor

    async def _forward(self, port: int) -> asyncio.Server:
        """Listen on the server's port outside, and pass each connection to the same port inside."""
        host = urlsplit(self._server.url or "").hostname or ""
        host = host if re.fullmatch(r"[\d.:]+", host) else "127.0.0.1"

        async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError, NotSent):
                await relay((reader, writer), await self._running.connect(host, port))

        try:
            return await asyncio.start_server(forward, host, port)
        except OSError as error:
            raise StartError(f"cannot pass port {port} into the sandbox: {error.strerror}") from None

    async def changes(self) -> dict[str, str]:
        """Return the files that were `created`, `changed` or `deleted` since the last call. Raises NotSent."""
        return dict((await self._running.ask({"do": "changes"}))[0])

    async def used_folders(self) -> list[str]:
        """Return the folders that the server has written in, and left no file in. Raises NotSent."""
        return list((await self._running.ask({"do": "folders"}))[0])

    async def plant(self, files: dict[str, str], links: dict[str, str], emptied: list[str]) -> None:
        """Empty these folders, and then make files and links, for the server alone. Raises NotSent."""
        await self._running.ask({"do": "plant", "files": files, "links": links, "emptied": emptied})

    async def plant_bytes(self, files: Mapping[str, bytes]) -> None:
        self.samples |= files
        await self.plant({name: data.decode("latin-1") for name, data in files.items()}, {}, [])

    async def read_bytes(self, path: Path, most: int) -> bytes | None:
        """Return the start of a file as the server sees it. None if it is no plain file. Raises NotSent."""
        text, _ = await self._running.ask({"do": "read", "name": str(path), "most": most})
        return None if text is None else text.encode("latin-1")

    def failed_connections(self) -> int:
        return super().failed_connections() + (self._supervisor.failed_connections() if self._supervisor else 0)


def _copy_out(outbox: int, folder: Path) -> None:
    """Copy the plain files of a sandbox's outbox, which the descriptor keeps alive. No link is followed."""
    if sys.platform != "linux":
        raise NotImplementedError
    room = _LARGEST_OUTBOX
    for name in os.listdir(outbox)[:_MOST_OUTBOX_FILES]:
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.lstat(name, dir_fd=outbox).st_mode):
                with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=outbox), "rb") as file:
                    room -= (folder / name).write_bytes(file.read(min(room, os.fstat(file.fileno()).st_size)))


def _require_the_program(spec: LaunchSpec) -> None:
    """Raises StartError. From inside, a missing program would look like a server that exits."""
    program, cwd = spec.command[0], spec.cwd or Path()
    if not cwd.is_dir():
        raise StartError(f"cannot start the server: the folder {cwd} does not exist")
    path = spec.env.get("PATH", os.environ.get("PATH", os.defpath))
    # With an absolute program, the join is that program.
    places = [""] if "/" in program else path.split(os.pathsep)
    if not any(os.path.exists(cwd / place / program) for place in places):  # noqa: PTH110
        raise StartError(f"cannot start `{program}`: no such program", fix="Check the program's name and PATH.")


async def _receive(channel: socket.socket) -> tuple[Json, list[int]]:
    if sys.platform != "linux":
        raise NotImplementedError
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor := channel.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    data, descriptors, _, _ = socket.recv_fds(channel, LARGEST_MESSAGE, _MOST_PORTS * 2)
    return json.loads(data), descriptors


async def _to_stub(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await relay((reader, writer), await asyncio.open_connection("127.0.0.1", port))


def dns_answer(query: bytes) -> bytes:
    """Answer a question for an IPv4 address with `_ADDRESS`, and any other with no records."""
    question = query[12 : query.find(b"\0", 12) + 5]
    is_for_an_address = question.endswith(b"\0\0\1\0\1")
    record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(_ADDRESS)
    header = query[:2] + b"\x81\x80\0\1\0" + bytes([is_for_an_address]) + bytes(4)
    return header + question + record * is_for_an_address


class _Resolver(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: Json = transport

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        self._transport.sendto(dns_answer(data), addr)


def _resolver_settings() -> dict[str, str]:
    """With no such file, resolvers ask 127.0.0.1 anyway."""
    path = Path("/etc/resolv.conf")
    return {os.path.realpath(path): "nameserver 127.0.0.1\n"} if path.exists() else {}


def _port_of(url: str | None) -> int:
    parts = urlsplit(url or "")
    return parts.port or {"http": 80, "https": 443}.get(parts.scheme, 0)


def _usual_folders(env: Mapping[str, str]) -> Iterator[Path]:
    home = Path(env.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 - Path.home raises for a user who has none
    below = (".cache", ".config", ".local/share", ".local/state", ".npm", ".npm/_npx", ".cache/uv")
    folders = (home, *(home / name for name in below), Path(env.get("TMPDIR", "/tmp")), Path("/tmp"), Path("/var/tmp"))
    return (folder.resolve() for folder in folders if os.path.isdir(folder))  # noqa: PTH112
