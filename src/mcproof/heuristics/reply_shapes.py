"""Reads, from a server's error, what it expected of an API's reply."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcproof.model.paths import JsonPath, parsed
from mcproof.model.values import Json, as_list, objects_in

_TYPES = {
    **dict.fromkeys(("string", "str"), "string"),
    **dict.fromkeys(("number", "integer", "int", "int32", "int64", "float", "float64"), "number"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("array", "list"), "array"),
    **dict.fromkeys(("object", "dict", "model", "record"), "object"),
    "null": "null",
}
_PYDANTIC = re.compile(r"^([\w.]+)\n ++(.*)\[type=([a-z]+)", re.MULTILINE)
#: Zod's issues as servers and SDKs usually join them: `owner.login: Required`, or `Required at owner.login`.
_ZOD_PROBLEM = r"(?:Required|(?:Invalid input: e|E)xpected (\w+), received \w+)"
_ZOD_PATH_FIRST = re.compile(rf"(?<![\w.])([\w.]+): {_ZOD_PROBLEM}")
_ZOD_PATH_LAST = re.compile(rf"{_ZOD_PROBLEM}\s+(?:→ )?at ([\w.\[\]]+)")
_GO = re.compile(r"cannot unmarshal \w+ into Go (?:value|struct field \w*\.([\w.]+)) of type (\[\])?\*?([\w.]+)")
_NOT_A_LIST = re.compile(r"\.(\w+)\??(?:\.(?:map|filter|forEach|slice|join|find) is not a function| is not iterable)")
_MISSING_KEY = re.compile(r"(?:^|: |KeyError\()'(\w+)'\)?$|missing field `(\w+)`|\(reading '(\w+)'\)", re.MULTILINE)
_METHODS = frozenset("map filter forEach slice join find length toString split trim replace toLowerCase".split())  # noqa: SIM905
_READ_AT_MOST = 100_000


class ExpectedValue(NamedTuple):
    path: JsonPath
    #: A JSON type, or "" if the error does not name one.
    type: str = ""
    choices: tuple[Json, ...] = ()
    #: The error names a member, and not the object that should have it.
    is_anywhere: bool = False


def expectations_in(error: str) -> Iterator[ExpectedValue]:
    error = error[:_READ_AT_MOST]
    yield from _zod_issues(parsed(error[error.find("[") : error.rfind("]") + 1]))
    for path, kind in _ZOD_PATH_FIRST.findall(error):
        yield ExpectedValue(_path(path), _TYPES.get(kind, ""))
    for kind, path in _ZOD_PATH_LAST.findall(error):
        yield ExpectedValue(_path(path), _TYPES.get(kind, ""))
    for path, message, kind in _PYDANTIC.findall(error):
        choices = re.findall(r"should be '([^']*)'", message) if kind in ("literal", "enum") else []
        yield ExpectedValue(_path(path), _TYPES.get(kind, ""), tuple(choices))
    for path, is_a_list, kind in _GO.findall(error):
        yield ExpectedValue(_path(path), "array" if is_a_list else _TYPES.get(kind, "object"))
    for name in _NOT_A_LIST.findall(error):
        yield ExpectedValue((name,), "array", is_anywhere=True)
    for name in map("".join, _MISSING_KEY.findall(error)):
        if name not in _METHODS:
            yield ExpectedValue((name,), is_anywhere=True)


def _zod_issues(issues: Json) -> Iterator[ExpectedValue]:
    for issue in objects_in(issues):
        path = tuple(step for step in as_list(issue.get("path")) if isinstance(step, str | int))[:12]
        expected = issue.get("expected")
        choices = as_list(issue.get("options") or issue.get("values")) or re.findall(r"'([^']*)'", str(expected))
        choices = [expected] if issue.get("code") == "invalid_literal" else choices
        if branches := objects_in(issue.get("unionErrors")):
            yield from _zod_issues(branches[0].get("issues"))
        elif choices or str(expected) in _TYPES:
            yield ExpectedValue(path, _TYPES.get(str(expected), ""), tuple(choices))


def _path(text: str) -> JsonPath:
    return tuple(int(step) if step.isdecimal() else step for step in re.findall(r"\w{1,100}", text)[:12])
