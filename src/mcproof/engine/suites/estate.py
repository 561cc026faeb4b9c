"""All that a suite sets up around its tests, and takes down again whatever happens."""

import asyncio
import os
import shutil
import socket
import tempfile
import warnings
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from mcproof.engine.suites.commands import run_command
from mcproof.engine.suites.plan import NO_CELL, Readiness, ServerPlan, Suite, merged_settings
from mcproof.engine.suites.settings import server_from
from mcproof.engine.suites.shielding import see_through
from mcproof.engine.suites.unrecorded import Unrecorded
from mcproof.expect.assertions import Context, Outside, ask_live
from mcproof.heuristics.secrets import is_distinctive, secrets_of
from mcproof.model.errors import StartError
from mcproof.model.lookup import Missing
from mcproof.model.server import Server
from mcproof.model.templates import Unset, fill
from mcproof.model.values import Json, JsonObject
from mcproof.redaction.results import Redactor
from mcproof.redaction.secrets import Secrets
from mcproof.wire.process import Child, OwnServer

if TYPE_CHECKING:
    from mcproof.engine.suites.stubs import Stub

Adjust: TypeAlias = Callable[[Server], Server]


class Launched(NamedTuple):
    server: Server
    #: The process behind a URL, if the suite started it.
    child: Child | None


