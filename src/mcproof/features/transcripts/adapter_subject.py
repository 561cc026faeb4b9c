"""A Python adapter as the subject of a transcript test.

The adapter runs in its own process, so it may hang, exit, or need another Python.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from mcproof.features.transcripts.plan import Adapter, Answer, Message, SubjectError
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, StartError
from mcproof.model.exchange import Exchange
from mcproof.model.text import fence, quote
from mcproof.model.values import Json, JsonObject, is_integer
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

_RUNNER = Path(__file__).with_name("adapter_runner.py")
#: Seconds for an adapter's imports, the same as for a server's start.
_START_TIMEOUT = 60.0


class AdapterProcess:
    """Runs an adapter for one fixture after another, and restarts it if a fixture ends the process."""

    def __init__(self, adapter: Adapter, environment: Mapping[str, str]) -> None:
        self.lock = asyncio.Lock()
        self._adapter = adapter
        self._environment = {name: value for name, value in environment.items() if name not in os.environ}
        self._child: Child | None = None
        self._line = bytearray()
        self._answered: asyncio.Future[bytes] | None = None
        self._unusable = ""

    async def ready(self) -> None:
        """Start the process if needed. Raises CouldNotRun, without retrying once a start has failed."""
        adapter = self._adapter
        if not self._unusable and (self._child is None or self._child.exited.done()):
            await self.stop(0)
            command = [adapter.python, str(_RUNNER), str(adapter.file)]
            try:
                self._child = await Child.start(command, self._environment, adapter.file.parent, self._read)
                await self.ask("load", timeout=max(_START_TIMEOUT, adapter.timeout))
            except (StartError, SubjectError) as error:
                self._unusable = f"{adapter.file.name} cannot be loaded: {error}"
        if self._unusable:
            raise CouldNotRun(self._unusable)

    def _read(self, data: bytes) -> None:
        self._line += data
        if data.endswith(b"\n"):
            last, self._line = bytes(self._line.splitlines()[-1]), bytearray()
            # Python may print at start-up, before the runner has redirected stdout.
            if last.startswith(b'{"problem"') and self._answered is not None and not self._answered.done():
                self._answered.set_result(last)

    async def ask(self, method: str, argument: Json = None, *, timeout: float | None = None) -> Json:
        """Call a method of `adapter_runner.AdapterRunner`, and return its value. Raises SubjectError."""
        child, timeout = self._child, timeout or self._adapter.timeout
        assert child is not None
        answered = self._answered = asyncio.get_running_loop().create_future()
        child.write(json.dumps([method, argument]).encode() + b"\n")
        try:
            await clock.wait([answered, child.stdout_closed], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise SubjectError(await _why_no_reply(child, timeout))
        finally:
            # A late reply would be mistaken for the reply to the next request.
            if not answered.done():
                await self.stop(0)
        reply = json.loads(answered.result())
        if problem := reply["problem"]:
            raise SubjectError(f"the adapter {problem[0]}{': ' + fence(problem[1]) if problem[1] else ''}")
        return reply["value"]

    @property
    def is_running(self) -> bool:
        return self._child is not None

    async def stop(self, grace: float) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.stop(grace)


async def _why_no_reply(child: Child, timeout: float) -> str:
    if not child.stdout_closed.done():
        return f"the adapter gave no answer in {timeout:g} s"
    await child.wait_for_output()
    how = describe_exit(child.exited.result()) if child.exited.done() else "closed its output"
    last = child.stderr_since(0).strip().rpartition("\n")[2]
    return f"the adapter {how}" + (f": {fence(last)}" if last else "")


@asynccontextmanager
async def adapter_process(adapter: Adapter, environment: Mapping[str, str]) -> AsyncIterator[AdapterProcess]:
    process = AdapterProcess(adapter, environment)
    try:
        yield process
    finally:
        await process.stop(1.0)


class AdapterSubject:
    def __init__(self, process: AdapterProcess) -> None:
        self._process = process
        self.exchanges: list[Exchange] = []

    async def begin(self, header: JsonObject) -> None:
        await self._process.ready()
        await self._ask("begin", header, "nothing maps this fixture")

    async def deliver(self, message: Message) -> Answer:
        returned = await self._ask("deliver", message.body, str(message))
        if returned is None or returned is True:
            return Answer(True)
        if returned is False or returned == "":
            return Answer(False, how="with no code")
        if not isinstance(returned, str) and not is_integer(returned):
            raise SubjectError(
                f"{message}: `deliver` returned {quote(returned)}, and must return None, False or an error code"
            )
        return Answer(False, returned if isinstance(returned, str) else str(int(returned)), f"with {quote(returned)}")

    async def state(self, *, final: bool) -> Json:
        try:
            return await self._ask("state", None, "the state cannot be read")
        except SubjectError:
            if final or not self._process.is_running:
                raise
            return None

    async def end(self) -> None:
        if self._process.is_running:
            await self._ask("end", None, "`close` failed")

    async def _ask(self, method: str, argument: Json, purpose: str) -> Json:
        try:
            return await self._process.ask(method, argument)
        except SubjectError as error:
            raise SubjectError(f"{purpose}: {error}") from None
