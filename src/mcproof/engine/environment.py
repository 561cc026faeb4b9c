"""Sets up a suite's scratch folder, stubs and servers, and tears them down however the run ends.

`features/recording` has the subclasses that record and replay a run.
"""

import asyncio
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Hashable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
)
from dataclasses import fields, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcproof.engine.commands import run_command
from mcproof.engine.hooks import RecordingHooks
from mcproof.engine.plan import (
    NO_CELL,
    Command,
    Readiness,
    ServerPlan,
    Suite,
    merged_settings,
)
from mcproof.expect.assertions import AssertionContext, Outside, ask_live
from mcproof.heuristics.secrets import is_distinctive, secrets_of
from mcproof.model.errors import StartError
from mcproof.model.paths import Missing
from mcproof.model.server import INSECURE, Auth, LaunchWrapper, Policy, Server, Transport, is_confidential
from mcproof.model.templates import Unset, as_words, fill
from mcproof.model.values import Json, JsonObject
from mcproof.redaction.secrets import Secrets
from mcproof.wire.process import Child, ServerProcess

if TYPE_CHECKING:
    from mcproof.standin.stub import StubServer


_PLAIN_SETTINGS = ("protocol", "timeout", "start_timeout", "tool_timeouts", "proxy", "sandbox")


def server_from(plan: ServerPlan, settings: JsonObject, environment: Mapping[str, str]) -> Server:
    """Build a Server from settings whose variables are filled in. Raises StartError."""
    folder = plan.place.folder
    paths = {key: folder / as_words(settings[key]) for key in ("cwd", "ca_cert", "scratch") if key in settings}
    policy = {field.name: settings[field.name] for field in fields(Policy) if field.name in settings}
    policy = {key: tuple(value) if isinstance(value, list) else value for key, value in policy.items()}
    url = as_words(settings["url"]) if "url" in settings else None
    if url is not None and not url.startswith(("http://", "https://")):
        raise StartError(f"{plan.place}: the server's URL must start with http:// or https://")
    auth = {key.removesuffix("_env"): value for key, value in settings.get("auth", {}).items()}
    if auth and url is not None and not is_confidential(url):
        raise StartError(f"{plan.place}: {INSECURE}")
    auth = {
        key: value if key == "near_miss" else as_words(value) for key, value in auth.items() if key != "bearer_token"
    }
    return Server(
        name=plan.name,
        auth=Auth(**auth),
        command=_command([as_words(word) for word in (*settings.get("command", ()), *settings.get("args", ()))]),
        url=url,
        env={**environment, **{name: as_words(value) for name, value in settings["env"].items()}},
        headers={name: as_words(value) for name, value in settings["headers"].items()},
        cwd=paths.get("cwd", folder),
        ca_cert=paths.get("ca_cert"),
        transport=Transport(settings["transport"]) if "transport" in settings else None,
        policy=Policy(**{**policy, "scratch": paths.get("scratch")}),
        **{key: settings[key] for key in _PLAIN_SETTINGS if key in settings},
    )


def _command(words: list[str]) -> tuple[str, ...]:
    """Run `mcproof` with this interpreter, so that it need not be on PATH. It also replaces a missing mcptest mock."""
    if words[:1] == ["mcproof"] or (words[:2] == ["mcptest", "mock"] and shutil.which("mcptest") is None):
        return (sys.executable, "-m", "mcproof", *words[1:])
    return tuple(words)


