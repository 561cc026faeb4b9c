"""Asks a real model through its vendor's client package, which retries as that provider documents."""

import asyncio
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from mcproof.features.agents.models import (
    Model,
    ModelReply,
    NoModelReply,
    Stop,
    ToolCall,
    object_schema,
    provider_of,
    usage_of,
    with_unique_ids,
)
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, Skipped
from mcproof.model.server import is_loopback
from mcproof.model.text import compact, count, fence
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in

_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
#: The client packages require a key, and would use the environment's if they were given none.
NO_KEY = "no-key"


class Endpoint(NamedTuple):
    #: The name of the client package: `anthropic` or `openai`.
    api: str
    url: str
    key: str
    #: The key goes to Anthropic's API as a bearer token.
    is_token: bool = False
    has_vendor_model: bool = False

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")


def endpoint_of(model: Model, environment: Mapping[str, str]) -> Endpoint:
    """Return the model's endpoint. Raises Skipped or CouldNotRun.

    A suite's own `base_url` gets no key that the suite does not name.
    """
    api = "openai" if model.provider == "ollama" else model.provider
    custom_url = model.base_url or (_ollama_url(environment) if model.provider == "ollama" else "")
    url = custom_url or environment.get(f"{api.upper()}_BASE_URL", "").strip() or _VENDOR_URLS[api]
    if custom_url.rstrip("/") == _VENDOR_URLS[api]:
        custom_url = ""
    usual = [f"{api.upper()}_API_KEY", *(["ANTHROPIC_AUTH_TOKEN"] if api == "anthropic" else [])]
    names = [model.api_key_env] if model.api_key_env else [] if custom_url else usual
    name = next((name for name in names if environment.get(name, "").strip()), "")
    key = environment[name].strip() if name else NO_KEY
    if not (key.isascii() and key.isprintable()):
        raise CouldNotRun(f"{name} has a character in it that no key has")
    is_vendor_model = model.provider != "ollama" and "/" not in model.id and provider_of(model.id) is not None
    endpoint = Endpoint(api, url, key, name == "ANTHROPIC_AUTH_TOKEN", is_vendor_model or url == _VENDOR_URLS[api])
    try:
        needs_key = model.api_key_env or not (endpoint.is_local or custom_url)
    except ValueError as error:
        raise CouldNotRun(f"the address of the model `{model.name}` is not a valid URL: {error}") from None
    if needs_key and not name:
        raise Skipped(f"the model `{model.name}` needs a key: set {names[0]}")
    return endpoint


def _ollama_url(environment: Mapping[str, str]) -> str:
    """Return Ollama's URL from OLLAMA_HOST, which may leave out the scheme, and then also the port."""
    host = environment.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdecimal() else f"http://{host}:11434"
    return f"{host}/v1"


_ADVICE = {
    400: "If it refuses a tool, `mcproof lint --host {api}` says why",
    401: "Check its key",
    404: "Check the model's id and the endpoint's path",
}


async def ask(model: Model, request: JsonObject, environment: Mapping[str, str]) -> ModelReply:
    """Send one request, and return the model's reply. Raises Skipped or CouldNotRun."""
    endpoint = endpoint_of(model, environment)
    try:
        # The import takes seconds, during which the calls of concurrent tests must not time out.
        package = await asyncio.to_thread(import_module, endpoint.api)
    except ImportError:
        needs = f"the package `{endpoint.api}`: install mcproof with its `{endpoint.api}` extra"
        raise Skipped(f"the model `{model.name}` needs {needs}") from None

    def masked(text: str) -> str:
        return fence((text if endpoint.key == NO_KEY else text.replace(endpoint.key, "[masked]")).strip())

    try:
        async with clock.timeout(model.timeout):
            text = await _post(package, model, endpoint, request)
        return (_anthropic_reply if endpoint.api == "anthropic" else _openai_reply)(_parsed(text), request)
    except (TimeoutError, package.APITimeoutError):
        problem = f"did not answer in time ({model.timeout:g} s). If it is only slow, raise its `timeout`"
    except package.APIStatusError as error:
        body = as_object(error.body)
        message = as_text(as_object(body.get("error")).get("message") or body.get("message")) or error.response.text
        problem = f"answered HTTP {error.status_code}: {masked(message)}"
        if error.status_code in _ADVICE:
            problem += ". " + _ADVICE[error.status_code].format(api=endpoint.api)
    except package.APIConnectionError as error:
        cause = masked(str(error.__cause__ or "") or str(error))
        problem = f"could not be reached in {count(model.retries + 1, 'attempt')}: {cause}"
    except NoModelReply:
        problem = f"sent something that is no reply of the {endpoint.api} API: {masked(text)}"
    raise CouldNotRun(f"the provider of the model `{model.name}` {problem}")


