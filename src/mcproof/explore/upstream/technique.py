"""Runs the upstream checks on each tool that reaches the stand-in. Several instances of a server may share the work."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial

from mcproof.engine.context import TechniqueContext
from mcproof.explore.upstream import failures, requests
from mcproof.explore.upstream.caller import Caller, requests_of
from mcproof.explore.upstream.credentials import BY_A_REDIRECT
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.probes.base import Findings, probe
from mcproof.probes.tools import each_tool
from mcproof.rules import upstream
from mcproof.rules.tools import NO_INTERNAL_ERROR
from mcproof.schema.build import Unbuildable
from mcproof.wire import debug

_Check = Callable[[Caller, Exchange], Findings]


class Reported:
    """One hidden failure is reported for a tool, and one redirect for a server, whose tools share an HTTP client."""

    def __init__(self) -> None:
        self.hides_failures: set[str] = set()
        self._follows_redirects = False

    def is_new(self, finding: Finding, tool: str) -> bool:
        if finding.verdict is not Verdict.FAIL:
            return True
        if finding.rule is upstream.ERROR_REPORTED:
            is_new = tool not in self.hides_failures
            self.hides_failures.add(tool)
            return is_new
        if finding.cause == BY_A_REDIRECT:
            is_new, self._follows_redirects = not self._follows_redirects, True
            return is_new
        return True


class UpstreamChecks:
    def __init__(self) -> None:
        #: For each tool that reaches the API, a call that does.
        self.controls: dict[Tool, Exchange] = {}
        self._waiting: deque[tuple[Tool, _Check]] = deque()
        self._reported = Reported()
        self._slow: set[str] = set()

    async def survey(self, context: TechniqueContext, tools: list[Tool]) -> AsyncIterator[Exchange | Finding]:
        """Find a control for each tool, and yield it, or why the tool was not called. Raises NotSent."""
        for tool in tools:
            context.client.call_policy.budget.refuse_if_spent()
            try:
                call = await Caller(context, tool).find_control()
            except (Unbuildable, NotSent) as reason:
                yield NO_INTERNAL_ERROR.skipped(f"not called: {reason}", tool.name)
                continue
            if requests_of(call):
                self.controls[tool] = call
                # A made-up reply may crash the server just after it has answered.
                await context.client.confirm_alive()
            yield call
        # A server may retry after an outage, with pauses, so those come last.
        checks: tuple[_Check, ...] = (
            partial(failures.errors, failures=failures.REFUSALS, slow=self._slow),
            *(requests.all_of, failures.variations, partial(failures.repeats, slow=self._slow), self._outages),
        )
        self._waiting.extend((tool, check) for check in checks for tool in self.controls)

    def _outages(self, caller: Caller, control: Exchange) -> Findings:
        # Where a tool hides one failure, only a crash would be news, and a cut connection is the likeliest cause.
        outages = failures.OUTAGES[1:2] if caller.tool.name in self._reported.hides_failures else failures.OUTAGES
        return failures.errors(caller, control, outages, self._slow)

    async def work(self, context: TechniqueContext) -> Findings:
        """Do the checks that no other instance has taken."""
        while self._waiting:
            tool, check = self._waiting.popleft()
            try:
                async for finding in check(Caller(context, tool), self.controls[tool]):
                    if self._reported.is_new(finding, tool.name):
                        yield finding
            except NotSent as reason:
                for rule in (upstream.ERROR_REPORTED, upstream.ARGUMENT_ESCAPED, upstream.ARGUMENT_USED):
                    yield rule.skipped(f"not finished: {reason}", tool.name)

    def to_hang(self, context: TechniqueContext) -> list[Tool]:
        """Choose a tool that reads and one that writes, if the budget has time to let their requests hang."""
        if debug.lifts_timeouts or context.client.call_policy.budget.left < failures.HANG_SECONDS + 5:
            return []
        return list({Caller(context, tool).only_reads: tool for tool in reversed(self.controls)}.values())

    def hang(self, context: TechniqueContext, tool: Tool) -> Findings:
        return failures.hang(Caller(context, tool), self.controls[tool])

    def skips(self, context: TechniqueContext) -> list[Finding]:
        """Say why each rule would have no verdict, should it end up with none."""
        reasons = dict.fromkeys(upstream.ALL, "no tool's requests gave it anything to judge")
        if not self.to_hang(context):
            reasons[upstream.TIMES_OUT] = "it takes over a minute; allow that with --budget 2m"
        if not context.stand_in.answers.is_described:
            reasons[upstream.REQUEST_VALID] = "it needs --openapi FILE"
        return [rule.skipped(why if self.controls else "no tool sent an HTTP request") for rule, why in reasons.items()]


@probe(*upstream.ALL, upstream.STAYS_IN_ROOT, late=True, needs=(each_tool,))
async def upstream_requests(context: TechniqueContext) -> Findings:
    """With `--stand-in`. A tool gets more than its usual calls only once its requests are seen to arrive there."""
    client, checks, effort = context.client, UpstreamChecks(), context.effort
    if client.server.stand_in is None:
        raise NotSent("it needs a server that mcproof starts")
    if effort.upstream_checked_in:
        raise NotSent(f"judged once, in revision {effort.upstream_checked_in}")
    effort.upstream_checked_in = client.session.revision
    tools = [tool for tool in context.valid_calls if tool.name in context.stand_in.answers.hosts]
    async for outcome in checks.survey(context, tools):
        if isinstance(outcome, Finding):
            yield outcome
    for skip in checks.skips(context):
        yield skip
    async for finding in checks.work(context):
        yield finding
    for tool in checks.to_hang(context)[:1]:
        async for finding in checks.hang(context, tool):
            yield finding