class SuiteEnvironment(RecordingHooks):
    """The variables, stubs and helper processes of one run of a suite."""

    #: False in a replay.
    starts_servers = True
    #: The words before each set-up and teardown command.
    command_prefix: tuple[str, ...] = ()

    def __init__(self, suite: Suite, overrides: Mapping[str, Json] | None = None) -> None:
        """`overrides` replace settings of every server."""
        self.suite = suite
        self.variables: dict[str, Json] = {}
        self.stubs: dict[str, StubServer] = {}
        #: With a `host` on any stub, this one gets the requests for all other hosts.
        self.other_hosts: StubServer | None = None
        #: Teardown commands that failed.
        self.failures: list[StartError] = []
        self.outside: Outside = ask_live
        self.launch_wrappers: tuple[LaunchWrapper, ...] = ()
        #: Masks a value in the run's output from now on. It is also given a name for the value.
        self.on_secret: Callable[[str, str], None] = lambda secret, name: None
        self._overrides = overrides or {}
        self._scratch: Path | None = None
        self._helpers: list[Child] = []
        self._processes: list[ServerProcess] = []
        self._shared: dict[Hashable, Any] = {}
        self._exit_stack = AsyncExitStack()
        self._set_up_began = False
        self._set_up_finished = False
        given = Server(command=("-",), env={**suite.environment, **suite.given})
        #: The secrets of the environment, and of every server described so far.
        self._secrets = Secrets()
        definite = self._secrets.learn(given, os.environ)
        # A name may be made from a variable. Only a definite secret is masked there, since that changes the id.
        certain = {secret: name for secret, name in definite.items() if is_distinctive(secret)}
        self.mask_name = Secrets(certain, by_shape=False).mask

    async def open(self) -> None:
        """Run the suite's set-up. Raises StartError. `close` must follow in any case."""
        self._scratch = Path(tempfile.mkdtemp(prefix="mcproof-")).resolve()
        started_at = datetime.now(UTC)
        self.variables = {"scratch": str(self._scratch), "started_at": started_at.isoformat(), "cell": NO_CELL}
        self.variables["run_id"] = os.urandom(3).hex()
        await self._set_up_all()

    async def _set_up_all(self) -> None:
        if self.suite.stubs or self.catches_hosts:
            self._make_stubs()
        self.variables["stubs"] = {name: {"url": stub.url, "port": stub.port} for name, stub in self.stubs.items()}
        self._set_up_began = True
        await self._start_stubs()
        for command in self.suite.setup:
            await self._run(command)
        try:
            await self.set_stubs({}, self.variables)
        except Missing as missing:
            raise StartError(f"{self.suite.path}: in `stubs`: {missing}") from None
        self._set_up_finished = True
        self._learn_secrets()

    async def _run(self, command: Command) -> None:
        context = AssertionContext(self.variables)
        await run_command(command, context, self.suite.environment, self._helpers, self.command_prefix)

    @property
    def catches_hosts(self) -> bool:
        return any(written.get("host") for written in self.suite.stubs.values())

    @property
    def all_stubs(self) -> "list[StubServer]":
        return [*self.stubs.values(), *filter(None, [self.other_hosts])]

    def take_stub_problems(self) -> list[str]:
        """Return the stubs' complaints about requests that no step was there to take."""
        problems = [problem for stub in self.all_stubs for problem in stub.problems]
        for stub in self.all_stubs:
            stub.problems = []
        return problems

    def _make_stubs(self) -> None:
        from mcproof.standin.openapi import Api
        from mcproof.standin.stub import ANY_HOST, StubServer

        for name, written in self.suite.stubs.items():
            stub = self.stubs[name] = StubServer()
            stub.hosts = tuple(written.get("host", ()))
            stub.api = Api(written["openapi"]) if "openapi" in written else None
        if self.catches_hosts:
            self.other_hosts = StubServer()
            self.other_hosts.hosts = (ANY_HOST,)

    def _learn_secrets(self) -> None:
        """Collect every server's secrets now: a test of one may show the secret of another that has not started."""
        for plan in self.suite.server_plans:
            for identity in (None, *self.suite.identities.values()):
                self.outline(plan, identity)

    def learn_secrets_of(self, command: tuple[str, ...], env: Mapping[str, str]) -> None:
        self._secrets.learn(Server(command=command, env=dict(env)))

    async def _start_stubs(self) -> None:
        """Let the stubs serve during set-up, except those whose routes need a value that set-up will capture."""
        for name, stub in self.stubs.items():
            try:
                await stub.behave(_behaviour(self.suite.stubs[name], {}, self.variables))
            except Missing:
                await stub.behave({})

    async def set_stubs(self, changes: JsonObject, variables: Mapping[str, Json]) -> None:
        """Give each stub the suite's behaviour with these changes. Changed routes are tried first."""
        for name, stub in self.stubs.items():
            await stub.behave(_behaviour(self.suite.stubs[name], changes.get(name, {}), variables))

    async def shared(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[Any]]) -> Any:
        """Return the resource with this key. It is made on first use, and closed with the suite."""
        if key not in self._shared:
            self._shared[key] = await self._exit_stack.enter_async_context(make())
        return self._shared[key]

    async def close(self) -> None:
        try:
            await self._exit_stack.aclose()
            await asyncio.gather(*(process.stop() for process in self._processes))
            for command in self.suite.teardown if self._set_up_began else ():
                try:
                    await self._run(command)
                except StartError as error:
                    # There is nothing to take down if set-up never got as far as making it.
                    if self._set_up_finished or not isinstance(error.__cause__, Unset):
                        self.failures.append(error)
        finally:
            await asyncio.gather(*(child.stop(0) for child in self._helpers))
            for stub in self.all_stubs:
                await stub.close()
            if self._scratch is not None:
                shutil.rmtree(self._scratch, ignore_errors=True)

    def scrub(self, text: str) -> str:
        """Replace this run's scratch folder and stub URLs with placeholders."""
        for name, stub in self.variables.get("stubs", {}).items():
            text = text.replace(stub["url"], f"<stubs.{name}.url>")
        return text.replace(str(self._scratch), "<scratch>")

    def secrets(self, captured: Mapping[str, Json] | None = None) -> Secrets:
        """Return the secrets in the variables and in the servers' settings."""
        variables = {**self.variables, **(captured or {})}
        texts = {name: value for name, value in variables.items() if isinstance(value, str)}
        return Secrets(self._secrets.names | secrets_of(Server(env=texts), {}))

    def outline(self, plan: ServerPlan, changes: JsonObject | None = None) -> Server:
        """Like `describe`, but falls back on partial settings, which suffice to report a failed start."""
        try:
            return self.describe(plan, changes)[0]
        except StartError:
            env = {name: value for name, value in plan.settings.get("env", {}).items() if isinstance(value, str)}
            url, sandbox = "http://" if "url" in plan.settings else None, plan.settings.get("sandbox") is True
            return Server(name=plan.name, url=url, command=("-",), env=env, sandbox=sandbox)

    def describe(self, plan: ServerPlan, changes: JsonObject | None = None) -> tuple[Server, AssertionContext]:
        """Return the server's settings with their variables filled in, and start nothing. Raises StartError."""
        settings = merged_settings(plan.settings, self._overrides, changes or {})
        context = AssertionContext(
            {"port": _free_port() if "url" in settings else 0, **self.variables, **plan.variables}
        )
        try:
            server = server_from(plan, fill(settings, context.variables), self.suite.environment)
        except Missing as missing:
            raise StartError(f"{plan.place}: {missing}") from None
        self._secrets.learn(server)
        auth = replace(server.auth, on_secret=self._secrets.add)
        return self._with_stubs(replace(server, auth=auth, launch_wrappers=self.launch_wrappers), plan), context

    def _with_stubs(self, server: Server, plan: ServerPlan) -> Server:
        """Raises StartError."""
        settings = " ".join([*server.env.values(), *server.command])
        for stub in self.stubs.values():
            stub.bases |= {path.rstrip("/") for path in re.findall(rf":{stub.port}(/[\w./~-]*)", settings)}
        server = replace(server, stubs={stub.port: stub for stub in self.all_stubs})
        if self.other_hosts is None or plan.is_other_instance:
            return server
        if not server.command:
            raise StartError(f"{plan.place}: a stub's `host` cannot catch the requests of a server with no `command`")
        from mcproof.standin.redirect import to_stubs

        return replace(server, redirect=partial(to_stubs, self.all_stubs))

    async def start(
        self, plan: ServerPlan, server: Server, context: AssertionContext, process: ServerProcess
    ) -> Server:
        """Make a described server reachable: run any command behind its URL in `process`, and wait until it is ready.

        The server must already have any sandbox that it asks for. Raises StartError.
        """
        if server.url is None:
            return replace(server, start_timeout=plan.readiness.timeout if plan.readiness else server.start_timeout)
        if not server.command and plan.readiness is None:
            return server
        from mcproof.engine.readiness import require_vacant, wait_until_ready

        readiness = plan.readiness or Readiness(place=plan.place, timeout=server.start_timeout)
        until_ready = partial(wait_until_ready, server, readiness, context)

        async def check_port() -> None:
            if server.is_local:
                await require_vacant(server, readiness, context)

        if server.command:
            self._processes.append(process)
            await process.start(server, check_port, until_ready)
        else:
            await until_ready(None)
        return server


def _behaviour(usual: JsonObject, change: JsonObject, variables: Mapping[str, Json]) -> JsonObject:
    """Raises Missing. A route's `id` lets a sequence keep its position when a later step changes another stub."""
    routes = [
        fill(route, variables) | {"id": id(route)} for each in (change, usual) for route in each.get("routes", ())
    ]
    fault = change.get("fault", usual.get("fault"))
    return {"routes": routes, "fault": None if fault == "none" else fault}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
