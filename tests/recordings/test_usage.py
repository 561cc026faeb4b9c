"""`mcproof report --usage`"""

import json
import subprocess
import sys
import tracemalloc

import pytest

from support.catalogs import here as here
from support.plain import HANDSHAKE, MCPROOF
from support.real import ROOT, SERVERS
from support.recordings import call, invoke, write

LISTING = {"method": "tools/list", "result": {"tools": [{"name": name} for name in ("save", "find", "drop")]}}
SAVE = {"method": "tools/call", "params": {"name": "save"}}


def usage(*files):
    done = invoke("report", "--usage", *files, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def calls_by(group, report):
    return [(row[group], row["calls"]) for row in report[f"by_{group}"]]


def test_calls_are_counted_by_day_tool_and_client_with_their_latencies_and_sizes(here):
    finds = [call("find", "x") | {"at": "2026-03-02T09:00:00Z", "client": "b", "latency_ms": n} for n in range(1, 101)]
    late = SAVE | {"at": "2026-03-02T00:30:00+01:00", "client": "a", "latency_ms": 0.1, "error": {"message": "é"}}
    report = usage(write(here / "r.jsonl", LISTING, *finds, late))

    assert calls_by("day", report) == [("2026-03-01", 1), ("2026-03-02", 100)]
    assert calls_by("tool", report) == [("find", 100), ("save", 1)]
    assert calls_by("client", report) == [("b", 100), ("a", 1)]
    latency = report["total"]["latency"]
    assert [latency[f"{key}_ms"] for key in ("p50", "p95", "max")] == pytest.approx([50, 95, 100], rel=0.005)
    assert report["by_tool"][1]["latency"] is None
    assert report["by_tool"][1]["reply_bytes"]["max"] == len('{"message":"é"}'.encode())
    assert report["never_called"] == {"notes": ["drop"]} and report["remarks"] == []


@pytest.mark.parametrize(
    ("members", "outcome", "errors", "is_timed"),
    [
        ({"result": {"content": []}}, "success", 0, True),
        ({"result": {"content": []}, "latency_ms": "soon", "at": "today"}, "success", 0, False),
        ({"result": {"resultType": "input_required"}}, "needs_input", 0, False),
        ({"result": {"isError": True}}, "tool_error", 1, False),
        ({"error": {"code": -32602}}, "protocol_error", 1, False),
        ({"ended": "no answer", "http": {"status": 503}}, "http_error", 1, False),
        ({"result": None}, "malformed", 1, False),
        ({"ended": "timed out"}, "timeout", 1, True),
        ({"ended": "closed"}, "connection_lost", 1, False),
        ({"ended": "not awaited"}, "no_answer", 1, True),
    ],
)
def test_each_way_that_a_call_ends_has_its_outcome(here, members, outcome, errors, is_timed):
    report = usage(write(here / "r.jsonl", SAVE | {"latency_ms": 5} | members))
    assert calls_by("outcome", report) == [(outcome, 1)]
    assert (report["total"]["errors"], report["total"]["latency"] is not None) == (errors, is_timed)


def test_a_recording_of_the_first_release_is_counted_with_no_day_or_client():
    report = usage(ROOT / "tests/stored/files/proxy.jsonl")
    assert calls_by("tool", report) == [("rate", 1), ("search", 1)]
    assert calls_by("day", report) == calls_by("client", report) == [(None, 2)]
    assert report["total"]["latency"] is None and "No day is known for 2 calls" in report["remarks"][0]


def test_the_text_names_unused_tools_for_each_server_and_no_argument_or_reply(here):
    other = {"server": "mail"}
    lines = [LISTING, call("find", "the reply" * 2000, text="the argument"), call("\x1b[2J", "") | other]
    lines += [{"server": "empty", "method": "tools/list", "result": {"tools": []}}]
    done = invoke("report", "--usage", write(here / "r.jsonl", *lines), "--reporter", "json=u.json")

    assert done.stdout.startswith("2 tool calls in 1 recording\n") and "18 kB" in done.stdout
    assert "notes: find" in done.stdout and r"mail: \x1b[2J" in done.stdout
    assert "Never called on notes: drop, save\n" in done.stdout and "Every tool that empty lists" in done.stdout
    assert "No recording has the tool list of mail, so its unused tools are not known." in done.stdout
    for output in (done.stdout, (here / "u.json").read_text()):
        assert "the reply" not in output and "the argument" not in output
    assert invoke("report", "--usage", write(here / "none.jsonl")).stdout == "0 tool calls in 1 recording\n"


def test_a_file_that_is_given_twice_counts_once(here):
    (here / "link.jsonl").hardlink_to(write(here / "a.jsonl", call("find", "x")))
    write(here / "b.jsonl", call("find", "x"))
    report = usage("a.jsonl", here / "a.jsonl", "*.jsonl")
    assert report["total"]["calls"] == 2 and report["recordings"] == ["a.jsonl", "b.jsonl"]


@pytest.mark.parametrize(
    ("end", "calls", "is_cut"),
    [(b'\n{"server": "\xc3', 1, True), (b"", 1, False), (b"\r\n  ", 1, False)],
)
def test_a_last_line_that_was_cut_off_is_left_out_and_named(here, end, calls, is_cut):
    file = write(here / "r.jsonl", call("find", "x") | {"at": "2026-03-02T09:00:00Z"})
    file.write_bytes(file.read_bytes().rstrip() + end)
    report = usage("r.jsonl")
    assert report["total"]["calls"] == calls
    assert report["remarks"] == ["r.jsonl:4: the last line was cut off, and is left out."] * is_cut


def test_memory_does_not_grow_with_the_file_or_with_made_up_names(here):
    file = write(here / "r.jsonl", LISTING, *(call(f"t{n}", "x" * 10_000) for n in range(1500)), call("save", ""))
    usage(write(here / "imports.jsonl"))
    tracemalloc.start()
    try:
        report = usage(file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < file.stat().st_size / 2
    assert calls_by("tool", report)[0] == ("(others)", 500) and report["never_called"] == {"notes": ["drop", "find"]}


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["absent.jsonl"], "absent.jsonl: No such file"),
        (["other.json"], "other.json: not a recording"),
        (["damaged.jsonl"], "damaged.jsonl:3:2: not valid JSON"),
        (["r.jsonl", "-o", "r.jsonl"], "would be written over"),
        (["r.jsonl", "--reporter", "junit"], "text or json"),
        (["r.jsonl", "--strict"], "judges nothing"),
    ],
)
def test_bad_input_is_named(here, words, problem):
    (here / "damaged.jsonl").write_text(write(here / "r.jsonl").read_text() + "{\n")
    (here / "other.json").write_text("{}")
    done = invoke("report", "--usage", *words)
    assert done.exit_code == 2 and problem in done.stderr


def test_the_proxy_records_the_client_of_a_handshake_without_a_secret_in_its_name(here):
    greeting = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": {"name": "host sk-1234567890"}}
    requests = [("initialize", greeting), ("tools/call", {"name": "sk-1234567890"})]
    lines = [json.dumps({"jsonrpc": "2.0", "id": n, "method": m, "params": p}) for n, (m, p) in enumerate(requests)]
    proxy = [*MCPROOF, "proxy", "--record", "r.jsonl", "--env", "API_KEY=sk-1234567890"]
    server = [sys.executable, "-S", SERVERS / "plain"]
    subprocess.run([*proxy, "--", *server], input="\n".join(lines) + "\n", text=True, capture_output=True)

    report = usage("r.jsonl")
    assert calls_by("client", report) == [("host ${API_KEY}", 1)] and report["by_day"][0]["day"]
    assert "sk-1234567890" not in json.dumps(report) + (here / "r.jsonl").read_text()
