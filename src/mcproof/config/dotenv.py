"""Reads `.env` files."""

import io
from pathlib import Path

from mcproof.model.errors import UsageError
from mcproof.model.files import read_text

DOTENV_ROLE = "the file of variables"


def read_dotenv(path: Path) -> dict[str, str]:
    """Raises UsageError for a line that is no assignment, which python-dotenv would only log."""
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
