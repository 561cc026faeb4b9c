"""The keys of one call, written as a test or as a step of a scenario, and the Step that they become."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from mcproof.config.forms import Either, Field, Form, ListOf, MapOf, Record, Then, construct, member
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, POSITIVE, TEXT, Choice, Value
from mcproof.config.variables import BAD, Scope, has_bad
from mcproof.config.yaml import List, Map
from mcproof.engine.plan import RUN_VARIABLES, Action, Poll, Shutdown, Step
from mcproof.engine.technique import Block, Technique
from mcproof.model.server import HEADER_TOKEN
from mcproof.model.source import Place
from mcproof.model.templates import variables_in
from mcproof.model.text import series
from mcproof.model.values import Json, JsonObject, as_object, objects_in
from mcproof.suite.assertions import CAPTURE, EXPECT
from mcproof.suite.servers import STUB_CHANGE, Declared


def _path(text: str, place: Place) -> str:
    parts = urlsplit(text)
    if parts.scheme or parts.netloc:
        raise ValueError("expected a path such as /health: a step can reach only its own server")
    return text


def _token(text: str, place: Place) -> str:
    if not HEADER_TOKEN.fullmatch(text):
        raise ValueError(f"`{text}` is no HTTP method")
    return text


def _headers(found: JsonObject, place: Place) -> JsonObject:
    for name, value in found.items():
        if not HEADER_TOKEN.fullmatch(name) or isinstance(value, dict | list):
            raise ValueError("a header has a name with no spaces, and text or null as its value")
    return found


def _one_body(written: Map) -> Iterator[tuple[str | None, str]]:
    if "json" in written and "body" in written:
        yield "body", "`body` cannot go with `json`"


def _only_true(flag: bool, place: Place) -> bool:
    if not flag:
        raise ValueError("`false` checks nothing here; remove it instead")
    return flag


def _shell_line(line: Json, place: Place) -> Json:
    if captured := [name for name in variables_in(line) if name not in RUN_VARIABLES]:
        raise ValueError(
            f"the shell would run whatever `${{{captured[0]}}}` holds. Write a list of words, or pass it in `env`"
        )
    return line


_PATH = Then(LATE_TEXT, _path, fixed_only=True)
_REQUEST = Record(
    "an HTTP request",
    {
        "method": Field(
            Then(LATE_TEXT, _token, fixed_only=True), "The HTTP method.", default="GET, or POST with a body"
        ),
        "path": Field(_PATH, "A path on the server's origin, relative to its URL.", default="the server's URL"),
        "headers": Field(
            Then(MapOf(Value()), _headers), "Headers to add to the server's. `Authorization: null` leaves that one out."
        ),
        "body": Field(LATE_TEXT, "The body, as text."),
        "json": Field(Value(), "The body, as JSON."),
    },
    rule=_one_body,
)
HTTP_KEYS = {
    "http": Field(
        Either(Then(_PATH, lambda path, _: {"path": path}), _REQUEST),
        "A plain HTTP request outside any session: a path to GET, or a mapping.",
    ),
    "pins_host": Field(
        Then(FLAG, _only_true), "A request that succeeds must be refused once it has `Host: mcproof.invalid`."
    ),
}


class _StubChanges(MapOf):
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        keys = [(name, value.key_place(name)) for name in value] if isinstance(value, Map) else []
        names = [scope.declared_name("stub", name, at) for name, at in keys]
        changes = super().read(value, place, scope)
        return BAD if BAD in names else changes


def captured_by(steps: Json) -> list[str]:
    """The names of the variables that steps or commands capture, from the YAML as written."""
    members = (member for step in objects_in(steps) for member in (step, *objects_in(step.get("parallel"))))
    return [name for member in members for name in as_object(member.get("capture"))]


class CapturingList(ListOf):
    """Steps or commands, each of which can use what those before it captured."""

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, List) or not value:
            return super().read(value, place, scope)
        items = []
        for index, written in enumerate(value):
            items.append(member(self.item, value, index, scope))
            if captured := captured_by([written]):
                scope = scope.expecting(captured)
        return BAD if has_bad(items) else items


def _answers(found: JsonObject, place: Place) -> JsonObject:
    methods = {"elicitation": "elicitation/create", "sampling": "sampling/createMessage"}
    return {methods[kind]: answers for kind, answers in found.items()}


_ELICITATION = Either(
    Then(Choice("accept", "decline", "cancel"), lambda action, _: {"action": action}),
    Then(
        Record("an answer", {"accept": Field(Value(dict), "The form's values.", required=True)}),
        lambda found, _: {"action": "accept", "content": found["accept"]},
    ),
)
_SAMPLED = {"role": "assistant", "model": "mcproof", "stopReason": "endTurn"}
_SAMPLING = Either(
    Then(LATE_TEXT, lambda text, _: {**_SAMPLED, "content": {"type": "text", "text": text}}),
    Then(Value(dict), lambda result, _: {**_SAMPLED, **as_object(result)}),
)
_ANSWERS = Record(
    "`answers`",
    {
        "elicitation": Field(
            ListOf(_ELICITATION, or_one=True), "The user's answer to each form, in order.", default="decline"
        ),
        "sampling": Field(
            ListOf(_SAMPLING, or_one=True), "The model's answer to each request, in order: a text or a whole result."
        ),
    },
)
_POLL = Record(
    "`poll`",
    {
        "timeout": Field(DURATION, "Give up after this long.", default="10s"),
        "every": Field(DURATION, "The pause between attempts.", default="200ms"),
    },
)
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

SERVER_KEYS = {"server": Field(Declared("server"), "The server to call.", default="the suite's only server")}
IDENTITY_KEYS = {"as": Field(Declared("identity"), "The identity that makes the calls.")}
STUBS_KEYS = {"stubs": Field(_StubChanges(STUB_CHANGE), "How stubs behave from here to the end of the test.")}
_UNLISTED = Field(FLAG, "Allow a name that the server does not list. Without this, such a call fails.")
TOOL_KEYS = {
    "tool": Field(LATE_TEXT, "The tool to call."),
    "action": Field(LATE_TEXT, "An action such as `tasks.add`, which each surface of the matrix turns into a call."),
    "args": Field(Value(dict), "The arguments."),
    "unlisted": _UNLISTED,
}
RESOURCE_KEYS = {"resource": Field(LATE_TEXT, "The URI to read."), "uri": Field(LATE_TEXT, "The same as `resource`.")}
PROMPT_KEYS = {
    "prompt": Field(LATE_TEXT, "The prompt to fetch."),
    "args": Field(MapOf(LATE_TEXT), "The arguments, which are text."),
    "unlisted": _UNLISTED,
}
METHOD_KEYS = {
    "method": Field(LATE_TEXT, "The method of any request or notification."),
    "params": Field(Value(), "The params of `method`."),
}
_COMMAND_LINE = Then(LATE_TEXT, _shell_line)
_STEP_KEYS = {
    "restart": Field(Then(FLAG, _only_true), "Stop the server as a host would, and start it again. It must come back."),
    "run": Field(
        Either(ListOf(LATE_TEXT, may_be_empty=False), _COMMAND_LINE),
        "A command that must exit with 0: a list of words, or a shell line with no captured value.",
    ),
    "cwd": Field(LATE_TEXT, "The working folder of `run`.", default="the folder of this file"),
    "env": Field(MapOf(LATE_TEXT), "Environment variables for `run`, on top of those that it inherits."),
}
#: For every step, and every test of one call.
CALL_KEYS = {
    "expect": replace(
        EXPECT, help="Assertions, all of which must hold. The call must succeed, unless one expects its failure."
    ),
    "file": Field(LATE_TEXT, "A file or folder to read afterwards, for the target `file`."),
    "answers": Field(
        Then(_ANSWERS, _answers), "Answers to the server's requests. The test fails if the server does not ask."
    ),
    "poll": Field(
        Either(Then(DURATION, lambda time, _: Poll(timeout=time)), Then(_POLL, lambda found, _: Poll(**found))),
        "Repeat the call until the assertions hold, for up to this long.",
    ),
    "timeout": Field(DURATION, "The timeout of this call.", default="the server's, or 30s for `run`"),
    "timeout_ms": Field(POSITIVE, "`timeout` in milliseconds."),
    "log_level": Field(Choice(*_LEVELS), "Ask for log messages of this level and above."),
}
_MCP_ONLY = ("answers", "log_level")
HTTP_TEST_KEYS = {**HTTP_KEYS, **{key: field for key, field in CALL_KEYS.items() if key not in _MCP_ONLY}}
_BY = Choice("SIGTERM", "SIGINT", "stdin")
_SHUTDOWN = Record(
    "`shutdown`",
    {
        "by": Field(_BY, "A signal, or the end of stdin.", required=True),
        "after": Field(DURATION, "How long after the call is sent.", default="200ms"),
    },
)
SHUTDOWN_KEYS = {
    "shutdown": Field(
        Either(Then(_BY, lambda by, _: Shutdown(by=by)), Then(_SHUTDOWN, lambda found, _: Shutdown(**found))),
        "Stop the server during the call. It must still answer, and then exit within 5 s.",
    )
}
#: A call that a block makes, for `RunningTest.call`.
INNER_CALL = Record(
    "a call",
    {
        "tool": Field(LATE_TEXT, "The tool to call."),
        "action": Field(LATE_TEXT, "The action to call."),
        "resource": Field(LATE_TEXT, "The URI to read."),
        "args": Field(Value(dict), "The arguments."),
    },
    one_of=("tool", "action", "resource"),
)
TOOL_CALLS = ("tool", "action")
_MCP_CALLS = (*TOOL_CALLS, "resource", "uri", "prompt", "method")
#: The keys that say what a step does.
_ACTIONS = {
    key: Action.RESOURCE if key == "uri" else Action(key) for key in (*_MCP_CALLS, *HTTP_KEYS, "restart", "run")
}
#: The keys that only some kinds of call take.
_GOES_WITH = {
    "args": (*TOOL_CALLS, "prompt"),
    "params": ("method",),
    "shutdown": TOOL_CALLS,
    "answers": _MCP_CALLS,
    "cwd": ("run",),
    "env": ("run",),
}


def block_key(technique: Technique, form: Form, help: str) -> Field:
    """A key that applies a technique to its call. `form` reads its settings."""
    return Field(Then(form, lambda settings, place: Block(technique, place, settings)), help)


def step_of(found: Mapping[str, Any], place: Place) -> Step:
    """Build a step from its keys. One that is named like a field of Step needs no code here."""
    call = next((key for key in _ACTIONS if key in found), "")
    return construct(
        Step,
        found,
        place=place,
        server=found.get("server", ""),
        identity=found.get("as", ""),
        action=_ACTIONS.get(call, Action.PARALLEL if "parallel" in found else Action.WATCH),
        subject=found.get(call),
        args=found.get("params", found.get("args")),
        expect=tuple(found.get("expect", ())),
        timeout=found.get("timeout", found["timeout_ms"] / 1000 if "timeout_ms" in found else None),
        blocks=tuple(value for value in found.values() if isinstance(value, Block)),
        together=tuple(found.get("parallel", ())),
    )


def _check_step_keys(goes_with: Mapping[str, tuple[str, ...]], written: Map) -> Iterator[tuple[str | None, str]]:
    if "parallel" in written:
        others = [key for key in written if key not in ("parallel", "name", "server", "as", "stubs")]
        yield from ((key, f"`{key}` goes inside the steps of `parallel`") for key in others)
        return
    if "restart" in written:
        others = [key for key in written if key not in ("restart", "name", "server", "as", "stubs")]
        yield from ((key, f"`{key}` goes in a step of its own, after `restart`") for key in others)
        return
    actions = [key for key in _ACTIONS if key in written]
    if len(actions) > 1 or not (actions or "expect" in written or "file" in written):
        calls = "`tool`, `action`, `resource`, `prompt`, `method`, `http`, `pins_host`, `restart`, `run` and `parallel`"
        yield None, f"a step needs one of {calls}, or else only `expect`"
        return
    for key, owners in goes_with.items():
        if key in written and not set(actions) & set(owners):
            yield key, f"`{key}` goes with {series([f'`{owner}`' for owner in owners], last='or')}"


def step_form(blocks: Mapping[str, Field], goes_with: Mapping[str, tuple[str, ...]]) -> Form:
    """The form of a scenario's step. Its `blocks` go with any MCP request, unless `goes_with` names fewer kinds."""
    keys = {
        "name": Field(TEXT, "The step's name in a failure."),
        **SERVER_KEYS,
        **IDENTITY_KEYS,
        **PROMPT_KEYS,
        **TOOL_KEYS,
        **RESOURCE_KEYS,
        **METHOD_KEYS,
        **HTTP_KEYS,
        **CALL_KEYS,
        **SHUTDOWN_KEYS,
        **_STEP_KEYS,
        "capture": CAPTURE,
        **blocks,
        **STUBS_KEYS,
    }
    rule = partial(_check_step_keys, {**_GOES_WITH, **dict.fromkeys(blocks, _MCP_CALLS), **goes_with})
    serial = dict.fromkeys(
        ("parallel", "poll", "answers", "shutdown", "restart", "stubs", *blocks), "cannot go inside `parallel`"
    )
    inner = Record("a parallel step", {k: v for k, v in keys.items() if k not in serial}, unsupported=serial, rule=rule)
    parallel = Field(
        ListOf(Then(inner, step_of), may_be_empty=False),
        "Steps to send together. What they capture is known from the next step on.",
    )
    return Then(Record("a step", {**keys, "parallel": parallel}, rule=rule), step_of)
