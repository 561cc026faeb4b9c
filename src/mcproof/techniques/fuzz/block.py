"""The `fuzz` block of a suite."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

from mcproof.model.exchange import Exchange
from mcproof.model.halts import Skipped
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import JsonObject
from mcproof.model.words import count, series
from mcproof.rules import arguments, failures, server, tools
from mcproof.rules.monitor import Monitor
from mcproof.techniques.blocks import Bench, CaseLog, Outcome, Trouble
from mcproof.techniques.fuzz.cases import Case, Cases
from mcproof.techniques.fuzz.sweep import Sweep, Sweeper

DEFAULT_CASES = 200
_MEASURES = {
    server.SURVIVES: "crashes",
    server.RESPONDS: "hangs",
    server.NO_LEAK: "leaks",
    tools.NO_INTERNAL_ERROR: "exceptions",
    arguments.ACCEPTS_VALID: "valid_refused",
    failures.ERROR_FLAGGED: "unflagged_errors",
}


class _BlockSweeper(Sweeper):
    """Sends generated cases and logs them, or else sends those of a recording."""

    def __init__(self, bench: Bench, source: Cases, log: CaseLog, most: int | None) -> None:
        assert bench.tool is not None
        super().__init__(bench.client, bench.tool, source, bench.intent)
        self._log = log
        self._most = most
        self.recorded = log.recorded("cases", lambda params: params.get("name") == self._tool.name)
        #: No budget and no small schema can have ended the recorded cases early, so there must be `most` of them.
        self._is_count_known = False

    async def sweep(self, seconds: float) -> Sweep:
        """Raises Skipped."""
        if self.recorded is None:
            return await self.run(self._generated(), seconds)
        if self._log.is_inferred and seconds == math.inf:
            self._is_count_known = sum(1 for _ in self._generated()) == self._most
        validator = self._source.source.validator
        sweep = await self.run(Case(a, validator.is_valid(a) if validator else None) for a, *_ in self.recorded)
        if self._is_count_known and sweep.cases != self._most and not (sweep.cut_short or sweep.hits):
            raise Skipped(f"not replayed: `fuzz` asks for {self._most} cases, and has {sweep.cases}. Record it again")
        return sweep

    def _generated(self) -> Iterator[Case]:
        return itertools.islice(itertools.chain(self._source.systematic(), self._source.random()), self._most)

    def _is_wanted(self, case: Case) -> bool:
        if self.recorded is None:
            return super()._is_wanted(case)
        if not self._log.is_inferred:
            return True
        # Inferred cases include the calls that confirmed and shrank a finding, which have been sent by now.
        return self._sweep.cases != self._most and self._log.may_send(case.arguments, exclusive=self._is_count_known)

    def _may_overlap(self) -> bool:
        return self.recorded is None and super()._may_overlap()

    def _count(self, case: Case, exchange: Exchange, recent: deque[tuple[float, Case]]) -> None:
        self._log.add("cases", case.arguments)
        super()._count(case, exchange, recent)

    async def _draws(self, finding: Finding, *calls: JsonObject) -> Finding | None:
        return await super()._draws(finding, *calls) if all(map(self._log.may_send, calls[:1])) else None


async def run_block(bench: Bench, settings: JsonObject) -> Outcome:
    client, seed = bench.client, settings.get("seed", bench.seed)
    measures = dict.fromkeys(("cases_run", "succeeded", *_MEASURES.values(), "protocol_violations"), 0)
    if bench.tool is None:
        return Outcome({"fuzz": measures}, undecided=["fuzz: the test calls no listed tool"])
    writes = client.gate.access(bench.tool).writes
    source = Cases(bench.tool, seed, writes=writes, scratch=client.gate.policy.scratch, given=bench.arguments)
    most = settings.get("cases", None if "budget" in settings else DEFAULT_CASES)
    client.gate.stuck.discard(bench.tool.name)
    log = bench.test.case_log("fuzz", settings)
    sweeper = _BlockSweeper(bench, source, log, most)
    sweep = await sweeper.sweep(settings.get("budget", math.inf))
    origin = f"seed {seed}" if sweeper.recorded is None else "recorded cases"

    measures |= {"cases_run": sweep.cases, "succeeded": sweep.succeeded}
    failed = {finding.rule for finding in sweep.findings.values() if finding.verdict is Verdict.FAIL}
    for rule in failed:
        measures[_MEASURES.get(rule, "protocol_violations")] += 0 if bench.waives(rule) else max(sweep.hits[rule], 1)
    outcome = Outcome({"fuzz": measures})
    if log.is_inferred and settings.keys() & {"seed", "budget"}:
        outcome.remarks.append("the recording does not say which `seed` or `budget` its cases were made with")
    monitor = client.dialer.observer
    assert isinstance(monitor, Monitor)
    for finding in sweep.findings.values():
        if bench.waives(finding.rule):
            continue
        message = f"fuzz ({origin}): {finding.rule.id}: {finding.message}"
        if finding.verdict is Verdict.FAIL:
            evidence, measure = (finding.exchange,) if finding.exchange else (), _MEASURES.get(finding.rule)
            outcome.problems.append(Trouble(message, evidence, measure=measure or "protocol_violations"))
        elif finding.verdict is Verdict.INCONCLUSIVE and finding.rule in (server.SURVIVES, server.RESPONDS):
            outcome.undecided.append(message)
        else:
            monitor.sink(finding, client.session)
    if source.fixed:
        names = series([f"`{name}`" for name in source.fixed])
        said = f"fuzz did not vary {names}: no other value is known to be harmless"
        (outcome.undecided if bench.arguments.keys() <= set(source.fixed) else outcome.remarks).append(said)
    if sweep.cut_short and "cases" in settings and not outcome.problems:
        outcome.undecided.append(f"fuzz stopped after {sweep.cases} of {most} cases: {sweep.cut_short}")
    elif not sweep.succeeded and not outcome.problems:
        outcome.undecided.append(f"fuzz: none of {count(sweep.cases, 'case')} succeeded, so the tool was barely tested")
    return outcome
