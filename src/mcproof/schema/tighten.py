"""Finds where a tool's input schema is looser than it need be, and tightens it."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from mcproof.model.paths import JsonPath
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, is_finite, strings_in, type_name
from mcproof.schema.nodes import Document
from mcproof.schema.walk import resolve, subschemas

MAX_LENGTH = 10_000
MAX_ITEMS = 1000

_COMPOSING = ("allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas")
_TYPING = ("type", "enum", "const", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not")
_SHORT_FORMATS = ("date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6", "email", "hostname")


class MissingKeyword(NamedTuple):
    """A keyword that a subschema lacks, and the value to give it."""

    path: JsonPath
    keyword: str
    value: Json
    #: The values that adding the keyword would newly refuse. Empty if there are none.
    refuses: str = ""


def types_of(schema: JsonObject) -> list[Json]:
    return as_list(schema.get("type")) or [schema.get("type")]


def gaps(schema: Json) -> Iterator[MissingKeyword]:
    partial = partial_paths(schema)
    # Draft-04 forbids an empty `required`, so it has no way to say that nothing is.
    is_old = "draft-04" in as_text(as_object(schema).get("$schema"))
    for path, node in subschemas(schema):
        if path not in partial:
            yield from (gap for gap in _gaps_in(path, node) if not (is_old and gap.keyword == "required"))


def partial_paths(schema: Json) -> set[JsonPath]:
    """Find the subschemas that say only part of what applies in their place, or that state a condition.

    Closing one part of an `allOf` would refuse the other parts' properties, and tightening a condition
    would change what it means.
    """
    nodes = dict(subschemas(schema))
    roots: list[JsonPath] = []
    places = {id(node): path for path, node in nodes.items()}
    for path, node in nodes.items():
        roots += [(*path, key) for key in ("not", "if", "then", "else", "contains", "propertyNames") if key in node]
        roots += [(*path, key) for key in ("dependentSchemas", "dependencies") if key in node]
        shared = "properties" in node
        composed = ["allOf"] if shared or len(as_list(node.get("allOf"))) > 1 else []
        for key in (*composed, *(("anyOf", "oneOf") if shared or "type" in node else ())):
            roots.append((*path, key))
            references = [as_object(part).get("$ref") for part in as_list(node.get(key))]
            roots += [places.get(id(resolve(ref, schema)), ("$",)) for ref in references if isinstance(ref, str)]
        if shared and isinstance(node.get("$ref"), str):
            roots.append(places.get(id(resolve(node["$ref"], schema)), ("$",)))
    starts = set(roots)
    return {path for path in nodes if any(path[:end] in starts for end in range(1, len(path) + 1))}


def _gaps_in(path: JsonPath, node: JsonObject) -> Iterator[MissingKeyword]:
    types, listed = types_of(node), "enum" in node or "const" in node
    for name, member in as_object(node.get("properties")).items():
        if member is True or (isinstance(member, dict) and member.keys().isdisjoint(_TYPING)):
            guess = _likely_type(as_object(member))
            wanted = " or ".join(as_list(guess) or [guess])
            yield MissingKeyword((*path, "properties", name), "type", guess, f"a value whose type is not {wanted}")
    if as_object(node.get("properties")) and "required" not in node:
        # We cannot guess which properties a tool needs, so this only states explicitly that none is required.
        yield MissingKeyword(path, "required", [])
    closable = ("properties" in node or (not path and "object" in types)) and not node.keys() & set(_COMPOSING)
    if closable and node.get("additionalProperties", True) in (True, {}) and "unevaluatedProperties" not in node:
        described = as_object(node.get("properties")).keys() >= set(strings_in(node.get("required")))
        # An object with no properties, or one that needs a property that it does not describe, is a free form.
        if described and (node.get("properties") or not path):
            yield MissingKeyword(path, "additionalProperties", False, "a property that it does not declare")
    if "string" in types and not listed and "maxLength" not in node and node.get("format") not in _SHORT_FORMATS:
        most = _limit(node, "minLength", MAX_LENGTH)
        yield MissingKeyword(path, "maxLength", most, f"text of more than {most:,} characters")
    if "array" in types and not listed and "maxItems" not in node and node.get("items") is not False:
        most = _limit(node, "minItems", MAX_ITEMS)
        yield MissingKeyword(path, "maxItems", most, f"more than {most:,} items")
    if "array" in types and "items" not in node and "unevaluatedItems" not in node:
        yield MissingKeyword(path, "items", {})


def _limit(node: JsonObject, least: str, usual: int) -> int:
    """Return the usual limit, or a higher one if the schema's minimum or default needs it."""
    default = node.get("default")
    needs = [int(node[least])] if is_finite(node.get(least)) else []
    return max(usual, *needs, len(default) if isinstance(default, str | list) else 0)


def _likely_type(node: JsonObject) -> Json:
    samples = [*as_list(node.get("examples")), *([node["default"]] if "default" in node else [])]
    names = list(dict.fromkeys(map(type_name, samples)))
    if not set(names) - {"null"}:
        names.insert(0, next((variant.type for variant in Document(node).root.variants), "string"))
    names = list(dict.fromkeys(names))
    return names[0] if len(names) == 1 else names


def tighten(schema: Json) -> tuple[Json, list[MissingKeyword]]:
    """Return a copy with every missing keyword added, and those keywords. Tightening the copy changes nothing."""
    schema, closed = copy.deepcopy(schema), []
    # Giving a property a type opens the gaps of that type.
    while found := list(gaps(schema)):
        nodes = dict(subschemas(schema))
        for gap in found:
            if gap.path not in nodes:
                # The property's schema was `true`.
                nodes[gap.path] = nodes[gap.path[:-2]]["properties"][gap.path[-1]] = {}
            nodes[gap.path][gap.keyword] = copy.deepcopy(gap.value)
        closed += found
    return schema, closed
