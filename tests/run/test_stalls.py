"""Time in which mcproof itself does not run is not held against the server."""

import asyncio
import signal
import subprocess
import time

import pytest

from mcproof import api
from mcproof.model import clock

from support.plain import MCPROOF
from support.suites import HTTP, STDIO, eventually, needs_linux, verdicts
from support.suites import suite as suite

NAP = "tools: [{name: t, tool: nap, args: {seconds: 0.5}, %s}]"


def run_with_blocked_loop(suite, event, seconds):
    """The loop is blocked as soon as the server logs the event."""

    async def run():
        task = asyncio.create_task(api.run(api.load_suites([suite.path]), api.RunOptions()))
        while not (task.done() or suite.plain.events(event)):
            await asyncio.sleep(0.005)
        time.sleep(seconds)
        return await task

    return asyncio.run(run())


@needs_linux
@pytest.mark.parametrize("servers", [STDIO, HTTP], ids=["stdio", "http"])
def test_a_suspension_past_the_timeout_is_no_hang(suite, servers):
    path = suite.write(NAP % "timeout: 2s", servers=servers)
    with subprocess.Popen([*MCPROOF, "run", path], stdout=subprocess.PIPE, text=True) as process:
        assert eventually(lambda: suite.plain.events("napping"))
        process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        process.send_signal(signal.SIGCONT)
        output = process.communicate()[0]

    assert process.returncode == 0, output


@pytest.mark.parametrize("servers", [STDIO, HTTP], ids=["stdio", "http"])
def test_a_blocked_loop_is_no_slow_start(suite, servers):
    limit = "wait_for_ready" if servers is HTTP else "start_timeout"
    suite.write("tools: [{name: t, tool: count}]", servers=servers.replace("command:", f"{limit}: 3s, command:"))

    assert verdicts(run_with_blocked_loop(suite, "start", 3.2)) == ["pass"]


@pytest.mark.parametrize(("limit", "verdict"), [("1m", "pass"), ("1s", "inconclusive")])
def test_a_latency_that_a_stall_hides_neither_passes_nor_fails(suite, limit, verdict):
    suite.write(NAP % f"expect: {{target: latency_ms, matcher: {{faster_than: {limit}}}}}")

    assert verdicts(run_with_blocked_loop(suite, "napping", 1.2)) == [verdict]


def test_a_server_that_hangs_still_fails_after_a_stall(suite):
    suite.write("tools: [{name: t, tool: hang, timeout: 500ms}]")

    assert verdicts(run_with_blocked_loop(suite, "hanging", 0.7)) == ["fail"]


def test_a_timeout_comes_even_if_the_loop_is_busy_without_end():
    async def flood():
        async with clock.timeout(2):
            # At 20 ms for each of these rounds, the timeout would need a hundred.
            for _ in range(90):
                until = time.thread_time() + 0.06
                while time.thread_time() < until:
                    pass
                await asyncio.sleep(0)

    with pytest.raises(TimeoutError):
        asyncio.run(flood())
