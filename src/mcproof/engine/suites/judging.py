"""Holds what a step saw against its assertions, and takes its captures."""

import asyncio

from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.facts import LAGGING, constant
from mcproof.engine.suites.plan import Action, Step
from mcproof.expect.assertions import Assertion, Context, Shortfall, capture_all, check_all, judge_all
from mcproof.expect.refusals import ADVICE, CONTENT, expects_failure
from mcproof.expect.targets import FAILURE, STALL_MS, Facts
from mcproof.model import clock
from mcproof.model.halts import Undecided
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject

#: How long notifications, stderr and a stub's requests get to catch up with a reply.
_LAG = 0.3
#: How long they are watched before a claim that something is not among them holds.
_QUIET = 0.1
_OF_THE_REPLY = CONTENT | {"outcome", "error", "http"}
_OF_THE_CALL = _OF_THE_REPLY | LAGGING | {"latency_ms", "progress", "asked"}


class Judge:
    def __init__(self, context: Context, captured: dict[str, Json], estate: Estate) -> None:
        """`captured` is filled a moment early, so that a secret stays out of the same step's snapshot."""
        self._context = context
        self._captured = captured
        self._estate = estate

    async def judge(self, step: Step, facts: Facts) -> list[Shortfall]:
        facts = self._estate.looked_at(step, facts)
        lagging = [each for each in step.expect if each.target.root in LAGGING] if self._estate.waits else []
        if lagging and not step.blocks and self._claims_absence(lagging):
            await asyncio.sleep(_QUIET)
        if step.capture:
            capture_all(step.capture, facts, Context(self._captured))
        shortfalls = check_all(step.expect, facts, self._context)
        if shortfalls and step.poll is None:
            places, deadline = {assertion.place for assertion in lagging}, clock.now() + _LAG
            while shortfalls and all(s.place in places for s in shortfalls) and clock.now() < deadline:
                await asyncio.sleep(0.02)
                shortfalls = check_all(step.expect, facts, self._context)
        uncaptured = self.capture(step, facts) if step.capture else []
        shortfalls = [*self._unexpected_failure(step, facts, shortfalls), *shortfalls]
        undecided = self._spoilt_by_stall(step, facts)
        shortfalls = [shortfall for shortfall in shortfalls if shortfall.place not in undecided]
        if undecided and not (shortfalls or uncaptured):
            raise Undecided(f"the latency is unknown: mcproof itself was stalled for {facts[STALL_MS]():.0f} ms")
        return shortfalls or uncaptured or await judge_all(step.expect, facts, self._context)

    def _unexpected_failure(self, step: Step, facts: Facts, shortfalls: list[Shortfall]) -> list[Shortfall]:
        """A call must succeed unless an assertion expects it to fail."""
        if FAILURE not in facts or not (failure := facts[FAILURE]()) or step.action is Action.PINS_HOST:
            return []
        # A block makes calls of its own, and its step's call matters only if an assertion looks at it.
        if step.blocks and all(each.target.root not in _OF_THE_CALL for each in step.expect):
            return []
        # A failed assertion on the reply already shows what came back.
        on_reply = {each.place for each in step.expect if each.target.root in _OF_THE_REPLY}
        if any(s.place in on_reply for s in shortfalls) or expects_failure(step.expect, facts, self._context.variables):
            return []
        return [Shortfall(step.place, f"{failure}. {ADVICE}")]

    def _spoilt_by_stall(self, step: Step, facts: Facts) -> set[Place]:
        """The assertions whose verdict depends on when, during a stall of mcproof, the answer came."""
        timed = [each for each in step.expect if each.target.root == "latency_ms"]
        if not (timed and self._estate.waits and STALL_MS in facts and (stall := facts[STALL_MS]())):
            return set()
        latest, context = {"latency_ms": constant(facts["latency_ms"]() + stall)}, Context(self._context.variables)
        return {each.place for each in timed if bool(each.check(facts, context)) != bool(each.check(latest, context))}

    def _claims_absence(self, assertions: list[Assertion]) -> bool:
        """Whether one of them would hold merely because nothing has arrived yet."""
        stubs: JsonObject = {name: {"requests": []} for name in self._estate.stubs}
        nothing = {"notifications": constant([]), "stderr": constant(""), "stubs": constant(stubs)}
        return len(check_all(assertions, nothing, Context(self._context.variables))) < len(assertions)

    def capture(self, step: Step, facts: Facts) -> list[Shortfall]:
        """Even a step that failed may have made something that the clean-up needs the name of."""
        variables = self._context.variables
        uncaptured = capture_all(step.capture, facts, self._context)
        self._captured |= {name: variables[name] for name in step.capture.keys() & variables}
        return uncaptured
