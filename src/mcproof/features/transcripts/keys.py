"""How `transcripts` is written, and how its fixture files are read."""

import glob
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from os.path import commonpath
from pathlib import Path
from typing import Any

from mcproof.config.forms import Either, Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, TEXT
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block
from mcproof.features.transcripts.plan import CODE, FINAL_STATE, Fixture, Message
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_input, read_json
from mcproof.model.paths import JsonPath, parse_path
from mcproof.model.source import Place
from mcproof.model.text import clip, compact, count, did_you_mean
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, is_integer
from mcproof.suite.assertions import CAPTURE, EXPECT, TARGET
from mcproof.suite.blocks import INNER_CALL
from mcproof.suite.servers import Declared
from mcproof.suite.steps import IDENTITY_KEYS, STEP, CapturingList, captured_by
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_section, block_test

# Finds and reads transcript fixtures: JSON files of messages, and of the state that they lead to.


_EXPECTATION = re.compile(r"expect(?:ed)?_.")
_MOST_PROBLEMS = 8
_ROLE = "a transcript fixture"


def read_fixtures(folder: Path, patterns: Sequence[str], exclude: Sequence[str]) -> list[Fixture]:
    """Raises ValueError, which names every file that is wrong."""
    files = list(dict.fromkeys(file for pattern in patterns for file in _files(folder, pattern)))
    root = commonpath([file.absolute().parent for file in files])
    fixtures, problems = [], []
    for file in files:
        name = file.absolute().relative_to(root)
        if any(fnmatchcase(text, glob) for glob in exclude for text in (name.as_posix(), file.name)):
            continue
        try:
            if not _is_a_schema(written := read_json(file, role=_ROLE)):
                fixtures.append(_fixture(file, name.with_suffix("").as_posix(), written))
        except UsageError as error:
            problems.append(str(error))
        except ValueError as error:
            problems.append(f"{file}: {error}")
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"and {count(len(problems) - _MOST_PROBLEMS, 'more file')}"]
    if problems or not fixtures:
        raise ValueError("\n".join(problems) or "no fixture is left, so nothing would be tested")
    return fixtures


def _files(folder: Path, pattern: str) -> list[Path]:
    path = folder / pattern
    try:
        # So that --watch knows a new file that matches.
        claim_input(path / "*.json" if path.is_dir() else path, _ROLE)
        if path.is_file():
            return [path]
        if path.is_dir():
            found = [file for file in path.iterdir() if file.suffix.lower() == ".json" and file.name[0] != "."]
        else:
            found = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        if files := sorted(file for file in found if not file.is_dir()):
            return files
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    raise ValueError(f"{path}: {'it has no .json files' if path.is_dir() else 'no such file or folder'}")


def _is_a_schema(written: Json) -> bool:
    """The fixtures' own JSON Schema is often kept beside them."""
    return "json-schema.org" in as_text(as_object(written).get("$schema")) and "messages" not in written


def _fixture(file: Path, name: str, written: Json) -> Fixture:
    if not isinstance(written, dict) or not isinstance(written.get("messages"), list) or not written["messages"]:
        raise ValueError("a fixture is an object with a list of `messages`; leave other files out with `exclude`")
    expected = {key: value for key, value in written.items() if _EXPECTATION.match(key)}
    header = {key: value for key, value in written.items() if key not in expected and key != "messages"}
    for key in header:
        if _is_meant_as_an_expectation(key, expected):
            raise ValueError(f"`{key}` would not be checked; an expectation is named like `{FINAL_STATE}`")
    return Fixture(file, name, header, tuple(_messages(written["messages"])), expected)


def _is_meant_as_an_expectation(key: str, expected: JsonObject) -> bool:
    plain = re.sub(r"[\W_]", "", key).lower()
    return plain.startswith(("expect", "exepct", "exept", "excpect")) or (plain == "finalstate" and not expected)


def _messages(written: list[Json]) -> Iterator[Message]:
    for number, message in enumerate(written, 1):
        try:
            yield _message(number, message)
        except ValueError as error:
            raise ValueError(f"message {number} {error}") from None


