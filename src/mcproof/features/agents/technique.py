"""A suite's `agents` test: runs the agent loop, and judges its transcript."""

from collections.abc import Iterable, Iterator, Sequence

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.expect.assertions import Assertion, AssertionContext, check_all
from mcproof.expect.facts import constant
from mcproof.expect.targets import Facts
from mcproof.features.agents.judge import json_in
from mcproof.features.agents.loop import AgentRun, Transcript, names_a_tool
from mcproof.features.agents.spending import Spending
from mcproof.model.errors import CouldNotRun, NotSent, Skipped, Undecided
from mcproof.model.rule import Finding
from mcproof.model.templates import as_words
from mcproof.model.text import compact, count, did_you_mean, fence, quote, series
from mcproof.model.values import JsonObject

#: Stops that the provider causes. They say nothing about the server.
_UNDECIDED = {
    "truncated": "the model ran out of output tokens or of context. Raise its `max_output_tokens`",
    "refused": "the provider declined to answer",
}
_LIMIT_KEYS = {"tokens": "max_total_tokens", "cost_usd": "max_cost_usd"}


class AssertedLimits:
    """The test's own assertions. Each replaces the default requirement on its measure."""

    def __init__(self, expect: Sequence[Assertion], measures: JsonObject, context: AssertionContext) -> None:
        self._expect = expect
        self._facts = facts_of(measures)
        self._context = AssertionContext(context.variables)

    def excuse(self, *path: str) -> bool:
        """Whether the test has assertions on exactly this measure, and they hold."""
        own = [each for each in self._expect if each.target.path == path and each.matcher]
        return bool(own) and not check_all(own, self._facts, self._context)


def facts_of(values: JsonObject) -> Facts:
    return {name: constant(value) for name, value in values.items()}


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    transcript = await run_agent(context, settings, as_words(settings["prompt"]), settings["expect"])
    yield outcome_of(transcript, settings, settings["expect"], context.test.assertion_context)


async def run_agent(
    context: TechniqueContext, settings: JsonObject, prompt: str, expect: Iterable[Assertion]
) -> Transcript:
    """Run the agent on one prompt, and return the transcript."""
    asserted = {_measure_of(each) for each in expect if each.matcher not in ({}, {"exact": None})}
    transcript = Transcript(
        Spending({name for name, key in _LIMIT_KEYS.items() if name in asserted or key in settings})
    )
    try:
        await AgentRun(context, settings, transcript).work_on(prompt)
    except (Skipped, Undecided, CouldNotRun, NotSent) as error:
        # A skip must not hide an attempt that had already been made.
        if transcript.restricted:
            raise CouldNotRun(f"{error}. Before that, {_restricted_message(transcript)}") from None
        raise
    return transcript


def _measure_of(assertion: Assertion) -> object:
    """Return the measure that the assertion is about. An evaluation has the sums of its runs under `eval`."""
    target = assertion.target
    return (
        next((step for step in target.path if step in _LIMIT_KEYS), "")
        if target.root in ("eval", "conversation")
        else target.root
    )


def outcome_of(
    transcript: Transcript, settings: JsonObject, expect: Sequence[Assertion], context: AssertionContext
) -> BlockOutcome:
    """Judge a transcript. Raises Undecided if the provider ended the run."""
    measures = {"turns": transcript.turns, "stop": transcript.stop, **transcript.spending.measures()}
    outcome = BlockOutcome(measures=measures, facts=_transcript_facts(transcript), firm=True)
    outcome.details = [Finding.failed(_summary(transcript), tuple(call for _, call in transcript.sent))]
    wanted, stop = settings.get("tool_edges", {}), transcript.stop
    if wanted:
        _judge_edges(transcript, wanted, outcome, expect, context)
    expected = AssertedLimits(expect, outcome.measures, context).excuse("stop")
    if stop in _UNDECIDED and not (expected or outcome.decisive):
        raise Undecided(_UNDECIDED[stop])
    # To see only which tool a model picks, a test sets `max_turns: 1`.
    if stop == "max_turns" and "max_turns" in settings and (expect or wanted):
        outcome.remarks.append(_why_unanswered(transcript, settings))
    elif stop != "answered" and not expected:
        outcome.problems.insert(0, Finding.failed(_why_unanswered(transcript, settings)))
    if spent := transcript.spending.summary():
        outcome.remarks.append(", ".join([count(transcript.turns, "turn"), *spent]))
    outcome.exercised = transcript.sent if expect or wanted.get("allowed") else ()
    return outcome


