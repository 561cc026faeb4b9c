"""One fixture's test: deliver its messages, judge each answer, and compare the final state."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from itertools import count

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.expect.compare import difference
from mcproof.explore.noise import Noise
from mcproof.features.transcripts.plan import CODE, FINAL_STATE, Adapter, Message, TranscriptPlan
from mcproof.features.transcripts.subjects import (
    AdapterSubject,
    Answer,
    ServerSubject,
    SubjectError,
    TranscriptSubject,
    adapter_process,
)
from mcproof.model.paths import JsonPath, Missing, look_up, parsed, show_path
from mcproof.model.rule import Finding
from mcproof.model.text import series
from mcproof.model.values import Json, JsonObject, as_object


def _state_problems(expected: JsonObject, state: Json, places: Mapping[str, JsonPath | None]) -> Iterator[Finding]:
    """Yield a problem for each expectation that the state does not meet, or has no place for."""
    for key, wanted in expected.items():
        path = places[key] if key in places else _default_path(key, wanted, state)
        if path is None:
            continue
        try:
            actual = _trimmed_to(wanted, look_up({"state": state}, ("state", *path)))
        except Missing as missing:
            yield Finding.failed(f"nothing maps `{key}`: {missing} Say where it is with `compare`.")
            continue
        if found := difference(wanted, actual):
            yield Finding.failed(f"{show_path((key, *found[0]))}: {found[1]}", sides=(wanted, actual))


def _default_path(key: str, wanted: Json, state: Json) -> JsonPath:
    name = key.partition("_")[2]
    is_whole = (
        key == FINAL_STATE
        and name not in as_object(state)
        and (isinstance(wanted, dict) or not isinstance(state, dict))
    )
    return () if is_whole else (name,)


def _trimmed_to(wanted: Json, actual: Json) -> Json:
    """Drop the members that the fixture does not name. Lists keep their length, or `[]` would match any list."""
    if isinstance(wanted, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return {key: _trimmed_to(wanted[key], item) for key, item in actual.items() if key in wanted}
    if isinstance(wanted, list) and isinstance(actual, list):
        return [*map(_trimmed_to, wanted, actual), *actual[len(wanted) :]]
    return actual


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    plan: TranscriptPlan = settings["replay"]
    variables, file, outcome = context.test.assertion_context.variables, plan.fixture.file, BlockOutcome()
    # The same in every run but for `run_id`, so that a recording of one fits the next.
    name = f"{context.intent.test}/{variables['cell']['name']}"
    # Trials replay a fixture again, on the same server.
    turns = await context.test.shared(("turns", name), lambda: nullcontext(count()))
    turn = f"{name}/{next(turns)}".encode(errors="replace")
    session = f"mcproof-{variables['run_id']}-{zlib.crc32(turn):08x}"
    variables |= {"fixture": plan.fixture.header, "session": session}
    messages = [m._replace(body={"message_id": f"{session}-{m.number}", **m.body}) for m in plan.messages]
    _note_gaps(plan, outcome)
    try:
        if isinstance(plan.subject, Adapter):
            await _through_adapter(context, plan.subject, _TranscriptRun(plan, messages, outcome))
        else:
            served = ServerSubject(context, plan.subject, messages)
            await _TranscriptRun(plan, messages, outcome).play(served)
            outcome.exercised = [(context.server, exchange) for exchange in served.exchanges]
    except SubjectError as error:
        # With no state to look at, the test's own assertions would each add a failure that only says so.
        raise Missing(f"{file}: {'; '.join([*(f.message for f in outcome.problems), str(error)])}") from None
    outcome.problems = [finding.prefixed(f"{file}: ") for finding in outcome.problems]
    yield outcome


def _note_gaps(plan: TranscriptPlan, outcome: BlockOutcome) -> None:
    fixture = plan.fixture
    if uncoded := [str(m.number) for m in fixture.messages if not m.accepted and m.code is None]:
        which = f"message {uncoded[0]} is" if len(uncoded) == 1 else f"messages {series(uncoded)} are"
        gap = f"{which} to be rejected with no `{CODE}`"
        if plan.require_codes:
            outcome.problems.append(Finding.failed(gap))
        else:
            outcome.remarks.append(f"{gap}, so any refusal would do")
    if unchecked := [f"`{key}`" for key in fixture.expected if key in plan.compare and plan.compare[key] is None]:
        outcome.remarks.append(f"not compared: {series(unchecked)}")
    if not fixture.expected:
        outcome.remarks.append("the fixture expects no final state")


async def _through_adapter(context: TechniqueContext, adapter: Adapter, run: "_TranscriptRun") -> None:
    start = partial(adapter_process, adapter, context.test.assertion_context.environment)
    async with AsyncExitStack() as stack:
        process = await (stack.enter_async_context(start()) if adapter.fresh else context.test.shared(adapter, start))
        await stack.enter_async_context(process.lock)
        subject = AdapterSubject(process)
        try:
            await run.play(subject)
        except SubjectError:
            with suppress(SubjectError):
                await subject.end()
            raise
        await subject.end()


class _TranscriptRun:
    def __init__(self, plan: TranscriptPlan, messages: list[Message], outcome: BlockOutcome) -> None:
        self._plan = plan
        self._messages = messages
        self._outcome = outcome

    async def play(self, subject: TranscriptSubject) -> None:
        """Deliver the messages and compare the state. Stop at the first wrong answer, since the rest depend on it."""
        plan, outcome = self._plan, self._outcome
        await subject.begin(plan.fixture.header)
        finding = None
        for message in self._messages:
            answer = await subject.deliver(message)
            if problem := _answer_problem(message, answer):
                finding = Finding.failed(f"{message} {problem}")
            elif plan.redeliver:
                finding = await self._deliver_again(subject, message)
            if finding is not None:
                outcome.problems.append(finding.with_evidence(subject.exchanges))
                break
        state = outcome.facts["state"] = await subject.state(final=finding is None)
        if finding is None:
            findings = _state_problems(plan.fixture.expected, state, plan.compare)
            outcome.problems += [each.with_evidence(subject.exchanges) for each in findings]

    async def _deliver_again(self, subject: TranscriptSubject, message: Message) -> Finding | None:
        """Check that a repeat has no effect. It may be refused or acknowledged.

        The state is read straight afterwards, to show which message is at fault.
        """
        once = [await _read_state(subject), await _read_state(subject)]
        answer = await subject.deliver(message)
        if answer.accepted and not message.accepted:
            return Finding.failed(f"{message} was refused, and then accepted when it came again")
        twice = await _read_state(subject)
        noise = Noise(once, [("state", *path) for path in self._plan.ignore])
        if not (change := noise.difference(once[-1], twice)):
            return None
        change = change.replace("in the first reply", "after one delivery").replace("in the second", "after two")
        sides = noise.blanked(once[-1])["state"], noise.blanked(twice)["state"]
        return Finding.failed(f"{message} had an effect when it came again: {change}", sides=sides)


async def _read_state(subject: TranscriptSubject) -> Json:
    return {"state": await subject.state(final=False)}


def _answer_problem(message: Message, answer: Answer) -> str:
    if message.accepted:
        return "" if answer.accepted else f"should be accepted, and was refused {answer.how}"
    wanted = "should be refused" + ("" if message.code is None else f" with {message.code}")
    if answer.accepted:
        return f"{wanted}, and was accepted"
    return "" if message.code is None or answer.has_code(message.code) else f"{wanted}, and was refused {answer.how}"
