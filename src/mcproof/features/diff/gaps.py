"""Finds the ways in which one schema allows values that another refuses, each with an example.

The search uses the approximate reduction in `schema.nodes`, so a gap is only a suspicion. Each gap carries values that
should show it, for the validator to judge. A function that builds values returns none if none can be built.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import islice
from random import Random

from mcproof.features.fields import is_anything
from mcproof.model.paths import EVERY, JsonPath, Step
from mcproof.model.text import clip, compact, series
from mcproof.model.values import Json, same
from mcproof.schema.build import Builder, Unbuildable, numbers_near, plain_value
from mcproof.schema.nodes import Node, Variant

#: A name for a property that a schema does not list.
UNLISTED = "unlisted"
_LONGEST = 100_000
_EDGE_STRINGS = ("", "a", "A", "0", " ", "a b", "-", "_", "é", "a" * 300)

_MOST_GAPS = 200
_DEEPEST = 40
_NOUNS = {"null": "null", "number": "a number", "string": "a string", "boolean": "a boolean"}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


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


class GapKind(Enum):
    VALUES = auto()
    #: No value that one schema lists is in the other, as with the tags of two members of a union.
    TAG = auto()
    REQUIRED = auto()
    #: A limit on size that only a value too large to show would break.
    SIZE_LIMIT = auto()
    #: The other schema does not name this property.
    UNNAMED = auto()
    #: A pattern or format differs, and may or may not mean the same.
    UNSURE = auto()


@dataclass(frozen=True)
class SchemaGap:
    kind: GapKind
    #: How the place changed from the old release to the new.
    text: str
    #: Whole values, from the root of the comparison.
    samples: tuple[Json, ...] = ()
    path: JsonPath = ()


class Gaps:
    """`between(a, b)` lists what `a` allows and `b` does not. `a_is_old` only chooses the words."""

    def __init__(self, *, a_is_old: bool) -> None:
        self._a_is_old = a_is_old
        self._known: dict[tuple[Node, Node], list[SchemaGap]] = {}
        self._open: set[tuple[object, ...]] = set()

    def _words(self, if_a_is_old: str, if_a_is_new: str) -> str:
        return if_a_is_old if self._a_is_old else if_a_is_new

    def _can_be(self, what: str) -> str:
        return f"can {self._words('no longer', 'now')} be {what}"

    def _became(self, keyword: str, in_a: Json, in_b: Json) -> str:
        old, new = (in_a, in_b) if self._a_is_old else (in_b, in_a)
        if old is None:
            return f"now has {keyword} {new}"
        return f"no longer has {keyword} {old}" if new is None else f"{keyword} was {old}, and is {new}"

    def between(self, a: Node, b: Node) -> list[SchemaGap]:
        if (a, b) not in self._known:
            # A recursive schema returns here, while an outer call is already finding its gaps.
            self._known[a, b] = []
            if not is_anything(b.variants) and len(self._open) < _DEEPEST:
                self._known[a, b] = self._of_nodes(a, b)[:_MOST_GAPS]
        return self._known[a, b]

    def _of_nodes(self, a: Node, b: Node) -> list[SchemaGap]:
        gaps: list[SchemaGap] = []
        lost_types: list[Variant] = []
        lost_values: list[Json] = []
        for variant in a.variants:
            candidates = [other for other in b.variants if _family(other) == _family(variant)]
            if variant.choices is not None:
                lost_values += [value for value in variant.choices if not _accepts(b, value)]
            elif not candidates:
                lost_types.append(variant)
            else:
                gaps += self._of_nearest(variant, candidates)
        if lost_values:
            listed = [value for variant in a.variants for value in variant.choices or ()]
            kind = GapKind.TAG if len(lost_values) == len(listed) == 1 else GapKind.VALUES
            gaps.append(SchemaGap(kind, self._can_be(_listing(lost_values)), tuple(lost_values[:3])))
        if lost_types:
            nouns = dict.fromkeys(_NOUNS.get(variant.type, f"an {variant.type}") for variant in lost_types)
            samples = tuple(value for variant in lost_types for value in plainest(variant))
            gaps.append(SchemaGap(GapKind.VALUES, self._can_be(series(list(nouns), last="or")), samples))
        return gaps

    def _of_nearest(self, a: Variant, candidates: list[Variant]) -> list[SchemaGap]:
        """Compare a member of a union with the candidate that it most likely became."""
        if all(b.choices is not None for b in candidates):
            listed = [value for b in candidates for value in b.choices or ()]
            samples = tuple(v for v in varied_values(a) if not any(same(v, other) for other in listed))
            text = f"{self._words('must now be', 'need no longer be')} {_listing(listed)}"
            return [SchemaGap(GapKind.VALUES, text, samples[:3])] if samples else []

        def distance(gaps: list[SchemaGap]) -> tuple[bool, int]:
            return any(gap.kind is GapKind.TAG and len(gap.path) == 1 for gap in gaps), len(gaps)

        gaps = min((self._of_variants(a, b) for b in candidates if b.choices is None), key=distance)
        # A member with another tag is a different type, so its other differences do not matter.
        return [gap for gap in gaps if gap.kind is GapKind.TAG and len(gap.path) == 1] or gaps

    def _of_variants(self, a: Variant, b: Variant) -> list[SchemaGap]:
        if a.type not in ("object", "array"):
            return list(self._of_strings(a, b) if a.type == "string" else self._of_numbers(a, b))
        inner = [[*v.properties.values()] if a.type == "object" else [v.item(0)] for v in (a, b)]
        key = (*inner[0], a.type, *inner[1])
        if key in self._open and any(inner):
            return []
        self._open.add(key)
        gaps = [*self._of_sizes(a, b), *(self._of_objects(a, b) if a.type == "object" else self._of_arrays(a, b))]
        self._open.discard(key)
        return gaps

    def _of_numbers(self, a: Variant, b: Variant) -> Iterator[SchemaGap]:
        def outside(text: str, test: Callable[[float], bool], *targets: float) -> Iterator[SchemaGap]:
            near = (n for target in targets if math.isfinite(target) for n in numbers_near(target, a))
            if samples := tuple(islice((n for n in near if a.admits(n) and not b.admits(n) and test(n)), 3)):
                yield SchemaGap(GapKind.VALUES, text, samples)

        if _family(a) != "number":
            return
        if a.type == "number" and b.type == "integer":
            middle = max(a.low, b.low, min(0, a.high - 1, b.high - 1)) + 0.5
            yield from outside(self._can_be("a fraction"), lambda n: n % 1 != 0, middle, a.low / 2 + a.high / 2)
        if (b.low, b.low_open) > (a.low, a.low_open):
            text = self._became("minimum", _bound(a.low, a.low_open), _bound(b.low, b.low_open))
            yield from outside(text, lambda n: n <= b.low, b.low - 1, a.low / 2 + b.low / 2)
        if (b.high, not b.high_open) < (a.high, not a.high_open):
            text = self._became("maximum", _bound(a.high, a.high_open), _bound(b.high, b.high_open))
            yield from outside(text, lambda n: n >= b.high, b.high + 1, a.high / 2 + b.high / 2)
        if (step := b.step) and step != a.step:
            targets = (1, step / 2, a.low + step / 2, a.high - step / 2)
            yield from outside(self._became("multipleOf", a.step, step), lambda n: n % step != 0, *targets)

    def _of_strings(self, a: Variant, b: Variant) -> Iterator[SchemaGap]:
        yield from self._of_sizes(a, b)
        if set(b.patterns) - set(a.patterns):
            texts = [text for text in varied_values(a) if b.least <= len(text) <= b.most and not b.admits(text)]
            text = self._became("pattern", *(series([compact(p) for p in v.patterns]) or None for v in (a, b)))
            yield SchemaGap(GapKind.VALUES if texts else GapKind.UNSURE, text, tuple(texts[:3]))
        if b.format and b.format != a.format:
            yield SchemaGap(GapKind.UNSURE, self._became("format", a.format or None, b.format))

    def _of_sizes(self, a: Variant, b: Variant) -> Iterator[SchemaGap]:
        if b.least > max(a.least, len(a.required)):
            text = self._became(f"min{_SIZES[a.type]}", a.least or None, b.least)
            samples = (*sized(a, a.least), *sized(a, min(b.least - 1, a.most)))
            # A pattern may have ruled out the empty string already.
            if samples or b.least > 1 or a.type != "string":
                yield SchemaGap(GapKind.VALUES, text, samples)
        if b.most < a.most:
            text = self._became(f"max{_SIZES[a.type]}", _bound(a.most), _bound(b.most))
            is_size_limit = is_too_large(a, b.most + 1) and not a.patterns and not a.unique
            yield SchemaGap(
                GapKind.SIZE_LIMIT if is_size_limit else GapKind.VALUES, text, sized(a, max(b.most + 1, a.least))
            )

    def _of_arrays(self, a: Variant, b: Variant) -> Iterator[SchemaGap]:
        if b.unique and not a.unique and a.most > 1:
            twice = tuple([*items[:-1], items[0]] for items in sized(a, max(a.least, 2)) if items)
            yield SchemaGap(GapKind.VALUES, f"can {self._words('no longer', 'now')} have the same item twice", twice)
        fixed = max(a.tuple_length, b.tuple_length)
        for index in range(int(min(fixed + 1, a.most))):
            gaps = self.between(a.item(index), b.item(index))
            yield from _inside(gaps, index if index < fixed else EVERY, partial(with_item, a, index))

    def _of_objects(self, a: Variant, b: Variant) -> Iterator[SchemaGap]:
        for name in b.required:
            if name not in a.required:
                text = self._words("is now required", "is no longer required")
                if name not in a.properties:
                    text = self._words("was added, and is required", "was removed")
                yield SchemaGap(GapKind.REQUIRED, text, plainest(a), (name,))
        for name, node in a.properties.items():
            if name in b.properties or b.is_map:
                yield from _inside(self.between(node, b.property(name)), name, partial(with_member, a, name))
            elif node.variants:
                values = (value for variant in node.variants[:2] for value in plainest(variant))
                samples = tuple(whole for value in values for whole in with_member(a, name, value))
                yield SchemaGap(GapKind.UNNAMED, self._words("was removed", "was added"), samples, (name,))
        # A property that only `b` names is not compared. Nobody sent it, so it breaks nobody to give it a type.
        in_a, in_b = a.property(UNLISTED), b.property(UNLISTED)
        if in_a.variants and not in_b.variants:
            text = f"can {self._words('no longer', 'now')} have properties that are not listed"
            samples = tuple(w for v in plainest(in_a.variants[0]) for w in with_member(a, UNLISTED, v))
            yield SchemaGap(GapKind.VALUES, text, samples)
        elif UNLISTED not in a.properties:
            yield from _inside(self.between(in_a, in_b), EVERY, partial(with_member, a, UNLISTED))


def _family(variant: Variant) -> str:
    return "number" if variant.type == "integer" else variant.type


def _accepts(node: Node, value: Json) -> bool:
    return any(v.admits(value) and (v.choices is None or any(same(value, c) for c in v.choices)) for v in node.variants)


def _listing(values: list[Json]) -> str:
    return series([clip(compact(value), 60) for value in values], 8, "or")


def _bound(limit: float, is_open: bool = False) -> str | None:
    return f"{limit}{' (exclusive)' if is_open else ''}" if math.isfinite(limit) else None


def _inside(gaps: list[SchemaGap], step: Step, wrap: Callable[[Json], tuple[Json, ...]]) -> Iterator[SchemaGap]:
    for gap in gaps:
        yield replace(gap, path=(step, *gap.path), samples=tuple(w for value in gap.samples for w in wrap(value)))
