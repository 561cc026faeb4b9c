"""Reads the files that users write, however their editor saved them, and writes ours whole or not at all."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import NoReturn

from mcproof.model.errors import UsageError
from mcproof.model.lazy import lazy_pattern
from mcproof.model.sizes import nests_deeper
from mcproof.model.values import Json

LARGEST_FILE = 50 * 1024 * 1024
DEEPEST = 200

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = lazy_pattern(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_NOT_A_NUMBER = lazy_pattern(rf"{_STRING}|(NaN|-?Infinity)")
_TRAILING_COMMA = lazy_pattern(rf"({_STRING})|,(?=\s*[\]}}])")


def read_text(path: Path) -> str:
    """The file's text, with `\\n` for line ends. Raises UsageError."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except FileNotFoundError:
        raise UsageError(f"{path}: no such file") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} cannot be the name of a file") from None
    if len(data) > LARGEST_FILE:
        raise UsageError(f"{path}: the file is larger than 50 MB")
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: the file is not UTF-8 or UTF-16; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, deepest: int = DEEPEST) -> Json:
    """JSON, with the comments and trailing commas that editors allow. Raises UsageError."""
    text = read_text(path)
    for pattern in (_COMMENT, _TRAILING_COMMA):
        # Blanking them, rather than cutting them out, keeps lines and columns true.
        text = pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    if not text.strip():
        raise UsageError(f"{path}: the file is empty")

    def refuse_constant(name: str) -> NoReturn:
        at = next(match.start() for match in _NOT_A_NUMBER.finditer(text) if match[1])
        raise json.JSONDecodeError(f"JSON has no {name}", text, at)

    try:
        value = json.loads(text, parse_constant=refuse_constant)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{path}: a value is too long or nested too deeply") from None
    if nests_deeper(value, deepest):
        raise UsageError(f"{path}: a value is nested more than {deepest} deep")
    return value


def write_atomically(path: Path, text: str | bytes) -> None:
    """Raises UsageError."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    try:
        # Replacing a device or a pipe, such as /dev/stdout, would destroy it.
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
