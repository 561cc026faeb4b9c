"""Turns findings into results, and groups results into a report."""

from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass, replace

from mcproof.engine.evidence import reply_of, repro_of_finding
from mcproof.engine.plan import Action, Test
from mcproof.model.errors import StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import compact
from mcproof.rules.server import NO_LEAK, RESPONDS, STARTS, SURVIVES
from mcproof.rules.transports import ONLY_MCP

#: A server can make up causes without end, as with a new property name in every reply.
_MOST_CAUSES = 10
_COVERED = "covered"
_UNTESTED = "the server sent nothing that this rule judges"
_MOST_REQUESTS = 10
SETUP_ID = "suite.setup"


class ResultBuilder:
    """Folds one server's findings into results: one for each revision, rule, subject and cause.

    The results hold raw evidence, which the runner masks.
    """

    def __init__(self, parent: "ResultBuilder | None" = None) -> None:
        """A `parent` will `absorb` this builder, so a finding is not kept if the parent has a better one."""
        self._parent = parent
        #: Called with each fail or warning that is kept, before any replay.
        self.on_finding: Callable[[Finding, str | None], None] = parent.on_finding if parent else lambda *_: None
        self._held: set[tuple[str, Rule]] = set()
        self._found: dict[tuple[str, Rule], dict[str | None, dict[str, Finding]]] = {}
        self._on_plain_call: set[tuple[str | None, Rule, str | None, str]] = set()

    @property
    def has_findings(self) -> bool:
        return bool(self._found)

    def add(self, finding: Finding, session: Session) -> None:
        rule, exchange = finding.rule, finding.exchange
        if finding.verdict is Verdict.PASS:
            self._held.add((session.revision, rule))
            return
        finding = as_binding(finding, session)
        if finding.verdict is Verdict.INCONCLUSIVE and not finding.cause:
            finding = replace(finding, cause="undecided")
        subject = finding.reported_subject
        causes = self._found.setdefault((session.revision, rule), {}).setdefault(subject, {})
        if exchange and exchange.intent.plain_call and finding.verdict.is_fail_or_warn:
            self._on_plain_call.add((session.revision, rule, subject, finding.cause))
        if self._parent is not None and finding.verdict.is_fail_or_warn:
            known = self._parent._found.get((session.revision, rule), {}).get(subject, {}).get(finding.cause)
            if known and _rank(finding) <= _rank(known):
                return
        if _keep(finding, causes) and finding.verdict.is_fail_or_warn:
            self.on_finding(finding, subject)

    def absorb(self, other: "ResultBuilder") -> None:
        self._held |= other._held
        self._on_plain_call |= other._on_plain_call
        for key, found in other._found.items():
            for subject, causes in found.items():
                for finding in causes.values():
                    _keep(finding, self._found.setdefault(key, {}).setdefault(subject, {}))

    def findings(self) -> list[Finding]:
        return [each for found in self._found.values() for causes in found.values() for each in causes.values()]

    def revise(self, old: Finding, new: Finding, session: Session) -> None:
        """Replace a finding by what its replay has shown, which may have another subject and cause."""
        for subject, causes in self._found.get((session.revision, old.rule), {}).items():
            if causes.get(old.cause) is not old:
                continue
            if new.exchange is old.exchange:
                causes[old.cause] = new
            else:
                del causes[old.cause]
            has_moved = new.cause != old.cause or new.reported_subject != subject
            if has_moved or len(new.steps) > max(len(old.steps), 1) or (new.replay and new.replay.is_a_miss):
                self._on_plain_call.discard((session.revision, old.rule, subject, old.cause))
        if new.exchange is not old.exchange:
            self.add(new, session)

    def forget_skips(self, subjects: Container[str | None], reason: str) -> None:
        """Drop the skips of these subjects whose reason starts like this, since it no longer holds."""
        for subject, causes in (item for found in self._found.values() for item in found.items()):
            skip = causes.get("")
            if subject in subjects and skip and skip.verdict is Verdict.SKIP and skip.message.startswith(reason):
                del causes[""]

    def results(self, server: str, revision: str, rules: Collection[Rule], untested: str | None) -> Iterator[Result]:
        """Every result of the rules. `untested` is why a rule has no verdict; None leaves such rules out."""
        for rule in rules:
            found = [
                (subject, self._unless_covered(_as_replayed(finding), revision, subject, rules))
                for subject, causes in self._found.get((revision, rule), {}).items()
                for finding in causes.values()
            ]
            broken = any(finding.verdict.severity > Verdict.INCONCLUSIVE.severity for _, finding in found)
            held = (revision, rule) in self._held
            held &= not any(finding.cause == _COVERED for _, finding in found)
            if held or broken:
                found = [(subject, f) for subject, f in found if subject or f.verdict is not Verdict.SKIP]
            if held and not broken:
                found.insert(0, (None, rule.held))
            if not found and untested is not None:
                found.append((None, rule.skipped(untested or _UNTESTED)))
            yield from (self.result(finding, server, revision, subject) for subject, finding in found)

    def _unless_covered(self, finding: Finding, revision: str, subject: str | None, rules: Collection[Rule]) -> Finding:
        """Return a skip in place of a finding whose cause another of the selected rules reports."""
        other = finding.rule.covered_by
        if other is None or other not in rules or not finding.verdict.is_fail_or_warn:
            return finding
        causes = self._found.get((revision, other), {}).get(subject, {})
        if any(_as_replayed(each).verdict.severity >= finding.verdict.severity for each in causes.values()):
            return replace(finding.rule.skipped(f"`{other.id}` reports the same fault"), cause=_COVERED)
        return finding

    def result(self, finding: Finding, server: str, revision: str | None, subject: str | None) -> Result:
        result = result_of(finding, server, revision, subject)
        if finding.verdict is not Verdict.PASS:
            result.on_plain_call = (revision, finding.rule, subject, finding.cause) in self._on_plain_call
        return result


