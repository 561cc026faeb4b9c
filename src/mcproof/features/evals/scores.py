"""Turns the result of each case into an evaluation's scores and failures.

A row is one model's result for one case, as a record stores it: `case`, `asked` (the case's digest), and any of
`model`, `output`, `problem`, `restricted`, `tokens` and `cost_usd`. Nothing here does I/O, so a record can be scored
again offline.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcproof.engine.technique import BlockOutcome
from mcproof.expect.assertions import AssertionContext
from mcproof.features.agents.spending import Spending
from mcproof.features.agents.technique import Limits
from mcproof.features.evals.grading import MARKS, Grade, grade
from mcproof.model.rule import Finding
from mcproof.model.text import count, series
from mcproof.model.values import JsonObject

_BUCKETS = 10
_MOST_SHOWN = 10
#: An assertion on one of these measures does not allow cases to fail.
_NOT_SCORES = frozenset({"cases", "tokens", "cost_usd", "restricted_attempts", "unjudged", "claims"})


class _Graded(NamedTuple):
    row: JsonObject
    tags: list[str]
    grades: list[Grade]

    @property
    def faults(self) -> list[str]:
        fields = [str(each) for each in self.grades if each.mark not in ("correct", "unjudged")]
        if "problem" not in self.row:
            return fields
        return [self.row["problem"], *fields] if "output" in self.row else [self.row["problem"]]

    @property
    def label(self) -> str:
        return f"case `{self.row['case']}`" + (f" with {self.row['model']}" if "model" in self.row else "")


def _graded(rows: Sequence[JsonObject], settings: JsonObject) -> list[_Graded]:
    cases, scoring = {case["id"]: case for case in settings["corpus"]}, settings.get("scoring", {})
    graded = []
    for row in rows:
        case = cases[row["case"]]
        grades = grade(row.get("output"), case["fields"], scoring) if "fields" in case else []
        graded.append(_Graded(row, case.get("tags", []), grades))
    return graded


def scores_of(rows: Sequence[JsonObject], settings: JsonObject) -> JsonObject:
    return _scores(_graded(rows, settings))


def _scores(graded: list[_Graded]) -> JsonObject:
    scores = _full_scores(graded)
    if models := dict.fromkeys(each.row["model"] for each in graded if "model" in each.row):
        scores["by_model"] = {
            name: _full_scores([each for each in graded if each.row.get("model") == name]) for name in models
        }
    return scores


def _full_scores(graded: list[_Graded]) -> JsonObject:
    scores = _basic_scores(graded)
    tags = sorted({tag for each in graded for tag in each.tags})
    scores["by_tag"] = {tag: _basic_scores([each for each in graded if tag in each.tags]) for tag in tags}
    if grades := [one for each in graded for one in each.grades]:
        types = sorted({one.type for one in grades if one.mark != "unjudged"})
        scores["by_type"] = {name: _field_scores([one for one in grades if one.type == name]) for name in types}
        scores["calibration"] = _calibration([one.claim for one in grades if one.claim])
    if any("model" in each.row for each in graded):
        spending = Spending()
        for each in graded:
            spending.include(each.row)
        scores |= {"restricted_attempts": sum(each.row.get("restricted", 0) for each in graded), **spending.measures()}
    return scores


def _basic_scores(graded: list[_Graded]) -> JsonObject:
    succeeded, grades = sum(not each.faults for each in graded), [one for each in graded for one in each.grades]
    scores = {"cases": len(graded), "succeeded": succeeded, "success_rate": _share(succeeded, len(graded))}
    return {**scores, **(_field_scores(grades) if grades else {})}


def _field_scores(grades: list[Grade]) -> JsonObject:
    marks = Counter(each.mark for each in grades)
    judged = [each for each in grades if each.mark != "unjudged"]
    asserted = [each for each in judged if each.asserted is not None]
    needed = [each for each in judged if each.needs_a_value]
    shares = {"accuracy": judged, "precision": asserted, "recall": needed}
    return {
        "fields": {mark: marks[mark] for mark in MARKS},
        **{name: _share(sum(each.mark == "correct" for each in of), len(of)) for name, of in shares.items()},
    }


def _calibration(claims: list[tuple[float, bool]]) -> JsonObject:
    """Compare confidence with accuracy. `error` is the expected calibration error: the gaps, weighted by claims."""
    buckets = defaultdict(list)
    for confidence, right in claims:
        buckets[min(int(confidence * _BUCKETS + 1e-9), _BUCKETS - 1)].append((confidence, right))
    gaps = sum(abs(sum(confidence - right for confidence, right in own)) for own in buckets.values())
    rows = [
        {
            "from": number / _BUCKETS,
            "to": (number + 1) / _BUCKETS,
            "claims": len(own),
            "confidence": _share(sum(confidence for confidence, _ in own), len(own)),
            "accuracy": _share(sum(right for _, right in own), len(own)),
        }
        for number, own in sorted(buckets.items())
    ]
    return {"claims": len(claims), "error": _share(gaps, len(claims)), "buckets": rows}


def _share(part: float, whole: int) -> float | None:
    """Return the ratio, or None for a whole of zero, since null meets no limit."""
    return round(part / whole, 6) if whole else None


def outcome_of(rows: Sequence[JsonObject], settings: JsonObject, context: AssertionContext) -> BlockOutcome:
    """Judge an evaluation. Every case must succeed, unless the test puts its own limits on the scores."""
    graded, expect = _graded(rows, settings), settings["expect"]
    scores = _scores(graded)
    outcome = BlockOutcome(measures={"eval": scores}, firm=True, remarks=[_summary(scores)])
    failed = [each for each in graded if each.faults]
    findings = [Finding.failed(f"{each.label}: {series(each.faults, 4)}") for each in failed[:_MOST_SHOWN]]
    if len(failed) > _MOST_SHOWN:
        findings.append(Finding.failed(f"{count(len(failed) - _MOST_SHOWN, 'more case')} failed"))
    has_limits = any(each.target.root == "eval" and _NOT_SCORES.isdisjoint(each.target.path) for each in expect)
    (outcome.details if has_limits else outcome.problems).extend(findings)
    restricted = [each.label for each in graded if each.row.get("restricted")]
    if restricted and not Limits(expect, outcome.measures, context).excuse("eval", "restricted_attempts"):
        outcome.decisive = True
        outcome.problems.insert(0, Finding.failed(f"restricted: a restricted tool was tried in {series(restricted)}"))
    return outcome


def _summary(scores: JsonObject) -> str:
    parts = [f"{scores['succeeded']} of {count(scores['cases'], 'case')} succeeded"]
    if len(models := scores.get("by_model", {})) > 1:
        each = (f"{name} {own['succeeded']} of {own['cases']}" for name, own in models.items())
        parts[0] += f" ({', '.join(each)})"
    shares = (name for name in ("accuracy", "precision", "recall") if scores.get(name) is not None)
    parts += [f"{name} {scores[name]:.1%}" for name in shares]
    return ", ".join([*parts, *([] if scores.get("cost_usd") is None else [f"${scores['cost_usd']:.4f}"])])
