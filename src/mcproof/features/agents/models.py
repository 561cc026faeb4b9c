"""Language models behind one provider-neutral request and reply: their names, endpoints, turns, prices and scripts.

A request has `system`, `tools` (each a `name`, a `description` and a `schema`), `messages` and `max_output_tokens`.
A message is `{role: user, text}`, `{role: tool, results: [{id, text, is_error}]}`, or a reply with `role: assistant`.

The table holds the makers' standard list prices in US dollars for a million tokens, as checked on 2026-12-25.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired, TypedDict
from urllib.parse import urlsplit

from mcproof.model.errors import CouldNotRun, Skipped
from mcproof.model.server import is_loopback
from mcproof.model.templates import as_words
from mcproof.model.text import count
from mcproof.model.values import Json, JsonObject, as_object

# One turn of a conversation, in the form that every provider is translated to and that recordings hold.


#: `done` may come with calls. `cut` ran out of output tokens, and `full` of context. `invalid` must be discarded.
Stop = Literal["done", "cut", "full", "refused", "paused", "invalid"]


class ToolCall(TypedDict):
    id: str
    name: str
    #: Empty if they were malformed.
    args: JsonObject
    #: What the model wrote in place of an object.
    malformed: NotRequired[str]


class Usage(TypedDict):
    #: Those read from the cache and written to it included.
    input: int
    output: int
    cache_read: int
    cache_write: int


class ModelReply(TypedDict):
    text: str
    calls: list[ToolCall]
    stop: Stop
    #: None if the provider did not report it.
    usage: Usage | None
    #: What the provider needs back unchanged, such as signed reasoning.
    native: NotRequired[Json]


class NoModelReply(Exception):
    """The endpoint answered with something that is not its API's reply."""


def usage_of(input: Json, output: Json, cache_read: Json = 0, cache_write: Json = 0) -> Usage | None:
    counts = [input, output, cache_read or 0, cache_write or 0]
    if not all(type(number) is int and number >= 0 for number in counts):
        return None
    return Usage(input=input, output=output, cache_read=counts[2], cache_write=counts[3])


def object_schema(schema: Json) -> JsonObject:
    """Both APIs demand these two members, which a tool with no arguments often leaves out."""
    return {"type": "object", "properties": {}, **as_object(schema)}


def with_own_ids(calls: list[ToolCall], request: JsonObject) -> list[ToolCall]:
    """Some local servers give calls no id, or all the same one, and a result must name its call."""
    taken = {call["id"] for message in request["messages"] for call in message.get("calls", ())}
    for number, call in enumerate(calls):
        if not call["id"] or call["id"] in taken:
            call["id"] = f"call_{len(request['messages'])}_{number}"
        taken.add(call["id"])
    return calls


# Which model a name stands for.


UNKNOWN = "Describe it under `models`, or write it as anthropic/ID, openai/ID or ollama/ID."


@dataclass(frozen=True, kw_only=True)
class Model:
    #: What the suite calls it.
    name: str
    #: `anthropic`, `openai`, `ollama` or `scripted`.
    provider: str
    id: str
    base_url: str = ""
    api_key_env: str = ""
    max_output_tokens: int = 4096
    options: JsonObject = field(default_factory=dict)
    retries: int = 2
    timeout: float = 300.0
    price: JsonObject | None = None
    script: list[JsonObject] = field(default_factory=list)


def provider_of(name: str) -> tuple[str, str] | None:
    """The provider and its own id for the model, where the name alone tells."""
    if prefixed := re.fullmatch(r"(anthropic|openai|ollama)/(.+)", name):
        return prefixed[1], prefixed[2]
    if name.startswith("claude-"):
        return "anthropic", name
    return ("openai", name) if re.match(r"gpt-|chatgpt-|ft:gpt-|o\d", name) else None


def model_named(name: str, declared: Mapping[str, Json]) -> Model | None:
    """`declared` is the suite's `models`."""
    written = declared.get(name, {})
    id = written.get("id", name)
    if "script" in written:
        provider = "scripted"
    elif "provider" in written or "base_url" in written:
        # A gateway's ids, such as `openai/gpt-oss-20b`, go to it whole.
        provider = written.get("provider", "openai")
    elif known := provider_of(id):
        provider, id = known
    else:
        return None
    return Model(**{**written, "name": name, "provider": provider, "id": id})


# Where a model is, and the key that may be sent there.


_MAKERS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
#: The packages insist on a key, and would take the environment's if they were given none.
NO_KEY = "no-key"


class Endpoint(NamedTuple):
    #: The package that speaks to it.
    api: str
    url: str
    key: str
    #: The key goes to Anthropic's API as a bearer token.
    is_token: bool = False
    has_makers_model: bool = False

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")


