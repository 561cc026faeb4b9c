"""Anthropic's Messages API."""

from typing import Any

from mcproof.features.agents.models import (
    ModelReply,
    NoModelReply,
    Stop,
    ToolCall,
    object_schema,
    usage_of,
    with_unique_ids,
)
from mcproof.features.agents.providers.endpoints import Endpoint
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in

_STOPS: dict[str, Stop] = {
    "max_tokens": "cut",
    "model_context_window_exceeded": "full",
    "refusal": "refused",
    "pause_turn": "paused",
    "schema_enforcement_failed": "invalid",
}

_TOKEN_KINDS = ("input", "output", "cache_read_input", "cache_creation_input")


def client_of(package: Any, endpoint: Endpoint, **settings: Any) -> Any:
    return package.AsyncAnthropic(**{"auth_token" if endpoint.is_token else "api_key": endpoint.key}, **settings)


def create_method_of(client: Any) -> Any:
    return client.messages.with_raw_response.create


def body_of(request: JsonObject, endpoint: Endpoint) -> JsonObject:
    body = {"max_tokens": request["max_output_tokens"], "messages": [_message(each) for each in request["messages"]]}
    if request["system"]:
        body["system"] = request["system"]
    if request["tools"]:
        body["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": object_schema(tool["schema"])}
            for tool in request["tools"]
        ]
    return body


def _message(message: JsonObject) -> JsonObject:
    if message["role"] == "user":
        return {"role": "user", "content": message["text"]}
    if message["role"] == "tool":
        # The results of one turn go in one message, or the model learns not to call tools in parallel.
        results = [
            {"type": "tool_result", "tool_use_id": each["id"], "content": each["text"], "is_error": each["is_error"]}
            for each in message["results"]
        ]
        return {"role": "user", "content": results}
    # The API refuses a text block that is blank.
    blocks = [{"type": "text", "text": message["text"]}] if message["text"].strip() else []
    blocks += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["args"]} for c in message["calls"]]
    return {"role": "assistant", "content": message.get("native", blocks)}


def reply_of(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    if not isinstance(as_object(body).get("content"), list):
        raise NoModelReply
    blocks, usage = objects_in(body["content"]), as_object(body.get("usage"))
    counted = usage_of(*(usage.get(f"{key}_tokens") for key in _TOKEN_KINDS))
    if counted is not None:
        counted["input"] += counted["cache_read"] + counted["cache_write"]
    reply = ModelReply(
        text="".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text"),
        calls=with_unique_ids([_call(block) for block in blocks if block.get("type") == "tool_use"], request),
        stop=_STOPS.get(as_text(body.get("stop_reason")), "done"),
        usage=counted,
    )
    if any(block.get("type") not in ("text", "tool_use") for block in blocks):
        reply["native"] = blocks
    return reply


def _call(block: JsonObject) -> ToolCall:
    call = ToolCall(id=as_text(block.get("id")), name=as_text(block.get("name")), args=as_object(block.get("input")))
    if not isinstance(block.get("input"), dict):
        call["malformed"] = compact(block.get("input"))
    return call
