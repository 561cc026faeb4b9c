"""The short files that users write for an audit: a mapping of names to reasons, or to other names."""

from pathlib import Path
from typing import Any, NamedTuple

from mcproof.config.forms import Form, ListOf, Then, member
from mcproof.config.scalars import TEXT, Scalar
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map, read_yaml
from mcproof.model.files import read_text
from mcproof.model.source import BadFiles, Place, Problem, Source


class Entry(NamedTuple):
    value: Any
    place: Place


def _tidy(text: str, place: Place) -> str:
    return " ".join(text.split())


_REASON = Scalar("a reason, in words", {}, lambda v: v if isinstance(v, str) and v.strip() else None, literal=True)
_NAMES = ListOf(Then(Scalar("a name", {}, TEXT.convert, literal=True), _tidy), or_one=True, may_be_empty=False)


def read_reasons(path: Path | None) -> dict[str, Entry]:
    """Raises UsageError."""
    return _read(path, _REASON, "NAME: the reason")


def read_mapping(path: Path | None) -> dict[str, Entry]:
    """Each value is a list of names. Raises UsageError."""
    return _read(path, _NAMES, "OPERATION: TOOL")


def _read(path: Path | None, form: Form, shape: str) -> dict[str, Entry]:
    if path is None:
        return {}
    problems: list[Problem] = []
    document, place = read_yaml(Source(path, read_text(path)), problems)
    document = Map.at(place, {}) if document is None else document
    if not isinstance(document, Map):
        raise BadFiles([Problem(place, f"expected lines of the form `{shape}`")])
    scope = Scope(problems, literal=True)
    entries = {
        _tidy(key, place): Entry(member(form, document, key, scope), document.key_place(key)) for key in document
    }
    if problems:
        raise BadFiles(problems)
    return entries
