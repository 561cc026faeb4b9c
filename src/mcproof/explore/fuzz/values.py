"""The values that fuzzing tries for one parameter, within the no-harm rules."""

import string
from collections.abc import Iterator

from mcproof.client.arguments import WAITS, SafeBuilder
from mcproof.client.restrictions import Values
from mcproof.heuristics.parameters import Role
from mcproof.model.values import Json
from mcproof.schema import edge_cases
from mcproof.schema.build import SHALLOW, Builder, Unbuildable, numbers_near, random_value
from mcproof.schema.nodes import Variant

_ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_letters + string.digits + "  _-",
    "aé世🙂ñж ",
    "ab ,;:'\"()[]{}#&=+!",
)
_ENDINGS = {
    Role.PATH: (".txt", "/inner/leaf", " é世界 🙂", "/", "x" * 300),
    Role.URL: ("a%20b?q=é#end", "x" * 3000),
    Role.ID: (" é世界 🙂", " O'Brien (2)", "x" * 1000),
}


class FuzzBuilder(SafeBuilder):
    """Once `varied` is set, picks each plain value at random, and now and then an edge case."""

    #: The tool takes a time to wait, so it is slow by design, and a huge count would only make it slower.
    is_slow = False

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        role = self.role(variant, name)
        if self.allowed(variant, name) is not Values.ANY:
            return super().candidates(variant, name)
        if variant.choices is None and role is Role.PLAIN:
            return self.plain(variant, name)
        if variant.choices is None and role in WAITS:
            # No wait is worth more than a moment, with hundreds of calls to make.
            return numbers_near(1 if role is Role.MILLISECONDS else 0, variant)
        return super().candidates(variant, name)

    def plain(self, variant: Variant, name: str) -> Iterator[Json]:
        if self.varied and variant.type in ("string", "integer", "number"):
            yield from self._random_text(variant) if variant.type == "string" else self._random_number(variant)
        yield from super().plain(variant, name)

    def _random_text(self, variant: Variant) -> Iterator[str]:
        rng, chance = self.rng, self.rng.random()
        if self.hinted and chance < 0.3 and (hints := list(self.hints(variant))):
            yield rng.choice(hints)
        elif variant.format in edge_cases.FORMATS:
            # Mostly well formed, or a tool with several such fields would refuse nearly every case.
            usual = random_value(variant.format, rng) if chance < 0.8 else None
            yield usual or rng.choice(edge_cases.FORMATS[variant.format])
        elif chance > 0.9:
            yield rng.choice(edge_cases.TEXTS)
        elif not variant.patterns and variant.least <= min(variant.most, edge_cases.LONG):
            length = rng.randint(variant.least, int(min(variant.most, variant.least + 24)))
            yield "".join(rng.choices(rng.choice(_ALPHABETS), k=length))

    def _random_number(self, variant: Variant) -> Iterator[float]:
        rng = self.rng
        if rng.random() < 0.1:
            yield rng.choice(self.awkward_numbers(variant))
        # A range of its own is drawn from in full. With none, numbers stay small enough to count up to.
        low = variant.low if variant.low > -edge_cases.ORDINARY else min(variant.high, 0) - 20
        high = variant.high if variant.high - low < edge_cases.ORDINARY else low + 200
        yield from numbers_near(round(rng.uniform(low, high), 3), variant)

    def size(self, variant: Variant, depth: int) -> int:
        return max(Builder.size(self, variant, depth), self.writes and depth < SHALLOW + 2)

    def awkward_numbers(self, variant: Variant) -> list[float]:
        numbers = [*edge_cases.INTEGERS, *(edge_cases.FRACTIONS if variant.type == "number" else ())]
        return [number for number in numbers if abs(number) <= 2] if self.is_slow else numbers

    def awkward(self, variant: Variant, name: str) -> Iterator[Json]:
        """Scalars of the variant's own type: its bounds and their neighbours, each choice, and odd ones."""
        role = self.role(variant, name)
        if self.is_guarded(variant, name):
            yield from self._guarded(variant, name, role)
        elif variant.choices is not None:
            yield from variant.choices
            yield self.token() if variant.type == "string" else 987_654
        elif variant.type in ("boolean", "null"):
            yield from (True, False) if variant.type == "boolean" else (None,)
        elif variant.type == "string":
            yield from self.hints(variant) if self.hinted else ()
            yield from ("a" * size for size in edge_cases.sizes(variant, edge_cases.LONG + 1))
            yield from edge_cases.FORMATS.get(variant.format, ())
            yield from edge_cases.TEXTS
        else:
            yield from self.hints(variant) if self.hinted else ()
            bounds = list(edge_cases.around_bounds(variant))
            yield from (number for number in bounds if abs(number) <= 1000 or not self.is_slow)
            yield from self.awkward_numbers(variant)

    def _guarded(self, variant: Variant, name: str, role: Role) -> Iterator[Json]:
        """Yield only values that begin with one that we generated, so that they name nothing real."""
        try:
            own = self.of_variant(variant, name, 0)
        except Unbuildable:
            return
        yield own
        if (allowed := self.allowed(variant, name)) is not Values.ANY:
            yield from allowed if isinstance(allowed, tuple) else ()
        elif role in WAITS:
            yield from (0, -1)
        elif isinstance(own, str) and variant.choices is None:
            stem = self.unused_path() if role is Role.PATH else own
            yield from (stem + ending for ending in _ENDINGS.get(role, ()))
            if role in (Role.ID, Role.PATH):
                yield from (stem.ljust(size, "x") for size in edge_cases.sizes(variant, edge_cases.LONG + 1))
            if role is Role.PATH:
                yield from (stem, self.token(), *([str(self.scratch)] if self.scratch and not self.writes else []))
