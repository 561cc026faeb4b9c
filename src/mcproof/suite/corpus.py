"""Reads an evaluation's cases, and puts its test together."""

import glob
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from mcproof.config.forms import Form
from mcproof.config.scalars import TEXT
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import List, Map, read_yaml
from mcproof.expect.assertions import Assertion
from mcproof.expect.targets import Target
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text
from mcproof.model.source import Place, Source, noting
from mcproof.model.templates import escaped, is_fixed
from mcproof.model.values import Json, JsonObject
from mcproof.suite.agent_keys import agent_settings
from mcproof.suite.testkeys import block_test
from mcproof.techniques.blocks import Block
from mcproof.techniques.evaluation.readings import expected_of

#: With a case's own keys, all that decides what a record holds for it. Its `fields` and `tags` only score that.
_ASKED = ("tool", "args", "each", "output", "agent", "team", "tool_edges", "max_turns")
_ASKED_BY_A_CASE = ("prompt", "args", "expect")
_COMMENT_LINE = re.compile(r"^[ \t]*(?://|#).*", re.MULTILINE)


def read_corpus(listed: Form, value: Json, place: Place, scope: Scope) -> Any:
    if not isinstance(value, str):
        return listed.read(value, place, scope)
    if (pattern := TEXT.read(value, place, scope)) is BAD:
        return BAD
    folder = place.source.path.parent
    parts: list[Any] = []
    for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)) or [pattern]:  # noqa: PTH207
        parts.append(BAD)
        with noting(scope.problems, folder / name, place):
            parts[-1] = _read_file(listed, folder / name, scope)
    return BAD if BAD in parts else [case for part in parts for case in part]


def _read_file(listed: Form, path: Path, scope: Scope) -> Any:
    """Raises UsageError."""
    text, kind = read_text(path), path.suffix.lower()
    is_yaml = kind in (".yml", ".yaml")
    text = text if is_yaml else _COMMENT_LINE.sub("", text)
    if not text.strip():
        raise UsageError(f"{path}: the file has no cases")
    if kind in (".jsonl", ".ndjson") and not text.lstrip().startswith("["):
        # As one list, whose cases keep their lines.
        text = "[" + "\n".join(f"{line}," if line.strip() else "" for line in text.split("\n")) + "]"
    document, place = read_yaml(Source(path, text), scope.problems)
    if isinstance(document, Map):
        document = List.at(place, [document])
    # JSON is data, as it is for `cases`, and a document may well have `${` in it.
    return listed.read(document if is_yaml else _as_data(document), place, scope)


def _as_data(value: Json) -> Json:
    for key in value if isinstance(value, Map) else range(len(value)) if isinstance(value, List) else ():
        value[key] = _as_data(value[key])
    return escaped(value) if isinstance(value, str) else value


def evaluation_of(found: JsonObject, place: Place) -> JsonObject:
    """Raises ValueError."""
    settings = {key: found[key] for key in found.keys() & {"tool", "args", "each", "output", "scoring", "record"}}
    settings["expect"] = found.get("expect", [])
    if "tool" not in found:
        settings |= {**agent_settings(found), "models": found.get("models") or [found["model"]]}
    taken: dict[str, Place] = {}
    for case, at in found["corpus"]:
        if taken.setdefault(case["id"], at) is not at:
            raise ValueError(f"two cases have the id `{case['id']}`: at {taken[case['id']]} and at {at}")
        try:
            _check(case, settings)
        except ValueError as error:
            raise ValueError(f"the case `{case['id']}`, at {at}: {error}") from None
    settings["corpus"] = [{**case, "asked": _digest(case, settings)} for case, _ in found["corpus"]]
    return block_test(found, Block("evaluation.block", place, settings), connects=len(found["servers"]) == 1)


def _check(case: JsonObject, settings: JsonObject) -> None:
    if "tool" in settings and "prompt" in case:
        raise ValueError("it has a `prompt`, and a `tool` takes `args`")
    if "tool" not in settings and ("args" in case or not str(case.get("prompt", "")).strip()):
        raise ValueError("a model needs a `prompt`, and takes no `args`")
    if not is_fixed(case.get("fields")):
        raise ValueError("its `fields` must be known before the run")
    if "fields" in case:
        expected_of(case["fields"], settings.get("scoring", {}))
    if not (case.get("fields") or case.get("expect") or settings.get("each") or settings.get("tool_edges")):
        raise ValueError("it has no `fields` and no `expect`, so there is nothing to score it by")


def _digest(case: JsonObject, settings: JsonObject) -> str:
    asked = [settings.get(key) for key in _ASKED], [case.get(key) for key in _ASKED_BY_A_CASE], "fields" in case
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=_plain).encode()).hexdigest()[:12]


def _plain(value: object) -> Json:
    if isinstance(value, Assertion):
        return [value.target, value.matcher, value.exists, value.judge]
    return value.text if isinstance(value, Target) else repr(value)
