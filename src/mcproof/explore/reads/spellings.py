"""Sends a working call again with a value spelt as some hosts spell it, or as text that an SDK may parse."""

import contextlib
from collections.abc import AsyncIterator, Callable

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import SUCCEEDS
from mcproof.explore.explorer.finder import search_of
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.operations import Made, Operation
from mcproof.explore.explorer.places import ArgumentPlace
from mcproof.explore.explorer.reproduction import shown_by
from mcproof.explore.explorer.search import refusal_in
from mcproof.heuristics.objections import is_an_sdks_objection_to_a_float
from mcproof.heuristics.parameters import is_prose
from mcproof.heuristics.refusals import mentions
from mcproof.heuristics.tools import Verb
from mcproof.model.paths import general_path, set_at
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import ABSENT, Json
from mcproof.rules.refusals import JSON_TEXT, WHOLE_FLOATS
from mcproof.rules.reply_errors import blames_upstream

_OPTIONAL_TRIED = 2


async def whole_floats(graph: ToolGraph, operation: Operation) -> AsyncIterator[Finding]:
    def is_an_integer(place: ArgumentPlace) -> bool:
        return place.variant.type == "integer" and (place.value is ABSENT or abs(place.value) < 2**53)

    if finding := await _respelt(WHOLE_FLOATS, graph, operation, is_an_integer, float):
        yield finding


async def json_text(graph: ToolGraph, operation: Operation) -> AsyncIterator[Finding]:
    def is_a_container(place: ArgumentPlace) -> bool:
        return len(place.path) == 1 and place.variant.type in ("object", "array")

    if finding := await _respelt(JSON_TEXT, graph, operation, is_a_container, compact):
        yield finding


async def text_like_json(graph: ToolGraph, operation: Operation) -> None:
    """Give text that looks like JSON to a parameter that takes text among other types. The passive rules judge it."""
    recipe, root = graph.recipes[operation], graph.explorer.source_for(operation).root
    for name, node in root.properties.items():
        if is_prose(name) and len(node.variants) > 1 and any(form.admits("[1,2]") for form in node.variants):
            with contextlib.suppress(Abandoned):
                await Attempt(graph.explorer).do(recipe.step.choosing(((name,), "[1,2]")))
                return


async def _respelt(
    rule: Rule,
    graph: ToolGraph,
    operation: Operation,
    applies: Callable[[ArgumentPlace], bool],
    respell: Callable[[Json], Json],
) -> Finding | None:
    # A tool that cannot read the value may fall back on a default, which must not pick out what it changes.
    if not (operation.takes_any_value or operation.verb in (Verb.READ, Verb.COMPUTE, Verb.ADD)):
        return None
    explorer, recipe = graph.explorer, graph.recipes.get(operation)
    base = recipe.example if recipe else next(iter(search_of(graph, operation).refused), None)
    if base is None:
        return None
    places = list(filter(applies, explorer.places_of(base)))
    steps = [base.step.sibling()] if any(place.value is not ABSENT for place in places) else []
    steps += [base.step.choosing((each.path, Made())) for each in places if each.value is ABSENT][:_OPTIONAL_TRIED]
    verdict, attempt = None, Attempt(explorer)
    for step in steps:
        with contextlib.suppress(Abandoned):
            plain = await attempt.prepare(step)
            arguments = plain.arguments
            given = [each for each in explorer.places_of(plain) if each.value is not ABSENT and applies(each)]
            for place in given:
                arguments = set_at(arguments, place.path, respell(place.value))
            call = await attempt.send_as(plain, arguments)
            explorer.withdraw_findings(call)
            verdict = rule.held if call.worked and given else verdict
            if call.worked or call.exchange.reply is None or not given or blames_upstream(call.exchange):
                continue
            await attempt.send(plain)
            # Where nothing succeeds, the plain spelling must at least get past the objection to this place.
            refusals = [refusal_in(each.exchange) for each in (call, plain)]
            is_past = any([mentions(refusal, each.name) for refusal in refusals] == [True, False] for each in given)
            if plain.worked or (is_past and plain.exchange.refused):
                finding = _refused(rule, call, given, respell)
                return shown_by(finding, attempt, {call: SUCCEEDS if plain.worked else {}})
    return verdict


def _refused(rule: Rule, call: MadeCall, places: list[ArgumentPlace], respell: Callable[[Json], Json]) -> Finding:
    refusal = " ".join(refusal_in(call.exchange).split())[:300]
    place = min(reversed(places), key=lambda place: f"{refusal}{place.name}".find(place.name))
    spelling = f"{respell(place.value)}, but not as {place.value}" if rule is WHOLE_FLOATS else "JSON text"
    message = f"`{fence(general_path(place.path))}` is refused as {spelling}: {quote(refusal)}"
    return rule.broken(message, call.exchange, sdk=rule is WHOLE_FLOATS and is_an_sdks_objection_to_a_float(refusal))
