"""Fails unless the tests took 90% of the branches. coverage.py's own floor counts lines too, which flatters."""

import json
import sys
from pathlib import Path

FLOOR = 90

totals = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["totals"]
percent = 100 * totals["covered_branches"] / totals["num_branches"]
print(f"{percent:.1f}% of {totals['num_branches']:,} branches were taken; the floor is {FLOOR}%.")
sys.exit(percent < FLOOR)
