"""How the steps that speak plain HTTP are written."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from mcproof.config.forms import Either, Field, MapOf, Record, Then
from mcproof.config.scalars import FLAG, LATE_TEXT, Value
from mcproof.config.yaml import Map
from mcproof.model.server import HEADER_TOKEN
from mcproof.model.source import Place
from mcproof.model.values import JsonObject


def _path(text: str, place: Place) -> str:
    parts = urlsplit(text)
    if parts.scheme or parts.netloc:
        raise ValueError("expected a path such as /health: a step can reach only its own server")
    return text


def _token(text: str, place: Place) -> str:
    if not HEADER_TOKEN.fullmatch(text):
        raise ValueError(f"`{text}` is no HTTP method")
    return text


def _headers(found: JsonObject, place: Place) -> JsonObject:
    for name, value in found.items():
        if not HEADER_TOKEN.fullmatch(name) or isinstance(value, dict | list):
            raise ValueError("a header has a name with no spaces, and text or null as its value")
    return found


def _one_body(written: Map) -> Iterator[tuple[str | None, str]]:
    if "json" in written and "body" in written:
        yield "body", "`body` cannot go with `json`"


def _only_true(flag: bool, place: Place) -> bool:
    if not flag:
        raise ValueError("`pins_host: false` checks nothing; remove it instead")
    return flag


_PATH = Then(LATE_TEXT, _path, fixed_only=True)
_REQUEST = Record(
    "an HTTP request",
    {
        "method": Field(Then(LATE_TEXT, _token, fixed_only=True), "By default GET, or POST with a body."),
        "path": Field(_PATH, "Relative to the server's URL, which is the default."),
        "headers": Field(Then(MapOf(Value()), _headers), "Added to the server's. Null leaves one out."),
        "body": Field(LATE_TEXT, "The body, as text."),
        "json": Field(Value(), "The body, as JSON."),
    },
    rule=_one_body,
)
HTTP_KEYS = {
    "http": Field(Either(Then(_PATH, lambda path, _: {"path": path}), _REQUEST), "A path to GET, or any request."),
    "pins_host": Field(Then(FLAG, _only_true), "The server must refuse a request with a foreign Host."),
}
