"""`init` writes the calls that a tool needs first, in a form that can be run again."""

import json
from pathlib import Path

import yaml
from click.testing import CliRunner

from mcproof.cli import main

from support.pantry import PANTRY, THEIRS, mcproof
from support.pantry import in_an_empty_folder as in_an_empty_folder


def scenarios():
    return {
        test["name"].split()[0]: test["steps"] for test in yaml.safe_load(Path("mcproof.yml").read_text())["scenarios"]
    }


def test_recipes_become_scenarios_that_pass_twice_on_a_server_that_keeps_its_data():
    Path("box").mkdir()

    mcproof("init", "--allow-writes", "--scratch", "box", *PANTRY)

    assert scenarios().keys() >= {"create_jar", "get_jar", "update_jar", "delete_jar", "pantry://jars/{jar_id}"}
    create, update, read = scenarios()["update_jar"]
    assert update["args"]["jar_id"] == "${" + next(iter(create["capture"])) + "}"
    assert read["expect"]["text"] == {"contains": update["args"]["contents"]}
    text = Path("mcproof.yml").read_text()
    assert "(The cellar stays shut.)" in text
    assert "works on a sample file" in text
    assert str(Path.cwd()) not in text
    mcproof("run")
    mcproof("run")
    assert json.loads(Path("pantry.json").read_text())["theirs-1"] == THEIRS
    assert list(Path("box").iterdir()) == []


def test_unasked_it_reads_what_a_listing_shows_and_takes_the_users_values():
    mcproof("init", "--arg", "word=${sesame}", *PANTRY)

    assert [step["tool"] for step in scenarios()["get_jar"]] == ["list_jars", "get_jar"]
    assert "get_jar_price" in scenarios()
    assert "[PASS] open_cellar works" in mcproof("run")
    assert "create_jar" not in Path("pantry.log").read_text()


def test_a_scenario_that_fails_to_show_what_was_written_fails():
    Path("server.py").write_text(source := Path(PANTRY[-1]).read_text())
    mcproof("init", "--allow-writes", "--skip-tools", "open_cellar", *PANTRY[:2], "server.py")
    Path("server.py").write_text(source.replace('jar(jar_id)["contents"] = contents', "pass"))

    run = CliRunner().invoke(main, ["run"])

    assert (run.exit_code, "[FAIL] update_jar works" in run.stdout) == (1, True)


def test_a_value_is_captured_from_under_a_key_that_is_new_in_each_run():
    mcproof("init", "--allow-writes", "--tools", "create_jar,*_seal", *PANTRY, "seals")

    assert scenarios()["update_jar_seal"][-1]["args"]["hash"].startswith("${hash")
    mcproof("run")


def test_a_test_to_finish_by_hand_shows_the_call_whose_refusal_it_quotes():
    mcproof("init", *PANTRY, "labels")

    unfinished = Path("mcproof.yml").read_text().partition("(The label has faded.)")[2]
    assert "jar_id: theirs-1" in unfinished.partition("To finish by hand")[0]