def _message(number: int, written: Json) -> Message:
    if not isinstance(written, dict):
        raise ValueError("is not an object")
    if (verdict := written.get("expect")) not in ("accept", "reject"):
        got = f", not {clip(compact(verdict), 40)}" if "expect" in written else ""
        raise ValueError(f'needs `expect`, which is "accept" or "reject"{got}')
    key = "error_code" if verdict == "reject" and CODE not in written else CODE
    body = {name: value for name, value in written.items() if name not in ("expect", key)}
    if misspelt := next(
        (name for name in body if name.startswith("ex") and did_you_mean(name, [CODE]) and "code" in name.lower()), None
    ):
        raise ValueError(f"has `{misspelt}`, which would not be checked. Did you mean `{CODE}`?")
    code = None if written.get(key) == "" else written.get(key)
    if code is not None and verdict == "accept":
        raise ValueError(f"is to be accepted, and so cannot have `{CODE}`")
    if code is not None and not isinstance(code, str) and not is_integer(code):
        raise ValueError(f"has an `{key}` that is neither text nor a whole number")
    return Message(
        number, body, verdict == "accept", None if code is None else code if isinstance(code, str) else str(int(code))
    )


# How `transcripts` is written.


_CALLS = ("tool", "action", "resource")
_CALL = Record("a transcript's call", {**INNER_CALL.fields, "capture": CAPTURE}, one_of=_CALLS)
_STATE = Record(
    "`state`",
    {**INNER_CALL.fields, "target": Field(TARGET, "Where in the reply. By default, its structured content or text.")},
    one_of=_CALLS,
)
_PATH = Then(TEXT, lambda text, _: parse_path(text))
_ADAPTER = Record(
    "`adapter`",
    {
        "file": Field(TEXT, "A Python file with a class `Adapter`.", required=True),
        "python": Field(TEXT, "The Python to run it with. By default, the one that runs mcproof."),
        "timeout": Field(DURATION, "For each of its methods. The default is 10s."),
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


_MAPPING = {
    "start": Field(CapturingList(_CALL, or_one=True), "Calls to make before a fixture's messages."),
    "messages": Field(MapOf(_CALL), "The call for each kind of ${message}, or under `*` for any other."),
    "by": Field(_PATH, "Where a message says its kind. By default, `message_type`, `type` or `kind`."),
    "senders": Field(MapOf(Declared("identity")), "The identity that each sender calls as."),
    "error_code": Field(TARGET, "Where a refusal's code is. By default, anywhere in it, as a whole word."),
    "state": Field(_STATE, "The call that reads the state."),
    "cleanup": Field(CapturingList(STEP), "Calls that are made after each fixture, whatever happened."),
    **IDENTITY_KEYS,
}
_KEYS = {
    **LIVE_KEYS,
    "fixtures": Field(ListOf(TEXT, or_one=True, may_be_empty=False), "Folders, files or globs.", required=True),
    "exclude": Field(ListOf(TEXT, or_one=True), "Globs for files among them that are no fixtures."),
    "adapter": Field(Either(Then(TEXT, lambda file, _: {"file": file}), _ADAPTER), "The subject, if it is no server."),
    **_MAPPING,
    "accepted_only": Field(FLAG, "Send only the messages to be accepted. The others are skips."),
    "redeliver": Field(FLAG, "Deliver each message twice. The second time must change nothing."),
    "ignore": Field(ListOf(Then(TEXT, _ignored), or_one=True), "Paths in the state that a repeat may change."),
    "require_codes": Field(FLAG, "Fail a fixture that has a `reject` with no error code."),
    "compare": Field(MapOf(Then(TEXT, _place_in_state)), "Where each `expected_...` is in the state, or false."),
    "expect": replace(EXPECT, help="More assertions on each fixture's final `state`."),
}


def _has_one_subject(written: Map) -> Iterator[tuple[str | None, str]]:
    if "adapter" in written:
        of_servers = (*_MAPPING, "server", "matrix", "waive", "enforce")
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
    from mcproof.features.transcripts.plan import Adapter, Mapped, MappedCall

    def call(written: dict[str, Any]) -> MappedCall:
        return MappedCall(
            {key: written[key] for key in INNER_CALL.fields if key in written}, written.get("capture", {})
        )

    if "adapter" not in found:
        return Mapped(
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

    from mcproof.features.transcripts.plan import TranscriptPlan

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
        test = block_test(found, Block("transcripts.block", place, {"replay": replay}), connects="adapter" not in found)
        tests.append({**test, **own, "name": name})
        for message in fixture.messages if replay.accepted_only else ():
            if not message.accepted:
                why = f"`accepted_only` leaves {message} out"
                tests.append({**test, "name": f"{name} refuses message {message.number}", "skip": why, "matrix": False})
                tests[-1].pop("expect", None)
    return tests


_TEST = _Transcripts("a transcript test", _KEYS, rule=_has_one_subject)
SECTIONS = {"transcripts": Field(block_section(_TEST, _tests), "Fixtures of messages, each replayed as a test.")}
