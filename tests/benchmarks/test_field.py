"""benchmarks/field.py scores saved reports against judgements. No published server is run."""

import importlib
import json

import pytest

from support.real import ROOT

RULE = "tool.error-flagged"


@pytest.fixture
def field(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    pytest.importorskip("resource", reason="the benchmarks need a POSIX system")
    return importlib.import_module("field")


@pytest.fixture
def score(field, monkeypatch, tmp_path, capsys):
    """Score one saved report, and return the exit status and the output."""

    def score(results, judgements, *names):
        servers = [{"tools": 2, "tools_succeeded": 1}]
        report = {"servers": servers, "results": results, "seconds": 3.0, "interrupted": False}
        (tmp_path / "time.json").write_text(json.dumps(report))
        (tmp_path / "time.txt").write_text("one\ntwo\n")
        (tmp_path / "judgements.toml").write_text(judgements)
        monkeypatch.setattr(field, "JUDGEMENTS", tmp_path / "judgements.toml")
        monkeypatch.setattr("sys.argv", ["field.py", "--saved", str(tmp_path), *names])
        return field.main(), capsys.readouterr().out

    return score


def result(verdict="fail", subject="a", rule=RULE, sdk=False):
    return {"id": rule, "verdict": verdict, "subject": subject, "sdk": sdk, "message": "it went wrong"}


def judged(rule=RULE, **keys):
    keys = {"verdict": "fail", "worth_fixing": True, "reason": "Why.", **keys}
    return f'[time."{rule}"]\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def test_a_rule_counts_once_for_a_server_by_its_worst_verdict_and_without_the_sdk_s_results(score):
    results = [result(), result("error", "b"), result("warn", "c"), result("warn", rule="other", sdk=True)]

    status, output = score([*results, result("note", rule="advice")], judged())

    assert status == 0
    assert "| time | - | 1 of 2 | 3 | 2 |" in output
    assert "| all | 1 | 1 of 1 (100.0%) | none reported | 0 | 2 | 3 |" in output


@pytest.mark.parametrize(
    ("results", "judgements", "line"),
    [
        ([result()], "", "UNJUDGED  fail"),
        ([result()], judged(verdict="warn"), "UNJUDGED  fail"),
        ([result("warn")], judged(worth_fixing=False), "NOT WORTH FIXING  warn"),
        ([], judged(), "LOST  fail"),
        ([result("note")], judged(), "LOST  fail"),
        ([result("warn", sdk=True)], judged(), "LOST  fail"),
        ([result(subject="b")], judged(subjects=["a"]), "LOST  fail"),
        ([result(subject="b"), result("warn")], judged(subjects=["a"]), "NOT WORTH FIXING  fail"),
    ],
)
def test_a_finding_that_differs_from_its_judgement_is_named_and_fails_the_run(score, results, judgements, line):
    status, output = score(results, judgements)

    assert status == 1
    assert f'{line}  [time."{RULE}"]' in output


@pytest.mark.parametrize(
    ("results", "judgements"),
    [
        ([result("warn")], judged()),
        ([result("warn")], judged(only_as="warn")),
        ([result()], judged(subjects=["a", "b"])),
        ([], judged(worth_fixing=False)),
    ],
)
def test_a_milder_verdict_or_a_false_finding_that_is_gone_passes(score, results, judgements):
    assert score(results, judgements)[0] == 0


@pytest.mark.parametrize(
    ("verdict", "true", "status"), [("fail", 19, 0), ("fail", 18, 1), ("warn", 14, 0), ("warn", 13, 1)]
)
def test_95_percent_of_fails_and_70_percent_of_warns_have_to_be_worth_fixing(score, verdict, true, status):
    results = [result(verdict, rule=f"rule{n}") for n in range(20)]

    assert score(results, "".join(judged(f"rule{n}", worth_fixing=n < true) for n in range(20)))[0] == status


def test_an_overstated_fail_is_worth_fixing_and_is_named_and_counted_apart(score):
    status, output = score([result()], judged(only_as="warn"))

    assert status == 0 and "OVERSTATED  fail" in output
    assert "| all | 1 | 1 of 1 (100.0%) | none reported | 1 |" in output


def test_a_check_that_wrote_no_report_fails_the_run(score, tmp_path):
    (tmp_path / "slack.status").write_text("2")

    status, output = score([], "")

    assert status == 1
    assert "no report on slack" in output


def test_a_run_that_scored_nothing_fails(score):
    status, output = score([], "", "slack")

    assert status == 1
    assert "| slack | skipped: it has no saved report |" in output


def test_a_misspelt_key_of_a_judgement_is_an_error_that_names_the_entry(score, capsys):
    with pytest.raises(SystemExit):
        score([], judged(subject=["a"]))

    assert f'time."{RULE}"' in capsys.readouterr().err


def test_the_table_of_confirmed_faults_is_current(field):
    assert field.page_with_faults(field.load(field.JUDGEMENTS)) == field.PAGE.read_text("utf-8"), "run `make docs`"


def test_a_rare_race_that_is_not_seen_is_named_and_counts_for_nothing(score):
    status, output = score([], judged(rare=True))

    assert status == 0
    assert f'RARE, AND NOT SEEN  fail  [time."{RULE}"]' in output and "| all | 1 | none reported |" in output
