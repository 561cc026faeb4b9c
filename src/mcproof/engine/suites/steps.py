"""Takes one test through its steps."""

import asyncio
from collections import deque
from dataclasses import replace
from functools import partial

from mcproof.client.failures import requested_pause
from mcproof.engine.suites.calls import NotListed, send
from mcproof.engine.suites.facts import LAGGING, constant, facts_of_surroundings, no_stderr
from mcproof.engine.suites.gates import troubles_to_report
from mcproof.engine.suites.judging import Judge
from mcproof.engine.suites.plan import Action, Step
from mcproof.engine.suites.shielding import see_through
from mcproof.engine.suites.trial import Reached, Trial
from mcproof.expect.assertions import Shortfall
from mcproof.expect.facts import facts_of_exchange, failure_of
from mcproof.expect.targets import Facts, available
from mcproof.model import clock
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange, Phase
from mcproof.model.halts import CouldNotRun, Skipped, Undecided
from mcproof.model.lookup import Missing
from mcproof.model.templates import Unset, fill
from mcproof.model.values import JsonObject
from mcproof.model.words import count, series
from mcproof.rules.server import RESPONDS, SURVIVES
from mcproof.techniques.blocks import Bench


class Steps:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._test = trial.test
        self._estate = trial.estate
        self._variables = trial.context.variables
        self._judge = Judge(trial.context, trial.captured, trial.estate)
        self._stub_changes: JsonObject = {}
        self._phase = Phase.TEST

    async def run(self) -> None:
        """Raises StartError, NotSent, Skipped or CouldNotRun, once the clean-up has been tried."""
        trial, finished = self._trial, False
        try:
            for stub in self._estate.stubs.values():
                stub.requests.clear()
            for number, step in enumerate(self._test.steps):
                await self._step(step, step.stubs if number else {**self._test.stubs, **step.stubs})
                if trial.failed:
                    break
            finished = not trial.failed
        except Undecided as reason:
            trial.undecided.append(str(reason))
        finally:
            try:
                await self._restore_stubs()
                # If no server was ever reached, nothing was made.
                if self._test.cleanup and trial.witnesses:
                    await see_through(self._clean_up(finished))
            finally:
                for host in trial.witnesses:
                    host.visit.witness = None

    async def _clean_up(self, finished: bool) -> None:
        """Every step is tried, whatever became of those before it."""
        trial, self._phase = self._trial, Phase.CLEAN_UP
        trial.intent = replace(trial.intent, phase=Phase.CLEAN_UP)
        for step in self._test.cleanup:
            try:
                await self._step(step, step.stubs, optional=not finished or trial.failed)
            except (StartError, NotSent, Undecided, Skipped, CouldNotRun) as reason:
                trial.shortfalls.append(Shortfall(step.place, f"clean-up: it could not be done: {reason}"))
        await self._restore_stubs()

    async def _restore_stubs(self) -> None:
        if self._stub_changes:
            self._stub_changes = {}
            await self._estate.set_stubs({}, self._estate.variables)

    async def _step(self, step: Step, stubs: JsonObject, *, optional: bool = False) -> None:
        """An `optional` step is left out if it needs a variable that was never captured."""
        trial, members = self._trial, step.together or (step,)
        first_failure, calls = not trial.failed, len(trial.calls)
        self._stub_changes |= stubs
        try:
            # A fresh server starts against the test's stubs, and a shared one against the suite's.
            if stubs and self._test.fresh is not None:
                await self._estate.set_stubs(self._stub_changes, self._variables)
            reached = [await trial.arrive(trial.host_of(s.server, s.identity)) if s.server else None for s in members]
            if stubs:
                await self._estate.set_stubs(self._stub_changes, self._variables)
            if step.together:
                outcomes = await self._together(step, reached, optional)
            else:
                outcomes = [await self._settle(step, reached[0], optional)]
        except Missing as missing:
            reached, outcomes = [], [_unless_optional(step, missing, optional)]
        finally:
            for witness in trial.witnesses.values():
                trial.faults += [(step, fault) for fault in witness.faults]
                witness.faults.clear()
        # What assertions made of a reply that was meant for something else is beside the point.
        if strays := self._estate.strays(excused=optional):
            members, outcomes = (step,), [[] if optional else [Shortfall(step.place, strays[0])]]
        for member, shortfalls in zip(members, outcomes, strict=False):
            label = "clean-up" if self._phase is Phase.CLEAN_UP else member.name
            trial.shortfalls += [s._replace(message=f"{label}: {s.message}") if label else s for s in shortfalls]
        if first_failure and (self._phase is Phase.TEST or trial.failed):
            culprit = next((at for at, failed in zip(reached, outcomes, strict=False) if failed), None)
            at = culprit or next(iter(reached), None)
            trial.host = at.host if at else trial.host
            trial.exchanges += trial.calls[calls:] if self._phase is Phase.CLEAN_UP else ()
            if trial.failed and trial.host in trial.witnesses:
                witness = trial.witnesses[trial.host]
                trial.stderr = witness.log.stderr_since(witness.mark)

    async def _together(self, step: Step, reached: list[Reached | None], optional: bool) -> list[list[Shortfall]]:
        """Every call is seen to its end, so that none is still in flight when the next step starts."""
        trial = self._trial
        answered, order = len(trial.answers), [id(member) for member in step.together]
        attempts = (self._settle(member, at, optional) for member, at in zip(step.together, reached, strict=True))
        outcomes = []
        for outcome in await asyncio.gather(*attempts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            outcomes.append(outcome)
        trial.answers[answered:] = sorted(trial.answers[answered:], key=lambda answer: order.index(id(answer[0])))
        sent = [exchange for _, exchange in trial.answers[answered:]]
        # A block that failed has put its own evidence in their place.
        if sent and set(map(id, sent)) == set(map(id, trial.exchanges[-len(sent) :])):
            # They came in the order of their replies, and one by one they may not fail at all.
            trial.exchanges[-len(sent) :] = sent
            trial.overlapping += sent[1:]
        return outcomes

    async def _settle(self, step: Step, at: Reached | None, optional: bool) -> list[Shortfall]:
        waits = self._estate.waits
        try:
            return await (self._attempt(step, at) if step.poll is None or not waits else self._until_it_holds(step, at))
        except Missing as missing:
            return _unless_optional(step, missing, optional)

    async def _until_it_holds(self, step: Step, at: Reached | None) -> list[Shortfall]:
        assert step.poll is not None
        trial, started, tries = self._trial, clock.now(), 0
        kept, calls, answers = len(trial.exchanges), len(trial.calls), len(trial.answers)
        mark = self._estate.mark()
        while True:
            self._estate.forget_since(mark)
            del trial.exchanges[kept:], trial.calls[calls:], trial.answers[answers:]
            shortfalls, tries = await self._attempt(step, at), tries + 1
            left = started + step.poll.timeout - clock.now()
            if not shortfalls or (at and at.witness.faults) or left <= 0:
                preface = f"after {count(tries, 'attempt')} in {clock.now() - started:.1f} s, "
                return [shortfall._replace(message=preface + shortfall.message) for shortfall in shortfalls]
            await asyncio.sleep(min(step.poll.every, left))

    def _surroundings(self, step: Step, at: Reached | None) -> Facts:
        """A call sees what happens from now on. A step with no call sees all that the test has caused."""
        stubs = self._estate.stubs
        if at is not None and step.action is not Action.WATCH:
            witness = at.witness
            heard, mark = len(witness.notifications), witness.log.stderr_mark
            since = {name: len(stub.requests) for name, stub in stubs.items()}
            return facts_of_surroundings(
                lambda: witness.notifications[heard:], lambda: witness.log.stderr_since(mark), stubs, since
            )
        witnesses = [at.witness] if at else self._trial.witnesses.values()
        return facts_of_surroundings(
            lambda: [notification for witness in witnesses for notification in witness.notifications],
            lambda: "".join(witness.log.stderr_since(witness.mark) for witness in witnesses),
            stubs,
            {},
        )

    async def _attempt(self, step: Step, at: Reached | None) -> list[Shortfall]:
        benches = [Bench(self._trial, step.server, step.identity, at and at.client) for _ in step.blocks]
        for block, bench in zip(step.blocks, benches, strict=True):
            bench.prepared = await block.prepare(bench, fill(block.settings, self._variables))
        facts = self._surroundings(step, at)
        if at is not None and at.host.process is None and self._estate.waits:
            facts = {**facts, "stderr": no_stderr}
        if at is None or step.action is Action.WATCH:
            return await self._apply_blocks(step, benches, None, facts)
        if step.action in (Action.HTTP, Action.PINS_HOST):
            return await self._attempt_over_http(step, at, facts)
        try:
            exchange, unasked = await self._call(step, at)
        except NotListed as missing:
            return [Shortfall(step.place, str(missing))]
        if requested_pause(exchange) is not None and not any(a.target.root == "http" for a in step.expect):
            raise Undecided(f"the server is busy: {failure_of(exchange)}")
        if exchange.is_notification:
            if exchange.refused:
                return [Shortfall(step.place, failure_of(exchange))]
            return await self._judge.judge(step, facts)
        if (exchange.reply is None and not exchange.http_refused) or exchange.needs_input:
            explained = any(fault.rule in (SURVIVES, RESPONDS) for fault in at.witness.faults)
            return [] if explained else [Shortfall(step.place, failure_of(exchange))]
        facts = {**facts_of_exchange(exchange), **facts}
        if unasked:
            self._judge.capture(step, facts)
            why = "" if exchange.succeeded else f": {failure_of(exchange)}"
            return [
                Shortfall(step.place, f"an answer to {series(unasked)} is scripted, but the server never asked{why}")
            ]
        return await self._apply_blocks(step, benches, exchange, facts)

    async def _call(self, step: Step, at: Reached) -> tuple[Exchange, list[str]]:
        """The call, and the methods whose scripted answers were never asked for."""
        trial, request = self._trial, None
        if step.shutdown is not None:
            from mcproof.engine.suites.draining import call_through_shutdown

            request = partial(
                call_through_shutdown, at.client, at.witness.log, step.shutdown, trial.intent, step.timeout
            )
        script = at.client.dialer.answers.script
        script.update({method: deque(fill(given, self._variables)) for method, given in step.answers.items()})
        try:
            exchange = await send(step, at.host, at.client, trial.intent, self._variables, request)
            unasked = [f"`{method}`" for method, left in script.items() if left]
        finally:
            script.clear()
        trial.calls.append(exchange)
        if self._phase is Phase.TEST:
            trial.exchanges.append(exchange)
            trial.answers.append((step, exchange))
        return exchange, unasked

    async def _attempt_over_http(self, step: Step, at: Reached, facts: Facts) -> list[Shortfall]:
        # Imported late: aiohttp takes longer to load than most suites over stdio take to run.
        from mcproof.engine.suites.plain import page_for

        request = fill(step.subject, self._variables) if step.action is Action.HTTP else None
        page = await page_for(request, at.host, at.client, step.timeout, self._estate.outside)
        if page is None:
            return await self._judge.judge(step, facts)
        self._trial.seen.append(page.seen)
        roots = {assertion.target.root for assertion in step.expect}
        if page.reply.status == 429 and "http" not in roots:
            raise Undecided(f"the server is busy: {page.outcome}")
        return await self._judge.judge(step, {**page.facts(), **facts})

    async def _apply_blocks(
        self, step: Step, benches: list[Bench], call: Exchange | None, facts: Facts
    ) -> list[Shortfall]:
        if not step.blocks:
            return await self._judge.judge(step, facts)
        # What the call itself caused is read now, before the blocks' calls add to it.
        trial, known, outcomes = self._trial, available({name: facts[name] for name in LAGGING if call}), []
        for block, bench in zip(step.blocks, benches, strict=True):
            bench.call = call
            outcome = await block.run(bench, fill(block.settings, self._variables))
            outcomes.append((block, outcome))
            known |= outcome.measures | outcome.facts
            trial.measures |= outcome.measures
            trial.remarks += outcome.remarks
            trial.undecided += outcome.undecided
            trial.exercised += outcome.exercised if self._phase is Phase.TEST else ()
            trial.decisive |= outcome.decisive
            trial.seen += [outcome.facts] if outcome.facts else ()
            if outcome.excuse:
                raise Undecided(outcome.excuse)
        try:
            failed = await self._judge.judge(step, {**facts, **{name: constant(fact) for name, fact in known.items()}})
        except (Skipped, CouldNotRun):
            # A judge that cannot be asked must not hide what the blocks found.
            if not any(troubles_to_report(outcome, step.expect, []) for _, outcome in outcomes):
                raise
            failed = []
        troubles = [
            (block.place, trouble)
            for block, outcome in outcomes
            for trouble in troubles_to_report(outcome, step.expect, failed)
        ]
        # Their messages quote these replies, so `--redact` has to see them all.
        trial.calls += [exchange for _, trouble in troubles for exchange in trouble.exchanges]
        # An assertion on the test's own reply needs that call as its evidence.
        own = {assertion.place for assertion in step.expect if assertion.target.root not in trial.measures}
        if troubles and troubles[0][1].exchanges and not (call and any(s.place in own for s in failed)):
            trial.exchanges = list(troubles[0][1].exchanges)
        return [*failed, *(Shortfall(place, trouble.message, trouble.sides) for place, trouble in troubles)]


def _unless_optional(step: Step, missing: Missing, optional: bool) -> list[Shortfall]:
    return [] if optional and isinstance(missing, Unset) else [Shortfall(step.place, str(missing))]
