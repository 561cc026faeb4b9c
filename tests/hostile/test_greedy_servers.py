"""A server that sends its API too much, or uses too much in a sandbox. `confront_greedy` asserts what always has to
hold: an end, under 300 MB, no traceback, and no process or file left.
"""

import json

import pytest

from support.hostile import confront_greedy
from support.sandbox import sandbox as sandbox
from support.suites import needs_linux

pytestmark = needs_linux
heavy = pytest.mark.corpus

ROUTE = {"routes": [{"path": "/items", "json": {}}]}
FLOODS = (
    *("endless-body", "endless-bodies", "endless-chunks", "endless-headers", "endless-line", "pipelined", "slow-body"),
    *("compressed", "large-bodies", "large-json", "much-json", "large-headers", "long-paths", "deep-paths"),
    *("long-queries", "many-requests", "many-endpoints", "many-connections", "many-hosts", "odd-requests", "lookups"),
    *("many-requests background", "endless-bodies background", "much-json background", "many-hosts background"),
    *("full-disk", "full-shm", "many-files", "sparse-files", "deep-files", "stderr"),
)


def about_the_tools(outcome):
    results = (each for each in outcome.report["results"] if each["verdict"] in ("fail", "warn", "error"))
    return {each["id"] for each in results if each["verdict"] != "warn" or each.get("subject")}


@heavy
@pytest.mark.parametrize("case", FLOODS)
def test_a_check_outlasts_a_flood_and_blames_no_tool_for_our_limits(sandbox, tmp_path, case):
    outcome = confront_greedy(tmp_path, case, "--budget", "15s")
    # Its `work` does say "Done" whatever the API answers.
    assert about_the_tools(outcome) <= {"upstream.error-reported"}
    assert outcome.report["servers"][0]["tools_called"] == 2 and "has ended" not in outcome.output


def test_requests_that_are_not_quite_http_or_tls_print_no_traceback(sandbox, tmp_path):
    outcome = confront_greedy(tmp_path, "odd-requests", "--sandbox", "--only", "server.survives")
    assert (outcome.status, outcome.report["servers"][0]["called"]["work"]) == (0, True)


@heavy
@pytest.mark.parametrize("case", ["children", "children background"])
def test_a_server_with_too_many_children_is_ended_and_not_blamed(sandbox, tmp_path, case):
    outcome = confront_greedy(tmp_path, case, "--sandbox", "--timeout", "30", seconds=20)
    assert about_the_tools(outcome) == set()
    assert "the sandbox ended the server for using more than 256 processes" in outcome.output


@heavy
def test_threads_are_bounded_for_root_too(sandbox, tmp_path):
    outcome = confront_greedy(tmp_path, "threads", "--sandbox", seconds=4)
    assert (about_the_tools(outcome), outcome.report["servers"][0]["called"]["work"]) == (set(), False)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("endless-headers", "more headers than a stub reads"),
        ("endless-bodies", "over 48 MB of requests at once"),
        ("much-json", "over 10,000 requests or 48 MB in one test"),
        pytest.param("endless-line", "more headers than a stub reads", marks=heavy),
        pytest.param("endless-body", "a body of 16 MB or more", marks=heavy),
        pytest.param("compressed", "a body of 16 MB or more", marks=heavy),
        pytest.param("large-bodies", "over 10,000 requests or 48 MB in one test", marks=heavy),
        pytest.param("long-queries", "over 10,000 requests or 48 MB in one test", marks=heavy),
        pytest.param("large-json", "a request with more values than a stub reads", marks=heavy),
        pytest.param("many-connections", "over 256 connections at once", marks=heavy),
    ],
)
def test_a_test_whose_requests_were_not_seen_in_full_is_inconclusive(tmp_path, case, said):
    outcome = confront_greedy(tmp_path, case, "--timeout", "60", stub=ROUTE, seconds=5)
    (result,) = outcome.said("inconclusive")
    assert f"the server sent {said}, so its requests were not seen in full" in result


@pytest.mark.parametrize("case", ["deep-paths", pytest.param("long-paths", marks=heavy)])
def test_a_very_long_path_is_compared_with_a_description_in_good_time(tmp_path, case):
    paths = {template: {"post": {"responses": {}}} for template in ("/{path}/a/{file_path}/b", "/{a}-{b}-{c}.json")}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.0", "servers": [{"url": "/v1"}], "paths": paths}))
    outcome = confront_greedy(tmp_path, case, stub={"openapi": "api.json"}, seconds=0.2)
    assert outcome.status == 1 and "the description has no such operation" in outcome.output
