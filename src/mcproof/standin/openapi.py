"""Answers requests from an OpenAPI 3 or Swagger 2 description, and checks requests against it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple
from urllib.parse import urlsplit

from mcproof.model.paths import parsed, show_path
from mcproof.model.upstream import UpstreamRequest, Variation
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in
from mcproof.schema.build import SHALLOW, Builder, Unbuildable, plain_value
from mcproof.schema.nodes import Document, Node, Variant
from mcproof.schema.validate import UnusableSchema, Validator
from mcproof.schema.walk import resolve, subschemas
from mcproof.standin.shapes import ITEMS, text_for

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
_MOST_REMEMBERED = 1000
#: What was created or changed, by its path. None for what was deleted.
Store = dict[str, JsonObject | None]


class Mismatch(NamedTuple):
    problem: str
    #: The same for each request with this fault.
    cause: str
    #: The offending value, if one is at fault.
    value: Json = None
    is_of_type: bool = False


@dataclass(eq=False)
class Operation:
    method: str
    template: str
    pattern: re.Pattern[str]
    definition: JsonObject
    parameters: list[JsonObject]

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
        yield from [True] if variant.type == "boolean" and name in ("ok", "success") and not variant.choices else []
        yield from super().candidates(variant, name)


class Api:
    def __init__(self, description: JsonObject) -> None:
        """`description` has no `$ref` to another file. Its schemas are rewritten as plain JSON Schema."""
        self._description = description
        self._document = Document(description)
        self._validators: dict[int, Validator | None] = {}
        urls = [urlsplit(as_text(server.get("url"))) for server in objects_in(description.get("servers"))]
        #: The hosts that are known to serve the API. More are learnt from requests that fit.
        self.hosts = {url.netloc for url in urls} | {as_text(description.get("host"))}
        self._operations = sorted(self._read_operations(), key=lambda o: -len(re.sub(r"\{.*?\}", "", o.template)))
        _as_json_schema(description)

    def _follow(self, value: Json) -> JsonObject:
        for _hop in range(20):
            if isinstance(reference := as_object(value).get("$ref"), str):
                value = resolve(reference, self._description)
        return as_object(value)

    def _read_operations(self) -> Iterator[Operation]:
        for template, item in self._follow(self._description.get("paths")).items():
            item = self._follow(item)
            # A server may be given any base URL, so only the end of a path has to match.
            pattern = "[^/]+".join(map(re.escape, re.split(r"\{.*?\}", template.rstrip("/"))))
            for method in (method for method in _METHODS if template.startswith("/") and method in item):
                definition = self._follow(item[method])
                listed = map(self._follow, (*as_list(item.get("parameters")), *as_list(definition.get("parameters"))))
                parameters = {(as_text(each.get("in")), as_text(each.get("name"))): each for each in listed}
                compiled = re.compile(f"{pattern}/?$" if pattern else "^/$")
                yield Operation(method.upper(), template, compiled, definition, list(parameters.values()))

    def operation_for(self, request: UpstreamRequest) -> Operation | None:
        path = request.target.partition("?")[0]
        found = [o for o in self._operations if o.method == request.method and o.pattern.search(path)]
        if found:
            self.hosts.add(request.host)
        return max(found, key=lambda operation: operation.template.count("/"), default=None)

    def _json_media(self, holder: JsonObject) -> JsonObject:
        """Return the part of a response or a body that has the `schema` and the examples for JSON."""
        if "content" not in holder:
            return {
                "schema": holder.get("schema"),
                "example": as_object(holder.get("examples")).get("application/json"),
            }
        content = as_object(holder["content"])
        return as_object(next((media for kind, media in content.items() if "json" in kind or kind == "*/*"), None))

    def route_for(self, request: UpstreamRequest, variation: Variation, store: Store) -> JsonObject | None:
        """Return the answer as a stub's route, or None if the description does not say what it is."""
        if (operation := self.operation_for(request)) is None:
            return None
        responses = {str(code): each for code, each in self._follow(operation.definition.get("responses")).items()}
        code = min((code for code in responses if code.startswith("2")), default="default")
        status = int(code) if code.isdecimal() else 200
        reply = None if status == 204 else self._reply(self._json_media(self._follow(responses.get(code))), variation)
        if reply is None and status != 204:
            return None
        if variation is Variation.FULL:
            path = request.path.rstrip("/")
            if path in store and store[path] is None and request.method != "PUT":
                return {"status": 404, "json": {"message": "Not found"}}
            reply = _remembered(request, operation, reply, store)
        return {"status": status} if status == 204 else {"status": status, "json": reply}

    def _reply(self, media: JsonObject, variation: Variation) -> Json:
        examples = [self._follow(each).get("value") for each in as_object(media.get("examples")).values()]
        schema = media.get("schema")
        examples = [media.get("example"), *examples, self._follow(schema).get("example")]
        example = next((parsed(each) if isinstance(each, str) else each for each in examples if each is not None), None)
        if variation is Variation.FULL and example is not None:
            return example
        with contextlib.suppress(Unbuildable):
            built = _ReplyBuilder(variation).build(self._document.node([schema])) if as_object(schema) else None
            # An object with no declared members says nothing about the reply.
            return built if built or (built == {} and self._reply(media, Variation.FULL)) else None
        return None

    def mismatches(self, request: UpstreamRequest) -> Iterator[Mismatch]:
        if (operation := self.operation_for(request)) is None:
            yield Mismatch("the description has no such operation", "no such operation")
            return
        for parameter in operation.parameters:
            name, place = as_text(parameter.get("name")), parameter.get("in")
            schema = self._follow(parameter.get("schema")) or parameter
            if place == "body":
                yield from self._body_mismatches(request, operation, parameter)
            elif place == "header" and parameter.get("required") is True and name.lower() not in request.headers:
                yield Mismatch(f"{operation} requires the header `{name}`", f"{operation} {name}")
            elif place == "query" and schema.get("type") != "object":
                values = [value for key, value in request.query if key.partition("[")[0] == name.partition("[")[0]]
                if parameter.get("required") is True and not values:
                    yield Mismatch(f"{operation} requires the query parameter `{name}`", f"{operation} {name}")
                elif values and not _fits_as_text(values[0], self._document.node([schema])):
                    yield Mismatch(f"{operation} does not take this `{name}`", f"{operation} {name}", values[0])
        if body := self._follow(operation.definition.get("requestBody")):
            yield from self._body_mismatches(request, operation, body)

    @cached_property
    def _shared_for_requests(self) -> JsonObject:
        """The parts of the description that a schema may refer to."""
        return {key: _for_requests(self._description.get(key, {})) for key in ("components", "definitions", "x-files")}

    def _body_mismatches(self, request: UpstreamRequest, operation: Operation, body: JsonObject) -> Iterator[Mismatch]:
        if not request.body and body.get("required") is True:
            yield Mismatch(f"{operation} requires a body", f"{operation} body")
        schema = as_object(self._json_media(body).get("schema"))
        if request.json is None or not schema:
            return
        with contextlib.suppress(UnusableSchema):
            if id(schema) not in self._validators:
                self._validators[id(schema)] = None
                self._validators[id(schema)] = Validator(self._shared_for_requests | _for_requests(schema))
            for violation in validator.violations(request.json) if (validator := self._validators[id(schema)]) else ():
                value = request.json
                for step in violation.path:
                    value = value[step]
                value = (
                    None if violation.keyword in ("required", "additionalProperties") and not violation.path else value
                )
                cause = f"{operation} {show_path(violation.path)} {violation.keyword}"
                yield Mismatch(
                    f"the body does not fit {operation}: {violation}", cause, value, violation.keyword == "type"
                )


