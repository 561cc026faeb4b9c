"""Resolves `${name}` while a file is read, from the suite, the environment, `.env` and JSON files.

`${file(values.json).a.b}` is a value from a JSON file, and `${file(NAME, text)}` or `${file(NAME, base64)}` is
the whole of any file. A variable that only a run can know stays a Template.
"""

import base64
import io
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mcproof.config.yaml import List, Map
from mcproof.model.errors import UsageError
from mcproof.model.files import read_bytes, read_json, read_text
from mcproof.model.paths import JsonPath as ValuePath
from mcproof.model.paths import Missing, look_up, parse_path
from mcproof.model.source import BadFiles, Place, Problem
from mcproof.model.templates import Reference, Template, as_words, split
from mcproof.model.text import did_you_mean, series
from mcproof.model.values import Json

DOTENV_ROLE = "the file of variables"
#: Variables that name each other can grow as fast as aliases can. These bound one value, and a whole suite.
_LARGEST = 20_000_000
_MOST_IN_ALL = 200_000_000
#: A value counts as this many characters, besides its text.
_VALUE = 20
_LONGEST_CHAIN = 50
_MOST_PROBLEMS = 1000
_NAME = r"(?:[^(){}]|\([^(){}]*\)|\{[^{}]*\})+"
_FILE = re.compile(r"\$\$\{|\$\{file\((?:(?P<name>" + _NAME + r")\)(?P<path>(?:[.\[][^{}]*)?)\})?")
_FILE_SYNTAX = "a value from a file is written `${file(NAME.json).path.to[0].it}`"
_WHOLE_FILE = "`${file(NAME, text)}` or `${file(NAME, base64)}`"
_FILE_ROLE = "a file that a suite takes values from"


class _FileReference(NamedTuple):
    #: It may hold variables.
    name: str
    path: ValuePath
    #: `text` or `base64`. Empty for JSON.
    encoding: str


def _split_with_files(text: str) -> Iterator[str | Reference | _FileReference]:
    """Raises ValueError."""
    at = 0
    for match in _FILE.finditer(text):
        if match[0] == "$${":
            continue
        if match["name"] is None or ":-" in match["path"]:
            raise ValueError(f"{_FILE_SYNTAX}, and has no default" if ":-" in text else _FILE_SYNTAX)
        yield from split(text[at : match.start()])
        name, _, encoding = map(str.strip, match["name"].rpartition(","))
        if not name or encoding not in ("text", "base64"):
            name, encoding = match["name"].strip(), ""
        elif match["path"]:
            raise ValueError(f"a file that is read as {encoding} has no members")
        yield _FileReference(name, parse_path(match["path"].strip()) if match["path"] else (), encoding)
        at = match.end()
    yield from split(text[at:])


def _whole_file(file: Path, encoding: str) -> str:
    """Raises ValueError."""
    try:
        data = read_bytes(file, _FILE_ROLE, _LARGEST // 2)
        return data.decode() if encoding == "text" else base64.b64encode(data).decode()
    except UsageError as error:
        raise ValueError(str(error)) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}:{line}: this is not UTF-8, so it cannot be sent as text. Use `base64`") from None


def _value_in_file(file: Path, path: ValuePath, already_read: dict[Path, Json]) -> Json:
    """Raises ValueError."""
    try:
        if file not in already_read:
            already_read[file] = read_json(file, role=_FILE_ROLE)
        return look_up(already_read[file], path)
    except UsageError as error:
        is_json = path or file.suffix == ".json"
        raise ValueError(
            str(error) if is_json else f"{error}. For a file that is not JSON, write {_WHOLE_FILE}"
        ) from None
    except Missing as missing:
        raise ValueError(f"{file}: {missing}") from None


