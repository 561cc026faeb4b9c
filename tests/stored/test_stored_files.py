"""Files that the first release wrote must open whole, and give the verdicts that they gave then.

Never write those in `files/` again. A new format gets new files beside them.
"""

import json
import os
from pathlib import Path

import pytest

from support.guarded import guarded as guarded
from support.pinned import FILES, SERVER, edit, mcproof, read, report_of, verdicts
from support.pinned import stored as stored

REPORTS = ["check.json", "run.json", "blocks.json", "load.json"]


def restricted_to(value, stored):
    """Without the members that were added to the format later."""
    if isinstance(value, dict) and isinstance(stored, dict):
        return {key: restricted_to(item, stored[key]) for key, item in value.items() if key in stored}
    if isinstance(value, list) and isinstance(stored, list) and len(value) == len(stored):
        return list(map(restricted_to, value, stored))
    return value


@pytest.mark.parametrize(
    ("suite", "expected"), [("init.yml", ["pass"] * 6), ("init-from.yml", ["pass"] * 3), ("saved.yml", ["fail"])]
)
def test_a_generated_suite_gives_its_verdicts(suite, expected):
    assert list(verdicts(report_of("run", suite)).values()) == expected


def test_a_saved_finding_passes_once_it_is_fixed():
    edit("server.py", "1 / stars", "1 / max(stars, 1)")
    assert mcproof("run", "saved.yml").exit_code == 0


def test_a_live_run_gives_the_verdicts_of_the_stored_report():
    assert verdicts(report_of("run", "suite.yml", "--ci")) == verdicts(read("run.json"))


def test_a_snapshot_still_catches_a_change():
    edit("server.py", '"wren"', '"winter wren"')
    assert list(verdicts(report_of("run", "suite.yml", "-k", "snapshot")).values()) == ["fail"]


def test_a_recording_replays_with_no_server_stub_or_secret(monkeypatch):
    monkeypatch.delenv("BIRDS_API_KEY")
    Path("server.py").unlink()
    report, then = report_of("run", "suite.yml", "--replay", "suite.jsonl", "--ci", "--coverage"), read("run.json")

    assert verdicts(report) == verdicts(then)
    # The first release did not tell a failing test from none.
    for entry in then["coverage"]:
        if entry["name"] in ("forecast", "shout"):
            entry["standing"] = "its test fails"
    assert restricted_to(report["coverage"], then["coverage"]) == then["coverage"]
    leak = report["results"][2]
    assert "server.no-leak" in leak["message"] and len(leak["failures"]) == 1


def test_recording_one_test_again_keeps_the_others():
    assert mcproof("run", "suite.yml", "-k", "owls", "--record", "suite.jsonl").exit_code == 0
    assert verdicts(report_of("run", "suite.yml", "--replay", "suite.jsonl")) == verdicts(read("run.json"))


def test_a_proxy_recording_replays_the_suite_made_from_it():
    Path("server.py").unlink()
    assert list(verdicts(report_of("run", "init-from.yml", "--replay", "proxy.jsonl")).values()) == ["pass"] * 3


def test_a_proxy_recording_still_gives_a_suite():
    assert mcproof("init", "--from", "proxy.jsonl", "-o", "again.yml").exit_code == 0
    assert list(verdicts(report_of("run", "again.yml")).values()) == ["pass"] * 3


@pytest.mark.parametrize("recording", ["suite.jsonl", "blocks.jsonl", "proxy.jsonl"])
def test_the_mock_serves_a_recording(recording):
    server = "--", "python", "-m", "mcproof", "mock", "--replay", recording
    result = mcproof("call", "search", "--args", '{"query": "owl"}', *server)
    assert json.loads(result.stdout) == {"birds": ["barn owl", "snowy owl"]}


def test_a_recording_gives_the_same_mutation_score():
    Path("server.py").unlink()
    assert (
        "83.3% (5 killed, 1 survived" in mcproof("mutate", "suite.yml", "--replay", "suite.jsonl", "-k", "owls").stdout
    )


def test_a_baseline_accepts_its_findings():
    report = report_of("check", "--skip-tools", "forecast", "--cases", "12", "--baseline", "baseline.json", *SERVER)
    accepted = sorted(result["id"] for result in report["results"] if result["baselined"])

    assert accepted == [entry["id"] for entry in read("baseline.json")["accepted"]]
    assert [r["id"] for r in report["results"] if r["verdict"] == "fail" and not r["baselined"]] == []


