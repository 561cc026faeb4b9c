"""Repeats one call of a test on a server that has a stand-in, with the test's earlier steps before it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import cast

from mcproof.client.client import ProtocolClient
from mcproof.engine.context import TechniqueContext
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.handle import confirm_survival
from mcproof.engine.plan import Action, Step, Test, flattened
from mcproof.engine.servers import ServerPool, SuiteServer, only_reads
from mcproof.engine.steps import Steps
from mcproof.engine.test_run import StepCall, TestRun
from mcproof.expect.assertions import AssertionContext
from mcproof.explore.upstream.caller import Caller, requests_of
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Session
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.shielding import run_uncancellable
from mcproof.model.templates import fill
from mcproof.model.upstream import Fault, Variation
from mcproof.model.values import JsonObject, as_object
from mcproof.redaction.results import Redactor
from mcproof.sandbox.canary import sandboxed
from mcproof.standin.stand_in import KnownApis, StandIn


class _EarlierStepFailed(NotSent):
    pass


class _RepeatServer(SuiteServer):
    found: list[Finding]

    async def ensure_running(self) -> ProtocolClient:
        """A check keeps its client, which therefore has to restart the process behind a URL by itself."""
        client = self.running or await super().ensure_running()
        client.connector.restarts_process = self.process.has_started
        return client

    def record(self, finding: Finding, session: Session) -> None:
        self.found += [finding] if finding.verdict.is_fail_or_warn else []


class RepeatPool(ServerPool):
    """New processes of a suite's servers, each in a sandbox or else with its requests redirected."""

    server_class = _RepeatServer

    def __init__(self, suite_env: SuiteEnvironment, redactor: Redactor, *, use_sandbox: bool) -> None:
        super().__init__(suite_env, redactor)
        self.use_sandbox = use_sandbox
        #: The failures and warnings of the passive rules, until they are taken.
        self.found: list[Finding] = []

    def is_isolated(self, server: Server) -> bool:
        return server.sandbox or (self.use_sandbox and bool(server.command))

    def prepare(self, server: Server) -> Server:
        if server.stand_in is not None:
            return server
        answers = KnownApis(stubs=server.stubs)
        if self.is_isolated(server):
            return sandboxed(server, answers, is_cached=True)
        return replace(server, stand_in=StandIn(answers, server.stubs.values()))

    def get(self, test: Test, server: str, identity: str = "") -> SuiteServer:
        instance = super().get(test, server, identity)
        assert isinstance(instance, _RepeatServer)
        instance.found = self.found
        return instance

    async def stop(self, instances: list[SuiteServer] | None = None) -> None:
        await run_uncancellable(self.close(instances, at_once=True))


