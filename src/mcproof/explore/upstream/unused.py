"""Judges `upstream.argument-used`: looks for any value and setting with which an argument makes a difference."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from mcproof.explore.upstream.caller import DISTINCT, NUMERAL, Caller, requests_of
from mcproof.explore.upstream.failures import CONFLICT, NOT_FOUND
from mcproof.heuristics import parameters
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.upstream import may_rightly_do_nothing
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.replies import payload
from mcproof.model.text import compact
from mcproof.model.upstream import MARK, Fault, UpstreamRequest
from mcproof.model.values import Json, JsonObject
from mcproof.probes.base import Findings
from mcproof.rules.reply_errors import worked
from mcproof.rules.upstream import ARGUMENT_USED

#: An argument that may depend on more combinations of the others than this is not judged.
_MOST_SETTINGS = 40
_MOST_VALUES = 40


async def unused(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    if not worked(control):
        return
    writes = any(map(caller.is_a_write, requests_of(control)))
    sent = " ".join(map(_text_of, (*requests_of(control), *requests_of(full))))
    names = "".join(words_of(" ".join(r.target + r.body[:5000] for r in requests_of(full))))
    for name, variant in caller.parameters.items():
        value = full.arguments.get(name)
        if (isinstance(value, str) and len(value) >= DISTINCT and value in sent) or "".join(words_of(name)) in names:
            yield ARGUMENT_USED.held
            continue
        if may_rightly_do_nothing(name, variant.description):
            continue
        should_show = writes or _narrows_a_read(caller, name, control)
        if should_show and (same := await _without_effect(caller, name, control, full)):
            yield ARGUMENT_USED.broken(f"`{name}` changes neither the request nor the result", same, cause=name)


def _text_of(request: UpstreamRequest) -> str:
    return " ".join([request.host, unquote_plus(request.target), request.body, *request.headers.values()])


def _narrows_a_read(caller: Caller, name: str, control: Exchange) -> bool:
    """Whether the parameter would show in the result, if the server applied it to the API's reply by itself."""
    shown = compact(payload(control.result).value)
    if parameters.is_a_page_size(name):
        return all(f"-{number}" in shown for number in (1, 2, 3)) and MARK in shown
    # A filter may look at a field that the stand-in's data does not have.
    is_a_selector = (parameters.is_a_search(name) and not parameters.is_a_filter(name)) or caller.role(name) is Role.ID
    is_a_selector &= words_of(caller.parameters[name].description)[:1] != ("filter",)
    return caller.is_text(name) and is_a_selector and MARK in shown


async def _without_effect(caller: Caller, name: str, control: Exchange, full: Exchange) -> Exchange | None:
    """Return a call that changed the parameter to no effect, if it has none whatever the other arguments are."""
    settings, values = _settings(caller, name, control, full), _values_of(caller, name)
    if not settings or len(settings) > _MOST_SETTINGS:
        return None
    trials: list[tuple[JsonObject, list[Json], Fault | None]] = [(settings[0], values, None)]
    trials += [(setting, values[:2], None) for setting in settings[1:]]
    # It may say what to do if the thing is missing, or is there already.
    trials += [(settings[0], values[:2], lambda _: NOT_FOUND), (settings[0], values[:2], lambda _: CONFLICT)]
    example = None
    for setting, some_values, fault in trials:
        calls: list[Exchange] = []
        for draft in _allowed(caller, [setting, *(setting | {name: value} for value in some_values)], setting):
            calls.append(await caller.call(draft, f"a call with another `{name}`", fault))
            if _outcome(calls[-1]) != _outcome(calls[0]):
                return None
        # A call that failed may never have come to the argument.
        example = example or next(filter(worked, calls[1:]), None)
    return example


def _settings(caller: Caller, name: str, control: Exchange, full: Exchange) -> list[JsonObject]:
    """It may be the alternative to another argument, as a key is to an id, or belong to one action of several."""
    everything = full.arguments
    settings = [control.arguments, everything]
    for other in (other for other in caller.parameters if other != name):
        if other not in caller.required:
            settings.append({key: value for key, value in everything.items() if key != other})
        if caller.parameters[other].choices is not None or caller.parameters[other].type == "boolean":
            settings += [everything | {other: value} for value in _values_of(caller, other)]
    return _allowed(caller, settings, everything)


def _allowed(caller: Caller, drafts: Iterable[JsonObject], like: JsonObject) -> list[JsonObject]:
    return list({compact(draft): draft for draft in drafts if caller.allows(draft, like)}.values())


def _values_of(caller: Caller, name: str) -> list[Json]:
    variant = caller.parameters[name]
    if variant.choices is not None or variant.type == "boolean":
        return (variant.choices or [False, True])[:_MOST_VALUES]
    if variant.type in ("integer", "number"):
        return [1, 2, caller.value_for(name), 0, min(variant.high, 1000)]
    if variant.type != "string":
        return []
    # Text may count only as a number, a date, the id of one of the stand-in's items, or a word of its description.
    listed = re.findall(r"\w+", variant.description)
    return [caller.value_for(name), NUMERAL, "2024-01-15", "1", *variant.hints, *listed][:_MOST_VALUES]


def _outcome(call: Exchange) -> object:
    return [(str(request), request.body, dict(request.headers)) for request in requests_of(call)], call.result
