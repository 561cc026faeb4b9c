"""A baseline accepts a finding on the inputs that caused it, and not on more."""

import json
import sys
from pathlib import Path

import pytest

from mcproof import api

from support.plain import FOLDER, check, results

#: The first release wrote these same bytes for a crash on the empty text and for a crash on every call.
RELEASED = Path(__file__).parent / "released_baseline.json"


def checked(*behaviour, **options):
    command = (sys.executable, str(FOLDER.parent / "brittle.py"), *behaviour)
    return check(api.Server(command=command, timeout=1 if "hang" in behaviour else 10), **options)


def unaccepted(path, report):
    api.Baseline(path, may_be_new=False).apply(report)
    return {result.id for result in results(report, "fail") if not result.baselined}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.json"


@pytest.mark.parametrize("fuzz_only", [False, True])
@pytest.mark.parametrize(
    ("how", "rule"), [("crash", "server.survives"), ("hang", "server.responds"), ("throw", "tool.no-internal-error")]
)
def test_an_entry_for_one_input_does_not_accept_the_finding_on_every_input(path, how, rule, fuzz_only):
    options = {"fuzz_only": fuzz_only, "cases": 100}
    api.Baseline(path, may_be_new=True).update(checked(how, "empty", seed=1, **options))
    assert rule in path.read_text()

    assert unaccepted(path, checked(how, "empty", seed=2, **options)) == set()
    worse = checked(how, "always", **options)
    assert unaccepted(path, worse) == {rule}
    assert "on unusual input only" in " ".join(worse.remarks)


@pytest.mark.parametrize("how", ["crash", "throw"])
@pytest.mark.parametrize(("before", "after", "flag"), [("empty", "text", ""), ("invalid", "always", "open-world")])
def test_the_plain_call_decides_even_if_other_calls_succeed_or_none_is_fuzzed(path, how, before, after, flag):
    api.Baseline(path, may_be_new=True).update(checked(how, before, flag))

    assert unaccepted(path, checked(how, before, flag, seed=2)) == set()
    assert unaccepted(path, checked(how, after, flag))


def test_an_update_accepts_a_crash_on_every_input_and_later_narrows_the_entry_again(path):
    always, empty = checked("crash", "always"), checked("crash", "empty")
    api.Baseline(path, may_be_new=True).update(always)
    assert unaccepted(path, checked("crash", "always", seed=2)) == unaccepted(path, empty) == set()

    api.Baseline(path, may_be_new=False).update(empty)
    assert unaccepted(path, always) == {"server.survives"}


def test_a_released_entry_for_a_crash_accepts_unusual_input_only(path):
    report = checked("crash", "empty")
    assert unaccepted(RELEASED, report) == set()
    assert results(report, "fail") and report.exit_status(strict=True) == 0

    always = checked("crash", "always")
    assert unaccepted(RELEASED, always) == {"server.survives"}
    path.write_text(RELEASED.read_text())
    api.Baseline(path, may_be_new=False).update(always)
    assert unaccepted(path, always) == set()


def test_an_entry_for_a_warning_does_not_accept_a_failure(path):
    def report(verdict):
        result = api.Result(id="server.survives", name="", verdict=verdict, server="s", revision="2025-11-25")
        return api.Report(results=[result])

    api.Baseline(path, may_be_new=True).update(report(api.Verdict.WARN))
    assert unaccepted(path, report(api.Verdict.FAIL)) == {"server.survives"}
    api.Baseline(path, may_be_new=False).update(report(api.Verdict.FAIL))
    assert unaccepted(path, report(api.Verdict.FAIL)) == set()


def test_an_update_gives_a_released_entry_its_input(path):
    path.write_text(RELEASED.read_text())
    api.Baseline(path, may_be_new=False).update(checked("crash", "empty"))

    assert unaccepted(path, checked("crash", "always")) == {"server.survives"}


@pytest.mark.parametrize(("extra", "problem"), [({"input": "some"}, "unusual or any"), ({"inputs": "any"}, "`input`")])
def test_a_mistake_in_the_input_of_an_entry_is_an_error(path, extra, problem):
    path.write_text(json.dumps({"accepted": [{"server": "s", "id": "server.survives", **extra}]}))

    with pytest.raises(api.UsageError, match=problem):
        api.Baseline(path, may_be_new=False)
