"""The assertions that a finding's steps carry, so that the saved scenario fails until the fault is mended."""

import re

from mcproof.model.values import Json, JsonObject


def assertion(target: str, matcher: Json) -> JsonObject:
    return {"target": target, "matcher": matcher}


def expecting(target: str, matcher: Json) -> JsonObject:
    """The keys of a step with this one assertion."""
    return {"expect": [assertion(target, matcher)]}


def has_outcome(*outcomes: str) -> JsonObject:
    return assertion("outcome", {"one_of": list(outcomes)} if outcomes[1:] else {"exact": outcomes[0]})


def shows(*marks: str) -> JsonObject:
    """The reply has any of the marks."""
    if marks[1:]:
        return assertion("text", {"regex": f"(?i){'|'.join(sorted(marks))}"})
    return assertion("result", {"icontains": marks[0]})


def does_not_show(mark: str) -> JsonObject:
    return assertion("result", {"not": {"icontains": mark}})


def in_order(*patterns: str, times: int = 1, outside: str = "") -> str:
    """Return a regex for text that has the patterns in this order, so many times over. It needs the flag `s`.

    A match inside a copy of the text `outside` does not count. With a plain `.*` between the patterns, text that falls
    just short would take exponential time.
    """
    skipped = f"(?>{re.escape(outside)}|.)" if outside else "."
    parts = "".join(f"(?>{skipped}*?{pattern})" for pattern in patterns)
    return rf"\A{parts}" if times == 1 else rf"\A(?:{parts}){{{times}}}"


SUCCEEDS: JsonObject = {"expect": [has_outcome("success")]}
