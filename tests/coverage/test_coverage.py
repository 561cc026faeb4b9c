"""`mcproof coverage`: the ledger, the gate, excuses, floors and the record."""

import json
import shutil

import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.features.coverage.collector import shows, uri_pattern, variants_of

from support.real import ROOT

MOCK = """
mock_server:
  name: birds
  tools:
    - name: find
      input_schema:
        type: object
        properties: {name: {type: string}, sort: {enum: [size, name]}, rare: {type: boolean}}
        required: [name]
      response: {content: [{type: text, text: found}]}
    - {name: forget, input_schema: {type: object}, response: {content: [{type: text, text: gone}]}}
  resources: [{uri: "birds://index", name: index, text: all}]
  prompts: [{name: describe, text: Describe it}]
"""
TESTS = {
    "finds": "tools: [{name: finds, tool: find, args: {name: owl, sort: size}, negative_path: {checks: [wrong_type]}}]",
    "reads": "resources: [{name: reads, resource: 'birds://index'}]",
    "describes": "prompts: [{name: describes, prompt: describe}]",
    "forgets": "scenarios: [{name: forgets, steps: [{tool: forget}]}]",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "birds.yml").write_text(MOCK)
    write(tmp_path)
    return tmp_path


def write(folder, **changes):
    server = "servers: {birds: {command: [mcproof, mock, --tools-from, birds.yml]}}"
    (folder / "mcproof.yml").write_text("\n".join([server, *{**TESTS, **changes}.values()]))


def mcproof(*arguments):
    done = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    return done.exit_code, done.output


def test_a_full_suite_is_recorded_and_then_checked_with_no_server(folder):
    status, said = mcproof("coverage", "--record")
    assert status == 0 and "[PASS]" not in said
    assert said.endswith("Coverage: 4/4 covered, 0 partial, 0 untestable (listed), 0 not exercised\n")
    assert 'tool find: sort left out; sort = "name"; rare given; rare = true; rare = false\n' in said
    [find] = [
        entry
        for entry in json.loads((folder / "coverage-record.json").read_text())["entries"]
        if entry["name"] == "find"
    ]
    assert find["surfaces"][""]["succeeded"] == find["surfaces"][""]["refused"] == ["mcproof.yml::finds"]

    (folder / "birds.yml").unlink()
    assert mcproof("coverage", "--check")[0] == 0
    for change, expected in [
        ({"reads": ""}, ["resource birds://index: not exercised", "reads: the test is gone or skipped"]),
        ({"finds": TESTS["finds"].replace("size", "name")}, ["finds: the test has changed"]),
        ({"more": "requests: [{name: new, method: ping}]"}, ["new: the test is not in the record"]),
    ]:
        write(folder, **change)
        status, said = mcproof("coverage", "--check")
        assert status == 1 and all(line in said for line in expected)


def test_clean_up_calls_and_tests_that_are_skipped_or_fail_do_not_count(folder):
    write(
        folder,
        reads="resources: [{name: reads, resource: 'birds://index', skip: true}]",
        describes="prompts: [{name: describes, prompt: describe, expect: {target: text, matcher: {exact: other}}}]",
        forgets="scenarios: [{name: forgets, steps: [{method: tools/list}], cleanup: [{tool: forget}]}]",
        finds="tools: [{name: finds, tool: find, expect: {target: outcome, matcher: {exact: refused}}}]",
    )
    status, said = mcproof("coverage", "--record")
    assert status == 1 and "0/4 covered, 1 partial, 0 untestable (listed), 1 with a failing test, 2 not ex" in said
    assert "[FAIL] describes" in said and "tool find: partial: no call succeeded" in said
    assert not (folder / "coverage-record.json").exists()


