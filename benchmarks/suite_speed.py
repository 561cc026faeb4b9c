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

from harness import ECHO_SERVER, bare_loop, machine, medians, run, standing
from suites import for_assert, for_mcproof, for_rig

SDK_SERVER = (sys.executable, str(Path(__file__).with_name("sdk_server.py")))
#: mcp-assert speaks this revision. Unasked, mcproof speaks the newest, whose calls cost the SDK more.
OLDER = "2025-11-25"
WRITERS = {
    "mcproof": for_mcproof,
    f"mcproof, {OLDER}": lambda *given: (*for_mcproof(*given), "--protocol", OLDER),
    "mcp-assert": for_assert,
    "mcp-rig": for_rig,
}


def measure(title: str, server: Sequence[str] | str, tests: int, names: Sequence[str], rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        commands = {name: WRITERS[name](Path(folder), server, tests) for name in names if name in WRITERS}
        for name, command in commands.items():
            done = run(command)
            if not re.search(rf"\b{tests} passed", done.stdout + done.stderr):
                sys.exit(f"{name} did not pass {tests} tests:\n{done.stdout[-500:]}")
        if "bare loop" in names:
            commands["bare loop"] = bare_loop(server, {"name": "echo", "arguments": {"text": "word"}}, tests)
        timings = medians(commands, rounds)
    print(f"\n{title}")
    for name, timing in timings.items():
        print(f"  {name:<20}{timing.wall:7.3f} s wall {timing.cpu:7.3f} s CPU")
    return {name: timing.wall for name, timing in timings.items()}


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


def on_the_echo_server(rounds: int) -> None:
    many = measure(
        "1,000 tests, echo server", ECHO_SERVER, 1000, ("mcproof", "mcp-assert", "mcp-rig", "bare loop"), rounds
    )
    ahead, behind = many["mcp-rig"] / many["mcproof"], many["mcproof"] / many["mcp-assert"]
    print(f"  {ahead:.1f} times as fast as mcp-rig; at least 5: {standing(ahead >= 5)}")
    print(f"  {behind:.2f} times the time of mcp-assert; at most 1.5: {standing(behind <= 1.5)}")
    one = measure("1 test, echo server", ECHO_SERVER, 1, ("mcproof", "mcp-assert", "bare loop"), rounds)
    above = one["mcproof"] - one["bare loop"]
    print(f"  {above:.3f} s above the bare loop; at most 0.15: {standing(above <= 0.15)}")


def on_the_sdk(rounds: int) -> None:
    def compare(transport: str, server: Sequence[str] | str) -> None:
        ours = ("mcproof", f"mcproof, {OLDER}")
        times = measure(f"1,000 tests, Python SDK over {transport}", server, 1000, (*ours, "mcp-assert"), rounds)
        for name in ours:
            ratio = times[name] / times["mcp-assert"]
            print(f"  {name}: {ratio:.2f} times the time of mcp-assert; below 1: {standing(ratio < 1)}")

    compare("stdio", SDK_SERVER)
    with sdk_over_http() as url:
        compare("HTTP", url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", choices=("echo", "sdk"))
    options = parser.parse_args()
    print(f"Medians of {options.rounds} runs, in turn. {machine()}")
    if options.only != "sdk":
        on_the_echo_server(options.rounds)
    if options.only != "echo":
        on_the_sdk(options.rounds)


if __name__ == "__main__":
    main()
