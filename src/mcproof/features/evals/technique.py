"""A suite's `evals` test: runs each case of a corpus against a tool, or against each of several models."""

import math
from collections.abc import Sequence

from mcproof.client.failures import requested_pause
from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutput
from mcproof.expect.assertions import Assertion, check_all, judge_all
from mcproof.expect.expected_failure import expects_failure
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Facts, target_of
from mcproof.features.agents import technique as agents
from mcproof.features.evals.scores import outcome_of, write_record
from mcproof.model.errors import CouldNotRun, NotSent, Skipped, Undecided, UsageError
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, parsed
from mcproof.model.replies import classify
from mcproof.model.templates import as_words
from mcproof.model.values import Json, JsonObject, as_object

_DEEPEST = 60


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    evaluation, assertion_context = _Evaluation(context, settings), context.test.assertion_context
    try:
        # Case by case, so that a model with no key is found before the others have spent much.
        for case in settings["corpus"]:
            for model in settings.get("models", [""]):
                await evaluation.run_case(case, model)
    except (Skipped, Undecided, NotSent) as error:
        if tried := next((row for row in evaluation.rows if row.get("restricted")), None):
            raise CouldNotRun(f"{error}. Before that, a restricted tool was tried in case `{tried['case']}`") from None
        raise
    outcome = outcome_of(evaluation.rows, settings, assertion_context)
    outcome.exercised = evaluation.exercised
    record = settings.get("record")
    if record and assertion_context.snapshots and assertion_context.snapshots.may_write(record):
        try:
            write_record(record, evaluation.rows, settings, assertion_context.scrub)
        except UsageError as error:
            raise CouldNotRun(f"{outcome.remarks[0]}, but no record was written: {error}") from None
        outcome.remarks.append(f"recorded in {record.name}")
    yield outcome


class _Evaluation:
    def __init__(self, context: TechniqueContext, settings: JsonObject) -> None:
        self._context = context
        self._settings = settings
        self._assertion_context = context.test.assertion_context
        self.rows: list[JsonObject] = []
        self.exercised: list[tuple[str, Exchange]] = []

    async def run_case(self, case: JsonObject, model: str) -> None:
        row = {"case": case["id"], "asked": case["asked"], **({"model": model} if model else {})}
        self.rows.append(row)
        expect = [*self._settings.get("each", ()), *case.get("expect", ())]
        facts, problems, calls = await (self._ask_model(case, expect, row) if model else self._call_tool(case, expect))
        problems += [failure.message for failure in check_all(expect, facts, self._assertion_context)]
        if not problems:
            problems += [failure.message for failure in await judge_all(expect, facts, self._assertion_context)]
        if "fields" in case:
            try:
                row["output"] = self._output(facts)
            except Missing as missing:
                problems = problems or [f"there is no output to score: {missing}"]
        if problems:
            row["problem"] = "; ".join(problems)
        else:
            self.exercised += calls

    async def _call_tool(
        self, case: JsonObject, expect: Sequence[Assertion]
    ) -> tuple[Facts, list[str], Sequence[tuple[str, Exchange]]]:
        context, settings = self._context, self._settings
        written = {"tool": settings["tool"], "args": {**settings.get("args", {}), **case.get("args", {})}}
        call = await context.test.call(written, context.server, context.identity)
        if requested_pause(call) is not None:
            raise Undecided(f"the server is busy: {classify(call).reason}")
        facts = facts_of_exchange(call)
        may_fail = (
            call.refused and "fields" not in case and expects_failure(expect, facts, self._assertion_context.variables)
        )
        return facts, [] if call.succeeded or may_fail else [classify(call).reason], [(context.server, call)]

    async def _ask_model(
        self, case: JsonObject, expect: Sequence[Assertion], row: JsonObject
    ) -> tuple[Facts, list[str], Sequence[tuple[str, Exchange]]]:
        settings = {**self._settings, "model": row["model"]}
        transcript = await agents.run_agent(
            self._context, settings, as_words(case["prompt"]), [*expect, *settings["expect"]]
        )
        row |= {name: value for name, value in transcript.spending.measures().items() if value is not None}
        try:
            outcome = agents.outcome_of(transcript, settings, expect, self._assertion_context)
        except Undecided as reason:
            # In a score, a model that does not finish has not succeeded.
            return {}, [str(reason)], ()
        row |= {"restricted": len(transcript.restricted)} if outcome.decisive else {}
        problems = [finding.message for finding in outcome.problems]
        return agents.facts_of(outcome.measures | outcome.facts), problems, transcript.sent

    def _output(self, facts: Facts) -> Json:
        """Return the structured output to grade. Raises Missing."""
        target = self._settings.get("output")
        if target is None:
            structured = "result" in facts and "structuredContent" in as_object(facts["result"]())
            target = target_of("result.structuredContent" if structured else "json")
        if target.root == "json" and "json" not in facts:
            raise Missing("the answer is not JSON" if "answer" in facts else "there is no answer")
        output = target.find(facts)
        output = parsed(output) if isinstance(output, str) else output
        if not isinstance(output, dict | list):
            raise Missing(f"`{target.text}` is not an object or a list")
        return _storable(output, _DEEPEST)


def _storable(value: Json, depth: int) -> Json:
    """Make JSON that was parsed from a server's text fit for a record. Raises Missing if it is too deep."""
    if isinstance(value, dict | list) and not depth:
        raise Missing(f"it is nested more than {_DEEPEST} deep")
    if isinstance(value, dict):
        return {key: _storable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, depth - 1) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
