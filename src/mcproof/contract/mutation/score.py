"""What a run of `mutate` found."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from mcproof.model.completeness import needed
from mcproof.model.results import Report
from mcproof.model.values import JsonObject
from mcproof.model.words import count

FORMAT = 1


class Fate(StrEnum):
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
    #: Of the step whose reply was altered.
    location: str
    path: str
    change: str
    what: str
    assertion: JsonObject
    #: Those of the matrix in which it survived, unless that is all in which the test was measured.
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
    fates: Counter[Fate] = field(default_factory=Counter)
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
        judged = self.fates[Fate.KILLED] + self.fates[Fate.SURVIVED]
        return 100 * self.fates[Fate.KILLED] / judged if judged and not self.failing else None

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
            "mutants": {**{fate.value: self.fates[fate] for fate in Fate}, "untried": self.untried},
            "survivors": [asdict(each) for each in self.survivors if each.excuse is None],
            "excused": [asdict(each) for each in self.survivors if each.excuse is not None],
            "left_out": [asdict(each) for each in self.left_out],
            "stale_excuses": self.stale_excuses,
        }
