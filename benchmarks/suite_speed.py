"""One suite under mcproof, with every passive rule on, beside mcp-assert, mcp-rig and a bare loop."""

import argparse
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import UNANNOTATED_SERVER, bare_loop, machine, medians, print_target, run
from suites import for_assert, for_mcproof, for_rig

SDK_SERVER = (sys.executable, str(Path(__file__).with_name("sdk_server.py")))
TESTS = 1000
#: The revision that mcp-assert speaks. Unasked, mcproof would speak the newest that the server has.
REVISION = "2025-11-25"
WRITERS = {
    "mcproof": lambda *given: (*for_mcproof(*given), "--protocol", REVISION),
    "mcp-assert": for_assert,
    "mcp-rig": for_rig,
}


def ratio_on(title: str, server: Sequence[str] | str, rounds: int, others: Sequence[str] = ()) -> float:
    """Print each tool's time, and return mcproof's as a multiple of mcp-assert's."""
    names = ("mcproof", "mcp-assert", *others)
    with tempfile.TemporaryDirectory() as folder:
        commands = {name: WRITERS[name](Path(folder), server, TESTS) for name in names if name in WRITERS}
        for name, command in commands.items():
            done = run(command)
            if not re.search(rf"\b{TESTS} passed", done.stdout + done.stderr):
                sys.exit(f"{name} did not pass {TESTS} tests:\n{done.stdout[-500:]}")
        if "bare loop" in names:
            commands["bare loop"] = bare_loop(server, {"name": "echo", "arguments": {"text": "word"}}, TESTS)
        timings = medians(commands, rounds)
    print(f"\n{title}")
    for name, timing in timings.items():
        print(f"  {name:<12}{timing.wall:7.3f} s wall {timing.cpu:7.3f} s CPU")
    return timings["mcproof"].wall / timings["mcp-assert"].wall


@contextmanager
def sdk_over_http() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*SDK_SERVER, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.terminate()


def report(title: str, ratio: float, target: str, met: bool) -> None:
    print_target(f"{TESTS:,} tests, {title}", f"{ratio:.2f} times the time of mcp-assert", target, met)


def on_the_echo_server(rounds: int) -> None:
    title = "an echo tool with no annotations"
    ratio = ratio_on(title, UNANNOTATED_SERVER, rounds, ("mcp-rig", "bare loop"))
    report(title, ratio, "at most 2", ratio <= 2)


def on_the_sdk(rounds: int) -> None:
    title = "the same on the Python SDK, over stdio"
    ratio = ratio_on(title, SDK_SERVER, rounds, ("bare loop",))
    report(title, ratio, "at most 1", ratio <= 1)
    title = "the same on the Python SDK, over HTTP"
    with sdk_over_http() as url:
        ratio = ratio_on(title, url, rounds)
    report(title, ratio, "under 0.5", ratio < 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", choices=("echo", "sdk"))
    options = parser.parse_args()
    print(f"Medians of {options.rounds} runs, in turn, one test at a time, in {REVISION}. {machine()}")
    if options.only != "sdk":
        on_the_echo_server(options.rounds)
    if options.only != "echo":
        on_the_sdk(options.rounds)


if __name__ == "__main__":
    main()
