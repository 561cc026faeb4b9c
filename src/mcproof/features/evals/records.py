"""An evaluation's committed record, and checking it with no server and no model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.plan import Suite, Test
from mcproof.engine.results import record_failure
from mcproof.engine.technique import findings_to_report
from mcproof.expect.assertions import AssertionContext, check_all
from mcproof.expect.compare import difference
from mcproof.expect.snapshots import Snapshots
from mcproof.features.agents.technique import facts_of
from mcproof.features.evals.keys import EVALUATION
from mcproof.features.evals.scores import outcome_of, scores_of
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.paths import show_path
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import QUOTED, clip, series
from mcproof.model.values import Json, JsonObject, as_object, is_number
from mcproof.redaction.results import Privacy, Redactor

FORMAT = 1
_KIND = "evaluation"
_RUN_AGAIN = "Run the evaluation with `mcproof run --update-snapshots`, and commit its record"


def write_record(path: Path, rows: Sequence[JsonObject], settings: JsonObject, scrub: Callable[[str], str]) -> None:
    """Raises UsageError."""
    if path.exists():
        # `record` may name some other file by mistake.
        _document(path)
    kept = [{**row, **{key: _scrubbed(row[key], scrub) for key in row.keys() & {"output"}}} for row in rows]
    for row in (row for row in kept if "problem" in row):
        row["problem"] = QUOTED.sub(lambda match: clip(match[1], 240), scrub(row["problem"]))
    kept.sort(key=_key)
    document = {"format": FORMAT, "kind": _KIND, "rows": kept, "scores": scores_of(kept, settings)}
    write_atomically(path, json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False) + "\n")


def _key(row: JsonObject) -> tuple[str, str]:
    return row["case"], row.get("model", "")


def _scrubbed(value: Json, scrub: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {scrub(key): _scrubbed(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) else value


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


def check_records(suites: Sequence[Suite], privacy: Privacy, *, update: bool = False) -> Report:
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
                result = _check(test, block.settings, context, redactor, update)
                report.results.append(
                    replace(result, id=suite_env.mask_name(test.id), name=suite_env.mask_name(test.name))
                )
    if all(result.verdict is Verdict.SKIP for result in report.results):
        raise NothingSelected("No evaluation that is run has a `record`.")
    return redactor.report(report)


def _check(test: Test, settings: JsonObject, context: AssertionContext, redactor: Redactor, update: bool) -> Result:
    result = Result(id=test.id, name=test.name, verdict=Verdict.PASS, server=test.server, location=str(test.place))
    if test.skip or "record" not in settings:
        result.verdict, result.message = Verdict.SKIP, test.skip or "it has no `record`"
        return result
    path = settings["record"]
    rows, stated = read_record(path) if path.exists() else ([], None)
    if gaps := gaps_in(rows, settings) if path.exists() else [f"there is no {path.name}"]:
        record_failure(result, redactor, [Finding.failed(f"{gap}. {_RUN_AGAIN}", place=test.place) for gap in gaps])
        return result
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
    return result
