"""The tests of a suite that a run's options select."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.plan import Cell, Suite, Test
from mcproof.model.errors import NothingSelected
from mcproof.model.words import did_you_mean, series


def selected(suite: Suite, options: RunOptions) -> list[Test]:
    """A shard has all the cells of its tests, so that their results can be compared."""
    cells, shard = selected_cells(suite, options), options.shard
    return [
        test
        for test in suite.tests
        if (test.cell in cells if test.cell else not options.filter.cells)
        and options.filter.has(test)
        and (shard is None or shard.has(test.id))
    ]


def selected_cells(suite: Suite, options: RunOptions) -> list[Cell]:
    wanted: dict[str, set[str]] = {}
    for glob in options.filter.cells:
        named = {pair for cell in suite.cells for pair in cell.names.items() if _fits(pair, glob)}
        if not named:
            return []
        for dimension, name in named:
            wanted.setdefault(dimension, set()).add(name)
    if "protocol" in options.overrides:
        wanted["revision"] = {options.overrides["protocol"]}
    return [cell for cell in suite.cells if all(name in wanted.get(key, (name,)) for key, name in cell.names.items())]


def _fits(pair: tuple[str, str], glob: str) -> bool:
    return fnmatchcase("=".join(pair) if "=" in glob else pair[1], glob)


def nothing_selected(suites: Sequence[Suite], options: RunOptions) -> NothingSelected:
    tests = [test for suite in suites for test in suite.tests]
    if not tests:
        return NothingSelected("There are no tests.")
    hint = "".join(did_you_mean(tag, {t for test in tests for t in test.tags}) for tag in options.filter.tags)
    if options.filter.cells:
        names = dict.fromkeys("=".join(pair) for s in suites for cell in s.cells for pair in cell.names.items())
        hint += f" The matrix has {series(list(names), 12)}." if names else " There is no matrix."
    return NothingSelected(f"No test is selected, of {len(tests)}.{hint}")
