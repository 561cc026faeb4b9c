"""Checks a request against its operation in an OpenAPI description."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from operator import getitem
from typing import NamedTuple

from mcproof.model.paths import JsonPath, parsed, show_path
from mcproof.model.text import quote
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text
from mcproof.schema.nodes import Node
from mcproof.schema.validate import validator_of
from mcproof.standin.openapi import Api, ApiOperation, json_media


class RequestMismatch(NamedTuple):
    problem: str
    #: The same for each request with this fault.
    cause: str
    #: The part of the description that the request does not fit.
    part: JsonObject
    #: The offending value, if one is at fault, and the keyword of the body's schema that it breaks.
    value: Json = None
    keyword: str = ""


def problems_with(api: Api, operation: ApiOperation | None, request: UpstreamRequest) -> Iterator[str]:
    """Describe the first way in which a request does not fit, with its place in the file. Raises UnusableSchema."""
    if operation is None:
        nearest = api.nearest_to(request)
        bases = [base for base in api.base_paths if base.strip("*")]
        hint = f". The nearest is {nearest}" + (f", under {bases[0]}" if bases else "") if nearest else ""
        yield f"the description has no such operation{hint} ({api.place_of(nearest.definition if nearest else None)})"
    elif mismatch := next(chain(_in_form(api, operation, request), mismatches(api, operation, request)), None):
        yield f"{mismatch.problem} ({api.place_of(mismatch.part)})"


def mismatches(api: Api, operation: ApiOperation, request: UpstreamRequest) -> Iterator[RequestMismatch]:
    """Raises UnusableSchema."""
    for parameter in operation.parameters:
        name, place = as_text(parameter.get("name")), parameter.get("in")
        is_required, cause = parameter.get("required") is True, f"{operation} {name}"
        # Swagger 2 has the schema's keywords on the parameter itself.
        schema = api.follow(parameter.get("schema")) or parameter
        if place == "body":
            yield from _in_the_body(api, operation, request, parameter)
        elif place == "header" and is_required and name.lower() not in request.headers:
            yield RequestMismatch(f"{operation} requires the header `{name}`", cause, parameter)
        elif place == "query" and schema.get("type") != "object":
            values = [value for key, value in request.query if key.partition("[")[0] == name.partition("[")[0]]
            if is_required and not values:
                yield RequestMismatch(f"{operation} requires the query parameter `{name}`", cause, parameter)
            elif values and not _fits_as_text(values[0], api.document.node([schema])):
                yield RequestMismatch(f"{operation} does not take this `{name}`", cause, parameter, values[0])
    yield from _in_the_body(api, operation, request, api.follow(operation.definition.get("requestBody")))


def _in_form(api: Api, operation: ApiOperation, request: UpstreamRequest) -> Iterator[RequestMismatch]:
    """Check the path's values and the body's type. Many APIs are lenient about these, so `check` leaves them out."""
    given = api.path_values(operation, request)
    for parameter in (each for each in operation.parameters if each.get("in") == "path"):
        name, schema = as_text(parameter.get("name")), api.follow(parameter.get("schema")) or parameter
        if (text := given.get(name)) and not _fits_as_text(text, api.document.node([schema])):
            yield RequestMismatch(f"{operation} does not take {quote(text)} as `{name}`", "", parameter)
    body = api.follow(operation.definition.get("requestBody"))
    kinds, sent = list(as_object(body.get("content"))), request.headers.get("content-type", "").partition(";")[0]
    if request.body and kinds and all("json" in kind for kind in kinds):
        if isinstance(parsed(f"[{request.body}]"), str):
            yield RequestMismatch(f"{operation} takes JSON, which the body is not", "", body)
        elif "json" not in sent.lower():
            yield RequestMismatch(
                f"{operation} takes {kinds[0]}, and the Content-Type is {sent or 'missing'}", "", body
            )


def _in_the_body(
    api: Api, operation: ApiOperation, request: UpstreamRequest, body: JsonObject
) -> Iterator[RequestMismatch]:
    if not request.body and body.get("required") is True:
        yield RequestMismatch(f"{operation} requires a body", f"{operation} body", body)
    schema = as_object(json_media(body).get("schema"))
    if request.json is None or not schema:
        return
    for violation in validator_of(api.for_requests(schema)).violations(request.json):
        value = reduce(getitem, violation.path, request.json)
        cause = f"{operation} {show_path(violation.path)} {violation.keyword}"
        part = _schema_at(api, schema, violation.path)
        yield RequestMismatch(f"the body does not fit {operation}: {violation}", cause, part, value, violation.keyword)


def _schema_at(api: Api, schema: JsonObject, path: JsonPath) -> JsonObject:
    """Return the schema of the value at a path, or the nearest one on the way there."""
    schema = api.follow(schema)
    for step in path:
        branches = [each for key in ("allOf", "anyOf", "oneOf") for each in as_list(schema.get(key))]
        inner = (
            each.get("items") if isinstance(step, int) else as_object(each.get("properties")).get(str(step))
            for each in (schema, *map(api.follow, branches))
        )
        if not (found := api.follow(next(filter(None, inner), None))):
            break
        schema = found
    return schema


def _fits_as_text(text: str, node: Node) -> bool:
    """Whether a query parameter's text stands for a value of its schema. Lists have too many spellings to tell."""
    value = parsed(f"[{text.lower()}]")
    readings = [text, *(value if isinstance(value, list) else ())]
    return any(
        form.type == "array" or any(form.admits(each) and each in (form.choices or [each]) for each in readings)
        for form in node.variants
    )
