"""Checks the committed records of evaluations, with no server and no model."""

from collections.abc import Sequence
from dataclasses import replace

from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.gates import troubles_to_report
from mcproof.engine.suites.plan import Suite, Test
from mcproof.engine.suites.verdicts import record_failure
from mcproof.expect.assertions import Context, Shortfall, check_all
from mcproof.expect.snapshots import Snapshots
from mcproof.model.errors import NothingSelected
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Privacy, Redactor
from mcproof.techniques.agents.block import facts_of
from mcproof.techniques.evaluation import records
from mcproof.techniques.evaluation.scores import outcome_of

_RUN_AGAIN = "Run the evaluation with `mcproof run --update-snapshots`, and commit its record"


def check_records(suites: Sequence[Suite], privacy: Privacy, *, update: bool = False) -> Report:
    """With `update`, a record's scores are written again from its outputs. Raises NothingSelected or UsageError."""
    report = Report(suites=[str(suite.path) for suite in suites])
    redactor = Redactor(privacy)
    for suite in suites:
        estate = Estate(suite)
        redactor.secrets.update(estate.secrets().names)
        context = Context(snapshots=Snapshots(suite.path, update=False, in_ci=True))
        # In a matrix, the cells of a test share its record.
        for test in {test.id: test for test in suite.tests}.values():
            for block in (block for step in test.steps for block in step.blocks if block.module == "evaluation.block"):
                result = _check(test, block.settings, context, redactor, update)
                report.results.append(replace(result, id=estate.mask_name(test.id), name=estate.mask_name(test.name)))
    if all(result.verdict is Verdict.SKIP for result in report.results):
        raise NothingSelected("No evaluation that is run has a `record`.")
    return redactor.report(report)


def _check(test: Test, settings: JsonObject, context: Context, redactor: Redactor, update: bool) -> Result:
    result = Result(id=test.id, name=test.name, verdict=Verdict.PASS, server=test.server, location=str(test.place))
    if test.skip or "record" not in settings:
        result.verdict, result.message = Verdict.SKIP, test.skip or "it has no `record`"
        return result
    path = settings["record"]
    rows, stated = records.read_record(path) if path.exists() else ([], None)
    if gaps := records.gaps_in(rows, settings) if path.exists() else [f"there is no {path.name}"]:
        record_failure(result, redactor, [Shortfall(test.place, f"{gap}. {_RUN_AGAIN}") for gap in gaps])
        return result
    outcome = outcome_of(rows, settings, context)
    failed = check_all(settings["expect"], facts_of(outcome.measures), context)
    problems = [trouble.message for trouble in troubles_to_report(outcome, settings["expect"], failed)]
    if (misstated := records.misstatement(rows, stated, settings)) and update:
        records.write_record(path, rows, settings, redactor.secrets.mask_stably)
        outcome.remarks.append(f"its scores were written to {path.name} again")
    elif misstated:
        problems.insert(0, f"{misstated}. If only the cases' `fields`, `tags` or `scoring` changed, use --update")
    result.measures, result.message = outcome.measures, "; ".join(outcome.remarks)
    if failed or problems:
        shortfalls = [*failed, *(Shortfall(test.place, problem) for problem in problems)]
        record_failure(result, redactor, shortfalls, messages=[{"json": row.get("output")} for row in rows])
    return result
