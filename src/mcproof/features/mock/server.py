"""Answers requests from a mock file, in both protocol generations and with any `--fault`. No I/O."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from mcproof.expect.compare import difference
from mcproof.features.mock.catalog import MockCatalog, MockTool
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS
from mcproof.model.paths import Missing
from mcproof.model.protocol import CAPABILITIES_KEY, MODERN, SERVER_INFO_KEY, VERSION_KEY, is_modern
from mcproof.model.templates import Template, as_words, fill
from mcproof.model.text import QUOTED, clip, compact
from mcproof.model.values import Json, JsonObject, as_object, objects_in
from mcproof.schema.validate import UnusableSchema, validator_of

SPELLINGS = "none, hang, wedged, slow:<ms> or recover-after:<n>"
_CACHED = (*LISTINGS, "resources/read", "server/discover")


class MockFault:
    """A way for the mock to misbehave on purpose. Raises ValueError for an unknown spelling."""

    def __init__(self, spelling: str = "none") -> None:
        match = re.fullmatch(r"none|hang|wedged|(?:slow|recover-after):(\d{1,9})", spelling)
        if match is None:
            raise ValueError(f"`{spelling}` is not one of {SPELLINGS}")
        self._kind = spelling.partition(":")[0]
        self._number = int(match[1] or 0)
        self._calls = 0

    def delay(self, method: str) -> float:
        """Returns how many seconds to delay the response to this request, which may be infinite."""
        is_call = method == "tools/call"
        self._calls += is_call
        if self._kind == "wedged":
            return math.inf if self._calls else 0
        if not is_call:
            return 0
        if self._kind == "hang" or (self._kind == "recover-after" and self._calls <= self._number):
            return math.inf
        return self._number / 1000 if self._kind == "slow" else 0


@dataclass(frozen=True)
class MockReply:
    """The mock's reply to one message, whether from a mock file or from a recording."""

    #: The response, or None if there is none.
    body: Json
    delay: float = 0
    #: The messages that follow the response.
    later: Sequence[JsonObject] = ()
    #: The recorded line, if any. It may give an HTTP status, or say how a call with no response ended.
    recorded: JsonObject = field(default_factory=dict)


NO_REPLY = MockReply(None)


class Channel(Protocol):
    """The transport's destination for the replies to one client message."""

    def send(self, message: JsonObject) -> None:
        """Sends a message ahead of the response."""

    def finish(self, reply: MockReply) -> None: ...


class MockError(Exception):
    def __init__(self, code: int, message: str, data: Json = None) -> None:
        self.error = {"code": code, "message": clip(message, 300), **({} if data is None else {"data": data})}


@dataclass
class Peer:
    """The mock's state for one client."""

    #: Agreed by `initialize`. None until then, and always in 2026-07-28.
    revision: str | None = None


def error_reply(id: Json, code: int, message: str) -> MockReply:
    return MockReply({"jsonrpc": "2.0", "id": id, "error": MockError(code, message).error})


def in_modern_form(method: str, result: JsonObject, meta: JsonObject) -> JsonObject:
    """Adds the members that 2026-07-28 requires of a result."""
    caching = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHED else {}
    return {**result, **caching, "resultType": "complete", "_meta": meta}