def test_an_excuse_closes_a_gap_and_a_stale_one_is_an_error(folder):
    write(folder, forgets="")
    (folder / "untested.yml").write_text("tools:\n  forget: It cannot be undone.\n")
    status, said = mcproof("coverage", "--record")
    assert status == 0 and "3/4 covered, 0 partial, 1 untestable (listed)" in said
    (folder / "untested.yml").write_text("tools:\n  forgets: Gone.\n  find: Too hard.\n")
    status, said = mcproof("coverage", "--check")
    assert status == 1 and "tool forget: not exercised" in said
    assert "untested.yml:2:12: no server lists it. Did you mean `forget`?" in said and "it is covered now" in said
    (folder / "untested.yml").write_text("tool:\n  forget: x\nprompts:\n  describe:\n")
    status, said = mcproof("coverage", "--check")
    assert status == 2 and "Did you mean `tools`?" in said and "expected a reason" in said


def test_a_floor_replaces_all_and_a_ratchet_only_goes_up(folder):
    write(folder, forgets="")
    assert mcproof("coverage", "--ratchet")[0] == 0
    floors = {"arguments": 37.5, "covered": 75.0, "failures": 50.0}
    assert json.loads((folder / "coverage-record.json").read_text())["floors"] == floors
    assert [mcproof("coverage", "--check", *more)[0] for more in ([], ["--min", 80], ["--min-failures", "51%"])] == [
        0,
        1,
        1,
    ]
    write(folder, forgets="", reads="")
    status, said = mcproof("coverage", "--ratchet")
    assert status == 1 and "50% covered, and the floor is 75%" in said
    assert json.loads((folder / "coverage-record.json").read_text())["floors"] == floors


def test_a_ratchet_sets_no_floor_for_a_figure_with_nothing_to_count(folder):
    (folder / "birds.yml").write_text(MOCK.replace(", sort: {enum: [size, name]}, rare: {type: boolean}", ""))
    assert mcproof("coverage", "--ratchet")[0] == 0
    assert json.loads((folder / "coverage-record.json").read_text())["floors"].keys() == {"covered", "failures"}


def test_shards_are_judged_together_and_one_alone_makes_no_record(folder):
    for number in (1, 2):
        assert mcproof("run", "--coverage", "--shard", f"{number}/2", "--reporter", f"json={number}.json")[0] == 0
    status, said = mcproof("coverage", "--record", "--from", "1.json")
    assert status == 2 and "A record needs a complete run" in said
    status, said = mcproof("coverage", "--record", "--from", "1.json", "--from", "2.json")
    assert status == 0 and "4/4 covered" in said


@pytest.mark.parametrize(
    ("arguments", "record", "problem"),
    [
        (["--record", "-k", "finds"], None, "A record is of a complete run"),
        (["--check"], None, "Write it with `mcproof coverage --record`"),
        (["--check", "--record"], None, "--check only reads the record"),
        (["--min", "101"], None, "not a percentage"),
        ([], '{"format": 2}', "not a coverage record of format 1"),
        (["--check"], '{"format": 1, "tests": {}, "entries": [{}]}', "the record is damaged"),
        (["--check"], '{"format": 1, "tests": {}, "entries": [], "floors": {"x": 1}}', "its floors are not"),
    ],
)
def test_bad_usage_and_a_damaged_record_exit_2(folder, arguments, record, problem):
    if record:
        (folder / "coverage-record.json").write_text(record)
    status, said = mcproof("coverage", *arguments)
    assert status == 2 and problem in said


def test_a_server_that_no_test_uses_is_still_listed_and_one_that_cannot_be_is_no_pass(folder):
    servers = "{birds: {command: [mcproof, mock, --tools-from, birds.yml]}, gone: {command: no-such-program}}"
    (folder / "mcproof.yml").write_text(f"servers: {servers}\ntools: [{{name: t, server: gone, tool: x, skip: true}}]")
    status, said = mcproof("coverage")
    assert status == 3 and "0/4 covered" in said and "the server `gone` could not be listed" in said


