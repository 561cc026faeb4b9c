"""Reads an OpenAPI or Swagger description from local files. Nothing is fetched."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from mcproof.config.yaml import List, Map, read_yaml
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, read_text
from mcproof.model.paths import JsonPath
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.text import compact
from mcproof.model.upstream import ADDITIONAL_OPERATIONS, Description, operations_of
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.schema.walk import resolve

_LONGEST_CHAIN = 20
#: These hold data, in which `$ref` is only a name.
_DATA = ("example", "value", "default", "enum", "const")


class DescriptionFiles:
    def __init__(self) -> None:
        self._read: dict[Path, Json] = {}

    def description(self, path: Path) -> JsonObject:
        """Read the main file. Raises UsageError."""
        document = as_object(self.read(path))
        version = document.get("openapi", document.get("swagger"))
        if version is None:
            raise UsageError(f"{path}:1: not an OpenAPI description, as it has no `openapi` version")
        if str(version).strip().partition(".")[0] not in ("2", "3"):
            place = self.place(path, ("openapi" if "openapi" in document else "swagger",))
            raise UsageError(f"{place}: this mcproof reads OpenAPI 2 and 3, not {compact(version)}")
        return document

    def read(self, path: Path) -> Json:
        if path not in self._read:
            problems: list[Problem] = []
            is_json = path.suffix.lower() == ".json"
            self._read[path] = read_json(path) if is_json else read_yaml(Source(path, read_text(path)), problems)[0]
            if problems:
                raise BadFiles(problems)
        return self._read[path]

    def place(self, path: Path, inside: JsonPath) -> str:
        """Return `file:line` for a value, or for the nearest one that holds it."""
        line = 1
        if not isinstance(self.read(path), Map | List):
            # JSON is read much faster without its places. YAML cannot read its comments.
            with suppress(UsageError):
                self._read[path] = read_yaml(Source(path, read_text(path)), [])[0]
        value = self._read[path]
        for step in inside:
            if isinstance(value, Map) and isinstance(step, str) and step in value:
                line, value = value.key_place(step).line, value[step]
            elif isinstance(value, List) and isinstance(step, int) and step < len(value):
                line, value = value.places[step].line, value[step]
        return f"{path}:{line}"

    def follow(self, value: Json, base_file: Path, what: str) -> tuple[JsonObject, Path]:
        """Follow `$ref` to a mapping, and return it with the file that holds it."""
        siblings: JsonObject = {}
        for _hop in range(_LONGEST_CHAIN):
            if not isinstance(value, dict):
                raise UsageError(f"{base_file}: {what} is not a mapping")
            if not isinstance(reference := value.get("$ref"), str):
                return ({**value, **siblings} if siblings else value), base_file
            if "://" in reference:
                raise UsageError(
                    f"{base_file}: {what} is at {reference}, and nothing is fetched. Bundle the description."
                )
            keys = [key if holder is value else ADDITIONAL_OPERATIONS for key, holder in operations_of(value)]
            siblings = {key: value[key] for key in keys} | siblings
            file, _, pointer = reference.partition("#")
            target = base_file.parent / unquote(file) if file else base_file
            if (value := resolve(f"#{pointer}", self.read(target))) is None:
                raise UsageError(f"{base_file}: {what} refers to {reference}, which is not there")
            base_file = target
        raise UsageError(f"{base_file}: {what} refers to itself")


def _malformed(item: JsonObject) -> Iterator[tuple[JsonPath, str]]:
    """Yield the parts of a path item that have the wrong type, each with the right one."""
    if not isinstance(item.get(ADDITIONAL_OPERATIONS) or {}, dict):
        yield (ADDITIONAL_OPERATIONS,), "a mapping"
    for method, holder in operations_of(item):
        at = (method,) if holder is item else (ADDITIONAL_OPERATIONS, method)
        if not isinstance(operation := holder[method], dict):
            yield at, "a mapping"
            continue
        parameters = operation.get("parameters") or []
        if not isinstance(parameters, list) or not all(as_object(p).keys() & {"in", "$ref"} for p in parameters):
            yield (*at, "parameters"), "a list of mappings, each with `name` and `in`"
        for key in ("requestBody", "responses"):
            if not isinstance(operation.get(key) or {}, dict):
                yield (*at, key), "a mapping"


def bundled(path: Path, *, strict: bool = False) -> Description:
    """Return a description with the files that it refers to inside it, under `x-files`. Raises UsageError.

    With `strict`, a `$ref` that leads nowhere or a malformed operation is an error, and is not passed over.
    """
    files, order = DescriptionFiles(), [path]
    numbers, references = {path.resolve(): 0}, dict[tuple[Path, str], str]()

    def rewritten(reference: str, file: Path) -> str:
        name, _, pointer = reference.partition("#")
        target = Path(os.path.normpath(file.parent / unquote(name))) if name else file
        # Tools for documentation also refer to Markdown and to code samples.
        if name and target.suffix.lower() not in ("", ".json", ".yaml", ".yml"):
            return reference
        if not os.path.exists(target):  # noqa: PTH110 - this never raises
            raise LookupError
        if (number := numbers.setdefault(target.resolve(), len(order))) == len(order):
            order.append(target)
        if strict and resolve(f"#{pointer}", files.read(order[number])) is None:
            raise LookupError
        return f"#/x-files/{number}{pointer}" if number else f"#{pointer}"

    def copy(value: Json, file: Path, at: JsonPath) -> Json:
        if isinstance(value, list):
            return [copy(item, file, (*at, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        copied = {key: copy(item, file, (*at, key)) if item else item for key, item in value.items()}
        if isinstance(reference := value.get("$ref"), str) and "://" not in reference:
            try:
                if (file, reference) not in references:
                    references[file, reference] = rewritten(reference, file)
                copied["$ref"] = references[file, reference]
            except LookupError:
                if not any(step in _DATA or str(step).startswith("x-") for step in at):
                    place = files.place(file, (*at, "$ref"))
                    raise UsageError(f"{place}: this refers to {reference}, which is not there") from None
        return copied

    def locate(at: JsonPath) -> str:
        is_elsewhere = len(at) > 1 and at[0] == "x-files"
        return files.place(order[int(str(at[1]))], at[2:]) if is_elsewhere else files.place(path, at)

    main = files.description(path)
    document: JsonObject = copy(main, path, ())
    # Copying a file may add others to the list.
    document["x-files"] = {str(n): copy(files.read(file), file, ()) for n, file in enumerate(order) if n}
    paths, file = files.follow(as_object(main.get("paths")), path, "`paths`")
    items = []
    for name in (name for name in paths if name.startswith("/")):
        at = ("paths", name) if file == path else (name,)
        try:
            items.append(files.follow(paths[name], file, f"the path {name}")[0])
        except UsageError as error:
            raise UsageError(str(error).replace(f"{file}:", f"{files.place(file, at)}:", 1)) from None
        for inside, wanted in _malformed(items[-1]) if strict else ():
            raise UsageError(f"{files.place(file, (*at, *inside))}: `{inside[-1]}` of {name} must be {wanted}")
    if not any(operation for item in items for operation in operations_of(item)):
        raise UsageError(f"{files.place(path, ('paths',))}: it describes no operation.")
    return Description(document, locate)
