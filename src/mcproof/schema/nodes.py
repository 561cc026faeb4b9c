"""Reduces a schema to alternatives of one type each, with `$ref`, `allOf` and conditionals resolved.

The reduction guides the making of values and may be loose (it ignores most of `not`, for one), so only
the validator may say whether a value is valid.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from mcproof.model.catalog import Tool
from mcproof.model.values import (
    Json,
    JsonObject,
    as_list,
    as_object,
    as_text,
    is_finite,
    is_integer,
    is_number,
    same,
    type_name,
)
from mcproof.schema.patterns import matches
from mcproof.schema.walk import resolve

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_IMPLIED_TYPES = {
    "object": ("properties", "required", "additionalProperties", "patternProperties", "minProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems", "contains"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_MOST_ALTERNATIVES = 64


class Document:
    """One whole schema. It keeps a single Node for each place, so that recursion ends."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self._nodes: dict[tuple[int, ...], Node] = {}
        self.root = self.node([schema])

    def node(self, schemas: Sequence[Json]) -> "Node":
        key = tuple(map(id, schemas))
        if key not in self._nodes:
            self._nodes[key] = Node(tuple(schemas), self)
        return self._nodes[key]


class Node:
    """A place in a value, with all the schemas that apply there."""

    def __init__(self, schemas: tuple[Json, ...], document: Document) -> None:
        self._schemas = schemas
        self._document = document
        self._steps_left = 5000

    @cached_property
    def variants(self) -> list["Variant"]:
        """The forms that a value may take here, `null` last. Empty if there is none."""
        found = [
            Variant(name, parts, self._document)
            for parts in islice(self._expand(list(self._schemas), [], 0), _MOST_ALTERNATIVES)
            for name in _types_of(parts)
        ]
        return sorted((v for v in found if v.choices != []), key=lambda variant: variant.type == "null")

    @cached_property
    def properties(self) -> dict[str, "Node"]:
        """The properties of all the variants. Of two with one name, the later variant's is kept."""
        return {name: node for variant in self.variants for name, node in variant.properties.items()}

    @property
    def is_complete(self) -> bool:
        """Whether `variants` has every alternative, and was not cut short by a limit."""
        return len(self.variants) < _MOST_ALTERNATIVES and self._steps_left > 0

    def _expand(self, todo: list[Json], done: list[JsonObject], depth: int) -> Iterator[list[JsonObject]]:
        """Yield each choice of union branches, as a list of schemas whose own keywords all apply."""
        todo, done = list(todo), list(done)
        while todo:
            self._steps_left -= 1
            schema = todo.pop(0)
            if schema is False or depth > 100 or self._steps_left < 0:
                return
            if isinstance(schema, tuple):
                for branch in schema:
                    yield from self._expand([*branch, *todo], done, depth + 1)
                return
            if isinstance(schema, dict) and not any(schema is part for part in done):
                done.append(schema)
                todo = [*self._implied_by(schema), *todo]
        yield done

    def _implied_by(self, schema: JsonObject) -> Iterator[Json]:
        """Yield the other schemas that apply along with this one. A tuple is a choice among lists of schemas."""
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(schema.get(keyword), str):
                yield resolve(schema[keyword], self._document.schema)
        yield from as_list(schema.get("allOf"))
        for keyword in ("anyOf", "oneOf"):
            if branches := as_list(schema.get(keyword)):
                yield tuple([branch] for branch in branches)
        if "if" in schema:
            yield [schema["if"], schema.get("then")], [schema.get("else")]


def _types_of(parts: list[JsonObject]) -> list[str]:
    allowed: list[str] | None = None
    for part in parts:
        declared = [part["type"]] if isinstance(part.get("type"), str) else as_list(part.get("type"))
        if names := [name for name in declared if name in TYPES]:
            allowed = names if allowed is None else _common(allowed, names)
    if allowed is not None:
        return allowed
    for part in parts:
        if values := ([part["const"]] if "const" in part else as_list(part.get("enum"))):
            return list(dict.fromkeys(map(type_name, values)))
    implied = [name for name, keys in _IMPLIED_TYPES.items() if any(k in p for p in parts for k in keys)]
    return implied or ["string", "integer", "boolean", "object", "array", "null"]


def _common(left: list[str], right: list[str]) -> list[str]:
    both = [name for name in left if name in right]
    if "number" not in both and all({"integer", "number"} & set(side) for side in (left, right)):
        both.append("integer")
    return list(dict.fromkeys(both))


