"""The values of one call that an assertion can target: `result`, `error`, `text`, `json` and so on."""

from collections.abc import Callable, Iterable

from mcproof.expect.targets import FAILURE, STALL_MS
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, parsed
from mcproof.model.protocol import SERVER_INFO_KEY
from mcproof.model.replies import classify, texts_of
from mcproof.model.text import compact, quote
from mcproof.model.values import Json, JsonObject, as_object, objects_in

#: The facts of a successful call that come from its reply alone, which every recording has.
REPLY_ROOTS = ("result", "text", "json")
#: The members of a result that belong to the protocol, and say nothing about what the server did.
_MEMBERS = ("resultType", "ttlMs", "cacheScope")


def constant(value: Json) -> Callable[[], Json]:
    return lambda: value


def without_envelope(result: Json, expected: Iterable[Json] = ()) -> Json:
    """Return the result without its revision-specific members, except those that an expected value names."""
    if not isinstance(result, dict):
        return result
    wanted = [as_object(value) for value in expected]
    named = {key for value in wanted for key in value}
    kept = {key: item for key, item in result.items() if key in named or key not in _MEMBERS}
    meta = kept.get("_meta")
    if isinstance(meta, dict) and not any(SERVER_INFO_KEY in as_object(value.get("_meta")) for value in wanted):
        kept["_meta"] = {key: item for key, item in meta.items() if key != SERVER_INFO_KEY}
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
            raise Missing(f"there is no `result`: {classify(exchange).reason}")
        return exchange.reply["result"]

    def error() -> Json:
        # Null would say that all went well.
        if exchange.reply is None:
            raise Missing(f"there is no JSON-RPC reply: {classify(exchange).reason}")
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

    def response_tokens() -> int:
        # A host passes on the text or the structured content, and not both.
        whole = as_object(result())
        copies = ["".join(texts_of(whole)), compact(whole["structuredContent"]) if "structuredContent" in whole else ""]
        is_content = whole.keys() & {"content", "contents", "messages"}
        return -(-max(len(each.encode(errors="replace")) for each in (copies if is_content else [compact(whole)])) // 4)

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
        "response_tokens": response_tokens,
        STALL_MS: lambda: sum(part.stalled for part in rounds) * 1000,
        FAILURE: lambda: classify(exchange).reason,
        "progress": lambda: [
            message.get("params")
            for part in rounds
            for message in part.messages
            if message["method"] == "notifications/progress"
        ],
        "asked": lambda: [question for part in rounds for question in _questions(part)],
    }


def _questions(exchange: Exchange) -> list[JsonObject]:
    """Return the server's requests to the client, whether sent as messages or as `inputRequests`."""
    requests = [message for message in exchange.messages if "id" in message and message["method"] != "ping"]
    requests += objects_in(list(as_object(as_object(exchange.result).get("inputRequests")).values()))
    return [{"method": request.get("method"), "params": request.get("params", {})} for request in requests]
