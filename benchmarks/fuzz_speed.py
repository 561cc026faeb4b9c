"""How fast `fuzz` goes beside mcp-fuzzer and a bare loop of calls."""

import contextlib
import json
import shlex
import tempfile
from pathlib import Path

from harness import MCPROOF, TOOLS_SERVER, bare_loop, machine, medians, peer, print_target, run

CASES = 20_000
CALL = {"name": "search_0", "arguments": {"query": "owls", "limit": 5, "tags": ["birds"]}}


def ours(*server: str) -> tuple[str, ...]:
    return MCPROOF, "fuzz", "--strict", "--cases", str(CASES), "--", *server


def theirs(*server: str) -> tuple[str, ...]:
    how = ("--mode", "tools", "--runs", str(CASES // 10), "--no-corpus", "--no-spec-guard", "--no-network")
    return peer("mcp-fuzzer"), *how, "--protocol", "stdio", "--endpoint", shlex.join(server)


def main() -> None:
    fuzzers = {"mcproof": ours, "mcp-fuzzer": theirs}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        tallies = {}
        for name, command in fuzzers.items():
            run(command(*TOOLS_SERVER, "1", str(log := Path(folder, f"{name}.jsonl"))))
            calls = [json.dumps(json.loads(line), sort_keys=True) for line in log.read_text().splitlines()]
            tallies[name] = len(calls), len(set(calls)) / len(calls)
        commands = {
            **{name: command(*TOOLS_SERVER, "1") for name, command in fuzzers.items()},
            "bare": bare_loop((*TOOLS_SERVER, "1"), CALL, CASES),
        }
        times = {name: timing.wall for name, timing in medians(commands, rounds=3).items()}
    print(f"Medians of 3 runs, in turn, with start-up. The server counts the calls. {machine()}\n")
    for name, (calls, distinct) in tallies.items():
        print(f"  {name:<12}{calls:7,} calls {calls / times[name]:8,.0f} a second {distinct:7.1%} distinct")
    print(f"  {'bare loop':<12}{CASES:7,} calls {CASES / times['bare']:8,.0f} a second")
    calls, distinct = tallies["mcproof"]
    rate = calls * distinct / times["mcproof"]
    print_target("Fuzzing a trivial server", f"{rate:,.0f} distinct calls a second", "8,000", rate >= 8000)


if __name__ == "__main__":
    main()
