"""One suite while it runs: it is set up, runs the tests that it is given, and is taken down."""

import asyncio
import os
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Protocol

from mcproof.engine.crashes import Crash, CrashTracer
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.evidence import record_failure
from mcproof.engine.options import RunOptions, selected
from mcproof.engine.plan import Suite, Test
from mcproof.engine.process_tests import check_refusal
from mcproof.engine.results import SETUP_ID, Check, result_of_test
from mcproof.engine.runner import describe_internal_error
from mcproof.engine.sameness import Sameness
from mcproof.engine.servers import ServerPool, SuiteServer
from mcproof.engine.steps import Steps
from mcproof.engine.test_run import TestRun
from mcproof.engine.trials import repeat
from mcproof.engine.xfail import NO_SNAPSHOT, with_xfail
from mcproof.expect.assertions import AssertionContext
from mcproof.expect.snapshots import Scrub, Snapshots, unscrubbed
from mcproof.model.coverage import Coverage
from mcproof.model.errors import CouldNotRun, NotSent, Skipped, StartError, UsageError
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.replies import rejected_status
from mcproof.model.results import TURNED_AWAY, XFAIL, Report, Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.shielding import run_uncancellable
from mcproof.model.text import count
from mcproof.model.values import Json
from mcproof.redaction.results import Redactor
from mcproof.redaction.secrets import Secrets

_SET_UP = Check(SETUP_ID, "the suite is set up")
_TAKEN_DOWN = Check("suite.teardown", "the suite is taken down")
_LISTED = Check("coverage.listed", "all can be listed")
_SNAPSHOTS_SAVED = Check("snapshot.written", "snapshots are saved")
_SNAPSHOTS_USED = Check(
    "snapshot.used", "every stored snapshot belongs to a test", "Run --update-snapshots to remove it."
)


class CoverageSink(Protocol):
    """Collects what the suite's servers offer, and what its passing tests did with that."""

    def add(self, test: Test, id: str, exchanges: Iterable[tuple[str, Exchange]]) -> None: ...

    def add_failing(self, test: Test, id: str, exchanges: Iterable[tuple[str, Exchange]]) -> None: ...

    async def look_at(self, suite_servers: Iterable[SuiteServer]) -> None:
        """Called before these servers are stopped."""

    async def finish(self, mask: Callable[[str], str], /) -> tuple[Coverage, list[StartError]]: ...