class MockServer:
    def __init__(
        self, catalog: MockCatalog, fault: MockFault, revisions: tuple[str, ...], log: Callable[[JsonObject], None]
    ) -> None:
        self.catalog = catalog
        self.revisions = revisions
        self.handshakes = [revision for revision in revisions if not is_modern(revision)]
        self._fault = fault
        self._log = log
        self._info = {"name": catalog.name, "version": catalog.version}
        offered = {"tools": True, "resources": catalog.resources, "prompts": catalog.prompts}
        self._capabilities: JsonObject = {name: {} for name, items in offered.items() if items}

    def respond(self, message: Json, peer: Peer) -> MockReply | None:
        """Returns None for a message that gets no response."""
        if isinstance(message, list) and message and peer.revision == "2025-03-26":
            replies = [reply for item in message if (reply := self.respond(as_object(item), peer))]
            return MockReply([reply.body for reply in replies], max(r.delay for r in replies)) if replies else None
        request = as_object(message)
        id = request.get("id") if type(request.get("id")) in (str, int) else None
        if "method" not in request and ("result" in request or "error" in request):
            return None
        bad_id = id is None and "id" in request
        if request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str) or bad_id:
            return error_reply(id, codes.INVALID_REQUEST, "Not a JSON-RPC 2.0 request")
        method, params = request["method"], request.get("params", {})
        self._log({"method": method, "params": params})
        if id is None:
            return None
        delay = self._fault.delay(method)
        try:
            result, own_delay = self._serve(method, params, peer)
        except MockError as refusal:
            return MockReply({"jsonrpc": "2.0", "id": id, "error": refusal.error}, delay)
        key = "result" if result.keys() != {"error"} else "error"
        return MockReply({"jsonrpc": "2.0", "id": id, key: result.get("error", result)}, delay + own_delay)

    def _serve(self, method: str, params: Json, peer: Peer) -> tuple[JsonObject, float]:
        if not isinstance(params, dict):
            raise MockError(codes.INVALID_PARAMS, "`params` must be an object")
        if method == "initialize":
            return self._initialize(params, peer), 0
        revision = self._revision_of(method, as_object(params.get("_meta")), peer)
        if method == "tools/call":
            result, delay = self._call(params, revision)
        else:
            result, delay = self._look_up(method, params, revision), 0
        if is_modern(revision) and "error" not in result:
            result = in_modern_form(method, result, {**result.get("_meta", {}), SERVER_INFO_KEY: self._info})
        return result, delay

    def _initialize(self, params: JsonObject, peer: Peer) -> JsonObject:
        asked = params.get("protocolVersion")
        if not isinstance(asked, str):
            raise MockError(codes.INVALID_PARAMS, "`protocolVersion` must be a string")
        if not self.handshakes:
            raise self._unsupported(asked)
        peer.revision = asked if asked in self.handshakes else self.handshakes[-1]
        return {"protocolVersion": peer.revision, "serverInfo": self._info, **self._introduction()}

    def _introduction(self) -> JsonObject:
        instructions = {"instructions": self.catalog.instructions} if self.catalog.instructions else {}
        return {"capabilities": self._capabilities, **instructions}

    def _unsupported(self, asked: str) -> MockError:
        data = {"supported": list(self.revisions), "requested": asked}
        return MockError(codes.UNSUPPORTED_VERSION, f"This server speaks {', '.join(self.revisions)}", data)

    def _revision_of(self, method: str, meta: JsonObject, peer: Peer) -> str:
        if MODERN not in self.revisions or (
            VERSION_KEY not in meta and (peer.revision or method == "ping") and self.handshakes
        ):
            return peer.revision or self.handshakes[-1]
        if not isinstance(meta.get(VERSION_KEY), str) or not isinstance(meta.get(CAPABILITIES_KEY), dict):
            raise MockError(codes.INVALID_PARAMS, f"`_meta` needs {VERSION_KEY} and {CAPABILITIES_KEY}")
        if meta[VERSION_KEY] != MODERN:
            raise self._unsupported(meta[VERSION_KEY])
        return MODERN

    def _look_up(self, method: str, params: JsonObject, revision: str) -> JsonObject:
        catalog, modern = self.catalog, is_modern(revision)
        if method == ("server/discover" if modern else "ping"):
            return {"supportedVersions": list(self.revisions), **self._introduction()} if modern else {}
        offered = method.partition("/")[0] in self._capabilities
        if offered and method.endswith("/list") and params.get("cursor") is not None:
            raise MockError(codes.INVALID_PARAMS, "Invalid cursor")
        match method if offered else None:
            case "tools/list":
                return {"tools": [tool.definition for tool in catalog.tools.values()]}
            case "resources/list":
                return {"resources": [definition for definition, _ in catalog.resources.values()]}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "prompts/list":
                return {"prompts": [definition for definition, _ in catalog.prompts.values()]}
            case "resources/read":
                return self._read(_text(params, "uri"), modern)
            case "prompts/get":
                return self._prompt(_text(params, "name"), _arguments(params))
        raise MockError(codes.METHOD_NOT_FOUND, "Method not found")

    def _read(self, uri: str, modern: bool) -> JsonObject:
        if uri not in self.catalog.resources:
            raise MockError(
                codes.INVALID_PARAMS if modern else codes.RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri}
            )
        return {"contents": [self.catalog.resources[uri][1]]}

    def _prompt(self, name: str, arguments: JsonObject) -> JsonObject:
        if name not in self.catalog.prompts:
            raise MockError(codes.INVALID_PARAMS, f"Unknown prompt: {name}")
        definition, text = self.catalog.prompts[name]
        for argument in objects_in(definition.get("arguments")):
            if argument.get("required") and argument.get("name") not in arguments:
                raise MockError(codes.INVALID_PARAMS, f"Missing argument: {argument.get('name')}")
        if not all(isinstance(value, str) for value in arguments.values()):
            raise MockError(codes.INVALID_PARAMS, "A prompt's arguments must be strings")
        return {"messages": [{"role": "user", "content": _render({"type": "text", "text": text}, arguments)}]}

    def _call(self, params: JsonObject, revision: str) -> tuple[JsonObject, float]:
        name, arguments = _text(params, "name"), _arguments(params)
        if (tool := self.catalog.tools.get(name)) is None:
            raise MockError(codes.INVALID_PARAMS, f"Unknown tool: {name}")
        if problem := _problem_with(tool, arguments):
            if revision < "2025-11-25":
                raise MockError(codes.INVALID_PARAMS, problem)
            return {"content": [{"type": "text", "text": problem}], "isError": True}, 0
        choice = next(c for c in tool.responses if not difference(c.get("when", {}), arguments, subset=True))
        if "error" in choice:
            return {"error": _render(choice["error"], arguments)}, choice.get("delay", 0)
        result = _render(choice["response"], arguments)
        if "content" not in result:
            structured = [result["structuredContent"]] if "structuredContent" in result else []
            result["content"] = [{"type": "text", "text": compact(value)} for value in structured]
        return result, choice.get("delay", 0)