async def _post(package: Any, model: Model, endpoint: Endpoint, request: JsonObject) -> str:
    body = _anthropic_body(request) if endpoint.api == "anthropic" else _openai_body(request, endpoint)
    # A server's text may hold half of a surrogate pair, which cannot be sent.
    body = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"), parse_constant=str)
    # A redirect would forward the key, and a proxy cannot reach this machine's own ports.
    http = package.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not endpoint.is_local)
    settings = {"base_url": endpoint.url, "max_retries": model.retries, "timeout": model.timeout, "http_client": http}
    settings["auth_token" if endpoint.is_token and endpoint.api == "anthropic" else "api_key"] = endpoint.key
    async with (package.AsyncAnthropic if endpoint.api == "anthropic" else package.AsyncOpenAI)(**settings) as client:
        resource = client.messages if endpoint.api == "anthropic" else client.chat.completions
        response = await resource.with_raw_response.create(model=model.id, **body, extra_body=model.options)
        return str(response.http_response.text)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        raise NoModelReply from None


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
        body["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": object_schema(tool["schema"])}
            for tool in request["tools"]
        ]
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
    reply = ModelReply(
        text="".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text"),
        calls=with_unique_ids([_anthropic_call(block) for block in blocks if block.get("type") == "tool_use"], request),
        stop=_ANTHROPIC_STOPS.get(as_text(body.get("stop_reason")), "done"),
        usage=counted,
    )
    if any(block.get("type") not in ("text", "tool_use") for block in blocks):
        reply["native"] = blocks
    return reply


def _anthropic_call(block: JsonObject) -> ToolCall:
    call = ToolCall(id=as_text(block.get("id")), name=as_text(block.get("name")), args=as_object(block.get("input")))
    if not isinstance(block.get("input"), dict):
        call["malformed"] = compact(block.get("input"))
    return call


# OpenAI's Chat Completions API, which Ollama, llama.cpp and vLLM also serve.

_OPENAI_STOPS: dict[str, Stop] = {"length": "cut", "content_filter": "refused"}


def _openai_body(request: JsonObject, endpoint: Endpoint) -> JsonObject:
    messages = [{"role": "system", "content": request["system"]}] if request["system"] else []
    messages += [part for message in request["messages"] for part in _openai_messages(message)]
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


def _openai_messages(message: JsonObject) -> list[JsonObject]:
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


def _openai_reply(body: Json, request: JsonObject) -> ModelReply:
    """Translate a response body. Raises NoModelReply."""
    choices = objects_in(as_object(body).get("choices"))
    if not choices or not isinstance(message := choices[0].get("message"), dict):
        raise NoModelReply
    usage, refusal, content = as_object(body.get("usage")), as_text(message.get("refusal")), message.get("content")
    cache = as_object(usage.get("prompt_tokens_details"))
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    reply = ModelReply(
        text=as_text(content) or "".join(as_text(part.get("text")) for part in objects_in(content)) or refusal,
        calls=with_unique_ids([_openai_call(call) for call in objects_in(message.get("tool_calls"))], request),
        stop="refused" if refusal else _OPENAI_STOPS.get(as_text(choices[0].get("finish_reason")), "done"),
        usage=usage_of(*counts, cache.get("cached_tokens"), cache.get("cache_write_tokens")),
    )
    if as_text(message.get("reasoning_content")):
        reply["native"] = {"reasoning_content": message["reasoning_content"]}
    return reply


def _openai_call(tool_call: JsonObject) -> ToolCall:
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
