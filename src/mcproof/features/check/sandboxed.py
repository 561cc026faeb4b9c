"""The second stage of `check`: starts the server again in sandboxes, and tests there what could not be tested outside.

Each job gets an instance of its own, so that the jobs run side by side and none sees another's data. They also run
beside the first stage, unless the real process may change files that an instance reads.
"""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from mcproof.client.client import ProtocolClient
from mcproof.client.connector import Connector
from mcproof.client.policy import Budget
from mcproof.engine.context import Effort, TechniqueContext
from mcproof.engine.handle import ServerHandle
from mcproof.engine.results import ResultBuilder
from mcproof.engine.runner import side_by_side
from mcproof.explore.explorer.search import refusal_in
from mcproof.explore.explorer.technique import graph_of
from mcproof.explore.files import RootCheck, changes_by_a_reader
from mcproof.explore.fuzz.technique import fuzzing
from mcproof.explore.reads.paging import NOT_PAGED
from mcproof.explore.reads.technique import UNTESTED, reads_and_refusals
from mcproof.explore.state.technique import NOT_ALLOWED, state_with_writes
from mcproof.explore.upstream.caller import Caller
from mcproof.explore.upstream.failures import NOT_FOUND
from mcproof.explore.upstream.technique import UpstreamChecks
from mcproof.heuristics.upstream import is_a_log
from mcproof.model import clock
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.text import fence
from mcproof.probes.base import Findings, Probe
from mcproof.probes.capabilities import calls_without_capabilities
from mcproof.probes.catalog import listings
from mcproof.probes.leaks import resource_leaks
from mcproof.probes.tools import each_tool
from mcproof.rules import reads, upstream
from mcproof.rules.lifecycle import demands_a_handshake
from mcproof.rules.obstacles import describe_refusal
from mcproof.sandbox.canary import sandboxed, why_no_sandbox
from mcproof.sandbox.folders import folder_for_files
from mcproof.schema.build import TOKEN

if TYPE_CHECKING:
    from mcproof.sandbox.launch import Sandbox
    from mcproof.standin.stand_in import KnownApis

RULES = (*upstream.ALL, upstream.STAYS_IN_ROOT)
#: With more tools that reach an API than this, a second instance is worth its start-up.
_TOOLS_AN_INSTANCE = 12
_MOST_INSTANCES = 4
_MOST_FILES_SHOWN = 10
#: An instance may take so many seconds to start, plus so many times what the real process took. One that waits for a
#: service it cannot reach must not cost the whole start timeout.
_START_SECONDS, _START_FACTOR = 10, 10
#: The sandbox, Python and package managers write these at any start, and share them safely.
_SHARED_CACHES = ("/.mcproof/", "/__pycache__", "/.npm/", "/.cache/uv/")

RunProbe = Callable[[Probe, TechniqueContext, ServerHandle], Awaitable[None]]
_Job = Callable[["_Instance", TechniqueContext], Awaitable[None]]


@dataclass
class FirstStage:
    """How far the check of the real process has come."""

    knows_the_tools: asyncio.Event = field(default_factory=asyncio.Event)
    has_fuzzed: asyncio.Event = field(default_factory=asyncio.Event)
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def end(self) -> None:
        for event in (self.knows_the_tools, self.has_fuzzed, self.has_ended):
            event.set()


class _WritesFiles(Exception):
    """The server writes files as it starts, so the real process may have been half way through the same ones."""


class _Instance(ServerHandle):
    """A sandboxed copy of the server, of which only the findings on tools are kept."""

    main: ServerHandle
    keeps_history = True

    async def start(self) -> ProtocolClient:
        """Raises StartError."""
        if self.server.url:
            try:
                async with clock.timeout(seconds := self.server.start_timeout):
                    await self.process.start_like(self.main.process, self.server)
            except TimeoutError:
                raise StartError(f"it was not ready in {seconds:.0f} s") from None
            self.connector.restarts_process = True
        return await self.connect()

    def record(self, finding: Finding, session: Session) -> None:
        is_about_a_tool = (finding.subject or (finding.exchange and finding.exchange.target)) in session.tools
        # All else was judged outside, where no sandbox can be the cause.
        if is_about_a_tool or finding.verdict in (Verdict.PASS, Verdict.SKIP):
            super().record(finding, session)


