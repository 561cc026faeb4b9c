"""Folds one server's findings into results: one for each revision, rule, subject and cause."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcproof.engine.evidence import reply_of, repro_of
from mcproof.model.exchange import Session
from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import JsonObject
from mcproof.model.words import compact

#: A server can make up causes without end, as with a new property name in every reply.
_MOST_CAUSES = 10
_UNTESTED = "the server sent nothing that this rule judges"


class Ledger:
    """Its results hold raw evidence, which is masked as the report is handed over."""

    def __init__(self) -> None:
        self._held: set[tuple[str, Rule]] = set()
        self._found: dict[tuple[str, Rule], dict[str | None, dict[str, Finding]]] = {}
        self._on_plain_call: set[tuple[str | None, Rule, str | None, str]] = set()

    def add(self, finding: Finding, session: Session) -> None:
        rule, exchange = finding.rule, finding.exchange
        if finding.verdict is Verdict.PASS:
            self._held.add((session.revision, rule))
            return
        finding = as_binding(finding, session)
        if finding.verdict is Verdict.INCONCLUSIVE and not finding.cause:
            finding = replace(finding, cause="undecided")
        subject = exchange.subject if finding.subject is None and exchange else finding.subject or None
        causes = self._found.setdefault((session.revision, rule), {}).setdefault(subject, {})
        if exchange and exchange.intent.plain_call and finding.verdict.is_finding:
            self._on_plain_call.add((session.revision, rule, subject, finding.cause))
        known = causes.get(finding.cause)
        if _rank(finding) > _rank(known) if known else len(causes) < _MOST_CAUSES:
            causes[finding.cause] = finding

    def results(self, server: str, revision: str, rules: Iterable[Rule], untested: str | None) -> Iterator[Result]:
        """Every result of the rules. `untested` is why a rule has no verdict; None leaves such rules out."""
        for rule in rules:
            found = [
                (subject, finding)
                for subject, causes in self._found.get((revision, rule), {}).items()
                for finding in causes.values()
            ]
            broken = any(finding.verdict.severity > Verdict.INCONCLUSIVE.severity for _, finding in found)
            held = (revision, rule) in self._held
            if held or broken:
                found = [(subject, f) for subject, f in found if subject or f.verdict is not Verdict.SKIP]
            if held and not broken:
                found.insert(0, (None, rule.held))
            if not found and untested is not None:
                found.append((None, rule.skipped(untested or _UNTESTED)))
            yield from (self.result(finding, server, revision, subject) for subject, finding in found)

    def result(self, finding: Finding, server: str, revision: str | None, subject: str | None) -> Result:
        rule, exchange = finding.rule, finding.exchange
        result = Result(id=rule.id, name=rule.name, verdict=finding.verdict, server=server, revision=revision)
        result.spec = rule.url(revision)
        if finding.verdict is Verdict.PASS:
            return result
        result.on_plain_call = (revision, rule, subject, finding.cause) in self._on_plain_call
        if finding.verdict not in (Verdict.SKIP, Verdict.INCONCLUSIVE):
            result.fix, result.sdk = finding.fix or rule.fix, finding.sdk
        result.repro, result.subject = _steps_of(finding), subject
        result.reply = (reply_of(exchange) if exchange else None) if finding.seen is None else finding.seen or None
        result.stderr = finding.stderr or (exchange.stderr if exchange else "")
        result.cause, result.message = finding.cause, finding.message
        if finding.sdk:
            result.message += Result.SDK_REMARK
        return result


def as_binding(finding: Finding, session: Session) -> Finding:
    """The finding as grave as it is in the session's revision."""
    if finding.verdict is Verdict.FAIL and session.revision < finding.rule.binding_from:
        return replace(finding, verdict=Verdict.WARN)
    return finding


def _steps_of(finding: Finding) -> list[JsonObject]:
    if finding.steps:
        return list(finding.steps)
    return repro_of(finding.exchange) if finding.exchange else []


def _rank(finding: Finding) -> tuple[int, bool, bool, int]:
    """Of two findings with one cause, the graver is kept, then the one that is easier to act on."""
    # A sequence has been shrunk and replayed. A lone call may depend on what others had stored before it.
    return finding.verdict.severity, not finding.sdk, bool(finding.steps), -len(compact(_steps_of(finding)))
