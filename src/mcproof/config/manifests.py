"""`${file(values.json).a.b}`: a value from a JSON file, so that one manifest can pin what several programs share."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcproof.model.errors import UsageError
from mcproof.model.files import read_json
from mcproof.model.lookup import Missing, look_up
from mcproof.model.paths import Path as ValuePath
from mcproof.model.paths import parse_path
from mcproof.model.templates import Reference, split
from mcproof.model.values import Json

_NAME = r"(?:[^(){}]|\([^(){}]*\)|\{[^{}]*\})+"
_FILE = re.compile(r"\$\$\{|\$\{file\((?:(?P<name>" + _NAME + r")\)(?P<path>(?:[.\[][^{}]*)?)\})?")
_HOW = "a value from a file is written `${file(NAME.json).path.to[0].it}`"


class InFile(NamedTuple):
    #: It may hold variables.
    name: str
    path: ValuePath


def split_with_files(text: str) -> Iterator[str | Reference | InFile]:
    """Raises ValueError."""
    at = 0
    for match in _FILE.finditer(text):
        if match[0] == "$${":
            continue
        if match["name"] is None or ":-" in match["path"]:
            raise ValueError(f"{_HOW}, and has no default" if ":-" in text else _HOW)
        yield from split(text[at : match.start()])
        yield InFile(match["name"].strip(), parse_path(match["path"].strip()) if match["path"] else ())
        at = match.end()
    yield from split(text[at:])


def value_in(file: Path, path: ValuePath, already_read: dict[Path, Json]) -> Json:
    """Raises ValueError."""
    try:
        if file not in already_read:
            already_read[file] = read_json(file, role="a file that a suite takes values from")
        return look_up(already_read[file], path)
    except UsageError as error:
        raise ValueError(str(error)) from None
    except Missing as missing:
        raise ValueError(f"{file}: {missing}") from None
