"""The ways to alter one reply, each with an assertion that would notice. No I/O."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from mcproof.expect.compare import difference
from mcproof.explore.explorer.expectations import assertion, has_outcome
from mcproof.features.recording.masking import MASKED, has_a_copy, with_copy_changed
from mcproof.model.paths import JsonPath, Missing, look_up, parsed, show_path
from mcproof.model.replies import texts_of
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_object, is_number, same

#: The members that the protocol adds to a result.
_ENVELOPE = ("resultType", "ttlMs", "cacheScope", "_meta", "isError")
#: The members that hold content blocks.
_BLOCKS = ("content", "contents", "messages")
#: A list's items are alike, so only the first few are mutated.
_MOST_ITEMS = 3
_DEEPEST = 12
_LONGEST_EXACT = 80
#: Text that will differ in the next run, so that only its form can be asserted.
_VOLATILE_PATTERNS = (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_DROP = object()
_Spell = Callable[[Json], Json]


class Mutation(StrEnum):
    VALUE = "value"
    FIELD = "field"
    ITEM = "item"
    ORDER = "order"
    OUTCOME = "outcome"


class Mutant(NamedTuple):
    change: Mutation
    #: The altered place, written as an assertion's target.
    path: str
    #: The change, in words.
    what: str
    #: Builds the `result` or `error` that replaces the reply.
    reply: Callable[[], JsonObject]
    #: An assertion that the original reply passes and the mutant fails.
    assertion: JsonObject


def mutants_of(reply: JsonObject, method: str, spell: _Spell = lambda value: value) -> Iterator[Mutant]:
    """Yield the outcome's mutant and then the rest breadth first, so that any first few are a fair sample.

    `spell` writes a value as a suite would, with variables in the place of secrets.
    """
    result = as_object(reply.get("result"))
    if "error" in reply:
        emptied: JsonObject = {"result": {"content": []} if method == "tools/call" else {}}
        yield Mutant(Mutation.OUTCOME, "error", "the error became a result", lambda: emptied, has_outcome("refused"))
    elif method == "tools/call" and result.get("isError") is True:
        flipped = {"result": {**result, "isError": False}}
        yield Mutant(Mutation.OUTCOME, "result.isError", "true became false", lambda: flipped, has_outcome("refused"))
    elif method == "tools/call":
        flipped = {"result": {**result, "isError": True}}
        yield Mutant(Mutation.OUTCOME, "result.isError", "false became true", lambda: flipped, has_outcome("success"))
    root = "error" if "error" in reply else "result"
    hidden = (*_ENVELOPE, *(("content",) if has_a_copy(result) else ()))
    outermost = as_object(reply.get(root)).items()
    queue: deque[tuple[JsonPath, Json]] = deque(((root, key), value) for key, value in outermost if key not in hidden)
    mutator = _Mutator(reply, spell)
    while queue:
        path, value = queue.popleft()
        value = parsed(value) if isinstance(value, str) else value
        yield from mutator.at(path, value)
        if isinstance(value, dict | list) and len(path) < _DEEPEST:
            members = value.items() if isinstance(value, dict) else enumerate(value[:_MOST_ITEMS])
            protocol_keys = ("type", "_meta") if _is_a_block(path) else ()
            queue += [((*path, key), item) for key, item in members if key not in protocol_keys]


def _is_a_block(path: JsonPath) -> bool:
    """Whether the path leads to a content block, whose members the protocol defines."""
    return path[0] == "result" and path[1] in _BLOCKS and (len(path) == 3 or path[3:] == ("content",))


class _Mutator:
    def __init__(self, reply: JsonObject, spell: _Spell) -> None:
        self._reply = reply
        self._spell = spell
        texts = texts_of(as_object(reply.get("result")))
        self._text = texts[0] if len(texts) == 1 else None
        structured = as_object(reply.get("result")).get("structuredContent")
        self._is_structured = self._text is not None and same(parsed(self._text), structured)

    def at(self, path: JsonPath, value: Json) -> Iterator[Mutant]:
        target = self._target(path)
        # A result with no content at all is caught by whatever would notice that its one piece had changed.
        if isinstance(value, list) and len(value) > (path[1:] in [(name,) for name in _BLOCKS]):
            length = assertion(target, {"length": len(value)})
            yield Mutant(Mutation.ITEM, target, "the last item was dropped", self._reply_with(path, value[:-1]), length)
            if not same(value, value[::-1]):
                order = self._order_assertion(path, value)
                yield Mutant(
                    Mutation.ORDER, target, "the order was reversed", self._reply_with(path, value[::-1]), order
                )
        elif not isinstance(value, dict | list) and not (isinstance(value, str) and MASKED.fullmatch(value)):
            other, written = _other_than(value), self._spell(value)
            what = f"{clip(compact(written), 60)} became {compact(other)}"
            yield Mutant(
                Mutation.VALUE, target, what, self._reply_with(path, other), assertion(target, _matcher(written))
            )
        # Without one of the protocol's own members a reply is malformed, which is for the passive rules to say.
        if len(path) > 2 and isinstance(path[-1], str) and not _is_a_block(path[:-1]):
            exists = assertion(target, {"exists": True})
            yield Mutant(Mutation.FIELD, target, "it was dropped", self._reply_with(path, _DROP), exists)

    def _target(self, path: JsonPath) -> str:
        """Write the path as a target, with the short forms `text` and `json` if the result has one text."""
        if self._is_structured and path[:2] == ("result", "structuredContent"):
            return show_path(("json", *self._spell(path[2:])))
        at = next((n for n in (3, 4) if path[n : n + 1] == ("text",) and _is_a_block(path[:n])), None)
        if self._text is None or at is None:
            return show_path(self._spell(path))
        return show_path(("text" if parsed(self._text) is self._text else "json", *self._spell(path[at + 1 :])))

    def _order_assertion(self, path: JsonPath, items: list[Json]) -> JsonObject:
        inner = (difference(items, items[::-1]) or ((0,), ""))[0]
        try:
            value = look_up(items, inner)
        except Missing:
            return assertion(self._target((*path, *inner)), {"exists": False})
        return assertion(self._target((*path, *inner)), {"exact": self._spell(value)})

    def _reply_with(self, path: JsonPath, new: Json) -> Callable[[], JsonObject]:
        def build() -> JsonObject:
            reply: JsonObject = _put(self._reply, path, new)
            if path[0] == "result":
                reply["result"] = with_copy_changed(self._reply["result"], reply["result"])
            return reply

        return build


def _put(value: Json, path: JsonPath, new: Json) -> Json:
    """Return a copy with the new value at the path. JSON text stays text."""
    if isinstance(value, str) and (inner := parsed(value)) is not value:
        return json.dumps(_put(inner, path, new), ensure_ascii=False, indent=2 if "\n" in value.strip() else None)
    if not path:
        return new
    if isinstance(value, list):
        return [_put(item, path[1:], new) if index == path[0] else item for index, item in enumerate(value)]
    if new is _DROP and len(path) == 1:
        return {key: item for key, item in value.items() if key != path[0]}
    return {key: _put(item, path[1:], new) if key == path[0] else item for key, item in value.items()}


def _other_than(value: Json) -> Json:
    """Return a different value. Text is replaced whole, so that an assertion on any part of it notices."""
    if isinstance(value, bool):
        return not value
    if is_number(value):
        return value + 1 if value + 1 != value else 0
    return "zq~" if isinstance(value, str) and value and value in "mutated" else "mutated"


def _matcher(value: Json) -> JsonObject:
    if not isinstance(value, str):
        return {"exact": value}
    if form := next((form for form in _VOLATILE_PATTERNS if re.search(form, value)), None):
        return {"regex": form}
    if len(value) <= _LONGEST_EXACT and not MASKED.search(value):
        return {"exact": value}
    longest = max((line for part in MASKED.split(value) for line in part.split("\n")), key=len)
    start = longest[: _LONGEST_EXACT // 2].rpartition(" ")[0].strip() if len(longest) > _LONGEST_EXACT else longest
    return {"contains": start} if start not in "mutated" else {"length": len(value)}
