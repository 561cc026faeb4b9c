"""What each revision wants around a request: `_meta` fields and HTTP headers."""

import base64
import re
from collections.abc import Iterator

from mcproof import __version__
from mcproof.model.exchange import Exchange, Session
from mcproof.model.revisions import META_PREFIX
from mcproof.model.server import HEADER_TOKEN, Transport
from mcproof.model.values import Json, JsonObject, as_object

CLIENT_INFO = {"name": "mcproof", "version": __version__}
VERSION_HEADER = "MCP-Protocol-Version"
_PLAIN_VALUE = re.compile(r"(?!=\?base64\?.*\?=$)(?:[!-~](?:[ -~]*[!-~])?)?")


def params_for(session: Session, params: Json, meta: JsonObject | None = None) -> Json:
    """The params with the revision's own `_meta`. What the caller put there wins."""
    if session.modern:
        meta = {
            f"{META_PREFIX}protocolVersion": session.revision,
            f"{META_PREFIX}clientCapabilities": session.client_capabilities,
            f"{META_PREFIX}clientInfo": CLIENT_INFO,
            **(meta or {}),
        }
    if not meta or not isinstance(params, dict | None):
        return params
    params = params or {}
    return {**params, "_meta": {**meta, **as_object(params.get("_meta"))}}


def headers_for(session: Session, exchange: Exchange) -> dict[str, str]:
    """The headers that mirror a request's body. Those of a handshake-era session are the wire's."""
    if session.transport is not Transport.HTTP or not session.modern:
        return {}
    headers = {VERSION_HEADER: session.revision}
    if exchange.method:
        headers["Mcp-Method"] = _header_value(exchange.method)
    if exchange.target is not None:
        headers["Mcp-Name"] = _header_value(exchange.target)
    elif exchange.method.startswith("tasks/") and isinstance(task := exchange.params.get("taskId"), str):
        headers["Mcp-Name"] = _header_value(task)
    if tool := session.tool_of(exchange):
        headers.update(_param_headers(tool.input_schema, exchange.params.get("arguments")))
    return headers


def _param_headers(schema: JsonObject, arguments: Json) -> Iterator[tuple[str, str]]:
    for key, value in as_object(arguments).items():
        inner = as_object(as_object(schema.get("properties")).get(key))
        name = inner.get("x-mcp-header")
        if isinstance(value, dict):
            yield from _param_headers(inner, value)
        elif isinstance(name, str) and HEADER_TOKEN.fullmatch(name) and isinstance(value, str | int):
            yield f"Mcp-Param-{name}", _header_value(value if isinstance(value, str) else str(value).lower())


def _header_value(text: str) -> str:
    if _PLAIN_VALUE.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="
