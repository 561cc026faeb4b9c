"""`check` stops fuzzing a tool whose refusals show nothing new."""

import pytest

from support.sandbox import report, server

TOOLS = """
@tool(word="string")
def lock(word):
    return text(f"The vault {word} is closed", True)

@tool(word="string")
def echo(word):
    return text(word)
"""


@pytest.fixture(autouse=True)
def _in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_tool_that_refuses_alike_gets_fewer_cases_than_one_that_works():
    fuzzed = report("check", *server(TOOLS)).server["fuzzed"]

    assert 25 <= fuzzed["lock"]["cases"] < fuzzed["echo"]["cases"]
    assert (fuzzed["lock"]["cut_short"], fuzzed["echo"]["cut_short"]) == ("its refusals showed nothing new", "")


def test_a_number_of_cases_that_was_asked_for_is_sent_in_full():
    assert report("check", "--cases", "90", *server(TOOLS)).server["fuzzed"]["lock"]["cases"] == 90
