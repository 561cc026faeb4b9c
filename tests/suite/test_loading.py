"""Good files, however they were saved: variables, imports, discovery, and the schema for editors."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from mcproof.api import Baseline, load_suites
from mcproof.model.errors import UsageError
from mcproof.model.source import BadFiles
from mcproof.model.templates import fill

from support.plain import cli

HEAD = "servers:\n  library: {command: [python, server.py]}\n"
TEST = HEAD + "tools:\n  - name: a\n    tool: search\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name: str, text: str) -> Path:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def load(text: str, **variables: str):
    [suite] = load_suites([write("s.yml", text)], variables)
    return suite


def arguments(suite):
    return suite.tests[0].steps[0].args


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_suite_reads_the_same_however_it_was_saved(encoding, newline):
    Path("s.yml").write_text(TEST + "    args:\n      a: |\n        é\n        😀\n", encoding, newline=newline)

    assert arguments(load_suites([Path("s.yml")])[0]) == {"a": "é\n😀\n"}


def test_only_what_json_would_call_a_number_or_a_flag_is_one():
    suite = load(TEST + "    args: {on: no, day: 2026-01-15, at: 12:30, n: 1e3, b: true, z: ~}")

    assert arguments(suite) == {"on": "no", "day": "2026-01-15", "at": "12:30", "n": 1000, "b": True, "z": None}


def test_a_word_of_a_command_keeps_its_spelling():
    assert load("servers: {a: {command: [x, 1.10, 007]}}").servers["a"].settings["command"] == ["x", "1.10", "007"]


def test_a_section_with_all_its_lines_commented_out_is_empty():
    assert len(load(TEST + "imports:\nvariables:\nprompts:\n  # - name: b\n").tests) == 1


def test_variables_come_from_var_then_the_file_then_the_environment_then_dotenv(monkeypatch):
    write(".env", "A=dotenv\nB=dotenv\nC=dotenv\nD=dotenv")
    for name in "ABC":
        monkeypatch.setenv(name, "environment")
    text = "variables: {A: file, B: file}\n" + TEST + "    args: {x: '${A} ${B} ${C} ${D} ${NOT_SET:-default} $${F}'}"

    assert arguments(load(text, A="var")) == {"x": "var file environment dotenv default ${F}"}


def test_a_variable_keeps_its_type_and_var_takes_the_type_that_it_replaces():
    text = "variables: {n: 1, s: a, l: [1], m: '${l[0]}'}\n" + TEST + "    args: {n: '${n}', s: '${s}', m: '${m}'}"

    assert arguments(load(text, n="2", s="3", l="[4]")) == {"n": 2, "s": "3", "m": 4}


def test_a_misspelt_var_is_refused():
    with pytest.raises(BadFiles, match=r"--var cty: no suite has that variable\. Did you mean `city`"):
        load("variables: {city: Oslo}\n" + TEST, cty="Rome")


def test_a_whole_list_or_mapping_can_come_from_a_variable():
    suite = load("""
variables: {words: [x, "${scratch}"], rows: [{n: 1}, {n: 2}], checks: [{target: text, matcher: {contains: a}}]}
servers: {a: {command: "${words}"}}
tools: [{name: "t${n}", tool: t, cases: "${rows}", expect: "${checks}"}]
""")

    assert fill(suite.servers["a"].settings["command"], {"scratch": "/s"}) == ["x", "/s"]
    assert [(test.name, len(test.steps[0].expect)) for test in suite.tests] == [("t1", 1), ("t2", 1)]


def test_imports_are_merged_once_each_and_the_importer_wins():
    write("parts/base.yml", "variables: {who: base}\n" + TEST + "    args: {who: '${who}'}")
    write("parts/more.yml", "imports: base.yml\ntools: [{name: b, tool: t}]")

    suite = load("imports: ['${suite_dir}/parts/base.yml', parts/more.yml]\nvariables: {who: top}")

    assert ([test.name for test in suite.tests], arguments(suite)) == (["a", "b"], {"who": "top"})


def test_a_folder_yields_its_suites_and_not_their_parts_or_other_yaml():
    write("mcptest.yaml", TEST)
    write("deep/smoke.yml", "imports: [part.yml]\ntools: [{name: b, tool: t}]")
    write("deep/part.yml", TEST)
    write("node_modules/mcproof.yml", "broken: [")
    write("compose.yml", "services: {}")

    assert [suite.path.as_posix() for suite in load_suites([Path()])] == ["mcptest.yaml", "deep/smoke.yml"]
    assert [suite.path.name for suite in load_suites([])] == ["mcptest.yaml"]


def test_files_that_import_each_other_are_not_passed_over_in_a_folder():
    write("mcproof.yml", TEST)
    write("a.mcproof.yml", "imports: b.mcproof.yml")
    write("b.mcproof.yml", "imports: a.mcproof.yml")

    with pytest.raises(BadFiles, match="import cycle"):
        load_suites([])


@pytest.mark.parametrize(
    ("slip", "words"), [({"subjct": "t"}, "`subject`"), ({"revision": "25.11.2025"}, "2025-11-25")]
)
def test_an_entry_of_a_baseline_that_could_never_match_is_refused(slip, words):
    path = write("b.json", json.dumps({"accepted": [{"server": "a", "id": "server.survives", **slip}]}))

    with pytest.raises(UsageError, match=f"entry 1.*{words}"):
        Baseline(path, may_be_new=False)


def test_validate_counts_what_it_found():
    run = cli("validate", write("s.yml", TEST))

    assert (run.returncode, run.stdout) == (0, "s.yml is valid: 1 test, 1 server\n")


def test_loading_a_plain_suite_imports_only_the_keys_of_features(tmp_path):
    suite = tmp_path / "mcproof.yml"
    suite.write_text("servers: {s: {command: [serve]}}\ntools: [{name: one, tool: echo}]\n")
    script = "import sys, mcproof.cli as c; c.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, "validate", str(suite)], text=True).split()
    of_features = [name for name in modules if name.startswith("mcproof.features.") and name.count(".") > 2]
    assert of_features and [name for name in of_features if not name.endswith("keys")] == []
