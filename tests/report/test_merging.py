"""`mcproof report`"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.display.terminal import View
from mcproof.model.coverage import Coverage, Entry, Standing, Subject, Use
from mcproof.model.results import Shard
from mcproof.report import REPORTERS, render
from mcproof.report.merging import merge

from support.reports import CELLS, case, checked, of_a_check, of_a_matrix, ran, rule, server


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(*reports):
    names = [f"{number}.json" for number in range(1, len(reports) + 1)]
    for name, report in zip(names, reports, strict=True):
        Path(name).write_text(render("json", report, View()))
    return names


def report_command(*arguments):
    return CliRunner().invoke(main, ["report", *arguments], catch_exceptions=False)


def as_shards(*reports):
    return [replace(report, shard=Shard(number, len(reports))) for number, report in enumerate(reports, 1)]


def merged(*reports):
    return merge([(f"{number}.json", report) for number, report in enumerate(reports, 1)])


def verdicts(report):
    return [(result.id, result.subject, result.verdict) for result in report.results]


def problems(*reports):
    return [result.message for result in merged(*reports).results if result.id == "report.shards-complete"]


@pytest.mark.parametrize("kind", REPORTERS)
@pytest.mark.parametrize("report", [of_a_check(), of_a_matrix(), replace(of_a_check(), is_audit=True)])
def test_a_saved_report_comes_out_as_the_run_would_have_written_it(report, kind):
    done = report_command(*saved(report), "--reporter", kind)
    assert (done.stdout, done.exit_code) == (render(kind, report, View()), 1)


def test_tests_come_back_in_the_order_of_their_files_with_cells_apart():
    tests = [case(str(line), line=line, cell=cell) for cell in CELLS for line in (9, 10)]
    tests.append(case("last", suite="another.yml"))
    suites, stray = ["books.yml", "another.yml"], rule("a.should", "warn")
    shards = as_shards(ran(*tests[1::2], stray, suites=suites), ran(*tests[::2], stray, suites=suites))
    assert merged(*shards).results == [*tests, stray]


def test_the_gravest_verdict_of_a_key_is_kept_in_either_order():
    shards = checked(rule("a", "warn", subject="t")), checked(rule("a", "fail", subject="t"))
    assert verdicts(merged(*shards)) == verdicts(merged(*reversed(shards))) == [("a", "t", "fail")]


def test_a_baseline_that_only_one_shard_had_does_not_excuse_the_other():
    assert merged(checked(rule("a", "fail", baselined=True)), checked(rule("a", "fail"))).exit_status() == 1


def test_a_rule_that_one_shard_saw_broken_has_neither_passed_nor_been_skipped():
    fine = checked(rule("a", "pass"), rule("b", "skip"), rule("c", "pass"), rule("d", "skip", subject="u"))
    broken = checked(*(rule(id, "fail", subject="t") for id in "abd"), rule("c", "inconclusive", subject="t"))
    assert sorted(verdicts(merged(fine, broken)), key=str) == [
        ("a", "t", "fail"),
        ("b", "t", "fail"),
        ("c", "t", "inconclusive"),
        ("c", None, "pass"),
        ("d", "t", "fail"),
        ("d", "u", "skip"),
    ]


def test_what_one_report_tells_apart_stays_apart():
    report = checked(rule("a", "pass"), rule("a", "fail"), servers=[server(), server()])
    assert merged(report, report) == report


def test_the_summaries_of_a_server_claim_no_more_than_is_certain():
    def fuzzing(withheld, **cases):
        fuzzed = {name: {"cases": number, "succeeded": 1, "cut_short": ""} for name, number in cases.items()}
        return checked(servers=[server(tools=5, tools_called=2, tools_withheld={"unmarked": withheld}, fuzzed=fuzzed)])

    (summary,) = merged(fuzzing(2, a=10, b=1), fuzzing(3, b=2, c=5)).servers
    assert (summary.tools, summary.tools_called, summary.tools_withheld) == (5, 3, {"unmarked": 2})
    assert summary.tools_succeeded == 3
    assert {name: sweep["cases"] for name, sweep in summary.fuzzed.items()} == {"a": 10, "b": 3, "c": 5}


def test_coverage_adds_up_across_shards():
    tool = Subject("library", "tool", "search")
    halves = [{"direct": Use({"a"}), "meta": Use()}, {"direct": Use(), "meta": Use({"b"})}]
    files = saved(*as_shards(*(ran(coverage=Coverage({tool: Entry(half)})) for half in halves)))
    (entry,) = json.loads(report_command(*files, "--json").stdout)["coverage"]
    assert entry["standing"] == Standing.COVERED


@pytest.mark.parametrize(
    ("other", "flags", "status"),
    [
        (checked(rule("a", "warn")), [], 0),
        (checked(rule("a", "warn")), ["--strict"], 1),
        (checked(rule("a", "error")), [], 1),
        (checked(servers=[server(name="server.py", revision=None)]), [], 3),
        (checked(interrupted=True), [], 130),
    ],
)
def test_it_exits_as_the_whole_run_would(other, flags, status):
    done = report_command(*saved(*as_shards(other, checked(rule("a", "pass")))), *flags)
    assert done.exit_code == status and "missing" not in done.output


@pytest.mark.parametrize("kind", REPORTERS)
@pytest.mark.parametrize("green", [ran(case("a")), checked(rule("a", "pass"))])
def test_a_missing_shard_is_red_in_every_format(green, kind):
    first, _, third = as_shards(green, green, green)
    done = report_command(*saved(first, third), "--reporter", kind)
    assert done.exit_code == 1 and "shard 2/3 is missing" in done.stdout


def test_a_repeated_shard_does_not_stand_in_for_a_missing_one():
    first, *_ = as_shards(ran(), ran(), ran())
    assert problems(first, first) == [
        "shards 2/3 and 3/3 are missing",
        "shard 1/3 is there more than once: 1.json and 2.json",
    ]


def test_shards_of_different_runs_do_not_complete_each_other():
    books, films = as_shards(ran(), ran()), as_shards(ran(suites=["films.yml"]), ran(suites=["films.yml"]))
    assert problems(books[0], films[1]) == ["shard 2/2 of books.yml is missing", "shard 1/2 of films.yml is missing"]
    assert problems(*books, *films) == []
    assert len(problems(books[0], ran(shard=Shard(2, 3)))) == 2


def test_different_seeds_are_remarked_on():
    assert merged(ran(seed=1), ran(seed=2)).remarks == ["The reports were made from different seeds: 1 and 2."]


def test_a_pattern_is_expanded_where_no_shell_did_it():
    saved(*as_shards(ran(case("a")), ran(case("b"))))
    assert "2 passed" in report_command("*.json").stdout


def test_fields_from_a_later_version_are_passed_over():
    (name,) = saved(ran(case("a")))
    Path(name).write_text(Path(name).read_text().replace('"name"', '"novel": 1, "name"'))
    assert report_command(name).exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"results"', '"tools"', "not a JSON report of mcproof"),
        ('"format": 1', '"format": 2', "reads format 1, not 2"),
        ('"verdict": "fail"', '"verdict": "bad"', "Invalid enum value 'bad' - at `$.results[1].verdict`"),
        ('"verdict": "fail"', '"verdict": "pass"', "its summary and its results differ"),
        ('"repro": []', '"repro": [{}]', "is no message"),
        ('"repro": []', '"repro": [{"raw": 1}]', "is no message"),
        ('"replay": null', '"replay": {"tries": "3"}', "are no number"),
        ('"-Emma"', '""', "has an empty line"),
        ('"seconds": 0.02', '"seconds": 1e999', "no length of time"),
        ('"shard": null', '"shard": {"number": 3, "total": 2}', "3/2 is not a shard"),
        ('"fuzzed": {}', '"fuzzed": {"a": {}}', "missing required field `cases`"),
        ('"surfaces"', '"faces"', "has no `surfaces`"),
        ('"summary"', "", "not valid JSON"),
    ],
)
def test_a_damaged_report_is_refused_with_the_cause(old, new, complaint):
    (name,) = saved(of_a_matrix())
    Path(name).write_text(Path(name).read_text().replace(old, new))
    done = report_command(name)
    assert done.exit_code == 2 and done.stderr.startswith("Error: 1.json") and complaint in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["1.json", "2.json"], "1.json is of suites and 2.json is of a check"),
        (["none-*.json"], "none-*.json: no such file"),
        (["1.json", "--output", "1.json"], "would be written over"),
        (
            ["1.json", "--reporter", "html=out", "--reporter", "junit=./out"],
            "both the html report and the junit report",
        ),
    ],
)
def test_a_slip_is_refused_before_anything_is_written(arguments, complaint, tmp_path):
    saved(ran(), checked())
    before = {file: file.read_text() for file in tmp_path.iterdir()}
    done = report_command(*arguments)
    assert done.exit_code == 2 and complaint in done.stderr
    assert {file: file.read_text() for file in tmp_path.iterdir()} == before
