"""An evaluation's scores and failures, and the committed record from which they can be checked offline.

A row is one model's result for one case, as a record stores it: `case`, `asked` (the case's digest), and any of
`model`, `output`, `problem`, `restricted`, `tokens` and `cost_usd`.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.evidence import record_failure
from mcproof.engine.plan import Suite, Test
from mcproof.engine.results import result_of_test
from mcproof.engine.technique import BlockOutcome, findings_to_report
from mcproof.expect.assertions import AssertionContext, check_all
from mcproof.expect.compare import difference
from mcproof.expect.snapshots import Snapshots
from mcproof.features.agents.spending import Spending
from mcproof.features.agents.technique import AssertedLimits, facts_of
from mcproof.features.evals.grading import MARKS, Grade, grade
from mcproof.features.evals.keys import EVALUATION
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.paths import show_path
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import QUOTED, clip, count, series
from mcproof.model.values import Json, JsonObject, as_object, is_number, map_strings
from mcproof.redaction.results import Privacy, Redactor

_BUCKETS = 10
_MOST_SHOWN = 10
#: An assertion on one of these measures does not allow cases to fail.
_NOT_SCORES = frozenset({"cases", "tokens", "cost_usd", "restricted_attempts", "unjudged", "claims"})

FORMAT = 1
_KIND = "evaluation"
_RUN_AGAIN = "Run the evaluation with `mcproof run --update-snapshots`, and commit its record"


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
    if restricted and not AssertedLimits(expect, outcome.measures, context).excuse("eval", "restricted_attempts"):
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


def write_record(path: Path, rows: Sequence[JsonObject], settings: JsonObject, scrub: Callable[[str], str]) -> None:
    """Raises UsageError."""
    if path.exists():
        # `record` may name some other file by mistake.
        _document(path)
    kept = [
        {**row, **{key: map_strings(row[key], scrub, keys_too=True) for key in row.keys() & {"output"}}} for row in rows
    ]
    for row in (row for row in kept if "problem" in row):
        row["problem"] = QUOTED.sub(lambda match: clip(match[1], 240), scrub(row["problem"]))
    kept.sort(key=_key)
    document = {"format": FORMAT, "kind": _KIND, "rows": kept, "scores": scores_of(kept, settings)}
    write_atomically(path, json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False) + "\n")


def _key(row: JsonObject) -> tuple[str, str]:
    return row["case"], row.get("model", "")


def _document(path: Path) -> JsonObject:
    document = as_object(read_json(path))
    if (document.get("kind"), document.get("format")) != (_KIND, FORMAT):
        raise UsageError(f"{path}: not an evaluation's record of format {FORMAT}")
    return document


def read_record(path: Path) -> tuple[list[JsonObject], Json]:
    """Its rows, and the scores that it states. Raises UsageError."""
    document = _document(path)
    if not isinstance(rows := document.get("rows"), list):
        raise UsageError(f"{path}: it has no list of `rows`")
    for number, row in enumerate(rows, 1):
        if not _is_sound(as_object(row)):
            raise UsageError(f"{path}: row {number} is damaged")
    return rows, document.get("scores")


def _is_sound(row: JsonObject) -> bool:
    tokens = as_object(row.get("tokens", {"input": 0, "output": 0}))
    texts = row.get("case"), row.get("asked"), row.get("model", ""), row.get("problem", "")
    numbers = tokens.get("input"), tokens.get("output"), row.get("cost_usd", 0), row.get("restricted", 0)
    return all(isinstance(text, str) for text in texts) and all(is_number(n) and 0 <= n < 1e15 for n in numbers)


def gaps_in(rows: Sequence[JsonObject], settings: JsonObject) -> list[str]:
    """How the rows fall short of the corpus as it is now."""
    models = settings.get("models", [""])
    wanted = {(case["id"], model): case["asked"] for case in settings["corpus"] for model in models}
    held = {_key(row): row["asked"] for row in rows}
    keys = [_key(row) for row in rows]
    gaps = {
        "has nothing for": [key for key in wanted if key not in held],
        "has what the suite no longer asks for:": [key for key in held if key not in wanted],
        "is older than a change to": [key for key in wanted if held.get(key, wanted[key]) != wanted[key]],
        "has more than one row for": [key for key in held if keys.count(key) > 1] if len(keys) > len(held) else [],
    }
    return [
        f"the record {how} {series([f'`{case}`' + f' with {model}' * bool(model) for case, model in found])}"
        for how, found in gaps.items()
        if found
    ]


def misstatement(rows: Sequence[JsonObject], stated: Json, settings: JsonObject) -> str:
    found = difference(stated, scores_of(rows, settings))
    if found is None:
        return ""
    return f"the record's scores are not those that its outputs earn: {show_path(('eval', *found[0]))}: {found[1]}"


def check_records(suites: Sequence[Suite], privacy: Privacy, *, update: bool) -> Report:
    """With `update`, a record's scores are written again from its outputs. Raises NothingSelected or UsageError."""
    report = Report(suites=[str(suite.path) for suite in suites])
    redactor = Redactor(privacy)
    for suite in suites:
        suite_env = SuiteEnvironment(suite)
        redactor.secrets.update(suite_env.secrets().names)
        context = AssertionContext(snapshots=Snapshots(suite.path, update=False, in_ci=True))
        # In a matrix, the cells of a test share its record.
        for test in {test.id: test for test in suite.tests}.values():
            for block in (block for step in test.steps for block in step.blocks if block.technique is EVALUATION):
                result = result_of_test(replace(test, cell=None), Verdict.PASS, "", suite_env.mask_name)
                _judge_record(result, test, block.settings, context, redactor, update)
                report.results.append(result)
    if all(result.verdict is Verdict.SKIP for result in report.results):
        raise NothingSelected("No evaluation that is run has a `record`.")
    return redactor.report(report)


def _judge_record(
    result: Result, test: Test, settings: JsonObject, context: AssertionContext, redactor: Redactor, update: bool
) -> None:
    if test.skip or "record" not in settings:
        result.verdict, result.message = Verdict.SKIP, test.skip or "it has no `record`"
        return
    path = settings["record"]
    rows, stated = read_record(path) if path.exists() else ([], None)
    if gaps := gaps_in(rows, settings) if path.exists() else [f"there is no {path.name}"]:
        record_failure(result, redactor, [Finding.failed(f"{gap}. {_RUN_AGAIN}", place=test.place) for gap in gaps])
        return
    outcome = outcome_of(rows, settings, context)
    failed = check_all(settings["expect"], facts_of(outcome.measures), context)
    problems = findings_to_report(outcome, settings["expect"], failed)
    if (misstated := misstatement(rows, stated, settings)) and update:
        write_record(path, rows, settings, redactor.secrets.mask_stably)
        outcome.remarks.append(f"its scores were written to {path.name} again")
    elif misstated:
        advice = "If only the cases' `fields`, `tags` or `scoring` changed, use --update"
        problems.insert(0, Finding.failed(f"{misstated}. {advice}"))
    result.measures, result.message = outcome.measures, "; ".join(outcome.remarks)
    if failed or problems:
        failures = [*failed, *(replace(problem, place=test.place) for problem in problems)]
        record_failure(result, redactor, failures, messages=[{"json": row.get("output")} for row in rows])
