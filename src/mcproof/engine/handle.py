"""Starts, restarts and stops one server, and holds its clients and the findings of the passive rules."""

import asyncio
import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import Connection
from mcproof.client.connector import Connector
from mcproof.client.policy import LEFT_OUT
from mcproof.engine.results import ResultBuilder, restart_failure, result_of, start_failure
from mcproof.model.catalog import TOOLS
from mcproof.model.completeness import advice_for
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Result, ServerSummary
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server
from mcproof.model.values import as_text
from mcproof.redaction.results import Redactor
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import STARTS, SURVIVES
from mcproof.schema.build import TOKEN
from mcproof.wire.base import LIVE, Interception, NotRecorded
from mcproof.wire.process import ServerProcess

#: Seconds after a reply in which work that the call left running may still end the server.
GRACE = 0.1


class ServerHandle:
    """Starts a server on `connect`. Leaving the `async with` block stops it, whichever way the block is left."""

    def __init__(
        self,
        server: Server,
        redactor: Redactor,
        process: ServerProcess | None = None,
        interception: Interception = LIVE,
    ) -> None:
        """`process` is for handles that share one command behind a URL. The caller then stops it."""
        self.process = process or ServerProcess()
        #: The tools of the other servers in the run. Set it before `connect`.
        self.known_tools: Collection[str] = ()
        self.interception = interception
        self.redactor = redactor
        self._configure(server)
        self.result_builder = ResultBuilder()
        self.clients: list[ProtocolClient] = []
        self._provider_stack = AsyncExitStack()
        self.start_error: StartError | None = None
        #: Internal errors of mcproof, each with its revision. They are reported whichever rules are selected.
        self.errors: list[tuple[Finding, str]] = []

    def _configure(self, server: Server) -> None:
        self._monitor = self.observer()
        self.connector = Connector(server, self._monitor, self.process, self.interception)
        self.server = self.connector.server
        self.redactor.secrets.learn(server, os.environ)
        if self.connector.token_provider is not None:
            self.connector.token_provider.on_secret(self.redactor.secrets.add)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close(at_once=error is not None)

    async def close(self, *, at_once: bool = False) -> None:
        try:
            for client in self.clients:
                await client.close(at_once=at_once)
        finally:
            await self._provider_stack.aclose()

    @property
    def name(self) -> str:
        own = as_text(self.clients[0].session.server_info.get("name")) if self.clients else ""
        return self.redactor.text(self.server.name or own or self.server.fallback_name)[:100]

    def observer(self) -> Monitor:
        """Return the monitor for this server's traffic. A subclass may supply its own."""
        return Monitor(self.record)

    def record(self, finding: Finding, session: Session) -> None:
        """Keep a finding for the report. A death is ignored once our credentials have been refused."""
        if finding.rule is not SURVIVES or not self.connector.availability.signed_out:
            self.result_builder.add(finding, session)

    async def connect(self) -> ProtocolClient:
        """Start the server and return its first client. Raises StartError, which is also kept for the report."""
        try:
            if self.server.provider is not None:
                self._configure(await self._provider_stack.enter_async_context(self.server.provider(self.process)))
            self.connector.call_policy.known_tools.update(self.known_tools)
            return self._add_client(await self.connector.first())
        except NotSent as reason:
            self.start_error = StartError(f"the server was not reached: {reason}")
        except StartError as error:
            self.start_error = error
        raise self.start_error

    async def connect_and_list_tools(self) -> ProtocolClient:
        """Connect, and list the tools, whose schemas the rules need. Raises StartError or NotSent."""
        client = await self.connect()
        if client.session.offers("tools"):
            # An MCP client that was recorded through the proxy need not have listed them.
            with contextlib.suppress(NotRecorded):
                await client.load(TOOLS)
        return client

    async def connect_in_other_era(self) -> ProtocolClient | None:
        """Return a client in the other protocol generation, or None if the server does not speak it."""
        try:
            connection = await self.connector.other_era(self.clients[0].session)
        except NotSent:
            return None
        except StartError as error:
            self.connector.availability.give_up(error)
            return None
        return None if connection is None else self._add_client(connection)

    def _add_client(self, connection: Connection) -> ProtocolClient:
        self.record(STARTS.held, connection.session)
        self.clients.append(ProtocolClient(self.connector, connection))
        return self.clients[-1]

    def summaries(self) -> Iterator[ServerSummary]:
        call_policy, transport = self.connector.call_policy, self.connector.transport.value
        if self.start_error is not None:
            yield ServerSummary(name=self.name, transport=transport)
        for session in self._sessions():
            uncalled = [tool for tool in session.tools.values() if not call_policy.calls[tool.name]]
            withheld = Counter(filter(None, (call_policy.access(tool).withheld for tool in uncalled)))
            yield ServerSummary(
                name=self.name,
                transport=transport,
                revision=session.revision,
                version=as_text(session.server_info.get("version")),
                tools=len(session.tools),
                tools_called=len(session.tools) - len(uncalled),
                tools_succeeded=len(self._monitor.tools_that_worked & session.tools.keys()),
                called={
                    name: name in self._monitor.tools_that_worked for name in session.tools if call_policy.calls[name]
                },
                tools_left_out=withheld[LEFT_OUT],
                tools_withheld=dict(withheld),
            )

    def why_untested(self) -> str:
        """Return the cause and the next step if every call was refused or the tools could not be listed."""
        if status := self.connector.availability.refusal_status:
            return f"No call to {self.name} succeeded: they were refused with HTTP {status}. {advice_for(status)}"
        listings = [client.walks[TOOLS] for client in self.clients if TOOLS in client.walks]
        if listings and not any(listing.pages[0].succeeded for listing in listings):
            return f"The tools of {self.name} could not be listed: {self.clients[0].catalog_gaps()}. Mend that first."
        return ""

    def results(self, rules: Collection[Rule], untested: str | None) -> Iterator[Result]:
        """Yield the server's results. `untested` is the reason for a rule with no verdict; None omits such rules."""
        if self.start_error is not None:
            yield start_failure(self.start_error, self.name)
        for session in self._sessions():
            applicable = [rule for rule in rules if rule.applies(session)]
            yield from self.result_builder.results(self.name, session.revision, applicable, untested)
        yield from (result_of(error, self.name, revision) for error, revision in self.errors)
        if (lost := self.connector.availability.lost) is not None and self.clients:
            yield restart_failure(lost, self.name, self.clients[-1].session.revision)

    def _sessions(self) -> list[Session]:
        sessions = {client.session.revision: client.session for client in self.clients}
        return [sessions[revision] for revision in sorted(sessions, reverse=True)]