class Repeat:
    """A tool call of a test that passed, and the steps that lead up to it."""

    def __init__(self, passed: TestRun, own: StepCall, pool: RepeatPool) -> None:
        self._passed, self._own, self._pool = passed, own, pool
        test, step = passed.test, own.step
        at = next(n for n, each in enumerate(test.steps) if any(step is member for member in flattened([each])))
        # A sandbox's files go with it, so no command has to remove them.
        is_isolated = pool.is_isolated(own.client.server)
        cleanup = [each for each in test.cleanup if not (is_isolated and each.action is Action.RUN)]
        self._steps = [*flattened(test.steps[:at]), step, *flattened(cleanup)]
        # The last step makes no call. It starts the server, and sets the stubs as they were for the call.
        ready = Step(place=step.place, server=step.server, identity=step.identity, stubs=test.steps[at].stubs)
        steps = (*map(self._plain, test.steps[:at]), ready)
        self.test = replace(test, steps=steps, cleanup=tuple(map(self._plain, cleanup)), waive=("*",), enforce=())
        #: Those that the checks start from: the test's own, and then the control's.
        self.arguments = own.exchange.arguments

    def _plain(self, step: Step) -> Step:
        """Keep only the assertions that end a poll, or that let the call fail."""
        has_failed = any(call.step is step and not call.exchange.succeeded for call in self._passed.step_calls)
        kept = tuple(each for each in step.expect if (step.poll or has_failed) and not (each.snapshot or each.judge))
        return replace(step, expect=kept, blocks=(), together=tuple(map(self._plain, step.together)))

    def refuse_if_unsafe(self) -> None:
        """Raises NotSent. Outside a sandbox, a write may reach more than the stubs see of it."""
        others = (step for step in self._steps if not (step.action.is_an_mcp_call or step.action is Action.WATCH))
        if other := next(others, None):
            raise NotSent(f"the step at {other.place} is no MCP call, and may not be safe to repeat")
        for call in (call for call in self._passed.step_calls if any(call.step is step for step in self._steps)):
            client, name = call.client, call.exchange.subject or call.exchange.method
            tool = client.session.tool_of(call.exchange)
            if tool and client.call_policy.access(tool).is_filtered_out:
                raise NotSent(f"`{name}` is left out by the server's `tools` or `skip_tools`, or its host's filters")
            writes = client.call_policy.access(tool).writes if tool else not only_reads(call.exchange, client.session)
            if writes and not (self._pool.is_isolated(client.server) or client.server.policy.allow_writes):
                raise NotSent(
                    f"`{name}` may write, and outside a sandbox that might reach a real service. If it cannot, set "
                    "`allow_writes: true` on the server"
                )

    async def context(self) -> TechniqueContext:
        """Start the server. Raises StartError or NotSent."""
        step = self._own.step
        client = await self._pool.get(self.test, step.server, step.identity).ensure_running()
        return TechniqueContext(client, self._passed.seed, intent=self._passed.intent)

    async def around(self, send: Callable[[JsonObject], Awaitable[Exchange]], arguments: JsonObject) -> Exchange:
        """Send the arguments after the earlier steps, and before the clean-up. Raises StartError or NotSent."""
        passed, step, made = self._passed, self._own.step, list[Exchange]()
        variables, stubs = dict(passed.assertion_context.variables), passed.suite_env.all_stubs
        run = TestRun(self.test, passed.suite_env, self._pool, AssertionContext(variables), passed.seed)

        async def call() -> None:
            # What the earlier steps capture, such as the id of what they made, may differ each time.
            renewed = as_object(fill(step.args, variables)) if run.captured and step.action is Action.TOOL else {}
            unchanged = {name for name, value in arguments.items() if self.arguments.get(name) == value}
            client = await run.reach(step.server, step.identity)
            for stub in stubs:
                stub.fault = cast(StandIn, client.server.stand_in).intercept
            try:
                with client.connector.answers.scripted(fill(step.answers, variables)):
                    made.append(await send(arguments | {name: renewed[name] for name in renewed.keys() & unchanged}))
            finally:
                for stub in stubs:
                    stub.fault, stub.problems, stub.unchecked = None, [], []
            if len(self._steps) > 1:
                # A crash just after the reply would be taken for that of the next step.
                await confirm_survival(client)

        await Steps(run).run(then=call)
        if not made:
            why = next(iter([*(failure.message for failure in run.failures), *run.undecided]), "")
            raise _EarlierStepFailed(f"an earlier step failed when it was repeated: {why}")
        return made[0]


class RepeatCaller(Caller):
    """Makes each call of a check as a repeat of the test."""

    def __init__(self, context: TechniqueContext, tool: Tool, repeat: Repeat) -> None:
        super().__init__(context, tool)
        self._repeat = repeat
        self.calls: list[Exchange] = []

    def _needs_a_new_process(self, call: Exchange) -> bool:
        """The test's call is known to send a request, so a refusal with none comes of a circuit breaker or the like."""
        return call.reply is not None and not requests_of(call)

    async def _send(
        self, arguments: JsonObject, label: str, fault: Fault | None, variation: Variation, patience: float | None
    ) -> Exchange:
        send = partial(super()._send, label=label, fault=fault, variation=variation, patience=patience)
        try:
            call = await self._repeat.around(send, arguments)
        except _EarlierStepFailed:
            # The process may remember a fault, or what the last repeat made.
            await self.client.close(at_once=True)
            call = await self._repeat.around(send, arguments)
        self.calls.append(call)
        return call
