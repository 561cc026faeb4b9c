"""Reads an OpenAPI or Swagger description from local files. Nothing is fetched."""

from pathlib import Path
from urllib.parse import unquote

from mcproof.config.yaml import read_yaml
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, read_text
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.schema.walk import resolve

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_LONGEST_CHAIN = 20


class DescriptionFiles:
    def __init__(self) -> None:
        self._read: dict[Path, Json] = {}

    def description(self, path: Path) -> JsonObject:
        """Read the main file. Raises UsageError."""
        document = as_object(self.read(path))
        version = document.get("openapi", document.get("swagger"))
        if version is None:
            raise UsageError(f"{path}: not an OpenAPI description, as it has no `openapi` version")
        if str(version).strip().partition(".")[0] not in ("2", "3"):
            raise UsageError(f"{path}: this mcproof reads OpenAPI 2 and 3, not {compact(version)}")
        return document

    def read(self, path: Path) -> Json:
        if path not in self._read:
            problems: list[Problem] = []
            is_json = path.suffix.lower() == ".json"
            self._read[path] = read_json(path) if is_json else read_yaml(Source(path, read_text(path)), problems)[0]
            if problems:
                raise BadFiles(problems)
        return self._read[path]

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
            siblings = {key: item for key, item in value.items() if key.lower() in METHODS} | siblings
            file, _, pointer = reference.partition("#")
            target = base_file.parent / unquote(file) if file else base_file
            if (value := resolve(f"#{pointer}", self.read(target))) is None:
                raise UsageError(f"{base_file}: {what} refers to {reference}, which is not there")
            base_file = target
        raise UsageError(f"{base_file}: {what} refers to itself")


def bundled(path: Path) -> JsonObject:
    """Return a description with the files that it refers to inside it, under `x-files`. Raises UsageError."""
    files, order = DescriptionFiles(), [path.resolve()]

    def copy(value: Json, file: Path) -> Json:
        if not isinstance(value, dict):
            return [copy(item, file) for item in value] if isinstance(value, list) else value
        copied = {str(key): copy(item, file) for key, item in value.items()}
        if isinstance(reference := value.get("$ref"), str) and "://" not in reference:
            name, _, pointer = reference.partition("#")
            target = (file.parent / unquote(name)).resolve() if name else file
            # Tools for documentation also refer to Markdown and to code samples.
            if target not in order and target.suffix.lower() in ("", ".json", ".yaml", ".yml"):
                order.append(target)
            if target in order:
                copied["$ref"] = f"#{pointer}" if target == order[0] else f"#/x-files/{order.index(target)}{pointer}"
        return copied

    main = files.description(path)
    paths, file = files.follow(as_object(main.get("paths")), path, "`paths`")
    items = [files.follow(item, file, f"the path {name}")[0] for name, item in paths.items() if str(name)[:1] == "/"]
    if not any(method in item for item in items for method in METHODS):
        raise UsageError(f"{path} describes no operation.")
    document: JsonObject = copy(main, order[0])
    # Copying a file may add others to the list.
    document["x-files"] = {str(number): copy(files.read(file), file) for number, file in enumerate(order) if number}
    return document