class HandleGroup:
    """The handles through which a suite's identities share one server, which is launched again after a crash.

    A new launch may get another port, so each identity then needs a new handle.
    """

    def __init__(self, start: Callable[[ServerProcess], Awaitable[Server]]) -> None:
        """`start` makes the server reachable, with any command behind its URL in the given process."""
        self.process = ServerProcess()
        #: The handles of the current launch, by identity. The default identity is "".
        self.handles: dict[str, ServerHandle] = {}
        self._start = start
        self._launched: Server | None = None
        self._launching = asyncio.Lock()
        #: The command has exited, and the server that it launched is still running.
        self._detached = False

    async def launch(self) -> Server:
        """Start the server unless it has been started, and return its settings. Raises StartError."""
        async with self._launching:
            if self._launched is None:
                self._launched = await self._start(self.process)
            return self._launched

    async def is_down(self) -> bool:
        """Whether a server that we started behind a URL needs a new process. Over stdio, the client restarts it."""
        child = self.process.child
        if child is None or self._launched is None:
            return False
        default_first = [self.handles[identity] for identity in sorted(self.handles, key=bool)]
        clients = [handle.clients[0] for handle in default_first if handle.clients]
        if child.exited.done() and not self._detached and not any(c.connection.ended_by for c in clients):
            # It ended with no call in flight, so nothing has reported that yet.
            with contextlib.suppress(NotSent):
                self._detached = not clients or await clients[0].confirm_alive(again=True)
        for client in (client for client in clients if client.connection.ended_by):
            # The crash or the hang has its finding, and is no reason to give up on the run.
            client.connector.availability.lost = None
        return any(client.connection.ended_by for client in clients)

    async def stop_if_down(self) -> None:
        """Close every handle of a crashed or hung server and stop it, so that `launch` starts a new one."""
        if await self.is_down():
            try:
                for handle in list(self.handles.values()):
                    await handle.close(at_once=True)
            finally:
                await self.stop()

    async def stop(self) -> None:
        self._launched, self._detached, self.handles = None, False, {}
        await self.process.stop()


async def confirm_survival(client: ProtocolClient, grace: float = GRACE) -> None:
    """Wait until `grace` seconds after the latest reply, and then send a request that is known to work.

    A death is reported through the client's observer.
    """
    connection = client.connection
    if connection.latest is None or client.connector.replays or client.call_policy.messages_left < 1:
        return
    while not connection.ended_by and (left := grace - (connection.latest.age - connection.latest.elapsed)) > 0:
        await asyncio.sleep(min(left, 0.02))
    with contextlib.suppress(NotSent):
        await client.confirm_alive(again=grace > 0)


@contextlib.contextmanager
def cleaning_scratch(folder: Path | None) -> Iterator[None]:
    """Remove what the block made in the user's scratch folder, and nothing else.

    Every path that we give a tool starts with a token, so a new entry with such a name is ours.
    """
    before = _entries(folder)
    try:
        yield
    finally:
        for path in _entries(folder) - before:
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _entries(folder: Path | None) -> set[Path]:
    return {path for path in folder.iterdir() if TOKEN.match(path.name)} if folder and folder.is_dir() else set()
