"""Ties what was read from a suite's files together into its plan."""

from collections import Counter
from dataclasses import replace
from typing import Any

from mcproof.config.variables import Scope
from mcproof.engine.plan import Action, ServerPlan, Step, Suite, Test
from mcproof.engine.technique import Block
from mcproof.features.agents import keys
from mcproof.loader.sections import SECTIONS
from mcproof.model.source import Place
from mcproof.suite.matrix import cells_of, spread
from mcproof.suite.steps import ACTIONS, Written

_OVER_HTTP = (Action.HTTP, Action.PINS_HOST)
_ACTION_OF = {key: Action.RESOURCE if key == "uri" else Action(key) for key in ACTIONS}
#: The keys that become a field of the same name, as they were read or as a tuple.
_STEP_FIELDS = frozenset(("args", "capture", "poll", "answers", "timeout", "log_level", "unlisted", "shutdown"))
_TEST_FIELDS = frozenset(("stubs", "trials"))
_TEST_TUPLES = frozenset(("tags", "waive", "enforce"))


def assemble(suite: Suite, parts: list[dict[str, Any]], label: str, scope: Scope) -> Suite:
    """Fill in the suite from its files, of which later ones win. `label` begins each test's id."""
    timeouts = [ms for part in parts if (ms := part.get("performance", {}).get("default_timeout_ms"))]
    defaults, matrix = {"timeout": timeouts[-1] / 1000} if timeouts else {}, None
    for part in parts:
        for name, server in part.get("servers", {}).items():
            settings = {**defaults, **server.found}
            readiness, waive = settings.pop("wait_for_ready", None), tuple(settings.pop("waive", ()))
            plan = ServerPlan(name=name, place=server.place, settings=settings, readiness=readiness, waive=waive)
            suite.servers[name] = plan
        suite.stubs |= part.get("stubs", {})
        suite.identities |= part.get("identities", {})
        suite.setup += part.get("setup", ())
        suite.teardown[:0] = part.get("teardown", ())
        suite.waive += part.get("waive", ())
        suite.third_verdict = suite.third_verdict._replace(**part.get("run_options", {}).get("inconclusive", {}))
        for key in part.keys() & keys.SETTINGS:
            suite.settings[key] = {**suite.settings.get(key, {}), **part[key]}
        matrix = part.get("matrix", matrix)
    only = next(iter(suite.servers)) if len(suite.servers) == 1 else ""
    written = [test for part in parts for key in part if key in SECTIONS for cases in part[key] for test in cases]
    tests = [_test(each, label, only) for each in written]
    _check_names(tests, suite, scope)
    for test in tests:
        _name_snapshots(test)
    suite.cells = cells_of(matrix, suite, scope) if matrix else []
    suite.tests = spread(
        [(t, w.found.get("matrix")) for t, w in zip(tests, written, strict=True)], matrix, suite.cells, scope
    )
    # A test in several cells has each of its mistakes once.
    for place, problem in dict.fromkeys(found for test in suite.tests for found in _misfits(test, suite)):
        scope.complain(place, problem)
    return suite


def _check_names(tests: list[Test], suite: Suite, scope: Scope) -> None:
    """What shows only once variables and cases are filled in."""
    taken: dict[str, Place] = {}
    for test in tests:
        if test.name in taken:
            scope.complain(test.place, f"another test is named `{test.name}`, at {taken[test.name]}")
        taken.setdefault(test.name, test.place)
        if test.server not in suite.servers and not (test.steps and test.steps[0].blocks and not test.steps[0].subject):
            scope.complain(test.place, "this test needs `server`")


def _settings_of(server: str, test: Test, suite: Suite) -> dict[str, Any]:
    own = server == test.server
    plan = test.cell.server if own and test.cell else suite.servers[server]
    return {**plan.settings, **((own and test.fresh) or {})}


def _misfits(test: Test, suite: Suite) -> list[tuple[Place, str]]:
    """What a test asks of a server that cannot give it."""
    problems = [(step.place, problem) for step in test.all_steps() if (problem := _misfit(step, test, suite))]
    if test.refusal and test.server in suite.servers and "command" not in _settings_of(test.server, test, suite):
        problems.append((test.place, f"the server `{test.server}` has no `command` to refuse with"))
    return problems


