"""Finds the subschemas of a schema, without mistaking a property named `items` for the keyword."""

from collections.abc import Iterator
from urllib.parse import unquote

from mcproof.model.paths import JsonPath
from mcproof.model.values import Json, JsonObject

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_DIRECT = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
#: Every keyword of the dialects that we know.
KEYWORDS = frozenset(
    {
        *_BY_NAME,
        *_DIRECT,
        *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment", "$vocabulary"),
        *("type", "enum", "const", "format", "pattern", "required", "dependentRequired", "uniqueItems"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *(bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")),
        *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
        *("contentEncoding", "contentMediaType", "contentSchema"),
    }
)


def subschemas(schema: Json) -> Iterator[tuple[JsonPath, JsonObject]]:
    """Yield the schema and every schema object inside it, parents first, without following `$ref`."""
    stack: list[tuple[JsonPath, Json]] = [((), schema)]
    while stack:
        path, node = stack.pop()
        if not isinstance(node, dict):
            continue
        yield path, node
        children: list[tuple[JsonPath, Json]] = []
        for keyword, value in node.items():
            if keyword in _BY_NAME and isinstance(value, dict):
                children += [((*path, keyword, name), child) for name, child in value.items()]
            elif keyword in _DIRECT and isinstance(value, list):
                children += [((*path, keyword, index), child) for index, child in enumerate(value)]
            elif keyword in _DIRECT:
                children.append(((*path, keyword), value))
        stack += reversed(children)


def resolve(reference: str, root: Json) -> Json:
    """Return the target of a `$ref` inside its own document, or None. Nothing is ever fetched."""
    base, _, fragment = reference.partition("#")
    if base:
        named = (node for _, node in subschemas(root) if str(node.get("$id", "")).rstrip("#").endswith(base))
        root = next(named, None)
    if fragment and not fragment.startswith("/"):
        for _, node in subschemas(root):
            if fragment in (node.get("$anchor"), node.get("$dynamicAnchor")) or node.get("$id") == reference:
                return node
        return None
    target = root
    for step in unquote(fragment).split("/")[1:]:
        if isinstance(target, list) and step.isdecimal() and len(step) < 10 and int(step) < len(target):
            target = target[int(step)]
        elif isinstance(target, dict):
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        else:
            return None
    return target
