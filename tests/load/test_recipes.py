"""`load` makes the calls that a tool needs first."""

import json
from pathlib import Path

import pytest

from support.pantry import PANTRY, THEIRS, mcproof
from support.pantry import in_an_empty_folder as in_an_empty_folder


def load(*options):
    results = json.loads(mcproof("load", "--count", "24", "--duration", "2m", "--json", *options, *PANTRY))["results"]
    measures = next(result["measures"]["load"] for result in results if result.get("measures"))
    assert measures["errors"] == 0
    return set(measures["tools"]), {result.get("subject"): result.get("message") for result in results}


def test_a_tool_is_loaded_with_the_last_call_of_its_recipe():
    Path("box").mkdir()

    loaded, said = load("--allow-writes", "--scratch", "box")

    assert loaded == {"create_jar", "list_jars", "get_jar", "get_jar_price", "update_jar", "read_csv"}
    assert "takes its target away" in said["delete_jar"]
    assert "stays shut" in said["open_cellar"]
    assert json.loads(Path("pantry.json").read_text())["theirs-1"] == THEIRS
    assert list(Path("box").iterdir()) == []


def test_unasked_the_search_calls_only_tools_that_may_be_loaded():
    assert load()[0] == {"list_jars", "get_jar"}

    called = {json.loads(line)["name"] for line in Path("pantry.log").read_text().splitlines()}
    assert called == {"list_jars", "get_jar", "open_cellar", "read_csv"}


@pytest.mark.parametrize("command", ["check", "load"])
def test_a_dry_run_shows_the_users_values(command):
    assert "marmalade" in mcproof(command, "--dry-run", "--arg", "word=marmalade", *PANTRY)
    assert not Path("pantry.log").exists()
