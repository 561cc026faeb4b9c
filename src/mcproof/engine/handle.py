"""Starts, restarts and stops one server, and holds its clients and the findings of the passive rules."""

import asyncio
import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import Connection
from mcproof.client.connector import Connector
from mcproof.client.policy import LEFT_OUT
from mcproof.engine.results import ResultBuilder, restart_failure, result_of, start_failure
from mcproof.engine.unjudged import why_unjudged
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Result, ServerSummary, advice_for
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server
from mcproof.model.values import as_text
from mcproof.redaction.results import Redactor
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import STARTS, SURVIVES
from mcproof.rules.upstream import unless_excused
from mcproof.sandbox import with_sandbox
from mcproof.schema.build import TOKEN
from mcproof.wire import debug
from mcproof.wire.base import LIVE, Interception, NotRecorded
from mcproof.wire.process import ServerProcess

#: Seconds after a reply in which work that the call left running may still end the server.
GRACE = 0.1


class ServerHandle:
    """Starts a server on `connect`. Leaving the `async with` block stops it, whichever way the block is left."""

    #: See `Connector.keeps_history`. Set it before `connect`.
    keeps_history = False

    def __init__(
        self,
        server: Server,
        redactor: Redactor,
        owner: "ServerHandle | None" = None,
        prepare: Callable[[Server], Server] = with_sandbox,
    ) -> None:
        """An `owner` starts and stops the command behind the URL, which this handle then shares.

        `prepare` gives the settings their stand-in, if they need one and do not have it yet.
        """
        self._prepare = prepare
        self.owner: ServerHandle = owner or self
        self.process: ServerProcess = owner.process if owner else ServerProcess()
        #: The tools of the other servers in the run. Set it before `connect`.
        self.known_tools: Collection[str] = ()
        self.redactor = redactor
        debug.redactors.add(redactor)
        self.result_builder = ResultBuilder()
        #: The clients of the latest launch that this handle has used.
        self.clients: list[ProtocolClient] = []
        self.start_error: StartError | None = None
        #: Internal errors of mcproof, each with its revision. They are reported whichever rules are selected.
        self.errors: list[tuple[Finding, str | None]] = []
        self._earlier_clients: list[ProtocolClient] = []
        self._provider_stack = AsyncExitStack()
        # The rest is used only in an owner.
        self._launched: Server | None = None
        self._launching = asyncio.Lock()
        #: The handles that use the current launch.
        self._users: list[ServerHandle] = []
        #: The command has exited, and the server that it launched is still running.
        self._detached = False
        self.configure(server)

    def configure(self, server: Server, interception: Interception = LIVE) -> None:
        """Set how the next connection reaches the server."""
        self.interception = interception
        server = server if interception.replay_wire else self._prepare(server)
        secrets = self.redactor.secrets.learn(server, os.environ)
        self.redactor.own_code.add_command(server.command, server.cwd)
        self.connector = Connector(server, self.observer(), self.process, interception, secrets)
        self.server = self.connector.server
        if self.connector.token_provider is not None:
            self.connector.token_provider.on_secret(self.redactor.secrets.add)

    async def launch(self) -> Server:
        """Make the server reachable, with any command behind its URL in `self.process`. Raises StartError."""
        if self.server.provider is None:
            return self.server
        return await self._provider_stack.enter_async_context(self.server.provider(self.process, self._prepare))

    def adopt(self, launched: Server) -> None:
        """Take the settings that the owner's `launch` returned. Each launch may have another port."""
        if launched is not self.server:
            self.configure(launched)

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
            await self._stop()

    async def _stop(self) -> None:
        if self.owner is self:
            self._launched, self._detached, self._users = None, False, []
            try:
                await self._provider_stack.aclose()
            finally:
                await self.process.stop()

    @property
    def name(self) -> str:
        own = as_text(self.clients[0].session.server_info.get("name")) if self.clients else ""
        return self.redactor.text(self.server.name or own or self.server.fallback_name)[:100]

    @property
    def _address(self) -> str:
        """Each word is masked before it is quoted, since quoting may change how a secret is spelt."""
        # The bare command would run without a suite's set-up, or without the tool filters of a host's file.
        is_filtered = self.server.policy.enabled_tools is not None or self.server.policy.disabled_tools
        if self.server.provider is not None or is_filtered or not self.server.is_plainly_public:
            return ""
        return replace(self.server, command=tuple(map(self.redactor.text, self.server.command))).address

    def observer(self) -> Monitor:
        """Return the monitor for this server's traffic. A subclass may supply its own."""
        return Monitor(self.record)

    def record(self, finding: Finding, session: Session) -> None:
        """Keep a finding for the report. A death is ignored once our credentials have been refused."""
        if finding.rule is not SURVIVES or not self.connector.availability.signed_out:
            self.result_builder.add(self.attributed(finding), session)

    def attributed(self, finding: Finding) -> Finding:
        """Mark a finding from a sandbox, and make it a skip if the sandbox or the stand-in may have caused it."""
        if self.server.stand_in is not None and finding.rule is SURVIVES and finding.exchange is not None:
            # A death is reported before the wait for its call has ended.
            self.server.stand_in.end(finding.exchange)
        if reason := why_unjudged(finding.rule, self.server, finding.verdict):
            return finding.rule.skipped(reason)
        finding = unless_excused(finding)
        return replace(finding, in_sandbox=True) if self.server.sandbox else finding

    async def connect(self) -> ProtocolClient:
        """Start the server and return its first client. Raises StartError, which is also kept for the report."""
        owner = self.owner
        self._earlier_clients += self.clients
        self.clients = []
        try:
            owner._launched = owner._launched or await owner.launch()
            self.adopt(owner._launched)
            owner._users.append(self)
            self.connector.call_policy.known_tools.update(self.known_tools)
            self.connector.keeps_history = self.keeps_history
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

    async def ensure_running(self) -> ProtocolClient:
        """Return a client, starting or restarting the server. Raises StartError, at once after an earlier failure."""
        owner = self.owner
        async with owner._launching:
            if self.start_error is not None:
                raise self.start_error
            if await self.is_down():
                await self.shut_down(at_once=True)
            return self.clients[0] if self.clients and self in owner._users else await self.connect_and_list_tools()

    async def shut_down(self, *, at_once: bool = False) -> None:
        """Stop the server for every handle that shares it. `ensure_running` starts it again."""
        try:
            for client in [client for handle in self.owner._users for client in handle.clients]:
                await client.close(at_once=at_once)
        finally:
            await self.owner._stop()

    async def is_down(self) -> bool:
        """Whether a server that we started behind a URL needs a new process. Over stdio, the client restarts it."""
        owner, child = self.owner, self.process.child
        if child is None or owner._launched is None:
            return False
        owner_first = sorted(owner._users, key=lambda handle: handle is not owner)
        clients = [handle.clients[0] for handle in owner_first if handle.clients]
        if child.exited.done() and not owner._detached and not any(c.connection.ended_by for c in clients):
            # It ended with no call in flight, so nothing has reported that yet.
            with contextlib.suppress(NotSent):
                owner._detached = not clients or await clients[0].confirm_alive(again=True)
        ended = [client for client in clients if client.connection.ended_by]
        for client in ended:
            # The crash or the hang has its finding, and is no reason to give up on the run.
            client.connector.availability.lost = None
        return bool(ended)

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
        if self.start_error is not None:
            yield ServerSummary(name=self.name, transport=self.connector.transport.value, address=self._address)
        for client in self._latest_clients():
            session, call_policy, worked = (
                client.session,
                client.call_policy,
                client.connector.observer.tools_that_worked,
            )
            uncalled = [tool for tool in session.tools.values() if not call_policy.calls[tool.name]]
            reasons = {tool.name: call_policy.access(tool).withheld or "" for tool in uncalled}
            withheld = Counter(filter(None, reasons.values()))
            yield ServerSummary(
                name=self.name,
                transport=client.connector.transport.value,
                revision=session.revision,
                version=as_text(session.server_info.get("version")),
                address=self._address,
                tools=len(session.tools),
                tools_called=len(session.tools) - len(uncalled),
                tools_succeeded=len(worked & session.tools.keys()),
                called={name: name in worked for name in session.tools if call_policy.calls[name]},
                tools_left_out=withheld[LEFT_OUT],
                tools_withheld=dict(withheld),
                uncalled=reasons,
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
            yield start_failure(self.start_error, self.name, in_sandbox=self.server.sandbox)
        for session in (client.session for client in self._latest_clients()):
            applicable = [rule for rule in rules if rule.applies(session)]
            yield from self.result_builder.results(self.name, session.revision, applicable, untested)
        yield from (result_of(error, self.name, revision) for error, revision in self.errors)
        for connector, client in {each.connector: each for each in (*self._earlier_clients, *self.clients)}.items():
            if connector.availability.lost is not None:
                yield restart_failure(connector.availability.lost, self.name, client.session.revision)

    def _latest_clients(self) -> list[ProtocolClient]:
        """The latest client of each revision, newest revision first."""
        clients = {client.session.revision: client for client in (*self._earlier_clients, *self.clients)}
        return [clients[revision] for revision in sorted(clients, reverse=True)]


async def confirm_survival(client: ProtocolClient, grace: float = GRACE) -> None:
    """Wait until `grace` seconds after the latest reply, and then send a request that is known to work.

    A death is reported through the client's observer.
    """
    connection = client.connection
    if connection.latest is None or client.connector.replays or client.call_policy.messages_left < 1:
        return
    while not connection.ended_by and (left := grace - (connection.latest.age - connection.latest.duration)) > 0:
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