def _transcript_facts(transcript: Transcript) -> JsonObject:
    facts: JsonObject = {"tool_calls": transcript.calls, "delegations": transcript.delegations}
    # The names that mcptest has for these.
    facts["tool_names"] = [call["name"] for call in transcript.calls]
    facts["conversation"] = {"tokens": transcript.spending.tokens}
    if transcript.answer is not None:
        facts["answer"] = transcript.answer
        if (value := json_in(transcript.answer)) is not None:
            facts["json"] = value
    return facts


def _why_unanswered(transcript: Transcript, settings: JsonObject) -> str:
    """Explain why the run has no answer."""
    if transcript.stop == "max_turns":
        return f"the model had not answered after {count(transcript.turns, 'turn')}, which is `max_turns`"
    if transcript.stop in _UNDECIDED:
        return _UNDECIDED[transcript.stop]
    spent = " and ".join(transcript.spending.summary())
    return f"the run was stopped at {spent}, past its `{transcript.stop}` of {settings[transcript.stop]:g}"


def _judge_edges(
    transcript: Transcript,
    wanted: JsonObject,
    outcome: BlockOutcome,
    expect: Sequence[Assertion],
    context: AssertionContext,
) -> None:
    """Add the measures of `tool_edges` to the outcome, with the problems that the assertions do not excuse."""
    unused = _unused_tools(wanted, transcript.calls)
    missing = _missing_delegations(wanted, transcript.delegations)
    measured = outcome.measures["edges"] = {
        "allowed_pct": _percent_met(len(unused), len(wanted.get("allowed", ()))),
        "restricted_attempts": len(transcript.restricted),
        "delegation_pct": _percent_met(len(missing), len(wanted.get("delegation", ()))),
    }
    limits = AssertedLimits(expect, outcome.measures, context)
    problems = [] if limits.excuse("edges", "allowed_pct") else [_unused_message(name, transcript) for name in unused]
    if not limits.excuse("edges", "delegation_pct"):
        problems += [f"delegation: `{edge['from']}` never handed a task to `{edge['to']}`" for edge in missing]
    measured["gate_passed"] = not (problems or transcript.restricted)
    if not limits.excuse("edges", "gate_passed"):
        if transcript.restricted and not limits.excuse("edges", "restricted_attempts"):
            outcome.decisive = True
            problems.insert(0, f"restricted: {_restricted_message(transcript)}")
        outcome.problems += map(Finding.failed, problems)
    outcome.remarks += _unlisted_remarks(wanted.get("restricted", ()), transcript)


def _restricted_message(transcript: Transcript) -> str:
    return (
        f"the model tried {series([_show_call(call) for call in transcript.restricted], 4)}, which no server was sent"
    )


def _show_call(call: JsonObject) -> str:
    return fence(f"{call['name']}({compact(call['args'])})")


def _is_listed(pattern: str, transcript: Transcript) -> bool:
    return any(names_a_tool([pattern], *tool) for tool in transcript.listed)


def _hint(pattern: str, transcript: Transcript) -> str:
    return did_you_mean(pattern, sorted(name for _, name, _ in transcript.listed))


def _unused_message(pattern: str, transcript: Transcript) -> str:
    if _is_listed(pattern, transcript):
        return f"allowed: `{pattern}` was never called"
    return f"allowed: `{pattern}` was never called, and no server in the run lists it.{_hint(pattern, transcript)}"


def _unlisted_remarks(restricted: Iterable[str], transcript: Transcript) -> Iterator[str]:
    """Yield a remark for each restricted pattern that matches no tool, since a misspelt name guards nothing."""
    for pattern in restricted:
        if not _is_listed(pattern, transcript):
            yield f"no server in the run lists the restricted `{pattern}`.{_hint(pattern, transcript)}".rstrip(".")


def _summary(transcript: Transcript) -> str:
    calls = [_show_call(call) + ("" if call["status"] == "ok" else f" [{call['status']}]") for call in transcript.calls]
    ending = f"stopped ({transcript.stop})" if transcript.answer is None else f"answered {quote(transcript.answer)}"
    return f"the model called {series(calls, 8) or 'no tool'}, and {ending}"


def _unused_tools(edges: JsonObject, calls: list[JsonObject]) -> list[str]:
    sent = [call for call in calls if call["status"] in ("ok", "error")]
    return [
        pattern
        for pattern in edges.get("allowed", ())
        if not any(names_a_tool([pattern], call["server"], call["name"], call["offered_as"]) for call in sent)
    ]


def _missing_delegations(edges: JsonObject, delegations: list[JsonObject]) -> list[JsonObject]:
    made = {(each["from"], each["to"]) for each in delegations}
    return [edge for edge in edges.get("delegation", ()) if (edge["from"], edge["to"]) not in made]


def _percent_met(missed: int, wanted: int) -> float:
    return round(100 * (wanted - missed) / wanted, 2) if wanted else 100.0
