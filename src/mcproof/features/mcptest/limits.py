"""Judges a finished run by a suite's `coverage` and `performance.p95_latency_ms`."""

from collections.abc import Iterator

from mcproof.display.figures import percent, percentile
from mcproof.engine.plan import Suite, Test
from mcproof.engine.results import Check
from mcproof.features.mcptest.keys import CHECK
from mcproof.model.coverage import Coverage, Standing
from mcproof.model.results import Result, Verdict
from mcproof.model.text import fence, series

_FLOOR = Check("coverage.tools", "the tests cover enough of the tools")
_P95 = Check("performance.p95", "the tests' 95th percentile is within its budget")


def judge_limits(suite: Suite, ran: list[tuple[Test, Result]], coverage: Coverage | None) -> Iterator[Result]:
    """`coverage` is None unless it was measured."""
    where = str(suite.path)
    if suite.tool_floor is not None:
        yield _FLOOR.result(*_judge_floor(suite, coverage if len(ran) == len(suite.tests) else None), server=where)
    if suite.p95_ms is not None:
        yield _P95.result(*_judge_p95(suite.p95_ms, ran), server=where)


def _judge_floor(suite: Suite, coverage: Coverage | None) -> tuple[Verdict, str]:
    if coverage is None:
        return Verdict.SKIP, "not all of the suite's tests were run"
    tools = {subject: entry for subject, entry in coverage.entries.items() if subject.kind in ("tool", "action")}
    if not tools:
        return Verdict.FAIL, "the servers list no tool to cover"
    missed = [fence(subject.name) for subject, entry in sorted(tools.items()) if entry.standing is not Standing.COVERED]
    covered = percent(len(tools) - len(missed), len(tools))
    message = f"{covered:g}% of the tools are covered, and the floor is {suite.tool_floor:g}%"
    if covered >= (suite.tool_floor or 0):
        return Verdict.PASS, message
    return Verdict.FAIL, f"{message}. No passing test covers {series(missed, 8)}"


def _judge_p95(budget: float, ran: list[tuple[Test, Result]]) -> tuple[Verdict, str]:
    times = sorted(
        result.seconds * 1000
        for test, result in ran
        if result.seconds and all(block.technique is not CHECK for step in test.steps for block in step.blocks)
    )
    if not times:
        return Verdict.SKIP, "no test was timed"
    p95 = percentile(times, 95)
    return Verdict.PASS if p95 <= budget else Verdict.WARN, f"it is {p95:.0f} ms, and the budget is {budget:g} ms"
