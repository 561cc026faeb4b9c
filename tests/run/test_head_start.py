"""A run's first server comes up while mcproof is still loading, which changes nothing else."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from mcproof import api
from mcproof.engine.suites.first import first_server
from mcproof.wire.spawn import head_start

from support.suites import HTTP, eventually, needs_linux, passed
from support.suites import suite as suite

ONE_TEST = "tools: [{name: a, tool: mirror}]"
#: Runs the command, and says at each start of a process whether the event loop has been imported.
WATCHED = """
import sys
from mcproof.cli import main
def hook(event, details):
    if event == "subprocess.Popen" and "watchdog" not in details[1]:
        print("asyncio" in sys.modules, file=sys.stderr)
sys.addaudithook(hook)
main(["run"])
"""


@needs_linux
def test_the_server_starts_once_and_before_the_engine_is_loaded(suite):
    suite.write(ONE_TEST)
    done = subprocess.run([sys.executable, "-E", "-c", WATCHED], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.split(), suite.starts) == (0, ["False"], 1)
    assert suite.left_nothing_running()


def first_of(suite, **options):
    return first_server(api.load_suites([suite.path]), api.RunOptions(**options))


def test_a_run_began_no_later_than_its_server(suite):
    suite.write("tools: [{name: a, tool: mirror, args: {began: '${started_at}'}}]")
    with head_start(first_of(suite)):
        running_since = datetime.now(UTC)
        assert passed(suite.again())
    assert datetime.fromisoformat(suite.plain.messages("tools/call")[0]["arguments"]["began"]) < running_since
    assert suite.starts == 1


@pytest.mark.parametrize(
    "text",
    [
        f"{ONE_TEST}\nsetup: [{{run: 'true'}}]",
        f"{ONE_TEST}\n{HTTP}",
        f"{ONE_TEST}\nservers: {{p: {{command: '${{puppet}}', env: {{DATA: '${{scratch}}'}}}}}}",
        "tools: [{name: a, tool: mirror, skip: not now}]",
        "tools: [{name: a, tool: mirror, fresh: {env: {MODE: other}}}]",
    ],
    ids=["set-up", "URL", "late variable", "skip", "fresh"],
)
def test_nothing_starts_early_if_something_must_come_first_or_it_may_not_be_needed(suite, text):
    suite.write(text)
    assert first_of(suite) is None


def test_it_is_the_server_of_the_first_selected_test(suite):
    suite.write("""
        servers: {one: {command: [first]}, two: {command: [second]}}
        tools: [{name: a, server: one, tool: t}, {name: b, server: two, tool: t, tags: [smoke]}]
    """)
    assert first_of(suite).command == ("first",)
    assert first_of(suite, filter=api.TestFilter(tags=("smoke",))).command == ("second",)
    assert first_of(suite, replay=suite.folder / "recording.jsonl") is None


def test_a_mistake_in_the_last_test_starts_no_server(suite):
    suite.write("tools: [{name: a, tool: mirror}, {name: b, tool: mirror, expects: []}]")
    assert (suite.cli().returncode, suite.starts) == (2, 0)


@needs_linux
def test_a_server_that_is_never_asked_for_is_ended(suite):
    suite.write(ONE_TEST, "has-children")
    with head_start(first_of(suite)):
        assert eventually(lambda: len([event for event in suite.plain.events() if "pid" in event]) > 1)
    assert suite.left_nothing_running()
