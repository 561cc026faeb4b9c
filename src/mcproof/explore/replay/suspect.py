"""One finding under replay: tries its calls, counts how often they show it, and finds the earlier calls they need."""

import re
from collections.abc import Hashable
from dataclasses import replace
from itertools import chain

from mcproof.client.history import sent_as
from mcproof.engine.handle import GRACE
from mcproof.engine.minimiser import fewest
from mcproof.engine.results import is_conclusive
from mcproof.explore.replay.process import FreshProcess, Observed
from mcproof.explore.replay.steps import as_steps, earlier_calls, inseparable, printed_calls
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Sent
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Replay
from mcproof.model.text import compact, count, series
from mcproof.rules.reply_errors import worked
from mcproof.rules.server import RESPONDS, SURVIVES
from mcproof.rules.upstream import ERROR_REPORTED
from mcproof.schema.build import TOKEN_DIGITS

#: Calls that miss once are tried so often. A fault of one call in three then escapes one run in sixty.
_MOST_TRIES = 10
#: Calls that show the finding at once are tried so often, where that is cheap or chance is a likely cause.
_LEAST_TRIES = 3
#: A race may be lost far less often than that.
_MOST_TRIES_OF_A_RACE = 40
#: In the search for the cause of a death, each try sends a race so many times.
_RACE_ROUNDS = 10
#: How often one earlier call is repeated, to see whether it is enough.
_MOST_REPEATS = 300
#: A death is blamed on no call that was sent more than so many seconds before it, unless it takes a later one too.
_LONGEST_DELAY = 2.0
#: One whole timeout has shown a hang. A call that takes so long, and so many times the slowest other, confirms it.
_HANG_SECONDS, _HANG_FACTOR = 3.0, 20
_VARYING = re.compile(r"(?<![0-9a-f-])[a-f-]*+[0-9][0-9a-f-]*")


