"""OpenAI's Chat Completions API, which Ollama, llama.cpp and vLLM also serve."""

from typing import Any

import msgspec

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

_STOPS: dict[str, Stop] = {"length": "cut", "content_filter": "refused"}


def client_of(package: Any, endpoint: Endpoint, **settings: Any) -> Any:
    return package.AsyncOpenAI(api_key=endpoint.key, **settings)


def create_method_of(client: Any) -> Any:
    return client.chat.completions.with_raw_response.create


def body_of(request: JsonObject, endpoint: Endpoint) -> JsonObject:
    messages = [{"role": "system", "content": request["system"]}] if request["system"] else []
    messages += [part for message in request["messages"] for part in _messages(message)]
    # OpenAI's reasoning models refuse the old name, and not every other server knows the new one.
    limit = "max_completion_tokens" if endpoint.has_vendor_model else "max_tokens"
    body = {"messages": messages, limit: request["max_output_tokens"]}
    if request["tools"]:
        functions = [
            {"name": tool["name"], "description": tool["description"], "parameters": object_schema(tool["schema"])}
            for tool in request["tools"]
        ]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def _messages(message: JsonObject) -> list[JsonObject]:
    if message["role"] == "user":
        return [{"role": "user", "content": message["text"]}]
    if message["role"] == "tool":
        # This API has no flag for a failure.
        return [
            {"role": "tool", "tool_call_id": each["id"], "content": "Error: " * each["is_error"] + each["text"]}
            for each in message["results"]
        ]
    # Malformed arguments go back as `{}`, since local servers parse the history and fail on them.
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": compact(call["args"])}}
        for call in message["calls"]
    ]
    assistant = {
        "role": "assistant",
        "content": message["text"] or (None if calls else ""),
        **message.get("native", {}),
    }
    return [{**assistant, "tool_calls": calls} if calls else assistant]


def reply_of(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    choices = objects_in(as_object(body).get("choices"))
    if not choices or not isinstance(message := choices[0].get("message"), dict):
        raise NoModelReply
    usage, refusal, content = as_object(body.get("usage")), as_text(message.get("refusal")), message.get("content")
    cache = as_object(usage.get("prompt_tokens_details"))
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    reply = ModelReply(
        text=as_text(content) or "".join(as_text(part.get("text")) for part in objects_in(content)) or refusal,
        calls=with_unique_ids([_call(call) for call in objects_in(message.get("tool_calls"))], request),
        stop="refused" if refusal else _STOPS.get(as_text(choices[0].get("finish_reason")), "done"),
        usage=usage_of(*counts, cache.get("cached_tokens"), cache.get("cache_write_tokens")),
    )
    if as_text(message.get("reasoning_content")):
        reply["native"] = {"reasoning_content": message["reasoning_content"]}
    return reply


def _call(tool_call: JsonObject) -> ToolCall:
    function = as_object(tool_call.get("function"))
    call = ToolCall(id=as_text(tool_call.get("id")), name=as_text(function.get("name")), args={})
    given = function.get("arguments")
    text = given if isinstance(given, str) else "" if given is None else compact(given)
    try:
        args = msgspec.json.decode(text.strip() or "{}")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        args = None
    if isinstance(args, dict):
        call["args"] = args
    else:
        call["malformed"] = text
    return call
