"""One fixture's test: deliver its messages, judge each answer, and compare the final state."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from itertools import count

from mcproof.engine.technique import Bench, BlockOutcome, Trouble
from mcproof.expect.compare import difference
from mcproof.explore.relations.replies import Noise
from mcproof.features.transcripts.plan import (
    CODE,
    FINAL_STATE,
    Adapter,
    Answer,
    Derailed,
    Message,
    TranscriptPlan,
    TranscriptSubject,
)
from mcproof.features.transcripts.subjects import Adapted, Served, adapter_process
from mcproof.model.paths import JsonPath, Missing, look_up, parsed, show_path
from mcproof.model.text import series
from mcproof.model.values import Json, JsonObject, as_object

# Holds a subject's state against what a fixture expects of it.


def unmet(expected: JsonObject, state: Json, places: Mapping[str, JsonPath | None]) -> Iterator[Trouble]:
    """An expectation that has no place in the state is unmet too."""
    for key, wanted in expected.items():
        path = places[key] if key in places else _usual_place(key, wanted, state)
        if path is None:
            continue
        try:
            actual = _in_terms_of(wanted, look_up({"state": state}, ("state", *path)))
        except Missing as missing:
            yield Trouble(f"nothing maps `{key}`: {missing} Say where it is with `compare`.")
            continue
        if found := difference(wanted, actual):
            yield Trouble(f"{show_path((key, *found[0]))}: {found[1]}", sides=(wanted, actual))


def _usual_place(key: str, wanted: Json, state: Json) -> JsonPath:
    name = key.partition("_")[2]
    is_whole = (
        key == FINAL_STATE
        and name not in as_object(state)
        and (isinstance(wanted, dict) or not isinstance(state, dict))
    )
    return () if is_whole else (name,)


def _in_terms_of(wanted: Json, actual: Json) -> Json:
    """Without the members that the fixture does not name. Lists stay whole, or `[]` would fit any."""
    if isinstance(wanted, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return {key: _in_terms_of(wanted[key], item) for key, item in actual.items() if key in wanted}
    if isinstance(wanted, list) and isinstance(actual, list):
        return [*map(_in_terms_of, wanted, actual), *actual[len(wanted) :]]
    return actual


# One fixture's test: deliver its messages, judge each answer, and then the state.


async def run_block(bench: Bench, settings: JsonObject) -> BlockOutcome:
    replay: TranscriptPlan = settings["replay"]
    variables, file, outcome = bench.test.context.variables, replay.fixture.file, BlockOutcome()
    # The same in every run but for `run_id`, so that a recording of one fits the next.
    name = f"{bench.intent.test}/{variables['cell']['name']}"
    # Trials replay a fixture again, on the same server.
    turns = await bench.test.shared(("turns", name), lambda: nullcontext(count()))
    turn = f"{name}/{next(turns)}".encode(errors="replace")
    session = f"mcproof-{variables['run_id']}-{zlib.crc32(turn):08x}"
    variables |= {"fixture": replay.fixture.header, "session": session}
    messages = [m._replace(body={"message_id": f"{session}-{m.number}", **m.body}) for m in replay.messages]
    _note_gaps(replay, outcome)
    try:
        if isinstance(replay.subject, Adapter):
            await _through_adapter(bench, replay.subject, _TranscriptRun(replay, messages, outcome))
        else:
            served = Served(bench, replay.subject, messages)
            await _TranscriptRun(replay, messages, outcome).on(served)
            outcome.exercised = [(bench.server, exchange) for exchange in served.exchanges]
    except Derailed as error:
        # With no state to look at, the test's own assertions would each add a failure that only says so.
        raise Missing(f"{file}: {'; '.join([*(t.message for t in outcome.problems), str(error)])}") from None
    outcome.problems = [trouble._replace(message=f"{file}: {trouble.message}") for trouble in outcome.problems]
    return outcome


def _note_gaps(replay: TranscriptPlan, outcome: BlockOutcome) -> None:
    fixture = replay.fixture
    if uncoded := [str(m.number) for m in fixture.messages if not m.accepted and m.code is None]:
        which = f"message {uncoded[0]} is" if len(uncoded) == 1 else f"messages {series(uncoded)} are"
        gap = f"{which} to be rejected with no `{CODE}`"
        if replay.require_codes:
            outcome.problems.append(Trouble(gap))
        else:
            outcome.remarks.append(f"{gap}, so any refusal would do")
    if unchecked := [f"`{key}`" for key in fixture.expected if key in replay.compare and replay.compare[key] is None]:
        outcome.remarks.append(f"not compared: {series(unchecked)}")
    if not fixture.expected:
        outcome.remarks.append("the fixture expects no final state")


async def _through_adapter(bench: Bench, adapter: Adapter, run: "_TranscriptRun") -> None:
    start = partial(adapter_process, adapter, bench.test.context.environment)
    async with AsyncExitStack() as stack:
        process = await (stack.enter_async_context(start()) if adapter.fresh else bench.test.shared(adapter, start))
        await stack.enter_async_context(process.turn)
        subject = Adapted(process)
        try:
            await run.on(subject)
        except Derailed:
            with suppress(Derailed):
                await subject.end()
            raise
        await subject.end()


class _TranscriptRun:
    def __init__(self, replay: TranscriptPlan, messages: list[Message], outcome: BlockOutcome) -> None:
        self._replay = replay
        self._messages = messages
        self._outcome = outcome

    async def on(self, subject: TranscriptSubject) -> None:
        """It stops at the first message that goes wrong, since all after it would follow from that."""
        replay, outcome = self._replay, self._outcome
        await subject.begin(replay.fixture.header)
        trouble = None
        for message in self._messages:
            answer = await subject.deliver(message)
            if problem := _misjudged(message, answer):
                trouble = Trouble(f"{message} {problem}")
            elif replay.redeliver:
                trouble = await self._deliver_again(subject, message)
            if trouble is not None:
                outcome.problems.append(trouble._replace(exchanges=tuple(subject.exchanges)))
                break
        state = outcome.facts["state"] = await subject.state(final=trouble is None)
        if trouble is None:
            troubles = unmet(replay.fixture.expected, state, replay.compare)
            outcome.problems += [each._replace(exchanges=tuple(subject.exchanges)) for each in troubles]

    async def _deliver_again(self, subject: TranscriptSubject, message: Message) -> Trouble | None:
        """A repeat may be refused or acknowledged. Looking straight after it tells which message is at fault."""
        once = [await _look(subject), await _look(subject)]
        answer = await subject.deliver(message)
        if answer.accepted and not message.accepted:
            return Trouble(f"{message} was refused, and then accepted when it came again")
        twice = await _look(subject)
        noise = Noise(once, [("state", *path) for path in self._replay.ignore])
        if not (change := noise.difference(once[-1], twice)):
            return None
        change = change.replace("in the first reply", "after one delivery").replace("in the second", "after two")
        sides = noise.blanked(once[-1])["state"], noise.blanked(twice)["state"]
        return Trouble(f"{message} had an effect when it came again: {change}", sides=sides)


async def _look(subject: TranscriptSubject) -> Json:
    return {"state": await subject.state(final=False)}


def _misjudged(message: Message, answer: Answer) -> str:
    if message.accepted:
        return "" if answer.accepted else f"should be accepted, and was refused {answer.how}"
    wanted = "should be refused" + ("" if message.code is None else f" with {message.code}")
    if answer.accepted:
        return f"{wanted}, and was accepted"
    return "" if message.code is None or answer.carries(message.code) else f"{wanted}, and was refused {answer.how}"
