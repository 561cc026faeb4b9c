"""Reports findings in Python: a `fail` is an exception, and a `warn` a warning."""

import warnings
from collections.abc import Iterable, Sequence

from mcproof.display.groups import block_lines, fold
from mcproof.display.terminal import View, defuse
from mcproof.model.errors import McproofError
from mcproof.model.results import Result, Verdict


class RuleBroken(AssertionError):
    """A server failed a rule. The message is the text report, and `results` has the findings."""

    def __init__(self, message: str, results: Sequence[Result] = ()) -> None:
        super().__init__(message)
        self.results = list(results)


class RuleWarning(UserWarning):
    """A finding whose verdict is `warn`."""


class NoAnswer(McproofError):
    """A request was not sent or not answered, and no rule says why."""


def text_of(results: Iterable[Result]) -> str:
    return defuse("\n\n".join("\n".join(block_lines(block, 1, View())) for block in fold(results)))


def raise_or_warn(results: Sequence[Result], preface: str = "", *, stacklevel: int = 3) -> None:
    """Raises RuleBroken, with the warnings in its text, or else warns."""
    __tracebackhide__ = True
    if not results:
        return
    text = f"{preface}\n{text_of(results)}".lstrip()
    if any(result.verdict in (Verdict.FAIL, Verdict.ERROR) for result in results):
        raise RuleBroken(text, results)
    warnings.warn(text, RuleWarning, stacklevel=stacklevel)
