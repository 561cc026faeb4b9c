"""Each planted fault is found, shrunk, and saved as a scenario that fails until the fault is gone."""

import re

import pytest

from mcproof import api
from mcproof.display.evidence import evidence_lines
from mcproof.display.terminal import View
from mcproof.features.authoring.saving import savable

from support.notebook import check_state, check_with_passive_rules, notebook, run_saved, verdicts


@pytest.fixture(autouse=True)
def little_patience(monkeypatch, few_random_sequences):
    monkeypatch.setattr("mcproof.explore.state.lost_writes.VISIBLE_WITHIN", 0.05)


def findings(report):
    """The tools that each finding calls, by its verdict, rule and subject."""
    assert not [result.message for result in report.results if result.verdict == "error"]
    return {
        (result.verdict.value, result.id, result.subject): [step["params"]["name"] for step in result.repro]
        for result in report.results
        if result.verdict.is_fail_or_warn
    }


# Faults that do not get in each other's way share a server.
SERVERS = {
    ("loses-writes", "garbles", "labels-twice", "search-counts"): {
        ("fail", "state.no-lost-write", "create_note"): ["create_note", "create_note", "get_note", "get_note"],
        ("fail", "state.round-trip", "create_note"): ["create_note", "get_note"],
        ("fail", "state.idempotent", "put_label"): ["create_note", "put_label", "put_label", "get_note"],
        ("fail", "state.read-only", "search_notes"): ["get_board", "search_notes", "get_board"],
    },
    ("answers-in-prose", "truncates", "toggles"): {
        ("fail", "state.round-trip", "create_note"): ["create_note", "get_note"],
        ("warn", "state.idempotent", "pin_note"): ["create_note", "pin_note", "get_note", "pin_note", "get_note"],
    },
    ("splits", "list-garbles"): {
        ("fail", "state.round-trip", "get_note"): ["create_note", "get_note"],
        ("fail", "state.round-trip", "list_notes"): ["create_note", "list_notes"],
    },
    ("strips", "marks-as-seen"): {
        ("warn", "state.round-trip", "create_note"): ["create_note", "get_note"],
        ("fail", "state.read-only", "get_note"): ["list_notes", "get_note", "list_notes"],
    },
}


@pytest.mark.parametrize("switches", SERVERS, ids="+".join)
def test_a_fault_of_state_is_found_and_its_scenario_fails_until_it_is_fixed(switches, tmp_path):
    report = check_state(notebook(*switches))

    found = findings(report)
    assert found.keys() == SERVERS[switches].keys()
    # A race that two writes do not always bring about is told with five.
    assert all(
        list(dict.fromkeys(found[key])) == list(dict.fromkeys(calls)) for key, calls in SERVERS[switches].items()
    )
    saved, habits = len(savable(report)), [switch for switch in switches if switch == "answers-in-prose"]
    assert saved >= len(found)
    assert run_saved(report, notebook(*switches), tmp_path / "faulty.yml") == ["fail"] * saved
    fixed = notebook(*habits, *(["cuts-at-lines"] if "splits" in switches else []))
    assert run_saved(report, fixed, tmp_path / "fixed.yml") == ["pass"] * saved


@pytest.mark.corpus
def test_a_saved_scenario_fails_again_on_a_server_that_kept_the_first_runs_writes(tmp_path):
    server = notebook("loses-writes", "list-only", env={"STORE": str(tmp_path / "notes.json")})
    report = check_state(server)

    assert [run_saved(report, server, tmp_path / "found.yml") for _ in range(2)] == [["fail"], ["fail"]]
    assert not re.search("mcproof-[0-9a-f]{10}", (tmp_path / "found.yml").read_text("utf-8"))


def test_a_store_that_overlapping_writes_ruin_is_a_warning():
    assert verdicts(check_state(notebook("is-ruined"))) == {("warn", "state.no-lost-write", "create_note")}


@pytest.mark.parametrize(("switch", "tool"), [("search-counts", "search_notes"), ("marks-as-seen", "get_note")])
def test_a_read_only_tool_that_writes_is_found_with_no_consent_to_write(switch, tool):
    report = check_state(notebook(switch, policy=api.Policy()))

    assert verdicts(report) == {("fail", "state.read-only", tool)}
    assert "--allow-writes" in next(r.message for r in report.results if r.id == "state.no-lost-write")


def test_what_only_an_awkward_order_draws_is_shrunk_to_that_order(monkeypatch, tmp_path):
    server = notebook("throws-after-delete", "dies-of-a-second-delete")
    report = check_with_passive_rules(server, monkeypatch)

    found = findings(report)
    assert found["fail", "tool.no-internal-error", "get_note"] == ["create_note", "delete_note", "get_note"]
    assert found["fail", "server.survives", "delete_note"] == ["create_note", "delete_note", "delete_note"]
    assert run_saved(report, server, tmp_path / "faulty.yml") == ["fail"] * len(found)
    assert run_saved(report, notebook(), tmp_path / "fixed.yml") == ["pass"] * len(found)


@pytest.mark.parametrize("keeps_its_data", [pytest.param(False, marks=pytest.mark.corpus), True])
def test_the_writes_that_break_a_list_stay_in_the_sequence(keeps_its_data, monkeypatch, tmp_path):
    server = notebook("list-throws", env={"STORE": str(tmp_path / "notes.json")} if keeps_its_data else {})

    found = findings(check_with_passive_rules(server, monkeypatch))

    assert found == {("fail", "tool.no-internal-error", "list_notes"): ["create_note", "put_label", "list_notes"]}


def test_a_list_that_an_earlier_probes_write_had_broken_is_told_with_a_write(monkeypatch):
    found = findings(check_with_passive_rules(notebook("allows-only-old-notes", "list-only"), monkeypatch))

    assert found == {("fail", "tools.structured-conforms", "list_notes"): ["create_note", "list_notes"]}


def test_what_only_overlapping_calls_draw_is_told_with_them_together(monkeypatch):
    report = check_with_passive_rules(notebook("throws-when-busy", "list-only"), monkeypatch)

    [thrown] = [result for result in report.results if result.verdict.is_fail_or_warn]
    assert [step.get("parallel", False) for step in thrown.repro] == [False, True, True, True, True]
    assert "(together with the one before)" in "".join(evidence_lines(thrown, View()))


@pytest.mark.corpus
def test_a_hang_is_laid_to_its_own_call_and_not_to_those_that_wait_for_its_lock(monkeypatch):
    report = check_with_passive_rules(notebook("hangs-after-delete", timeout=2), monkeypatch)

    assert verdicts(report) == {("fail", "server.responds", "put_label")}
    assert findings(report)["fail", "server.responds", "put_label"] == ["create_note", "delete_note", "put_label"]
