"""Answers requests from an OpenAPI 3 or Swagger 2 description."""

import contextlib
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from random import Random
from urllib.parse import unquote

from mcproof.model.paths import JsonPath, parsed
from mcproof.model.upstream import Description, UpstreamRequest, Variation, operations_of
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in
from mcproof.schema.build import SHALLOW, Builder, Unbuildable, plain_value
from mcproof.schema.nodes import Document, Node, Variant
from mcproof.schema.walk import resolve
from mcproof.standin.shapes import ITEMS, text_for

_MOST_REMEMBERED = 1000
_MOST_BASES = 100
#: Matching a template takes more than linear time, so the middle of a longer path, or of its segments, is left out.
_LONGEST_PATH, _MOST_SEGMENTS = 2000, 40
#: What was created or changed, by its path. None for what was deleted.
Store = dict[str, JsonObject | None]


@dataclass(eq=False)
class ApiOperation:
    method: str
    template: str
    #: For the end of a path, since a server may be given any base URL. It has a group for each variable.
    pattern: re.Pattern[str]
    definition: JsonObject
    parameters: list[JsonObject]
    #: The path item and the operation, either of which may have `servers`.
    holders: tuple[JsonObject, JsonObject]

    def __str__(self) -> str:
        return f"{self.method} {self.template}"


class _ReplyBuilder(Builder):
    def __init__(self, variation: Variation) -> None:
        super().__init__(Random(0))
        self._variation = variation
        self._number = 0

    def includes(self, name: str, node: Node) -> bool:
        return self._variation is not Variation.REQUIRED

    def size(self, variant: Variant, depth: int) -> int:
        return ITEMS if depth < 2 and variant.type == "array" else super().size(variant, depth)

    def order(self, variants: list[Variant], depth: int) -> list[Variant]:
        # A schema with no type allows null too, but does not say that it comes.
        if self._variation is Variation.NULLS and 0 < depth < SHALLOW and len({v.type for v in variants}) == 2:
            return sorted(variants, key=lambda variant: variant.type != "null")
        return super().order(variants, depth)

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        self._number += 1
        if variant.type == "string" and variant.choices is None:
            yield from variant.hints
            yield plain_value(variant.format, self.rng) or text_for(
                "url" if "ur" in variant.format else name, self._number
            )
        elif variant.type != "boolean":
            yield from variant.hints
        elif name in ("ok", "success") and not variant.choices:
            yield True
        yield from super().candidates(variant, name)


