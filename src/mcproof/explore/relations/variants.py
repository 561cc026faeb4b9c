"""For each relation, the related arguments to try. Each raises Unexercised if there are none."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from mcproof.heuristics.parameters import is_a_filter
from mcproof.model.values import Json, JsonObject, is_number, same
from mcproof.schema.nodes import Node


class Unexercised(Exception):
    """Why the relation could not be put to the test."""


Properties = dict[str, Node]
#: The arguments of the call to compare with, and those of the changed call.
Pair = tuple[JsonObject, JsonObject]


def reordered(value: Json) -> Json:
    """The same JSON, with the members of each object in reverse order."""
    if isinstance(value, dict):
        return {key: reordered(item) for key, item in reversed(value.items())}
    return list(map(reordered, value)) if isinstance(value, list) else value


def _argument(arguments: JsonObject, name: str, kind: type, what: str) -> Json:
    if not isinstance(arguments.get(name), kind):
        raise Unexercised(f"the test's `args` have no {what} `{name}`")
    return arguments[name]


def arg_order_insensitive(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[JsonObject]:
    if "arg" in settings:
        yield {**arguments, settings["arg"]: _argument(arguments, settings["arg"], list, "list")[::-1]}
    else:
        yield dict(reversed(arguments.items())) if settings.get("top_level_only") else reordered(arguments)


def _each_text(
    change: Callable[[str], list[str]],
) -> Callable[[JsonObject, JsonObject, Properties], Iterator[JsonObject]]:
    def variants(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[JsonObject]:
        def is_free_text(name: str) -> bool:
            forms = properties[name].variants if name in properties else []
            return isinstance(arguments[name], str) and not any(v.choices or v.format or v.patterns for v in forms)

        for name in [settings["arg"]] if "arg" in settings else filter(is_free_text, arguments):
            yield from ({**arguments, name: text} for text in change(_argument(arguments, name, str, "text")))

    return variants


# `ß` becomes `SS`, which is more than a change of case, so only letters that map one to one are changed.
case_insensitive = _each_text(
    lambda text: ["".join(new if len(new := case(c)) == 1 else c for c in text) for case in (str.upper, str.lower)]
)
whitespace_insensitive = _each_text(lambda text: [f"  {text} "])


def noop_filter(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[Pair]:
    """Pairs of a call without a filter and one with it: as given, or else at its default or empty."""
    for name in [settings["arg"]] if "arg" in settings else [name for name in properties if name not in arguments]:
        values = [settings["value"]] if "value" in settings else [arguments[name]] if name in arguments else []
        for variant in properties[name].variants if name in properties and not values else ():
            empty: list[Json] = [[]] if variant.type == "array" else [""] if "arg" in settings else []
            values += variant.defaults[:1] or [value for value in empty if variant.admits(value)]
        without = {key: value for key, value in arguments.items() if key != name}
        yield from ((without, {**without, name: value}) for value in values)


def filtered(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[Pair]:
    """Pairs of a wider call and a narrower one."""
    if "value" in settings:
        wide = {key: value for key, value in arguments.items() if key != settings["arg"]}
        yield wide, {**wide, settings["arg"]: settings["value"]}
        return
    for name in [settings["arg"]] if "arg" in settings else filter(is_a_filter, properties):
        if name in arguments:
            yield {key: value for key, value in arguments.items() if key != name}, arguments
        for variant in properties[name].variants if name in properties and name not in arguments else ():
            values = variant.choices or ([True] if variant.type == "boolean" else variant.hints)
            yield from ((arguments, {**arguments, name: value}) for value in values[:3])


def rising(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[Pair]:
    """Pairs of a call with a higher value and one with a lower, around the test's own."""
    name = settings["arg"]
    forms = [v for v in (properties[name].variants if name in properties else ()) if v.type in ("integer", "number")]
    own = arguments.get(name, next((value for form in forms for value in form.defaults), None))
    if not is_number(own):
        raise Unexercised(f"the test's `args` have no number `{name}`")
    top = min((form.high for form in forms), default=math.inf)
    # Zero often means "no limit", so the values stay above it.
    steps = {value for value in (1, own // 2, own + 1, min(own * 2, top)) if value > 0 or own <= 0}
    values = sorted({own, *(v for v in steps if not forms or any(form.admits(v) for form in forms))})
    for low, high in pairwise(values):
        yield {**arguments, name: high}, {**arguments, name: low}


def invariant(arguments: JsonObject, settings: JsonObject, properties: Properties) -> Iterator[JsonObject]:
    name = settings["arg"]
    yield from ({**arguments, name: new} for new in settings.get("replace", ()) if not same(new, arguments.get(name)))
    for planted in settings.get("plant", ()):
        text = _argument(arguments, name, str, "text")
        middle = max(text.rfind(" ", 0, len(text) // 2 + 1), 0)
        for at in dict.fromkeys((len(text), 0, middle)):
            yield {**arguments, name: " ".join(filter(None, (text[:at], str(planted), text[at:].lstrip(" "))))}
