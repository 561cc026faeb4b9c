"""Makes up replies for an API with no description: first the common shapes, then what the server says it missed."""

import re
from functools import cache
from itertools import islice

from mcproof.heuristics.reply_shapes import ExpectedValue, expectations_in
from mcproof.heuristics.upstream import is_a_sign_in
from mcproof.heuristics.words import is_plural, singular, split
from mcproof.model.paths import JsonPath
from mcproof.model.upstream import MARK, UpstreamRequest
from mcproof.model.values import Json, JsonObject

#: Enough for a limit or a filter to make a difference.
ITEMS = 3
_MOST_GUESSES, _MOST_NOUNS, _MOST_EXPECTATIONS = 5000, 20, 200
#: The values in a guess. Each list that a complaint adds has records, to which the next one adds.
_LARGEST_GUESS = 1_000_000
_LISTS = ("items", "results", "values", "records")
_OBJECTS = ("user", "owner", "author", "fields", "attributes", "properties", "metadata", "meta", "result")
_TIME = "2024-01-15T12:30:00Z"
_TOKEN: JsonObject = {"access_token": MARK, "token": MARK, "token_type": "Bearer", "expires_in": 3600}
_VALUES: dict[str, Json] = {"number": 1, "boolean": False, "null": None}


def text_for(name: str, number: int = 1) -> str:
    """Make up text that suits a field's name."""
    last = (split(name) or ("",))[-1]
    if last in ("at", "date", "time", "created", "updated", "timestamp"):
        return _TIME
    if last in ("url", "uri", "href", "link", "self"):
        return f"https://{MARK}.invalid/{number}"
    return f"{MARK}{number}@{MARK}.invalid" if last == "email" else f"{MARK}-{name}-{number}"


def _item(number: int) -> JsonObject:
    names = ("key", "name", "title", "text", "content", "description", "url", "created_at", "updated_at")
    return {"id": number, **{name: text_for(name, number) for name in names}}


@cache
def _record(number: int) -> JsonObject:
    """Every guess shares these, so none is changed in place."""
    return _item(number) | {name: _item(number) for name in _OBJECTS}


@cache
def _records() -> list[Json]:
    return [_record(number + 1) for number in range(ITEMS)]


def _common_shapes(request: UpstreamRequest, tool: str) -> list[Json]:
    """An object with the members that most APIs use and those named after the endpoint, a bare list, and others."""
    nouns = [word for name in (*request.segments[-2:], tool) for word in split(name[:200]) if word.isalpha()]
    nouns = nouns[-_MOST_NOUNS:]
    envelope: JsonObject = {noun: _records() if is_plural(noun) else _record(1) for noun in nouns if noun != "error"}
    envelope |= {singular(noun): _record(1) for noun in nouns if is_plural(noun) and noun != "errors"}
    envelope |= _record(1) | {name: _records() for name in _LISTS}
    envelope |= {"ok": True, "success": True, "status": "completed", "total": ITEMS, "count": ITEMS}
    envelope |= _TOKEN if is_a_sign_in(request.path) else {}
    is_a_listing = request.method == "GET" and is_plural(request.path.rstrip("/").rpartition("/")[2])
    likely, unlikely = (_records(), _record(1)) if is_a_listing else (_record(1), _records())
    statuses = [envelope | {"data": likely, "status": status} for status in ("success", "OK", "ok")]
    # OAuth says what a token endpoint returns.
    is_oauth = request.method == "POST" and "oauth" in request.path and request.path.endswith(("token", "token/"))
    known: list[Json] = [dict(_TOKEN)] if is_oauth else []
    return [*known, envelope | {"data": likely}, _records(), envelope | {"data": unlikely}, *statuses, {}]


def endpoint_of(request: UpstreamRequest) -> str:
    """Name the endpoint, leaving out the segments that look like values."""
    names = (each if re.fullmatch(r"[A-Za-z_.]*|v\d", each) else "*" for each in request.segments[:50])
    return " ".join([request.method, *names])[:300]


class Shapes:
    """The current guess for each tool and endpoint."""

    def __init__(self) -> None:
        #: The guess is first, and the shapes that are left to try follow it.
        self._guesses: dict[tuple[str, str], list[Json]] = {}

    def _guesses_for(self, request: UpstreamRequest, tool: str) -> list[Json]:
        key = tool, endpoint_of(request)
        if key not in self._guesses and len(self._guesses) < _MOST_GUESSES:
            self._guesses[key] = _common_shapes(request, tool)
        return self._guesses.get(key, [{}])

    def reply_to(self, request: UpstreamRequest, tool: str) -> Json:
        return self._guesses_for(request, tool)[0]

    def revise(self, request: UpstreamRequest, tool: str, complaint: str) -> bool:
        """Change the guess for a request whose reply the tool could not use. Returns False if none is left."""
        guesses = self._guesses_for(request, tool)
        guess = guesses[0]
        for expected in islice(expectations_in(complaint), _MOST_EXPECTATIONS):
            if _size(revised := _revised(guess, expected), {}) > _LARGEST_GUESS:
                break
            guess = revised
        if guess != guesses[0]:
            guesses[0] = guess
        elif len(guesses) > 1:
            del guesses[0]
        else:
            self._guesses.pop((tool, endpoint_of(request)), None)
            return False
        return True


def _size(value: Json, known: dict[int, int]) -> int:
    """Count the values as they would be written out. A part that is shared is walked only once."""
    if not isinstance(value, dict | list):
        return 1
    if id(value) not in known:
        known[id(value)] = 1 + sum(
            _size(each, known) for each in (value.values() if isinstance(value, dict) else value)
        )
    return known[id(value)]


def _value_for(expected: ExpectedValue) -> Json:
    name = next((step for step in reversed(expected.path) if isinstance(step, str)), "")
    if expected.choices:
        return expected.choices[0]
    kind = expected.type or ("array" if is_plural(name) else "string")
    if kind in ("array", "object"):
        return _records() if kind == "array" else _record(1)
    return _VALUES[kind] if kind in _VALUES else text_for(name)


def _revised(guess: Json, expected: ExpectedValue) -> Json:
    if not expected.is_anywhere:
        return _with_value(guess, expected.path, _value_for(expected))
    return _with_member(guess, expected, 0)


def _with_member(holder: Json, expected: ExpectedValue, depth: int) -> Json:
    """Put the member in each object of the first few levels."""
    if depth > 3 or not isinstance(holder, dict | list):
        return holder
    if isinstance(holder, list):
        return [_with_member(item, expected, depth + 1) for item in holder]
    name, members = str(expected.path[-1]), {key: _with_member(v, expected, depth + 1) for key, v in holder.items()}
    if expected.type or name not in holder:
        members[name] = [] if expected.type == "array" and depth else _value_for(expected)
    return members


def _with_value(holder: Json, path: JsonPath, value: Json) -> Json:
    """Put the value at the path, in each item of a list on the way."""
    if not path:
        return value
    if isinstance(path[0], int):
        return [_with_value(item, path[1:], value) for item in (holder if isinstance(holder, list) else _records())]
    # Go leaves the indices out of its paths.
    if holder and isinstance(holder, list):
        return [_with_value(item, path, value) for item in holder]
    holder = holder if isinstance(holder, dict) else _record(1)
    return holder | {path[0]: _with_value(holder.get(path[0]), path[1:], value)}
