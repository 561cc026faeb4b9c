"""Collects each suite as a pytest file, and its tests as items. Its servers run from its first test to its last."""

import contextlib
import os
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pytest

from mcproof.api import background
from mcproof.api.findings import text_of
from mcproof.display.terminal import View, escape, escape_message, is_in_ci
from mcproof.engine.options import RunOptions
from mcproof.engine.plan import Suite, Test
from mcproof.engine.suite_run import SuiteRun
from mcproof.loader.loading import load_suites
from mcproof.loader.sources import Sources, find_suites, identity
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text
from mcproof.model.results import DEFAULT_SEED, XFAIL, Report, Result, Verdict
from mcproof.pytest_plugin.outcomes import fail, report_to_pytest
from mcproof.pytest_plugin.signals import stop_servers_on_signals
from mcproof.report.text import render_run

_NAME = "mcproof-suites"
_IsSuite: TypeAlias = Callable[[Path, pytest.Config], bool]


class Loader:
    """Reads suites one file at a time, as pytest collects them. It is registered as a plugin on first use."""

    def __init__(self, config: pytest.Config, is_suite: _IsSuite, remarks_title: str) -> None:
        """Raises UsageError."""
        #: For the end of the run's output.
        self.remarks: list[str] = []
        self._config = config
        self._is_suite = is_suite
        self._remarks_title = remarks_title
        assignments = [text.partition("=") for text in config.getoption("mcproof_var")]
        if not all(name and equals for name, equals, _ in assignments):
            raise UsageError("--mcproof-var is written NAME=VALUE")
        self._variables = {name: value for name, _, value in assignments}
        self._unused = set(self._variables)
        start = config.invocation_params.dir
        self._asked_for = [identity(start / argument.partition("::")[0]) for argument in config.args]

    def load(self, path: Path) -> Suite | None:
        """Load a suite. Returns None for a file that another imports, unless it was named itself. Raises UsageError."""
        if identity(path) in self._parts and identity(path) not in self._asked_for:
            return None
        names = Sources(path, self._variables).names_in_use() if self._variables else set()
        self._unused -= names
        return load_suites([path], {name: value for name, value in self._variables.items() if name in names})[0]

    @cached_property
    def _parts(self) -> set[Path]:
        """The files that other suites import, except those in an import cycle, which would go unreported."""
        imports: dict[Path, set[Path]] = {}
        for asked in self._asked_for:
            with contextlib.suppress(UsageError):
                for file in find_suites([asked]) if os.path.lexists(asked) else ():
                    with contextlib.suppress(UsageError):
                        if self._is_suite(file, self._config) and "imports" in read_text(file):
                            imports[identity(file)] = set(Sources(file, self._variables).documents)
        return {part for whole, parts in imports.items() for part in parts if whole not in imports.get(part, ())}

    def pytest_collection_modifyitems(self) -> None:
        for name in sorted(self._unused):
            warnings.warn(pytest.PytestConfigWarning(f"--mcproof-var {name}: no suite has that variable"), stacklevel=1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.when == "teardown" and self.remarks:
            item.add_report_section("teardown", self._remarks_title, "\n".join(self.remarks))
            self.remarks = []


class SuiteFile(pytest.File):
    suite: Suite
    run: SuiteRun
    #: The tests that have run since the suite was last set up, by their ids.
    tried: set[str]

    def __init__(self, *, is_suite: _IsSuite, remarks_title: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._is_suite = is_suite
        self._remarks_title = remarks_title

    @property
    def loader(self) -> Loader:
        """The loader that all suite files share, registered on first use. Raises UsageError."""
        loader: Loader | None = self.config.pluginmanager.get_plugin(_NAME)
        if loader is None:
            loader = Loader(self.config, self._is_suite, self._remarks_title)
            self.config.pluginmanager.register(loader, _NAME)
        return loader

    def collect(self) -> Iterator[pytest.Item]:
        try:
            suite = self.loader.load(self.path)
            if suite is None:
                return
            self.suite, run = suite, SuiteRun(suite, self._options())
        except UsageError as error:
            raise self.CollectError(escape_message(str(error))) from None
        if suite.tool_floor or suite.p95_ms:
            self.warn(pytest.PytestWarning("only `mcproof run` judges a suite's `coverage` and `p95_latency_ms`"))
        self.add_marker("mcproof")
        if self.config.pluginmanager.hasplugin("xdist"):
            self.add_marker(pytest.mark.xdist_group(self.nodeid))
        for test in run.tests:
            name = run.mask_name(test.name) + (f"[{test.cell.label}]" if test.cell else "")
            yield SuiteTest.from_parent(self, name=escape(name), test=test, file=self)

    def _options(self) -> RunOptions:
        seed = self.config.getoption("mcproof_seed")
        return RunOptions(
            update_snapshots=self.config.getoption("mcproof_update_snapshots"),
            in_ci=is_in_ci(),
            seed=DEFAULT_SEED if seed is None else seed,
        )

    def setup(self) -> None:
        stop_servers_on_signals()
        self.run, self.tried = SuiteRun(self.suite, self._options(), reports_at_once=True), set()
        background.run(self.run.open())
        if self.run.set_up_failure:
            fail(text_of([self.run.set_up_failure]))

    def teardown(self) -> None:
        try:
            if not self.session.shouldstop:
                background.run(self.run.finish_tests())
        finally:
            report = background.run(self.run.close())
        self.loader.remarks += map(escape, report.remarks)
        # A failed set-up has been reported with each test.
        found = [
            r
            for r in report.results
            if r is not self.run.set_up_failure and r.verdict.severity >= Verdict.WARN.severity
        ]
        # pytest has reported these tests as passed already.
        found += [replace(result, message=f"{result.name}: {result.message}") for result in self.run.amended]
        report_to_pytest(found, f"Found outside the tests of {self.nodeid}:")


class SuiteTest(pytest.Item):
    def __init__(self, *, test: Test, file: SuiteFile, **settings: Any) -> None:
        super().__init__(**settings)
        self.test = test
        self.file = file
        self.extra_keyword_matches.update(test.tags)
        if test.skip:
            self.add_marker(pytest.mark.skip(reason=escape(test.skip)))

    def runtest(self) -> None:
        if self.test.same_but_for is not None and _is_worker(self.config):
            self._run_first_cell()
        self.file.tried.add(self.test.id)
        result = background.run(self.file.run.run_test(self.test))
        self.user_properties += result.measures.items()
        if result.verdict in (Verdict.FAIL, Verdict.ERROR):
            fail(self._text_of(result))
        if XFAIL in result.measures:
            pytest.xfail(escape(result.message.removeprefix("expected failure: ")))
        if result.verdict is not Verdict.PASS:
            preface = "inconclusive: " if result.verdict is Verdict.INCONCLUSIVE else ""
            raise pytest.skip.Exception(preface + escape(result.message), _use_item_location=True)
        if result.message:
            self.file.loader.remarks.append(f"{self.nodeid}: {escape(result.message)}")

    def _run_first_cell(self) -> None:
        """Run the test's first matrix cell, whose replies this one is compared with. Another worker may have got it."""
        if self.test.id not in self.file.tried:
            tests = (item.test for item in self.session.items if isinstance(item, SuiteTest) and item.file is self.file)
            first = next(test for test in tests if test.id == self.test.id)
            if first is not self.test:
                background.run(self.file.run.run_test(first))

    def _text_of(self, result: Result) -> str:
        """Return what `mcproof run` prints between the test's name and the summary."""
        view = View(verbosity=int(self.config.getoption("verbose", 0) > 0))
        lines = render_run(Report(results=[result]), view).splitlines()[1:-1]
        here = f"{self.config.invocation_params.dir}{os.sep}"
        return "\n".join(line.removeprefix(here) for line in textwrap.dedent("\n".join(lines)).strip().split("\n"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.test.place.source.path, self.test.place.line - 1, self.name


def _is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")