def _misfit(step: Step, test: Test, suite: Suite) -> str:
    if step.action is Action.ACTION and not (test.cell and test.cell.surface and step.server == test.server):
        return "`action` needs a `matrix` with `surfaces` for this server"
    identities = [step.identity] if step.identity else []
    for block in step.blocks:
        identities += block.identities
    over_http = step.action in _OVER_HTTP
    if step.server not in suite.servers or not (identities or over_http or step.shutdown):
        return ""
    settings, server = _settings_of(step.server, test, suite), f"the server `{step.server}`"
    if len(set(identities)) < len(identities):
        return "`hidden_from` names the identity that makes the call, or one twice"
    for name in identities if "url" not in settings else ():
        if not suite.identities[name].keys() & {"env", "args"}:
            return f"{server} is reached over stdio, so the identity `{name}` needs `env` or `args`"
    if over_http and "url" not in settings:
        advice = ". Narrow the test's cells with its own `matrix`" if test.cell else ""
        return f"{server} has no `url` to send HTTP to{advice}"
    if step.shutdown is None:
        return ""
    if "command" not in settings:
        return f"{server} has no `command`, so it is not ours to stop"
    if step.shutdown.by == "stdin" and "url" in settings:
        return f"{server} has a `url`, and so does not read its stdin"
    repeats = step.poll or step.blocks
    return "a call with `shutdown` cannot be repeated, by `poll` or by a block such as `fuzz`" if repeats else ""


def _name_snapshots(test: Test) -> None:
    """Keys are fixed here, so that a run of some tests still knows which snapshots the others have."""
    unnamed = [(each, each.snapshot) for each in test.assertions() if each.snapshot and not each.snapshot.key]
    if not unnamed:
        return
    seen: Counter[str] = Counter()
    for assertion, snapshot in unnamed:
        key = f"{test.name} :: {assertion.target.text}"
        seen[key] += 1
        assertion.snapshot = replace(snapshot, key=key if seen[key] == 1 else f"{key} #{seen[key]}")


def _test(written: Written, label: str, only_server: str) -> Test:
    found = written.found
    steps = found.get("steps") or ([] if "refuses" in found else [written])
    first = steps[0].found.get("parallel", steps)[0].found if steps else {}
    server = found.get("server") or (steps and steps[0].found.get("server")) or first.get("server") or only_server
    test = Test(id=f"{label}::{found['name']}", name=found["name"], place=written.place, server=server)
    identity = found.get("as", "")
    if "steps" in found:
        test.steps = _numbered(steps, server, identity)
    elif steps:
        test.steps = (_step(written, server, identity, ""),)
    for key, value in found.items():
        if key in _TEST_FIELDS:
            setattr(test, key, value)
        elif key in _TEST_TUPLES:
            setattr(test, key, tuple(value))
    if "cleanup" in found:
        test.cleanup = _numbered(found["cleanup"], server, identity)
    fresh, skip = found.get("with", found.get("fresh", False)), found.get("skip", False)
    test.fresh = None if fresh is False else {} if fresh is True else fresh
    test.skip = "the suite says to skip it" if skip is True else skip or ""
    test.refusal = found.get("refuses")
    return test


def _numbered(steps: list[Written], server: str, identity: str, prefix: str = "") -> tuple[Step, ...]:
    return tuple(_step(step, server, identity, f"{prefix}{number}") for number, step in enumerate(steps, 1))


def _step(written: Written, server: str, identity: str, number: str) -> Step:
    """The one call of a plain test has no `number`."""
    found = written.found
    server, identity = found.get("server", server), found.get("as", identity)
    step = Step(place=written.place, server=server if found.get("connects", True) else "", identity=identity)
    for key, value in found.items():
        if key in _STEP_FIELDS:
            setattr(step, key, value)
        elif key == "expect":
            step.expect = tuple(value)
        elif key == "parallel":
            step.action, step.together = Action.PARALLEL, _numbered(value, server, identity, f"{number}.")
        elif key in _ACTION_OF:
            step.action, step.subject = _ACTION_OF[key], value
        elif isinstance(value, Block):
            step.blocks += (value,)
    if "params" in found:
        step.args = found["params"]
    if "timeout_ms" in found and not step.timeout:
        step.timeout = found["timeout_ms"] / 1000
    if number:
        step.name = f"step {number}" + (f" ({found['name']})" if "name" in found else "")
        step.stubs = found.get("stubs", {})
    return step
