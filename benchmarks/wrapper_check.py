"""How long a user waits for a plain `check` of an API wrapper with 25 tools, and how much of that is the sandbox."""

import argparse
import json
import sys
from pathlib import Path

from harness import MCPROOF, machine, medians, run, standing

SCRIPT = str(Path(__file__).with_name("wrapper_server.py"))
SERVER = ("--env", "API_KEY=dummy-key-8c1f52e7", "--", sys.executable, SCRIPT)
PLAIN = (MCPROOF, "check", "--json", *SERVER)
# With no stand-in, no call can succeed.
OUTSIDE = (MCPROOF, "check", "--json", "--no-sandbox", "--min-succeeded", "0", *SERVER)
WALL_TARGET = 15.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    report = json.loads(run(PLAIN).stdout)
    if report["servers"][0]["tools_succeeded"] != 25:
        sys.exit(f"Not every tool succeeded, so the time would mean nothing. {' '.join(report['remarks'])}")
    timings = medians({"plain": PLAIN, "outside": OUTSIDE}, options.rounds)
    plain, outside = timings["plain"], timings["outside"]
    print(f"Medians of {options.rounds} runs. {machine()}\n")
    print(f"check --no-sandbox  {outside.wall:5.1f} s")
    print(
        f"check               {plain.wall:5.1f} s, {plain.wall / outside.wall:.1f} times that; "
        f"the target of {WALL_TARGET:g} s is {standing(plain.wall < WALL_TARGET)}"
    )


if __name__ == "__main__":
    main()
