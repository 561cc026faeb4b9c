"""The suite section `transcripts`."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mcproof.config.forms import Either, Field, Form, ListOf, MapOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, TEXT
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block, Technique
from mcproof.model.paths import JsonPath, parse_path
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean
from mcproof.model.values import Json, as_list, as_object
from mcproof.suite.assertions import CAPTURE, EXPECT, TARGET
from mcproof.suite.servers import Declared
from mcproof.suite.steps import IDENTITY_KEYS, INNER_CALL, CapturingList, captured_by
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of

_TRANSCRIPTS = Technique("transcripts.block", "mcproof.features.transcripts.technique")
_CALLS = ("tool", "action", "resource")
_CALL = Record("a transcript's call", {**INNER_CALL.fields, "capture": CAPTURE}, one_of=_CALLS)
_STATE = Record(
    "`state`",
    {
        **INNER_CALL.fields,
        "target": Field(TARGET, "Where the state is in the reply.", default="its structured content, else its text"),
    },
    one_of=_CALLS,
)
_PATH = Then(TEXT, lambda text, _: parse_path(text))
_ADAPTER = Record(
    "`adapter`",
    {
        "file": Field(TEXT, "A Python file with a class `Adapter`.", required=True),
        "python": Field(TEXT, "The Python that runs the adapter.", default="the one that runs mcproof"),
        "timeout": Field(DURATION, "The timeout of each of the adapter's methods.", default="10s"),
    },
)


def _place_in_state(text: str, place: Place) -> JsonPath | None:
    if text == "false":
        return None
    root, *path = parse_path(text)
    if root != "state":
        raise ValueError("expected a path that starts with `state`, or false to leave this unchecked")
    return tuple(path)


def _ignored(text: str, place: Place) -> JsonPath:
    if not (path := _place_in_state(text, place)):
        raise ValueError("expected a path inside the state, such as state.updated_at")
    return path


def _has_one_subject(server_keys: Iterable[str], written: Map) -> Iterator[tuple[str | None, str]]:
    if "adapter" in written:
        of_servers = (*server_keys, "server", "matrix", "waive", "enforce")
        yield from (
            (key, f"`{key}` is for a server, and cannot go with `adapter`") for key in of_servers if key in written
        )
        if isinstance(written.get("fresh"), dict):
            yield "fresh", "with `adapter`, `fresh` is true or false"
    elif "messages" not in written or "state" not in written:
        yield None, "a transcript test needs `adapter`, or else `messages` and `state`"
    if "ignore" in written and "redeliver" not in written:
        yield "ignore", "`ignore` goes with `redeliver`"


class _Transcripts(TestRecord):
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        cases, servers = super().read(value, place, scope), scope.declared.get("server", ())
        if cases is not BAD and len(servers) != 1 and not cases[0].found.keys() & {"adapter", "server"}:
            return scope.unknown(place, "this test needs `server`" if servers else "the suite has no `servers`")
        return cases

    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        if key == "start":
            return scope.expecting(("fixture", "session"))
        if key not in ("messages", "state", "expect", "cleanup"):
            return scope
        calls = [value.get("start"), *as_list(value.get("start")), *as_object(value.get("messages")).values()]
        return scope.expecting(("fixture", "session", *captured_by(calls), *("message",) * (key == "messages")))


def _subject(found: dict[str, Any], place: Place) -> Any:
    from mcproof.features.transcripts.plan import Adapter, MappedCall, ServerMapping

    def call(written: dict[str, Any]) -> MappedCall:
        return MappedCall(
            {key: written[key] for key in INNER_CALL.fields if key in written}, written.get("capture", {})
        )

    if "adapter" not in found:
        return ServerMapping(
            start=tuple(map(call, found.get("start", ()))),
            messages={kind: call(written) for kind, written in found["messages"].items()},
            by=found.get("by"),
            senders=found.get("senders", {}),
            error_code=found.get("error_code"),
            state=call(found["state"]),
            state_at=found["state"].get("target"),
        )
    adapter = found["adapter"]
    try:
        is_there = (file := place.folder / adapter["file"]).is_file()
    except OSError:
        is_there = False
    if not is_there:
        raise ValueError(f"{place.source.path.parent / adapter['file']}: no such file")
    python = adapter.get("python", sys.executable)
    python = str(place.folder / python) if "/" in python or "\\" in python else python
    return Adapter(file, python, adapter.get("timeout", 10.0), found.get("fresh", False))


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    from mcproof.features.transcripts.plan import TranscriptPlan, read_fixtures

    subject, compare, tests = _subject(found, place), found.get("compare", {}), []
    fixtures = read_fixtures(place.source.path.parent, found["fixtures"], found.get("exclude", ()))
    expected = {key for fixture in fixtures for key in fixture.expected}
    for key in compare:
        if not key.startswith("expect"):
            raise ValueError(
                f"`compare` takes a fixture's `expected_...` keys, not `{key}`.{did_you_mean(key, expected)}"
            )
    options = {key: found.get(key, False) for key in ("accepted_only", "redeliver", "require_codes")}
    own = {"fresh": False, "matrix": False} if "adapter" in found else {"cleanup": found.get("cleanup", ())}
    for fixture in fixtures:
        name = f"{found['name']} [{fixture.name}]"
        replay = TranscriptPlan(
            fixture=fixture, subject=subject, compare=compare, ignore=tuple(found.get("ignore", ())), **options
        )
        test = block_test(found, Block(_TRANSCRIPTS, place, {"replay": replay}), connects="adapter" not in found)
        tests.append({**test, **own, "name": name})
        for message in fixture.messages if replay.accepted_only else ():
            if not message.accepted:
                why = f"`accepted_only` leaves {message} out"
                tests.append({**test, "name": f"{name} refuses message {message.number}", "skip": why, "matrix": False})
                tests[-1].pop("expect", None)
    return tests


def section(step: Form) -> Field:
    """`step` is the form of a scenario's step, which `cleanup` takes."""
    server_keys = {
        "start": Field(CapturingList(_CALL, or_one=True), "Calls to make before a fixture's messages."),
        "messages": Field(MapOf(_CALL), "The call for each kind of ${message}, or under `*` for any other."),
        "by": Field(_PATH, "The path to a message's kind.", default="`message_type`, `type` or `kind`"),
        "senders": Field(MapOf(Declared("identity")), "The identity that each sender calls as."),
        "error_code": Field(
            TARGET,
            "The target of a refusal's code. A code there makes a refusal of any result.",
            default="the error's number, the HTTP status, or a whole word of the refusal",
        ),
        "state": Field(_STATE, "The call that reads the state."),
        "cleanup": Field(CapturingList(step), "Calls that are made after each fixture, whatever happened."),
        **IDENTITY_KEYS,
    }
    keys = {
        **LIVE_KEYS,
        "fixtures": Field(
            ListOf(TEXT, or_one=True, may_be_empty=False), "The fixtures: folders, files or globs.", required=True
        ),
        "exclude": Field(ListOf(TEXT, or_one=True), "Globs for files among them that are no fixtures."),
        "adapter": Field(
            Either(Then(TEXT, lambda file, _: {"file": file}), _ADAPTER),
            "A Python file that takes the messages, in place of a server.",
        ),
        **server_keys,
        "accepted_only": Field(FLAG, "Send only the messages to be accepted. The others are skips."),
        "redeliver": Field(
            FLAG, "Deliver each message twice. The repeat must change nothing, and a rejection must stand."
        ),
        "ignore": Field(ListOf(Then(TEXT, _ignored), or_one=True), "Paths in the state that a repeat may change."),
        "require_codes": Field(FLAG, "Fail a fixture that has a `reject` with no error code."),
        "compare": Field(
            MapOf(Then(TEXT, _place_in_state)),
            "Where each `expected_...` is, such as `state.status`. `false` leaves it unchecked.",
        ),
        "expect": replace(EXPECT, help="More assertions on each fixture's final `state`."),
    }
    test = _Transcripts("a transcript test", keys, rule=partial(_has_one_subject, server_keys))
    return Field(section_of(test, _tests), "Fixtures of messages, each replayed as a test.")
