"""Turns suite files into plans, or reports all of their problems at once."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.plan import Suite
from mcproof.expect.snapshots import Snapshots
from mcproof.loader.assembly import assemble
from mcproof.loader.sections import DOCUMENT, SECTIONS, SELF_CONTAINED
from mcproof.loader.sources import Sources, find_suites, id_root, identity
from mcproof.model.source import BadFiles, Place, Problem, noting
from mcproof.model.text import did_you_mean
from mcproof.model.values import as_list, as_object


def load_suites(paths: Sequence[Path | str], variables: Mapping[str, str] | None = None) -> list[Suite]:
    """The suites at the paths. Raises UsageError, with every problem of every file."""
    named = [Path(path) for path in paths]
    files, overrides = find_suites(named), variables or {}
    root = id_root(files)
    with _collector_paused():
        found = [Sources(file, overrides) for file in files]
        # A file that another one imports is a part of that suite, unless it was named by itself.
        parts = _parts_among(found)
        found = [sources for sources in found if sources.path in named or identity(sources.path) not in parts]
        suites = [suite for sources in found if (suite := _load(sources, root))]
    problems = [problem for sources in found for problem in sources.problems]
    if not problems:
        used = {name for sources in found for name in sources.names_in_use()}
        for name in overrides.keys() - used:
            problems.append(Problem(None, f"--var {name}: no suite has that variable.{did_you_mean(name, used)}"))
    if problems:
        raise BadFiles(problems)
    return suites


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects and frees few, so looking for garbage meanwhile only takes time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _parts_among(found: list[Sources]) -> set[Path]:
    """The files that another imports. Those in a cycle do not count, or the cycle would go unreported."""
    imports = {identity(sources.path): sources.documents for sources in found}
    return {part for whole, parts in imports.items() for part in parts if whole not in imports.get(part, ())}


def _load(sources: Sources, root: Path) -> Suite | None:
    with noting(sources.problems, sources.path):
        scope = sources.scope()
        parts = [DOCUMENT.read(document, place, scope) for document, place in sources.documents.values()]
        _check_written_tests(sources.tops, scope)
        Snapshots(sources.path, update=False, in_ci=False)
        if not sources.problems and BAD not in parts:
            given = {**scope.used, **sources.overrides}
            suite = Suite(path=sources.path, environment=sources.environment, given=given)
            return assemble(suite, parts, identity(sources.path).relative_to(root).as_posix(), scope)
    return None


def _check_written_tests(tops: list[Map], scope: Scope) -> None:
    """Report missing servers and repeated names. This reads the raw YAML, so that it works on invalid tests too."""
    servers = set(scope.declared["server"])
    # Where `servers` itself is wrong or misspelt, that is the one mistake.
    garbled = not servers and any(top.get("servers") or _misspells("servers", top) for top in tops)
    settled = len(servers) == 1 or garbled
    taken: dict[str, Map] = {}
    tests = [(key, test) for top in tops for key in top if key in SECTIONS for test in as_list(top[key])]
    for key, test in tests:
        if not isinstance(test, Map) or not test:
            continue
        name = test.get("name")
        if not settled and key not in SELF_CONTAINED and not _names_its_server(test):
            scope.unknown(_start_of(test), "this test needs `server`" if servers else "the suite has no `servers`")
            settled = not servers
        if isinstance(name, str) and "${" not in name and "cases" not in test:
            if name in taken:
                scope.complain(_start_of(test), f"another test is named `{name}`, at {_start_of(taken[name])}")
            taken.setdefault(name, test)


def _start_of(test: Map) -> Place:
    return test.key_place(next(iter(test)))


def _names_its_server(test: Map) -> bool:
    steps = [step for step in as_list(test.get("steps")) or [test] if "server" not in as_object(step)]
    steps = [member for step in steps for member in as_list(as_object(step).get("parallel")) or [step]]
    return "server" in test or all("server" in as_object(step) for step in steps) or _misspells("server", test)


def _misspells(key: str, written: Map) -> bool:
    return key not in written and bool(did_you_mean(key, written))
