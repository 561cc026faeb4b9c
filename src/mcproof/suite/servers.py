"""How servers, stubs, and set-up and teardown commands are written."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from mcproof.config.forms import Either, Field, Form, ListOf, MapOf, Record, Then, as_tuple
from mcproof.config.hosts import checked_command, checked_header, checked_url
from mcproof.config.openapi import bundled
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, POSITIVE, TEXT, Choice, Scalar, Value, whole_number
from mcproof.config.variables import BAD, Scope, has_bad
from mcproof.config.yaml import Map
from mcproof.engine.plan import Command, Readiness, ServerPlan
from mcproof.model.errors import UsageError
from mcproof.model.protocol import REVISIONS
from mcproof.model.server import is_loopback
from mcproof.model.source import BadFiles, Place
from mcproof.model.templates import Template, escaped
from mcproof.model.text import did_you_mean
from mcproof.model.upstream import Description
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.suite.assertions import CAPTURE, EXPECT_UNJUDGED

#: Each kind of name, with the top-level key that declares them.
KINDS = {"server": "servers", "stub": "stubs", "identity": "identities", "model": "models"}


@dataclass
class Declared(Form):
    """The name of a server, a stub, an identity or a model."""

    kind: str
    wanted = "a name"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        name = TEXT.read(value, place, scope)
        return BAD if name is BAD else scope.declared_name(self.kind, name, place)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}


def _rule(glob: str, place: Place) -> str:
    from mcproof.rules import RULES

    if not any(fnmatchcase(id, glob) for id in RULES):
        raise ValueError(f"there is no rule `{glob}`.{did_you_mean(glob, RULES)}")
    return glob


def _headers(headers: JsonObject, place: Place) -> JsonObject:
    for name, value in headers.items():
        checked_header(name, value if isinstance(value, str) else "")
    return headers


WAIVE = Field(as_tuple(ListOf(Then(TEXT, _rule), or_one=True)), "Passive rules not to apply, by id or glob.")
_WORDS = ListOf(LATE_TEXT, may_be_empty=False)
_GLOBS = ListOf(TEXT, or_one=True)
_URL = Then(LATE_TEXT, lambda url, _: checked_url(url), fixed_only=True)


class _CommandLine(Form):
    """One string, split into words before variables go in, so that a value with a space stays one word."""

    wanted = "text"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if isinstance(value, str) and re.fullmatch(r"\$\{[^{}]*\}", value):
            whole = scope.resolve(value, place)
            if whole is BAD:
                return BAD
            # The variable is the whole line, unless it names one program with a space in its path.
            # Path.exists raises on a name too long for the file system, as a line that holds a token can be.
            value = escaped(whole) if isinstance(whole, str) and not os.path.exists(whole) else value  # noqa: PTH110
        elif (value := replace(TEXT, literal=True).read(value, place, scope)) is BAD:
            return BAD
        try:
            words = [LATE_TEXT.read(word, place, scope) for word in checked_command(value)]
        except ValueError as error:
            return scope.complain(place, str(error))
        return BAD if has_bad(words) else words

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}


class _Token(Form):
    """The name of an environment variable, which reads as that variable's value."""

    wanted = "text"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if (name := TEXT.read(value, place, scope)) is BAD:
            return BAD
        if not re.fullmatch(r"[\w.-]+", name):
            return scope.complain(place, "expected the name of a variable, such as API_TOKEN, and not its value")
        token = LATE_TEXT.read(f"${{{name}}}", place, scope)
        if token is BAD or token == "":
            return BAD if token is BAD else scope.complain(place, f"the variable `{name}` is empty")
        return token if isinstance(token, Template) else token.strip()

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}


_READY = Record(
    "`wait_for_ready`",
    {
        "timeout": Field(DURATION, "How long to wait.", default="60s"),
        "url": Field(LATE_TEXT, "A health URL, or a path beside the server's URL, which must answer 2xx."),
        "expect": replace(
            EXPECT_UNJUDGED, help="Wait also until these hold of the health URL's `json`, `text` or `http`."
        ),
    },
)


def _readiness(found: JsonObject, place: Place) -> Readiness:
    if "expect" in found and "url" not in found:
        raise ValueError("`expect` needs a `url` to ask")
    expect = tuple(found.get("expect", ()))
    return Readiness(place=place, timeout=found.get("timeout", 60.0), url=found.get("url"), expect=expect)


