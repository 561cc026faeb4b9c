"""Reads the operations of an OpenAPI description. Nothing is fetched."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mcproof.config.yaml import Map, read_yaml
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, read_text
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.model.words import compact
from mcproof.schema.walk import resolve

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_LONGEST_CHAIN = 20


class Operation(NamedTuple):
    #: Such as `GET /pets/{id}`.
    route: str
    #: Its `operationId`, if it has one.
    id: str
    location: str | None

    def __str__(self) -> str:
        return f"{self.route} ({self.id})" if self.id else self.route


def read_operations(path: Path) -> list[Operation]:
    """Webhooks and callbacks are calls that the API makes, and are left out. Raises UsageError."""
    files = _Files()
    document = as_object(files.read(path))
    version = document.get("openapi", document.get("swagger"))
    if version is None:
        raise UsageError(f"{path}: not an OpenAPI description, as it has no `openapi` version")
    if str(version).strip().partition(".")[0] not in ("2", "3"):
        raise UsageError(f"{path}: this mcproof reads OpenAPI 2 and 3, not {compact(version)}")
    paths, home = files.follow(document.get("paths") or {}, path, "`paths`")
    return [
        operation
        for route, item in paths.items()
        if not route.startswith("x-")
        for operation in _of_path(route.strip(), *files.follow(item or {}, home, f"the path {route}"), files)
    ]


def _of_path(route: str, item: JsonObject, home: Path, files: "_Files") -> Iterator[Operation]:
    for key in item:
        if key.lower() in METHODS:
            name = f"{key.upper()} {route}"
            id = files.follow(item[key] or {}, home, name)[0].get("operationId")
            location = str(item.key_place(key)) if isinstance(item, Map) else None
            yield Operation(name, "" if id is None else str(id).strip(), location)


class _Files:
    def __init__(self) -> None:
        self._read: dict[Path, Json] = {}

    def read(self, path: Path) -> Json:
        if path not in self._read:
            problems: list[Problem] = []
            is_json = path.suffix.lower() == ".json"
            self._read[path] = read_json(path) if is_json else read_yaml(Source(path, read_text(path)), problems)[0]
            if problems:
                raise BadFiles(problems)
        return self._read[path]

    def follow(self, value: Json, home: Path, what: str) -> tuple[JsonObject, Path]:
        """The mapping that a value is or refers to, and the file that it is in."""
        beside: JsonObject = {}
        for _hop in range(_LONGEST_CHAIN):
            if not isinstance(value, dict):
                raise UsageError(f"{home}: {what} is not a mapping")
            if not isinstance(reference := value.get("$ref"), str):
                return ({**value, **beside} if beside else value), home
            if "://" in reference:
                raise UsageError(f"{home}: {what} is at {reference}, and nothing is fetched. Bundle the description.")
            beside = {key: item for key, item in value.items() if key.lower() in METHODS} | beside
            file, _, pointer = reference.partition("#")
            target = home.parent / unquote(file) if file else home
            if (value := resolve(f"#{pointer}", self.read(target))) is None:
                raise UsageError(f"{home}: {what} refers to {reference}, which is not there")
            home = target
        raise UsageError(f"{home}: {what} refers to itself")
