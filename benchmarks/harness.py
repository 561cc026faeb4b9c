"""What the benchmarks share. They need a POSIX system, which counts the CPU time of child processes."""

import json
import os
import platform
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MCPROOF = str(Path(sys.executable).with_name("mcproof"))
ECHO_SERVER = (sys.executable, str(Path(__file__).with_name("echo_server.py")))
UNANNOTATED_SERVER = (*ECHO_SERVER, "--no-annotations")
TOOLS_SERVER = (sys.executable, str(Path(__file__).with_name("tools_server.py")))
TARGETS = Path(__file__).resolve().parents[1] / "build/targets.md"
#: An installed program has its bytecode, and must not be timed compiling it on each run.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
#: Seconds vary with the machine and its load. A ratio to this, from the same run, varies much less.
BARE_PYTHON = (sys.executable, "-c", "pass")


@dataclass(frozen=True)
class Timing:
    """In seconds. `cpu` includes the processes that the command started and waited for."""

    wall: float
    cpu: float


def peer(name: str) -> str:
    program = Path(__file__).resolve().parents[1] / ".envs" / "peers" / "bin" / name
    if not program.exists():
        sys.exit(f"There is no {program}. `make bench` installs it.")
    return str(program)


def bare_loop(server: Sequence[str], call: object, count: int) -> Sequence[str]:
    return sys.executable, str(Path(__file__).with_name("bare_loop.py")), str(count), json.dumps(call), *server


def standing(met: bool) -> str:
    return "met" if met else "MISSED"


def print_target(work: str, figure: str, target: str, met: bool) -> None:
    """Print one row of the table of targets, and keep it for the end of `make bench`."""
    print(f"{work}: {figure}. Target, {target}: {standing(met)}", flush=True)
    TARGETS.parent.mkdir(exist_ok=True)
    with TARGETS.open("a", encoding="utf-8") as table:
        table.write("" if table.tell() else "| Work | Measured | Target | |\n|---|---|---|---|\n")
        table.write(f"| {work} | {figure} | {target} | {standing(met)} |\n")


def run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Ends the benchmark if the command fails, since failing early would look fast."""
    done = subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} exited with status {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def time_once(command: Sequence[str]) -> Timing:
    wall, cpu = time.perf_counter(), _children_cpu()
    run(command)
    return Timing(time.perf_counter() - wall, _children_cpu() - cpu)


def medians(commands: Mapping[str, Sequence[str]], rounds: int) -> dict[str, Timing]:
    """The commands take turns, so that a change in load falls on all alike. A first round warms the caches."""
    timings = [{name: time_once(command) for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Timing(
            wall=statistics.median(each[name].wall for each in timings),
            cpu=statistics.median(each[name].cpu for each in timings),
        )
        for name in commands
    }


def machine() -> str:
    return (
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
