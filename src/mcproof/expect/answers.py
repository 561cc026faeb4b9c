"""Reads the JSON in a model's answer."""

import json
import re

from mcproof.model.sizes import MAX_DEPTH_IN_TEXT, is_too_deep
from mcproof.model.values import Json

_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*?)\n[ \t]*```", re.DOTALL | re.IGNORECASE)


def json_in(answer: str, *, alone: bool = False) -> Json:
    """The object or array that the answer is, or that its one code fence holds; else None.

    With `alone`, there may be no words around the fence.
    """
    text = answer.strip()
    fences = list(_FENCED.finditer(text))
    fenced = [fences[0][1]] if len(fences) == 1 and (not alone or fences[0][0] == text) else []
    for candidate in (text, *fenced):
        try:
            value = json.loads(candidate, parse_constant=str)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict | list) and not is_too_deep(value, candidate, MAX_DEPTH_IN_TEXT):
            return value
    return None
