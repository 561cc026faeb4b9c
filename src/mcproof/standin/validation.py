"""Checks a request against its operation in an OpenAPI description."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import NamedTuple

from mcproof.model.paths import parsed, show_path
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject, as_object, as_text
from mcproof.schema.nodes import Node
from mcproof.schema.validate import validator_of
from mcproof.standin.openapi import Api, Operation, json_media


class Mismatch(NamedTuple):
    problem: str
    #: The same for each request with this fault.
    cause: str
    #: The offending value, if one is at fault, and the keyword of the body's schema that it breaks.
    value: Json = None
    keyword: str = ""


def mismatches(api: Api, operation: Operation, request: UpstreamRequest) -> Iterator[Mismatch]:
    """Raises UnusableSchema."""
    for parameter in operation.parameters:
        name, place = as_text(parameter.get("name")), parameter.get("in")
        is_required, cause = parameter.get("required") is True, f"{operation} {name}"
        # Swagger 2 has the schema's keywords on the parameter itself.
        schema = api.follow(parameter.get("schema")) or parameter
        if place == "body":
            yield from _in_the_body(api, operation, request, parameter)
        elif place == "header" and is_required and name.lower() not in request.headers:
            yield Mismatch(f"{operation} requires the header `{name}`", cause)
        elif place == "query" and schema.get("type") != "object":
            values = [value for key, value in request.query if key.partition("[")[0] == name.partition("[")[0]]
            if is_required and not values:
                yield Mismatch(f"{operation} requires the query parameter `{name}`", cause)
            elif values and not _fits_as_text(values[0], api.document.node([schema])):
                yield Mismatch(f"{operation} does not take this `{name}`", cause, values[0])
    yield from _in_the_body(api, operation, request, api.follow(operation.definition.get("requestBody")))


def _in_the_body(api: Api, operation: Operation, request: UpstreamRequest, body: JsonObject) -> Iterator[Mismatch]:
    if not request.body and body.get("required") is True:
        yield Mismatch(f"{operation} requires a body", f"{operation} body")
    schema = as_object(json_media(body).get("schema"))
    if request.json is None or not schema:
        return
    for violation in validator_of(api.for_requests(schema)).violations(request.json):
        value = reduce(getitem, violation.path, request.json)
        cause = f"{operation} {show_path(violation.path)} {violation.keyword}"
        yield Mismatch(f"the body does not fit {operation}: {violation}", cause, value, violation.keyword)


def _fits_as_text(text: str, node: Node) -> bool:
    """Whether a query parameter's text stands for a value of its schema. Lists have too many spellings to tell."""
    value = parsed(f"[{text.lower()}]")
    readings = [text, *(value if isinstance(value, list) else ())]
    return any(
        form.type == "array" or any(form.admits(each) and each in (form.choices or [each]) for each in readings)
        for form in node.variants
    )
