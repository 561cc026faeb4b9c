"""Keeps a sweep's cases aimed at things that exist, and its new names unused.

The cases are variations of one call. Its ids may since have been deleted or lost in a restart, and its names taken, so
each case has them replaced by those of an up-to-date call just before it is sent.
"""

from collections.abc import Callable
from dataclasses import replace

from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.operations import PlannedCall
from mcproof.explore.explorer.reproduction import with_earlier_calls
from mcproof.heuristics.tools import Verb, takes_its_target_away
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange
from mcproof.model.rule import Finding
from mcproof.model.values import Json, JsonObject, as_object, same
from mcproof.rules.reply_errors import worked
from mcproof.schema.build import TOKEN


class Renewal:
    """For a tool that needs no other call first: gives it new names once it has accepted the old ones twice."""

    def __init__(self, base: JsonObject, make: Callable[[], JsonObject]) -> None:
        self.base = self._current = base
        self._make = make
        self._successes = 0
        self._is_stale = False

    async def up_to_date(self, arguments: JsonObject) -> JsonObject:
        """Raises NotSent."""
        if self._is_stale:
            self._current, self._is_stale = self._make(), False
        return as_object(_renewed(arguments, self.base, self._current))

    def note(self, exchange: Exchange, *, has_findings: bool) -> None:
        self._successes += worked(exchange)
        # The first success is followed by a call with the same names, since "already exists" deserves a test too.
        self._is_stale = self._successes > 1 and worked(exchange)

    def with_repro(self, finding: Finding) -> Finding:
        return finding


class RecipeRenewal(Renewal):
    """For a tool whose call is the last of a recipe: makes the recipe's earlier calls, and again when need be."""

    def __init__(self, explorer: Explorer, step: PlannedCall) -> None:
        super().__init__({}, dict)
        self._explorer = explorer
        self._step = step
        self._attempt = Attempt(explorer)
        self._call: MadeCall | None = None
        #: For each call that caused a finding, the calls that lead up to it, and then itself.
        self._sequences: dict[Exchange | None, list[MadeCall]] = {}

    async def start(self) -> None:
        """Raises NotSent."""
        await self.up_to_date({})
        self.base = self._current

    async def up_to_date(self, arguments: JsonObject) -> JsonObject:
        if self._call is None or not self._attempt.is_usable:
            await self._explorer.client.ready()
            self._attempt, self._is_stale = Attempt(self._explorer), True
        if self._is_stale:
            try:
                self._call = await self._attempt.prepare(self._step)
            except Abandoned as reason:
                raise NotSent(f"the calls that it needs first no longer work: {reason}") from None
            self._current, self._is_stale = self._call.arguments, False
        return as_object(_renewed(arguments, self.base, self._current))

    def note(self, exchange: Exchange, *, has_findings: bool) -> None:
        assert self._call is not None
        operation, arguments = self._step.operation, exchange.arguments
        made = [*self._attempt.calls.values(), replace(self._call, arguments=arguments, worked=True)]
        self._sequences[exchange if has_findings else None] = made
        if operation.verb is not Verb.READ:
            super().note(exchange, has_findings=has_findings)
        if worked(exchange) and takes_its_target_away(operation.name):
            self._call = None

    def with_repro(self, finding: Finding) -> Finding:
        return with_earlier_calls(finding, self._sequences.get(finding.exchange, []))


def _renewed(value: Json, old: Json, new: Json) -> Json:
    """Replace, in a variation of `old`, each part that it has kept by the same part of `new`."""
    if isinstance(value, dict) and isinstance(old, dict) and isinstance(new, dict):
        return {
            key: _renewed(item, old[key], new[key]) if key in old and key in new else item
            for key, item in value.items()
            # An id that the new call does without may by now be that of something else.
            if key in new or key not in old or not same(item, old[key])
        }
    if isinstance(value, list) and isinstance(old, list) and isinstance(new, list) and old and new:
        return [_renewed(item, old[min(at, len(old) - 1)], new[min(at, len(new) - 1)]) for at, item in enumerate(value)]
    if isinstance(value, str) and isinstance(old, str) and isinstance(new, str) and TOKEN.search(old):
        return value.replace(old, new)
    return new if same(value, old) else value