def result_of(finding: Finding, server: str, revision: str | None = None, subject: str | None = None) -> Result:
    """Return the result of one finding of a rule."""
    rule, exchange = finding.rule, finding.exchange
    result = Result(id=rule.id, name=rule.name, verdict=finding.verdict, server=server, revision=revision)
    result.spec = rule.url(revision)
    if finding.verdict is Verdict.PASS:
        return result
    if finding.verdict not in (Verdict.SKIP, Verdict.INCONCLUSIVE):
        result.fix, result.sdk = finding.fix or rule.fix, finding.sdk
    result.repro, result.subject = repro_of_finding(finding), subject
    result.reply = (reply_of(exchange) if exchange else None) if finding.seen is None else finding.seen or None
    result.stderr = finding.stderr or (exchange.stderr if exchange else "")
    result.cause, result.message, result.in_sandbox = finding.cause, finding.message, finding.in_sandbox
    result.replay = finding.replay._asdict() if finding.replay else None
    if exchange is not None and exchange.effects is not None:
        result.upstream = [request.as_evidence() for request in exchange.effects.requests[:_MOST_REQUESTS]]
    if finding.sdk:
        result.message += Result.SDK_REMARK
    return result


def start_failure(error: StartError, server: str, *, in_sandbox: bool = False) -> Result:
    """Return the result of a server that never started. In a sandbox that need not be its fault."""
    finding = Finding(STARTS, Verdict.FAIL, str(error), fix=error.fix, stderr=error.stderr)
    if in_sandbox:
        fix = "A sandbox has no network, container engine or database. If the server needs one, start it outside."
        finding = replace(finding, verdict=Verdict.ERROR, fix=f"{error.fix or ''} {fix}".lstrip(), in_sandbox=True)
    return result_of(finding, server)


def restart_failure(error: StartError, server: str, revision: str) -> Result:
    """Return the result of a server that could not be started or reached again."""
    message = f"the run was cut short: {error}"
    finding = Finding(STARTS, Verdict.ERROR, message, cause="again", fix=error.fix, stderr=error.stderr)
    return result_of(finding, server, revision)


@dataclass(frozen=True)
class Check:
    """A statement that a command judges by itself. Unlike a rule, it is in no table and has no page to cite."""

    id: str
    #: The statement that holds when the check passes.
    name: str
    #: The usual fix, which a failure or a warning shows.
    fix: str | None = None

    def result(
        self,
        verdict: Verdict,
        message: str = "",
        *,
        server: str = "",
        revision: str | None = None,
        subject: str | None = None,
        cause: str = "",
        location: str | None = None,
        fix: str | None = None,
    ) -> Result:
        result = Result(id=self.id, name=self.name, verdict=verdict, server=server, revision=revision, message=message)
        result.subject, result.cause, result.location = subject, cause, location
        result.fix = fix or (self.fix if verdict.is_fail_or_warn else None)
        return result


