"""One suite while it runs: its estate goes up, it runs the tests that it is given, and the estate comes down."""

import asyncio
import os
import time
import traceback
from collections import ChainMap
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mcproof.engine.suites.crashes import Crash, CrashTracer
from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.fleet import Fleet
from mcproof.engine.suites.hosts import Host
from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.plan import Action, Suite, Test
from mcproof.engine.suites.sameness import Sameness
from mcproof.engine.suites.selecting import selected, selected_cells
from mcproof.engine.suites.shielding import see_through
from mcproof.engine.suites.steps import Steps
from mcproof.engine.suites.trial import Trial
from mcproof.engine.suites.verdicts import record_failure
from mcproof.expect.assertions import Context, Shortfall
from mcproof.expect.snapshots import Scrub, Snapshots, unscrubbed
from mcproof.model.completeness import TURNED_AWAY, turned_away
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.halts import CouldNotRun, Skipped
from mcproof.model.lookup import Missing
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.values import Json
from mcproof.model.words import count
from mcproof.redaction.results import Redactor
from mcproof.redaction.secrets import Secrets

if TYPE_CHECKING:
    from mcproof.engine.suites.tally import Tally


class SuiteRun:
    """`open`, then `run_test` for any of its tests in any order, and in every case `close`."""

    def __init__(
        self,
        suite: Suite,
        options: RunOptions,
        estate: Estate | None = None,
        redactor: Redactor | None = None,
        *,
        reports_at_once: bool = False,
    ) -> None:
        """`reports_at_once` is for a caller that cannot take a result back. Raises UsageError."""
        self.suite = suite
        self.tests = selected(suite, options)
        self._options = options
        self._report = Report(seed=options.seed, suites=[str(suite.path)])
        self._estate = estate or Estate(suite, options.overrides)
        self._redactor = redactor or Redactor(options.privacy)
        self._fleet = Fleet(self._estate, self._redactor)
        self.mask_name = self._estate.mask_name
        self._snapshots = Snapshots(
            suite.path, update=options.update_snapshots, in_ci=options.in_ci, mask_key=self.mask_name
        )
        self._environment = ChainMap(suite.environment, os.environ)
        self._crashes = CrashTracer(self._estate, after_each_test=reports_at_once or not self._estate.repeats_calls)
        self._results: dict[int, Result] = {}
        #: Results that `run_test` had returned, and that were changed in place when their server died soon after.
        self.amended: list[Result] = []
        self._sameness = Sameness()
        self._tally: Tally | None = None
        if options.coverage:
            from mcproof.engine.suites import tally

            self._tally = tally.Tally(self._estate, self._fleet, selected_cells(suite, options))
        #: Why the suite could not be set up.
        self.set_up_failure: Result | None = None

    async def open(self) -> None:
        self._options.on_progress(f"{self.suite.path}: setting up")
        try:
            await self._estate.open()
        except StartError as error:
            self.set_up_failure = self._own_failure("suite.setup", "the suite is set up", error)
            self._report.results.append(self._masked(self.set_up_failure))

    async def run_test(self, test: Test) -> Result:
        if test.skip or self.set_up_failure:
            return self.result(test, Verdict.SKIP if test.skip else Verdict.ERROR, test.skip or "set-up failed")
        for crash in await self._crashes.before_test(test, self._fleet.shared()):
            self._fail_earlier_test(crash)
        if self.suite.cells:
            await self._make_way_for(test)
        if test.trials is None:
            result = (await self._run_once(test))[0]
        else:
            from mcproof.engine.suites.repeats import repeat

            result = await repeat(lambda: self._run_once(test), test.trials, self.suite.third_verdict)
        self._results[id(test)] = result
        return self._masked(result)

    def _masked(self, result: Result) -> Result:
        """A result is masked as soon as it is made, since that also bounds what a long run holds of its replies."""
        if result.message or result.measures:
            self._learn_secrets()
            self._redactor.result(result, is_of_a_suite=True)
        return result

    def _learn_secrets(self, captured: Mapping[str, Json] | None = None) -> None:
        self._redactor.secrets.update(self._estate.secrets(captured).names)

    async def _make_way_for(self, test: Test) -> None:
        servers = {step.server for step in test.all_steps()}
        if hosts := self._fleet.in_the_way_of(
            test, set(self.suite.servers) if "" in servers else {test.server, *servers}
        ):
            if self._tally:
                await self._tally.look_at(hosts)
            await self._confirm_survival(hosts)
            await see_through(self._fleet.close(hosts))

    async def _confirm_survival(self, hosts: list[Host]) -> None:
        for crash in await self._crashes.before_closing(hosts):
            self._fail_earlier_test(crash)

    def _fail_earlier_test(self, crash: Crash) -> None:
        if crash.fault is not None and (result := self._results.get(id(crash.test))):
            record_failure(result, self._redactor, (), [crash.fault], [crash.call])
            self.amended.append(self._masked(result))

    async def _run_once(self, test: Test) -> tuple[Result, bool]:
        """The result, and whether it stands whatever other trials show."""
        result, started = self.result(test, Verdict.PASS), time.perf_counter()
        snapshots = self._snapshots if self._options.jobs in (None, 1) else self._snapshots.for_one_test()
        estate, variables = (
            self._estate,
            {**self._estate.variables, **(test.cell.server.variables if test.cell else {})},
        )
        context = Context(variables, snapshots, unscrubbed, estate.outside, self.suite.settings, self._environment)
        trial = Trial(test, estate, self._fleet, context, self._options.seed)
        context.scrub = self._scrubber(trial.captured)
        try:
            with estate.running(trial, result):
                await (self._run_steps if test.refusal is None else self._run_refusal)(trial, result)
        except StartError as error:
            # Why not is said once, under `server.starts`, except for a server that was never meant to.
            result.verdict, result.message = Verdict.ERROR, "its server did not start"
            result.message += f": {error}" if test.refusal else ""
        except (NotSent, CouldNotRun, Skipped) as reason:
            result.verdict = Verdict.SKIP if isinstance(reason, Skipped) else Verdict.ERROR
            result.message = str(reason)
        except Exception as error:
            result.verdict, result.message = Verdict.ERROR, f"mcproof itself broke: {error!r}"
            result.stderr = traceback.format_exc()
        snapshots.settle(passed=result.verdict is Verdict.PASS)
        if trial.runs_again:
            return await self._run_once(test)
        result.seconds = round(time.perf_counter() - started, 4)
        if self._tally and result.verdict is Verdict.PASS:
            self._tally.add(test, result.id, [*((step.server, call) for step, call in trial.answers), *trial.exercised])
        return result, trial.decisive or bool(trial.faults)

    async def _run_steps(self, trial: Trial, result: Result) -> None:
        test = trial.test
        try:
            await Steps(trial).run()
            for crash in await self._crashes.after_test(trial):
                self._fail_earlier_test(crash)
        except (StartError, NotSent, Skipped, CouldNotRun):
            # A crash that left the server gone for good is still this test's failure.
            if not trial.failed:
                raise
        except asyncio.CancelledError:
            self._report.remarks += [f"{s.place}: {s.message}" for s in trial.shortfalls]
            raise
        finally:
            if trial.captured or trial.failed:
                self._learn_secrets(trial.captured)
            if test.fresh is not None:
                await see_through(self._fleet.close(self._fleet.fresh_for(test)))
        if test.same_but_for is not None and not (trial.failed or trial.undecided):
            trial.shortfalls += self._sameness.compare(trial)
        result.revision = trial.host.revision if trial.host else None
        result.measures = trial.measures
        if status := _turned_away(trial):
            result.measures = {**result.measures, TURNED_AWAY: status}
        if trial.undecided or trial.remarks:
            result.verdict = Verdict.INCONCLUSIVE if trial.undecided else Verdict.PASS
            result.message = "; ".join([*trial.undecided, *trial.remarks])
        if trial.failed:
            evidence = trial.exchanges, trial.stderr, trial.messages(), trial.overlapping
            record_failure(result, self._redactor, trial.shortfalls, trial.faults, *evidence)

    def _scrubber(self, captured: Mapping[str, Json]) -> Scrub:
        """For snapshots, which must not depend on `--redact` or on which other tests ran."""
        known: dict[str, Json] | None = None
        secrets: Secrets | None = None

        def scrub(text: str, label: str | None = "") -> str:
            nonlocal known, secrets
            if secrets is None or known != captured:
                known, secrets = dict(captured), self._estate.secrets(captured)
            return self._estate.scrub(secrets.mask(text) if label is None else secrets.mask_stably(text, label))

        return scrub

    async def _run_refusal(self, trial: Trial, result: Result) -> None:
        from mcproof.engine.suites.refusals import check_refusal

        test, context = trial.test, trial.context
        assert test.refusal is not None
        server, own = self._estate.describe(self._fleet.plan_of(test, test.server), test.fresh)
        context.variables = own.variables
        await self._estate.set_stubs(test.stubs, context.variables)
        try:
            shortfalls, stderr = await check_refusal(server, test.refusal, test.place, context)
        except Missing as missing:
            shortfalls, stderr = [Shortfall(test.place, str(missing))], ""
        finally:
            await self._estate.set_stubs({}, context.variables)
        self._estate.strays(excused=False)
        if shortfalls:
            record_failure(result, self._redactor, shortfalls, stderr=stderr)

    async def take_stock(self) -> None:
        """After the last test, see that the servers survived it, and find out what there was to cover."""
        await self._confirm_survival(self._fleet.shared())
        if self._tally and not self.set_up_failure:
            self._report.coverage, problems = await self._tally.finish(self._estate.secrets().mask_stably)
            self._report.results += [self._own_failure("coverage.listed", "all can be listed", p) for p in problems]

    async def close(self, *, at_once: bool = False) -> Report:
        """What was found outside any test. If it is cancelled meanwhile, it still finishes, and says so."""
        report = self._report
        try:
            await see_through(self._take_down(at_once))
        except asyncio.CancelledError:
            report.interrupted = True
        hosts = self._fleet.hosts
        summaries = {(s.name, s.transport, s.revision): s for host in reversed(hosts) for s in host.summaries()}
        report.servers += reversed(summaries.values())
        found: dict[object, Result] = {}
        for result in (result for host in hosts for result in host.results()):
            found.setdefault(result.key, result)
        report.results += found.values()
        report.results += [
            self._own_failure("suite.teardown", "the suite is taken down", e) for e in self._estate.failures
        ]
        self._finish_snapshots()
        self._learn_secrets()
        return self._redactor.report(report)

    async def _take_down(self, at_once: bool) -> None:
        try:
            await self._fleet.close(at_once=at_once)
        finally:
            await self._estate.close()

    def _finish_snapshots(self) -> None:
        snapshots, report = self._snapshots, self._report
        declared = (a.snapshot.key for test in self.suite.tests for a in test.assertions() if a.snapshot)
        try:
            unused = snapshots.finish(declared)
        except UsageError as error:
            report.results.append(self._own_failure("snapshot.written", "snapshots are saved", StartError(str(error))))
            return
        report.results += [
            Result(
                id="snapshot.used",
                name="every stored snapshot belongs to a test",
                verdict=Verdict.WARN,
                server=str(self.suite.path),
                subject=key,
                message=f"{snapshots.path} has an unused snapshot",
                fix="Run --update-snapshots to remove it.",
            )
            for key in unused
        ]
        for number, what in ((len(snapshots.written), "written to"), (snapshots.removed, "removed from")):
            if number:
                report.remarks.append(f"{count(number, 'snapshot')} {what} {snapshots.path}")

    def result(self, test: Test, verdict: Verdict, message: str = "") -> Result:
        step = test.steps[0] if len(test.steps) == 1 else None
        named = step.subject if step and step.action is not Action.METHOD else None
        return Result(
            id=self.mask_name(test.id),
            name=self.mask_name(test.name),
            verdict=verdict,
            server=test.server,
            cell=test.cell.label if test.cell else None,
            subject=self.mask_name(named) if isinstance(named, str) else None,
            message=message,
            location=str(test.place),
        )

    def _own_failure(self, id: str, name: str, error: StartError) -> Result:
        result = Result(id=id, name=name, verdict=Verdict.ERROR, server=str(self.suite.path), message=str(error))
        result.cause, result.fix, result.stderr = str(error).partition(": ")[0], error.fix, error.stderr
        return result


def _turned_away(trial: Trial) -> int | None:
    """The status, if HTTP turned away every call of a test that is not about HTTP or about who is calling."""
    if not trial.calls or not all(map(turned_away, trial.calls)):
        return None
    test = trial.test
    is_the_point = any(each.target.root == "http" for each in test.assertions())
    return None if is_the_point or any(step.identity for step in test.all_steps()) else turned_away(trial.calls[0])