def _auth_keys(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written:
        yield None, "`auth` needs `bearer_token_env`, or `client_id` and `client_secret_env`"
    elif ("client_id" in written) != ("client_secret_env" in written):
        yield None, "`client_id` and `client_secret_env` go together"
    elif "client_id" in written and "bearer_token_env" in written:
        yield "client_id", "give `bearer_token_env` or `client_id`, not both"


_AUTH = Record(
    "`auth`",
    {
        "bearer_token_env": Field(_Token(), "The variable that holds a bearer token."),
        "client_id": Field(LATE_TEXT, "The client ID for OAuth client credentials."),
        "client_secret_env": Field(_Token(), "The variable that holds the client secret."),
        "scope": Field(LATE_TEXT, "The scopes to ask for, with spaces between.", default="the server's"),
        "issuer": Field(_URL, "The only authorization server to use."),
        "expired_token_env": Field(_Token(), "For `check`: the variable that holds an expired token."),
        "wrong_audience_token_env": Field(_Token(), "For `check`: the variable that holds a token for another server."),
        "narrow_token_env": Field(_Token(), "For `check`: the variable that holds a token with too little scope."),
        "near_miss": Field(FLAG, "For `check`: also try the real token with one character changed."),
    },
    rule=_auth_keys,
)
_SETTINGS = {
    "command": Field(Either(_WORDS, _CommandLine()), "The program and its arguments, as a list of words or one line."),
    "args": Field(ListOf(LATE_TEXT), "More arguments, after those of `command`."),
    "url": Field(_URL, "The server's URL. With `command` too, the suite starts and stops it; use ${port} in both."),
    "env": Field(MapOf(LATE_TEXT), "Environment variables, on top of those that the process inherits."),
    "cwd": Field(LATE_TEXT, "The working folder.", default="the folder of this file"),
    "headers": Field(Then(MapOf(LATE_TEXT), _headers), "HTTP headers for every request."),
    "auth": Field(_AUTH, "The credentials for a `url`."),
    "protocol": Field(Choice(*REVISIONS), "The protocol revision to speak.", default="the server's newest"),
    "transport": Field(Choice("http", "sse"), "The URL's transport.", default="detected"),
    "timeout": Field(DURATION, "The timeout of a request.", default="10s"),
    "start_timeout": Field(DURATION, "The timeout of start-up.", default="60s"),
    "tool_timeouts": Field(MapOf(DURATION), "Timeouts for single tools, by name."),
    "ca_cert": Field(LATE_TEXT, "A file of TLS certificates to trust."),
    "proxy": Field(Then(TEXT, lambda url, _: checked_url(url)), "A proxy, in place of the environment's."),
    "scratch": Field(LATE_TEXT, "A folder that the server may use, and the one root that it is given."),
    "sandbox": Field(FLAG, "Start the command only in a sandbox, which discards its writes. With no sandbox, exit 2."),
    "read_only": Field(_GLOBS, "For calls that no test names: these unmarked tools only read."),
    "allow_writes": Field(
        FLAG, "For calls that no test names: the server is disposable, so tools that write may be called."
    ),
    "tools": Field(_GLOBS, "For calls that no test names: only these tools."),
    "skip_tools": Field(_GLOBS, "For calls that no test names: never these tools."),
    "enabled_tools": Field(_GLOBS, "A host's filter. Unlike `tools`, it is no consent to call a destructive tool."),
    "disabled_tools": Field(_GLOBS, "A host's filter: these tools are called only if a test or `tools` names them."),
    "allow_disruptive": Field(FLAG, "Send a remote server the probes that may end it."),
    "max_calls": Field(
        whole_number(1), "The most calls in a run. A test past the limit is an `error`.", default="200 if remote"
    ),
    "rate": Field(POSITIVE, "The most calls a second.", default="5 if remote"),
}


class _ServerRecord(Record):
    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        return scope if "port" in scope.known else scope.expecting(["port"])


def _settings(found: JsonObject, place: Place) -> JsonObject:
    if token := found.get("auth", {}).get("bearer_token_env"):
        header = Template(("Bearer ", *token.parts)) if isinstance(token, Template) else f"Bearer {token}"
        found["headers"] = {**found.get("headers", {}), "Authorization": header}
    return found


def _server_plan(found: JsonObject, place: Place) -> ServerPlan:
    """The loader adds the name."""
    readiness, waive = found.pop("wait_for_ready", None), found.pop("waive", ())
    return ServerPlan(name="", place=place, settings=_settings(found, place), readiness=readiness, waive=waive)


def _server_keys(written: Map) -> Iterator[tuple[str | None, str]]:
    if "command" not in written and "url" not in written:
        yield None, "a server needs `command` or `url`"
        return
    for needed, keys in (
        ("url", ("headers", "auth", "transport", "proxy")),
        ("command", ("env", "cwd", "args", "sandbox")),
    ):
        for key in keys:
            if key in written and needed not in written:
                yield key, f"`{key}` has no effect on a server with no `{needed}`"
    if "url" not in written and "url" in as_object(written.get("wait_for_ready")):
        yield "wait_for_ready", "a health URL needs a server that has a `url`"


SETTINGS = Then(_ServerRecord("a server's settings", _SETTINGS), _settings)
IDENTITY = Then(
    Record(
        "an identity",
        {
            **{key: _SETTINGS[key] for key in ("auth", "headers")},
            "env": replace(_SETTINGS["env"], help="Over stdio: variables for a process of its own."),
            "args": replace(_SETTINGS["args"], help="Over stdio: more arguments for that process."),
        },
    ),
    _settings,
)
SERVER = Then(
    _ServerRecord(
        "a server",
        {
            **_SETTINGS,
            "wait_for_ready": Field(
                Either(Then(DURATION, lambda time, at: Readiness(place=at, timeout=time)), Then(_READY, _readiness)),
                "Wait this long for the server to come up, or until a health URL says that it has.",
            ),
            "waive": WAIVE,
        },
        rule=_server_keys,
    ),
    _server_plan,
)

COMMAND = Then(
    Record(
        "a command",
        {
            "run": Field(Either(_WORDS, LATE_TEXT), "A list of words, or one line for the shell.", required=True),
            "cwd": _SETTINGS["cwd"],
            "env": _SETTINGS["env"],
            "timeout": Field(DURATION, "The timeout of the command.", default="5m"),
            "capture": replace(CAPTURE, help="Variables to set from the command's `stdout`, `json` or `stderr`."),
        },
    ),
    lambda found, place: Command(place=place, **found),
)


def _fault(*names: str) -> Scalar:
    def convert(value: Json) -> str | None:
        return str(value) if value in names or re.fullmatch(r"[3-5]\d\d", str(value)) else None

    described = {"anyOf": [{"enum": list(names)}, {"type": "integer", "minimum": 300, "maximum": 599}]}
    return Scalar(f"{', '.join(f'`{name}`' for name in names)} or a status from 300 to 599", described, convert)


def _host(text: str, place: Place) -> str:
    host = re.sub(r"^https?://|/$", "", text.strip().lower())
    found = re.fullmatch(r"((?:\*\.)?[\w.-]+)(?::(\d{1,5}))?", host, re.ASCII)
    if not found or not 0 < int(found[2] or 1) < 65536:
        raise ValueError("expected a host with no path, such as api.example.com, *.example.com or localhost:8080")
    if is_loopback(found[1]) and not found[2]:
        raise ValueError("a host on loopback needs its port, as in localhost:8080")
    return found[1] if found[2] in ("80", "443") and not is_loopback(found[1]) else host


def _description(name: str, place: Place) -> Description:
    if "://" in name:
        raise ValueError("nothing is fetched: download the description, and name the file")
    try:
        return bundled(place.source.path.parent / name, strict=True)
    except BadFiles:
        raise
    except UsageError as error:
        raise ValueError(str(error)) from None


_FAULTS = ("stall", "hang", "reset", "nonsense")
_ROUTE = Record(
    "a route",
    {
        "path": Field(
            LATE_TEXT, "The path to answer, or a glob. It may leave out the base path of `openapi`.", required=True
        ),
        "method": Field(TEXT, "Answer only this HTTP method."),
        "query": Field(MapOf(LATE_TEXT), "Answer only if the query has these values."),
        "when": Field(Value(), "Answer only if this is a subset of the JSON body."),
        "when_headers": Field(MapOf(LATE_TEXT), "Answer only if the request's headers match these globs."),
        "times": Field(whole_number(1), "Answer only so many requests of a test, and leave the rest to what follows."),
        "status": Field(whole_number(200, 599), "The reply's status.", default="200"),
        "headers": Field(Then(MapOf(LATE_TEXT), _headers), "The reply's headers."),
        "json": Field(Value(), "The reply's body, as JSON."),
        "body": Field(LATE_TEXT, "The reply's body, as text."),
        "delay": Field(DURATION, "Wait this long before answering."),
        "fault": Field(_fault(*_FAULTS), "A fault or an error status to give in place of the reply."),
    },
)
STUB_CHANGE = Record(
    "a change to a stub",
    {
        "routes": Field(
            ListOf(_ROUTE), "The first route that fits a request answers it. With none, `openapi` does, or else 404."
        ),
        "fault": Field(_fault("none", "refused", *_FAULTS), "A fault or an error status to give to every request."),
    },
    unsupported=dict.fromkeys(("openapi", "host"), "belongs in the suite's own `stubs`, and cannot change in a test"),
)
STUB = Record(
    "a stub",
    {
        "openapi": Field(Then(TEXT, _description), "An OpenAPI file to answer from, which requests must fit."),
        "host": Field(
            ListOf(Then(TEXT, _host), or_one=True),
            "Also answer requests for these hosts, such as `*.example.com` or `localhost:8080`.",
        ),
        **STUB_CHANGE.fields,
    },
)
