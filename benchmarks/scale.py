"""Ten times the tests or tools should take ten times as long at most, in under 300 MB."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import ENVIRONMENT, MCPROOF, TOOLS_SERVER, UNANNOTATED_SERVER, machine, print_target
from suites import for_mcproof


def measure(command: Sequence[str]) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def compare(what: str, size: int, command: Callable[[int], Sequence[str]]) -> None:
    (short, small), (long, large) = measure(command(size // 10)), measure(command(size))
    print_target(
        f"{size:,} {what}",
        f"{long:.1f} s, {long / short:.1f} times a tenth of them; {large:.0f} MB against {small:.0f}",
        "at most 10 times, under 300 MB",
        long <= 10 * short and large < 300,
    )


def check(tools: int) -> tuple[str, ...]:
    """With a budget that is never spent, since that would cap the time whatever the work cost."""
    return MCPROOF, "check", "--budget", "3600", "--cases", "20", "--no-sandbox", "--", *TOOLS_SERVER, str(tools)


def main() -> None:
    print(f"One run each. {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        compare("tests", 10_000, lambda n: for_mcproof(Path(folder), UNANNOTATED_SERVER, n))
    compare("tools", 1000, check)


if __name__ == "__main__":
    main()
