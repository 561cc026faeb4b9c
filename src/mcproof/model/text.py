"""Small pieces of the messages that people read, and of matching the names that they write."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from mcproof.model.values import Json

# A server's own text is fenced inside a message, so that a report can mask it before shortening it
# (shortening first could leave half a secret), or leave it out altogether.
_OPEN, _CLOSE = "\ue000", "\ue001"
QUOTED = re.compile(f"{_OPEN}(.*?){_CLOSE}", re.DOTALL)
#: The units in which people write a time.
SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_encode = json.JSONEncoder(ensure_ascii=False, default=repr).encode


def compact(value: Json) -> str:
    try:
        return _encode(value)
    except (RecursionError, ValueError):
        return "(too large to show)"


def fence(text: str) -> str:
    """Mark text as having come from a server."""
    return _OPEN + text[:4000].replace(_OPEN, "").replace(_CLOSE, "") + _CLOSE


def quote(value: Json) -> str:
    """Write a value from a server as fenced JSON, for use in a message."""
    return fence(compact(value[:4000] if isinstance(value, str) else value))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(items: Sequence[str], limit: int = 6, last: str = "and") -> str:
    shown = list(items) if len(items) <= limit else [*items[: limit - 1], f"{len(items) - limit + 1} more"]
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def matches_any(text: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest choice, with a leading space, or "" if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""
