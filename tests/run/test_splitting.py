"""Shards, side-by-side runs, and running again: on a change, or only what failed."""

import asyncio
import json
import signal
import subprocess

import pytest
from click.testing import CliRunner

from mcproof import api
from mcproof.cli import main
from mcproof.model.results import Shard, parse_shard

from support.plain import MCPROOF
from support.suites import eventually, needs_linux, passed, verdicts
from support.suites import suite as suite

TWELVE = f"tools: {json.dumps([{'name': f'test {n}', 'tool': 'mirror'} for n in range(12)])}"


def test_shards_take_each_test_once_and_an_empty_one_is_no_mistake(suite):
    suite.write(TWELVE)
    reports = [suite.again(shard=Shard(number, 3)) for number in (1, 2, 3)]
    assert sorted(result.name for report in reports for result in report.results) == sorted(
        f"test {n}" for n in range(12)
    )
    assert all(report.results for report in reports) and reports[1].shard == (2, 3)
    empty = suite.again(shard=Shard(1, 100_000))
    assert (empty.results, empty.exit_status()) == ([], 0)


def test_a_shard_is_the_same_on_every_machine():
    assert [number for number in range(1, 5) if Shard(number, 4).has("mcproof.yml::test 0")] == [2]


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(ValueError, match="as in 2/4"):
        parse_shard(text)


def waiting_for(mine, theirs):
    """A command that starts the puppet only once the other such command has begun too."""
    script = f'touch {mine}; until [ -e {theirs} ]; do sleep 0.02; done; exec "$@"'
    return f"{{command: [sh, -c, '{script}', sh], args: '${{puppet}}', start_timeout: 20s}}"


@needs_linux
def test_jobs_run_servers_side_by_side_and_report_in_the_order_written(suite):
    report = suite.run(
        f"""
        servers: {{a: {waiting_for("a", "b")}, b: {waiting_for("b", "a")}}}
        tools:
          - {{name: first, server: a, tool: count, expect: {{target: json, matcher: {{snapshot: true}}}}}}
          - {{name: second, server: b, tool: where, expect: {{target: json.cwd, matcher: {{snapshot: true}}}}}}
          - {{name: third, server: a, tool: count, expect: {{target: json.count, matcher: {{exact: 2}}}}}}
        """,
        jobs=2,
    )
    assert passed(report) and [result.name for result in report.results] == ["first", "second", "third"]
    assert len(json.loads(suite.snapshots.read_text())["snapshots"]) == 2


@needs_linux
def test_jobs_run_files_side_by_side_and_an_interruption_ends_them_all(suite):
    for mine, theirs in ("ab", "ba"):
        tests = "[{name: met, tool: mirror}, {name: waits, tool: hang, timeout: 1m}]"
        suite.write(f"servers: {{s: {waiting_for(mine, theirs)}}}\ntools: {tests}").rename(f"{mine}.mcproof.yml")

    async def interrupt():
        running = asyncio.ensure_future(api.run(api.load_suites([]), api.RunOptions(jobs=2)))
        while sum(event["name"] == "hang" for event in suite.plain.events("message")) < 2 and not running.done():
            await asyncio.sleep(0.02)
        running.cancel()
        return await running

    report = asyncio.run(interrupt())
    assert report.interrupted and verdicts(report) == ["pass", "skip", "pass", "skip"]
    assert suite.left_nothing_running()


def names_run(*arguments):
    return [
        result["name"]
        for result in json.loads(CliRunner().invoke(main, ["run", "--json", *arguments]).stdout)["results"]
    ]


def test_last_failed_runs_what_failed_until_it_passes(suite):
    text = "tools: [{name: good, tool: mirror}, {name: bad, tool: %s}]"
    suite.write(text % "mirror")
    assert names_run("--last-failed") == ["good", "bad"] and not (suite.folder / ".mcproof_cache").exists()
    suite.write(text % "refuse")
    assert [names_run(), names_run("-k", "good"), names_run("--lf")] == [["good", "bad"], ["good"], ["bad"]]
    suite.write(text % "mirror")
    assert [names_run("--lf"), names_run("--lf")] == [["bad"], ["good", "bad"]]


@needs_linux
def test_watch_runs_again_on_a_change_and_outlives_a_bad_file(suite, tmp_path_factory):
    log = tmp_path_factory.mktemp("output") / "log"
    suite.write("tools: [{name: before, tool: mirror}]")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*MCPROOF, "run", "--watch", "--reporter", "json=out.json"], stdout=output, stderr=output
        )
    try:
        for waits, text in enumerate(("tools: [{nmae: x}]", "tools: [{name: after, tool: mirror}]"), 1):
            assert eventually(lambda waits=waits: log.read_text().count("Waiting") >= waits)
            suite.write(text)
        assert eventually(
            lambda: log.read_text().rpartition("[PASS] after")[2].count("Waiting") and "after" in log.read_text()
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    finally:
        process.kill()
    said = log.read_text()
    assert said.count("[PASS] before") == 1 and "Did you mean `name`?" in said and "Traceback" not in said
