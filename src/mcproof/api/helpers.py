"""`check` and `fuzz` as assertions."""

from collections.abc import Sequence
from typing import Any

from mcproof.api import background
from mcproof.api.findings import RuleBroken, raise_or_warn
from mcproof.api.servers import ServerLike, globs, server_of
from mcproof.display.terminal import View, escape
from mcproof.features.check.options import CheckOptions
from mcproof.features.check.run import check
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.results import DEFAULT_SEED, Report, Verdict
from mcproof.model.server import Server
from mcproof.model.text import series
from mcproof.report import render
from mcproof.rules.table import Selection


def check_server(
    server: ServerLike,
    *,
    only: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    strict: bool = False,
    cases: int | None = None,
    seed: int = DEFAULT_SEED,
    min_succeeded: int | str | None = None,
    **settings: Any,
) -> Report:
    """Run `mcproof check`. Raises RuleBroken where it would fail, and NothingSelected where it would be incomplete.

    `settings` are those of `server_of`.
    """
    __tracebackhide__ = True
    options = CheckOptions(selection=_selection(only, ignore), cases=cases, seed=seed, min_succeeded=min_succeeded)
    return _require_success(server_of(server, **settings), options, strict)


def fuzz_server(
    server: ServerLike,
    *,
    cases: int | None = None,
    budget: float | None = None,
    ignore: str | Sequence[str] = (),
    strict: bool = False,
    seed: int = DEFAULT_SEED,
    min_succeeded: int | str | None = None,
    **settings: Any,
) -> Report:
    """Run `mcproof fuzz`, and raise as `check_server` does."""
    __tracebackhide__ = True
    options = CheckOptions(
        selection=_selection((), ignore),
        cases=cases or (None if budget else 1000),
        budget=budget or float("inf"),
        fuzz_only=True,
        seed=seed,
        min_succeeded=min_succeeded,
    )
    return _require_success(server_of(server, **settings), options, strict)


def _selection(only: str | Sequence[str], ignore: str | Sequence[str]) -> Selection:
    __tracebackhide__ = True
    selection = Selection(globs(only), globs(ignore))
    # The command line remarks on these, but a passing test prints nothing.
    if misspelt := selection.misspellings():
        raise UsageError(" ".join(misspelt))
    return selection


def _require_success(server: Server, options: CheckOptions, strict: bool) -> Report:
    __tracebackhide__ = True
    report = background.run(check([server], options))
    found = [result for result in report.results if result.verdict.severity >= Verdict.WARN.severity]
    if cause := report.incomplete(strict=strict):
        keywords = "Here those options are the keywords read_only=[GLOB], allow_writes=True and min_succeeded=."
        raise NothingSelected(f"INCOMPLETE: {escape(cause)}" + f" {keywords}" * (" --" in cause))
    if report.exit_status(strict=strict):
        ids = series(list(dict.fromkeys(r.id for r in found if strict or r.verdict is not Verdict.WARN)))
        raise RuleBroken(f"{ids}\n{render('text', report, View(strict=strict)).rstrip()}", found)
    # A server's author cannot fix the SDK's behaviour, and would be warned of them on every run.
    raise_or_warn([result for result in found if not result.sdk], stacklevel=4)
    return report
