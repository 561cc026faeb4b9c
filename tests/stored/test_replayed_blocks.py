"""A replayed block takes its cases from the recording, whatever the generator would make today."""

import json
from pathlib import Path

import pytest

from support.pinned import edit, mcproof, read, report_of, verdicts
from support.pinned import stored as stored


def outcomes(report):
    return [(result["verdict"], result["measures"], result["repro"]) for result in report["results"]]


def replay(*options):
    return report_of("run", "blocks.yml", "--replay", "blocks.jsonl", *options)


def record(*options):
    Path("blocks.jsonl").unlink()
    return report_of("run", "blocks.yml", "--record", "blocks.jsonl", *options)


def calls():
    lines = map(json.loads, Path("blocks.jsonl").read_text(encoding="utf-8").splitlines())
    return [line["params"] for line in lines if line.get("method") == "tools/call"]


@pytest.mark.parametrize("seed", ["1729", "5"])
def test_a_released_recording_replays_under_any_seed(seed):
    Path("server.py").unlink()
    assert outcomes(replay("--seed", seed)) == outcomes(read("blocks.json"))


def test_a_new_recording_replays_under_a_seed_that_generates_other_cases():
    edit("blocks.yml", "fuzz: {cases: 6}", "fuzz: {cases: 80}")
    record("--seed", "6")
    others = calls()
    live = record("--seed", "5")

    assert calls() != others
    assert outcomes(replay("--seed", "6")) == outcomes(live)


def test_a_released_recording_replays_cases_that_no_generator_makes():
    edit("blocks.jsonl", '{"query": ""}', '{"query": "only in the recording"}')
    assert verdicts(replay()) == verdicts(read("blocks.json"))


def test_a_block_with_only_a_budget_replays_the_cases_that_it_had_time_for():
    edit("blocks.yml", "fuzz: {cases: 6}", "fuzz: {budget: 50ms}")
    live = record("-k", "three blocks")
    assert outcomes(replay("-k", "three blocks")) == outcomes(live)


def test_a_renamed_test_keeps_its_cases():
    edit("blocks.yml", "search survives fuzzing", "renamed")
    assert verdicts(replay("--seed", "5"))["renamed"] == "pass"


@pytest.mark.parametrize(
    ("test", "old", "new"),
    [
        ("three blocks", "{cases: 6}", "{cases: 7}"),
        ("three blocks", "{cases: 6}", "{cases: 5}"),
        ("three blocks", "[missing_required, wrong_type]", "[wrong_type]"),
        ("three blocks", "[case_insensitive]", "[case_insensitive, idempotent]"),
        ("arrives twice", "settle: 60ms", "settle: 2s"),
        ("three blocks", "{cases: 6}", "{cases: 6, seed: 2}"),
    ],
)
def test_a_block_with_other_settings_than_were_recorded_is_skipped(test, old, new):
    record("-k", test)
    edit("blocks.yml", old, new)
    (result,) = replay("-k", test)["results"]
    assert result["verdict"] == "skip" and "Record it again" in result["message"]


@pytest.mark.parametrize(
    ("test", "old", "new"),
    [
        ("three blocks", "{cases: 6}", "{cases: 8}"),
        ("three blocks", "{cases: 6}", "{cases: 50}"),
        ("three blocks", "[missing_required, wrong_type]", "[missing_required, wrong_type, oversized]"),
        ("three blocks", "[case_insensitive]", "[whitespace_insensitive]"),
        ("bad searches", "negative_path: {checks: [unk", "fuzz: {}\n    negative_path: {checks: [unk"),
    ],
)
def test_a_block_that_asks_for_more_than_a_released_recording_has_does_not_pass(test, old, new):
    edit("blocks.yml", old, new)
    assert replay("-k", test)["results"][0]["verdict"] in ("skip", "fail")


def test_a_replay_says_when_it_cannot_check_a_seed():
    edit("blocks.yml", "{cases: 6}", "{cases: 6, seed: 2}")
    assert "does not say which `seed`" in mcproof("run", "blocks.yml", "--replay", "blocks.jsonl").stdout


def test_a_case_that_names_no_recorded_call_is_skipped():
    record("-k", "search survives")
    edit("blocks.jsonl", '"cases": [[', '"cases": [[999], [')
    assert list(verdicts(replay("-k", "search survives")).values()) == ["skip"]


@pytest.mark.parametrize("is_released", [True, False])
def test_negative_paths_replay_cases_that_no_generator_makes(is_released):
    live = read("blocks.json") if is_released else record()
    edit("blocks.jsonl", '"mcproof_extra": "mcproof"', '"unheard_of": 1')
    assert outcomes(replay("-k", "bad searches")) == outcomes(live)[2:3]


def test_relations_replay_cases_that_no_generator_makes():
    live = record("-k", "related")
    edit("blocks.jsonl", '"OWL"', '"oWl"')
    assert outcomes(replay("-k", "related")) == outcomes(live)


@pytest.mark.parametrize("has_settings", [True, False])
def test_a_confirmation_check_replays_under_another_seed(has_settings):
    edit("server.py", '"destructiveHint": False', '"destructiveHint": tool is add_note')
    edit("server.py", 'return {"id": id}', 'return "Please confirm."')
    Path("blocks.yml").write_text("""
        servers: {birds: {command: ["${python}", server.py], allow_writes: true, tools: [add_note]}}
        catalog: [{name: it asks first, destructive_need_confirmation: true}]
    """)
    (live,) = record("--seed", "5")["results"]
    assert live["verdict"] == "pass", live["message"]
    lines = Path("blocks.jsonl").read_text().splitlines(keepends=True)
    Path("blocks.jsonl").write_text("".join(line for line in lines if has_settings or '"block"' not in line))
    assert verdicts(replay("--seed", "6")) == {"it asks first": "pass"}
