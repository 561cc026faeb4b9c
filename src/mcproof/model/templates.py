"""`${name}` in text: `${a.b[0]}` reaches inside, `${name:-text}` has a default, and `$${` is a literal `${`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mcproof.model.paths import JsonPath, Missing, look_up, parse_path
from mcproof.model.text import compact
from mcproof.model.values import Json

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([^{}]*)\})?")


class Reference(NamedTuple):
    path: JsonPath
    default: str | None


@dataclass(frozen=True, slots=True)
class Template:
    """Text with references that only a run can fill in. A lone reference keeps its value's JSON type."""

    parts: tuple[str | Reference, ...]


class Unset(Missing):
    """The step that should have captured a variable did not get that far."""


def split(text: str) -> list[str | Reference]:
    """Split text into its fixed parts and its references. Raises ValueError."""
    parts: list[str | Reference] = []
    at = 0
    for match in _REFERENCE.finditer(text):
        parts.append(text[at : match.start()])
        at = match.end()
        if match[0] == "$${":
            parts.append("${")
            continue
        name, has_default, default = (match[1] or "").partition(":-")
        try:
            path = parse_path(name.strip())
        except ValueError:
            path = ()
        if not path or not isinstance(path[0], str):
            raise ValueError(f"`{match[0]}` is no variable. Write `${{name}}`, or `$${{` for the text itself")
        parts.append(Reference(path, default if has_default else None))
    return [part for part in (*parts, text[at:]) if part != ""]


def escaped(text: str) -> str:
    """The template that stands for exactly this text."""
    return text.replace("${", "$${")


def as_words(value: Json) -> str:
    """A value as it reads inside text."""
    return value if isinstance(value, str) else compact(value)


def fill(value: Json, variables: Mapping[str, Json]) -> Json:
    """The value with every Template in it filled in. Raises Missing."""
    if isinstance(value, Template):
        found = [part if isinstance(part, str) else _value_of(part, variables) for part in value.parts]
        return found[0] if len(found) == 1 else "".join(map(as_words, found))
    if isinstance(value, dict):
        return {key: fill(item, variables) for key, item in value.items()}
    return [fill(item, variables) for item in value] if isinstance(value, list) else value


def fill_text(value: Json, variables: Mapping[str, Json]) -> str:
    return as_words(fill(value, variables))


def is_fixed(value: Json) -> bool:
    """Whether the value has no Template in it."""
    if isinstance(value, dict):
        return all(map(is_fixed, value.values()))
    return all(map(is_fixed, value)) if isinstance(value, list) else type(value) is not Template


def variables_in(value: Json) -> Iterator[str]:
    """The names of the variables that the run has yet to fill in."""
    if isinstance(value, Template):
        yield from (str(part.path[0]) for part in value.parts if isinstance(part, Reference))
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from variables_in(item)


def _value_of(reference: Reference, variables: Mapping[str, Json]) -> Json:
    name = str(reference.path[0])
    try:
        if name not in variables:
            raise Unset(f"`{name}` was never captured")
        return look_up({name: variables[name]}, reference.path)
    except Missing:
        if reference.default is None:
            raise
        return reference.default