class Estate(Unrecorded):
    def __init__(self, suite: Suite, overrides: Mapping[str, Json] | None = None) -> None:
        """`overrides` replace settings of every server."""
        self.suite = suite
        self.variables: dict[str, Json] = {}
        self.stubs: dict[str, Stub] = {}
        #: Teardown commands that failed.
        self.failures: list[StartError] = []
        self.outside: Outside = ask_live
        self._overrides = overrides or {}
        self._scratch: Path | None = None
        self._helpers: list[Child] = []
        self._servers: list[Child] = []
        self._shared: dict[Hashable, Any] = {}
        self._leaving = AsyncExitStack()
        self._set_up = False
        self._is_up = False
        given = Server(command=("-",), env={**suite.environment, **suite.given})
        #: Those of the environment, and of every server described so far.
        self._secrets = Secrets()
        self._secrets.learn(given, os.environ)
        # A name may be made from a variable. Nothing but a certain secret may change an id, though.
        certain = {secret: name for secret, name in secrets_of(given, os.environ).items() if is_distinctive(secret)}
        self.mask_name = Secrets(certain, by_shape=False).mask

    async def open(self) -> None:
        """Raises StartError. `close` must follow in any case."""
        self._scratch = Path(tempfile.mkdtemp(prefix="mcproof-")).resolve()
        started_at = datetime.now(UTC)
        self.variables = {"scratch": str(self._scratch), "started_at": started_at.isoformat(), "cell": NO_CELL}
        self.variables["run_id"] = os.urandom(3).hex()
        await self._set_up_all()

    async def _set_up_all(self) -> None:
        if self.suite.stubs:
            from mcproof.engine.suites.stubs import Stub

            self.stubs = {name: Stub() for name in self.suite.stubs}
        self.variables["stubs"] = {name: {"url": stub.url, "port": stub.port} for name, stub in self.stubs.items()}
        self._set_up = True
        await self._first_behaviour()
        for command in self.suite.setup:
            await run_command(command, Context(self.variables), self.suite.environment, self._helpers)
        try:
            await self.set_stubs({}, self.variables)
        except Missing as missing:
            raise StartError(f"{self.suite.path}: in `stubs`: {missing}") from None
        self._is_up = True
        self._learn_secrets()

    def _learn_secrets(self) -> None:
        """A test of one server may show the secret of another that has not started yet."""
        for plan in (*self.suite.servers.values(), *(cell.server for cell in self.suite.cells)):
            for identity in (None, *self.suite.identities.values()):
                self.outline(plan, identity)

    async def _first_behaviour(self) -> None:
        """Stubs serve during set-up too, unless their routes need what set-up is yet to capture."""
        for name, stub in self.stubs.items():
            try:
                await stub.behave(fill(self.suite.stubs[name], self.variables))
            except Missing:
                await stub.behave({})

    async def set_stubs(self, changes: JsonObject, variables: Mapping[str, Json]) -> None:
        """Give each stub the suite's behaviour with these changes. Changed routes are tried first."""
        for name, stub in self.stubs.items():
            usual, change = fill(self.suite.stubs[name], variables), fill(changes.get(name, {}), variables)
            routes = [*change.get("routes", ()), *usual.get("routes", ())]
            fault = change.get("fault", usual.get("fault"))
            await stub.behave({"routes": routes, "fault": None if fault == "none" else fault})

    async def shared(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[Any]]) -> Any:
        if key not in self._shared:
            self._shared[key] = await self._leaving.enter_async_context(make())
        return self._shared[key]

    async def close(self) -> None:
        try:
            await self._leaving.aclose()
            await asyncio.gather(*(child.stop(0) for child in self._servers))
            for command in self.suite.teardown if self._set_up else ():
                try:
                    await run_command(command, Context(self.variables), self.suite.environment, self._helpers)
                except StartError as error:
                    # There is nothing to take down if set-up never got as far as making it.
                    if self._is_up or not isinstance(error.__cause__, Unset):
                        self.failures.append(error)
        finally:
            await asyncio.gather(*(child.stop(0) for child in self._helpers))
            for stub in self.stubs.values():
                await stub.close()
            if self._scratch is not None:
                shutil.rmtree(self._scratch, ignore_errors=True)

    def scrub(self, text: str) -> str:
        """The text without the folder and ports that only this run has."""
        for name, stub in self.variables.get("stubs", {}).items():
            text = text.replace(stub["url"], f"<stubs.{name}.url>")
        return text.replace(str(self._scratch), "<scratch>")

    def secrets(self, captured: Mapping[str, Json] | None = None) -> Secrets:
        """The secrets among the variables, and among what the servers are given."""
        variables = {**self.variables, **(captured or {})}
        texts = {name: value for name, value in variables.items() if isinstance(value, str)}
        return Secrets(self._secrets.names | secrets_of(Server(env=texts), {}))

    def outline(self, plan: ServerPlan, changes: JsonObject | None = None) -> Server:
        """As much of the server as is known, for reporting that it did not start."""
        try:
            return self.describe(plan, changes)[0]
        except StartError:
            env = {name: value for name, value in plan.settings.get("env", {}).items() if isinstance(value, str)}
            return Server(name=plan.name, url="http://" if "url" in plan.settings else None, command=("-",), env=env)

    def describe(self, plan: ServerPlan, changes: JsonObject | None = None) -> tuple[Server, Context]:
        """The server with its variables filled in, and not started. Raises StartError."""
        settings = merged_settings(plan.settings, self._overrides, changes or {})
        context = Context({"port": _free_port() if "url" in settings else 0, **self.variables, **plan.variables})
        try:
            server = server_from(plan, fill(settings, context.variables), self.suite.environment)
        except Missing as missing:
            raise StartError(f"{plan.place}: {missing}") from None
        self._secrets.learn(server)
        return replace(server, auth=replace(server.auth, on_secret=self._secrets.add)), context

    async def launch(self, plan: ServerPlan, changes: JsonObject | None = None) -> Launched:
        """Start what is behind the server's URL, if that is the suite's job, and wait for it. Raises StartError."""
        server, context = self.describe(plan, changes)
        return await self.start(plan, server, context)

    async def start(self, plan: ServerPlan, server: Server, context: Context) -> Launched:
        """The same for a server that is already described, and so has its port."""
        if server.url is None:
            patience = plan.readiness.timeout if plan.readiness else server.start_timeout
            return Launched(replace(server, start_timeout=patience), None)
        if not server.command and plan.readiness is None:
            return Launched(server, None)
        from mcproof.engine.suites.readiness import require_vacant, wait_until_ready

        child, readiness = None, plan.readiness or Readiness(place=plan.place, timeout=server.start_timeout)
        if server.command:
            if server.is_local:
                await require_vacant(server, readiness, context)
            child = await Child.start(server.command, server.env, server.cwd)
            self._servers.append(child)
        await wait_until_ready(server, readiness, context, child)
        if child is not None:
            # By now it has started its helpers, which a crash would cut loose.
            child.survey()
        return Launched(server, child)


def lend(suite: Suite, name: str, adjust: Adjust, warn: Callable[[str], None] = warnings.warn) -> Server:
    """One of a suite's servers for another command, which brings the suite's estate up around it.

    `warn` hears of each teardown command that fails. That is no fault of the server's, so it is no finding.
    """

    @asynccontextmanager
    async def provide() -> AsyncIterator[Server]:
        estate = Estate(suite)
        try:
            await estate.open()
            yield await _start_for_lending(estate, suite.servers[name], adjust)
        finally:
            await see_through(estate.close())
            for failure in estate.failures:
                redactor = Redactor()
                redactor.secrets = estate.secrets()
                warn(redactor.prose(f"the suite's teardown failed: {failure}"))

    return replace(adjust(Estate(suite).outline(suite.servers[name])), provider=provide)


async def _start_for_lending(estate: Estate, plan: ServerPlan, adjust: Adjust) -> Server:
    described, context = estate.describe(plan)
    server, child = await estate.start(plan, adjust(described), context)

    async def start_again() -> Child:
        again = (await estate.start(plan, server, context)).child
        assert again is not None
        return again

    return server if child is None else OwnServer(**vars(server), child=child, start_again=start_again)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
