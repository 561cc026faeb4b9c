"""`verify`: a few named probes, each of which passes or does not, in every era that the server speaks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from mcproof.client.client import Client
from mcproof.engine.visit import Visit
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.results import DEFAULT_SEED, ExitStatus, Result, Verdict
from mcproof.model.server import Server
from mcproof.model.values import JsonObject
from mcproof.model.words import did_you_mean
from mcproof.redaction.results import Privacy, Redactor
from mcproof.techniques.probes.base import Probing
from mcproof.techniques.probes.http_guards import why_host_is_not_tried
from mcproof.techniques.verify import PROBES, Demands, decisive

VERIFY_PROBES = tuple(PROBES)
_CALLS_A_TOOL = "seterror-content"
_UNJUDGED = "Remove what stood in the way, and run the probe again."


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
    demands = Demands(tool=tool, arguments=arguments or {}, require_origin=require_origin)
    misfits = {name: why for name in PROBES if (why := _why_not(name, server, demands))}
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
    async with Visit(_with_own_origin(server) if require_origin else server, Redactor(privacy)) as visit:
        try:
            clients = [await visit.connect()]
        except StartError:
            start = visit.redactor.result(next(visit.results([], None)))
            fix = start.fix or _UNJUDGED
            return Verification([ProbeResult(name, False, start.message, fix, start) for name in chosen], reached=False)
        # The eras are often served by different code. The user's tool is called only once, as it may write.
        if chosen != [_CALLS_A_TOOL] and (other := await visit.connect_in_other_era()):
            clients.append(other)
        for name in chosen:
            eras = clients[:1] if name == _CALLS_A_TOOL else clients
            results = [await _run(name, demands, client, visit) for client in eras]
            failed = [result for result in results if not result.passed]
            if failed and len(failed) < len(results) and failed[0].evidence:
                failed[0] = replace(failed[0], error=f"{failed[0].error} (only in {failed[0].evidence.revision})")
            verification.results.append((failed or results)[0])
    return verification


def _why_not(name: str, server: Server, demands: Demands) -> str:
    if name == _CALLS_A_TOOL:
        return "" if demands.tool else "it needs a tool that fails, named with --tool"
    if server.url is None:
        return "it needs a URL"
    return why_host_is_not_tried(server) if name == "dns-rebind" else ""


def _with_own_origin(server: Server) -> Server:
    """A server that demands an `Origin` can be reached only with one that it trusts."""
    if server.url is None or any(name.lower() == "origin" for name in server.headers):
        return server
    address = urlsplit(server.address)
    return replace(server, headers={**server.headers, "Origin": f"{address.scheme}://{address.netloc}"})


async def _run(name: str, demands: Demands, client: Client, visit: Visit) -> ProbeResult:
    try:
        findings = [finding async for finding in PROBES[name](Probing(client, DEFAULT_SEED), demands)]
    except NotSent as reason:
        return ProbeResult(name, False, visit.redactor.prose(f"not checked: {reason}"), _UNJUDGED)
    if (finding := decisive(findings)) is None:
        return ProbeResult(name, True)
    result = visit.redactor.result(visit.ledger.result(finding, visit.name, client.session.revision, None))
    undecided = finding.verdict in (Verdict.SKIP, Verdict.INCONCLUSIVE)
    error = f"not decided: {result.message}" if undecided else result.message
    return ProbeResult(name, False, error, result.fix or _UNJUDGED, result)