def test_variants_reach_into_objects_and_lists():
    tag = {"type": "object", "properties": {"kind": {"enum": ["a", "b"]}}, "required": ["kind"]}
    schema = {
        "properties": {"tags": {"type": "array", "items": tag}, "n": {"type": ["integer", "null"]}},
        "required": ["tags"],
    }
    ways = variants_of(schema)
    assert ways == ['tags.kind = "a"', 'tags.kind = "b"', "n given", "n left out"]
    assert [way for way in ways if shows({"tags": [{"kind": "b"}], "n": None}, way)] == [
        'tags.kind = "b"',
        "n left out",
    ]


@pytest.mark.parametrize(
    ("template", "uri", "fits"),
    [
        ("notes://{id}", "notes://7", True),
        ("notes://{id}", "notes://7/history", False),
        ("file:///{+path}", "file:///a/b", True),
        ("find://all{?q,n}", "find://all?q=1", True),
        ("a.b://{id}", "axb://1", False),
    ],
)
def test_a_read_counts_for_the_template_that_makes_its_uri(template, uri, fits):
    assert bool(uri_pattern(template).fullmatch(uri)) is fits


def test_the_example_is_covered_on_three_surfaces_as_recorded_and_goes_red_without_a_test(tmp_path, monkeypatch):
    example = ROOT / "examples" / "surfaces"
    record, report = tmp_path / "record.json", tmp_path / "report.json"
    status, said = mcproof("coverage", example, "--record", "--record-file", record, "--reporter", f"json={report}")
    assert status == 0 and "4/5 covered on all 3 surfaces, 0 partial, 1 untestable (listed), 0 not exercised" in said
    assert record.read_text() == (example / "coverage-record.json").read_text()
    assert mcproof("guarantees", report, "--sentences", "--check", "--output", example / "GUARANTEES.md")[0] == 0
    status, said = mcproof(
        "diff", example / "catalog.json", "--servers-from", example / "mcproof.yml", "--server", "tasks"
    )
    assert status == 0, said

    copy = shutil.copytree(example, tmp_path / "examples" / "surfaces")
    (tmp_path / ".git").mkdir()
    assert mcproof("coverage", copy, "--check")[0] == 0
    text = (copy / "mcproof.yml").read_text()
    (copy / "mcproof.yml").write_text(text.partition("  - name: a task is deleted")[0])
    status, said = mcproof("coverage", copy, "--check")
    assert status == 1 and "action tasks.delete: not exercised" in said


def test_the_page_of_a_run_is_checked_against_the_record_with_no_server(folder):
    write(folder, forgets="")
    (folder / "untested.yml").write_text("tools: {forget: it would wipe the index}")
    assert mcproof("coverage", "--record", "--page", "page.md")[0] == 0
    page = (folder / "page.md").read_text()
    assert "Coverage: 3/4 covered, 0 partial, 1 untestable (listed), 0 not exercised." in page
    assert "| tool `find` | covered | mcproof.yml::finds | mcproof.yml::finds | rare = false<br>" in page
    assert "| tool `forget` | untestable: it would wipe the index |  |  |  |" in page

    (folder / "birds.yml").unlink()
    assert mcproof("coverage", "--check", "--page", "page.md")[0] == 0
    (folder / "untested.yml").write_text("tools: {forget: it needs a second account}")
    status, said = mcproof("coverage", "--check", "--page", "page.md")
    assert status == 1 and "+| tool `forget` | untestable: it needs a second account" in said
    assert (folder / "page.md").read_text() == page


def test_no_page_is_written_from_a_run_that_fails_or_is_filtered(folder):
    write(folder, reads="resources: [{name: reads, resource: 'birds://absent'}]")
    status, said = mcproof("coverage", "--page", "page.md")
    assert status == 1 and "The page is not written" in said
    assert mcproof("coverage", "--page", "page.md", "-k", "finds")[0] == 2
    assert not (folder / "page.md").exists()
