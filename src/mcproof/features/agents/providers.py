"""Asks a model: a scripted one, or a real one through its vendor's client package, which retries as documented.

Requests go through `AssertionContext.outside`, so that each turn can be recorded and replayed.
"""

import asyncio
import hashlib
import json
import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

from mcproof.expect.assertions import AssertionContext
from mcproof.features.agents import models
from mcproof.features.agents.apis import APIS
from mcproof.features.agents.models import UNKNOWN, Model, ModelReply, NoModelReply, model_named, provider_of, usage_of
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, Skipped
from mcproof.model.server import is_loopback
from mcproof.model.templates import fill
from mcproof.model.text import compact, count, fence
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in

_VENDOR_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
}
#: The client packages require a key, and would use the environment's if they were given none.
NO_KEY = "no-key"


class Endpoint(NamedTuple):
    #: A key of APIS.
    api: str
    url: str
    key: str
    #: The key goes to Anthropic's API as a bearer token.
    is_token: bool = False
    #: The address is the client package's vendor's, or its variable's, so that vendor's other variables apply too.
    is_vendors: bool = False

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")


def endpoint_of(model: Model, environment: Mapping[str, str]) -> Endpoint:
    """Return the model's endpoint. Raises Skipped or CouldNotRun.

    A suite's own `base_url` gets no key that the suite does not name.
    """
    provider = model.provider
    custom_url = model.base_url or (_ollama_url(environment) if provider == "ollama" else "")
    url = custom_url or environment.get(f"{provider.upper()}_BASE_URL", "").strip() or _VENDOR_URLS[provider]
    if custom_url.rstrip("/") == _VENDOR_URLS.get(provider):
        custom_url = ""
    usual = [f"{provider.upper()}_API_KEY", *(["ANTHROPIC_AUTH_TOKEN"] if provider == "anthropic" else [])]
    names = [model.api_key_env] if model.api_key_env else [] if custom_url else usual
    name = next((name for name in names if environment.get(name, "").strip()), "")
    key = environment[name].strip() if name else NO_KEY
    if not (key.isascii() and key.isprintable()):
        raise CouldNotRun(f"{name} has a character in it that no key has")
    try:
        is_openai = _is_openai(url)
    except ValueError as error:
        raise CouldNotRun(f"the address of the model `{model.name}` is not a valid URL: {error}") from None
    api = "messages" if provider == "anthropic" else model.api or ("responses" if is_openai else "chat")
    is_token = api == "messages" and name == "ANTHROPIC_AUTH_TOKEN"
    is_vendors = provider == APIS[api].package and (not custom_url or (is_openai and api != "messages"))
    endpoint = Endpoint(api, url, key, is_token, is_vendors)
    if not name and (model.api_key_env or not (endpoint.is_local or custom_url)):
        raise Skipped(f"the model `{model.name}` needs a key: set {names[0]}")
    return endpoint


def _is_openai(url: str) -> bool:
    """Whether the address is OpenAI's own, which may be that of a region."""
    return f".{urlsplit(url).hostname}".endswith(".api.openai.com")


def _ollama_url(environment: Mapping[str, str]) -> str:
    """Return Ollama's URL from OLLAMA_HOST, which may leave out the scheme, and then also the port."""
    host = environment.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdecimal() else f"http://{host}:11434"
    return f"{host}/v1"


def find_model(name: str, context: AssertionContext) -> Model:
    """Raises CouldNotRun, or Missing for a variable that was never captured."""
    declared = context.settings.get("models", {})
    model = model_named(name, {name: fill(declared[name], context.variables)} if name in declared else {})
    if model is None:
        raise CouldNotRun(f"unknown model `{name}`. {UNKNOWN}")
    return model


async def ask_model(
    context: AssertionContext,
    model: Model,
    system: str,
    messages: list[JsonObject],
    tools: list[JsonObject],
    room: int,
) -> ModelReply:
    """`room` multiplies the model's output tokens. Raises Skipped or CouldNotRun."""
    # All that shapes the reply is in the request, so that a replay notices a change. The address and the key are not.
    request: JsonObject = {"model": model.id, "max_output_tokens": model.max_output_tokens * room}
    request |= {"options": model.options} if model.options else {}
    request |= {"system": system, "tools": tools, "messages": list(messages)}
    if model.script:
        written = context.settings["models"][model.name]["script"]
        request["script"] = hashlib.sha256(compact(written).encode(errors="replace")).hexdigest()[:12]

    async def live() -> ModelReply:
        if model.script:
            return models.ask_scripted(model, request)
        return await ask(model, request, context.environment)

    return cast(ModelReply, await context.outside("model", request, live))


