"""Records suites once, and replays each test that passes with one reply altered at a time."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from mcproof.contract.mutation.excuses import Excuse
from mcproof.contract.mutation.mutants import Mutant, mutants_of
from mcproof.contract.mutation.score import Fate, LeftOut, Score, Survivor
from mcproof.engine.recordings.replayer import Replay, ReplayEstate
from mcproof.engine.recordings.running import record, replaying
from mcproof.engine.suites.options import RunOptions, TestFilter
from mcproof.engine.suites.plan import Action, Step, Suite, Test, flattened
from mcproof.engine.suites.selecting import nothing_selected, selected
from mcproof.engine.suites.suite_run import SuiteRun
from mcproof.model.errors import UsageError
from mcproof.model.results import Result, Verdict
from mcproof.model.words import clip
from mcproof.wire.recording.file import Section, read_recording
from mcproof.wire.recording.lines import Line, outcome_of

MOST_PER_REPLY = 50
_CALLS = (Action.TOOL, Action.ACTION, Action.RESOURCE, Action.PROMPT, Action.METHOD)


@dataclass(frozen=True, kw_only=True)
class MutateOptions:
    #: Its `record` keeps the first pass. Its `replay` takes the place of that, so that no server is needed.
    run: RunOptions = field(default_factory=RunOptions)
    excuses: Sequence[Excuse] = ()
    most_per_reply: int = MOST_PER_REPLY


async def mutate(suites: Sequence[Suite], options: MutateOptions) -> Score:
    """Raises NothingSelected or UsageError."""
    started, score, run = time.monotonic(), Score(), options.run
    if run.record is not None and run.replay is not None:
        raise UsageError("A run can record or replay, but not both.")
    if run.replay is not None and run.privacy.paths:
        raise UsageError("--redact masks a recording as it is made, and this one is made already.")
    if not any(selected(suite, run) for suite in suites):
        raise nothing_selected(suites, run)
    path = run.replay or run.record or Path("recording")
    sections: list[Section]
    if run.replay is not None:
        sections = read_recording(path)
    else:
        score.first_pass, sections = await record(suites, run, path, save=run.record is not None)
    used: set[Excuse] = set()
    if score.first_pass is None or not score.first_pass.interrupted:
        for suite in suites:
            await _Trials(replaying(suite, run, sections, path), options, score, used).run()
    # An excuse may well be for a test that was not measured.
    if run.filter == TestFilter() and run.shard is None:
        unmeasured = [each.name for each in score.left_out]
        stale = [excuse for excuse in options.excuses if excuse not in used]
        score.stale_excuses = [str(e.place) for e in stale if not any(map(e.is_for, unmeasured)) or e.test == "*"]
    score.seconds = time.monotonic() - started
    return score


class _Trials:
    """One suite's."""

    def __init__(self, estate: ReplayEstate, options: MutateOptions, score: Score, used: set[Excuse]) -> None:
        self._estate = estate
        self._options = options
        self._score = score
        self._used = used
        self._latest: Replay | None = None
        self._survivors: dict[tuple[str, ...], Survivor] = {}
        self._measured: Counter[str] = Counter()
        self._live = {(r.id, r.cell): r for r in score.first_pass.results} if score.first_pass else {}
        # The passive rules would catch many a mutant, and that says nothing of the suite.
        estate.with_findings = False
        estate.on_run = lambda _head, replay, _result: setattr(self, "_latest", replay)
        quiet = replace(options.run, update_snapshots=False, in_ci=True, coverage=False, on_progress=lambda _: None)
        self._run = SuiteRun(estate.suite, quiet, estate)

    async def run(self) -> None:
        try:
            await self._run.open()
            for test in self._run.tests:
                self._options.run.on_progress(f"{self._score.fates.total()} {self._run.mask_name(test.name)}")
                # Neither is an assertion on a reply: one compares cells, and the other would forgive a failure.
                await self._try(replace(test, same_but_for=None, trials=None))
        finally:
            await self._run.close()
        for survivor in self._survivors.values():
            survivor.cells = survivor.cells if len(survivor.cells) < self._measured[survivor.test] else []
        self._score.survivors += self._survivors.values()

    async def _try(self, test: Test) -> None:
        self._estate.altered.clear()
        has_calls = any(step.action in _CALLS and not step.blocks for step in flattened(test.steps))
        result = await self._run.run_test(test) if has_calls else self._run.result(test, Verdict.PASS)
        replies = self._replies() if has_calls and result.verdict is Verdict.PASS else []
        live = self._live.get((result.id, result.cell), result)
        if reason := self._why_not(live, result, replies):
            fails = live.verdict in (Verdict.FAIL, Verdict.ERROR)
            self._score.left_out.append(
                LeftOut(test=result.id, name=result.name, cell=result.cell, reason=reason, fails=fails)
            )
            return
        self._score.tests += 1
        self._measured[result.id] += 1
        for step, line in replies:
            mutants = mutants_of(outcome_of(line), line["method"], self._estate.aliases.conceal)
            for mutant in islice(mutants, self._options.most_per_reply):
                fate = await self._fate_of(test, line, mutant)
                self._score.fates[self._note(result, step, mutant) if fate is Fate.SURVIVED else fate] += 1
            self._score.untried += sum(1 for _ in mutants)

    def _replies(self) -> list[tuple[Step, Line]]:
        """Those of the test's own steps. A block judges its call by rules that are ours, and not the suite's."""
        replay = self._latest
        assert replay is not None and replay.trial is not None
        answers = [(step, replay.lines.get(exchange, {})) for step, exchange in replay.trial.answers if not step.blocks]
        return [(step, line) for step, line in answers if any(mutants_of(outcome_of(line), line.get("method", "")))]

    def _why_not(self, live: Result, replayed: Result, replies: list[tuple[Step, Line]]) -> str:
        for result in (live, replayed):
            if result.verdict is not Verdict.PASS:
                said = result.failures[0].message if result.failures else result.message
                return f"{_NOT_A_PASS.get(result.verdict, 'it could not run')}: {clip(said, 300)}"
        return "" if replies else "it has no reply of its own to alter"

    async def _fate_of(self, test: Test, line: Line, mutant: Mutant) -> Fate:
        self._estate.altered.clear()
        rest = {key: value for key, value in line.items() if key not in ("result", "error")}
        self._estate.altered[id(line)] = {**rest, **mutant.reply()}
        verdict = (await self._run.run_test(test)).verdict
        if self._latest is None or self._latest.has_strayed or verdict not in (Verdict.PASS, Verdict.FAIL):
            return Fate.UNDECIDED
        return Fate.KILLED if verdict is Verdict.FAIL else Fate.SURVIVED

    def _note(self, result: Result, step: Step, mutant: Mutant) -> Fate:
        path = mutant.path
        excuses = [excuse for excuse in self._options.excuses if excuse.covers(result.name, path, mutant.change)]
        self._used.update(excuses)
        key = result.id, str(step.place), path, mutant.change
        if key not in self._survivors:
            self._survivors[key] = Survivor(
                test=result.id,
                name=result.name,
                location=str(step.place),
                path=path,
                change=mutant.change.value,
                what=mutant.what,
                assertion=mutant.assertion,
                excuse=excuses[0].reason if excuses else None,
            )
        self._survivors[key].cells += [result.cell] if result.cell else []
        return Fate.EXCUSED if excuses else Fate.SURVIVED


_NOT_A_PASS = {Verdict.FAIL: "it fails", Verdict.SKIP: "it is skipped", Verdict.INCONCLUSIVE: "it is inconclusive"}
