"""How one call is written, as a test or as a step of a scenario."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from mcproof.config.forms import Either, Field, ListOf, MapOf, Record, Then, member
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, POSITIVE, TEXT, Choice, Value
from mcproof.config.variables import BAD, Scope, has_bad
from mcproof.config.yaml import List, Map
from mcproof.engine.plan import Poll, Shutdown
from mcproof.model.server import HEADER_TOKEN
from mcproof.model.source import Place
from mcproof.model.text import series
from mcproof.model.values import Json, JsonObject, as_object, objects_in
from mcproof.suite.assertions import CAPTURE, EXPECT
from mcproof.suite.blocks import STATE_BLOCKS
from mcproof.suite.servers import STUB, Declared

# How the steps that speak plain HTTP are written.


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
        raise ValueError("`pins_host: false` checks nothing; remove it instead")
    return flag


_PATH = Then(LATE_TEXT, _path, fixed_only=True)
_REQUEST = Record(
    "an HTTP request",
    {
        "method": Field(Then(LATE_TEXT, _token, fixed_only=True), "By default GET, or POST with a body."),
        "path": Field(_PATH, "Relative to the server's URL, which is the default."),
        "headers": Field(Then(MapOf(Value()), _headers), "Added to the server's. Null leaves one out."),
        "body": Field(LATE_TEXT, "The body, as text."),
        "json": Field(Value(), "The body, as JSON."),
    },
    rule=_one_body,
)
HTTP_KEYS = {
    "http": Field(Either(Then(_PATH, lambda path, _: {"path": path}), _REQUEST), "A path to GET, or any request."),
    "pins_host": Field(Then(FLAG, _only_true), "The server must refuse a request with a foreign Host."),
}


@dataclass(frozen=True)
class Written:
    """A test or a step as it was read, before it is tied to the rest of its suite."""

    place: Place
    found: dict[str, Any]


class _StubChanges(MapOf):
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        keys = [(name, value.key_place(name)) for name in value] if isinstance(value, Map) else []
        names = [scope.declared_name("stub", name, at) for name, at in keys]
        changes = super().read(value, place, scope)
        return BAD if BAD in names else changes


def captured_by(steps: Json) -> list[str]:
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
        "elicitation": Field(ListOf(_ELICITATION, or_one=True), "What the user says to each form, in order."),
        "sampling": Field(ListOf(_SAMPLING, or_one=True), "What the model says to each request, in order."),
    },
)
_POLL = Record(
    "`poll`",
    {
        "timeout": Field(DURATION, "Give up after this long. The default is 10s."),
        "every": Field(DURATION, "The pause between attempts. The default is 200ms."),
    },
)
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

SERVER_KEYS = {"server": Field(Declared("server"), "Its server. With only one in the suite, this may be left out.")}
IDENTITY_KEYS = {"as": Field(Declared("identity"), "The identity that makes the calls.")}
STUBS_KEYS = {"stubs": Field(_StubChanges(STUB), "How stubs behave from here to the end of the test.")}
_UNLISTED = Field(FLAG, "Send the call though the server does not list the name.")
TOOL_KEYS = {
    "tool": Field(LATE_TEXT, "The tool to call."),
    "action": Field(LATE_TEXT, "Or the action to call, in the way of each of the matrix's surfaces."),
    "args": Field(Value(dict), "The arguments."),
    "unlisted": _UNLISTED,
}
RESOURCE_KEYS = {"resource": Field(LATE_TEXT, "The URI to read."), "uri": Field(LATE_TEXT, "The same as `resource`.")}
PROMPT_KEYS = {
    "prompt": Field(LATE_TEXT, "The prompt to fetch."),
    "args": Field(MapOf(LATE_TEXT), "The arguments, which are text."),
    "unlisted": _UNLISTED,
}
METHOD_KEYS = {"method": Field(LATE_TEXT, "Any method."), "params": Field(Value(), "Its params.")}
CALL_KEYS = {
    "expect": replace(EXPECT, help="Assertions, all of which must hold. With none, the call must succeed."),
    "answers": Field(Then(_ANSWERS, _answers), "What to answer when the server asks. It must ask."),
    "poll": Field(
        Either(Then(DURATION, lambda time, _: Poll(timeout=time)), Then(_POLL, lambda found, _: Poll(**found))),
        "Repeat the call until the assertions hold.",
    ),
    "timeout": Field(DURATION, "For this call."),
    "timeout_ms": Field(POSITIVE, "The same, in milliseconds."),
    "log_level": Field(Choice(*_LEVELS), "Ask for log messages of this level and above."),
}
_BY = Choice("SIGTERM", "SIGINT", "stdin")
_SHUTDOWN = Record(
    "`shutdown`",
    {
        "by": Field(_BY, "A signal, or the end of stdin.", required=True),
        "after": Field(DURATION, "How long after the call is sent. The default is 200ms."),
    },
)
SHUTDOWN_KEYS = {
    "shutdown": Field(
        Either(Then(_BY, lambda by, _: Shutdown(by=by)), Then(_SHUTDOWN, lambda found, _: Shutdown(**found))),
        "Tell the server to stop during the call. It must answer first, and then go.",
    )
}
_CALLS = ("tool", "action", "resource", "uri", "prompt", "method")
ACTIONS = (*_CALLS, *HTTP_KEYS)


def _step_keys(written: Map) -> Iterator[tuple[str | None, str]]:
    if "parallel" in written:
        others = [key for key in written if key not in ("parallel", "name", "server", "as", "stubs")]
        yield from ((key, f"`{key}` goes inside the steps of `parallel`") for key in others)
        return
    actions = [key for key in ACTIONS if key in written]
    if len(actions) > 1 or not (actions or "expect" in written):
        yield (
            None,
            "a step needs one of `tool`, `action`, `resource`, `prompt`, `method`, `http`, `pins_host` and `parallel`, "
            "or else only `expect`",
        )
        return
    tools = ("tool", "action")
    owned: dict[str, tuple[str, ...]] = {
        "args": (*tools, "prompt"),
        "params": ("method",),
        "shutdown": tools,
        "redeliver": tools,
    }
    owned |= {"answers": _CALLS, "hidden_from": _CALLS}
    for key, owners in owned.items():
        if key in written and not set(actions) & set(owners):
            yield key, f"`{key}` goes with {series([f'`{owner}`' for owner in owners], last='or')}"


_STEP_KEYS = {
    "name": Field(TEXT, "What to call it in a failure."),
    **SERVER_KEYS,
    **IDENTITY_KEYS,
    **PROMPT_KEYS,
    **TOOL_KEYS,
    **RESOURCE_KEYS,
    **METHOD_KEYS,
    **HTTP_KEYS,
    **CALL_KEYS,
    **SHUTDOWN_KEYS,
    "capture": CAPTURE,
    **STATE_BLOCKS,
    **STUBS_KEYS,
}
_ALONE = dict.fromkeys(
    ("parallel", "poll", "answers", "shutdown", "stubs", *STATE_BLOCKS), "cannot go inside `parallel`"
)
_MEMBER = Record(
    "a parallel step",
    {key: field for key, field in _STEP_KEYS.items() if key not in _ALONE},
    unsupported=_ALONE,
    rule=_step_keys,
)
_PARALLEL = Field(
    ListOf(Then(_MEMBER, lambda found, place: Written(place, found)), may_be_empty=False),
    "Steps to send together. What they capture is known from the next step on.",
)
STEP = Then(
    Record("a step", {**_STEP_KEYS, "parallel": _PARALLEL}, rule=_step_keys), lambda found, place: Written(place, found)
)
