"""A suite's `agents` test: runs the loop, and says what of it fails the test."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import getitem

from mcproof.engine.technique import Bench, BlockOutcome, Trouble
from mcproof.expect.assertions import Assertion, Context, check_all
from mcproof.expect.targets import Facts
from mcproof.features.agents import loop
from mcproof.features.agents.judge import json_in
from mcproof.features.agents.loop import Run, Spending, Transcript
from mcproof.model.errors import CouldNotRun, NotSent, Skipped, Undecided
from mcproof.model.templates import as_words
from mcproof.model.text import compact, count, did_you_mean, fence, quote, series
from mcproof.model.values import JsonObject

#: These are the provider's doing, and say nothing of the server.
_UNDECIDED = {
    "truncated": "the model ran out of output tokens or of context. Raise its `max_output_tokens`",
    "refused": "the provider declined to answer",
}
_LIMITED = {"tokens": "max_total_tokens", "cost_usd": "max_cost_usd"}


class Limits:
    """The test's own assertions, each of which takes the place of the default demand on its measure."""

    def __init__(self, expect: Sequence[Assertion], measures: JsonObject, context: Context) -> None:
        self._expect = expect
        self._facts = facts_of(measures)
        self._context = Context(context.variables)

    def excuse(self, *path: str) -> bool:
        """Whether the test has assertions on exactly this measure, and they hold."""
        own = [each for each in self._expect if each.target.path == path and each.matcher]
        return bool(own) and not check_all(own, self._facts, self._context)


def facts_of(values: JsonObject) -> Facts:
    return {name: partial(getitem, values, name) for name in values}


async def run_block(bench: Bench, settings: JsonObject) -> BlockOutcome:
    transcript = await attempt(bench, settings, as_words(settings["prompt"]), settings["expect"])
    return outcome_of(transcript, settings, settings["expect"], bench.test.context)


async def attempt(bench: Bench, settings: JsonObject, prompt: str, expect: Iterable[Assertion]) -> Transcript:
    asserted = {_measure_of(each) for each in expect if each.matcher not in ({}, {"exact": None})}
    transcript = Transcript(Spending({name for name, key in _LIMITED.items() if name in asserted or key in settings}))
    try:
        await Run(bench, settings, transcript).work_on(prompt)
    except (Skipped, Undecided, CouldNotRun, NotSent) as halt:
        # A skip must not hide an attempt that had already been made.
        if transcript.restricted:
            raise CouldNotRun(f"{halt}. Before that, {_attempts(transcript)}") from None
        raise
    return transcript


def _measure_of(assertion: Assertion) -> object:
    """An evaluation has the sums of its runs under `eval`."""
    target = assertion.target
    return next((step for step in target.path if step in _LIMITED), "") if target.root == "eval" else target.root


def outcome_of(
    transcript: Transcript, settings: JsonObject, expect: Sequence[Assertion], context: Context
) -> BlockOutcome:
    """Raises Undecided."""
    outcome = BlockOutcome(measures=measures_of(transcript), facts=facts_in(transcript), firm=True)
    outcome.details = [Trouble(_story(transcript), tuple(call for _, call in transcript.sent))]
    wanted, stop = settings.get("tool_edges", {}), transcript.stop
    if wanted:
        judge_edges(transcript, wanted, outcome, expect, context)
    expected = Limits(expect, outcome.measures, context).excuse("stop")
    if stop in _UNDECIDED and not (expected or outcome.decisive):
        raise Undecided(_UNDECIDED[stop])
    # To see only which tool a model picks, a test sets `max_turns: 1`.
    if stop == "max_turns" and "max_turns" in settings and (expect or wanted):
        outcome.remarks.append(ending_of(transcript, settings))
    elif stop != "answered" and not expected:
        outcome.problems.insert(0, Trouble(ending_of(transcript, settings)))
    if spent := transcript.spending.summary():
        outcome.remarks.append(", ".join([count(transcript.turns, "turn"), *spent]))
    outcome.exercised = transcript.sent if expect or wanted.get("allowed") else ()
    return outcome