class Api:
    def __init__(self, source: Description) -> None:
        """The description's schemas are rewritten in place as plain JSON Schema, which may be done twice."""
        _as_json_schema(description := source.document)
        self._locate = source.locate
        self._description = description
        self.document = Document(description)
        self._operations = list(self._read_operations())
        self._request_schemas: dict[int, JsonObject] = {}
        holders = [description, *(each for operation in self._operations for each in operation.holders)]
        urls = {as_text(server.get("url")) for holder in holders for server in objects_in(holder.get("servers"))}
        # These may be relative, and hold variables anywhere.
        bases = [found for url in urls for found in re.findall(r"^(?:[^/]*//([^/]*))?(.*)", url)]
        if "host" in description or "basePath" in description:
            bases.append((as_text(description.get("host")), as_text(description.get("basePath"))))
        #: Globs for the paths that the description puts its operations under. With none, it may be any.
        self.base_paths = sorted({re.sub(r"\{.*?\}", "*", path).rstrip("/") for _, path in bases}) or ["*"]
        self.ports = [int(port) for host, _ in bases for port in re.findall(r":(\d+)$", host) if 0 < int(port) < 2**16]
        bases = bases or [("", "")]
        #: The hosts and paths under which the API is known to be. More are learnt from requests that fit.
        self._bases = {(host, path.rstrip("/")) for host, path in bases}

    def follow(self, value: Json) -> JsonObject:
        for _hop in range(20):
            if isinstance(reference := as_object(value).get("$ref"), str):
                value = resolve(reference, self._description)
        return as_object(value)

    def _read_operations(self) -> Iterator[ApiOperation]:
        for template, item in self.follow(self._description.get("paths")).items():
            item = self.follow(item)
            for method, holder in operations_of(item) if template.startswith("/") else ():
                definition = self.follow(holder[method])
                listed = map(self.follow, (*as_list(item.get("parameters")), *as_list(definition.get("parameters"))))
                parameters = {(as_text(each.get("in")), as_text(each.get("name"))): each for each in listed}
                holders, pattern = (item, definition), _pattern_of(template, parameters)
                yield ApiOperation(method.upper(), template, pattern, definition, list(parameters.values()), holders)

    def place_of(self, part: JsonObject | None) -> str:
        """Return `file:line` for a mapping of the description, or for its `paths`."""
        return self._locate(next(_paths_to(part, self._description), ("paths",)) if part else ("paths",))

    def path_values(self, operation: ApiOperation, request: UpstreamRequest) -> dict[str, str]:
        """Return the value of each variable of the template. None can be told from a very long path."""
        path = request.target.partition("?")[0].rstrip("/")
        found = operation.pattern.search(path) if _shortened(path) == path else None
        names = re.findall(r"\{(.*?)\}", operation.template)
        return dict(zip(names, map(unquote, found.groups() if found else ()), strict=False))

    def _fitting(self, request: UpstreamRequest) -> Iterator[tuple[str, str, ApiOperation]]:
        """Yield each operation that fits the end of the path, after the base before it and its own fixed text."""
        path = _shortened(request.target.partition("?")[0].rstrip("/"))
        for operation in (each for each in self._operations if each.method == request.method):
            if match := operation.pattern.search(path):
                yield path[: match.start()], re.sub(r"\{.*?\}", "", operation.template), operation

    def _is_a_base(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) for glob in self.base_paths)

    def without_base(self, path: str) -> list[str]:
        cuts = [slash.start() for slash in re.finditer("/", path[:_LONGEST_PATH])] if self.base_paths != ["*"] else []
        return [path[cut:] for cut in cuts[:_MOST_SEGMENTS] if self._is_a_base(path[:cut])]

    def exact_operation_for(self, request: UpstreamRequest, other_bases: set[str]) -> ApiOperation | None:
        """Return the request's operation, if its base path is the description's or one of these."""
        found = [each for each in self._fitting(request) if each[0] in other_bases or self._is_a_base(each[0])]
        if not found:
            return None
        base, _, operation = max(found, key=lambda each: len(each[1]))
        self._learn_base(request.host, base)
        return operation

    def _learn_base(self, host: str, base: str) -> None:
        if len(self._bases) < _MOST_BASES:
            self._bases.add((host, base))

    def nearest_to(self, request: UpstreamRequest) -> ApiOperation | None:
        path = next(iter(self.without_base(request.path)), request.path)
        given = path.strip("/").split("/")

        def likeness(operation: ApiOperation) -> float:
            wanted = operation.template.strip("/").split("/")
            filled = [ours if "{" in theirs else theirs for ours, theirs in zip(given, wanted, strict=False)]
            ratio = SequenceMatcher(None, "/".join(given)[:200], "/".join(filled + wanted[len(given) :])).ratio()
            return ratio + 0.05 * (operation.method == request.method) - 0.02 * operation.template.count("{")

        return max(self._operations, key=likeness, default=None)

    def operation_for(self, request: UpstreamRequest) -> ApiOperation | None:
        """Prefer an operation that fits under a known base path, and then the one with the most fixed text."""
        known = {base for _, base in self._bases}
        # A template such as `/{id}` would fit the end of any path.
        found = [
            (base in known, len(fixed), base, operation)
            for base, fixed, operation in self._fitting(request)
            if base in known or fixed.strip("/")
        ]
        if not found:
            return None
        *_, base, operation = max(found, key=lambda each: each[:2])
        self._learn_base(request.host, base)
        return operation

    def lacks_an_operation_for(self, request: UpstreamRequest, made_up: list[str]) -> bool:
        """Whether the request is meant for this API, and would fit no operation with other values for `made_up`."""
        paths = [
            request.path.removeprefix(base).rstrip("/")
            for host, base in self._bases
            if host == request.host and request.path.startswith(f"{base}/")
        ]
        templates = [o.template.strip("/").split("/") for o in self._operations if o.method == request.method]
        for path in paths:
            segments = path.strip("/").split("/")
            if any(_could_fit(segments, template, made_up) for template in templates):
                return False
        return bool(paths)

    def route_for(self, request: UpstreamRequest, variation: Variation, store: Store) -> JsonObject | None:
        """Return the answer as a stub's route, or None if the description does not say what it is."""
        if (operation := self.operation_for(request)) is None:
            return None
        responses = {str(code): each for code, each in self.follow(operation.definition.get("responses")).items()}
        code = min((code for code in responses if code.startswith("2")), default="default")
        status = int(code) if code.isdecimal() else 200
        response = self.follow(responses.get(code))
        reply = None if status == 204 else self._reply(json_media(response), variation)
        if reply is None and status != 204:
            kind, media = next(iter(as_object(response.get("content")).items()), ("", {}))
            is_text = kind.startswith("text/") and "*" not in kind and not json_media(response)
            text = as_text(self._reply(as_object(media), variation)) if is_text else ""
            return {"status": status, "headers": {"Content-Type": kind}, "body": text} if text else None
        if variation is Variation.FULL:
            path = request.path.rstrip("/")
            if path in store and store[path] is None and request.method != "PUT":
                return {"status": 404, "json": {"message": "Not found"}}
            reply = _remembered(request, operation, reply, store)
        return {"status": status} if status == 204 else {"status": status, "json": reply}

    def _reply(self, media: JsonObject, variation: Variation) -> Json:
        """None if the description does not say what the reply holds, as with an object that has no members."""
        schema = media.get("schema")
        named = [self.follow(each).get("value") for each in as_object(media.get("examples")).values()]
        example = next(filter(None, [media.get("example"), *named, self.follow(schema).get("example")]), None)
        if variation is Variation.FULL and example:
            return parsed(example) if isinstance(example, str) else example
        with contextlib.suppress(Unbuildable):
            node = self.document.node([schema])
            full = _ReplyBuilder(Variation.FULL).build(node) if as_object(schema) else None
            if full and (isinstance(full, dict | list) or len(node.variants) == 1):
                return full if variation is Variation.FULL else _ReplyBuilder(variation).build(node)
        return None

    def for_requests(self, schema: JsonObject) -> JsonObject:
        """Return a body's schema as one that stands alone, and demands no more than the API is sure to."""
        if id(schema) not in self._request_schemas:
            self._request_schemas[id(schema)] = self._shared_schemas | _relaxed(schema, self._read_only_names)
        return self._request_schemas[id(schema)]

    @cached_property
    def _shared_schemas(self) -> JsonObject:
        keys = ("components", "definitions", "x-files")
        return {key: _relaxed(self._description.get(key, {}), self._read_only_names) for key in keys}

    @cached_property
    def _read_only_names(self) -> set[str]:
        """With `allOf`, one schema may require a member that another declares `readOnly`, so all of them count."""
        members = (as_object(each.get("properties")) for each in _mappings_in(self._description))
        return {name for each in members for name, schema in each.items() if self.follow(schema).get("readOnly")}


