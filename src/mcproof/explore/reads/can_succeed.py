"""`tool.can-succeed`: a tool does not refuse a call for following its schema.

A refusal that contradicts the schema is only a suspicion, until other values for the same place get it too.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import islice

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import SUCCEEDS
from mcproof.explore.explorer.finder import search_of
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.operations import Choice, Made, Operation, PlannedCall
from mcproof.explore.explorer.places import ArgumentPlace, description_of
from mcproof.explore.explorer.reproduction import shown_by
from mcproof.explore.explorer.search import refusal_in
from mcproof.explore.reads.contradictions import RefusalReader, Suspicion
from mcproof.heuristics.languages import MARK
from mcproof.heuristics.objections import (
    Ground,
    is_about_settings,
    objections_in,
    reports_a_bad_request,
)
from mcproof.heuristics.refusals import mentions, words_listed_in
from mcproof.heuristics.tools import Verb, takes_its_target_away
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange
from mcproof.model.iterators import interleaved
from mcproof.model.paths import JsonPath, general_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import fence, quote
from mcproof.model.values import ABSENT, Json, as_list, as_object
from mcproof.rules import reply_errors
from mcproof.rules.refusals import CAN_SUCCEED, is_from_a_validator
from mcproof.schema.edge_cases import ORDINARY

_MOST_VARIATIONS = 24
_MOST_REFUSALS = 6
_OTHER_VALUES = 3
_MOST_LISTED = 8
#: Text that spells a value of each type, which is all that "must be a number" may ask of a string.
_AS_TEXT = {"number": "1", "boolean": "true", "array": f'["{MARK}"]', "object": f'{{"name": "{MARK}"}}'}


class RefusalCheck:
    """Judges the refusals of one tool."""

    def __init__(self, graph: ToolGraph, operation: Operation) -> None:
        self._graph, self._explorer, self._operation = graph, graph.explorer, operation
        self._search = search_of(graph, operation)
        self._attempt = Attempt(graph.explorer)
        self._reader = RefusalReader(graph.explorer, operation)
        self._examined: set[tuple[str, str]] = set()

    async def run(self, plain: Exchange | None) -> AsyncIterator[Finding]:
        """`plain` is the tool's plainest call, which is all there is to go by if it may get no more."""
        if recipe := self._graph.recipes.get(self._operation):
            async for finding in self._vary(recipe.example):
                yield finding
            yield CAN_SUCCEED.held
            return
        if self._operation.name in self._explorer.client.connector.observer.tools_that_worked:
            yield CAN_SUCCEED.held
            return
        refused = self._search.refused[:_MOST_REFUSALS]
        if plain is not None and not refused:
            refused = [MadeCall(PlannedCall(self._operation), plain.arguments, exchange=plain)]
        if any(call.exchange.refused and is_from_a_validator(call.exchange) for call in refused):
            return
        for call in refused:
            if found := await self._contradiction(call) or await self._always_a_bad_request(call):
                yield found
                return
        # Arguments are mostly checked before the thing that they name is looked for.
        for call in refused[:1]:
            async for finding in self._vary(call):
                yield finding

    async def _vary(self, base: MadeCall) -> AsyncIterator[Finding]:
        """Add each optional argument in turn, and try each listed value."""

        def variations(place: ArgumentPlace) -> Iterator[tuple[ArgumentPlace, Choice]]:
            if place.variant.choices is not None:
                yield from ((place, value) for value in place.variant.choices[:_MOST_LISTED] if value != place.value)
            elif place.value is ABSENT:
                yield place, self._filled_list(place) or Made()

        faulty: set[JsonPath] = set()
        each = interleaved([variations(place) for place in self._explorer.places_of(base)])
        for place, choice in islice(each, _MOST_VARIATIONS if self._operation.is_free else 0):
            call = None if place.path in faulty else await self._call(base.step.choosing((place.path, choice)))
            if call is not None and not call.worked and (demanded := self._reader.demanded(call)):
                call = await self._call(call.step.choosing(*((path, Made()) for path in demanded))) or call
            if call is None or call.worked:
                continue
            if finding := await self._contradiction(call) or await self._bad_request(call, place.path, base):
                faulty.add(place.path)
                yield finding

    def _filled_list(self, place: ArgumentPlace) -> list[Json]:
        """An empty list of listed values would test none of them."""
        forms = place.variant.item(0).variants[:1] if place.variant.type == "array" else []
        return [value for form in forms for value in (form.choices or [])[:1]]

    async def _call(self, step: PlannedCall) -> MadeCall | None:
        """Return None for a call that is not known to be harmless, or may not be made."""
        if takes_its_target_away(self._operation.name) or not self._attempt.is_usable:
            self._attempt = Attempt(self._explorer)
        with contextlib.suppress(Abandoned):
            call = await self._attempt.prepare(step)
            if step.choices and not _is_filled(call) and step.choices[-1][1] == Made():
                # The plainest list or object is empty, which shows nothing of what goes in it.
                with contextlib.suppress(Abandoned):
                    call = await self._attempt.prepare(self._with_a_member(call))
            await self._attempt.send(call)
            return call
        return None

    def _with_a_member(self, call: MadeCall) -> PlannedCall:
        path = call.step.choices[-1][0]
        forms = [place.variant for place in self._explorer.places_of(call) if place.path == path]
        inner = [key for form in forms for key in ([0] if form.type == "array" else form.properties)]
        return call.step.choosing(*(((*path, key), Made()) for key in inner[:1]))

    def _broken(self, call: MadeCall, message: str, cause: str, *, is_sure: bool) -> Finding:
        message = f"{message}: {quote(' '.join(refusal_in(call.exchange).split())[:300])}"
        finding = CAN_SUCCEED.broken(
            message, call.exchange, cause=cause, at_most=Verdict.FAIL if is_sure else Verdict.WARN
        )
        return shown_by(finding, self._attempt, {call: SUCCEEDS})

    async def _contradiction(self, call: MadeCall) -> Finding | None:
        for suspicion in self._reader.suspicions(call):
            if (key := suspicion.key) in self._examined:
                continue
            self._examined.add(key)
            # The search's own call was made in another attempt, whose earlier calls the finding needs.
            again = call if call.step in self._attempt.calls else await self._call(call.step.sibling())
            if again is not None and not self._recurs(suspicion, again):
                continue
            steps_so_far = self._attempt
            if suspicion.place is None:
                verdict = await self._with_the_undeclared(again or call, suspicion)
            else:
                verdict = await self._with_other_values(again, suspicion, suspicion.place) if again else None
                verdict = verdict if again or not suspicion.objection.names_fields else Verdict.WARN
            if verdict is not None:
                self._attempt = steps_so_far
                return self._broken(again or call, suspicion.message, " ".join(key), is_sure=verdict is Verdict.FAIL)
        return None

    def _recurs(self, suspicion: Suspicion, call: MadeCall) -> bool:
        return any(each.key == suspicion.key for each in self._reader.suspicions(call))

    async def _with_other_values(self, call: MadeCall, suspicion: Suspicion, place: ArgumentPlace) -> Verdict | None:
        if suspicion.kind == "value":
            # Whether a listed value is known may depend on the other arguments.
            return Verdict.WARN
        if suspicion.objection.ground is Ground.MISSING and place.value == 0:
            # Many servers cannot tell 0 or false from a value that was left out.
            given = await self._call(call.step.choosing((place.path, True if place.value is False else 1)))
            if given is None or not self._recurs(suspicion, given):
                return None
        if suspicion.objection.ground is Ground.MISSING and not place.is_required:
            without = await self._call(call.step.choosing((place.path, ABSENT)))
            if without and without.worked:
                return None
        if suspicion.objection.ground is Ground.MISSING and await self._is_found_alone(call, suspicion, place):
            return None
        as_text = [_AS_TEXT[wanted]] if (wanted := suspicion.objection.type) in _AS_TEXT else []
        values = [*(as_text if isinstance(place.value, str) else []), Made()]
        values += islice(self._search.values_for(place, refusal_in(call.exchange)), 4 * _OTHER_VALUES)
        tried, is_sure = 0, True
        for value in values:
            if value is ABSENT or value in ([], {}, "", 0) or tried == _OTHER_VALUES:
                continue
            if other := await self._call(call.step.choosing((place.path, value))):
                tried += 1
                if not self._recurs(suspicion, other):
                    return None
            else:
                is_sure &= value not in as_text
        return Verdict.FAIL if tried and is_sure else Verdict.WARN

    async def _is_found_alone(self, call: MadeCall, suspicion: Suspicion, place: ArgumentPlace) -> bool:
        """Whether the argument is found once the optional ones beside it, which may overrule it, are left out."""
        beside = [each for each in self._explorer.places_of(call) if each.path[:-1] == place.path[:-1]]
        others = [each.path for each in beside if each.value is not ABSENT and not each.is_required]
        left_out = [(path, ABSENT) for path in others if path != place.path]
        alone = await self._call(call.step.choosing(*left_out)) if left_out else None
        return alone is not None and not self._recurs(suspicion, alone)

    async def _with_the_undeclared(self, call: MadeCall, suspicion: Suspicion) -> Verdict | None:
        """Give the tool what it asks for. If that gets further, it does take it as an argument."""
        if is_about_settings(refusal_in(call.exchange)):
            return None
        tool, name = self._operation.tool, suspicion.name
        schema = tool.input_schema | {
            "properties": as_object(tool.input_schema.get("properties"))
            | {name: {"type": suspicion.objection.type or "string"}},
            "required": [*as_list(tool.input_schema.get("required")), name],
        }
        wider = replace(self._operation, tool=Tool(tool.name, tool.definition | {"inputSchema": schema}))
        other = await self._call(replace(call.step, operation=wider))
        if other is not None and other.exchange.reply is not None:
            self._explorer.withdraw_findings(other)
            objections = list(objections_in(refusal_in(other.exchange)))
            is_unknown = any(each.ground in (Ground.UNKNOWN_NAME, Ground.OTHER_NAMES) for each in objections)
            is_unknown |= tool.input_schema.get("additionalProperties") is False and not other.worked
            is_missed = any(each[:2] == suspicion.objection[:2] for each in objections)
            if not (is_unknown or is_missed or reply_errors.blames_upstream(other.exchange)):
                return Verdict.FAIL
        names_a_field = suspicion.objection.names_fields or _is_a_bad_request(call)
        return Verdict.WARN if names_a_field and not self._reader.may_hold_fields(call, with_files=True) else None

    async def _bad_request(self, call: MadeCall, path: JsonPath, working: MadeCall) -> Finding | None:
        """Report an optional argument that brings a 400 or 422 with each listed value, whatever else is given."""
        places = self._explorer.places_of(call)
        inside = [place for place in places if place.path[: len(path)] == path and place.value is not ABSENT]
        place = next((place for place in inside if _listed(place)), None)
        was_absent = any(each.path == path and each.value is ABSENT for each in self._explorer.places_of(working))
        if place is None or not (was_absent and working.worked) or not _is_a_bad_request(call):
            return None
        if (key := ("upstream", general_path(path))) in self._examined:
            return None
        self._examined.add(key)
        others = [each for each in places if each.value is ABSENT]
        about = f"{refusal_in(call.exchange)} {description_of(place, self._operation)}"
        steps_so_far = self._attempt
        if not await self._with_each_listed(call, place):
            return None
        # It may be valid only beside another argument, as an order is beside a key to sort by.
        partners = sorted(others, key=lambda each: (not mentions(about, each.name), not _listed(each)))
        for partner in partners[:_OTHER_VALUES]:
            both = await self._call(call.step.choosing((partner.path, Made())))
            if both and both.worked:
                return None
        control = await self._call(working.step.sibling())
        if control is None or not control.worked:
            return None
        self._attempt = steps_so_far
        message = f"the API refuses the request with each listed value of `{fence(key[1])}`, and accepts it without"
        is_in_the_schema = place.variant.choices is not None or place.variant.type == "boolean"
        is_sure = is_in_the_schema and not any(mentions(about, each.name) for each in others)
        return self._broken(call, message, " ".join(key), is_sure=is_sure)

    async def _with_each_listed(self, call: MadeCall, place: ArgumentPlace) -> bool:
        """Whether the other listed values bring a 400 or 422 too."""
        for value in [value for value in _listed(place) if value != place.value][:_MOST_LISTED]:
            other = await self._call(call.step.choosing((place.path, value)))
            if other is None or not _is_a_bad_request(other):
                return False
        return True

    async def _always_a_bad_request(self, call: MadeCall) -> Finding | None:
        """Report a tool that never got past a 400 or 422, where no value of our making can be the cause."""
        if not _is_a_bad_request(call) or not self._explorer.client.connector.observer.tools_that_worked:
            return None
        refusal, places = refusal_in(call.exchange), self._explorer.places_of(call)
        fed = {name for name, _, fit in call.fed if fit >= 2}
        given = [place for place in places if place.is_a_scalar]
        blamed = [place for place in places if _listed(place) and mentions(refusal, place.name)]
        is_all_real = self._operation.verb is Verb.READ and all(_listed(each) or each.name in fed for each in given)
        is_explained = any(
            each.value is ABSENT and each not in blamed and mentions(refusal, each.name) for each in places
        )
        if (
            not (blamed or is_all_real)
            or is_explained
            or is_about_settings(refusal)
            or ("upstream", "") in self._examined
        ):
            return None
        self._examined.add(("upstream", ""))
        again = await self._call(call.step.sibling())
        steps_so_far = self._attempt
        if again is None or not _is_a_bad_request(again):
            return None
        for place in blamed[:1] or [place for place in given if _listed(place)][:_OTHER_VALUES]:
            if not await self._with_each_listed(again, place):
                return None
        self._attempt = steps_so_far
        which = f"with each listed value of `{fence(general_path(blamed[0].path))}`" if blamed else "of every call"
        return self._broken(again, f"the API refuses the request {which}", "upstream", is_sure=False)


def _is_filled(call: MadeCall) -> bool:
    """Whether the place of the step's latest choice holds anything but an empty list or object."""
    value: Json = call.arguments
    for step in call.step.choices[-1][0]:
        value = next(iter(as_list(value)), None) if isinstance(step, int) else as_object(value).get(str(step))
    return value not in ([], {})


def _listed(place: ArgumentPlace) -> list[Json]:
    """Return values that the schema or its description promises to be valid."""
    variant = place.variant
    if variant.choices is not None or variant.type == "boolean":
        return [True, False] if variant.choices is None else variant.choices
    if variant.type in ("integer", "number"):
        bounds = [int(bound) for bound in (variant.low, variant.high) if abs(bound) < ORDINARY]
        return list(filter(variant.admits, bounds)) if len(bounds) == 2 else []
    return list(filter(variant.admits, words_listed_in(variant.description)))


def _is_a_bad_request(call: MadeCall) -> bool:
    return not call.worked and reports_a_bad_request("\n".join([call.exchange.complaint, *call.exchange.texts]))