def measures_of(transcript: Transcript) -> JsonObject:
    return {"turns": transcript.turns, "stop": transcript.stop, **transcript.spending.measures()}


def facts_in(transcript: Transcript) -> JsonObject:
    facts: JsonObject = {"tool_calls": transcript.calls, "delegations": transcript.delegations}
    if transcript.answer is not None:
        facts["answer"] = transcript.answer
        facts |= {} if (value := json_in(transcript.answer)) is None else {"json": value}
    return facts


def ending_of(transcript: Transcript, settings: JsonObject) -> str:
    """Why there is no answer."""
    if transcript.stop == "max_turns":
        return f"the model had not answered after {count(transcript.turns, 'turn')}, which is `max_turns`"
    if transcript.stop in _UNDECIDED:
        return _UNDECIDED[transcript.stop]
    spent = " and ".join(transcript.spending.summary())
    return f"the run was stopped at {spent}, past its `{transcript.stop}` of {settings[transcript.stop]:g}"


def judge_edges(
    transcript: Transcript, wanted: JsonObject, outcome: BlockOutcome, expect: Sequence[Assertion], context: Context
) -> None:
    """Adds the measures of `tool_edges` to the outcome, with the problems that the assertions do not excuse."""
    unused, unmade = (
        loop.unused_tools(wanted, transcript.calls),
        loop.unmade_hand_offs(wanted, transcript.delegations),
    )
    measured = outcome.measures["edges"] = {
        "allowed_pct": loop.percent(len(unused), len(wanted.get("allowed", ()))),
        "restricted_attempts": len(transcript.restricted),
        "delegation_pct": loop.percent(len(unmade), len(wanted.get("delegation", ()))),
    }
    limits = Limits(expect, outcome.measures, context)
    problems = [] if limits.excuse("edges", "allowed_pct") else [_unused(name, transcript) for name in unused]
    if not limits.excuse("edges", "delegation_pct"):
        problems += [f"delegation: `{edge['from']}` never handed a task to `{edge['to']}`" for edge in unmade]
    measured["gate_passed"] = not (problems or transcript.restricted)
    if not limits.excuse("edges", "gate_passed"):
        if transcript.restricted and not limits.excuse("edges", "restricted_attempts"):
            outcome.decisive = True
            problems.insert(0, f"restricted: {_attempts(transcript)}")
        outcome.problems += map(Trouble, problems)
    outcome.remarks += _unlisted(wanted.get("restricted", ()), transcript)


def _attempts(transcript: Transcript) -> str:
    return f"the model tried {series([_shown(call) for call in transcript.restricted], 4)}, which no server was sent"


def _shown(call: JsonObject) -> str:
    return fence(f"{call['name']}({compact(call['args'])})")


def _is_listed(pattern: str, transcript: Transcript) -> bool:
    return any(loop.names_a_tool([pattern], *tool) for tool in transcript.listed)


def _hint(pattern: str, transcript: Transcript) -> str:
    return did_you_mean(pattern, sorted(name for _, name, _ in transcript.listed))


def _unused(pattern: str, transcript: Transcript) -> str:
    if _is_listed(pattern, transcript):
        return f"allowed: `{pattern}` was never called"
    return f"allowed: `{pattern}` was never called, and no server in the run lists it.{_hint(pattern, transcript)}"


def _unlisted(restricted: Iterable[str], transcript: Transcript) -> Iterator[str]:
    """A misspelt name guards nothing."""
    for pattern in restricted:
        if not _is_listed(pattern, transcript):
            yield f"no server in the run lists the restricted `{pattern}`.{_hint(pattern, transcript)}".rstrip(".")


def _story(transcript: Transcript) -> str:
    calls = [_shown(call) + ("" if call["status"] == "ok" else f" [{call['status']}]") for call in transcript.calls]
    ending = f"stopped ({transcript.stop})" if transcript.answer is None else f"answered {quote(transcript.answer)}"
    return f"the model called {series(calls, 8) or 'no tool'}, and {ending}"
