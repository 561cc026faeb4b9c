"""A child process that never outlives us, and whose stderr never fills up and blocks it."""

import asyncio
import atexit
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from signal import Signals
from typing import Any, Self, cast

from mcproof.model.errors import StartError
from mcproof.model.records import record
from mcproof.model.server import Server
from mcproof.wire.platform import SPAWN_OPTIONS, ProcessTree, locate

STDERR_KEPT = 64 * 1024
#: Seconds between looks at what the child has started since.
_SURVEY_INTERVAL = 0.2
_IF_A_SCRIPT = "If it is a script, put its interpreter first, as in `-- python server.py`."

_trees: set[ProcessTree] = set()


@atexit.register
def kill_all() -> None:
    """The last resort, for ways out that leave no time to stop each child in turn."""
    while _trees:
        tree = _trees.pop()
        tree.survey()
        tree.kill()


class Child(asyncio.SubprocessProtocol):
    _transport: asyncio.SubprocessTransport
    _stdin: asyncio.WriteTransport
    _tree: ProcessTree

    def __init__(self, on_stdout: Callable[[bytes], None] | None) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = loop.create_future()
        self.stdout_closed: asyncio.Future[Any] = loop.create_future()
        self._stderr_closed: asyncio.Future[Any] = loop.create_future()
        self._on_stdout = on_stdout or self._keep
        self._tail = bytearray()
        self._has_spoken = False
        #: How many bytes of stderr there have been.
        self.stderr_mark = 0

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> Self:
        """With no `on_stdout`, stdout is kept along with stderr."""
        if cwd is not None and not cwd.is_dir():
            raise StartError(f"cannot start the server: the folder {cwd} does not exist")
        environment = {**os.environ, **env}
        program, *arguments = command
        child = cls(on_stdout)
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: child,
                locate(program, environment.get("PATH")),
                *arguments,
                env=environment,
                cwd=cwd,
                **SPAWN_OPTIONS,
            )
        except FileNotFoundError:
            raise StartError(f"cannot start `{program}`: no such program", fix=_how_to_name(program, cwd)) from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise StartError(f"cannot start `{program}`: {reason}", fix=_IF_A_SCRIPT) from None
        return child

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        stdout = self._transport.get_pipe_transport(1)
        # A quick command may have closed the pipe already.
        if isinstance(stdout, asyncio.ReadTransport) and hasattr(stdout, "max_size") and not stdout.is_closing():
            # asyncio would read into a new 256 KB buffer, mapped afresh each time, and pass it on a turn later.
            stdout.max_size = 64 * 1024
            vars(stdout.get_protocol())["data_received"] = partial(self.pipe_data_received, 1)
        self._tree = ProcessTree(self._transport.get_pid())
        _trees.add(self._tree)
        self._keep_surveying()

    def _keep_surveying(self) -> None:
        if not self.exited.done():
            self.survey()
            asyncio.get_running_loop().call_later(_SURVEY_INTERVAL, self._keep_surveying)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            if not self._has_spoken:
                # By now it has started its helpers, which a crash would cut loose.
                self._has_spoken = True
                self.survey()
            self._on_stdout(data)
        else:
            self._keep(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd:
            (self.stdout_closed if fd == 1 else self._stderr_closed).set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(self._transport.get_returncode() or 0)

    def _keep(self, data: bytes) -> None:
        self.stderr_mark += len(data)
        self._tail += data
        del self._tail[:-STDERR_KEPT]

    def stderr_since(self, mark: int) -> str:
        fresh = self.stderr_mark - mark
        return self._tail[-fresh:].decode(errors="replace") if fresh else ""

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def unsent(self) -> int:
        return self._stdin.get_write_buffer_size()

    def survey(self) -> None:
        """Note the child's descendants, so that they can be ended even if it dies first."""
        if not self.exited.done():
            self._tree.survey()

    async def close_stdin(self, patience: float) -> bool:
        """Returns whether the child then exited in time."""
        self.survey()
        self._stdin.close()
        await asyncio.wait([self.exited], timeout=patience)
        return self.exited.done()

    def signal(self, name: str) -> None:
        """Signal the whole tree, as a terminal or a service manager does: a launcher may pass nothing on."""
        self.survey()
        self._tree.send(Signals[name])

    async def last_words(self, patience: float = 0.5) -> None:
        """Wait for the exit status and the rest of the output. A grandchild may hold the pipes open."""
        await asyncio.wait([self.exited, self.stdout_closed, self._stderr_closed], timeout=patience)

    async def stop(self, patience: float = 1.0) -> None:
        """End the whole tree: by closing stdin, then by asking, then by force."""
        if self._tree not in _trees:
            return
        try:
            await self.close_stdin(patience)
            self._tree.terminate()
            await asyncio.wait([self.exited], timeout=2.0)
            await self.last_words(0.2)
        finally:
            self._tree.kill()
            _trees.discard(self._tree)
            await asyncio.wait([self.exited], timeout=2.0)
            if self.unsent:
                self._stdin.abort()
            self._transport.close()


@record(frozen=True, kw_only=True, eq=False, public=True)
class OwnServer(Server):
    """A server behind a URL whose process we started."""

    child: Child
    #: Starts another process at the same URL, once this one is gone. Raises StartError.
    start_again: Callable[[], Awaitable[Child]]


def _how_to_name(program: str, cwd: Path | None) -> str:
    if os.path.isfile((cwd or Path()) / program):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        return _IF_A_SCRIPT
    if " " in program:
        return "Give the command as separate words after `--`, or as one string to --server-command."
    if re.match(r"[\w.-]+:\d+(/|$)|(localhost|[\w-]+(\.[\w-]+)+)/(.*/)?(mcp|sse)/?$", program):
        return "If it is a URL, start it with http:// or https://."
    return "Check the program's name and PATH."
