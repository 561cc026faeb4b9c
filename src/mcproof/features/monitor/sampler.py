"""Runs the suites once, and makes a sample of each test's result. A sample holds no word of the server's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mcproof.display.kinds import is_test
from mcproof.display.terminal import escape
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.hooks import RecordableTest
from mcproof.engine.options import RunOptions, selected
from mcproof.engine.plan import Suite, Test
from mcproof.features.monitor.store import Component, Sample
from mcproof.features.suites import run_in
from mcproof.model.errors import NotSent, StartError
from mcproof.model.results import TURNED_AWAY, Report, Result, Verdict
from mcproof.model.templates import Template
from mcproof.model.values import Json, map_leaves
from mcproof.redaction.secrets import Secrets
from mcproof.rules.server import STARTS


class Sampler:
    def __init__(self, suites: Sequence[Suite], options: RunOptions) -> None:
        self._suites, self._options = suites, options
        #: The component of every test, selected or not, by the test's `id`.
        self.components = {key: component for suite in suites for key, component in _components(suite)}

    async def sample(self) -> tuple[Report, list[Sample]]:
        """Servers, connections and limits on calls are all new in each round. Raises NothingSelected or UsageError."""
        suite_envs = [_WatchedEnvironment(suite, self._options) for suite in self._suites]
        report = await run_in(suite_envs, self._options)
        tests = [(suite_env, test) for suite_env in suite_envs for test in selected(suite_env.suite, self._options)]
        lost = {result.server for result in report.results if result.id == STARTS.id}
        samples: dict[Component, Sample] = {}
        for (suite_env, test), result in zip(tests, filter(is_test, report.results), strict=True):
            component = self.components[id(test)]
            # Names that differ only in a secret are one component, which is down if any of them is.
            if component not in samples or samples[component].is_up is not False:
                seconds = suite_env.seconds.get(id(test)) or result.seconds or 0
                samples[component] = Sample(component, suite_env.is_up(test, result, lost), seconds * 1000)
        return report, list(samples.values())


class _WatchedEnvironment(SuiteEnvironment):
    """Keeps what a result does not tell: the kind of its error, and its time without that of starting the server."""

    def __init__(self, suite: Suite, options: RunOptions) -> None:
        super().__init__(suite, options.overrides)
        self.seconds: dict[int, float] = {}
        self._errors: dict[int, type[Exception]] = {}
        self._unavailable: set[int] = set()

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        try:
            yield
        except (StartError, NotSent) as error:
            # A limit so low that it is spent on connecting is reported as a failure to start.
            if "--max-calls" not in str(error) and not (isinstance(error, StartError) and error.is_rate_limit):
                self._errors[id(test_run.test)] = type(error)
            raise
        self.seconds[id(test_run.test)] = sum(exchange.duration for _, exchange in test_run.answers)
        if any(exchange.http and exchange.http.status == 503 for _, exchange in test_run.answers):
            self._unavailable.add(id(test_run.test))

    def is_up(self, test: Test, result: Result, lost: set[str]) -> bool | None:
        """None if the result says nothing of the server: a skip, a spent budget, a failed set-up and the like."""
        if result.verdict is Verdict.ERROR and (error := self._errors.get(id(test))):
            is_lost = not lost.isdisjoint({test.server, *(step.server for step in test.all_steps())})
            return False if is_lost or issubclass(error, StartError) else None
        if result.verdict is Verdict.PASS and TURNED_AWAY not in result.measures:
            return True
        # With Retry-After, a 503 leaves a test undecided, but the server has said that it is down.
        if result.verdict is Verdict.INCONCLUSIVE and id(test) in self._unavailable:
            return False
        return False if result.verdict is Verdict.FAIL else None


def secrets_in(suite: Suite) -> Secrets:
    """Those of the settings alone, so that a masked name is the same however far a round gets."""
    suite_env = SuiteEnvironment(suite)
    # A URL that set-up captures is not known yet, and without one the other settings would not be read.
    changes = [
        {},
        {"url": "https://localhost"},
        *suite.identities.values(),
        *(test.fresh for test in suite.tests if test.fresh),
    ]
    for plan in suite.server_plans:
        for change in changes:
            suite_env.outline(replace(plan, settings=_fixed(plan.settings)), _fixed(change))
    return suite_env.secrets()


def _components(suite: Suite) -> Iterator[tuple[int, Component]]:
    mask = secrets_in(suite).mask_stably
    for test in suite.tests:
        file = test.id.partition("::")[0]
        name = f"{test.name} [{test.cell.label}]" if test.cell else test.name
        yield id(test), Component(*(escape(mask(text)) for text in (file, test.server, name)))


def _fixed(settings: Json) -> Json:
    """Settings without the variables that only a run can fill in."""
    return map_leaves(settings, lambda leaf: _fixed_parts(leaf) if isinstance(leaf, Template) else leaf)


def _fixed_parts(template: Template) -> str:
    return "".join(part for part in template.parts if isinstance(part, str))
