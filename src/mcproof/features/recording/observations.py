"""Shared by recording and replaying: the names of sections, aliases, and a step's observations.

Observations (stderr, notifications, stubs, latency and headers) depend on timing, and mostly differ from run to run.
So they are recorded only for a step that asserts on them or captures them, and just as that step saw them.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.plan import Step, Suite, Test
from mcproof.expect.snapshots import snapshot_file
from mcproof.expect.targets import Target
from mcproof.features.recording.masking import Aliases
from mcproof.model.errors import CouldNotRun, Skipped, Undecided
from mcproof.model.exchange import Exchange, Phase
from mcproof.model.files import LARGEST_STORED, read_text
from mcproof.model.paths import JsonPath, Missing
from mcproof.model.templates import Template
from mcproof.model.values import Json, JsonObject, as_object, map_leaves
from mcproof.wire.http_json import KEPT_HEADERS

KIND = "seen"
_ROOTS = ("notifications", "stderr", "stubs", "latency_ms", "http")
#: The exceptions of an outside request that are recorded, since a test that has already failed goes on after them.
RAISED: dict[str, type[Exception]] = {
    "missing": Missing,
    "undecided": Undecided,
    "skipped": Skipped,
    "could not run": CouldNotRun,
}


def requests_of(step: Step, test: Test) -> Iterator[JsonObject]:
    """Yield the `request` of a recording line for each observation that the step uses."""
    targets = [each.target for each in step.expect] + [each.target for each in step.capture.values()]
    for root in _ROOTS:
        # A query has no path, and may find anything under its root.
        paths: list[JsonPath] = [target.path or (root,) for target in targets if target.root in (root, "$")]
        only: JsonObject = {}
        if root == "http":
            paths = [path for path in paths if path[:2] != ("http", "status")]
            names = [path[2] for path in paths if len(path) > 2 and isinstance(path[2], str)]
            only = {"headers": sorted(set(names) - set(KEPT_HEADERS))} if len(names) == len(paths) else {}
        if paths and only.get("headers", True):
            number = next(n for n, each in enumerate(test.all_steps(), 1) if each is step)
            yield {
                "target": root,
                "step": number,
                **({"of": step.subject} if isinstance(step.subject, str) else {}),
                **only,
            }


def narrowed(request: JsonObject, value: Json) -> Json:
    if request["target"] != "http":
        return value
    headers = as_object(value.get("headers"))
    return {"headers": {name: text for name, text in headers.items() if name in request.get("headers", headers)}}


def setting_of(test: Test) -> JsonObject:
    """Return the settings, as written, that make a test's server differ from the other tests'. Mostly empty."""
    stubs = [step.stubs for step in (*test.steps, *test.cleanup)]
    found = {"fresh": test.fresh, "stubs": test.stubs or None, "stubs_of_steps": stubs if any(stubs) else None}
    return {key: as_written(value) for key, value in found.items() if value is not None}


def as_written(value: Json) -> Json:
    """Settings from a suite, as plain JSON."""
    return map_leaves(value, _as_written)


def _as_written(value: Json) -> Json:
    if isinstance(value, Target):
        return value.text
    if isinstance(value, Template):
        return "".join(p if isinstance(p, str) else f"<{'.'.join(map(str, p.path))}>" for p in value.parts)
    return value if isinstance(value, str | int | float | None) else str(value)


def why_unreplayable(test: Test) -> str:
    for step in test.all_steps():
        if step.shutdown is not None:
            return "it stops the server's process, which a recording cannot stand in for"
        for block in step.blocks:
            if block.technique.unreplayable:
                return block.technique.unreplayable
    return ""


def name_of(suite: Suite, recording: Path) -> str:
    """Return the suite's name in a recording: its path relative to that file."""
    try:
        return Path(os.path.relpath(suite.path.resolve(), recording.resolve().parent)).as_posix()
    except ValueError:
        # Windows has no path from one drive to another.
        return suite.path.name


def is_routine(exchange: Exchange) -> bool:
    """Whether our client sent the request of its own accord, and not for a test."""
    return exchange.intent.test is None and exchange.intent.phase not in (Phase.TEST, Phase.CLEAN_UP)


def server_fields_of(server: str, cell: str, identity: str, *, fresh: bool) -> JsonObject:
    """Return the members of a line that name its server, matrix cell and identity."""
    label = " ".join(filter(None, (cell, identity and f"identity={identity}", "fresh" * fresh)))
    return {"server": server, **({"as": label} if label else {})}


def text_of_suite(suite: Suite) -> str:
    """Return the text of every file that the suite's tests are written in."""
    return "\n".join(source.text for source in {test.place.source for test in suite.tests})


def aliases_of(suite_env: SuiteEnvironment, secrets: dict[str, str]) -> Aliases:
    snapshots = snapshot_file(suite_env.suite.path)
    public = [
        text_of_suite(suite_env.suite),
        read_text(snapshots, largest=LARGEST_STORED) if snapshots.is_file() else "",
    ]
    aliases, variables = Aliases("\n".join(public)), suite_env.variables
    aliases.add_secrets(secrets, {**os.environ, **suite_env.suite.environment, **suite_env.suite.given})
    aliases.add(variables["run_id"], "run_id")
    aliases.add(variables["scratch"], "scratch", place=True)
    aliases.add(sys.executable, "python", place=True)
    folder = suite_env.suite.path.absolute().parent
    # A folder such as /app is too likely to be in other text by chance.
    if len(folder.parts) > 2:
        aliases.add(str(folder), "suite_dir", place=True)
    for name, stub in variables["stubs"].items():
        aliases.add(stub["url"].removeprefix("http://"), f"stubs.{name}.address", place=True)
    return aliases


class SectionHeads:
    """Makes the first line of the section for each run of each test."""

    def __init__(self, suite_env: SuiteEnvironment, suite: str) -> None:
        self._suite = suite
        self._mask = suite_env.mask_name
        self._runs: Counter[tuple[str, str | None]] = Counter()

    def of(self, test: Test, trial: int = 1) -> JsonObject:
        head: JsonObject = {"suite": self._suite, "test": self._mask(test.name)}
        return head | ({"cell": test.cell.label} if test.cell else {}) | ({"trial": trial} if trial > 1 else {})

    def next_of(self, test: Test) -> JsonObject:
        key = test.id, test.cell.label if test.cell else None
        self._runs[key] += 1
        return self.of(test, self._runs[key] if test.trials else 1)