def read_dotenv(path: Path) -> dict[str, str]:
    """Read a `.env` file. Raises UsageError for a line that is no assignment, which python-dotenv would only log."""
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path, DOTENV_ROLE)
    for binding in parse_stream(io.StringIO(text)):
        written, name = binding.original.string, binding.key or ""
        place = f"{path}:{binding.original.line + len(written) - len(written.lstrip(chr(10)))}"
        # Text in a second encoding reads as NULs, as a byte-order mark in a name, or as one foreign word.
        if "\0" in written or not name.isprintable() or (binding.value is None and not name.isascii()):
            raise UsageError(f"{place}: this line is not NAME=value. If the file mixes encodings, save it as UTF-8")
        if binding.error:
            raise UsageError(f"{place}: this line is not NAME=value")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


class _Bad:
    """Stands in for a value whose problem has been noted, so that it causes no more of them."""


BAD = _Bad()


def has_bad(values: Iterable[object]) -> bool:
    return id(BAD) in map(id, values)


@dataclass
class _Allowance:
    left: int = _MOST_IN_ALL


@dataclass
class Scope:
    """The names that can be used at some place in a file, and where problems are collected."""

    problems: list[Problem]
    #: Values, or functions that work one out when it is first needed.
    known: Mapping[str, Json | Callable[[], Json]] = field(default_factory=dict)
    #: Names that get their values during the run. They hide the known ones.
    later: frozenset[str] = frozenset()
    environment: Mapping[str, str] = field(default_factory=dict)
    #: The names that the files declare, by kind, such as those of servers.
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Leave `${...}` as it is.
    literal: bool = False
    #: The environment's values that were used, since some are secrets.
    used: dict[str, str] = field(default_factory=dict)

    #: False if a file that may declare names could not be read. An unknown name then proves nothing.
    complete: bool = True
    #: The variable whose value is being read. In `TOKEN: ${TOKEN:-none}`, the inner name is the environment's.
    defining: str = ""
    _allowance: _Allowance = field(default_factory=_Allowance)
    _files: dict[Path, Json] = field(default_factory=dict)

    def complain(self, place: Place, message: str) -> _Bad:
        """Note a problem, and return BAD. Raises BadFiles once there are too many to be worth reading on."""
        if len(self.problems) >= _MOST_PROBLEMS:
            raise BadFiles([Problem(None, f"{place.source.path}: too many problems to read on")])
        self.problems.append(Problem(place, message))
        return BAD

    def unknown(self, place: Place, message: str) -> _Bad:
        """Complain of a name that nothing declares."""
        return self.complain(place, message) if self.complete else BAD

    def declared_name(self, kind: str, name: str, place: Place) -> str | _Bad:
        names = self.declared.get(kind, ())
        if name in names:
            return name
        hint = did_you_mean(name, names) or (f" The suite has {series([f'`{n}`' for n in names])}." if names else "")
        return self.unknown(place, f"unknown {kind} `{name}`.{hint}")

    def spend(self, value: Json, place: Place, times: int = 1) -> None:
        """Account for copies of a value. Raises BadFiles if they make the suite too large."""
        size = _LARGEST - _left_after(value, _LARGEST)
        self._allowance.left -= size * times
        if size > _LARGEST or self._allowance.left < 0:
            raise BadFiles([Problem(place, "with its variables and cases filled in, the file is too large")])

    def knowing(self, values: Mapping[str, Json]) -> "Scope":
        known = ChainMap(dict(values), self.known)  # type: ignore[arg-type]
        return replace(self, known=known, later=self.later.difference(values))

    def expecting(self, names: Iterable[str]) -> "Scope":
        return replace(self, later=self.later.union(names))

    def resolve(self, value: Json, place: Place) -> Json:
        """Plain JSON, perhaps with Templates in it, or BAD."""
        if isinstance(value, str):
            return self._text(value, place) if "${" in value and not self.literal else value
        if isinstance(value, Map):
            members = {key: self.resolve(item, value.places[key]) for key, item in value.items()}
            return BAD if has_bad(members.values()) else members
        if isinstance(value, List):
            items = [self.resolve(item, at) for item, at in zip(value, value.places, strict=True)]
            return BAD if has_bad(items) else items
        return value

    def _text(self, text: str, place: Place) -> Json:
        try:
            if "${file(" in text:
                values = self._with_files(text, place)
            else:
                values = [part if isinstance(part, str) else self._value(part, place) for part in split(text)]
        except ValueError as error:
            return self.complain(place, str(error))
        if len(values) == 1 or has_bad(values):
            return values[0] if len(values) == 1 else BAD
        parts = [part for v in values for part in (v.parts if isinstance(v, Template) else [as_words(v)])]
        return (
            Template(tuple(parts)) if any(isinstance(part, Reference) for part in parts) else "".join(map(str, parts))
        )

    def _with_files(self, text: str, place: Place) -> list[Json]:
        """Raises ValueError."""
        values: list[Json] = []
        for part in _split_with_files(text):
            if not isinstance(part, _FileReference):
                values.append(part if isinstance(part, str) else self._value(part, place))
            elif isinstance(name := self.resolve(part.name, place), Template):
                raise ValueError("the file's name must be known before the run, and the variable in it is not")
            elif name is BAD:
                values.append(BAD)
            else:
                file = place.source.path.parent / as_words(name)
                values.append(
                    _whole_file(file, part.encoding) if part.encoding else _value_in_file(file, part.path, self._files)
                )
                self.spend(values[-1], place)
        return values

    def _value(self, reference: Reference, place: Place) -> Json:
        name = str(reference.path[0])
        if name in self.later:
            stub = reference.path[1] if name == "stubs" and len(reference.path) > 1 else None
            if isinstance(stub, str) and self.declared_name("stub", stub, place) is BAD:
                return BAD
            return Template((reference,))
        if name in self.known and name != self.defining:
            value = self.known[name]
            value = value() if callable(value) else value
        elif name in self.environment and (self.environment[name] or reference.default is None):
            value = self.used[name] = self.environment[name]
        elif reference.default is not None:
            return reference.default
        else:
            hint = did_you_mean(name, {*self.known, *self.later, *self.environment} - {name})
            hint = hint or " Define it under `variables`, in the environment or in .env."
            return self.unknown(place, f"the variable `{name}` is not set.{hint}")
        if value is not BAD and len(reference.path) > 1:
            value = self._inside(value, reference, place)
        self.spend(value, place)
        return value

    def _inside(self, value: Json, reference: Reference, place: Place) -> Json:
        if isinstance(value, Template) and len(value.parts) == 1 and isinstance(inner := value.parts[0], Reference):
            return Template((Reference((*inner.path, *reference.path[1:]), reference.default),))
        try:
            return look_up({reference.path[0]: value}, reference.path)
        except Missing as missing:
            return self.complain(place, str(missing)) if reference.default is None else reference.default


def declare(scope: Scope, declared: Mapping[str, tuple[Json, Place]], overrides: Mapping[str, Json]) -> Scope:
    """The scope with a file's own variables, which may name each other in any order."""
    values: dict[str, Json] = {}
    under_way: list[str] = []

    def value_of(name: str) -> Json:
        written, place = declared[name]
        if name in under_way:
            return scope.complain(place, f"variables name each other in a circle: {' -> '.join([*under_way, name])}")
        if len(under_way) > _LONGEST_CHAIN:
            return scope.complain(place, f"variables name each other more than {_LONGEST_CHAIN} deep")
        if name not in values:
            under_way.append(name)
            values[name] = replace(inner, defining=name).resolve(written, place)
            under_way.pop()
        return values[name]

    inner = scope.knowing({**{name: lambda name=name: value_of(name) for name in declared}, **overrides})
    return inner


def _left_after(value: Json, allowance: int) -> int:
    """Subtract the value's size from the allowance. Counting stops once that is below zero."""
    if isinstance(value, Template):
        value = list(value.parts)
    allowance -= _VALUE + (len(value) if isinstance(value, str) else 0)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if allowance < 0:
            break
        allowance = _left_after(item, allowance)
    return allowance