def _fits_as_text(text: str, node: Node) -> bool:
    """Whether a query parameter's text stands for a value of its schema. Lists have too many spellings to tell."""
    value = parsed(f"[{text.lower()}]")
    readings = [text, *(value if isinstance(value, list) else ())]
    return any(
        form.type == "array" or any(form.admits(each) and each in (form.choices or [each]) for each in readings)
        for form in node.variants
    )


def _remembered(request: UpstreamRequest, operation: Operation, reply: Json, store: Store) -> Json:
    """Store what a request creates, changes or deletes, and put what is stored into the reply."""
    path, is_an_item = request.path.rstrip("/"), operation.template.rstrip("/").endswith("}")
    if request.method == "GET":
        members = [item for key, item in store.items() if item and key.rpartition("/")[0] == path]
        return {**as_object(reply), **item} if (item := store.get(path)) else _with_items(reply, members)
    if len(store) >= _MOST_REMEMBERED:
        del store[next(iter(store))]
    if request.method == "DELETE":
        store[path] = None
    elif isinstance(reply, dict) and isinstance(request.json, dict):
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


def _as_json_schema(value: Json, key: str = "") -> None:
    """Rewrite, in place, the keywords in which OpenAPI before 3.1 departs from JSON Schema."""
    if key == "schema" or (key != "properties" and as_object(value).keys() & {"properties", "nullable", "allOf"}):
        for _, schema in list(subschemas(value)):
            _rewrite_keywords(schema)
    elif isinstance(value, dict | list) and key not in ("example", "examples"):
        for name, inner in value.items() if isinstance(value, dict) else (("", item) for item in value):
            _as_json_schema(inner, name)


def _rewrite_keywords(schema: JsonObject) -> None:
    if True in (schema.pop("nullable", None), schema.pop("x-nullable", None)):
        if isinstance(schema.get("type"), str) and "enum" not in schema:
            schema["type"] = [schema["type"], "null"]
        else:
            alternatives = [dict(schema), {"type": "null"}]
            schema.clear()
            schema["anyOf"] = alternatives


def _for_requests(schema: Json) -> Json:
    """Copy a schema without its demands for `readOnly` members, which hold for replies alone."""
    if not isinstance(schema, dict):
        return [_for_requests(item) for item in schema] if isinstance(schema, list) else schema
    copied = {key: _for_requests(value) for key, value in schema.items()}
    if isinstance(schema.get("required"), list):
        members = as_object(schema.get("properties"))
        copied["required"] = [n for n in schema["required"] if not as_object(members.get(as_text(n))).get("readOnly")]
    return copied