def test_a_catalog_equals_the_server_until_that_changes():
    assert mcproof("diff", "catalog.json", "--strict", *SERVER).exit_code == 0
    assert restricted_to(report_of("list", *SERVER), read("catalog.json")) == read("catalog.json")

    edit("server.py", '{"stars": {', '{"points": {')
    assert mcproof("diff", "catalog.json", *SERVER).exit_code == 1


def test_a_catalog_is_linted_like_the_server():
    def findings(*source):
        return sorted((r["id"], r["verdict"], r["subject"] or "") for r in report_of("lint", *source)["results"])

    assert findings("--catalog", "catalog.json") == findings(*SERVER) != []


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_is_read_whole(name):
    assert restricted_to(report_of("report", name), read(name)) == read(name)
    assert mcproof("report", name).exit_code == (0 if name == "load.json" else 1)


def test_shards_merge_into_the_whole_run():
    assert verdicts(report_of("report", "shard-1.json", "shard-2.json")) == verdicts(read("run.json"))


def test_coverage_is_judged_from_a_report():
    result = mcproof("coverage", "suite.yml", "--from", "run.json", "--record-file", "none.json")
    assert "3/7 covered" in result.stdout


def test_a_coverage_record_passes_until_the_suite_changes():
    Path("server.py").unlink()
    result = mcproof("coverage", "covered.yml", "--check", "--min", "25")
    assert result.exit_code == 0 and "2/7 covered" in result.stdout

    edit("covered.yml", "tool: rate", "tool: shout")
    assert mcproof("coverage", "covered.yml", "--check", "--min", "25").exit_code == 1


def test_an_evaluation_record_has_the_same_scores():
    Path("server.py").unlink()
    then = read("evaluation-record.json")
    assert mcproof("scores", "evals.yml").exit_code == 0
    assert mcproof("scores", "evals.yml", "--update").exit_code == 0
    assert restricted_to(read("evaluation-record.json"), then) == then


@pytest.mark.parametrize("is_expired", [False, True])
def test_a_stored_login_is_used_and_refreshed(guarded, is_expired):
    server = guarded()
    ((url, grant),) = read("login.json").items()
    # Only the ports differ from those of the servers that it was made with.
    addresses = {url: server.url, grant["client"]["issuer"]: server.issuer}
    text = json.dumps(read("login.json"))
    for old, new in addresses.items():
        text = text.replace(old, new)
    Path(os.environ["MCPROOF_TOKEN_FILE"]).write_text(text)
    server.valid = set() if is_expired else {grant["access_token"]}
    server.issued.append(grant["access_token"])

    assert mcproof("call", "whoami", server.url).stdout.strip() == "you"
    assert [request.data["refresh_token"] for request in server.token_requests()] == [
        grant["refresh_token"]
    ] * is_expired


def test_no_stored_file_names_a_folder_of_the_machine_that_wrote_it():
    texts = [
        path.read_text(encoding="utf-8") for path in FILES.rglob("*") if path.suffix in (".json", ".jsonl", ".yml")
    ]
    assert [folder for folder in ("/tmp/", "/home/", "/usr/", "/work/") if any(folder in text for text in texts)] == []


def test_a_version_1_store_of_monitor_gives_its_uptime_and_incidents(monkeypatch):
    monkeypatch.setattr("mcproof.features.monitor.store.now", lambda: 1_798_935_000)

    assert mcproof("monitor", "--store", "monitor-1.db", "--page", "page", "--note", "Still down.").exit_code == 0

    status = read("page/status.json")
    assert [(each["name"], each["status"], each["uptime"], each["p50_ms"]) for each in status["components"]] == [
        ("one", "up", 62.5, 12.5),
        ("two", "down", 62.5, 12.5),
    ]
    assert [(each["started_at"], each["closed_at"], each["note"]) for each in status["incidents"]] == [
        ("2027-01-02T12:00:00Z", None, "Still down."),
        ("2027-01-01T12:00:00Z", "2027-01-02T06:00:00Z", "The disk was full."),
    ]
