"""The Server that a suite's block describes."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import fields

from mcproof.engine.suites.plan import ServerPlan
from mcproof.model.auth import Auth
from mcproof.model.errors import StartError
from mcproof.model.server import INSECURE, Policy, Server, Transport, is_confidential
from mcproof.model.templates import as_words
from mcproof.model.values import JsonObject

_PLAIN_SETTINGS = ("protocol", "timeout", "start_timeout", "tool_timeouts", "proxy")


def server_from(plan: ServerPlan, settings: JsonObject, environment: Mapping[str, str]) -> Server:
    """The settings have their variables filled in. Raises StartError."""
    folder = plan.place.folder
    paths = {key: folder / as_words(settings[key]) for key in ("cwd", "ca_cert", "scratch") if key in settings}
    policy = {field.name: settings[field.name] for field in fields(Policy) if field.name in settings}
    policy = {key: tuple(value) if isinstance(value, list) else value for key, value in policy.items()}
    url = as_words(settings["url"]) if "url" in settings else None
    if url is not None and not url.startswith(("http://", "https://")):
        raise StartError(f"{plan.place}: the server's URL must start with http:// or https://")
    auth = {key.removesuffix("_env"): value for key, value in settings.get("auth", {}).items()}
    if auth and url is not None and not is_confidential(url):
        raise StartError(f"{plan.place}: {INSECURE}")
    auth = {
        key: value if key == "near_miss" else as_words(value) for key, value in auth.items() if key != "bearer_token"
    }
    return Server(
        name=plan.name,
        auth=Auth(**auth),
        command=_command([as_words(word) for word in (*settings.get("command", ()), *settings.get("args", ()))]),
        url=url,
        env={**environment, **{name: as_words(value) for name, value in settings["env"].items()}},
        headers={name: as_words(value) for name, value in settings["headers"].items()},
        cwd=paths.get("cwd", folder),
        ca_cert=paths.get("ca_cert"),
        transport=Transport(settings["transport"]) if "transport" in settings else None,
        policy=Policy(**{**policy, "scratch": paths.get("scratch")}),
        **{key: settings[key] for key in _PLAIN_SETTINGS if key in settings},
    )


def _command(words: list[str]) -> tuple[str, ...]:
    """Our own mock needs no entry on PATH, and stands in for that of mcptest."""
    if words[:1] == ["mcproof"] or (words[:2] == ["mcptest", "mock"] and shutil.which("mcptest") is None):
        return (sys.executable, "-m", "mcproof", *words[1:])
    return tuple(words)
