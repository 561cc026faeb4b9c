"""One suite while it runs: its estate goes up, it runs the tests that it is given, and the estate comes down."""

import asyncio
import os
import time
import traceback
from collections import ChainMap
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from mcproof.engine.evidence import tail
from mcproof.engine.redact import Privacy, Redactor
from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.fleet import Fleet
from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.overlap import Overlap, run_together
from mcproof.engine.suites.plan import Action, Suite, Test
from mcproof.engine.suites.sameness import Sameness
from mcproof.engine.suites.selecting import selected, selected_cells
from mcproof.engine.suites.shielding import see_through
from mcproof.engine.suites.steps import Steps
from mcproof.engine.suites.trial import Trial
from mcproof.engine.suites.verdicts import record_failure
from mcproof.expect.assertions import Context, Shortfall
from mcproof.expect.snapshots import Snapshots
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.halts import CouldNotRun, Skipped
from mcproof.model.lookup import Missing
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.secrets import is_distinctive
from mcproof.model.values import Json
from mcproof.model.words import count

if TYPE_CHECKING:
    from mcproof.engine.suites.tally import Tally


class SuiteRun:
    """`open`, then `run_test` for any of its tests in any order, and in every case `close`."""

    def __init__(self, suite: Suite, options: RunOptions, estate: Estate | None = None) -> None:
        """Raises UsageError."""
        self.suite = suite
        self.tests = selected(suite, options)
        self._options = options
        self._report = Report(seed=options.seed, suites=[str(suite.path)])
        self._estate = estate or Estate(suite, options.overrides)
        self._fleet = Fleet(self._estate, options.privacy)
        # A name may be made from a variable. A password like `postgres` must not change an id, though.
        distinctive = {secret: name for secret, name in self._estate.secrets().items() if is_distinctive(secret)}
        self.mask_name = Redactor(distinctive, Privacy()).text
        self._snapshots = Snapshots(
            suite.path, update=options.update_snapshots, in_ci=options.in_ci, mask_key=self.mask_name
        )
        self._environment = ChainMap(suite.environment, os.environ)
        self._overlap = Overlap()
        self._sameness = Sameness()
        self._tally: Tally | None = None
        if options.coverage:
            from mcproof.engine.suites import tally

            self._tally = tally.Tally(self._estate, self._fleet, selected_cells(suite, options))
        #: Why the suite could not be set up.
        self.set_up_failure: Result | None = None
        #: Secrets that tests captured, which may also show in what the rules find.
        self._captured: dict[str, str] = {}

    async def open(self) -> None:
        self._options.on_progress(f"{self.suite.path}: setting up")
        try:
            await self._estate.open()
        except StartError as error:
            self.set_up_failure = self._own_failure("suite.setup", "the suite is set up", error)
            self._report.results.append(self.set_up_failure)

    async def run_some(self, tests: Sequence[Test], must_stop: Callable[[], object]) -> AsyncIterator[Result]:
        """The results of the first of the tests, and of as many after it as can overlap with it."""
        first = tests[0]
        may_overlap = self._options.jobs != 1 and self._estate.overlaps and not self.set_up_failure
        host = self._fleet.host(first, first.server) if may_overlap and first.server and first.fresh is None else None
        stretch = self._overlap.stretch(tests, host.running) if host and host.cell is first.cell else []
        if host is None or len(stretch) < 2:
            yield await self.run_test(first)
            return
        client = await host.client()
        batch, shown = await run_together(stretch, client, self._estate.variables), set()
        for test, call in zip(stretch, batch.passed, strict=True):
            if must_stop():
                break
            if call is None:
                result = await self.run_test(test)
                shown |= {failure.rule for failure in result.failures}
            else:
                result = self.result(test, Verdict.PASS)
                result.revision, result.seconds = client.session.revision, round(call.elapsed, 4)
                if self._tally:
                    self._tally.add(test, result.id, [(test.server, call)])
            yield result
        # A fault that shows only when calls overlap belongs to no one test, and still fails the run.
        for finding in batch.findings:
            if finding.rule.id not in shown:
                host.visit.record(finding, client.session)

    async def run_test(self, test: Test) -> Result:
        if test.skip or self.set_up_failure:
            return self.result(test, Verdict.SKIP if test.skip else Verdict.ERROR, test.skip or "set-up failed")
        if self.suite.cells:
            await self._make_way_for(test)
        if test.trials is None:
            result = (await self._run_once(test))[0]
        else:
            from mcproof.engine.suites.repeats import repeat

            result = await repeat(lambda: self._run_once(test), test.trials, self.suite.third_verdict)
        self._overlap.note(test, passed=result.verdict is Verdict.PASS, seconds=result.seconds or 0)
        return result

    async def _make_way_for(self, test: Test) -> None:
        servers = {step.server for step in test.all_steps()}
        if hosts := self._fleet.in_the_way_of(
            test, set(self.suite.servers) if "" in servers else {test.server, *servers}
        ):
            if self._tally:
                await self._tally.look_at(hosts)
            await see_through(self._fleet.close(hosts))

    async def _run_once(self, test: Test) -> tuple[Result, bool]:
        """The result, and whether it stands whatever other trials show."""
        result, started = self.result(test, Verdict.PASS), time.perf_counter()
        snapshots = self._snapshots if self._options.jobs in (None, 1) else self._snapshots.for_one_test()
        estate, variables = (
            self._estate,
            {**self._estate.variables, **(test.cell.server.variables if test.cell else {})},
        )
        context = Context(variables, snapshots, str, estate.outside, self.suite.settings, self._environment)
        trial = Trial(test, estate, self._fleet, context, self._options.seed)
        context.scrub = self._scrubber(trial.captured)
        try:
            with estate.running(trial, result):
                await (self._run_steps if test.refusal is None else self._run_refusal)(trial, result)
        except StartError as error:
            # Why not is said once, under `server.starts`, except for a server that was never meant to.
            result.verdict, result.message = Verdict.ERROR, "its server did not start"
            result.message += f": {self._redactor().prose(str(error))}" if test.refusal else ""
        except (NotSent, CouldNotRun, Skipped) as reason:
            result.verdict = Verdict.SKIP if isinstance(reason, Skipped) else Verdict.ERROR
            result.message = self._redactor().prose(str(reason))
        except Exception as error:
            result.verdict, result.message = Verdict.ERROR, self._redactor().text(f"mcproof itself broke: {error!r}")
            result.stderr = self._redactor().text(traceback.format_exc())
        snapshots.settle(passed=result.verdict is Verdict.PASS)
        result.seconds = round(time.perf_counter() - started, 4)
        if self._tally and result.verdict is Verdict.PASS:
            self._tally.add(test, result.id, [*((step.server, call) for step, call in trial.answers), *trial.exercised])
        return result, trial.decisive or bool(trial.faults)

    async def _run_steps(self, trial: Trial, result: Result) -> None:
        test = trial.test
        try:
            await Steps(trial).run()
        except (StartError, NotSent, Skipped, CouldNotRun):
            # A crash that left the server gone for good is still this test's failure.
            if not trial.failed:
                raise
        except asyncio.CancelledError:
            prose = self._redactor(trial.captured).prose
            self._report.remarks += [prose(f"{s.place}: {s.message}") for s in trial.shortfalls]
            raise
        finally:
            self._captured |= self._estate.secrets(trial.captured) if trial.captured else {}
            if test.fresh is not None:
                await see_through(self._fleet.close(self._fleet.fresh_for(test)))
        if test.same_but_for is not None and not (trial.failed or trial.undecided):
            trial.shortfalls += self._sameness.compare(trial)
        result.revision = trial.host.revision if trial.host else None
        result.measures = self._redactor().value(trial.measures) if trial.measures else trial.measures
        if trial.undecided or trial.remarks:
            result.verdict = Verdict.INCONCLUSIVE if trial.undecided else Verdict.PASS
            result.message = self._redactor().prose("; ".join([*trial.undecided, *trial.remarks]))
        if trial.failed:
            evidence = trial.exchanges, trial.stderr, trial.messages(), trial.overlapping
            record_failure(result, self._redactor(), trial.shortfalls, trial.faults, *evidence)

    def _scrubber(self, captured: Mapping[str, Json]) -> Callable[[str], str]:
        """For snapshots, which must not depend on `--redact` or on which other tests ran."""
        known: dict[str, Json] | None = None
        redactor: Redactor | None = None

        def scrub(text: str) -> str:
            nonlocal known, redactor
            if redactor is None or known != captured:
                known, redactor = dict(captured), Redactor(self._estate.secrets(captured), Privacy())
            return self._estate.scrub(redactor.text(text))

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
            record_failure(result, self._redactor(), shortfalls, stderr=stderr)

    async def take_stock(self) -> None:
        """After the last test, find out what there was to cover."""
        if self._tally and not self.set_up_failure:
            self._report.coverage, problems = await self._tally.finish(self._redactor().text)
            self._report.results += [self._own_failure("coverage.listed", "all can be listed", p) for p in problems]

    async def close(self, *, at_once: bool = False) -> Report:
        """What was found outside any test. If it is cancelled meanwhile, it still finishes, and says so."""
        report = self._report
        try:
            await see_through(self._take_down(at_once))
        except asyncio.CancelledError:
            report.interrupted = True
        secrets, hosts = self._estate.secrets() | self._captured, self._fleet.hosts
        for host in hosts:
            host.hide(secrets)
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
        return report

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

    def _redactor(self, captured: Mapping[str, Json] | None = None) -> Redactor:
        return Redactor(self._estate.secrets(captured) | self._captured, self._options.privacy)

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
        redactor = self._redactor()
        message = redactor.prose(str(error))
        result = Result(id=id, name=name, verdict=Verdict.ERROR, server=str(self.suite.path), message=message)
        result.cause, result.fix = message.partition(": ")[0], error.fix
        result.stderr = tail(redactor.text(error.stderr))
        return result
