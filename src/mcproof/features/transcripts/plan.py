"""The plan of a transcript test, and its fixtures: JSON files of messages, and of the state that they lead to.

The plan's parts are not dicts, so that a run leaves their templates for each message to fill.
"""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

from mcproof.config.yaml import read_yaml
from mcproof.expect.assertions import Capture
from mcproof.expect.targets import Target
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_input, read_json, read_text
from mcproof.model.paths import JsonPath
from mcproof.model.source import Source
from mcproof.model.text import QUOTED, clip, compact, count, did_you_mean
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_integer
from mcproof.schema.validate import UnusableSchema, Validator

CODE = "expected_error_code"
FINAL_STATE = "expected_final_state"
#: The members that may hold a message's kind, unless the suite names another.
KIND_KEYS = ("message_type", "type", "kind")

_EXPECTATION = re.compile(r"expect(?:ed)?_.")
_SCHEMA = "schema.json"
_MOST_PROBLEMS = 8
_ROLE = "a transcript fixture"


class Message(NamedTuple):
    #: Counts from 1.
    number: int
    #: The message without its expectations, which no subject may see.
    body: JsonObject
    accepted: bool
    code: str | None

    @property
    def kind(self) -> str:
        return next((kind for key in KIND_KEYS if (kind := as_text(self.body.get(key)))), "")

    def __str__(self) -> str:
        sender = as_text(self.body.get("sender"))
        about = " ".join(filter(None, (self.kind, sender and f"from {sender}")))
        return f"message {self.number} ({about})" if about else f"message {self.number}"


class Fixture(NamedTuple):
    file: Path
    name: str
    #: The fixture without its messages and expectations.
    header: JsonObject
    messages: tuple[Message, ...]
    #: The `expected_...` members.
    expected: JsonObject


class MappedCall(NamedTuple):
    written: JsonObject
    capture: Mapping[str, Capture]


class ServerMapping(NamedTuple):
    """The calls that make an MCP server the subject."""

    start: tuple[MappedCall, ...]
    #: By the kind of message, or `*` for any other.
    messages: Mapping[str, MappedCall]
    by: JsonPath | None
    #: The identity of each sender. If it is empty, all are the test's own.
    senders: Mapping[str, str]
    error_code: Target | None
    state: MappedCall
    state_at: Target | None


class Adapter(NamedTuple):
    file: Path
    python: str
    timeout: float
    #: Each fixture gets a process of its own.
    fresh: bool


@dataclass(frozen=True, kw_only=True)
class TranscriptPlan:
    fixture: Fixture
    subject: ServerMapping | Adapter
    accepted_only: bool
    redeliver: bool
    require_codes: bool
    #: Where in the state each expectation is, if not under its own name. None leaves it unchecked.
    compare: Mapping[str, JsonPath | None]
    ignore: tuple[JsonPath, ...]

    @property
    def messages(self) -> list[Message]:
        return [message for message in self.fixture.messages if message.accepted or not self.accepted_only]


def read_fixtures(folder: Path, patterns: Sequence[str], exclude: Sequence[str]) -> list[Fixture]:
    """Raises ValueError, which names every file that is wrong."""
    files = list(dict.fromkeys(file for pattern in patterns for file in _files(folder, pattern)))
    root = commonpath([file.absolute().parent for file in files])
    fixtures, problems, validator_in = [], [], cache(_validator_in)
    for file in files:
        name = file.absolute().relative_to(root)
        if any(fnmatchcase(text, glob) for glob in exclude for text in (name.as_posix(), file.name)):
            continue
        try:
            if _is_a_schema(file, written := read_json(file, role=_ROLE)):
                continue
            if _SCHEMA not in exclude and (validator := validator_in(file.parent)):
                _hold_to_schema(file, written, validator)
            fixtures.append(_fixture(file, name.with_suffix("").as_posix(), written))
        except UnusableSchema as error:
            problems.append(f"{file.with_name(_SCHEMA)} cannot be used: {error}. `exclude: {_SCHEMA}` leaves it out")
        except UsageError as error:
            problems.append(str(error))
        except ValueError as error:
            problems.append(f"{file}: {error}")
    problems = list(dict.fromkeys(problems))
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


def _is_a_schema(file: Path, written: Json) -> bool:
    """The fixtures' own JSON Schema is often kept beside them."""
    members = as_object(written)
    return (file.name == _SCHEMA or "json-schema.org" in as_text(members.get("$schema"))) and "messages" not in members


def _validator_in(folder: Path) -> Validator | None:
    """Raises UnusableSchema or UsageError."""
    file = folder / _SCHEMA
    if not file.is_file() or not _is_a_schema(file, schema := read_json(file, role=_ROLE)):
        return None
    if not isinstance(schema, dict | bool):
        raise UnusableSchema("a schema is a JSON object")
    return Validator(schema)


def _hold_to_schema(file: Path, written: Json, validator: Validator) -> None:
    """Raises UnusableSchema or UsageError."""
    if violations := validator.violations(written, most=1):
        problem = QUOTED.sub(r"\1", str(violations[0]))
        raise UsageError(f"{_place_of(file, violations[0].path)}: does not fit {_SCHEMA}: {problem}")


def _place_of(file: Path, path: JsonPath) -> str:
    """Return the file, line and column. Only the YAML reader keeps those, and it cannot read JSON's comments."""
    with suppress(UsageError, LookupError, AttributeError):
        value, place = read_yaml(Source(file, read_text(file, _ROLE)), [])
        for step in path:
            value, place = value[step], value.places[step]
        return str(place)
    return str(file)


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
