"""Builds values that fit a schema. A subclass changes the choices that are made."""

import base64
import math
import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random

from mcproof.model.values import Json, JsonObject, is_finite, same
from mcproof.schema.nodes import Node, Variant
from mcproof.schema.patterns import sample

#: Values for the string formats. None of them names anything outside the server.
_PLAIN = {
    "date": "2024-01-15",
    "date-time": "2024-01-15T12:30:00Z",
    "time": "12:30:00Z",
    "duration": "PT1S",
    "byte": "bWNwcm9vZg==",
    "base64": "bWNwcm9vZg==",
    "json-pointer": "/mcproof",
    "relative-json-pointer": "0/mcproof",
    # These ranges are reserved for documentation, as `.invalid` is among names.
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}

#: Below this depth only what is required is built, which is what ends a recursive schema.
SHALLOW = 4
_DEEPEST = 24
_LONGEST = 100_000
_CHARACTERS_A_STEP = 100
#: The steps away from a wished-for number that are tried, in order.
_OFFSETS = (0, 1, -1, *range(2, 12), *range(-2, -12, -1))
#: Matches the text that `Builder.token` makes.
TOKEN = re.compile(r"mcproof-[0-9a-f]{10}")
#: The digits of a token. In the name of a table they follow an underscore.
TOKEN_DIGITS = re.compile(r"(?<=mcproof[-_])[0-9a-f]{10}")


def random_value(format: str, rng: Random) -> str | None:
    """Return a well-formed value that is seldom the same twice. A duration stays short, as a server may wait for it."""
    if format in ("date", "date-time", "time"):
        moment = datetime.fromtimestamp(rng.randrange(2**31), UTC)
        return moment.strftime({"date": "%Y-%m-%d", "time": "%H:%M:%SZ"}.get(format, "%Y-%m-%dT%H:%M:%SZ"))
    if format in ("byte", "base64"):
        return base64.b64encode(rng.randbytes(rng.randint(1, 24))).decode()
    return plain_value(format, rng)


def plain_value(format: str, rng: Random) -> str | None:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4)) if format == "uuid" else _PLAIN.get(format)


class Unbuildable(Exception):
    """No value could be built. The message names the property."""