def _shortened(path: str) -> str:
    segments, half = path.split("/"), _MOST_SEGMENTS // 2
    if len(segments) > _MOST_SEGMENTS:
        segments[half:-half] = []
    if len(path) > _LONGEST_PATH:
        segments = [each[:50] + each[50:][-50:] for each in segments]
    return "/".join(segments)


def _pattern_of(template: str, parameters: dict[tuple[str, str], JsonObject]) -> re.Pattern[str]:
    """OpenAPI has no way to say that a variable may hold slashes, so this follows the usual conventions."""

    def group(name: str) -> str:
        parameter = parameters.get(("path", name), {})
        is_marked = parameter.get("x-multi-segment") or parameter.get("allowReserved") or name.strip("+*") != name
        return "(.+)" if is_marked or name.lower().endswith("path") else "([^/]+)"

    # Some descriptions tell operations apart by a query or a fragment in the path.
    parts = re.split(r"\{(.*?)\}", re.split("[?#]", template)[0].rstrip("/"))
    return re.compile("".join(group(part) if at % 2 else re.escape(part) for at, part in enumerate(parts)) + "$")


def _could_fit(segments: list[str], template: list[str], made_up: list[str]) -> bool:
    """A made-up value may stand for any segment, or for several variables, as `owner/name` does."""
    if not segments or not template:
        return segments == template
    if any(value in segments[0] for value in made_up):
        most = max(1, len(list(takewhile(lambda segment: "{" in segment, template))))
        return any(_could_fit(segments[1:], template[taken + 1 :], made_up) for taken in range(most))
    return ("{" in template[0] or segments[0] == template[0]) and _could_fit(segments[1:], template[1:], made_up)


