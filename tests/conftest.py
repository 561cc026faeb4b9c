"""No test may reach a hosted model, or spend a key that the machine happens to have."""

import gc
import os
from pathlib import Path

import pytest

# At import, so that fixtures of every scope, and the processes that they start, are covered too.
for name in [name for name in os.environ if name.upper().startswith(("ANTHROPIC_", "OPENAI_", "GEMINI_", "OLLAMA_"))]:
    del os.environ[name]

# Most tests are about what happens outside a sandbox. Those in sandbox/ and upstream/ take this away again.
os.environ["MCPROOF_NO_SANDBOX"] = "1"

#: Measuring makes these a good deal slower, and other tests reach the same lines.
UNMEASURED = (
    "real/",
    "check/test_correct_server.py",
    "fuzz/test_sdks.py",
    "fuzz/test_extreme_schemas.py",
    "fuzz/test_harmless.py",
    "run/test_trials.py::test_stopping_early",
    "lint/test_lint_rules.py::test_no_schema_is_too_wrong",
    "report/test_incomplete.py::test_calls_that_http",
    "report/test_incomplete.py::test_the_bar",
    "secrets/test_leaving.py::test_a_secret_in_any_setting",
    "check/test_baselines.py::test_the_plain_call",
    "state/test_sdks.py",
    "state/test_controls.py::test_late_writes",
    "state/test_writes.py::test_normalising",
    "check/test_baselines.py::test_an_entry_for_one_input",
    "check/test_reported_cases.py",
    "upstream/test_careful_wrappers.py::test_a_careful_wrapper_is_exercised_and_blamed_for_nothing[python]",
    "mock/test_mock.py::test_check",
)
#: What these test runs only in a process of its own, such as the proxy, so that is measured too.
WITH_CHILDREN = (
    "audit/",
    "lint/test_lint_command.py",
    "recordings/test_proxy.py",
    "recordings/test_init_from.py",
    "contract/test_reference_page.py",
)


@pytest.fixture(autouse=True)
def _children_measured(request):
    with pytest.MonkeyPatch.context() as patch:
        name = request.node.nodeid.removeprefix("tests/")
        if (
            name.startswith(WITH_CHILDREN)
            and not name.startswith(UNMEASURED)
            and request.config.getoption("cov_source", None)
        ):
            patch.setenv("COVERAGE_PROCESS_START", str(Path(__file__).with_name("children.coveragerc")))
            patch.setenv("COVERAGE_FILE", str(request.config.rootpath / ".coverage"))
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(UNMEASURED) and item.config.getoption("cov_source", None):
            item.add_marker("no_cover")
    # Otherwise the collector walks thousands of test items again and again.
    gc.freeze()
    gc.set_threshold(20_000)
