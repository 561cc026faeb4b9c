"""`load`: chooses the calls that the policy allows, puts them to one server, and judges the measures."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcproof.client.client import ProtocolClient
from mcproof.client.policy import NEEDS_NAMING
from mcproof.engine.context import TechniqueContext
from mcproof.engine.evidence import reply_of, repro_of
from mcproof.engine.handle import ServerHandle, cleaning_scratch, confirm_survival
from mcproof.engine.results import Check, by_rule
from mcproof.engine.runner import Runner, ServerTask
from mcproof.engine.technique import BlockOutcome
from mcproof.expect.assertions import Assertion, AssertionContext, check_all
from mcproof.expect.facts import constant
from mcproof.expect.targets import Target
from mcproof.features.load.choice import choose_calls, fixed_call
from mcproof.features.load.driver import Limit, LoadCall, Pace
from mcproof.features.load.rate_limit import RateLimitCheck
from mcproof.features.load.technique import Load, measure
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import NothingSelected, NotSent, Skipped, StartError, UsageError
from mcproof.model.exchange import Intent, Phase
from mcproof.model.results import DEFAULT_SEED, NOT_READ_ONLY, Report, Result, Verdict, checked_minimum
from mcproof.model.server import Auth, Server
from mcproof.model.source import Place, Source
from mcproof.model.text import did_you_mean, quote, series
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Privacy
from mcproof.rules import RULES
from mcproof.schema.build import Unbuildable

_SENT = Check("load.calls", "the load is sent")
_MEASURED = Check("load.calls", "calls succeed under load, within the limits set")
_INCLUDED = Check("load.left-out", "a tool is put under load")
_LIMITED = Check("load.rate-limit", "a client past its allowance gets 429 with a delay, and then service again")

_INTENT = Intent(consent=True, phase=Phase.TEST)
_GATE = re.compile(r"(.+?) *(<=|>=|==|<|>|=) *(-?\d{1,15}(?:\.\d+)?|true|false)")
_BOUNDS = {"<": "below", "<=": "max", ">": "above", ">=": "min"}
_ADVICE = "Name one with --call, or use --allow-writes on a disposable instance."


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    #: Tools by name, with arguments or None to have some made. Naming is consent. With none, the policy chooses.
    calls: Sequence[tuple[str, JsonObject | None]] = ()
    pace: Pace = field(default_factory=Pace)
    #: Limits on the measures, each written like `p95_ms<200`.
    expect: Sequence[str] = ()
    #: Check this limit, in place of measuring.
    rate_limit: Limit | None = None
    #: The headers of another identity, which the limit must leave alone.
    other: Mapping[str, str] = field(default_factory=dict)
    #: How many of the tools must have a successful call, as a number or as `"80%"`. None asks for one.
    min_succeeded: int | str | None = None
    #: Only say what would be called.
    dry_run: bool = False
    privacy: Privacy = field(default_factory=Privacy)
    seed: int = DEFAULT_SEED
    on_progress: Callable[[str], None] = lambda _: None


async def load(server: Server, options: LoadOptions) -> Report:
    """If it is cancelled, it cleans up and returns what it has measured. Raises UsageError or NothingSelected."""
    gates = [gate_of(text, "rate_limit" if options.rate_limit else "load") for text in options.expect]
    report = Report(command="" if options.dry_run else "load", seed=options.seed)
    report.min_succeeded = checked_minimum(options.min_succeeded)
    runner = Runner(options.privacy)
    return await runner.run([_LoadTask(runner, server, options, gates)], report, by_rule)


def gate_of(text: str, root: str) -> Assertion:
    """Raises UsageError."""
    try:
        if (match := _GATE.fullmatch(text.strip())) is None:
            raise ValueError("a limit is written like 'p95_ms<200' or 'tools.search.errors=0'")
        path, sign, word = match.groups()
        target = Target(f"{root}.{path.removeprefix(f'{root}.')}")
        value = word == "true" if word.isalpha() else float(word) if "." in word else int(word)
        if word.isalpha() and sign in _BOUNDS:
            raise ValueError(f"`{word}` goes with `=`")
    except ValueError as error:
        raise UsageError(f"--expect {text}: {error}") from None
    matcher = {"range": {_BOUNDS[sign]: value}} if sign in _BOUNDS else {"exact": value}
    return Assertion(Place(Source(Path("--expect"), text), 1, 1), target, matcher)


class _LoadTask(ServerTask):
    def __init__(self, runner: Runner, server: Server, options: LoadOptions, gates: list[Assertion]) -> None:
        super().__init__(runner, server)
        self._options = options
        self._gates = gates
        self._report = Report()
        #: The handle of the second identity, in a check of a rate limit.
        self._other: ServerHandle | None = None

    async def run(self) -> None:
        with cleaning_scratch(self.handle.server.policy.scratch):
            await super().run()

    def report(self) -> Report:
        report = self._report
        report.servers += self.handle.summaries()
        report.untested = self.handle.why_untested() or report.untested
        for handle in (self.handle, self._other) if self._other and self._other.clients else (self.handle,):
            found, known = handle.results(RULES.values(), None), {result.key for result in report.results}
            report.results += [r for r in found if r.verdict.severity >= Verdict.WARN.severity and r.key not in known]
        return report

    async def work(self) -> None:
        options = self._options
        options.on_progress("connecting")
        client = await self.handle.connect()
        try:
            if client.session.offers("tools"):
                await client.load(TOOLS)
            calls = self._named(client) if options.calls else await self._permitted(client)
            if options.dry_run:
                self._rehearse(client, calls)
            elif options.rate_limit:
                await self._check_limit(client, calls[0], options.rate_limit)
            else:
                await self._measure(client, calls)
            if not self._report.interrupted:
                await confirm_survival(client)
        except NotSent as reason:
            self._add(_SENT, Verdict.ERROR, str(reason))

    def _named(self, client: ProtocolClient) -> list[LoadCall]:
        tools, calls, context = client.session.tools, [], TechniqueContext(client, self._options.seed)
        for name, arguments in self._options.calls:
            if name not in tools:
                hint = did_you_mean(name, tools) or (f" It has {series(list(tools), 12)}." if tools else "")
                gaps = client.catalog_gaps()
                raise UsageError(self.handle.redactor.prose(f"The server lists no tool `{name}`.{hint} {gaps}".strip()))
            try:
                calls.append(
                    fixed_call(name, context.arguments(tools[name]).valid() if arguments is None else arguments)
                )
            except Unbuildable as reason:
                raise UsageError(f"Give `{name}` its arguments, as --call '{name}={{...}}': {reason}.") from None
        return calls

    async def _permitted(self, client: ProtocolClient) -> list[LoadCall]:
        """The tools that a sweep may call, as far as we can find calls of them that work."""
        options = self._options
        options.on_progress("choosing the calls")
        context = TechniqueContext(client, options.seed)
        calls, left_out = await choose_calls(context, dry_run=options.dry_run, only_one=bool(options.rate_limit))
        if not calls:
            reasons = "".join(f"\n  {series(names)}: {why}" for why, names in left_out.items())
            advice = f"\n{_ADVICE}" if left_out.keys() & {NOT_READ_ONLY, NEEDS_NAMING} else ""
            gaps = client.catalog_gaps()
            said = f"There is no tool to put under load{f': {gaps}' if gaps else '.'}{reasons}{advice}"
            raise NothingSelected(self.handle.redactor.prose(said))
        for why, names in left_out.items():
            # The summary of the server counts those that the policy withholds.
            if not client.call_policy.access(client.session.tools[names[0]]).withheld:
                self._add(_INCLUDED, Verdict.SKIP, why, series(names))
        return calls

    def _rehearse(self, client: ProtocolClient, calls: list[LoadCall]) -> None:
        for call in calls[: 1 if self._options.rate_limit else None]:
            arguments = self.handle.redactor.without_paths({"params": call.params(1)})["params"]
            said = f"would be called with {quote(arguments['arguments'])}"
            self._add(_SENT, Verdict.SKIP, said, call.name)

    async def _measure(self, client: ProtocolClient, calls: list[LoadCall]) -> None:
        options = self._options
        process = client.process
        outcome = await measure(
            Load(
                client=client,
                calls=calls,
                pace=options.pace,
                # The policy still applies to tools that it chose, in case the server turns out to use the network.
                intent=_INTENT if options.calls else Intent(phase=Phase.TEST),
                pid=process.pid if process else None,
                gates=self._gates,
                on_progress=options.on_progress,
            )
        )
        self._report.interrupted = outcome.interrupted
        if outcome.excuse or outcome.interrupted:
            outcome.undecided.append(outcome.excuse or "the load was interrupted")
        if outcome.undecided and not outcome.samples:
            self._report.untested = "No call succeeded, so nothing was measured. The result says why."
        elif outcome.samples and not any(summary.tools_succeeded for summary in self.handle.summaries()):
            reply = quote("\n".join(outcome.samples[0].texts))
            self._report.untested = f"Every call failed or found nothing, as with {reply}. Give others with --call."
        elif outcome.excuse and self._gates:
            self._report.untested = "The limits of --expect could not be held against the server. The result says why."
        gates = [] if outcome.excuse or outcome.interrupted else self._gates
        self._conclude(_MEASURED, outcome, gates)

    async def _check_limit(self, client: ProtocolClient, call: LoadCall, limit: Limit) -> None:
        options = self._options
        options.on_progress("using up the allowance")
        async with AsyncExitStack() as stack:
            other = None
            if options.other and client.server.url:
                handle = self._other = ServerHandle(_as_the_other(client.server, options.other), self.handle.redactor)
                try:
                    other = await (await stack.enter_async_context(handle)).connect()
                except StartError as error:
                    self._add(_LIMITED, Verdict.ERROR, f"the other identity cannot connect: {error}")
                    return
            try:
                check = RateLimitCheck(client, other, call, limit, _INTENT)
                outcome = await check.run(options.pace.duration, options.pace.concurrency)
            except Skipped as reason:
                raise UsageError(f"--rate-limit needs a URL: {reason}.") from None
        if outcome.undecided:
            self._report.untested = "The rate limit could not be put to the test. The result says why."
        self._conclude(_LIMITED, outcome, self._gates)

    def _conclude(self, check: Check, outcome: BlockOutcome, gates: list[Assertion]) -> None:
        missed = check_all(
            gates, {root: constant(value) for root, value in outcome.measures.items()}, AssertionContext()
        )
        failures = [*(failure.message for failure in missed), *(finding.message for finding in outcome.problems)]
        verdict = Verdict.FAIL if failures else Verdict.INCONCLUSIVE if outcome.undecided else Verdict.PASS
        evidence = next((finding.exchanges[0] for finding in outcome.problems if finding.exchanges), None)
        # The message quotes these replies, so `--redact` has to see them all.
        for exchange in (each for finding in outcome.problems for each in finding.exchanges):
            self.handle.redactor.without_paths(reply_of(exchange))
        result = self._add(check, verdict, "; ".join([*failures, *outcome.undecided, *outcome.remarks]))
        result.measures = outcome.measures
        if evidence is not None:
            result.repro, result.reply = repro_of(evidence), reply_of(evidence)

    def _add(self, check: Check, verdict: Verdict, message: str, subject: str | None = None) -> Result:
        revision = self.handle.clients[0].session.revision
        result = check.result(verdict, message, server=self.handle.name, revision=revision, subject=subject)
        self._report.results.append(result)
        return result


def _as_the_other(server: Server, headers: Mapping[str, str]) -> Server:
    """Like a suite's identity, it inherits none of the first one's credentials."""
    replaced = {"authorization", *(name.lower() for name in headers)}
    kept = {name: value for name, value in server.headers.items() if name.lower() not in replaced}
    return replace(server, headers={**kept, **headers}, auth=Auth(), tokens=None, provider=None)
