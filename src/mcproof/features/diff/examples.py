"""Builds values that show a difference between two schemas. Each function returns none if none can be built."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from random import Random

from mcproof.model.values import Json
from mcproof.schema.build import Builder, Unbuildable, numbers_near, plain_value
from mcproof.schema.nodes import Node, Variant

#: A name for a property that a schema does not list.
UNLISTED = "unlisted"
_LONGEST = 100_000
_EDGE_STRINGS = ("", "a", "A", "0", " ", "a b", "-", "_", "é", "a" * 300)


class Examples(Builder):
    """Builds values that a person can read, and would send."""

    def strings(self, variant: Variant) -> Iterator[str]:
        if formatted := plain_value(variant.format, self.rng):
            yield formatted
        if not self.varied:
            yield "text"
        yield from super().strings(variant)


@lru_cache(maxsize=1024)
def plainest(variant: Variant) -> tuple[Json, ...]:
    try:
        return (Examples(Random(0)).fresh(variant, "", 0),)
    except Unbuildable:
        return ()


def varied_values(variant: Variant) -> list[Json]:
    """Return many values of one variant, the plainest first."""
    values, builder = list(plainest(variant)), Examples(Random(0))
    builder.varied = True
    with suppress(Unbuildable):
        for _ in range(40):
            values.append(builder.fresh(variant, "", 0))
    if variant.type in ("integer", "number"):
        values += [*numbers_near(0.5, variant), *numbers_near(10**6, variant)]
    return [value for value in (*values, *_EDGE_STRINGS) if variant.admits(value)]


def at_random(node: Node, most: int) -> Iterator[Json]:
    """Yield the plainest value and then random ones. A failure can be slow, so only a few are tolerated."""
    builder, failures = Examples(Random(0)), 0
    for _ in range(most):
        try:
            yield builder.build(node)
        except Unbuildable:
            if (failures := failures + 1) > 5:
                return
        builder.varied = True


def is_too_large(variant: Variant, size: float) -> bool:
    return size > (_LONGEST if variant.type == "string" else _LONGEST // 50)


def sized(variant: Variant, wanted: float) -> tuple[Json, ...]:
    """Return a value with this many characters, items or properties, if one can be built."""
    if is_too_large(variant, wanted):
        return ()
    size = int(wanted)
    if variant.type == "string":
        stretched = ((text + text[-1:] * size)[:size] for text in ("a", *varied_values(variant)))
        return tuple(islice(filter(variant.admits, stretched), 1))
    if variant.type == "object":
        extra = dict.fromkeys((f"{UNLISTED}{number}" for number in range(size - len(variant.required))), "text")
        return tuple({**value, **extra} for value in plainest(variant))
    items: list[Json] = []
    builder = Examples(Random(0))
    builder.varied = variant.unique
    with suppress(Unbuildable):
        for _ in range(size * 3):
            item = builder.build(variant.item(len(items)), depth=1)
            if len(items) < size and not (variant.unique and item in items):
                items.append(item)
    return (items,) if len(items) >= min(size, variant.least) else ()


def with_member(variant: Variant, name: str, value: Json) -> tuple[Json, ...]:
    return tuple({**others, name: value} for others in plainest(variant))


def with_item(variant: Variant, index: int, value: Json) -> tuple[Json, ...]:
    size = max(index + 1, variant.least, variant.tuple_length)
    return tuple([*items[:index], value, *items[index + 1 :]] for items in sized(variant, min(size, variant.most)))
