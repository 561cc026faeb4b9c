"""For `init --openapi`: works out a suite's stubs, and how the server reaches them, from the requests that it sent."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mcproof.config.openapi import bundled
from mcproof.explore.upstream.credentials import secrets_in
from mcproof.features.authoring.placeholders import Placeholders
from mcproof.heuristics.upstream import ports_in
from mcproof.model.errors import UsageError
from mcproof.model.server import LaunchSpec, Server
from mcproof.model.templates import escaped
from mcproof.model.text import series
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject
from mcproof.sandbox.canary import sandboxed
from mcproof.schema.validate import UnusableSchema
from mcproof.standin.openapi import Api
from mcproof.standin.redirect import loads_the_hooks
from mcproof.standin.stand_in import KnownApis, StandIn
from mcproof.standin.validation import mismatches

#: The name of the stub that has the description, and of the one for any other host.
_API, _OTHER = "api", "other"
_DUMMY = "dummy-key"


class ApiStubs:
    def __init__(self, path: Path) -> None:
        """Raises UsageError."""
        self._path = path
        self._api = Api(bundled(path))
        self._answers = KnownApis(self._api)

    def with_a_stand_in(self, server: Server) -> Server:
        if not server.command:
            raise UsageError("--openapi is for a server that mcproof starts, not for a URL.")
        if server.sandbox:
            return sandboxed(server, self._answers)
        self._answers.named_ports = ports_in({**os.environ, **server.env}, server.command)
        return replace(server, stand_in=StandIn(self._answers))

    @property
    def _requests(self) -> list[UpstreamRequest]:
        return list(self._answers.first_requests.values())

    @property
    def _hosts(self) -> list[str]:
        """Those that the description is about."""
        return list(dict.fromkeys(each.host for each in self._requests if self._api.operation_for(each)))

    def require_a_request(self, *, has_called_all: bool) -> None:
        """Raises UsageError unless some request fitted the description."""
        if self._hosts:
            return
        if self._requests:
            sent = series([f"{each.method} {each.host}" for each in self._requests], 3)
            raise UsageError(f"None of the server's requests fits an operation of {self._path}: it sent {sent}.")
        advice = "Check its settings: it may need a key, and a dummy will do (--env NAME=dummy-key)."
        if not has_called_all:
            advice += " Without a sandbox, only tools that are marked read-only or named by --read-only are called."
        raise UsageError(f"The server sent no HTTP request that mcproof could catch, so no suite was written. {advice}")

    def fit(self, requests: Iterable[UpstreamRequest]) -> bool:
        for request in requests:
            with contextlib.suppress(UnusableSchema):
                if (operation := self._api.operation_for(request)) and any(mismatches(self._api, operation, request)):
                    return False
        return True

    def routes_of(self, requests: Iterable[UpstreamRequest], placeholders: Placeholders) -> JsonObject:
        """Return, by stub, routes that give these requests the answers that they had."""
        stubs: JsonObject = {}
        for request in requests:
            route = {"method": request.method, "path": glob.escape(request.path), **request.answer}
            stub = stubs.setdefault(_API if request.host in self._hosts else _OTHER, {"routes": []})
            stub["routes"].append(placeholders.spelt(route))
        return stubs

    def written(
        self, server: Server, settings: JsonObject, destination: Path, placeholders: Placeholders
    ) -> JsonObject:
        """Return the suite's `stubs`, and point the server's `settings` at them."""
        hosts, env, bases = self._hosts, settings.setdefault("env", {}), set[str]()
        # A variable of our own environment would be missing elsewhere, and the server would then call the real API.
        for name, value in {**os.environ, **server.env}.items():
            if (base := _base_in(value, hosts[0])) is not None and any(r.path.startswith(base) for r in self._requests):
                env[name] = f"${{stubs.{_API}.url}}{placeholders.spelt(base + '/' * value.endswith('/'))}"
                bases.add(base)
        others = list(dict.fromkeys(each.host for each in self._requests if each.host not in hosts))
        folder = destination.absolute().parent.resolve()
        is_elsewhere = self._path.is_absolute() and not self._path.is_relative_to(folder)
        path = (self._path if is_elsewhere else Path(os.path.relpath(self._path, folder))).as_posix()
        stubs: JsonObject = {_API: {"openapi": escaped(path)}, **({_OTHER: {"host": others}} if others else {})}
        spec = LaunchSpec(server.command, server.env, server.cwd)
        # The variable may not be the one that the server reads, so its host is caught too, wherever it can be.
        if server.sandbox or loads_the_hooks(spec, {**os.environ, **server.env}.get("PATH")):
            stubs[_API]["host"] = hosts if hosts[1:] else hosts[0]
        elif not bases or hosts[1:] or others:
            raise UsageError(
                f"Without a sandbox, a suite cannot keep the requests of `{server.command[0]}` from {hosts[0]}. Start "
                "the server with `node` or `python`, or give it its API's base URL with --env."
            )
        undescribed = (each for each in self._requests if not self._api.exact_operation_for(each, bases))
        for name, routes in self.routes_of(undescribed, placeholders).items():
            stubs[name] |= routes
        self._default_to_dummies(env, placeholders)
        if not env:
            del settings["env"]
        return stubs

    def _default_to_dummies(self, env: dict[str, Json], placeholders: Placeholders) -> None:
        """A stub takes any key, so the suite needs none of those that the server only passes on."""
        for name in {name for each in self._requests for name in secrets_in(each, placeholders.secrets.names)}:
            written = env.get(name, f"${{{name}}}" if name in os.environ else "")
            if variable := re.fullmatch(r"\$\{(\w+)\}", written):
                env[name] = f"${{{variable[1]}:-{_DUMMY}}}"
                if variable[1] in placeholders.to_set:
                    placeholders.to_set.remove(variable[1])


def _base_in(value: str, host: str) -> str | None:
    """Return the path of a setting that is a plain URL of this host."""
    found = re.fullmatch(rf"https?://{re.escape(host)}(/[\w./~-]*)?", value, re.IGNORECASE)
    return (found[1] or "").rstrip("/") if found else None
