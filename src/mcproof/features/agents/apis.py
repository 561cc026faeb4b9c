"""Translates the provider-neutral request and reply to and from each model API. There is no I/O here.

Whatever a provider adds to its turn is kept as `native` and sent back, since it may refuse a conversation without it.
"""

from collections.abc import Callable
from typing import NamedTuple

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
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in


def _tools(request: JsonObject, schema_key: str) -> list[JsonObject]:
    return [
        {"name": tool["name"], "description": tool["description"], schema_key: object_schema(tool["schema"])}
        for tool in request["tools"]
    ]


def _extras(holder: JsonObject, *known: str) -> JsonObject:
    return {key: value for key, value in holder.items() if key not in known and value not in (None, "", [], {})}


# Anthropic's Messages API.

_ANTHROPIC_STOPS: dict[str, Stop] = {
    "max_tokens": "cut",
    "model_context_window_exceeded": "full",
    "refusal": "refused",
    "pause_turn": "paused",
    "schema_enforcement_failed": "invalid",
}

_TOKEN_KINDS = ("input", "output", "cache_read_input", "cache_creation_input")


def _anthropic_body(request: JsonObject) -> JsonObject:
    body = {
        "max_tokens": request["max_output_tokens"],
        "messages": [_anthropic_message(each) for each in request["messages"]],
    }
    if request["system"]:
        body["system"] = request["system"]
    if request["tools"]:
        body["tools"] = _tools(request, "input_schema")
    return body


def _anthropic_message(message: JsonObject) -> JsonObject:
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


def _anthropic_reply(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    if not isinstance(as_object(body).get("content"), list):
        raise NoModelReply
    blocks, usage = objects_in(body["content"]), as_object(body.get("usage"))
    counted = usage_of(*(usage.get(f"{key}_tokens") for key in _TOKEN_KINDS))
    if counted is not None:
        counted["input"] += counted["cache_read"] + counted["cache_write"]
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    reply = ModelReply(
        text="".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text"),
        calls=with_unique_ids([_anthropic_call(block) for block in uses], request),
        stop=_ANTHROPIC_STOPS.get(as_text(body.get("stop_reason")), "done"),
        usage=counted,
    )
    for block, call in zip(uses, reply["calls"], strict=True):
        block.update(id=call["id"], input=call["args"])
    if any(_extras(block, "type", "text", "id", "name", "input") for block in blocks):
        reply["native"] = [
            block for block in blocks if block.get("type") != "text" or as_text(block.get("text")).strip()
        ]
    return reply


def _anthropic_call(block: JsonObject) -> ToolCall:
    call = ToolCall(id=as_text(block.get("id")), name=as_text(block.get("name")), args=as_object(block.get("input")))
    if not isinstance(block.get("input"), dict):
        call["malformed"] = compact(block.get("input"))
    return call


# OpenAI's Chat Completions API, which Google, Ollama, llama.cpp and vLLM also serve.

_CHAT_STOPS: dict[str, Stop] = {"length": "cut", "content_filter": "refused", "function_call_filter": "invalid"}
#: The members of a reply's message that are translated, or that OpenAI does not take back as it gave them.
_CHAT_MEMBERS = ("role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call")


def _chat_body(request: JsonObject) -> JsonObject:
    messages = [{"role": "system", "content": request["system"]}] if request["system"] else []
    messages += [part for message in request["messages"] for part in _chat_messages(message)]
    body = {"messages": messages, "max_tokens": request["max_output_tokens"]}
    if request["tools"]:
        body["tools"] = [{"type": "function", "function": function} for function in _tools(request, "parameters")]
    return body


def _chat_messages(message: JsonObject) -> list[JsonObject]:
    if message["role"] == "user":
        return [{"role": "user", "content": message["text"]}]
    if message["role"] == "tool":
        return [{"role": "tool", "tool_call_id": each["id"], "content": _output(each)} for each in message["results"]]
    # Malformed arguments go back as `{}`, since local servers parse the history and fail on them.
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": compact(call["args"])}}
        | call.get("native", {})
        for call in message["calls"]
    ]
    assistant = {
        "role": "assistant",
        "content": message["text"] or (None if calls else ""),
        **message.get("native", {}),
    }
    return [{**assistant, "tool_calls": calls} if calls else assistant]


def _output(result: JsonObject) -> str:
    """Return a result's text. OpenAI's APIs have no flag for a failure."""
    return f"Error: {result['text']}" if result["is_error"] else str(result["text"])


