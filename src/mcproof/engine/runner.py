"""`run`: decides which tests go when. Files and servers go one after another, or with `jobs` side by side."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from typing import Any

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.options import RunOptions, nothing_selected, selected
from mcproof.engine.plan import Suite, Test
from mcproof.engine.shielding import run_uncancellable
from mcproof.engine.suite_run import SuiteRun
from mcproof.model.completeness import checked_minimum
from mcproof.model.results import Report, Result, Verdict
from mcproof.redaction.results import Redactor

_FAILING = (Verdict.FAIL, Verdict.ERROR)


async def run(suites: Sequence[Suite], options: RunOptions) -> Report:
    """If it is cancelled, it cleans up and returns what it has so far. Raises NothingSelected or UsageError."""
    if options.record is None and options.replay is None:
        return await run_in([SuiteEnvironment(suite, options.overrides) for suite in suites], options)
    from mcproof.features.recording.run import run_with_recording

    return await run_with_recording(suites, options)


async def run_in(suite_envs: Sequence[SuiteEnvironment], options: RunOptions) -> Report:
    suites, minimum = [suite_env.suite for suite_env in suite_envs], checked_minimum(options.min_succeeded)
    redactor = Redactor(options.privacy)
    runs = [SuiteRun(suite_env.suite, options, suite_env, redactor) for suite_env in suite_envs]
    # A shard may happen to get no test, which is no mistake.
    if not any(each.tests for each in runs) and not any(selected(s, replace(options, shard=None)) for s in suites):
        raise nothing_selected(suites, options)
    started = time.monotonic()
    report = await _Schedule(options).run([each for each in runs if each.tests or options.coverage])
    report.suites, report.seconds = [str(suite.path) for suite in suites], time.monotonic() - started
    report.command, report.min_succeeded = "run", minimum
    return redactor.report(report)


class _Schedule:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._jobs = options.jobs or 1
        self._files = asyncio.Semaphore(self._jobs)
        self._lanes = asyncio.Semaphore(self._jobs)
        self._has_failed = self._interrupted = False
        self._results: dict[int, Result] = {}
        self._reports: dict[SuiteRun, Report] = {}

    async def run(self, runs: list[SuiteRun]) -> Report:
        try:
            await self._side_by_side([self._run_suite(each) for each in runs])
        except asyncio.CancelledError:
            self._interrupted = True
        report = Report(seed=self._options.seed, shard=self._options.shard, interrupted=self._interrupted)
        for each in runs:
            results = [self._results.get(id(t)) or each.result(t, Verdict.SKIP, self._why_stop()) for t in each.tests]
            _add(report, results, self._reports.get(each, Report()))
        return report

    async def _side_by_side(self, works: list[Coroutine[Any, Any, None]]) -> None:
        if self._jobs == 1 or len(works) < 2:
            try:
                for work in works:
                    await work
            finally:
                for work in works:
                    work.close()
            return
        tasks = [asyncio.ensure_future(work) for work in works]
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            self._interrupted = True
            for task in tasks:
                task.cancel()
            await run_uncancellable(asyncio.wait(tasks))
            raise
        for task in tasks:
            task.result()

    def _why_stop(self) -> str:
        if self._interrupted:
            return "the run was interrupted"
        return "an earlier test failed, with --fail-fast" if self._options.fail_fast and self._has_failed else ""

    async def _run_suite(self, each: SuiteRun) -> None:
        async with self._files:
            if self._why_stop():
                return
            try:
                await each.open()
                lanes = _lanes_of(each.suite, each.tests) if self._jobs > 1 else [each.tests]
                await self._side_by_side([self._run_lane(each, tests) for tests in lanes])
                if not self._why_stop():
                    await each.finish_tests()
            except asyncio.CancelledError:
                self._interrupted = True
            finally:
                report = self._reports[each] = await each.close(at_once=self._interrupted)
            self._interrupted |= report.interrupted
            self._has_failed |= any(result.verdict in _FAILING for result in report.results)

    async def _run_lane(self, each: SuiteRun, tests: list[Test]) -> None:
        async with self._lanes:
            for test in tests:
                if self._why_stop():
                    break
                self._options.on_progress(f"{len(self._results) + 1} {each.mask_name(test.name)}")
                result = self._results[id(test)] = await each.run_test(test)
                self._has_failed |= result.verdict in _FAILING or bool(each.amended)


def _lanes_of(suite: Suite, tests: list[Test]) -> list[list[Test]]:
    """Groups of tests that share no server. Stubs are shared by all, and a test that picks its own may pick any."""
    servers = [{step.server for step in t.all_steps()} | {t.server} for t in tests]
    if suite.stubs or any("" in used for used in servers):
        return [tests]
    group = {name: frozenset([name]) for name in suite.servers}
    for used in servers:
        joined = frozenset().union(*(group[name] for name in used))
        group |= dict.fromkeys(joined, joined)
    lanes: dict[frozenset[str], list[Test]] = {}
    for test in tests:
        lanes.setdefault(group[test.server], []).append(test)
    return list(lanes.values())


def _add(report: Report, tests: list[Result], rest: Report) -> None:
    """`rest` is what a suite found outside its tests. Suites that share a server report a finding once."""
    known = {result.key for result in report.results if result.location is None}
    seen = {(server.name, server.transport, server.revision) for server in report.servers}
    others = [result for result in rest.results if result.key not in known]
    first = sum(result.id == "suite.setup" for result in others[:1])
    report.results += [*others[:first], *tests, *others[first:]]
    report.servers += [
        server for server in rest.servers if (server.name, server.transport, server.revision) not in seen
    ]
    report.remarks += rest.remarks
    if report.coverage is None:
        report.coverage = rest.coverage
    elif rest.coverage is not None:
        report.coverage.merge(rest.coverage)
