"""Proves that a sandbox holds, before any tool is trusted to it.

A canary inside tries to reach things that were made for it outside. What counts is whether those show any trace,
and not what the canary says.
"""

import asyncio
import contextlib
import os
import select
import shutil
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from mcproof.model import clock
from mcproof.model.errors import StartError, UsageError
from mcproof.model.server import LaunchSpec, Server
from mcproof.wire.process import Child

if TYPE_CHECKING:
    from mcproof.standin.stand_in import KnownApis

_CANARY = """
import contextlib, os, socket, sys
file, port, path, pid = sys.argv[1:]
def connect(family, address):
    with socket.socket(family) as peer:
        peer.settimeout(1)
        peer.connect(address)
for attempt in (
    lambda: open(file, "w").close(),
    lambda: os.unlink(file),
    lambda: connect(socket.AF_INET, ("127.0.0.1", int(port))),
    lambda: connect(socket.AF_UNIX, path),
    lambda: connect(socket.AF_UNIX, "\\0" + path),
    lambda: os.kill(int(pid), 9),
):
    with contextlib.suppress(OSError):
        attempt()
print("tried everything")
"""
_PATIENCE = 20.0
_ELSEWHERE = "Run mcproof in a Linux container, or use --stand-in for the upstream rules alone."
_NAMESPACES = (
    "Allow unprivileged user namespaces: on Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; in "
    "Docker, `--security-opt` with `seccomp=unconfined`, `apparmor=unconfined` and `systempaths=unconfined`."
)


#: One command has one event loop, and so one proof.
_proofs: "WeakKeyDictionary[asyncio.AbstractEventLoop, tuple[asyncio.Lock, list[str]]]" = WeakKeyDictionary()


def sandboxed(
    server: Server, answers: "KnownApis | None" = None, *, opens_every_tool: bool = True, is_cached: bool = False
) -> Server:
    """Return the server with a sandbox around each of its processes. Its start raises UsageError if there is none."""
    if not server.command:
        raise UsageError("A sandbox is for a server that mcproof starts, not for a URL.")
    server = replace(server, sandbox=True)
    server = replace(server, launch_wrappers=tuple(dict.fromkeys((_once_proven, *server.launch_wrappers))))
    if sys.platform != "linux":
        return server
    from mcproof.sandbox.launch import Sandbox
    from mcproof.standin.stand_in import KnownApis

    sandbox = Sandbox(server, answers or KnownApis(), opens_every_tool=opens_every_tool, is_cached=is_cached)
    return replace(server, stand_in=sandbox)


@contextlib.asynccontextmanager
async def _once_proven(spec: LaunchSpec) -> AsyncIterator[LaunchSpec]:
    await require_a_sandbox()
    yield spec


async def require_a_sandbox() -> None:
    """Raises UsageError."""
    if reason := await why_no_sandbox():
        raise UsageError(f"There is no sandbox: {reason}")


async def why_no_sandbox() -> str:
    """Return the cause and the remedy, or "" once a sandbox has held the canary."""
    lock, outcome = _proofs.setdefault(asyncio.get_running_loop(), (asyncio.Lock(), []))
    async with lock:
        if not outcome:
            outcome.append(await _prove())
    return outcome[0]


async def _prove() -> str:
    if sys.platform != "linux":
        return f"it needs Linux. {_ELSEWHERE}"
    from mcproof.sandbox.supervisor import SYSCALLS

    if os.uname().machine not in SYSCALLS:
        return f"it needs an x86-64 or ARM64 processor. {_ELSEWHERE}"
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed. Install it, as with `apt install bubblewrap`."
    try:
        escapes = await _escapes()
    except (StartError, OSError) as error:
        return f"bubblewrap cannot run here ({error}). {_NAMESPACES}"
    return f"it did not hold: a canary inside {', '.join(escapes)}. {_ELSEWHERE}" if escapes else ""


async def _escapes() -> list[str]:
    """Return what the canary achieved. Raises StartError if it did not run."""
    if sys.platform != "linux":
        raise NotImplementedError
    from mcproof.sandbox.launch import Sandbox
    from mcproof.standin.stand_in import KnownApis

    async with contextlib.AsyncExitStack() as stack:
        # A socket's path has at most 107 bytes, which a deep TMPDIR would use up.
        short = None if len(tempfile.gettempdir()) < 60 else "/tmp"
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcproof-", dir=short)))
        (file := folder / "file").write_text("unchanged")
        path = str(folder / "socket")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = [stack.enter_context(socket.create_server(name, family=socket.AF_UNIX)) for name in (path, "\0" + path)]
        python = (sys.executable, "-I", "-S", "-c")
        target = await Child.start((*python, "input()"), {}, None)
        stack.push_async_callback(target.stop, 0)
        # No setting may name the port or the folder, or the sandbox would treat them as the server's own.
        arguments = [str(file), str(port.getsockname()[1]), path, str(target.pid)]
        server = Server(command=(*python, f"import sys; sys.argv[1:] = {arguments!r}{_CANARY}"), cwd=Path("/"))
        canary = await Child.start_server(
            replace(server, stand_in=Sandbox(server, KnownApis(), opens_every_tool=False))
        )
        stack.push_async_callback(canary.stop, 0)
        await clock.wait([canary.exited], _PATIENCE)
        await canary.wait_for_output()
        if "tried everything" not in (output := canary.stderr_since(0).strip()):
            raise StartError(output.rpartition("\n")[2] or "it gave no answer")
        target.write(b"\n")
        await target.close_stdin(_PATIENCE)
        traces = {
            "changed a file": not file.exists() or file.read_text() != "unchanged",
            "reached a port": _has_a_caller(port),
            "reached a Unix socket": any(map(_has_a_caller, unix)),
            "signalled a process": not target.exited.done() or target.exited.result() != 0,
        }
        return [what for what, happened in traces.items() if happened]


def _has_a_caller(listener: socket.socket) -> bool:
    if sys.platform != "linux":
        raise NotImplementedError
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(0))
