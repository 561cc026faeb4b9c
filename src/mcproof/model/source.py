"""Places in the files that users write, and errors that point at them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcproof.model.errors import UsageError
from mcproof.model.text import QUOTED, clip, count

_MOST_SHOWN = 100


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    text: str


class Place(NamedTuple):
    source: Source
    #: Both count from 1.
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.source.path}:{self.line}:{self.column}"

    @property
    def folder(self) -> Path:
        """The folder that paths written here are relative to."""
        return self.source.path.absolute().parent

    def excerpt(self) -> list[str]:
        """The line, and a caret under the column."""
        text = "".join(self.source.text.split("\n", self.line)[self.line - 1 : self.line]).replace("\t", "→")
        start = max(self.column - 80, 0)
        gutter = " " * len(str(self.line))
        return [f"{self.line} | {clip(text[start:], 160)}", f"{gutter} | {' ' * (self.column - 1 - start)}^"]


#: The place of what mcproof made up, and no user wrote.
NOWHERE = Place(Source(Path(), ""), 1, 1)


class Problem(NamedTuple):
    #: None for a problem with a file as a whole, which the message then names.
    place: Place | None
    message: str

    def __str__(self) -> str:
        message = clip(QUOTED.sub(r"\1", self.message), 1000)
        if self.place is None:
            return message
        return "\n".join([f"{self.place}: {message}", *(f"  {line}" for line in self.place.excerpt())])


class BadFiles(UsageError):
    """Everything that is wrong with some files, at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        unique = {(str(problem.place), problem.message): problem for problem in problems}.values()
        self.problems = sorted(unique, key=lambda p: (str(p.place.source.path), *p.place[1:]) if p.place else ("",))
        parts = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > 1:
            shown = f", of which these are the first {_MOST_SHOWN}" if len(self.problems) > _MOST_SHOWN else ""
            parts.insert(0, f"{count(len(self.problems), 'problem')}{shown}:")
        super().__init__("\n\n".join(parts))


@contextmanager
def noting(problems: list[Problem], path: Path, place: Place | None = None) -> Iterator[None]:
    """Add an error that stops the reading of a file to `problems`. `place` is where that file was named."""
    try:
        yield
    except BadFiles as error:
        problems += error.problems
    except UsageError as error:
        problems.append(Problem(place, str(error)))
    except RecursionError:
        problems.append(Problem(place, f"{path}: its values, with their variables filled in, are nested too deeply"))
