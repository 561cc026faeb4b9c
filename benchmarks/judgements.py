"""Compares a report's findings with the judgements in field/judgements.toml. The unit is one rule on one server."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple


class Judgement(NamedTuple):
    """docs/architecture.md describes the keys."""

    verdict: str
    worth_fixing: bool
    reason: str
    only_as: str = ""
    subjects: Sequence[str] = ()
    tools: str = ""
    fault: str = ""
    rare: bool = False

    def applies_to(self, result: dict) -> bool:
        return not self.subjects or result["subject"] in self.subjects


class Outcome(Enum):
    WORTH_FIXING = "worth fixing"
    NOT_WORTH_FIXING = "not worth fixing"
    #: A fail that is worth fixing, but for which its judge would give only a warn.
    OVERSTATED = "overstated"
    UNJUDGED = "unjudged"
    #: Worth fixing, and not reported.
    LOST = "lost"
    #: The same, for a race that most runs miss.
    NOT_SEEN = "rare, and not seen"


class Finding(NamedTuple):
    server: str
    rule: str
    #: The worst that was reported. For a lost finding, the one that was judged.
    verdict: str
    outcome: Outcome
    #: The report's results that have that verdict.
    results: Sequence[dict] = ()


def load(file: Path) -> dict[str, dict[str, Judgement]]:
    """Return the judgements by server and rule. Raises ValueError for a malformed one."""
    judgements: dict[str, dict[str, Judgement]] = {}
    for server, rules in tomllib.loads(file.read_text("utf-8")).items():
        for rule, keys in rules.items():
            try:
                judgement = Judgement(**keys)
            except TypeError as error:
                raise ValueError(f'{server}."{rule}": {error}') from None
            if judgement.verdict not in ("fail", "warn") or judgement.only_as not in ("", "warn"):
                raise ValueError(f'{server}."{rule}": `verdict` is "fail" or "warn", and `only_as` is "warn"')
            if not isinstance(judgement.worth_fixing, bool):
                raise ValueError(f'{server}."{rule}": `worth_fixing` is true or false')
            judgements.setdefault(server, {})[rule] = judgement
    return judgements


def compare(server: str, results: Iterable[dict], judgements: Mapping[str, Judgement]) -> list[Finding]:
    """Return a finding for each rule that the server breaks, apart from its SDK, and for each that is lost."""
    by_rule: dict[str, list[dict]] = {}
    for result in results:
        if result["verdict"] in ("fail", "error", "warn") and not result["sdk"]:
            by_rule.setdefault(result["id"], []).append(result)
    findings = []
    for rule, reported in by_rule.items():
        fails = [result for result in reported if result["verdict"] != "warn"]
        verdict, worst = ("fail", fails) if fails else ("warn", reported)
        findings.append(Finding(server, rule, verdict, _outcome(verdict, worst, judgements.get(rule)), worst))
    for rule, judgement in judgements.items():
        if judgement.worth_fixing and not any(map(judgement.applies_to, by_rule.get(rule, ()))):
            outcome = Outcome.NOT_SEEN if judgement.rare else Outcome.LOST
            findings.append(Finding(server, rule, judgement.verdict, outcome))
    return findings


def _outcome(verdict: str, results: list[dict], judgement: Judgement | None) -> Outcome:
    if judgement is None:
        return Outcome.UNJUDGED
    if not judgement.worth_fixing or not any(map(judgement.applies_to, results)):
        return Outcome.NOT_WORTH_FIXING
    if verdict == "fail" and judgement.only_as:
        return Outcome.OVERSTATED
    # Whoever judged a warn was not asked whether it deserves a fail.
    return Outcome.UNJUDGED if (verdict, judgement.verdict) == ("fail", "warn") else Outcome.WORTH_FIXING


def tally(findings: Iterable[Finding], verdict: str) -> tuple[int, int]:
    """Return how many findings with the verdict are worth fixing, and how many were reported."""
    outcomes = [each.outcome for each in findings if each.verdict == verdict and each.results]
    return outcomes.count(Outcome.WORTH_FIXING) + outcomes.count(Outcome.OVERSTATED), len(outcomes)


#: The percentage of each verdict's findings that has to be worth fixing.
TARGETS = {"fail": 95, "warn": 70}


def shortfalls(findings: Sequence[Finding]) -> list[str]:
    """Return each reason why the findings do not pass."""
    reasons = []
    for outcome in (Outcome.UNJUDGED, Outcome.LOST):
        if number := sum(finding.outcome is outcome for finding in findings):
            reasons.append(f"{number} {outcome.value}")
    for verdict, target in TARGETS.items():
        worth_fixing, reported = tally(findings, verdict)
        if worth_fixing * 100 < target * reported:
            reasons.append(f"under {target}% of {verdict}s are worth fixing")
    return reasons