class Builder:
    """Makes the plainest value at first, and varies its choices once `varied` is set."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.varied = False
        self._steps_left = 0

    def build(self, node: Node, name: str = "", depth: int = 0) -> Json:
        """Build a value that is probably valid. `name` is the property that it is for."""
        self._steps_left = 20_000
        return self._value(node, name, depth)

    def fresh(self, variant: Variant, name: str, depth: int) -> Json:
        """Build a value for one alternative of a node, with a new budget of steps."""
        self._steps_left = 20_000
        return self.of_variant(variant, name, depth)

    def _value(self, node: Node, name: str, depth: int) -> Json:
        self._steps_left -= 1
        failure = None
        if depth < _DEEPEST and self._steps_left > 0:
            for variant in self.order(node.variants, depth) if len(node.variants) > 1 else node.variants:
                try:
                    return self.of_variant(variant, name, depth)
                except Unbuildable as error:
                    # The traceback would keep all that was built so far, in a reference cycle.
                    failure = failure or error.with_traceback(None)
        raise failure or Unbuildable(f"no value fits `{name}`" if name else "no value fits the schema")

    def of_variant(self, variant: Variant, name: str, depth: int) -> Json:
        if variant.choices is None and variant.type == "object":
            return self._object(variant, name, depth)
        if variant.choices is None and variant.type == "array":
            return self._array(variant, name, depth)
        for candidate in self.candidates(variant, name):
            if variant.admits(candidate):
                # Many long texts would otherwise fill the memory.
                self._steps_left -= variant.least // _CHARACTERS_A_STEP if isinstance(candidate, str) else 0
                return candidate
        raise Unbuildable(f"no value fits `{name}`")

    def _object(self, variant: Variant, name: str, depth: int) -> JsonObject:
        value = {key: self._value(variant.properties[key], key, depth + 1) for key in variant.required}
        for key, node in variant.properties.items():
            if key in value or len(value) >= variant.most or not node.variants:
                continue
            if self.needs(key, node):
                value[key] = self._value(node, key, depth + 1)
            elif len(value) < variant.least or (depth < SHALLOW and self.includes(key, node)):
                try:
                    value[key] = self._value(node, key, depth + 1)
                except Unbuildable:
                    continue
        for key in [other for given in value for other in variant.needed_with(given)] if variant.dependencies else ():
            if key not in value:
                value[key] = self._value(variant.property(key), key, depth + 1)
        wanted = max(variant.least, len(value) + (self.size(variant, depth) if variant.is_map else 0))
        for _ in range(int(min(wanted, variant.most, 1000)) - len(value)):
            # Keys that the schema lists are an enum like any other, and not the names of things.
            listed = all(form.choices for form in variant.key_node.variants)
            key = self._value(variant.key_node, "" if listed else "key", depth + 1)
            value[key] = self._value(variant.property(key), name, depth + 1)
        return value

    def _array(self, variant: Variant, name: str, depth: int) -> list[Json]:
        least = max(variant.least, variant.contains_least and variant.tuple_length + variant.contains_least)
        if least > self._steps_left:
            raise Unbuildable(f"no value fits `{name}`")
        wanted = min(max(least, variant.tuple_length, self.size(variant, depth)), variant.most)
        items: list[Json] = []
        varied, repeats = self.varied, 0
        try:
            while len(items) < wanted and repeats < 50:
                item = self._value(variant.item(len(items)), name, depth + 1)
                if variant.unique and any(same(item, other) for other in items):
                    self.varied, repeats = True, repeats + 1
                else:
                    items.append(item)
        except Unbuildable:
            if len(items) < least or (not self.may_be_empty(variant) and not items):
                raise
        finally:
            self.varied = varied
        return items

    def order(self, variants: list[Variant], depth: int) -> list[Variant]:
        """Sort the alternatives into the order in which to try them."""
        if depth >= SHALLOW:
            return sorted(variants, key=lambda variant: variant.type in ("object", "array"))
        return self.rng.sample(variants, len(variants)) if self.varied else variants

    def needs(self, name: str, node: Node) -> bool:
        """Whether an optional property must not be left out."""
        return False

    def includes(self, name: str, node: Node) -> bool:
        """Whether to give an optional property."""
        return self.varied and self.rng.random() < 0.5

    def may_be_empty(self, variant: Variant) -> bool:
        return True

    def size(self, variant: Variant, depth: int) -> int:
        """Choose how many items an array or a map gets."""
        return 0 if depth >= SHALLOW else self.rng.randint(0, 3) if self.varied else 1

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        """Yield the scalars to try, best first."""
        if variant.choices is not None:
            yield self.rng.choice(variant.choices) if self.varied else variant.choices[0]
        elif variant.type == "boolean":
            yield self.varied and self.rng.random() < 0.5
        elif variant.type == "null":
            yield None
        elif variant.type == "string":
            yield from self.strings(variant)
        else:
            yield from numbers_near(self.rng.randint(-5, 100) if self.varied else 1, variant)

    def token(self) -> str:
        """Make text that is recognisably ours, and that names nothing on any server."""
        return f"mcproof-{self.rng.getrandbits(40):010x}"

    def strings(self, variant: Variant) -> Iterator[str]:
        if variant.least > _LONGEST:
            return
        token = self.token()
        yield (token if variant.most >= len(token) else token[::-1][: int(variant.most)]).ljust(variant.least, "x")
        for stretch in (12, 12, 6, 3, 1, 0, *[variant.least, 2 * variant.least, 8, 4] * 10):
            for pattern in variant.patterns:
                if (text := sample(pattern, self.rng, stretch)) is not None:
                    yield text
                    yield text.ljust(variant.least, "x")


def numbers_near(wish: float, variant: Variant) -> Iterator[float]:
    """Yield numbers for the variant, starting with the nearest to `wish` that its bounds allow."""
    start = min(max(wish, variant.low), variant.high)
    if variant.step is None and variant.type == "number":
        yield start
    step = variant.step or 1
    if math.isfinite(start / step):
        nearest = round(start / step) if variant.step else round(start)
        for offset in _OFFSETS:
            number = round((nearest + offset) * step, 12)
            if is_finite(number):
                yield int(number) if number == int(number) else number
    if math.isfinite(variant.low) and math.isfinite(variant.high):
        yield variant.low / 2 + variant.high / 2
