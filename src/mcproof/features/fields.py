"""Lists a schema's arguments or fields by path, with `$ref` and unions resolved."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from mcproof.model.paths import EVERY, JsonPath
from mcproof.model.values import Json
from mcproof.schema.nodes import Document, Node, Variant

#: Definitions that refer to each other can expand to more fields than fit in memory.
_MOST_FIELDS = 2000


@dataclass
class SchemaField:
    #: The variants from each branch of a union that has the field.
    variants: list[Variant] = field(default_factory=list)
    required: bool = False

    @property
    def description(self) -> str:
        return " ".join(dict.fromkeys(variant.description for variant in self.variants if variant.description))

    @property
    def defaults(self) -> list[Json]:
        return [value for variant in self.variants for value in variant.defaults][:1]

    @property
    def is_anything(self) -> bool:
        return is_anything(self.variants)

    @property
    def choices(self) -> list[Json]:
        return [value for variant in self.variants for value in variant.choices or ()]


def fields_of(schema: Json) -> dict[JsonPath, SchemaField]:
    """Return every field. The root has the empty path, array items are under `*`, and recursion is followed once."""
    fields: dict[JsonPath, SchemaField] = {}
    todo: deque[tuple[JsonPath, Node, bool, frozenset[Node]]] = deque([((), Document(schema).root, True, frozenset())])
    steps = count()
    while todo and next(steps) < _MOST_FIELDS:
        path, node, required, ancestors = todo.popleft()
        place = fields.setdefault(path, SchemaField(required=required))
        place.variants += node.variants
        place.required &= required
        if node in ancestors:
            continue
        objects = [variant for variant in node.variants if variant.type == "object"]
        for variant in objects:
            for name, inner in variant.properties.items():
                todo.append(((*path, name), inner, all(name in v.required for v in objects), ancestors | {node}))
        for variant in node.variants:
            if variant.type == "array" and not is_anything((items := variant.item(variant.tuple_length)).variants):
                todo.append(((*path, EVERY), items, True, ancestors | {node}))
    return fields


def is_anything(variants: list[Variant]) -> bool:
    """Whether a field has no type and no limits, in which case it has one unconstrained variant of each type."""
    bare = [v for v in variants if not (v.choices or v.properties or v.patterns or v.least or v.most < math.inf)]
    return [v.type for v in bare] == ["string", "integer", "boolean", "object", "array", "null"] and not (
        bare[1].low > -math.inf or bare[1].high < math.inf
    )
