"""The stdio transport: a line of JSON for each message."""

import asyncio
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mcproof.model import clock
from mcproof.model.exchange import Exchange
from mcproof.model.server import Server, Transport
from mcproof.wire.base import SPLIT_PAUSE, Receiver, Wire
from mcproof.wire.framing import MAX_UNSENT, LineReader
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

_MOST_STRAYS = 200
#: Enough to save most of the writes, and few enough that the server works while we make the next.
_MESSAGES_A_WRITE = 16


class StdioWire(Wire):
    transport = Transport.STDIO
    child: Child

    def __init__(self, server: Server) -> None:
        self._server = server
        self._watcher: asyncio.Task[None] | None = None
        self._exit_expected = False
        self._backlog = b""
        self._burst: list[bytes] | None = None
        #: The latest messages, each with its offset in the server's stdin.
        self._latest: deque[tuple[Exchange, int]] = deque(maxlen=4)
        self._reader = LineReader(most_strays=_MOST_STRAYS)

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.child = await Child.start_server(self._server, self._read)
        self._watcher = asyncio.create_task(self._watch())

    def _read(self, data: bytes) -> None:
        for frame in self._reader.feed(data):
            self._receiver.received(frame)

    async def _watch(self) -> None:
        child = self.child
        await asyncio.wait([child.exited, child.stdout_closed], return_when=asyncio.FIRST_COMPLETED)
        await child.wait_for_output(1.0)
        status = child.exited.result() if child.exited.done() else None
        # A message that we cut short, by ending the process or by asking it to exit, is not the server's fault.
        if not self._exit_expected or (status == 0 and not self._reader.is_mid_message):
            for frame in self._reader.finish():
                self._receiver.received(frame)
        if not self._exit_expected:
            for exchange, offset in self._latest:
                exchange.unread = child.read_at_most <= offset
            how = "closed its stdout" if status is None else describe_exit(status)
            self._receiver.closed(how, orderly=status == 0)

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        if exchange is None and self.child.unsent + len(self._backlog) > MAX_UNSENT:
            return
        if exchange is not None:
            self._latest.append((exchange, self.child.written))
        if self._backlog:
            self._backlog += data + b"\n"
        elif self._burst is not None:
            self._burst.append(data)
            if len(self._burst) == _MESSAGES_A_WRITE:
                self._write_burst(self._burst)
        elif exchange is not None and exchange.split_at:
            self.child.write(data[: exchange.split_at])
            self._backlog = data[exchange.split_at :] + b"\n"
            asyncio.get_running_loop().call_later(SPLIT_PAUSE, self._flush)
        else:
            self.child.write(data + b"\n")

    @contextmanager
    def bursting(self) -> Iterator[None]:
        burst = self._burst = []
        try:
            yield
        finally:
            self._burst = None
            self._write_burst(burst)

    def _write_burst(self, burst: list[bytes]) -> None:
        self.child.write(b"\n".join([*burst, b""]))
        burst.clear()

    def _flush(self) -> None:
        self.child.write(self._backlog)
        self._backlog = b""

    async def close_stdin(self, patience: float) -> bool:
        """Close stdin, and return whether the server then exits in time."""
        self._exit_expected = True
        return await self.child.close_stdin(patience)

    def expect_exit(self) -> None:
        """Note that we are about to end the server, so that its exit is not reported as a crash."""
        self._exit_expected = True

    async def close(self, *, at_once: bool = False) -> None:
        if self._watcher is not None:
            asked_before, self._exit_expected = self._exit_expected, True
            await self.child.stop(0 if at_once or asked_before else 1.0)
            await clock.wait([self._watcher], 1.5)

    @property
    def unread(self) -> bytes:
        return self._reader.unfinished

    @property
    def stderr_mark(self) -> int:
        return self.child.stderr_mark

    def stderr_since(self, mark: int) -> str:
        return self.child.stderr_since(mark)