async def ask(model: Model, request: JsonObject, environment: Mapping[str, str]) -> ModelReply:
    """Send one request, and return the model's reply. Raises Skipped or CouldNotRun."""
    endpoint = endpoint_of(model, environment)
    api = APIS[endpoint.api]
    try:
        # The import takes seconds, during which the calls of concurrent tests must not time out.
        package = await asyncio.to_thread(import_module, api.package)
    except ImportError:
        needs = f"the package `{api.package}`: install mcproof with its `{api.package}` extra"
        raise Skipped(f"the model `{model.name}` needs {needs}") from None

    def masked(text: str) -> str:
        return fence((text if endpoint.key == NO_KEY else text.replace(endpoint.key, "[masked]")).strip())

    body = None
    try:
        async with clock.timeout(model.timeout):
            text = await _post(package, model, endpoint, request)
        return api.reply(body := _parsed(text), request)
    except (TimeoutError, package.APITimeoutError):
        problem = f"did not answer in time ({model.timeout:g} s). If it is only slow, raise its `timeout`"
    except package.APIStatusError as error:
        details = _error_in(error.body)
        if details.get("code") == "context_length_exceeded":
            return ModelReply(text="", calls=[], stop="full", usage=usage_of(0, 0))
        problem = f"answered HTTP {error.status_code}: {masked(as_text(details.get('message')) or error.response.text)}"
        if advice := _advice(error.status_code, details, model, endpoint):
            problem += f". {advice}"
    except package.APIConnectionError as error:
        cause = masked(str(error.__cause__ or "") or str(error))
        problem = f"could not be reached in {count(model.retries + 1, 'attempt')}: {cause}"
    except NoModelReply:
        if message := as_text(_error_in(body).get("message")):
            problem = f"reported an error: {masked(message)}"
        else:
            problem = f"sent something that is no reply of the {api.title} API: {masked(text)}"
    raise CouldNotRun(f"the provider of the model `{model.name}` {problem}")


def _error_in(body: Json) -> JsonObject:
    """Return the error object, which a client package may have unwrapped, and which Google puts in a list."""
    outer = next(iter(objects_in(body)), {}) if isinstance(body, list) else as_object(body)
    return as_object(outer.get("error")) or outer


def _advice(status: int, error: JsonObject, model: Model, endpoint: Endpoint) -> str:
    if endpoint.api == "chat" and "/v1/responses" in as_text(error.get("message")):
        return "Give the model `api: responses`"
    if endpoint.api == "responses" and as_text(error.get("param")) in model.options:
        return "If that option is one of Chat Completions, give the model `api: chat`"
    host = "openai" if model.provider == "ollama" else model.provider
    return {
        400: f"If it refuses a tool, `mcproof lint --host {host}` says why",
        401: "Check its key",
        404: "Check the model's id and the endpoint's path",
    }.get(status, "")


async def _post(package: Any, model: Model, endpoint: Endpoint, request: JsonObject) -> str:
    api, options = APIS[endpoint.api], dict(model.options)
    body = api.body(request)
    # OpenAI's reasoning models refuse the old name, and not every other server knows the new one.
    has_openai_name = provider_of(model.id) == ("openai", model.id) and model.provider == "openai"
    if endpoint.api == "chat" and (has_openai_name or _is_openai(endpoint.url)):
        body["max_completion_tokens"] = body.pop("max_tokens")
    if endpoint.api == "responses" and "reasoning_effort" in options:
        options["reasoning"] = {"effort": options.pop("reasoning_effort"), **as_object(options.get("reasoning"))}
    # A server's text may hold half of a surrogate pair, which cannot be sent.
    body = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"), parse_constant=str)
    # A redirect would forward the key, and a proxy cannot reach this machine's own ports.
    http = package.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not endpoint.is_local)
    settings = {"base_url": endpoint.url, "max_retries": model.retries, "timeout": model.timeout, "http_client": http}
    settings["auth_token" if endpoint.is_token else "api_key"] = endpoint.key
    if not endpoint.is_vendors:
        http.event_hooks["request"].append(partial(_remove_vendor_headers, api.package, endpoint))
    async with (package.AsyncAnthropic if api.package == "anthropic" else package.AsyncOpenAI)(**settings) as client:
        resource = attrgetter(api.resource)(client)
        response = await resource.with_raw_response.create(model=model.id, **body, extra_body=options)
        return str(response.http_response.text)


async def _remove_vendor_headers(package: str, endpoint: Endpoint, request: Any) -> None:
    """Remove the headers that a client package takes from the environment, which may hold its vendor's key."""
    lines = os.environ.get(f"{package.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip().lower() for line in lines if ":" in line]
    # Older versions of Anthropic's package add the environment's token to the key that they are given, and the reverse.
    for name in ("authorization", "x-api-key", "openai-organization", "openai-project", *names):
        request.headers.pop(name, None)
    if package == "anthropic" and not endpoint.is_token:
        request.headers["x-api-key"] = endpoint.key
    else:
        request.headers["authorization"] = f"Bearer {endpoint.key}"


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        raise NoModelReply from None
