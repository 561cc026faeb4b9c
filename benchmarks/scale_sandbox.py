"""Ten times the upstream requests or the stored state should take `check` ten times as long at most, in 300 MB."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ENVIRONMENT, MCPROOF, machine, print_target

SERVER = str(Path(__file__).with_name("scale_server.py"))
#: The budget must not end a run early, which would hide its growth.
CHECK = (MCPROOF, "check", "--json", "--budget", "10m", "--", sys.executable, SERVER)
MOST_MEGABYTES = 300


def measure(kind: str, size: int) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        for number in range(size if kind == "files" else 0):
            note = {"id": f"n{number}", "title": f"Note {number}", "body": "Some text"}
            Path(folder, f"n{number}.json").write_text(json.dumps(note))
        started = time.perf_counter()
        process = subprocess.Popen((*CHECK, kind, str(size)), cwd=folder, env=ENVIRONMENT, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        report = json.load(output)
    if status or not all(report["servers"][0]["called"].values()):
        sys.exit(f"With {size} {kind}, the check failed or a tool did not succeed. {' '.join(report['remarks'])}")
    return seconds, usage.ru_maxrss / 2**10


def compare(what: str, kind: str, size: int) -> None:
    (short, small), (long, large) = measure(kind, size // 10), measure(kind, size)
    print_target(
        f"{size:,} {what}",
        f"{long:.1f} s, {long / short:.1f} times a tenth of them; {large:.0f} MB against {small:.0f}",
        f"at most 10 times, under {MOST_MEGABYTES} MB",
        long <= 10 * short and large < MOST_MEGABYTES,
    )


def main() -> None:
    print(f"One run each. {machine()}\n")
    compare("upstream requests a call", "requests", 500)
    compare("stored items", "items", 10_000)
    compare("stored files", "files", 10_000)


if __name__ == "__main__":
    main()