class Variant:
    """One type, with every constraint on it."""

    def __init__(self, type: str, parts: list[JsonObject], document: Document) -> None:
        self.type = type
        self._parts = parts
        self._document = document
        self.format = as_text(next(self._each("format"), ""))
        self.description = " ".join(map(as_text, self._each("description")))
        self.patterns = [pattern for pattern in self._each("pattern") if isinstance(pattern, str)]
        self.unique = True in self._each("uniqueItems")
        self.step: float | None = next((n for n in self._numbers("multipleOf") if n > 0), None)
        self.low, self.low_open = max(self._bounds("minimum", "exclusiveMinimum"), default=(-math.inf, False))
        highs = ((bound, not is_open) for bound, is_open in self._bounds("maximum", "exclusiveMaximum"))
        self.high, high_closed = min(highs, default=(math.inf, True))
        self.high_open = not high_closed
        size = {"string": "Length", "array": "Items"}.get(type, "Properties")
        #: Bounds on the characters, items or properties.
        self.least = int(max([0, *self._numbers(f"min{size}")]))
        self.most: float = max(0, min(self._numbers(f"max{size}"), default=math.inf))

    def _each(self, keyword: str) -> Iterator[Json]:
        return (part[keyword] for part in self._parts if keyword in part)

    def _numbers(self, keyword: str) -> list[float]:
        return [value for value in self._each(keyword) if is_finite(value)]

    def _bounds(self, closed: str, exclusive: str) -> list[tuple[float, bool]]:
        # In draft-04, the exclusive keyword is a flag on the other.
        flagged = any(flag is True for flag in self._each(exclusive))
        return [(n, flagged) for n in self._numbers(closed)] + [(n, True) for n in self._numbers(exclusive)]

    @cached_property
    def choices(self) -> list[Json] | None:
        """The only values allowed, if the schema lists them."""
        lists = [[value] for value in self._each("const")] + [as_list(enum) for enum in self._each("enum")]
        if not lists:
            return None
        first, *others = lists
        return [v for v in first if self.admits(v) and all(any(same(v, w) for w in o) for o in others)]

    @cached_property
    def hints(self) -> list[Json]:
        """The values that the schema itself suggests."""
        examples = [value for values in self._each("examples") for value in as_list(values)]
        return [value for value in (*examples, *self._each("example")) if self.admits(value)] + self.defaults

    @cached_property
    def defaults(self) -> list[Json]:
        return [value for value in self._each("default") if self.admits(value)]

    def admits(self, value: Json) -> bool:
        """Whether a value has this type, and keeps to its bounds and patterns."""
        if self.type in ("integer", "number"):
            return (
                (is_integer(value) if self.type == "integer" else is_number(value))
                and (value > self.low if self.low_open else value >= self.low)
                and (value < self.high if self.high_open else value <= self.high)
                and (self.step is None or _is_multiple(value, self.step))
            )
        if type_name(value) != self.type:
            return False
        if self.type == "string":
            fits = self.least <= len(value) <= self.most
            return fits and (not self.patterns or all(matches(pattern, value) for pattern in self.patterns))
        return True

    @cached_property
    def properties(self) -> dict[str, Node]:
        names = [name for declared in self._each("properties") for name in as_object(declared)]
        return {name: self.property(name) for name in (*names, *self.required)}

    @cached_property
    def required(self) -> list[str]:
        names = (name for names in self._each("required") for name in as_list(names))
        return list(dict.fromkeys(name for name in names if isinstance(name, str)))

    def needed_with(self, name: str) -> list[str]:
        """Return the properties that are required when this one is present."""
        return [other for table in self.dependencies for other in as_list(table.get(name)) if as_text(other)]

    @cached_property
    def dependencies(self) -> list[JsonObject]:
        return list(map(as_object, (*self._each("dependentRequired"), *self._each("dependencies"))))

    def property(self, name: str) -> Node:
        schemas = []
        for part in self._parts:
            own = [s for p, s in as_object(part.get("patternProperties")).items() if matches(p, name)]
            if name in as_object(part.get("properties")):
                own.append(part["properties"][name])
            schemas += own or [part.get("additionalProperties", True)]
        return self._document.node([schema for schema in schemas if schema is not True])

    @cached_property
    def is_map(self) -> bool:
        """Whether the schema describes properties by something other than their names."""
        return any(map(as_object, (*self._each("additionalProperties"), *self._each("patternProperties"))))

    @cached_property
    def key_node(self) -> Node:
        """The node for the names of undeclared properties."""
        patterns = [{"pattern": p} for table in self._each("patternProperties") for p in as_object(table)]
        return self._document.node([{"type": "string"}, *self._each("propertyNames"), *patterns[:1]])

    @cached_property
    def tuple_length(self) -> int:
        return max((len(as_list(v)) for v in (*self._each("prefixItems"), *self._each("items"))), default=0)

    @cached_property
    def contains_least(self) -> int:
        has_contains = any("contains" in part for part in self._parts)
        return int(max(self._numbers("minContains"), default=1)) if has_contains else 0

    def item(self, index: int) -> Node:
        schemas = []
        for part in self._parts:
            old_tuple = isinstance(part.get("items"), list)
            prefix = as_list(part.get("items" if old_tuple else "prefixItems"))
            rest = part.get("additionalItems" if old_tuple else "items", True)
            schemas.append(prefix[index] if index < len(prefix) else rest)
            if 0 <= index - len(prefix) < self.contains_least:
                schemas.append(part.get("contains", True))
        return self._document.node([schema for schema in schemas if schema is not True])


def _is_multiple(value: float, step: float) -> bool:
    try:
        return value % step == 0 or abs(value / step - round(value / step)) < 1e-9
    except (OverflowError, ValueError):
        return False


def as_arguments(schema: Json) -> JsonObject:
    """Force the schema's type to `object`, which a tool's arguments always are."""
    return {**as_object(schema), "type": "object"}


@lru_cache(maxsize=4096)
def arguments_of(tool: Tool) -> Node:
    """Return the node of a tool's arguments. It is shared, so that each schema is reduced only once."""
    return Document(as_arguments(tool.input_schema)).root


def wrapper_of(tool: Tool) -> str:
    """Return the name of the tool's only parameter, if that is an object which holds the real ones. Otherwise ""."""
    parameters = {name: node for root in arguments_of(tool).variants for name, node in root.properties.items()}
    has_members = any(form.properties for node in parameters.values() for form in node.variants)
    return next(iter(parameters)) if len(parameters) == 1 and has_members else ""


def choices_of(schema: Json, argument: str) -> list[str]:
    """Return the strings of one argument's enum, such as the actions that a tool offers."""
    root = Document(as_arguments(schema)).root
    nodes = [variant.properties[argument] for variant in root.variants if argument in variant.properties]
    values = (value for node in nodes for variant in node.variants for value in variant.choices or ())
    return list(dict.fromkeys(value for value in values if isinstance(value, str)))