def _chat_reply(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    choice = next(iter(objects_in(as_object(body).get("choices"))), {})
    # Google writes its own reason after a colon, and sends no message when it has filtered the reply.
    stop = _CHAT_STOPS.get(as_text(choice.get("finish_reason")).partition(":")[0], "done")
    if stop == "done" and not isinstance(choice.get("message"), dict):
        raise NoModelReply
    message, usage = as_object(choice.get("message")), as_object(body.get("usage"))
    refusal, content = as_text(message.get("refusal")), message.get("content")
    cache = as_object(usage.get("prompt_tokens_details"))
    input, output, total = (usage.get(f"{key}_tokens") for key in ("prompt", "completion", "total"))
    if type(input) is int and type(total) is int and total >= input:
        # Google bills thinking as output, and counts it only in the total.
        output = max(total - input, output if type(output) is int else 0)
    reply = ModelReply(
        text=as_text(content) or "".join(as_text(part.get("text")) for part in objects_in(content)) or refusal,
        calls=with_unique_ids([_chat_call(call) for call in objects_in(message.get("tool_calls"))], request),
        stop="refused" if refusal else stop,
        usage=usage_of(input, output, cache.get("cached_tokens"), cache.get("cache_write_tokens")),
    )
    if extras := _extras(message, *_CHAT_MEMBERS):
        reply["native"] = extras
    return reply


def _chat_call(tool_call: JsonObject) -> ToolCall:
    call = _function_call(tool_call.get("id"), as_object(tool_call.get("function")))
    if extras := _extras(tool_call, "id", "type", "function", "index"):
        call["native"] = extras
    return call


def _function_call(id: Json, function: JsonObject) -> ToolCall:
    call = ToolCall(id=as_text(id), name=as_text(function.get("name")), args={})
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


# OpenAI's Responses API. Its current models take function tools only here.

_FEWEST_OUTPUT_TOKENS = 16


def _responses_body(request: JsonObject) -> JsonObject:
    body = {
        "input": [item for message in request["messages"] for item in _responses_items(message)],
        "max_output_tokens": max(request["max_output_tokens"], _FEWEST_OUTPUT_TOKENS),
        # OpenAI would otherwise keep the conversation. Reasoning comes back encrypted without `include`,
        # which models that do not reason refuse.
        "store": False,
    }
    if request["system"]:
        body["instructions"] = request["system"]
    if request["tools"]:
        # By default this API makes a schema strict, and so every optional argument required.
        body["tools"] = [{"type": "function", **tool, "strict": False} for tool in _tools(request, "parameters")]
    return body


def _responses_items(message: JsonObject) -> list[JsonObject]:
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": each["id"], "output": _output(each)}
            for each in message["results"]
        ]
    return list(message.get("native") or [{"role": message["role"], "content": message["text"]}])


def _responses_reply(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    status = as_object(body).get("status", "completed")
    if status not in ("completed", "incomplete") or not isinstance(as_object(body).get("output"), list):
        raise NoModelReply
    items, usage = objects_in(body["output"]), as_object(body.get("usage"))
    messages = [item for item in items if item.get("type") == "message"]
    answers = [item for item in messages if item.get("phase") != "commentary"] or messages
    parts = [part for item in answers for part in objects_in(item.get("content"))]
    refusal = "".join(as_text(part.get("refusal")) for part in parts)
    is_filtered = as_object(body.get("incomplete_details")).get("reason") == "content_filter"
    uses = [item for item in items if item.get("type") == "function_call"]
    calls = with_unique_ids([_function_call(item.get("call_id"), item) for item in uses], request)
    for item, call in zip(uses, calls, strict=True):
        item.update(call_id=call["id"], arguments=compact(call["args"]))
    cache = as_object(usage.get("input_tokens_details"))
    counts = usage.get("input_tokens"), usage.get("output_tokens")
    return ModelReply(
        text="".join(as_text(part.get("text")) for part in parts) or refusal,
        calls=calls,
        stop="refused" if refusal or is_filtered else "cut" if status == "incomplete" else "done",
        usage=usage_of(*counts, cache.get("cached_tokens"), cache.get("cache_write_tokens")),
        native=_self_contained(items),
    )


def _self_contained(items: list[JsonObject]) -> list[JsonObject]:
    """Leave out reasoning that is only an id of something that was not stored, and the ids that depend on it."""
    kept = [i for i in items if i.get("type") != "reasoning" or i.get("encrypted_content") or i.get("content")]
    return items if kept == items else [{key: item[key] for key in item if key != "id"} for item in kept]


class ModelApi(NamedTuple):
    title: str
    #: The client package, which is also the name of mcproof's extra.
    package: str
    #: The attribute of that package's client that makes the request.
    resource: str
    body: Callable[[JsonObject], JsonObject]
    reply: Callable[[Json, JsonObject], ModelReply]


APIS = {
    "messages": ModelApi("Messages", "anthropic", "messages", _anthropic_body, _anthropic_reply),
    "chat": ModelApi("Chat Completions", "openai", "chat.completions", _chat_body, _chat_reply),
    "responses": ModelApi("Responses", "openai", "responses", _responses_body, _responses_reply),
}
