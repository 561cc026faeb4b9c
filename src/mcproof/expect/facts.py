"""What an assertion can see of one call."""

from collections.abc import Callable, Iterable

from mcproof.expect.targets import FAILURE, STALL_MS
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, parsed
from mcproof.model.protocol import META_PREFIX
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_object, objects_in

# The members of a result that belong to the protocol, and that say nothing of what the server did.


_MEMBERS = ("resultType", "ttlMs", "cacheScope")
_SERVER_INFO = f"{META_PREFIX}serverInfo"


def without_envelope(result: Json, expected: Iterable[Json] = ()) -> Json:
    """The result as it reads in every revision, but with what an expected value names."""
    if not isinstance(result, dict):
        return result
    wanted = [as_object(value) for value in expected]
    named = {key for value in wanted for key in value}
    kept = {key: item for key, item in result.items() if key in named or key not in _MEMBERS}
    meta = kept.get("_meta")
    if isinstance(meta, dict) and not any(_SERVER_INFO in as_object(value.get("_meta")) for value in wanted):
        kept["_meta"] = {key: item for key, item in meta.items() if key != _SERVER_INFO}
        if not kept["_meta"] and "_meta" not in named:
            del kept["_meta"]
    # False is its default, which some SDKs write out and others do not.
    if "isError" in named:
        kept.setdefault("isError", False)
    elif kept.get("isError") is False:
        del kept["isError"]
    return kept


def facts_of_exchange(exchange: Exchange) -> dict[str, Callable[[], Json]]:
    rounds = (*exchange.after, exchange)

    def result() -> Json:
        if exchange.reply is None or "result" not in exchange.reply:
            raise Missing(f"there is no `result`: {failure_of(exchange)}")
        return exchange.reply["result"]

    def error() -> Json:
        # Null would say that all went well.
        if exchange.reply is None:
            raise Missing(f"there is no JSON-RPC reply: {failure_of(exchange)}")
        return exchange.error

    def text() -> str:
        if not (texts := texts_of(as_object(result()))):
            raise Missing(f"the result has no text: {quote(exchange.result)}")
        return "\n".join(texts)

    def json() -> Json:
        values = [value for text in texts_of(as_object(result())) if (value := parsed(text)) is not text]
        if not values:
            raise Missing(f"no text in the result is a JSON object or array: {quote(text())}")
        return values[0]

    def http() -> Json:
        if exchange.http is None:
            raise Missing("there is no `http`: this server is reached over stdio")
        return {"status": exchange.http.status, "headers": dict(exchange.http.headers)}

    return {
        "result": result,
        "error": error,
        "outcome": lambda: "refused" if exchange.refused else "success",
        "text": text,
        "json": json,
        "http": http,
        "latency_ms": lambda: round(sum(part.elapsed - part.stalled for part in rounds) * 1000, 3),
        STALL_MS: lambda: sum(part.stalled for part in rounds) * 1000,
        FAILURE: lambda: "" if exchange.succeeded else failure_of(exchange),
        "progress": lambda: [
            message.get("params")
            for part in rounds
            for message in part.messages
            if message["method"] == "notifications/progress"
        ],
        "asked": lambda: [question for part in rounds for question in _questions(part)],
    }


def texts_of(result: JsonObject) -> list[str]:
    """The text of a tool's result, a resource or a prompt."""
    messages = [as_object(message.get("content")) for message in objects_in(result.get("messages"))]
    blocks = [*objects_in(result.get("content")), *objects_in(result.get("contents")), *messages]
    return [block["text"] for block in blocks if isinstance(block.get("text"), str)]


def _questions(exchange: Exchange) -> list[JsonObject]:
    """What the server asked of the client, which reads the same in both styles."""
    requests = [message for message in exchange.messages if "id" in message and message["method"] != "ping"]
    requests += objects_in(list(as_object(as_object(exchange.result).get("inputRequests")).values()))
    return [{"method": request.get("method"), "params": request.get("params", {})} for request in requests]


def failure_of(exchange: Exchange) -> str:
    """Why the call did not succeed."""
    if exchange.error is not None:
        return f"the call got error {exchange.code}: {quote(exchange.complaint)}"
    if exchange.http is not None and exchange.http_refused:
        return f"the call got HTTP {exchange.http.status}"
    if exchange.is_error:
        return f"the tool reported an error: {quote(exchange.complaint)}"
    if exchange.needs_input:
        return "the server never stopped asking for input"
    if exchange.reply is not None:
        return f"the reply has no result object: {quote(exchange.reply)}"
    return f"no answer came: the server {exchange.trouble}" if exchange.trouble else "no answer came"
