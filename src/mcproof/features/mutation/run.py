"""`mutate`: records suites once, replays each passing test with one reply altered at a time, and scores them."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mcproof.config.forms import Field, ListOf, Record, Then, read_literal_file
from mcproof.config.scalars import TEXT, Choice
from mcproof.engine.options import RunOptions, TestFilter, nothing_selected, selected
from mcproof.engine.plan import Step, Suite, Test, flattened
from mcproof.features.mutation.mutants import Mutant, Mutation, mutants_of
from mcproof.features.recording.format import Line, Section, outcome_of, read_recording
from mcproof.features.recording.matching import fits_around
from mcproof.features.recording.replayer import ReplayedTest, ReplayEnvironment
from mcproof.features.recording.run import quiet_run, record, replaying
from mcproof.model.errors import UsageError
from mcproof.model.results import Report, Result, Verdict, needed
from mcproof.model.source import Place
from mcproof.model.text import clip, count
from mcproof.model.values import JsonObject

NAMES = ("equivalent.yml", "equivalent.yaml")
FORMAT = 1
_NOT_A_PASS = {Verdict.FAIL: "it fails", Verdict.SKIP: "it is skipped", Verdict.INCONCLUSIVE: "it is inconclusive"}


class EquivalentMutant(NamedTuple):
    """A change that a correct server might make too. A file lists them, each with its reason."""

    place: Place
    path: str
    reason: str
    test: str = "*"
    change: str | None = None

    def is_for(self, test: str) -> bool:
        return _fits(self.test, test)

    def covers(self, test: str, path: str, change: Mutation) -> bool:
        return self.change in (None, change) and self.is_for(test) and _fits(self.path, path)


def _fits(glob: str, text: str) -> bool:
    """Only `*` is special, since paths have brackets."""
    return fits_around(glob.split("*"), text)


def _excuse(found: JsonObject, place: Place) -> EquivalentMutant:
    if not found["reason"].strip():
        raise ValueError("`reason` must say why")
    return EquivalentMutant(place, **found)


_EXCUSE = Record(
    "an equivalent mutant",
    {
        "test": Field(TEXT, "The test's name, with `*` for any text. By default, every test."),
        "path": Field(TEXT, "The path that `mutate` shows, with `*` for any text.", required=True),
        "change": Field(Choice(*Mutation), "By default, every kind."),
        "reason": Field(TEXT, "Why no assertion should notice.", required=True),
    },
)
_FILE = Record(
    "a file of equivalent mutants",
    {"equivalent": Field(ListOf(Then(_EXCUSE, _excuse)), "The mutants to excuse.")},
    sections=True,
)


def read_excuses(path: Path) -> list[EquivalentMutant]:
    """Raises UsageError."""
    found = read_literal_file(path, _FILE)
    return list(found.get("equivalent", ()))


class MutantOutcome(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    EXCUSED = "excused"
    #: The test went on to a call that was never recorded, so no assertion had its say.
    UNDECIDED = "undecided"


@dataclass(kw_only=True)
class Survivor:
    """Secrets are masked."""

    test: str
    name: str
    #: The place of the step whose reply was altered.
    location: str
    path: str
    change: str
    what: str
    assertion: JsonObject
    #: The cells in which it survived, unless that is all in which the test was measured.
    cells: list[str] = field(default_factory=list)
    excuse: str | None = None


@dataclass(kw_only=True)
class LeftOut:
    test: str
    name: str
    cell: str | None
    reason: str
    fails: bool = False


@dataclass
class Score:
    #: The run that made the recording, unless one was given.
    first_pass: Report | None = None
    tests: int = 0
    outcomes: Counter[MutantOutcome] = field(default_factory=Counter)
    #: The mutants beyond the limit for one reply.
    untried: int = 0
    survivors: list[Survivor] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    #: The place of each excuse that excused nothing.
    stale_excuses: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def percent(self) -> float | None:
        """None if there was nothing to measure, or if the suite fails, since the rest of it would flatter the whole."""
        judged = self.outcomes[MutantOutcome.KILLED] + self.outcomes[MutantOutcome.SURVIVED]
        return 100 * self.outcomes[MutantOutcome.KILLED] / judged if judged and not self.failing else None

    @property
    def failing(self) -> int:
        """The tests that fail with no reply altered."""
        return sum(each.fails for each in self.left_out)

    def why_incomplete(self, minimum: str | None) -> str:
        """The cause and the next step, if too few tests were measured."""
        total = self.tests + len(self.left_out)
        if self.failing or (self.tests if self.percent is not None else 0) >= needed(minimum, total):
            return ""
        if self.percent is None:
            return "No mutant was judged. Add a test that passes, and that asserts on its own reply."
        return f"{self.tests:,} of {count(total, 'test')} could be measured, and --min-succeeded is {minimum}."

    def reaches(self, floor: float) -> bool:
        return self.percent is not None and self.percent >= floor

    def as_json(self) -> JsonObject:
        return {
            "format": FORMAT,
            "score": self.percent,
            "tests": self.tests,
            "mutants": {
                **{outcome.value: self.outcomes[outcome] for outcome in MutantOutcome},
                "untried": self.untried,
            },
            "survivors": [asdict(each) for each in self.survivors if each.excuse is None],
            "excused": [asdict(each) for each in self.survivors if each.excuse is not None],
            "left_out": [asdict(each) for each in self.left_out],
            "stale_excuses": self.stale_excuses,
        }


@dataclass(frozen=True, kw_only=True)
class MutateOptions:
    #: Its `record` keeps the first pass. Its `replay` takes the place of that, so that no server is needed.
    run: RunOptions
    excuses: Sequence[EquivalentMutant]
    most_per_reply: int


async def mutate(suites: Sequence[Suite], options: MutateOptions) -> Score:
    """Raises NothingSelected or UsageError."""
    started, score, run = time.monotonic(), Score(), options.run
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
    used: set[EquivalentMutant] = set()
    if score.first_pass is None or not score.first_pass.interrupted:
        for suite in suites:
            await _MutantRun(replaying(suite, run, sections, path), options, score, used).run()
    # An excuse may well be for a test that was not measured.
    if run.filter == TestFilter() and run.shard is None:
        unmeasured = [each.name for each in score.left_out]
        stale = [excuse for excuse in options.excuses if excuse not in used]
        score.stale_excuses = [str(e.place) for e in stale if not any(map(e.is_for, unmeasured)) or e.test == "*"]
    score.seconds = time.monotonic() - started
    return score


class _MutantRun:
    """Replays one suite with each mutant in turn."""

    def __init__(
        self, suite_env: ReplayEnvironment, options: MutateOptions, score: Score, used: set[EquivalentMutant]
    ) -> None:
        self._suite_env = suite_env
        self._options = options
        self._score = score
        self._used = used
        self._latest: ReplayedTest | None = None
        self._survivors: dict[tuple[str, ...], Survivor] = {}
        self._measured: Counter[str] = Counter()
        self._live = {(r.id, r.cell): r for r in score.first_pass.results} if score.first_pass else {}
        # The passive rules would catch many a mutant, and that says nothing of the suite.
        suite_env.with_findings = False
        suite_env.on_run = lambda _head, replay, _result: setattr(self, "_latest", replay)
        self._run = quiet_run(suite_env, options.run)

    async def run(self) -> None:
        try:
            await self._run.open()
            for test in self._run.tests:
                self._options.run.on_progress(f"{self._score.outcomes.total()} {self._run.mask_name(test.name)}")
                # Neither is an assertion on a reply: one compares cells, and the other would forgive a failure.
                await self._try(replace(test, same_but_for=None, trials=None))
        finally:
            await self._run.close()
        for survivor in self._survivors.values():
            survivor.cells = survivor.cells if len(survivor.cells) < self._measured[survivor.test] else []
        self._score.survivors += self._survivors.values()

    async def _try(self, test: Test) -> None:
        self._suite_env.altered.clear()
        has_calls = any(step.action.is_an_mcp_call and not step.blocks for step in flattened(test.steps))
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
            mutants = mutants_of(outcome_of(line), line["method"], self._suite_env.aliases.conceal)
            for mutant in islice(mutants, self._options.most_per_reply):
                outcome = await self._outcome_of(test, line, mutant)
                if outcome is MutantOutcome.SURVIVED:
                    outcome = self._note(result, step, mutant)
                self._score.outcomes[outcome] += 1
            self._score.untried += sum(1 for _ in mutants)

    def _replies(self) -> list[tuple[Step, Line]]:
        """Return the replies to the test's own steps. A block's call is judged by our rules, not the suite's."""
        replay = self._latest
        assert replay is not None and replay.test_run is not None
        answers = [
            (step, replay.lines.get(exchange, {})) for step, exchange in replay.test_run.answers if not step.blocks
        ]
        return [(step, line) for step, line in answers if any(mutants_of(outcome_of(line), line.get("method", "")))]

    def _why_not(self, live: Result, replayed: Result, replies: list[tuple[Step, Line]]) -> str:
        for result in (live, replayed):
            if result.verdict is not Verdict.PASS:
                said = result.failures[0].message if result.failures else result.message
                return f"{_NOT_A_PASS.get(result.verdict, 'it could not run')}: {clip(said, 300)}"
        return "" if replies else "it has no reply of its own to alter"

    async def _outcome_of(self, test: Test, line: Line, mutant: Mutant) -> MutantOutcome:
        self._suite_env.altered.clear()
        rest = {key: value for key, value in line.items() if key not in ("result", "error")}
        self._suite_env.altered[id(line)] = {**rest, **mutant.reply()}
        verdict = (await self._run.run_test(test)).verdict
        if self._latest is None or self._latest.has_strayed or verdict not in (Verdict.PASS, Verdict.FAIL):
            return MutantOutcome.UNDECIDED
        return MutantOutcome.KILLED if verdict is Verdict.FAIL else MutantOutcome.SURVIVED

    def _note(self, result: Result, step: Step, mutant: Mutant) -> MutantOutcome:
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
        return MutantOutcome.EXCUSED if excuses else MutantOutcome.SURVIVED