def json_media(holder: JsonObject) -> JsonObject:
    """Return the part of a response or a body that has the `schema` and the examples for JSON."""
    if "content" not in holder:
        return {"schema": holder.get("schema"), "example": as_object(holder.get("examples")).get("application/json")}
    content = as_object(holder["content"])
    return as_object(next((media for kind, media in content.items() if "json" in kind or kind == "*/*"), None))


def _remembered(request: UpstreamRequest, operation: ApiOperation, reply: Json, store: Store) -> Json:
    """Store what a request creates, changes or deletes, and put what is stored into the reply."""
    path, is_an_item = request.path.rstrip("/"), operation.template.rstrip("/").endswith("}")
    if request.method == "GET":
        members = [item for key, item in store.items() if item and key.rpartition("/")[0] == path]
        return {**as_object(reply), **item} if (item := store.get(path)) else _with_items(reply, members)
    if len(store) >= _MOST_REMEMBERED:
        del store[next(iter(store))]
    if request.method == "DELETE":
        store[path] = None
    elif request.method in ("POST", "PUT", "PATCH") and isinstance(reply, dict) and isinstance(request.json, dict):
        given = {name: value for name, value in request.json.items() if type(reply.get(name)) is type(value)}
        reply = {**reply, **((store.get(path) or {}) if is_an_item else {}), **given}
        if request.method == "POST" and not is_an_item and isinstance(reply.get("id"), int | str):
            number = 1000 + len(store)
            reply["id"] = number if isinstance(reply["id"], int) else f"{reply['id'][:-4]}{number}"
            store[f"{path}/{reply['id']}"] = reply
        elif is_an_item:
            store[path] = reply
    return reply


def _with_items(listing: Json, items: list[JsonObject]) -> Json:
    """Put the items first in a list, or in the first list of an object."""
    if isinstance(listing, list):
        return [*items, *listing]
    name = next((name for name, value in as_object(listing).items() if isinstance(value, list)), None)
    return listing if name is None else {**listing, name: [*items, *listing[name]]}


def _mappings_in(value: Json) -> Iterator[JsonObject]:
    """Yield each mapping of a description, innermost first."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _mappings_in(inner)
    if isinstance(value, dict):
        yield value


def _paths_to(part: JsonObject, value: Json) -> Iterator[JsonPath]:
    if value is part:
        yield ()
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from ((key, *path) for path in _paths_to(part, inner))


def _as_json_schema(description: JsonObject) -> None:
    """Rewrite, in place, the keywords in which OpenAPI before 3.1 departs from JSON Schema."""
    for schema in _mappings_in(description):
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
                schema[flag] = schema.pop(bound)
        if schema.get("nullable") is not True and schema.get("x-nullable") is not True:
            continue
        if schema.keys().isdisjoint(("enum", "allOf", "anyOf", "oneOf", "$ref")):
            if isinstance(schema.get("type"), str):
                schema["type"] = [schema["type"], "null"]
        else:
            alternatives = [dict(schema), {"type": "null"}]
            for keyword in schema.keys() - {"readOnly", "name", "in", "required"}:
                del schema[keyword]
            schema["anyOf"] = alternatives


def _relaxed(schema: Json, read_only: set[str]) -> Json:
    """Copy a schema for requests, which need not hold `readOnly` members."""
    schema = copy.deepcopy(schema)
    for each in _mappings_in(schema):
        if isinstance(each.get("required"), list):
            each["required"] = [name for name in each["required"] if as_text(name) not in read_only]
        # The branches of a `oneOf` often overlap, where the API tells them apart by a discriminator.
        if isinstance(each.get("oneOf"), list) and "anyOf" not in each:
            each["anyOf"] = each.pop("oneOf")
    return schema