def endpoint_of(model: Model, environment: Mapping[str, str]) -> Endpoint:
    """A suite's own `base_url` gets no key that the suite does not name. Raises Skipped or CouldNotRun."""
    api = "openai" if model.provider == "ollama" else model.provider
    own = model.base_url or (_ollama(environment) if model.provider == "ollama" else "")
    url = own or environment.get(f"{api.upper()}_BASE_URL", "").strip() or _MAKERS[api]
    if own.rstrip("/") == _MAKERS[api]:
        own = ""
    usual = [f"{api.upper()}_API_KEY", *(["ANTHROPIC_AUTH_TOKEN"] if api == "anthropic" else [])]
    names = [model.api_key_env] if model.api_key_env else [] if own else usual
    name = next((name for name in names if environment.get(name, "").strip()), "")
    key = environment[name].strip() if name else NO_KEY
    if not (key.isascii() and key.isprintable()):
        raise CouldNotRun(f"{name} has a character in it that no key has")
    makers = model.provider != "ollama" and "/" not in model.id and provider_of(model.id) is not None
    endpoint = Endpoint(api, url, key, name == "ANTHROPIC_AUTH_TOKEN", makers or url == _MAKERS[api])
    try:
        needs_key = model.api_key_env or not (endpoint.is_local or own)
    except ValueError as error:
        raise CouldNotRun(f"the address of the model `{model.name}` is not a valid URL: {error}") from None
    if needs_key and not name:
        raise Skipped(f"the model `{model.name}` needs a key: set {names[0]}")
    return endpoint


def _ollama(environment: Mapping[str, str]) -> str:
    """OLLAMA_HOST may leave out the scheme, and then the port."""
    host = environment.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdecimal() else f"http://{host}:11434"
    return f"{host}/v1"


# What reported tokens cost.


class Price(NamedTuple):
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    #: A request with more input tokens is billed at other rates.
    up_to: float = math.inf


_OPUS = Price(5, 25, 0.5, 6.25)
_PRICES = {
    "claude-fable-5-1": Price(10, 50, 0.25, 12.5),
    "claude-fable-5": Price(10, 50, 1, 12.5),
    "claude-opus-5-5": Price(4, 20, 0.2, 5),
    "claude-opus-5": _OPUS,
    "claude-opus-4-8": _OPUS,
    "claude-opus-4-7": _OPUS,
    "claude-opus-4-6": _OPUS,
    "claude-opus-4-5": _OPUS,
    "claude-sonnet-5": Price(2, 10, 0.2, 2.5),
    "claude-sonnet-4-6": Price(3, 15, 0.3, 3.75),
    "claude-sonnet-4-5": Price(3, 15, 0.3, 3.75, up_to=200_000),
    "claude-haiku-4-5": Price(1, 5, 0.1, 1.25),
    "gpt-5.5": Price(5, 30, 0.5, up_to=272_000),
    "gpt-5.4": Price(2.5, 15, 0.25, up_to=272_000),
    "gpt-5.4-mini": Price(0.75, 4.5, 0.075),
    "gpt-5.4-nano": Price(0.2, 1.25, 0.02),
    "gpt-5.2": Price(1.75, 14, 0.175),
    "gpt-5.1": Price(1.25, 10, 0.125),
    "gpt-5": Price(1.25, 10, 0.125),
    "gpt-5-mini": Price(0.25, 2, 0.025),
    "gpt-5-nano": Price(0.05, 0.4, 0.005),
    "gpt-4.1": Price(2, 8, 0.5),
    "gpt-4.1-mini": Price(0.4, 1.6, 0.1),
    "gpt-4.1-nano": Price(0.1, 0.4, 0.025),
    "gpt-4o": Price(2.5, 10, 1.25),
    "gpt-4o-2024-05-13": Price(5, 15),
    "gpt-4o-mini": Price(0.15, 0.6, 0.075),
    "o4-mini": Price(1.1, 4.4, 0.275),
    "o3-mini": Price(1.1, 4.4, 0.55),
}
_SNAPSHOT_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def price_of(model: Model) -> Price | None:
    """A name that merely starts like a known one has no price: `gpt-5-pro` costs twelve times `gpt-5`."""
    if model.price is not None:
        return Price(**model.price)
    return _PRICES.get(model.id) or _PRICES.get(_SNAPSHOT_DATE.sub("", model.id))


def cost_of(model: Model, usage: Usage) -> float | None:
    price = price_of(model)
    if price is None or usage["input"] > price.up_to:
        return None
    cached = ((usage["cache_read"], price.cache_read), (usage["cache_write"], price.cache_write))
    fresh = max(usage["input"] - usage["cache_read"] - usage["cache_write"], 0)
    parts = (*cached, (fresh, price.input), (usage["output"], price.output))
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1e6


# A model whose turns are written in the suite.


def ask(model: Model, request: JsonObject) -> ModelReply:
    """Each conversation starts the script again. Raises CouldNotRun."""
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
        calls=with_own_ids(calls, request),
        stop="done",
        usage=usage_of(tokens.get("input"), tokens.get("output")),
    )
