"""Language models, and the provider-neutral request and reply that recordings store.

A request has `system`, `tools` (each a `name`, a `description` and a `schema`), `messages` and `max_output_tokens`.
A message is `{role: user, text}`, `{role: tool, results: [{id, text, is_error}]}`, or a reply with `role: assistant`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

from mcproof.model.errors import CouldNotRun
from mcproof.model.templates import as_words
from mcproof.model.text import count
from mcproof.model.values import Json, JsonObject, as_object

#: Why a turn ended. `done` may come with calls, `cut` ran out of output tokens, `full` ran out of context, and
#: `invalid` output must be discarded.
Stop = Literal["done", "cut", "full", "refused", "paused", "invalid"]

UNKNOWN = "Describe it under `models`, or write it as anthropic/ID, openai/ID, gemini/ID or ollama/ID."


class ToolCall(TypedDict):
    id: str
    name: str
    #: Empty if the arguments were malformed.
    args: JsonObject
    #: The text that the model wrote in place of an object.
    malformed: NotRequired[str]
    #: What the provider put on the call and needs back, such as Gemini's thought signature.
    native: NotRequired[JsonObject]


class TokenUsage(TypedDict):
    #: Includes the tokens read from the cache and written to it.
    input: int
    output: int
    cache_read: int
    cache_write: int


class ModelReply(TypedDict):
    text: str
    calls: list[ToolCall]
    stop: Stop
    #: None if the provider did not report it.
    usage: TokenUsage | None
    #: Content that the provider needs back unchanged, such as signed reasoning.
    native: NotRequired[Json]


class NoModelReply(Exception):
    """The endpoint answered with something that is not its API's reply."""


def usage_of(input: Json, output: Json, cache_read: Json = 0, cache_write: Json = 0) -> TokenUsage | None:
    """Return the token counts, or None if any is not a whole number of zero or more."""
    counts = [input, output, cache_read or 0, cache_write or 0]
    if not all(type(number) is int and number >= 0 for number in counts):
        return None
    return TokenUsage(input=input, output=output, cache_read=counts[2], cache_write=counts[3])


def object_schema(schema: Json) -> JsonObject:
    """Add `type` and `properties`, which the APIs require and a tool with no arguments often leaves out."""
    return {"type": "object", "properties": {}, **as_object(schema)}


def with_unique_ids(calls: list[ToolCall], request: JsonObject) -> list[ToolCall]:
    """Give each call a unique id for its result to name. Some local servers omit ids or repeat one."""
    taken = {call["id"] for message in request["messages"] for call in message.get("calls", ())}
    for number, call in enumerate(calls):
        if not call["id"] or call["id"] in taken:
            call["id"] = f"call_{len(request['messages'])}_{number}"
        taken.add(call["id"])
    return calls


@dataclass(frozen=True, kw_only=True)
class Model:
    #: The model's name in the suite.
    name: str
    #: `anthropic`, `openai`, `gemini`, `ollama` or `scripted`.
    provider: str
    id: str
    base_url: str = ""
    api_key_env: str = ""
    #: `chat` or `responses`. If empty, the address decides.
    api: str = ""
    max_output_tokens: int = 4096
    options: JsonObject = field(default_factory=dict)
    retries: int = 2
    timeout: float = 300.0
    price: JsonObject | None = None
    script: list[JsonObject] = field(default_factory=list)


def provider_of(name: str) -> tuple[str, str] | None:
    """Return the provider and its id for the model, if the name alone identifies them."""
    if prefixed := re.fullmatch(r"(anthropic|openai|gemini|ollama)/(.+)", name):
        return prefixed[1], prefixed[2]
    if name.startswith("claude-"):
        return "anthropic", name
    if name.startswith("gemini-"):
        return "gemini", name
    return ("openai", name) if re.match(r"gpt-|chatgpt-|ft:gpt-|o\d", name) else None


def model_named(name: str, declared: Mapping[str, Json]) -> Model | None:
    """Resolve a name against the suite's `models`, which are `declared`. Return None for an unknown model."""
    settings = declared.get(name, {})
    id = settings.get("id", name)
    if "script" in settings:
        provider = "scripted"
    elif "provider" in settings or "base_url" in settings:
        # A gateway's ids, such as `openai/gpt-oss-20b`, go to it whole.
        provider = settings.get("provider", "openai")
    elif known := provider_of(id):
        provider, id = known
    else:
        return None
    return Model(**{**settings, "name": name, "provider": provider, "id": id})


def ask_scripted(model: Model, request: JsonObject) -> ModelReply:
    """Return a scripted model's next turn. Each conversation starts the script again. Raises CouldNotRun."""
    messages = request["messages"]
    turns = [turn for turn in model.script if as_words(turn.get("when", "")) in messages[0]["text"]]
    taken = sum(message["role"] == "assistant" for message in messages)
    if taken >= len(turns):
        raise CouldNotRun(
            f"the script of `{model.name}` has {count(len(turns), 'turn')} for this prompt, and needs more"
        )
    turn, tokens = turns[taken], turns[taken].get("tokens", {})
    result = "\n".join(each["text"] for each in messages[-1].get("results", ()))
    calls = [ToolCall(id="", name=call["tool"], args=call.get("args", {})) for call in turn.get("call", ())]
    return ModelReply(
        text=as_words(turn.get("say", "")).replace("{{result}}", result),
        calls=with_unique_ids(calls, request),
        stop="done",
        usage=usage_of(tokens.get("input"), tokens.get("output")),
    )
