"""Matches ECMAScript patterns, and makes strings that match them."""

import importlib
import re
import string
from collections.abc import Iterable
from functools import lru_cache
from random import Random
from typing import Any

from mcproof.schema.validate import UnusableSchema, Validator

# The standard library's own pattern parser. It has no public name, but has kept its form for decades.
_parser: Any = importlib.import_module("re._parser")

#: A pattern that only longer strings match gets no sample.
_LONGEST = 4096
_ALPHABET = string.ascii_letters + string.digits + "_-. "
_CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}
_PROPERTIES = {"Lu": "A-Z", "Ll": "a-z", "L": "a-zA-Z", "N": "0-9", "Nd": "0-9", "P": r"\.,", "Zs": " "}


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Validator | None:
    try:
        return Validator({"pattern": pattern})
    except UnusableSchema:
        return None


def matches(pattern: str, text: str) -> bool:
    matcher = _matcher(pattern)
    return matcher is None or matcher.is_valid(text)


@lru_cache(maxsize=1024)
def _parse(pattern: str) -> Any:
    def property_class(match: re.Match[str]) -> str:
        members = _PROPERTIES.get(match[1], "a-z")
        before = re.sub(r"\\.", "", pattern[: match.start()])
        return members if before.rfind("[") > before.rfind("]") else f"[{members}]"

    python = re.sub(r"\\p\{([^}]*)\}", property_class, pattern)
    python = re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", python).replace("[^]", r"[\s\S]")
    python = re.sub(r"(\\[wds])-(?!\])", r"\1\\-", python).replace("[[", r"[\[")
    try:
        parsed = _parser.parse(python)
        return parsed if parsed.getwidth()[0] <= _LONGEST else None
    except (re.error, RecursionError, OverflowError):
        return None


def sample(pattern: str, rng: Random, stretch: int = 3) -> str | None:
    """Generate a string that probably matches. Each open repeat gets up to `stretch` extra repetitions."""
    parsed = _parse(pattern)
    return None if parsed is None else _Sampler(rng, stretch).text(parsed)


class _Sampler:
    def __init__(self, rng: Random, stretch: int) -> None:
        self._rng = rng
        self._stretch = stretch
        self._groups: dict[int, str] = {}
        self._steps_left = 20_000

    def text(self, nodes: Iterable[tuple[Any, Any]]) -> str:
        return "".join(self._node(str(operator), argument) for operator, argument in nodes)

    def _node(self, operator: str, argument: Any) -> str:
        self._steps_left -= 1
        if self._steps_left < 0:
            return ""
        match operator:
            case "LITERAL":
                return chr(argument)
            case "NOT_LITERAL":
                return self._rng.choice(string.ascii_lowercase.replace(chr(argument), ""))
            case "ANY":
                return self._rng.choice(string.ascii_letters + string.digits)
            case "IN":
                return self._rng.choice(_members(tuple(argument)) or "é")
            case "BRANCH":
                return self.text(self._rng.choice(argument[1]))
            case "SUBPATTERN":
                self._groups[argument[0]] = self.text(argument[3])
                return self._groups[argument[0]]
            case "GROUPREF":
                # Groups that repeat one another would grow by multiples.
                self._steps_left -= len(group := self._groups.get(argument, ""))
                return group
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = argument
                turns = min(most, least + self._rng.randint(self._stretch // 2, self._stretch))
                return "".join(self.text(body) for _ in range(min(turns, max(self._steps_left, 0))))
        # Anchors and look-arounds consume nothing. The caller tests the result, and tries again.
        return ""


@lru_cache(maxsize=1024)
def _members(items: tuple[tuple[Any, Any], ...]) -> str:
    members = ""
    excluded: list[range] = []
    for operator, argument in items:
        if str(operator) == "LITERAL":
            members += chr(argument)
        elif str(operator) == "RANGE":
            excluded.append(range(argument[0], argument[1] + 1))
            members += "".join(chr(code) for code in excluded[-1][:95] if not 0xD800 <= code <= 0xDFFF)
        elif str(operator) == "CATEGORY":
            inside = _CATEGORIES.get(str(argument).rpartition("_")[2], "")
            members += "".join(c for c in _ALPHABET if c not in inside) if "NOT" in str(argument) else inside
    if items and str(items[0][0]) == "NEGATE":
        members = "".join(c for c in _ALPHABET if c not in members and all(ord(c) not in r for r in excluded))
    return members
