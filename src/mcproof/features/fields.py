"""Every named place in a schema, with `$ref` and unions worked in: what people call its arguments or fields."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from mcproof.model.paths import EVERY, JsonPath
from mcproof.model.values import Json
from mcproof.schema.nodes import Document, Node, Variant

#: Definitions that share each other can name more places than there is memory for.
_MOST_FIELDS = 2000


@dataclass
class SchemaField:
    #: From each branch of a union that has the field.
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
    """The root is at the empty path, and an array's items are under `*`. Recursion is followed once."""
    fields: dict[JsonPath, SchemaField] = {}
    todo: deque[tuple[JsonPath, Node, bool, frozenset[Node]]] = deque([((), Document(schema).root, True, frozenset())])
    steps = count()
    while todo and next(steps) < _MOST_FIELDS:
        path, node, required, above = todo.popleft()
        place = fields.setdefault(path, SchemaField(required=required))
        place.variants += node.variants
        place.required &= required
        if node in above:
            continue
        objects = [variant for variant in node.variants if variant.type == "object"]
        for variant in objects:
            for name, inner in variant.properties.items():
                todo.append(((*path, name), inner, all(name in v.required for v in objects), above | {node}))
        for variant in node.variants:
            if variant.type == "array" and not is_anything((items := variant.item(variant.tuple_length)).variants):
                todo.append(((*path, EVERY), items, True, above | {node}))
    return fields


def is_anything(variants: list[Variant]) -> bool:
    """Whether a place has no type and no limits, which is when the reduction offers one bare variant of each type."""
    bare = [v for v in variants if not (v.choices or v.properties or v.patterns or v.least or v.most < math.inf)]
    return [v.type for v in bare] == ["string", "integer", "boolean", "object", "array", "null"] and not (
        bare[1].low > -math.inf or bare[1].high < math.inf
    )
