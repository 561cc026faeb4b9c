"""What a step looks at beside its reply: stderr, notifications, stubs, latency and headers.

These depend on timing, and mostly differ from run to run. So they are recorded only for a step that asserts on
them or captures them, and just as that step saw them.
"""

from collections.abc import Iterator

from mcproof.engine.suites.plan import Step, Test
from mcproof.expect.targets import Target
from mcproof.model.paths import Path
from mcproof.model.templates import Template
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.wire.recording.lines import KEPT_HEADERS

KIND = "seen"
_ROOTS = ("notifications", "stderr", "stubs", "latency_ms", "http")


def glimpses_of(step: Step, test: Test) -> Iterator[JsonObject]:
    """The `request` of a line for each."""
    targets = [each.target for each in step.expect] + [each.target for each in step.capture.values()]
    for root in _ROOTS:
        # A query has no path, and may find anything under its root.
        paths: list[Path] = [target.path or (root,) for target in targets if target.root in (root, "$")]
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


def narrowed(glimpse: JsonObject, value: Json) -> Json:
    if glimpse["target"] != "http":
        return value
    headers = as_object(value.get("headers"))
    return {"headers": {name: text for name, text in headers.items() if name in glimpse.get("headers", headers)}}


def setting_of(test: Test) -> JsonObject:
    """What makes a test's server differ from that of the other tests, as it is written. Mostly nothing."""
    stubs = [step.stubs for step in (*test.steps, *test.cleanup)]
    found = {"fresh": test.fresh, "stubs": test.stubs or None, "stubs_of_steps": stubs if any(stubs) else None}
    return {key: as_written(value) for key, value in found.items() if value is not None}


def as_written(value: Json) -> Json:
    """Settings from a suite, as plain JSON."""
    if isinstance(value, Target):
        return value.text
    if isinstance(value, Template):
        return "".join(p if isinstance(p, str) else f"<{'.'.join(map(str, p.path))}>" for p in value.parts)
    if isinstance(value, dict):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_written(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def why_unreplayable(test: Test) -> str:
    for step in test.all_steps():
        if step.shutdown is not None:
            return "it stops the server's process, which a recording cannot stand in for"
        if any(block.module.partition(".")[0] == "load" for block in step.blocks):
            return "it measures a live server under load"
    return ""
