"""Chooses the URL of a model's API, and the key that may be sent there."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from mcproof.features.agents.models import Model, provider_of
from mcproof.model.errors import CouldNotRun, Skipped
from mcproof.model.server import is_loopback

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
