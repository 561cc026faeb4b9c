"""How large JSON is once parsed: `[{},{},...]` grows to twenty times its length."""

import re
from itertools import islice
from typing import Any

from mcproof.model.values import Json

#: The most values in one JSON text that is parsed.
MOST_VALUES = 5_000_000
#: The most levels in a message. Newer Pythons parse far more than a function that calls itself can go through.
MAX_DEPTH = 300
#: The same for a message with our own wrapping around it.
MAX_STORED_DEPTH = MAX_DEPTH + 20
#: And for JSON in a string, whose levels come on top of those around it.
MAX_DEPTH_IN_TEXT = 100
_BYTES_A_VALUE = 60
_HOLDERS = (dict, list)
# Up to the next comma or opening bracket outside a string. It matches anywhere, so that nothing is scanned twice.
_A_VALUE = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^",\[{]++)*+(?:[,\[{]|\Z)', re.DOTALL)


def has_too_many_values(json: str | bytes) -> bool:
    if len(json) <= MOST_VALUES:
        return False
    text = json if isinstance(json, str) else json.decode("latin-1")
    if sum(map(text.count, ",[{")) <= MOST_VALUES:
        return False
    return next(islice(_A_VALUE.finditer(text), MOST_VALUES + 1, None), None) is not None


def weight_of(raw: bytes) -> int:
    """About how many bytes its value takes. It errs on the high side, but for text too short to matter."""
    values = sum(map(raw.count, b",[{")) if len(raw) >= 4096 else 0
    return len(raw) + _BYTES_A_VALUE * min(values, MOST_VALUES)


def is_too_deep(value: Json, written: str | bytes, levels: int) -> bool:
    """Most texts have too few brackets for it, which is quick to see."""
    brackets: Any = b"[{" if isinstance(written, bytes) else "[{"
    return len(written) > 2 * levels and sum(map(written.count, brackets)) > levels and nests_deeper(value, levels)


def nests_deeper(value: Json, levels: int) -> bool:
    level = [value] if isinstance(value, _HOLDERS) else []
    for _ in range(levels):
        if not level:
            break
        insides = (holder.values() if isinstance(holder, dict) else holder for holder in level)
        level = [item for inside in insides for item in inside if isinstance(item, _HOLDERS)]
    return bool(level)