class Suspect:
    def __init__(self, finding: Finding, process: FreshProcess) -> None:
        assert finding.exchange is not None
        self.finding = finding
        self._exchange = finding.exchange
        self._process = process
        self.is_a_death = finding.rule is SURVIVES and finding.seen_at is not None
        self.has_assertions = any("expect" in step for step in finding.steps)
        self.printed = printed_calls(finding)
        #: The fewest calls that have shown the finding, or else the printed ones.
        self.calls = self.printed
        #: For each try of `calls`, whether it showed the finding.
        self.tries: list[bool] = []
        #: Why no more tries were made.
        self.skipped = ""
        #: The latest death that a try caused, which names the call to blame.
        self._death: Finding | None = None

    @property
    def is_reproduced(self) -> bool:
        return any(self.tries)

    @property
    def earlier(self) -> list[Sent]:
        """The calls that had to be put before the printed ones, or before the one that is blamed for a death."""
        if self.is_a_death and not self.finding.steps:
            return [*chain(*inseparable(self.calls)[:-1])]
        return self.calls[: -len(self.printed)] if len(self.calls) > len(self.printed) else []

    @property
    def kind(self) -> Hashable:
        """The same for findings that are likely to be one fault in many tools."""
        return self.finding.rule, TOKEN_DIGITS.sub("", self.finding.cause), compact(self._exchange.capabilities)

    @property
    def own_call(self) -> list[Sent]:
        """The printed calls, without those that may only prepare for the last."""
        own, is_optional = sent_as(self._exchange), self.finding.steps and not self.has_assertions
        return [own] if own and is_optional and not self.printed[-1].overlaps else self.printed

    async def shows(
        self, calls: list[Sent], purpose: Hashable = None, *, is_repeat: bool = False, rounds: int = 1
    ) -> bool | None:
        """Send the calls, and return whether they show the finding. None if they cannot tell. Raises NotSent.

        They go to a fresh process, unless the running one was started for the same `purpose`.
        """
        process, calls = self._process, calls * rounds
        if objection := process.objection(calls):
            raise NotSent(objection)
        if not process.is_ready_for(purpose):
            await process.restart(purpose, self._exchange.capabilities)
        observed = await process.send(calls, timeout=self._timeout(), watch=self._delay(calls), is_repeat=is_repeat)
        shown = self._judge(observed)
        return None if shown is False and _may_name_what_is_gone(calls[-1], observed) else shown

    def _timeout(self) -> float:
        whole = self._process.client.timeout_for(self._exchange)
        if self.finding.rule is not RESPONDS:
            return whole
        slowest = max((call.message.elapsed for call in earlier_calls(self._exchange)), default=0)
        return min(max(_HANG_SECONDS, _HANG_FACTOR * slowest), whole)

    def _delay(self, calls: list[Sent]) -> float:
        """The seconds to wait for a death: as long as it came after the first of the calls."""
        if self.finding.seen_at is None or not self.is_a_death:
            return 0
        return min(self.finding.seen_at - calls[0].message.started, _LONGEST_DELAY) + GRACE

    def _judge(self, observed: Observed) -> bool | None:
        finding = self.finding
        alike = [each for each in observed.findings if each.rule is finding.rule]
        if self.is_a_death:
            self._death = next(iter(alike), self._death)
            return bool(alike) or observed.died
        if finding.seen_at is not None:
            alike = [each for each in alike if _resembles(each.cause, finding.cause)]
            target = observed.exchanges[-1].target if observed.exchanges else None
            if any(
                each.verdict.is_fail_or_warn and (not each.exchange or each.exchange.target == target) for each in alike
            ):
                return True
        if not observed.is_complete:
            return None
        if finding.seen_at is not None:
            return False
        if self.has_assertions:
            return observed.failed_an_assertion
        # A probe judged the reply, and would judge the same reply in the same way.
        before, now = self._exchange, observed.exchanges[-1]
        if (classify(before).kind, before.code) != (classify(now).kind, now.code):
            return False
        if finding.rule is ERROR_REPORTED:
            # A new process may first ask for something else, such as a token, and that fails in the same way.
            return bool(now.effects and now.effects.requests) or None
        return _gist(before) <= _gist(now) or None

    async def count_tries(self, purpose: Hashable) -> None:
        """Go on after a first try of `calls` on a fresh process, until it is known how often they show the finding."""
        calls, tries = self.calls, self.tries
        if tries[0] and not self._deserves_more_tries():
            return
        while len(tries) < self._tries_wanted():
            if (shown := await self.shows(calls, purpose, is_repeat=True)) is None:
                return
            tries.append(shown)
        if self.is_a_death:
            return
        if tries[0] and not any(tries[1:]):
            # Only a process's first call has it.
            self.tries = [True, True] if await self.shows(calls) else [*tries, False]
        elif not tries[0] and tries == sorted(tries) and sum(tries) >= _LEAST_TRIES and not self.finding.steps:
            # The process went wrong for good after some number of these calls.
            self.calls, self.tries = calls * (tries.index(True) + 1), [True]

    @property
    def _is_a_race(self) -> bool:
        return any(call.overlaps for call in self.calls[1:])

    def _tries_wanted(self) -> int:
        if all(self.tries):
            return _LEAST_TRIES
        return _MOST_TRIES_OF_A_RACE if self._is_a_race and not any(self.tries) else _MOST_TRIES

    def _deserves_more_tries(self) -> bool:
        calls, process = self.calls, self._process
        if self.finding.rule is RESPONDS or process.objection(calls * _MOST_TRIES):
            return False
        is_one_call = len(calls) == 1 and calls[0].message.subject is not None
        return self._is_a_race or (is_one_call and (self.is_a_death or not process.writes(calls[0])))

    async def find_earlier_calls(self) -> None:
        """Search what the first process was sent for the fewest calls that the finding needs. Raises NotSent."""
        history = earlier_calls(self._exchange)
        allowed = [call for call in history if not self._process.objection([call] * _MOST_TRIES)]
        if any(call.message.target for call in set(history).difference(allowed)):
            self.skipped = "some earlier calls may not be sent again"
        await (self._trace_death(allowed) if self.is_a_death else self._trace_state(inseparable(allowed)))

    async def _trace_death(self, history: list[Sent]) -> None:
        """The latest message may have had no part in a death, so it is only one more of the suspects."""
        calls = [*history, *filter(None, [sent_as(self._exchange)])]
        recent = [call for call in calls if call.message.started > (self.finding.seen_at or 0) - _LONGEST_DELAY]
        for some in (recent, calls) if 0 < len(recent) < len(calls) else (calls,):
            if await self._shrinks_to(some, []):
                self.tries = [bool(await self.shows(self.calls, self))]
                try:
                    await self.count_tries(self)
                finally:
                    # The search has seen them end the server.
                    self.tries += [] if self.is_reproduced else [True]
                return

    async def _trace_state(self, parts: list[list[Sent]]) -> None:
        """Find the call after which the finding first shows. Often that call is enough, if it is repeated."""
        if not parts or (number := await self._shows_after(parts)) is None:
            return
        # Unless fewer calls turn out to be enough, it is one that shows seldom, with or without them.
        self.tries += [False] * number + [True]
        if number and (times := await self._shows_after([parts[number - 1]] * min(number, _MOST_REPEATS))):
            calls = [*parts[number - 1] * times, *self.printed]
            if await self.shows(calls):
                self.calls, self.tries = calls, [True]
                return
        if number:
            await self._shrinks_to([*chain(*parts[:number])], self.printed)

    async def _shows_after(self, parts: list[list[Sent]]) -> int | None:
        """Return after how many of the parts the printed calls first show the finding. It takes only one process."""
        purpose = object()
        for number, part in enumerate([[], *parts]):
            if await self.shows([*part, *self.printed], purpose):
                return number
        return None

    async def try_other_processes(self) -> None:
        """A fault may be in some processes and not in others. Raises NotSent."""
        tries = [False]
        while len(tries) < (_MOST_TRIES if any(tries) else _LEAST_TRIES + 1):
            tries.append(bool(await self.shows(self.printed)))
            self.tries = list(tries) if any(tries) else [*self.tries, False]

    async def drop_steps(self) -> None:
        """Drop the printed calls that the last one does not need. Raises NotSent."""
        if len(self.calls) > 2 and self.calls is self.printed and len(self.own_call) == 1 and all(self.tries):
            await self._shrinks_to(self.calls[:-1], self.calls[-1:], is_known=True)

    async def _shrinks_to(self, calls: list[Sent], last: list[Sent], *, is_known: bool = False) -> bool:
        """Return whether the calls, and then the `last` ones, show the finding. If so, keep the fewest that do."""

        async def still_shows(parts: list[list[Sent]]) -> bool:
            candidate = [*chain(*parts), *last]
            # A cancellation and a response cross only by chance.
            is_a_race = self.is_a_death and any(len(part) > 1 for part in parts)
            if shown := bool(await self.shows(candidate, rounds=_RACE_ROUNDS if is_a_race else 1)):
                self.calls, self.tries = candidate, [True]
            return shown

        parts = inseparable(calls)
        if not is_known and not await still_shows(parts):
            return False

        def of(kinds: list[Hashable]) -> list[list[Sent]]:
            return [part for part in parts if _kind_of(part) in kinds]

        # There are far fewer tools than calls, and each try takes a restart.
        kinds = await fewest(list(dict.fromkeys(map(_kind_of, parts))), lambda kinds: still_shows(of(kinds)))
        await fewest(of(kinds), still_shows)
        return True

    def outcome(self) -> Finding:
        finding, known = self.finding, self.finding.replay or Replay()
        if not self.tries:
            return replace(finding, replay=known._replace(skipped="" if known.reproduced else self.skipped))
        replay = Replay(sum(self.tries), len(self.tries), "" if self.is_reproduced else self.skipped)
        if not self.is_reproduced:
            return replace(finding, replay=replay)
        if self._death is not None:
            finding = replace(self._death, steps=finding.steps, in_sandbox=finding.in_sandbox)
        elif self.is_a_death and self.calls[-1].message.request is not self._exchange.request and not finding.steps:
            # The rules made no finding of any death, so they hold the call that really caused it to be excused.
            return SURVIVES.skipped("the stand-in or the sandbox may have ended the server", "")
        if self.calls is not self.printed or self.is_a_death:
            finding = replace(finding, steps=as_steps(self.calls))
        if names := [call.message.target for call in self.earlier if call.message.target]:
            tools = series([f"`{name}`" for name in dict.fromkeys(names)], 3)
            finding = finding.prefixed(f"only after {count(len(names), 'call')} of {tools}: ")
            # Piling up one tool's calls is our doing, and may only have used up a pool or a quota.
            is_a_pile = len(names) >= len(set(names)) + 2
            if is_a_pile and finding.verdict is Verdict.FAIL and not (self.is_a_death or is_conclusive(finding)):
                finding = replace(finding, verdict=Verdict.WARN)
        return replace(finding, replay=replay)


def _resembles(cause: str, other: str) -> bool:
    """Whether at least half of the words agree. An exception may quote a temporary file's name or a random id."""
    words, others = (TOKEN_DIGITS.sub("", each).split(" ") for each in (cause, other))
    agreeing = sum(word == each for word, each in zip(words, others, strict=False))
    return words[0] == others[0] and 2 * agreeing >= max(len(words), len(others))


def _may_name_what_is_gone(call: Sent, observed: Observed) -> bool:
    """Whether a call was refused that may hold an id of the earlier process, with no step that captures it anew."""
    message = call.message
    if message.subject is None or message.intent.self_contained or call.step is not None or not observed.exchanges:
        return False
    return bool(message.params.get("arguments", True)) and not worked(observed.exchanges[-1])


def _kind_of(part: list[Sent]) -> Hashable:
    return part[-1].message.method, part[-1].message.target, part[-1].refused


def _gist(exchange: Exchange) -> set[str]:
    """The call's requests to the stand-in, or else its reply, without the numbers and ids that may vary."""
    requests = exchange.effects.requests if exchange.effects else []
    seen = [f"{request} {request.origin}" for request in requests] or [compact([exchange.result, exchange.error])]
    return {_VARYING.sub("", each) for each in seen}
