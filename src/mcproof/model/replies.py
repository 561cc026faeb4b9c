"""Answers two questions about a call: whether it worked, and what data it returned.

Both go by the protocol alone. `rules.reply_errors` adds what can only be guessed from a reply's wording.
"""

from enum import Enum, auto
from typing import NamedTuple

from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.paths import JsonPath, parsed
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_list, as_object, objects_in


class ReplyKind(Enum):
    SUCCESS = auto()
    #: A result with `isError`.
    TOOL_ERROR = auto()
    #: A JSON-RPC error.
    PROTOCOL_ERROR = auto()
    #: A status of 300 or more, with or without a JSON-RPC error in the body.
    HTTP_ERROR = auto()
    NEEDS_INPUT = auto()
    #: A reply with neither an error nor a result object.
    MALFORMED = auto()
    TIMEOUT = auto()
    CONNECTION_LOST = auto()
    #: No reply for another reason, such as an empty HTTP response.
    NO_ANSWER = auto()


class Classification(NamedTuple):
    kind: ReplyKind
    #: A noun phrase that can follow "got", such as "HTTP 404".
    summary: str
    #: A clause that says why the call did not succeed. Empty if it did.
    reason: str


class Payload(NamedTuple):
    #: The target by which a suite reaches the value.
    path: JsonPath
    value: Json


_UNANSWERED = {
    Outcome.TIMED_OUT: ReplyKind.TIMEOUT,
    Outcome.STILL_WORKING: ReplyKind.TIMEOUT,
    Outcome.DROPPED: ReplyKind.CONNECTION_LOST,
    Outcome.CLOSED: ReplyKind.CONNECTION_LOST,
}


def classify(exchange: Exchange) -> Classification:
    """Return how a request ended, with the wording that messages use for it."""
    if exchange.succeeded:
        return Classification(ReplyKind.SUCCESS, "a success", "")
    if exchange.error is not None:
        kind = ReplyKind.HTTP_ERROR if exchange.http_refused else ReplyKind.PROTOCOL_ERROR
        summary = f"error {exchange.code}: {quote(exchange.complaint)}"
        return Classification(kind, summary, f"the call got {summary}")
    if exchange.http is not None and exchange.http_refused:
        summary = f"HTTP {exchange.http.status}"
        return Classification(ReplyKind.HTTP_ERROR, summary, f"the call got {summary}")
    if exchange.is_error:
        reason = f"the tool reported an error: {quote(exchange.complaint)}"
        return Classification(ReplyKind.TOOL_ERROR, "an `isError` result", reason)
    if exchange.needs_input:
        return Classification(ReplyKind.NEEDS_INPUT, "a request for input", "the server never stopped asking for input")
    if exchange.reply is not None:
        reason = f"the reply has no result object: {quote(exchange.reply)}"
        return Classification(ReplyKind.MALFORMED, "a reply with no result object", reason)
    reason = f"no answer came: the server {exchange.trouble}" if exchange.trouble else "no answer came"
    return Classification(_UNANSWERED.get(exchange.outcome, ReplyKind.NO_ANSWER), "no answer", reason)


def payload(result: Json) -> Payload:
    """Return a result's data: its structured content, or else its JSON text parsed, or else its plain text."""
    result = as_object(result)
    texts = texts_of(result)
    structured = result.get("structuredContent")
    # An SDK wraps returned text in an object with one member. The text is then the data, and may itself be JSON.
    if isinstance(structured, dict) and [*structured.values()] != texts:
        return Payload(("result", "structuredContent"), structured)
    values = list(map(parsed, texts))
    if values != texts and len(values) == 1:
        return Payload(("json",), values[0])
    if values != texts:
        member = next(name for name in ("contents", "content", "messages") if name in result)
        return Payload(("result", member), list(map(_parsed_text, as_list(result[member]))))
    if texts:
        return Payload(("text",), "\n".join(texts))
    return Payload(("result",), {key: value for key, value in result.items() if key not in ("_meta", "ttlMs")})


def _parsed_text(block: Json) -> JsonObject:
    """Return only the text of a block or a prompt's message, parsed. One with no text stays, to keep the indexes."""
    block = as_object(block)
    if isinstance(block.get("text"), str):
        return {"text": parsed(block["text"])}
    text = as_object(block.get("content")).get("text")
    return {"content": {"text": parsed(text)}} if isinstance(text, str) else {}


def texts_of(result: JsonObject) -> list[str]:
    """Return the text blocks of a tool's result, a resource or a prompt."""
    messages = [as_object(message.get("content")) for message in objects_in(result.get("messages"))]
    blocks = [*objects_in(result.get("content")), *objects_in(result.get("contents")), *messages]
    return [block["text"] for block in blocks if isinstance(block.get("text"), str)]


def rejected_status(exchange: Exchange) -> int | None:
    """The HTTP status, if it kept a call from reaching the server's own code."""
    status = exchange.http.status if exchange.http else 0
    return status if status in (401, 429) or status >= 500 else None