def result_of_test(test: Test, verdict: Verdict, message: str, mask_name: Callable[[str], str]) -> Result:
    """Return the result of a suite's test. `record_failure` adds the evidence of a failure."""
    step = test.steps[0] if len(test.steps) == 1 else None
    named = step.subject if step and step.action is not Action.METHOD else None
    return Result(
        id=mask_name(test.id),
        name=mask_name(test.name),
        verdict=verdict,
        server=test.server,
        cell=test.cell.label if test.cell else None,
        subject=mask_name(named) if isinstance(named, str) else None,
        message=message,
        location=str(test.place),
    )


def as_binding(finding: Finding, session: Session) -> Finding:
    """Return the finding, lowered to a warning if its rule is not yet binding in the session's revision."""
    if finding.verdict is Verdict.FAIL and session.revision < finding.rule.binding_from:
        return replace(finding, verdict=Verdict.WARN)
    return finding


def is_conclusive(finding: Finding) -> bool:
    """Whether seeing it once is enough: a leak in a reply, or a stray line that a timer or a first start wrote."""
    return finding.rule in (NO_LEAK, ONLY_MCP) and finding.verdict is Verdict.FAIL


def _as_replayed(finding: Finding) -> Finding:
    """Return the finding with the verdict and the message that its replay calls for."""
    if finding.replay is None or finding.replay.reproduced == finding.replay.tries:
        return finding
    reproduced, tries, skipped = finding.replay
    if reproduced:
        return replace(finding, message=f"{finding.message} (in {reproduced} of {tries} tries)")
    message = f"{finding.message}, but not when the calls were made again ({tries} {'try' if tries == 1 else 'tries'})"
    if is_conclusive(finding):
        return replace(finding, message=message)
    # A death or a hang was seen, whatever caused it. And earlier calls that were not sent again may explain the rest.
    at_most = Verdict.WARN if skipped or finding.rule in (SURVIVES, RESPONDS) else Verdict.INCONCLUSIVE
    return replace(finding, verdict=min(finding.verdict, at_most, key=lambda each: each.severity), message=message)


def _keep(finding: Finding, causes: dict[str, Finding]) -> bool:
    """Store the finding under its cause, unless a better one is there. Returns whether it was stored."""
    known = causes.get(finding.cause)
    if is_kept := _rank(finding) > _rank(known) if known else len(causes) < _MOST_CAUSES:
        causes[finding.cause] = finding
    return is_kept


def _rank(finding: Finding) -> tuple[int, ...]:
    """Of two findings with one cause, the more severe is kept, then the one that is easier to act on."""
    is_reproduced = bool(finding.replay and finding.replay.reproduced)
    # A lone call may depend on what others had stored before it. The replay drops the steps that are not needed.
    ease = (
        not finding.sdk,
        is_reproduced,
        not finding.in_sandbox,
        bool(finding.steps),
        -len(compact(repro_of_finding(finding))),
    )
    return _as_replayed(finding).verdict.severity, *ease


def by_rule(report: Report, part: Report) -> None:
    """Add a task's report in which each result is a rule's verdict on the task's own server."""
    report.servers += part.servers
    report.results += part.results
    report.remarks += part.remarks
    report.interrupted |= part.interrupted
    report.untested = f"{report.untested} {part.untested}".strip()


def by_test(report: Report, part: Report) -> None:
    """Add a suite's report. Suites that share a server report it, and each finding outside their tests, once."""
    known = {result.key for result in report.results if result.location is None}
    seen = {(server.name, server.transport, server.revision) for server in report.servers}
    report.results += [result for result in part.results if result.location is not None or result.key not in known]
    report.servers += [each for each in part.servers if (each.name, each.transport, each.revision) not in seen]
    report.remarks += part.remarks
    if report.coverage is None:
        report.coverage = part.coverage
    elif part.coverage is not None:
        report.coverage.merge(part.coverage)
