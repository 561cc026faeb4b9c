"""Merges what was read from a suite's files into its plan, and checks the parts against each other."""

from collections import Counter
from dataclasses import replace
from typing import Any

from mcproof.config.variables import Scope
from mcproof.engine.plan import Action, Step, Suite, Test
from mcproof.loader.sections import FEATURE_SETTINGS, SECTIONS
from mcproof.model.source import Place
from mcproof.suite.matrix import cells_of, spread
from mcproof.suite.tests import UnboundTest

_OVER_HTTP = (Action.HTTP, Action.PINS_HOST)


def assemble(suite: Suite, parts: list[dict[str, Any]], label: str, scope: Scope) -> Suite:
    """Fill in the suite from its files, of which later ones win. `label` begins each test's id."""
    timeouts = [ms for part in parts if (ms := part.get("performance", {}).get("default_timeout_ms"))]
    defaults, matrix = {"timeout": timeouts[-1] / 1000} if timeouts else {}, None
    for part in parts:
        for name, server in part.get("servers", {}).items():
            suite.servers[name] = replace(server, name=name, settings={**defaults, **server.settings})
        suite.stubs |= part.get("stubs", {})
        suite.identities |= part.get("identities", {})
        suite.setup += part.get("setup", ())
        suite.teardown[:0] = part.get("teardown", ())
        suite.waive += part.get("waive", ())
        suite.third_verdict = suite.third_verdict._replace(**part.get("run_options", {}).get("inconclusive", {}))
        for key in part.keys() & FEATURE_SETTINGS:
            suite.settings[key] = {**suite.settings.get(key, {}), **part[key]}
        matrix = part.get("matrix", matrix)
    only = next(iter(suite.servers)) if len(suite.servers) == 1 else ""
    unbound = [test for part in parts for key in part if key in SECTIONS for cases in part[key] for test in cases]
    tests = [_bind(each, label, only) for each in unbound]
    _check_names(tests, suite, scope)
    for test in tests:
        _name_snapshots(test)
    suite.cells = cells_of(matrix, suite, scope) if matrix else []
    suite.tests = spread([(each.test, each.matrix) for each in unbound], matrix, suite.cells, scope)
    # A test in several cells has each of its mistakes reported once.
    for place, problem in dict.fromkeys(found for test in suite.tests for found in _conflicts(test, suite)):
        scope.complain(place, problem)
    return suite


def _bind(unbound: UnboundTest, label: str, only_server: str) -> Test:
    """Give a test its id, and the suite's only server wherever it names none."""
    test = unbound.test
    test.id, test.server = f"{label}::{test.name}", test.server or only_server
    for step in (*test.steps, *test.cleanup, *test.all_steps()) if unbound.connects else ():
        step.server = step.server or only_server
    return test


def _check_names(tests: list[Test], suite: Suite, scope: Scope) -> None:
    """Report repeated names and missing servers that show only once variables and cases are filled in."""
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


def _conflicts(test: Test, suite: Suite) -> list[tuple[Place, str]]:
    """Find where a test asks for something that its server's settings do not allow."""
    problems = [(step.place, problem) for step in test.all_steps() if (problem := _conflict(step, test, suite))]
    if test.refusal and test.server in suite.servers and "command" not in _settings_of(test.server, test, suite):
        problems.append((test.place, f"the server `{test.server}` has no `command` to refuse with"))
    return problems


def _conflict(step: Step, test: Test, suite: Suite) -> str:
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
    """Give unnamed snapshots their keys now, so that a filtered run still knows which ones other tests use."""
    unnamed = [(each, each.snapshot) for each in test.assertions() if each.snapshot and not each.snapshot.key]
    if not unnamed:
        return
    seen: Counter[str] = Counter()
    for assertion, snapshot in unnamed:
        key = f"{test.name} :: {assertion.target.text}"
        seen[key] += 1
        assertion.snapshot = replace(snapshot, key=key if seen[key] == 1 else f"{key} #{seen[key]}")
