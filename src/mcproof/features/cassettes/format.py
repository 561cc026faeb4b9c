"""Reads and writes a cassette's file, and gives requests and responses the form that it holds."""

import base64
import binascii
import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from mcproof.config.forms import Field, ListOf, MapOf, Record, Then, read_literal_file
from mcproof.config.hosts import checked_header
from mcproof.config.scalars import TEXT, Value, whole_number
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text, write_atomically
from mcproof.model.paths import parsed
from mcproof.model.server import is_loopback
from mcproof.model.source import Place
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject, numbers_in

FORMAT, KIND = 1, "mcproof cassette"
#: Headers that describe one transfer, or differ each time, or are meant for browsers.
_NOT_KEPT = re.compile(
    r"date|server|via|age|vary|expires|pragma|connection|keep-alive|alt-svc|nel|report-to|set-cookie|transfer-encoding"
    r"|content-(?:length|encoding|md5|digest)|(?:cf|access-control|cross-origin|x-amz-cf|x-envoy)-.*"
    r"|x-(?:powered-by|served-by|runtime|timer|frame-options|xss-protection|content-type-options)"
    r"|.*(?:rate-?limit|request-?id|correlation|trace|cache|timing|response-time|-policy|transport-security).*"
)


@dataclass(eq=False)
class Interaction:
    request: JsonObject
    response: JsonObject
    place: Place | None = None


#: The suite's path from the cassette, the test's name, and its cell. What a server sends as it starts has no test.
SectionKey = tuple[str, str, str]
Cassette = dict[SectionKey, list[Interaction]]


def request_of(request: UpstreamRequest, data: bytes) -> JsonObject:
    """Headers are left out, since any may be a credential. So is a port on loopback, which differs between runs."""
    host = "localhost" if is_on_loopback(request) else request.host.lower()
    found: JsonObject = {
        "method": request.method,
        "url": f"{request.scheme}://{host}{request.target.partition('?')[0]}",
    }
    found |= {"query": _by_name(request.query)} if request.query else {}
    kind = request.headers.get("content-type", "")
    if request.json is not None and _is_strict_json(request.json):
        return found | {"json": request.json}
    if boundary := re.search(r'boundary="?([^";]+)', kind):
        parts = (part.partition(b"\r\n\r\n") for part in data.split(f"--{boundary[1]}".encode())[1:-1])
        return found | {"parts": [[_text(head.strip()), _text(body[:-2])] for head, _, body in parts]}
    if "x-www-form-urlencoded" in kind and "=" in request.body:
        return found | {"form": _by_name(parse_qsl(request.body, keep_blank_values=True))}
    return found | ({"body": _text(data)} if data else {})


def _is_strict_json(value: Json) -> bool:
    """`NaN` and `1e999` are parsed, but would not be read back from the file as they were."""
    return all(isinstance(number, int) or math.isfinite(number) for number in numbers_in(value))


def is_on_loopback(request: UpstreamRequest) -> bool:
    try:
        return is_loopback(urlsplit(request.url).hostname or "")
    except ValueError:
        return False


def _by_name(pairs: Iterable[tuple[str, str]]) -> JsonObject:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each[0] if len(each) == 1 else each for name, each in sorted(values.items())}


def _text(data: bytes) -> str:
    """A request is only compared, so a digest can stand for binary data."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"{len(data)} bytes, SHA-256 {base64.b32encode(hashlib.sha256(data).digest()).decode().rstrip('=')}"


def response_of(route: JsonObject) -> JsonObject:
    """Convert the real API's answer, whose `body` is bytes."""
    headers = {name: value for name, value in sorted(route["headers"].items()) if not _NOT_KEPT.fullmatch(name)}
    # A cookie that had expired by the replay would not be sent back.
    cookies = [re.sub(r"(?i); *expires=[^;]*", "", cookie) for cookie in route["cookies"]]
    found = {
        key: value for key, value in (("status", route["status"]), ("headers", headers), ("cookies", cookies)) if value
    }
    try:
        text = route["body"].decode()
    except UnicodeDecodeError:
        return found | {"base64": route["body"]}
    # A file that is downloaded keeps its bytes, even if it holds JSON.
    is_json = "json" in headers.get("content-type", "") and (value := parsed(text)) is not text
    is_json = is_json and _is_strict_json(value)
    return found | ({"json": value} if is_json else {"body": text} if text else {})


def _version(number: int, place: Place) -> int:
    if number > FORMAT:
        raise ValueError(f"this mcproof reads cassettes of format {FORMAT}. Upgrade it, or record again")
    return number


def _kind(text: str, place: Place) -> str:
    if text != KIND:
        raise ValueError(f"this is no cassette, whose `kind` is `{KIND}`")
    return text


def _bytes(text: str, place: Place) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except binascii.Error:
        raise ValueError("this is not base64") from None


_REQUIRED_TEXT = Field(TEXT, "", required=True)
_REQUEST = Record(
    "a request",
    {
        **dict.fromkeys(("method", "url"), _REQUIRED_TEXT),
        **dict.fromkeys(("query", "form"), Field(MapOf(Value()), "")),
        "parts": Field(Value(list), ""),
        "json": Field(Value(), ""),
        "body": Field(TEXT, ""),
    },
)
_RESPONSE = Record(
    "a response",
    {
        "status": Field(whole_number(200, 999), "", required=True),
        "headers": Field(Then(MapOf(TEXT), lambda found, _: dict(checked_header(*h) for h in found.items())), ""),
        "cookies": Field(ListOf(Then(TEXT, lambda value, _: checked_header("Set-Cookie", value)[1])), ""),
        "json": Field(Value(), ""),
        "body": Field(TEXT, ""),
        "base64": Field(Then(TEXT, _bytes), ""),
    },
)
_INTERACTION = Record(
    "an interaction", {"request": Field(_REQUEST, "", required=True), "response": Field(_RESPONSE, "", required=True)}
)
_SECTION = Record(
    "a section",
    {
        "suite": _REQUIRED_TEXT,
        **dict.fromkeys(("test", "cell"), Field(TEXT, "")),
        "interactions": Field(ListOf(Then(_INTERACTION, lambda found, at: Interaction(**found, place=at))), "", True),
    },
)
_FILE = Record(
    "a cassette",
    {
        "format": Field(Then(whole_number(1), _version), "", required=True),
        "kind": Field(Then(TEXT, _kind), "", required=True),
        "sections": Field(ListOf(_SECTION), "", required=True),
    },
)


def read_cassette(path: Path) -> Cassette:
    """An empty file is an empty cassette. Raises UsageError."""
    if re.match(r'.{0,40}"mcproof recording"', read_text(path)):
        raise UsageError(f"{path}:1: this is a recording, for --record and --replay, and no cassette")
    cassette: Cassette = {}
    for section in read_literal_file(path, _FILE).get("sections", ()):
        key = section["suite"], section.get("test", ""), section.get("cell", "")
        cassette.setdefault(key, []).extend(section["interactions"])
    return cassette


def written(interaction: Interaction) -> JsonObject:
    response = interaction.response
    binary = {"base64": base64.b64encode(response["base64"]).decode()} if "base64" in response else {}
    return {"request": interaction.request, "response": response | binary}


def write_cassette(path: Path, cassette: Cassette) -> None:
    """Raises UsageError."""
    sections = [
        {name: part for name, part in zip(("suite", "test", "cell"), key, strict=True) if part}
        | {"interactions": [written(each) for each in interactions]}
        for key, interactions in sorted(cassette.items())
        if interactions
    ]
    document = {"format": FORMAT, "kind": KIND, "sections": sections}
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n", read_cassette)
