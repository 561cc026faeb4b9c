"""The lines of a recording. Each is a JSON object, and docs/recordings.md describes its members.

A call's line holds one message of the client's and all that came back for it, without the ids and tokens that
differ from run to run. So the same calls give the same lines, whichever client made them.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from mcproof.model.exchange import HttpReply, Outcome
from mcproof.model.revisions import META_PREFIX, NEWEST_HANDSHAKE
from mcproof.model.subscriptions import SUBSCRIPTION_ID
from mcproof.model.templates import as_words
from mcproof.model.values import Json, JsonObject, as_object, objects_in

Line: TypeAlias = JsonObject

OPENINGS = ("initialize", "server/discover")
INITIALIZED = "notifications/initialized"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
SESSION_HEADER = "mcp-session-id"

#: How a request ended that drew no reply.
ENDINGS = {
    Outcome.UNAWAITED: "not awaited",
    Outcome.TIMED_OUT: "timed out",
    Outcome.STILL_WORKING: "still working",
    Outcome.NO_ANSWER: "no answer",
    Outcome.DROPPED: "dropped",
    Outcome.CLOSED: "closed",
}

_OF_EVERY_REQUEST = {
    "progressToken",
    *(f"{META_PREFIX}{name}" for name in ("protocolVersion", "clientCapabilities", "clientInfo")),
}
#: The headers that a client acts on. Most others differ from one reply to the next.
KEPT_HEADERS = ("content-type", "location", "retry-after", "www-authenticate")


def own_params(method: str, params: Json) -> Json:
    """A request's params, without what tells only of the client or of this one sending."""
    if method in OPENINGS:
        return None
    if not isinstance(params, dict):
        return params
    kept = {key: value for key, value in params.items() if key != "requestId" or method != CANCELLED}
    if isinstance(meta := kept.get("_meta"), dict):
        kept["_meta"] = {key: value for key, value in meta.items() if key not in _OF_EVERY_REQUEST}
        if not kept["_meta"]:
            del kept["_meta"]
    return kept or None


def http_of(reply: HttpReply, *, with_body: bool) -> JsonObject:
    headers = {name: reply.headers[name] for name in KEPT_HEADERS if name in reply.headers}
    body = {"body": reply.body.decode(errors="replace")} if with_body and reply.body else {}
    return {"status": reply.status, "headers": headers, **body}


def http_reply(http: JsonObject) -> HttpReply:
    return HttpReply(http["status"], as_object(http.get("headers")), http.get("body", "").encode(errors="replace"))


def message_of(message: JsonObject) -> JsonObject:
    """A request or a notification of the server's. A request is told by its `answer`, which is null until given."""
    kept, params = {"method": as_words(message["method"])}, message.get("params")
    if isinstance(params, dict):
        params = {key: value for key, value in params.items() if key != "progressToken" or kept["method"] != PROGRESS}
        if SUBSCRIPTION_ID in as_object(params.get("_meta")):
            params["_meta"] = {**params["_meta"], SUBSCRIPTION_ID: None}
    return kept | ({} if params is None else {"params": params}) | ({"answer": None} if "id" in message else {})


def as_sent(kept: JsonObject, request: JsonObject, subscription: Json) -> JsonObject | None:
    """The server's message as it would come during this request, or None if it would not. A request needs an id yet."""
    message, params = {"jsonrpc": "2.0", "method": kept["method"]}, kept.get("params")
    if kept["method"] == PROGRESS:
        token = as_object(as_object(request.get("params")).get("_meta")).get("progressToken")
        if token is None:
            return None
        params = {"progressToken": token, **as_object(params)}
    if SUBSCRIPTION_ID in (meta := as_object(as_object(params).get("_meta"))):
        if subscription is None:
            return None
        params = {**as_object(params), "_meta": {**meta, SUBSCRIPTION_ID: subscription}}
    return message if params is None else {**message, "params": params}


def outcome_of(response: JsonObject) -> JsonObject:
    """The `result` or the `error` of a response, or of a line. Empty if it has neither."""
    return {key: response[key] for key in ("result", "error") if key in response}


def opening_among(lines: Iterable[Line]) -> Line:
    """The line that settled the revision. A client of 2026-07-28 need send none, so one may have to be made up."""
    capabilities: JsonObject = {}
    for line in filter(succeeded, lines):
        if "revision" in line:
            return line
        if (kind := line["method"].partition("/")[0]) in ("tools", "resources", "prompts"):
            capabilities[kind] = {}
    info = {"name": "recording", "version": "0"}
    result = {"protocolVersion": NEWEST_HANDSHAKE, "capabilities": capabilities, "serverInfo": info}
    return {"method": "initialize", "transport": "stdio", "revision": NEWEST_HANDSHAKE, "result": result}


def gist_of_answer(result: Json) -> Json:
    """What a reply may depend on in a client's answer: what the user or the model said, and not the client's roots."""
    return {key: value for key, value in as_object(result).items() if key in ("action", "content")}


def was_turned_away(line: Line) -> bool:
    """Whether it had to be sent again: for want of a token, of a session, or of patience."""
    return as_object(line.get("http")).get("status") in (401, 404, 429)


def succeeded(line: Line) -> bool:
    return isinstance(line.get("result"), dict) and line["result"].get("isError") is not True


def messages_in(line: Line) -> Iterator[JsonObject]:
    yield from objects_in(line.get("before"))
    yield from objects_in(line.get("after"))
