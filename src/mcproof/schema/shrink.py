"""Lists the values that are one step smaller than a JSON value, for `explore.minimiser` to try."""

import math
from collections.abc import Iterator
from itertools import islice

from mcproof.model.values import Json, is_number
from mcproof.schema.edge_cases import ORDINARY


def smaller(value: Json, scalars: bool = True) -> Iterator[Json]:
    """Yield smaller values, the largest reductions first. With `scalars` off, a scalar can only become trivial."""
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
        for key, item in value.items():
            yield from ({**value, key: inner} for inner in smaller(item, scalars))
    elif isinstance(value, list):
        yield from _cuts(value)
        for index, item in enumerate(value[:20]):
            yield from ([*value[:index], inner, *value[index + 1 :]] for inner in smaller(item, scalars))
    elif not scalars:
        yield from (plain for plain in islice(smaller(value), 3) if plain in ("", "a", 0, 1, -1))
    elif isinstance(value, str):
        yield from _plainer_text(value)
    elif is_number(value):
        # A server that refuses 2^53 of something at once may take the machine's memory to make a billion.
        yield from (number for number in _plainer_number(value) if not ORDINARY < abs(number) < 2**53 - 1)
    elif value is True:
        yield False


def _cuts(items: Json) -> Iterator[Json]:
    """Yield the list or text with one slice removed: long slices first, and the last slice before the others."""
    size = len(items)
    while size:
        starts = range(0, len(items) - size + 1, size) if len(items) <= 16 * size else [0]
        for start in dict.fromkeys((len(items) - size, *starts)):
            yield items[:start] + items[start + size :]
        size //= 2


def _plainer_text(text: str) -> Iterator[str]:
    yield from (plain for plain in ("", "a") if len(plain) < len(text))
    yield from _cuts(text)
    if text.strip("a"):
        yield "a" * len(text)


def _plainer_number(number: float) -> Iterator[float]:
    size, sign = abs(number), -1 if number < 0 else 1
    yield from (plain for plain in (0, 1, -1) if abs(plain) < size or (plain == 1 and number == -1))
    if isinstance(number, float) and size < 2**53:
        yield int(number)
        yield from (plain for plain in (0.5, round(number, 1), round(number, 3)) if len(str(plain)) < len(str(number)))
    elif size > 2**53:
        # Closing in on the exact threshold would take a thousand calls, and tell nobody anything.
        exponent = int(math.log10(size))
        for power in dict.fromkeys((3, 6, 16, exponent // 2, exponent * 3 // 4)):
            yield sign * (10**power if power < 19 else 10.0**power)
    else:
        yield from (sign * 10**power for power in range(1, 16) if 10**power < size)
        step = int(size) // 2
        while step:
            yield number - sign * step
            step //= 2
