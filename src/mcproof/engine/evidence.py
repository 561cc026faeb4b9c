"""Turns an exchange into what a report shows of it."""

from mcproof.client.link import FIRST_ID
from mcproof.model.exchange import Exchange
from mcproof.model.revisions import META_PREFIX
from mcproof.model.values import Json, JsonObject, as_object


def repro_of(exchange: Exchange) -> list[JsonObject]:
    """The messages that bring the exchange about, without what every request has."""
    return [_step(earlier, several=bool(exchange.after)) for earlier in (*exchange.after, exchange)]


def _step(exchange: Exchange, *, several: bool) -> JsonObject:
    if (change := exchange.change) is None:
        return _message(exchange, several=several)
    http = {"http": {"method": change.method, "headers": dict(change.headers)}}
    return _message(exchange, several=several) | http if change.method == "POST" else http


def _message(exchange: Exchange, *, several: bool) -> JsonObject:
    if exchange.raw is not None:
        return {"raw": exchange.raw.decode(errors="backslashreplace")}
    step: JsonObject = {"method": exchange.method, "params": exchange.request.get("params", {})}
    if "_meta" in exchange.params:
        meta = {k: v for k, v in as_object(exchange.params["_meta"]).items() if not k.startswith(META_PREFIX)}
        step["params"] = {k: v for k, v in {**exchange.params, "_meta": meta}.items() if k != "_meta" or v}
    id = exchange.request.get("id")
    if exchange.is_notification:
        step["notification"] = True
    elif several or type(id) is not int or not FIRST_ID <= id < 2**31:
        step["id"] = id
    if exchange.split_at:
        step["split_at"] = exchange.split_at
    return step


def reply_of(exchange: Exchange) -> Json:
    if exchange.reply is not None:
        return exchange.reply
    if exchange.http is not None and exchange.http_refused:
        return f"HTTP {exchange.http.status}: {exchange.complaint}".removesuffix(": ")
    if exchange.http is not None and exchange.change is not None:
        return f"HTTP {exchange.http.status} {exchange.http.media_type}".rstrip()
    return None
