"""Correct wrappers on the official SDKs, with the habits that could fool a checker."""

import pytest

from support.real import NODE, NODE_SERVERS, PYTHON, needs_node
from support.wrappers import SERVERS, check, faults, tools_that_failed, verdicts


@pytest.mark.parametrize(
    ("command", "never_succeed"),
    [
        pytest.param((PYTHON, str(SERVERS / "careful.py")), {"get_attachment"}, id="python"),
        pytest.param((NODE, str(NODE_SERVERS / "careful_wrapper.mjs")), set(), id="typescript", marks=needs_node),
    ],
)
def test_a_careful_wrapper_is_exercised_and_blamed_for_nothing(command, never_succeed, tmp_path):
    report = check(command, tmp_path, sandbox=False)

    assert faults(report) == set()
    assert set(tools_that_failed(report)) <= never_succeed
    for rule in ("error-reported", "argument-escaped", "argument-used", "write-not-repeated", "credentials-kept"):
        assert "pass" in verdicts(report, f"upstream.{rule}")
    assert list(tmp_path.iterdir()) == []
