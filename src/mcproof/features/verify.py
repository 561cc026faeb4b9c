"""`verify`: six named probes, each of which passes or does not. They reuse the probes and steps of `check`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from mcproof.client.client import ProtocolClient
from mcproof.display.evidence import evidence_lines
from mcproof.display.terminal import View, escape
from mcproof.engine.context import TechniqueContext
from mcproof.engine.handle import ServerHandle
from mcproof.engine.results import Check
from mcproof.engine.runner import Runner, ServerTask
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import NotSent, UsageError
from mcproof.model.exchange import Exchange, Intent, Phase
from mcproof.model.replies import classify
from mcproof.model.results import DEFAULT_SEED, ExitStatus, Result, Verdict
from mcproof.model.rule import Finding, Level, Rule
from mcproof.model.server import Server
from mcproof.model.text import did_you_mean
from mcproof.model.values import JsonObject, as_list, as_object
from mcproof.probes.base import Findings, status_of, unjudgeable
from mcproof.probes.http_guards import (
    bodiless,
    control,
    describe_response,
    expect_refusal,
    foreign_host,
    foreign_origin,
    plain_text,
    why_host_is_not_tried,
)
from mcproof.probes.http_headers import method_header, name_header
from mcproof.redaction.results import Privacy
from mcproof.rules import arguments as failures
from mcproof.rules import http_headers, transports

_CALLS_A_TOOL = "seterror-content"
_UNJUDGED = "Remove what stood in the way, and run the probe again."


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """The user's additions to the probes."""

    #: A tool that fails when it is given `arguments`. Naming it is consent to call it.
    tool: str | None = None
    arguments: JsonObject = field(default_factory=dict)
    #: A POST with no `Origin` has to be refused, though the specification lets a server serve it.
    require_origin: bool = False


def _own(like: Rule, fix: str) -> Rule:
    """A demand that only `verify` makes, and so is no part of the rule table."""
    return replace(like, level=Level.MUST, fix=fix)


_GET_ADMITTED = _own(transports.ORIGIN_REJECTED, "Refuse only an `Origin` that is present. Most clients send none.")
_ORIGIN_REQUIRED = _own(
    transports.ORIGIN_REJECTED,
    "Refuse a POST that has no `Origin`, or leave --require-origin out: the specification allows such a request.",
)
_HEADERS_ACCEPTED = _own(http_headers.METHOD_REQUIRED, "Ignore a header that your revision does not define.")
_TOOL_FAILS = _own(
    failures.ERROR_FLAGGED, "Name a tool and arguments that fail with `isError: true`, with --tool and --args."
)


async def _origin_header(context: TechniqueContext, options: VerifyOptions) -> Findings:
    client = context.client
    async for finding in foreign_origin.run(context):
        yield finding
    got = await bodiless(client, "GET", {"Origin": None}, "a GET with no `Origin`")
    if status_of(got) == 403:
        yield _GET_ADMITTED.broken(describe_response(got), got)
    elif got.http is not None or got.trouble:
        # Otherwise the status is being held back until the first event, which no refusal is.
        yield unjudgeable(_GET_ADMITTED, got) or _GET_ADMITTED.held
    if options.require_origin:
        posted = await (await control(client)).but("a POST with no `Origin`", {"Origin": None}, violates_protocol=False)
        yield expect_refusal(_ORIGIN_REQUIRED, posted)


async def _method_headers(context: TechniqueContext, options: VerifyOptions) -> Findings:
    client = context.client
    if client.session.modern:
        await client.load_catalog()
        async for finding in method_header.run(context):
            yield finding
        if any(map(client.session.offers, ("tools", "prompts", "resources"))):
            async for finding in name_header.run(context):
                yield finding
        return
    working = await control(client)
    headers = {"Mcp-Method": working.exchange.method, "Mcp-Name": "mcproof"}
    posted = await working.but("a request with `Mcp-Method` and `Mcp-Name`", headers, violates_protocol=False)
    if posted.succeeded:
        yield _HEADERS_ACCEPTED.held
    else:
        yield _HEADERS_ACCEPTED.broken(describe_response(posted), posted)


