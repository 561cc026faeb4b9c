"""Folds one server's findings into results: one for each revision, rule, subject and cause."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcproof.engine.evidence import reply_of, repro_of, tail
from mcproof.engine.redact import Redactor
from mcproof.model.exchange import Session
from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import JsonObject
from mcproof.model.words import compact

#: A server can make up causes without end, as with a new property name in every reply.
_MOST_CAUSES = 10
_UNTESTED = "the server sent nothing that this rule judges"


class Ledger:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held: set[tuple[str, Rule]] = set()
        self._found: dict[tuple[str, Rule], dict[str | None, dict[str, Finding]]] = {}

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
        rule, exchange, redactor = finding.rule, finding.exchange, self._redactor
        result = Result(id=rule.id, name=rule.name, verdict=finding.verdict, server=server, revision=revision)
        result.spec = rule.url(revision)
        if finding.verdict is Verdict.PASS:
            return result
        if finding.verdict not in (Verdict.SKIP, Verdict.INCONCLUSIVE):
            result.fix, result.sdk = finding.fix or rule.fix, finding.sdk
        # Paths are masked first, since what they hold may be quoted in the rest.
        reply = redactor.by_path(reply_of(exchange)) if exchange else None
        result.repro = redactor.value([redactor.by_path(step) for step in _steps_of(finding)])
        if redactor.privacy.bodies:
            result.reply = redactor.value(reply if finding.seen is None else redactor.by_path(finding.seen) or None)
            result.stderr = tail(redactor.text(finding.stderr or (exchange.stderr if exchange else "")))
        result.subject = subject and redactor.text(subject)
        result.cause = redactor.prose(finding.cause)
        result.message = redactor.prose(finding.message)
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
