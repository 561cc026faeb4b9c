"""Reads replies for the relations: the view that is compared, the items that it lists, and what is incidental."""

import re
from collections.abc import Sequence
from itertools import pairwise

from mcproof.expect.compare import Noise, difference, leaves_of, split_words
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target
from mcproof.explore.relations.variants import Unexercised
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import counts_calls, has_volatile_text, identifies_the_request, is_volatile
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath, Missing, parsed, rewrite
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_list, as_object, is_number, same

#: A line such as "Found 3 books:" or "No matches" describes the items, and is not one.
_CAPTION = re.compile(
    r":\s*$|^\W*(?:found|showing|total|no|none|nothing)\b|^\W*\d+ (?:\w+ found|result|match|item)", re.IGNORECASE
)


def view_of(exchange: Exchange) -> Json:
    """Return the reply as it is compared: JSON text is parsed, and the protocol's own members are left out."""
    if exchange.error is not None:
        return {"error": exchange.error}
    result = {key: value for key, value in as_object(exchange.result).items() if key not in ("_meta", "resultType")}
    return {"result": _parsed({"isError": False, **result}, 0)}


def _parsed(value: Json, depth: int) -> Json:
    value = parsed(value) if isinstance(value, str) and depth < 5 else value
    if isinstance(value, dict) and depth < 100:
        return {key: _parsed(item, depth + 1) for key, item in value.items()}
    return [_parsed(item, depth + 1) for item in value] if isinstance(value, list) and depth < 100 else value


def change_of_answer(noise: Noise, sent: Json) -> tuple[int, str] | None:
    """Return which of some identical calls first got another answer, and how it differs.

    By-products of answering do not count: times, ids, a lone counter beside constant data, and any lone field
    beside a constant list.
    """
    echoes = list(leaves_of(sent).values())
    data = [path for path, value in noise.constant_leaves() if not any(same(value, echo) for echo in echoes)]
    has_list = any(isinstance(step, int) for path in data for step in _inside(path))
    for path, positions in noise.varying.items():
        values, name = noise.values_at(path), str(path[-1])
        if _is_incidental(name) or _looks_incidental(values, positions):
            continue
        lone = _inside(path) and all(isinstance(step, str) for step in _inside(path)) and positions is None
        counts = all(map(is_number, values)) and all(b - a == 1 for a, b in pairwise(values))
        if not (lone and data and (has_list or counts or counts_calls(name) or is_id(name) or is_a_cursor(name))):
            at = next(at for at, value in enumerate(values) if not same(value, values[0]))
            return at, noise.contrast(path, values[0], values[at])
    return None


def _inside(path: JsonPath) -> JsonPath:
    """The part of a path that lies in the tool's own data."""
    return path[4:] if path[1:2] == ("content",) else path[2:]


def _is_incidental(name: str) -> bool:
    return is_volatile(name) or identifies_the_request(name)


def _looks_incidental(values: list[Json], positions: set[int] | None) -> bool:
    if positions is None:
        return all((isinstance(v, str) or is_number(v)) and has_volatile_text(str(v)[:100]) for v in values)
    words = split_words(values[0])
    return all(
        has_volatile_text("".join(words[at : at + 3])) or _is_incidental("".join(words[max(at - 4, 0) : at + 3]))
        for at in positions
    )


def items_of(exchange: Exchange, target: Target | None, ignored: Sequence[JsonPath]) -> list[Json]:
    """Return the items that a reply lists. Raises Unexercised."""
    if not exchange.succeeded:
        raise Unexercised(f"the call with {quote(exchange.params.get('arguments'))} was refused")
    view = view_of(exchange)
    for path in ignored:
        view = rewrite(view, path, lambda _: None)
    result = as_object(as_object(view).get("result"))
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    if target is None:
        items = _first_list(result, texts)
    else:
        facts = {**facts_of_exchange(exchange), "result": lambda: result}
        if data := [text for text in texts if isinstance(text, dict | list)]:
            facts["json"] = lambda: data[0]
        try:
            items = target.find(facts)
        except Missing as missing:
            raise Unexercised(str(missing)) from None
    if not isinstance(items := parsed(items) if isinstance(items, str) else items, list):
        raise Unexercised("the result has no list; say where it is with `items`")
    return items


def _first_list(result: JsonObject, texts: list[Json]) -> Json:
    """The first array in a result's data, or else its lines, or else its blocks."""
    level = [result.get("structuredContent"), *(texts if len(texts) == 1 else ())]
    while level:
        if arrays := [value for value in level if isinstance(value, list)]:
            return arrays[0]
        level = [item for value in level for item in as_object(value).values()]
    if texts and all(isinstance(text, str) for text in texts):
        lines = texts[0].splitlines() if len(texts) == 1 else texts
        return [line for line in lines if line.strip() and not _CAPTION.search(line)]
    return None if result.get("structuredContent") or len(texts) == 1 else result.get("content")


def first_unlisted(some: list[Json], lists: Sequence[list[Json]]) -> tuple[int | None, list[JsonPath]]:
    """Return the index of an item that is in none of the lists, and the paths in an item that were left out.

    The lists are the answers to identical calls, and are equally long.
    """
    steady = [item for item in lists[0] if all(_is_among(item, other) for other in lists[1:])]
    # Items that changed are taken to have kept their order.
    rest = [[item for item in items if not _is_among(item, steady)] for items in lists]
    changing = [(forms[0], Noise([{"item": form} for form in forms])) for forms in zip(*rest, strict=False)]
    left_out = [path for _, noise in changing for path in noise.varying]
    for index, item in enumerate(some):
        if _is_among(item, steady):
            continue
        if any(noise.is_everything for _, noise in changing):
            raise Unexercised("whole items vary by themselves")
        if all(difference({"item": form}, {"item": item}, noise=noise) for form, noise in changing):
            return index, left_out
    return None, left_out


def _is_among(item: Json, items: list[Json]) -> bool:
    # `in` is much the faster, but takes 1 for true.
    return item in items and any(same(item, other) for other in items)