def _text(params: JsonObject, key: str) -> str:
    if not isinstance(text := params.get(key), str):
        raise MockError(codes.INVALID_PARAMS, f"`{key}` must be a string")
    return text


def _arguments(params: JsonObject) -> JsonObject:
    if not isinstance(arguments := params.get("arguments"), dict | None):
        raise MockError(codes.INVALID_PARAMS, "`arguments` must be an object")
    return arguments or {}


def _problem_with(tool: MockTool, arguments: JsonObject) -> str:
    try:
        violations = validator_of(tool.definition["inputSchema"]).violations(arguments)
    except UnusableSchema:
        return ""
    said = "; ".join(QUOTED.sub(lambda match: clip(match[1], 100), str(violation)) for violation in violations)
    return said and f"Invalid arguments: {said}"


def _render(value: Json, arguments: JsonObject, key: str = "") -> Json:
    """Fills in `${args.NAME}`. A missing argument is empty inside text, and removes a member that is nothing else."""
    if isinstance(value, dict):
        members = {name: _render(item, arguments, name) for name, item in value.items()}
        return {name: item for name, item in members.items() if item is not None or value[name] is None}
    if isinstance(value, list):
        return [_render(item, arguments) for item in value]
    if not isinstance(value, Template):
        return value
    parts = []
    for part in value.parts:
        try:
            parts.append(fill(Template((part,)), {"args": arguments}))
        except Missing:
            parts.append(None)
    if len(parts) == 1 and key not in ("text", "message"):
        return parts[0]
    return "".join("" if part is None else as_words(part) for part in parts)
