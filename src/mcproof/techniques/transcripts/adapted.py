"""A Python adapter as the subject. It runs in a process of its own, so it may hang, exit, or need another Python."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from mcproof.model import clock
from mcproof.model.errors import StartError
from mcproof.model.exchange import Exchange
from mcproof.model.halts import CouldNotRun
from mcproof.model.values import Json, JsonObject, is_integer
from mcproof.model.words import fence, quote
from mcproof.techniques.transcripts.plan import Adapter, Message
from mcproof.techniques.transcripts.subject import Answer, Derailed
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

_RUNNER = Path(__file__).with_name("adapter_runner.py")
#: For an adapter's imports, as for a server's start.
_START_TIMEOUT = 60.0


class AdapterProcess:
    """It serves one fixture after another, and starts again if one of them ends it."""

    def __init__(self, adapter: Adapter, environment: Mapping[str, str]) -> None:
        self.turn = asyncio.Lock()
        self._adapter = adapter
        self._environment = {name: value for name, value in environment.items() if name not in os.environ}
        self._child: Child | None = None
        self._line = bytearray()
        self._answered: asyncio.Future[bytes] | None = None
        self._unusable = ""

    async def ready(self) -> None:
        """Raises CouldNotRun, and at once if it has before."""
        adapter = self._adapter
        if not self._unusable and (self._child is None or self._child.exited.done()):
            await self.stop(0)
            command = [adapter.python, str(_RUNNER), str(adapter.file)]
            try:
                self._child = await Child.start(command, self._environment, adapter.file.parent, self._read)
                await self.ask("load", timeout=max(_START_TIMEOUT, adapter.timeout))
            except (StartError, Derailed) as error:
                self._unusable = f"{adapter.file.name} cannot be loaded: {error}"
        if self._unusable:
            raise CouldNotRun(self._unusable)

    def _read(self, data: bytes) -> None:
        self._line += data
        if data.endswith(b"\n"):
            last, self._line = bytes(self._line.splitlines()[-1]), bytearray()
            # Python may print something of its own as it starts, before the runner can keep that apart.
            if last.startswith(b'{"problem"') and self._answered is not None and not self._answered.done():
                self._answered.set_result(last)

    async def ask(self, verb: str, argument: Json = None, *, timeout: float | None = None) -> Json:
        """Raises Derailed."""
        child, timeout = self._child, timeout or self._adapter.timeout
        assert child is not None
        answered = self._answered = asyncio.get_running_loop().create_future()
        child.write(json.dumps([verb, argument]).encode() + b"\n")
        try:
            await clock.wait([answered, child.stdout_closed], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise Derailed(await _fate_of(child, timeout))
        finally:
            # A late answer would be taken for that of the next question.
            if not answered.done():
                await self.stop(0)
        reply = json.loads(answered.result())
        if problem := reply["problem"]:
            raise Derailed(f"the adapter {problem[0]}{': ' + fence(problem[1]) if problem[1] else ''}")
        return reply["value"]

    @property
    def is_running(self) -> bool:
        return self._child is not None

    async def stop(self, patience: float) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.stop(patience)


async def _fate_of(child: Child, timeout: float) -> str:
    if not child.stdout_closed.done():
        return f"the adapter gave no answer in {timeout:g} s"
    await child.last_words()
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


class Adapted:
    def __init__(self, process: AdapterProcess) -> None:
        self._process = process
        self.exchanges: list[Exchange] = []

    async def begin(self, header: JsonObject) -> None:
        await self._process.ready()
        await self._ask("begin", header, "nothing maps this fixture")

    async def deliver(self, message: Message) -> Answer:
        said = await self._ask("deliver", message.body, str(message))
        if said is None or said is True:
            return Answer(True)
        if said is False or said == "":
            return Answer(False, how="with no code")
        if not isinstance(said, str) and not is_integer(said):
            raise Derailed(f"{message}: `deliver` returned {quote(said)}, and must return None, False or an error code")
        return Answer(False, said if isinstance(said, str) else str(int(said)), f"with {quote(said)}")

    async def state(self, *, final: bool) -> Json:
        try:
            return await self._ask("state", None, "the state cannot be read")
        except Derailed:
            if final or not self._process.is_running:
                raise
            return None

    async def end(self) -> None:
        if self._process.is_running:
            await self._ask("end", None, "`close` failed")

    async def _ask(self, verb: str, argument: Json, purpose: str) -> Json:
        try:
            return await self._process.ask(verb, argument)
        except Derailed as error:
            raise Derailed(f"{purpose}: {error}") from None
