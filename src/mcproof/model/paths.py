"""Paths into JSON, written `a.b[0]`, `a["odd key"]`, and with `*` for every key or item."""

import json
import re
from collections.abc import Callable, Iterable
from typing import TypeAlias

from mcproof.model.values import Json


class _Every:
    def __repr__(self) -> str:
        return "*"


EVERY = _Every()
Step: TypeAlias = str | int | _Every
Path: TypeAlias = tuple[Step, ...]

_STEP = re.compile(
    r"""(?:^|\.)(?P<key>[^.\[\]\s"']+)"""
    r"""|\[(?:(?P<index>-?\d{1,18})|(?P<every>\*)|(?P<double>"(?:[^"\\]|\\.)*")|'(?P<single>[^']*)')\]"""
)
_PLAIN_KEY = re.compile(r"[\w$/-]+")


def parse_path(text: str) -> Path:
    """Raises ValueError, with the place, for text that is no path."""
    steps: list[Step] = []
    at = 0
    while at < len(text) or not steps:
        match = _STEP.match(text, at)
        if match is None:
            raise ValueError(f"`{text}` is not a path like `result.content[0].text` (character {at + 1})")
        if match["every"] or match["key"] == "*":
            steps.append(EVERY)
        elif match["index"]:
            steps.append(int(match["index"]))
        else:
            steps.append(json.loads(match["double"]) if match["double"] else match["key"] or match["single"])
        at = match.end()
    return tuple(steps)


def show_path(path: Iterable[Step]) -> str:
    text = ""
    for step in path:
        if not isinstance(step, str):
            text += f"[{step}]"
        elif _PLAIN_KEY.fullmatch(step):
            text += f".{step}" if text else step
        else:
            text += f"[{json.dumps(step, ensure_ascii=False)}]"
    return text


def general_path(path: Iterable[Step]) -> str:
    """The path with its indexes blurred, so that one fault in many items has one cause."""
    return show_path(EVERY if isinstance(step, int) else step for step in path)


def rewrite(value: Json, path: Path, change: Callable[[Json], Json]) -> Json:
    """A copy of the value with `change` applied wherever the path leads. It may lead nowhere."""
    if not path:
        return change(value)
    step, rest = path[0], path[1:]
    if isinstance(value, dict):
        return {k: rewrite(v, rest, change) if step in (EVERY, k) else v for k, v in value.items()}
    if isinstance(value, list):
        return [rewrite(v, rest, change) if step in (EVERY, i, i - len(value)) else v for i, v in enumerate(value)]
    return value