class SandboxStage:
    def __init__(
        self,
        main: ServerHandle,
        first_stage: FirstStage,
        effort: Effort,
        seed: int,
        probes: list[Probe],
        run_probe: RunProbe,
        replay: Callable[[ServerHandle], Awaitable[None]],
    ) -> None:
        """The first stage knows the tools of `main`. `probes` are those that the selected rules need."""
        self._main = main
        self._first_stage = first_stage
        self._client = client_for_tools(main)
        call_policy = self._client.call_policy
        self._withheld = {
            name for name, tool in self._client.session.tools.items() if call_policy.access(tool).withheld
        }
        self._effort = replace(effort, state_checked_in="", reads_checked_in="", refusals={}, remarks=[])
        self._main_effort = effort
        #: All that the instances find is kept apart until `hand_over`, so that no result depends on which came first.
        self._builder = ResultBuilder(main.result_builder)
        self._connectors: list[Connector] = []
        #: Set once it is known that no real process can disturb an instance.
        self._may_start = asyncio.Event()
        self._seed = seed
        self._probes = probes
        self._run_probe = run_probe
        self._replay = replay
        self._checks = UpstreamChecks()
        #: The jobs that the survey of the tools shows to be needed.
        self._further_jobs: asyncio.Future[list[_Job]] = asyncio.get_running_loop().create_future()
        #: The context that has explored the tools, if another instance is to go on from there.
        self._explored: asyncio.Future[TechniqueContext | None] = asyncio.get_running_loop().create_future()
        #: Why the first instance did not start, and why any later one did not.
        self._start_error: StartError | None = None
        self._later_start_error: StartError | None = None
        # Outside, the instances of a server behind a URL would all need its one port.
        self._slots = asyncio.Semaphore(1 if main.server.url else min((os.cpu_count() or 1) + 1, _MOST_INSTANCES))
        #: The tools that were called in this stage alone, and the files that each tool wrote.
        self.tools_called: set[str] = set()
        self.files_written: dict[str, list[str]] = {}

    async def run(self, answers: "KnownApis", budget: Budget, start_seconds: float) -> str:
        """Return why the stage could not run, with the remedy. Empty if it ran."""
        if reason := await why_no_sandbox():
            return reason
        self._answers, self._budget = answers, budget
        self._start_timeout = min(self._main.server.start_timeout, _START_SECONDS + _START_FACTOR * start_seconds)
        await side_by_side(
            [self._first_job(), self._exploring_job(), self._job_after_exploring(), self._jobs_after_the_survey()]
        )
        if self._start_error is not None:
            return (
                f"the server did not start in one: {_described(self._start_error)}. If it needs a container or a "
                "database, check a disposable instance with --allow-writes."
            )
        if self._later_start_error is not None:
            cause = _described(self._later_start_error)
            self._effort.remarks.append(f"Some checks did not run, as a further sandbox did not start: {cause}.")
        return ""

    def hand_over(self) -> None:
        """Give the real server's handle all that was found and counted. Call it once both stages have ended."""
        builder, connector = self._main.result_builder, self._client.connector
        called_outside = set(+connector.call_policy.calls) - self._withheld
        for each in self._connectors:
            called, observer = each.call_policy.calls, each.observer
            self.tools_called.update(set(+called) & self._client.session.tools.keys() - called_outside)
            connector.call_policy.calls.update(called)
            connector.observer.refusals |= observer.refusals
            connector.observer.reply_tokens |= observer.reply_tokens
            connector.observer.tools_that_worked |= observer.tools_that_worked
        self._main_effort.refusals |= self._effort.refusals
        # A call that reached the API has got further than any that the tool itself refused.
        self._main_effort.refusals |= {
            tool.name: describe_refusal(call, refusal_in(call)) for tool, call in self._checks.controls.items()
        }
        self._main_effort.remarks += self._effort.remarks
        # Where this stage ran the same checks on more tools, its reason for a skip is the true one.
        outdated = [*NOT_ALLOWED] if self._effort.state_checked_in else []
        outdated += UNTESTED.values() if self._effort.reads_checked_in else ()
        for reason in outdated:
            builder.forget_skips((None, ""), reason)
        builder.absorb(self._builder)
        for reason in filter(None, ("not called: ", connector.call_policy.budget.refusal)):
            builder.forget_skips(self.tools_called, reason)
        builder.forget_skips(
            {name for rule, name in self._effort.reads_judged if rule is reads.PAGING_WORKS}, NOT_PAGED
        )

    async def _first_job(self) -> None:
        try:
            if _may_run_beside(self._main.server):
                # If it does not start, that may be for a lock file of the real process.
                with contextlib.suppress(StartError, _WritesFiles):
                    return await self._in_an_instance(self._survey_and_check)
            with self._budget.reserving(share_of_the_budget(self._main.server)):
                await self._first_stage.has_ended.wait()
            self._may_start.set()
            await self._in_an_instance(self._survey_and_check)
        except StartError as error:
            self._start_error = error
        finally:
            self._may_start.set()
            if not self._further_jobs.done():
                self._further_jobs.set_result([])

    async def _exploring_job(self) -> None:
        if not self._withheld:
            await self._first_stage.has_fuzzed.wait()
        try:
            await self._later_job(self._explore, with_scratch=True)
        finally:
            if not self._explored.done():
                self._explored.set_result(None)

    async def _job_after_exploring(self) -> None:
        if explored := await asyncio.shield(self._explored):
            await self._later_job(partial(self._go_on_from, explored), with_scratch=True)

    async def _later_job(self, job: _Job, *, with_scratch: bool = False) -> None:
        await self._may_start.wait()
        try:
            await self._in_an_instance(job, with_scratch=with_scratch)
        except StartError as error:
            self._later_start_error = error

    async def _jobs_after_the_survey(self) -> None:
        await side_by_side([self._later_job(job) for job in await asyncio.shield(self._further_jobs)])

    async def _in_an_instance(self, job: _Job, *, with_scratch: bool = False) -> None:
        """Raises StartError and _WritesFiles."""
        main = self._main
        settings = replace(
            main.server,
            policy=replace(main.server.policy, allow_writes=True, max_calls=None, rate=None),
            protocol=self._client.session.revision,
            start_timeout=self._start_timeout,
            provider=None,
            stand_in=None,
            stubs={},
        )
        if with_scratch:
            settings = replace(settings, policy=replace(settings.policy, scratch=folder_for_files(settings)))
        server = sandboxed(settings, self._answers, is_cached=True)
        async with self._slots, _Instance(server, main.redactor) as instance:
            if self._start_error is not None:
                return
            # A glob of --skip-tools that matches no tool exposes nothing here, and so need not stop the run.
            instance.main, instance.known_tools = main, main.server.policy.skip_tools
            instance.connector.call_policy.budget, instance.result_builder = self._budget, self._builder
            context = TechniqueContext(await instance.start(), self._seed, self._effort)
            self._connectors.append(instance.connector)
            try:
                if not (self._may_start.is_set() or main.server.sandbox) and await _has_written(context):
                    raise _WritesFiles
                self._may_start.set()
                await self._run_probe(listings, context, instance)
                await job(instance, context)
                await self._replay(instance)
            finally:
                await instance.close(at_once=True)

    async def _run(
        self, job: Callable[[TechniqueContext], Findings], instance: _Instance, context: TechniqueContext
    ) -> None:
        await self._run_probe(Probe("requests and files", job, RULES, False, False, ()), context, instance)

    async def _survey_and_check(self, instance: _Instance, context: TechniqueContext) -> None:
        sandbox = cast("Sandbox", context.stand_in)
        roots = list(sandbox.folders)
        await self._run(partial(self._survey, sandbox, roots), instance, context)
        self._further_jobs.set_result(list(self._jobs_after(context)))
        await self._run(self._checks.work, instance, context)
        await self._run(lambda _: RootCheck(context, sandbox, roots).run(_callable(context)), instance, context)

    async def _survey(self, sandbox: "Sandbox", roots: list[Path], context: TechniqueContext) -> Findings:
        """Call each tool, and note the files that it writes. A folder in which it puts a path of ours is a root."""
        await sandbox.changes()
        async for outcome in self._checks.survey(context, _callable(context)):
            if isinstance(outcome, Finding):
                yield outcome
                continue
            await context.client.ready()
            changes, name = {}, outcome.target or ""
            # The server may have died just now, which its next call will show.
            with contextlib.suppress(NotSent):
                changes = await sandbox.changes()
            if shown := [file for file in changes if "__pycache__" not in file][:_MOST_FILES_SHOWN]:
                self.files_written[name] = shown
            if outcome.effects is not None:
                outcome.effects.wrote_files = any(not is_a_log(Path(file)) for file in shown)
            made = [Path(file).parent for file in changes if TOKEN.match(Path(file).name)]
            roots[:] = dict.fromkeys([*made[:1], *roots])
            caller = Caller(context, context.client.session.tools[name])
            async for finding in changes_by_a_reader(caller, sandbox, outcome, changes, sandbox.folders):
                yield finding
        for skip in self._checks.skips(context):
            yield skip

    def _jobs_after(self, context: TechniqueContext) -> Iterator[_Job]:
        for tool in self._checks.to_hang(context):
            yield partial(self._run, partial(self._checks.hang, tool=tool))
        if not self._main.server.url:
            for _ in range(min(len(self._checks.controls) // _TOOLS_AN_INSTANCE, (os.cpu_count() or 1) - 1, 2)):
                yield partial(self._run, self._checks.work)

    async def _explore(self, instance: _Instance, context: TechniqueContext) -> None:
        def on_surveyed() -> None:
            # The state checks may ruin this store, so the rest gets a new instance, and need not wait for them.
            if self._withheld & instance.connector.observer.tools_that_worked and not self._explored.done():
                self._explored.set_result(context)

        # With no made-up reply in the process, whatever goes wrong before a request is the server's own doing.
        with context.stand_in.behaving(lambda _: NOT_FOUND):
            await self._run_selected([each_tool], instance, context)
            if self._withheld:
                graph_of(context).on_surveyed = on_surveyed
                await self._run_selected([state_with_writes], instance, context)
                on_surveyed()
        if not self._explored.done():
            self._explored.set_result(None)
            await self._read_and_fuzz(instance, context)

    async def _go_on_from(self, explored: TechniqueContext, instance: _Instance, context: TechniqueContext) -> None:
        """Take over what another instance has learnt of the tools."""
        client, earlier = context.client, explored.client
        client.session.tools, context.valid_calls = earlier.session.tools, dict(explored.valid_calls)
        client.session.lasting = client.connector.lasting = earlier.connector.lasting
        client.call_policy.calls.update(earlier.call_policy.calls)
        client.call_policy.stuck |= earlier.call_policy.stuck
        client.connector.answers.asked |= earlier.connector.answers.asked
        context.tool_graph = graph_of(explored).copy_for(client, self._seed)
        await self._read_and_fuzz(instance, context)

    async def _read_and_fuzz(self, instance: _Instance, context: TechniqueContext) -> None:
        # This is done only for the tools that the first stage has left out.
        await self._first_stage.has_fuzzed.wait()
        access = {name: self._client.call_policy.access(tool) for name, tool in self._client.session.tools.items()}
        self._effort.unshared = frozenset(name for name, each in access.items() if each.withheld or not each.sweep)
        probes = [reads_and_refusals, resource_leaks, fuzzing, calls_without_capabilities]
        with context.stand_in.behaving(lambda _: NOT_FOUND):
            await self._run_selected(probes, instance, context)

    async def _run_selected(self, probes: list[Probe], instance: _Instance, context: TechniqueContext) -> None:
        for probe in (probe for probe in probes if probe in self._probes):
            await self._run_probe(probe, context, instance)


def share_of_the_budget(server: Server) -> float:
    """What is kept for this stage while it waits for the first, whose tools may be slow for want of their real API."""
    return 0.25 if server.policy.allow_writes else 0.5


def _may_run_beside(server: Server) -> bool:
    """Whether the first stage needs no port, stub or file that an instance needs too."""
    may_write = server.policy.allow_writes or server.policy.scratch
    return not (server.url or server.provider or server.stubs) and (server.sandbox or not may_write)


async def _has_written(context: TechniqueContext) -> bool:
    """Whether the instance has written anything but a log, a cache or a temporary file. True if it has ended."""
    sandbox = cast("Sandbox", context.stand_in)
    try:
        paths = [*await sandbox.changes(), *await sandbox.used_folders()]
    except NotSent:
        return True
    shared = {"/tmp", tempfile.gettempdir(), context.client.server.env.get("TMPDIR")}
    return any(
        not (path in shared or is_a_log(Path(path)) or any(cache in f"{path}/" for cache in _SHARED_CACHES))
        for path in paths
    )


def client_for_tools(main: ServerHandle) -> ProtocolClient:
    """Return the client of the newest revision in which the server takes calls."""
    return next((client for client in main.clients if not demands_a_handshake(client.session)), main.clients[0])


def _described(error: StartError) -> str:
    last_line = error.stderr.strip().rpartition("\n")[2]
    return f"{error} ({fence(last_line)})" if last_line else str(error)


def _callable(context: TechniqueContext) -> list[Tool]:
    """The tools that the user has not left out, those that only read first."""
    access = context.client.call_policy.access
    tools = [tool for tool in context.client.session.tools.values() if not access(tool).withheld]
    return sorted(tools, key=lambda tool: access(tool).writes)
