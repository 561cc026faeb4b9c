"""How long a plain `mcproof check` takes on the published servers, and how soon its first finding is on screen.

They are checked one at a time, each in a network namespace of its own that has only loopback.
`MCPROOF` names another program to measure. Arguments name servers or groups.
"""

import contextlib
import json
import os
import pty
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from harness import MCPROOF, machine, print_target
from published import SERVERS, Server, install, launch, unmet_need

FOLDER = Path(__file__).resolve().parents[1] / "build/check-speed"
_NO_NETWORK = ("--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")
_TARGET, _TARGET_OF_FIRST = 10.0, 2.0


class Run(NamedTuple):
    seconds: float
    #: Seconds from the launch of the server's process until it answered, and until a finding was shown.
    start: float
    first_finding: float | None
    succeeded: int
    tools: int


def measure(server: Server) -> Run | None:
    """None if the server does not start."""
    report = FOLDER / f"{server.name}.json"
    report.unlink(missing_ok=True)
    program = (shutil.which("bwrap") or "bwrap", *_NO_NETWORK, os.environ.get("MCPROOF", MCPROOF))
    screen, terminal = pty.openpty()
    seen: dict[bytes, float] = {}
    with launch(server, only_in_a_sandbox=False) as how, report.with_suffix(".txt").open("w") as text:
        command = [*program, "check", "--reporter", f"json={report}", *how.arguments]
        started, shown = time.perf_counter(), b""
        streams = {"stdin": subprocess.DEVNULL, "stdout": text, "stderr": terminal}
        with subprocess.Popen(command, cwd=how.cwd, env=how.env, **streams):
            os.close(terminal)
            # Reading fails once the other end is closed.
            with contextlib.suppress(OSError):
                while more := os.read(screen, 65536):
                    shown = shown[-20:] + more
                    for words in (b": connecting", b": listings", b"Found so far"):
                        if words in shown:
                            seen.setdefault(words, time.perf_counter())
        seconds = time.perf_counter() - started
    os.close(screen)
    if not report.exists() or b": listings" not in seen:
        return None
    data, launched = json.loads(report.read_text("utf-8")), seen[b": connecting"]
    has_findings = any(each["verdict"] in ("fail", "warn") and not each["sdk"] for each in data["results"])
    first = seen.get(b"Found so far", started + seconds) - launched if has_findings else None
    succeeded, tools = max((each["tools_succeeded"] or 0, each["tools"] or 0) for each in data["servers"])
    return Run(seconds, seen[b": listings"] - launched, first, succeeded, tools)


def main() -> None:
    names = set(sys.argv[1:])
    chosen = [each for each in SERVERS.values() if each.field and (not names or names & {each.name, each.field})]
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"{machine()}\n\n| Server | Seconds | Its start | First finding | Tools that succeeded |\n{'|---' * 5}|")
    runs = []
    for server in chosen:
        if need := unmet_need(server):
            print(f"| {server.name} | skipped: it needs {need} |")
            continue
        install(server)
        if (run := measure(server)) is None:
            print(f"| {server.name} | left out: it did not start, and may need a network; see {FOLDER} |")
            continue
        runs.append(run)
        first = "none" if run.first_finding is None else f"{run.first_finding:.1f}"
        cells = (server.name, f"{run.seconds:.1f}", f"{run.start:.1f}", first, f"{run.succeeded} of {run.tools}")
        print(f"| {' | '.join(cells)} |", flush=True)
    if not (firsts := [run.first_finding for run in runs if run.first_finding is not None]):
        sys.exit("No server had a finding.")
    whole, first_finding = statistics.median(run.seconds for run in runs), statistics.median(firsts)
    starts = statistics.median(run.seconds / run.start for run in runs)
    print(f"\nTools that succeeded: {sum(run.succeeded for run in runs)} of {sum(run.tools for run in runs)}")
    print_target(
        f"Plain `check` on {len(runs)} published servers",
        f"median {whole:.1f} s, or {starts:.0f} of the server's starts; at most {max(r.seconds for r in runs):.0f} s",
        f"median {_TARGET:g} s",
        whole <= _TARGET,
    )
    in_time = sum(each <= _TARGET_OF_FIRST for each in firsts)
    print_target(
        "The first finding on screen, from the server's launch",
        f"median {first_finding:.1f} s; in time on {in_time} of the {len(firsts)} that have one",
        f"median {_TARGET_OF_FIRST:g} s",
        first_finding <= _TARGET_OF_FIRST,
    )


if __name__ == "__main__":
    main()
