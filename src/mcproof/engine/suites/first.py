"""Which server a run will start first, where that can be told before anything is set up."""

from collections.abc import Sequence

from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.plan import Suite, merged_settings
from mcproof.engine.suites.selecting import each_selected
from mcproof.engine.suites.settings import server_from
from mcproof.model.server import Server
from mcproof.model.templates import is_fixed


def first_server(suites: Sequence[Suite], options: RunOptions) -> Server | None:
    """None unless it is a command over stdio that nothing has to come before, and that is sure to be needed."""
    if not suites or options.record or options.replay or options.jobs not in (None, 1):
        return None
    suite = suites[0]
    test = next(each_selected(suite, options), None)
    if suite.setup or suite.stubs or test is None or test.skip or test.fresh is not None or not test.steps:
        return None
    step = test.steps[0]
    if not step.server or step.server != test.server or step.identity or step.together:
        return None
    plan = test.cell.server if test.cell else suite.servers[test.server]
    settings = merged_settings(plan.settings, options.overrides)
    return server_from(plan, settings, suite.environment) if "url" not in settings and is_fixed(settings) else None