class SuiteRun:
    """`open`, then `run_test` for any of its tests in any order, and in every case `close`."""

    def __init__(
        self,
        suite: Suite,
        options: RunOptions,
        suite_env: SuiteEnvironment | None = None,
        redactor: Redactor | None = None,
        *,
        reports_at_once: bool = False,
    ) -> None:
        """`reports_at_once` is for a caller that cannot take a result back. Raises UsageError."""
        self.suite = suite
        self.tests = selected(suite, options)
        self._options = options
        self._report = Report(seed=options.seed, suites=[str(suite.path)])
        self._suite_env = suite_env or SuiteEnvironment(suite, options.overrides)
        self._suite_env.launch_wrappers = options.launch_wrappers
        self._redactor = redactor or Redactor(options.privacy)
        self._suite_env.on_secret = self._redactor.secrets.add
        self.pool = ServerPool(self._suite_env, self._redactor)
        self.mask_name = self._suite_env.mask_name
        self._snapshots = Snapshots(
            suite.path, update=options.update_snapshots, in_ci=options.in_ci, mask_key=self.mask_name
        )
        self._environment = ChainMap(suite.environment, os.environ)
        self._crashes = CrashTracer(
            self._suite_env, after_each_test=reports_at_once or not self._suite_env.repeats_calls
        )
        self._results: dict[int, Result] = {}
        self._beyond_xfail: set[int] = set()
        #: Results that `run_test` had returned, and that were changed in place when their server died soon after.
        self.amended: list[Result] = []
        self._sameness = Sameness()
        #: Set before `open`, by a caller that wants coverage.
        self.coverage: CoverageSink | None = None
        #: With `faults`, the latest run of each test that nothing failed, by the test's `id`.
        self.unfailed: dict[int, TestRun] = {}
        #: Why the suite could not be set up.
        self.set_up_failure: Result | None = None

    async def require_sandboxes(self) -> None:
        """Raises UsageError if a server that the tests will start asks for a sandbox, and there is none."""
        used = {name for test in self.tests for name in (test.server, *(step.server for step in test.all_steps()))}
        plans = (plan for name, plan in self.suite.servers.items() if name in used or "" in used)
        if self._suite_env.starts_servers and any(plan.settings.get("sandbox") for plan in plans):
            from mcproof.sandbox.canary import require_a_sandbox

            await require_a_sandbox()

    async def open(self) -> None:
        self._options.on_progress(f"{self.suite.path}: setting up")
        try:
            await self._suite_env.open()
        except StartError as error:
            self.set_up_failure = self._own_failure(_SET_UP, error)
            self._report.results.append(self._masked(self.set_up_failure))
        # `--debug` shows the first call before any result is masked.
        self._learn_secrets()

    async def run_test(self, test: Test) -> Result:
        if test.skip or self.set_up_failure:
            return self.result(test, Verdict.SKIP if test.skip else Verdict.ERROR, test.skip or "set-up failed")
        for crash in await self._crashes.before_test(test, self.pool.shared()):
            self._fail_earlier_test(crash)
        if self.suite.cells:
            await self._make_way_for(test)
        if test.trials is None:
            result = (await self._run_once(test))[0]
        else:
            result = await repeat(lambda: self._run_once(test), test.trials, self.suite.third_verdict)
        if test.xfail:
            result = with_xfail(test, result, is_covered=id(test) not in self._beyond_xfail)
        self._results[id(test)] = result
        return self._masked(result)

    def _masked(self, result: Result) -> Result:
        """A result is masked as soon as it is made, since that also bounds what a long run holds of its replies."""
        if result.message or result.measures:
            self._learn_secrets()
            self._redactor.result(result, is_of_a_suite=True)
        return result

    def _learn_secrets(self, captured: Mapping[str, Json] | None = None) -> None:
        self._redactor.secrets.update(self._suite_env.secrets(captured).names)

    async def _make_way_for(self, test: Test) -> None:
        servers = {step.server for step in test.all_steps()}
        if suite_servers := self.pool.in_the_way_of(
            test, set(self.suite.servers) if "" in servers else {test.server, *servers}
        ):
            if self.coverage:
                await self.coverage.look_at(suite_servers)
            await self._confirm_survival(suite_servers)
            await run_uncancellable(self.pool.close(suite_servers))

    async def _confirm_survival(self, suite_servers: list[SuiteServer]) -> None:
        for crash in await self._crashes.before_closing(suite_servers):
            self._fail_earlier_test(crash)

    def _fail_earlier_test(self, crash: Crash) -> None:
        if crash.fault is not None and (result := self._results.get(id(crash.test))):
            if crash.test.xfail and crash.test.enforces(crash.fault[1]) and id(crash.test) not in self._beyond_xfail:
                # The crash is the expected failure, though the test may have seemed to pass.
                late = self.result(crash.test, Verdict.FAIL, crash.fault[1].message)
                late = with_xfail(crash.test, late, is_covered=True)
                result.verdict, result.message, result.failures, result.measures = (
                    late.verdict,
                    late.message,
                    (),
                    late.measures,
                )
                self._masked(result)
                return
            result.measures = {name: value for name, value in result.measures.items() if name != XFAIL}
            record_failure(result, self._redactor, (), [crash.fault], [crash.call])
            self.amended.append(self._masked(result))

    async def _run_once(self, test: Test) -> tuple[Result, bool]:
        """Return the result, and whether it stands whatever other trials show."""
        result, started = self.result(test, Verdict.PASS), time.perf_counter()
        # What a test that is expected to fail sees is wrong, and is never stored.
        snapshots = self._snapshots.for_one_test(is_xfail=bool(test.xfail))
        suite_env, variables = (
            self._suite_env,
            {**self._suite_env.variables, **(test.cell.server.variables if test.cell else {})},
        )
        context = AssertionContext(
            variables, snapshots, unscrubbed, suite_env.outside, self.suite.settings, self._environment
        )
        test_run = TestRun(test, suite_env, self.pool, context, self._options.seed)
        context.scrub = self._scrubber(test_run.captured)
        try:
            with suite_env.running(test_run, result):
                await (self._run_steps if test.refusal is None else self._run_refusal)(test_run, result)
        except StartError as error:
            # The reason is reported once, under `server.starts`, except for a server that was never meant to.
            result.verdict, result.message = Verdict.ERROR, "its server did not start"
            result.message += f": {error}" if test.refusal else ""
            result.message += "".join(f"; {problem}" for problem in suite_env.take_stub_problems()[:1])
        except (NotSent, CouldNotRun, Skipped, UsageError) as reason:
            result.verdict = Verdict.SKIP if isinstance(reason, Skipped) else Verdict.ERROR
            result.message = str(reason)
        except Exception as error:
            result.verdict = Verdict.ERROR
            result.message, result.stderr = describe_internal_error(error)
        if test.xfail and result.verdict is Verdict.PASS and snapshots.has_drafts:
            result.verdict, result.message = Verdict.ERROR, NO_SNAPSHOT
        passed = result.verdict is Verdict.PASS and not test.xfail
        snapshots.settle(passed=passed)
        if test_run.runs_again:
            return await self._run_once(test)
        if self._options.faults and result.verdict is Verdict.PASS and not test_run.failed:
            self.unfailed[id(test)] = test_run
        result.seconds = round(time.perf_counter() - started, 4)
        if test_run.is_beyond_xfail:
            self._beyond_xfail.add(id(test))
        if self.coverage and not passed and result.verdict in (Verdict.PASS, Verdict.FAIL, Verdict.ERROR):
            self.coverage.add_failing(test, result.id, [(step.server, call) for step, call in test_run.answers])
        if self.coverage and passed:
            self.coverage.add(
                test, result.id, [*((step.server, call) for step, call in test_run.answers), *test_run.exercised]
            )
        return result, test_run.decisive or bool(test_run.faults)

    async def _run_steps(self, test_run: TestRun, result: Result) -> None:
        test = test_run.test
        try:
            await Steps(test_run).run()
            for crash in await self._crashes.after_test(test_run):
                self._fail_earlier_test(crash)
        except (StartError, NotSent, Skipped, CouldNotRun):
            # A crash that left the server gone for good is still this test's failure.
            if not test_run.failed:
                raise
        except asyncio.CancelledError:
            self._report.remarks += [f"{each.place}: {each.message}" for each in test_run.failures]
            raise
        finally:
            if test_run.captured or test_run.failed:
                self._learn_secrets(test_run.captured)
            if test.fresh is not None:
                await run_uncancellable(self.pool.close(self.pool.fresh_for(test)))
        if test.same_but_for is not None and not (test_run.failed or test_run.undecided):
            test_run.failures += self._sameness.compare(test_run)
        result.revision = test_run.suite_server.revision if test_run.suite_server else None
        result.measures = test_run.measures
        if status := _rejected_status(test_run):
            result.measures = {**result.measures, TURNED_AWAY: status}
        if test_run.undecided or test_run.remarks:
            result.verdict = Verdict.INCONCLUSIVE if test_run.undecided else Verdict.PASS
            result.message = "; ".join([*test_run.undecided, *test_run.remarks])
        if test_run.failed:
            evidence = test_run.exchanges, test_run.stderr, test_run.messages(), test_run.overlapping
            record_failure(result, self._redactor, test_run.failures, test_run.faults, *evidence)

    def _scrubber(self, captured: Mapping[str, Json]) -> Scrub:
        """For snapshots, which must not depend on `--redact` or on which other tests ran."""
        known: dict[str, Json] | None = None
        secrets: Secrets | None = None

        def scrub(text: str, label: str | None = "") -> str:
            nonlocal known, secrets
            if secrets is None or known != captured:
                known, secrets = dict(captured), self._suite_env.secrets(captured)
            return self._suite_env.scrub(secrets.mask(text) if label is None else secrets.mask_stably(text, label))

        return scrub

    async def _run_refusal(self, test_run: TestRun, result: Result) -> None:
        test, context = test_run.test, test_run.assertion_context
        assert test.refusal is not None
        server, own = self._suite_env.describe(self.pool.plan_of(test, test.server), test.fresh)
        context.variables = own.variables
        await self._suite_env.set_stubs(test.stubs, context.variables)
        try:
            failures, stderr = await check_refusal(server, test.refusal, test.place, context)
        except Missing as missing:
            failures, stderr = [Finding.failed(str(missing), place=test.place)], ""
        finally:
            await self._suite_env.set_stubs({}, context.variables)
        self._suite_env.strays(excused=False)
        if failures:
            record_failure(result, self._redactor, failures, stderr=stderr)

    async def finish_tests(self) -> None:
        """After the last test, see that the servers survived it, and find out what there was to cover."""
        await self._confirm_survival(self.pool.shared())
        if self.coverage and not self.set_up_failure:
            self._report.coverage, problems = await self.coverage.finish(self._suite_env.secrets().mask_stably)
            self._report.results += [self._own_failure(_LISTED, p) for p in problems]

    async def close(self, *, at_once: bool = False) -> Report:
        """Take the suite down, and return what was found outside any test. A cancellation only marks the report."""
        report = self._report
        try:
            await run_uncancellable(self._take_down(at_once))
        except asyncio.CancelledError:
            report.interrupted = True
        suite_servers = self.pool.suite_servers
        summaries = {
            (s.name, s.transport, s.revision): s
            for suite_server in reversed(suite_servers)
            for s in suite_server.summaries()
        }
        report.servers += reversed(summaries.values())
        found: dict[object, Result] = {}
        for result in (result for suite_server in suite_servers for result in suite_server.own_results()):
            found.setdefault(result.key, result)
        report.results += found.values()
        report.results += [self._own_failure(_TAKEN_DOWN, e) for e in self._suite_env.failures]
        report.remarks += [f"After the last test, {each}" for each in self._suite_env.take_stub_problems()[:1]]
        self._finish_snapshots()
        self._learn_secrets()
        return self._redactor.report(report)

    async def _take_down(self, at_once: bool) -> None:
        try:
            await self.pool.close(at_once=at_once)
        finally:
            await self._suite_env.close()

    def _finish_snapshots(self) -> None:
        snapshots, report = self._snapshots, self._report
        declared = (a.snapshot.key for test in self.suite.tests for a in test.assertions() if a.snapshot)
        try:
            unused = snapshots.finish(declared)
        except UsageError as error:
            report.results.append(self._own_failure(_SNAPSHOTS_SAVED, StartError(str(error))))
            return
        message, where = f"{snapshots.path} has an unused snapshot", str(self.suite.path)
        report.results += [_SNAPSHOTS_USED.result(Verdict.WARN, message, server=where, subject=key) for key in unused]
        for number, what in ((len(snapshots.written), "written to"), (snapshots.removed, "removed from")):
            if number:
                report.remarks.append(f"{count(number, 'snapshot')} {what} {snapshots.path}")

    def result(self, test: Test, verdict: Verdict, message: str = "") -> Result:
        return result_of_test(test, verdict, message, self.mask_name)

    def _own_failure(self, check: Check, error: StartError) -> Result:
        cause = str(error).partition(": ")[0]
        result = check.result(Verdict.ERROR, str(error), server=str(self.suite.path), cause=cause, fix=error.fix)
        return replace(result, stderr=error.stderr)


def _rejected_status(test_run: TestRun) -> int | None:
    """The status, if HTTP turned away every call of a test that is not about HTTP or about who is calling."""
    if not test_run.calls or not all(map(rejected_status, test_run.calls)):
        return None
    test = test_run.test
    if any(each.target.root == "http" for each in test.assertions()) or any(step.identity for step in test.all_steps()):
        return None
    return rejected_status(test_run.calls[0])
