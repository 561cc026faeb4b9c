"""Sends a server's requests to a stub with no sandbox: by proxy variables, and by `hooks` inside Node and Python."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from mcproof.model.errors import StartError
from mcproof.model.server import LaunchSpec
from mcproof.standin.certificates import TRUST_VARIABLES, authority, tls_context
from mcproof.standin.limits import relaying
from mcproof.standin.stub import StubServer
from mcproof.wire.serving import relay

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_HOOKS = Path(__file__).with_name("hooks")
#: The programs that load the hooks.
_HOOKED = r"(?:^|[/\\])(?:node|nodejs|python[\d.]*)(?:\.exe)?$"
#: These run a script that is given to them, or else a package, which may be any program.
_RUNNERS = re.compile(r"(?:uvx?|pipx|poetry|pdm|pipenv|hatch|npx|npm|pnpm|yarn)(?:\.exe|\.cmd)?")
_SCRIPT = re.compile(rf"\.(?:py|[cm]?[jt]s)$|^(?:tsx|ts-node|fastmcp|mcp)$|{_HOOKED}")
_IGNORES_HOOKS = re.compile(r"python[\d.]*(?:\.exe)?(?: -\w+)* -[a-zA-Z]*[IES]")
_REFUSAL = (
    "a stub has a `host`, and the requests of `{}` cannot be kept from the real one. Set `sandbox: true` on the "
    "server, or start it with `node` or `python`, or give it the stub's URL in the place of `host`"
)


@contextlib.asynccontextmanager
async def to_stubs(stubs: Collection[StubServer], spec: LaunchSpec) -> AsyncIterator[LaunchSpec]:
    """A launch wrapper for a server whose suite has stubs with a `host`. Raises StartError."""
    front = StubServer(others=stubs)
    try:
        async with redirected(spec, front, stubs) as changed:
            yield changed
    finally:
        await front.close()


@contextlib.asynccontextmanager
async def redirected(
    spec: LaunchSpec, front: StubServer, stubs: Collection[StubServer], local_ports: Collection[int] = ()
) -> AsyncIterator[LaunchSpec]:
    """Send all requests for other machines and for `local_ports` to `front`.

    Raises StartError if a `host` of `stubs` could be reached.
    """
    given = {**os.environ, **spec.env}
    must_catch = any(stub.hosts for stub in stubs)
    if must_catch and not loads_the_hooks(spec, given.get("PATH")):
        raise StartError(_REFUSAL.format(" ".join([Path(spec.command[0]).name, *spec.command[1:2]])))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcproof-")))
        authority().cert_pem.write_to_path(certificate := str(folder / "ca.pem"))
        secure = socket.create_server(("127.0.0.1", 0))
        ports = {"http": front.port, "https": secure.getsockname()[1]}
        await front.behave({})
        await front.serve(secure, tls_context())
        proxy = await asyncio.start_server(relaying(partial(_proxy, ports)), "127.0.0.1", 0)
        stack.callback(proxy.close)
        address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        env = dict.fromkeys(TRUST_VARIABLES, certificate)
        for name, value in (*((name, address) for name in PROXY_VARIABLES), ("no_proxy", "localhost,127.0.0.1")):
            env |= {name: value, name.upper(): value}
        preload = json.dumps(str(_HOOKS / "redirect.cjs"), ensure_ascii=False)
        env["NODE_OPTIONS"] = f"{given.get('NODE_OPTIONS', '')} --require {preload}"
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_HOOKS), given.get("PYTHONPATH")]))
        settings = {
            "local": [*local_ports, *(port for stub in stubs for port in stub.host_ports)],
            "certificate": certificate,
            # A runner starts its script through a shell.
            "allowed": _HOOKED + r"|(?:^|[/\\])(?:sh|cmd\.exe)$" * bool(_RUNNERS.fullmatch(Path(spec.command[0]).name)),
            "refusal": _REFUSAL if must_catch else "",
        }
        env["MCPROOF_REDIRECT"] = json.dumps(ports | settings)
        yield replace(spec, env={**spec.env, **env})


def loads_the_hooks(spec: LaunchSpec, path: str | None) -> bool:
    program, *arguments = spec.command
    if _RUNNERS.fullmatch(Path(program).name):
        for before, word in pairwise(spec.command):
            if _SCRIPT.search(word):
                return not _IGNORES_HOOKS.search(" ".join(arguments))
            if word not in ("run", "exec") and not word.startswith("-") and not re.fullmatch(r"--[\w-]+", before):
                break
        return False
    words = [program, *arguments]
    if not re.search(_HOOKED, program):
        file = (spec.cwd or Path()) / (program if os.sep in program else shutil.which(program, path=path) or program)
        try:
            with file.open("rb") as script:
                first_line = script.readline(1000).decode(errors="replace")
        except OSError:
            # The start fails anyway, with a better message.
            return not file.exists()
        words = first_line[2:].split() if first_line.startswith("#!") else []
    return any(re.search(_HOOKED, word) for word in words) and not _IGNORES_HOOKS.search(" ".join(words))


async def _proxy(ports: dict[str, int], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass a proxy's client on to the stub, whichever host it asks for."""
    with contextlib.suppress(EOFError, ValueError, asyncio.LimitOverrunError):
        head, port = await reader.readuntil(b"\r\n\r\n"), ports["http"]
        if head.startswith(b"CONNECT "):
            port = port if urlsplit(b"//" + head.split()[1]).port == 80 else ports["https"]
            head = b""
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = await asyncio.open_connection("127.0.0.1", port)
        other[1].write(head)
        await relay((reader, writer), other)
