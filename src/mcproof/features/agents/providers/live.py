"""Asks a real model through its vendor's client package, which retries as that provider documents."""

import asyncio
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from mcproof.features.agents.models import Model, ModelReply, NoModelReply
from mcproof.features.agents.providers import anthropic_api, openai_api
from mcproof.features.agents.providers.endpoints import NO_KEY, Endpoint, endpoint_of
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, Skipped
from mcproof.model.text import count, fence
from mcproof.model.values import JsonObject, as_object, as_text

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
    api = anthropic_api if endpoint.api == "anthropic" else openai_api

    def masked(text: str) -> str:
        return fence((text if endpoint.key == NO_KEY else text.replace(endpoint.key, "[masked]")).strip())

    try:
        async with clock.timeout(model.timeout):
            text = await _post(package, api, model, endpoint, api.body_of(request, endpoint))
        reply: ModelReply = api.reply_of(_parsed(text), request)
        return reply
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


async def _post(package: Any, api: Any, model: Model, endpoint: Endpoint, body: JsonObject) -> str:
    # A server's text may hold half of a surrogate pair, which cannot be sent.
    body = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"), parse_constant=str)
    # A redirect would forward the key, and a proxy cannot reach this machine's own ports.
    http = package.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not endpoint.is_local)
    settings = {"base_url": endpoint.url, "max_retries": model.retries, "timeout": model.timeout, "http_client": http}
    async with api.client_of(package, endpoint, **settings) as client:
        response = await api.create_method_of(client)(model=model.id, **body, extra_body=model.options)
        return str(response.http_response.text)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        raise NoModelReply from None