async def _error_content(context: TechniqueContext, options: VerifyOptions) -> Findings:
    client, name = context.client, options.tool or ""
    await client.load(TOOLS)
    if name not in client.session.tools and not client.catalog_gaps():
        # Most SDKs report an unknown tool with `isError` and a text, which would pass.
        raise NotSent(f"the server has no tool `{name}`.{did_you_mean(name, client.session.tools)}".rstrip("."))
    call = await client.call_tool(name, options.arguments, Intent("the call", consent=True, phase=Phase.TEST))
    if not call.is_error:
        how = "did not fail" if call.succeeded else "gave no `isError` result"
        yield _TOOL_FAILS.broken(f"`{name}` {how}, so there is nothing to judge: it got {classify(call).summary}", call)
    elif not any(text.strip() for text in call.texts):
        yield failures.ERROR_EXPLAINED.broken(_what_is_missing(call), call)
    else:
        judged = failures.failure_is_reported(call, client.session)
        for finding in (judged,) if isinstance(judged, Finding) else judged or ():
            yield finding


def _what_is_missing(call: Exchange) -> str:
    has_content = as_list(as_object(call.result).get("content"))
    return f"the `isError` result has no {'text in its ' if has_content else ''}`content`"


#: In the order that they run and are reported.
PROBES: dict[str, Callable[[TechniqueContext, VerifyOptions], Findings]] = {
    "cross-origin": lambda context, _: foreign_origin.run(context),
    "dns-rebind": lambda context, _: foreign_host.run(context),
    "content-type": lambda context, _: plain_text.run(context),
    "origin-header": _origin_header,
    "mcp-method-headers": _method_headers,
    "seterror-content": _error_content,
}
VERIFY_PROBES = tuple(PROBES)


def decisive(findings: list[Finding]) -> Finding | None:
    """The finding that keeps a probe from passing, if there is one. What was not checked is no pass."""
    against = [finding for finding in findings if finding.verdict not in (Verdict.PASS, Verdict.SKIP, Verdict.NOTE)]
    if against or any(finding.verdict is Verdict.PASS for finding in findings):
        return max(against, key=lambda finding: finding.verdict.severity, default=None)
    return findings[0]


@dataclass(frozen=True)
class ProbeResult:
    name: str
    passed: bool
    error: str = ""
    fix: str = ""
    #: The request and the reply behind a failure, where there are any.
    evidence: Result | None = None

    def as_json(self) -> JsonObject:
        return {"name": self.name, "pass": self.passed} | (
            {} if self.passed else {"error": self.error, "fix": self.fix}
        )


@dataclass
class Verification:
    results: list[ProbeResult] = field(default_factory=list)
    #: Why each probe that does not fit the server was left out.
    left_out: dict[str, str] = field(default_factory=dict)
    reached: bool = True

    @property
    def passed(self) -> bool:
        """False also if nothing ran."""
        return bool(self.results) and all(result.passed for result in self.results)

    def exit_status(self) -> ExitStatus:
        return ExitStatus.OK if self.passed else ExitStatus.FAILED if self.reached else ExitStatus.NO_SERVER


async def verify(
    server: Server,
    probes: Sequence[str] = (),
    *,
    tool: str | None = None,
    arguments: JsonObject | None = None,
    require_origin: bool = False,
    privacy: Privacy | None = None,
) -> Verification:
    """Run the named probes, or else all that fit the server. Raises UsageError."""
    options = VerifyOptions(tool=tool, arguments=arguments or {}, require_origin=require_origin)
    misfits = {name: why for name in PROBES if (why := _why_not(name, server, options))}
    for name in probes:
        if name not in PROBES:
            hint = did_you_mean(name, PROBES) or f" There are: {', '.join(PROBES)}."
            raise UsageError(f"There is no probe `{name}`.{hint}")
        if name in misfits:
            raise UsageError(f"The probe `{name}` cannot run: {misfits[name]}.")
    chosen = [name for name in PROBES if name not in misfits and (not probes or name in probes)]
    verification = Verification(left_out={} if probes else misfits)
    if not chosen:
        return verification
    runner = Runner(privacy)
    task = _VerifyTask(runner, _with_own_origin(server) if require_origin else server, chosen, options)
    await runner.complete(task)
    if task.handle.start_error is None:
        return replace(verification, results=task.results)
    start = runner.redactor.result(next(task.handle.results([], None)))
    fix = start.fix or _UNJUDGED
    return Verification([ProbeResult(name, False, start.message, fix, start) for name in chosen], reached=False)


class _VerifyTask(ServerTask):
    """Runs the chosen probes in every protocol generation that the server speaks."""

    def __init__(self, runner: Runner, server: Server, chosen: list[str], options: VerifyOptions) -> None:
        super().__init__(runner, server)
        self.results: list[ProbeResult] = []
        self._chosen = chosen
        self._options = options

    async def work(self) -> None:
        handle = self.handle
        await handle.connect()
        # The generations are often served by different code. The user's tool is called only once, as it may write.
        if self._chosen != [_CALLS_A_TOOL]:
            await handle.connect_in_other_era()
        for name in self._chosen:
            clients = handle.clients[:1] if name == _CALLS_A_TOOL else handle.clients
            results = [await _run(name, self._options, client, handle) for client in clients]
            failed = [result for result in results if not result.passed]
            if failed and len(failed) < len(results) and failed[0].evidence:
                failed[0] = replace(failed[0], error=f"{failed[0].error} (only in {failed[0].evidence.revision})")
            self.results.append((failed or results)[0])


def _why_not(name: str, server: Server, options: VerifyOptions) -> str:
    if name == _CALLS_A_TOOL:
        return "" if options.tool else "it needs a tool that fails, named with --tool"
    if server.url is None:
        return "it needs a URL"
    return why_host_is_not_tried(server) if name == "dns-rebind" else ""


def _with_own_origin(server: Server) -> Server:
    """A server that demands an `Origin` can be reached only with one that it trusts."""
    if server.url is None or any(name.lower() == "origin" for name in server.headers):
        return server
    address = urlsplit(server.address)
    return replace(server, headers={**server.headers, "Origin": f"{address.scheme}://{address.netloc}"})


async def _run(name: str, options: VerifyOptions, client: ProtocolClient, handle: ServerHandle) -> ProbeResult:
    try:
        findings = [finding async for finding in PROBES[name](TechniqueContext(client, DEFAULT_SEED), options)]
    except NotSent as reason:
        return ProbeResult(name, False, handle.redactor.prose(f"not checked: {reason}"), _UNJUDGED)
    if (finding := decisive(findings)) is None:
        return ProbeResult(name, True)
    result = handle.redactor.result(handle.result_builder.result(finding, handle.name, client.session.revision, None))
    undecided = finding.verdict in (Verdict.SKIP, Verdict.INCONCLUSIVE)
    error = f"not decided: {result.message}" if undecided else result.message
    return ProbeResult(name, False, error, result.fix or _UNJUDGED, result)


def render_verification(verification: Verification, view: View) -> str:
    results, lines = verification.results, []
    for result in results:
        lines.append(f"{view.paint('PASS', 'green') if result.passed else view.paint('FAIL', 'red')}  {result.name}")
        if not result.passed:
            lines += [f"      {line}" for line in view.wrap(escape(result.error), 6)]
            # A server that never started fails every probe in the same way.
            if verification.reached or result is results[0]:
                evidence = result.evidence or Check(result.name, result.name).result(Verdict.FAIL)
                lines += evidence_lines(replace(evidence, fix=result.fix), view)
    lines += [view.paint(f"SKIP  {name}: {why}", "dim") for name, why in verification.left_out.items()]
    passed = sum(result.passed for result in results)
    summary = f"Summary: {passed} passed, {len(results) - passed} failed" if results else "No probe ran."
    return "\n".join([*lines, "", summary, ""])
