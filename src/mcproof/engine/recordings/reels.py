"""What recording a suite and replaying it have to agree on: names for its sections, and aliases for its texts."""

import os
import sys
from collections import Counter
from pathlib import Path

from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.plan import Suite, Test
from mcproof.expect.snapshots import snapshot_file
from mcproof.model.exchange import Exchange, Phase
from mcproof.model.files import LARGEST_STORED, read_text
from mcproof.model.halts import CouldNotRun, Skipped, Undecided
from mcproof.model.lookup import Missing
from mcproof.model.values import JsonObject
from mcproof.wire.recording.aliases import Aliases

#: What `live` may raise, which a test that has already failed goes on from.
RAISED: dict[str, type[Exception]] = {
    "missing": Missing,
    "undecided": Undecided,
    "skipped": Skipped,
    "could not run": CouldNotRun,
}


def name_of(suite: Suite, recording: Path) -> str:
    try:
        return Path(os.path.relpath(suite.path.resolve(), recording.resolve().parent)).as_posix()
    except ValueError:
        # Windows has no path from one drive to another.
        return suite.path.name


def is_routine(exchange: Exchange) -> bool:
    return exchange.intent.test is None and exchange.intent.phase not in (Phase.TEST, Phase.CLEAN_UP)


def whom_of(server: str, cell: str, identity: str, *, fresh: bool) -> JsonObject:
    """The members of a line that say which connection it passed on."""
    label = " ".join(filter(None, (cell, identity and f"identity={identity}", "fresh" * fresh)))
    return {"server": server, **({"as": label} if label else {})}


def aliases_of(estate: Estate, secrets: dict[str, str]) -> Aliases:
    sources = {test.place.source for test in estate.suite.tests}
    snapshots = snapshot_file(estate.suite.path)
    public = [
        *(source.text for source in sources),
        read_text(snapshots, largest=LARGEST_STORED) if snapshots.is_file() else "",
    ]
    aliases, variables = Aliases("\n".join(public)), estate.variables
    aliases.add_secrets(secrets, {**os.environ, **estate.suite.environment, **estate.suite.given})
    aliases.add(variables["run_id"], "run_id")
    aliases.add(variables["scratch"], "scratch", place=True)
    aliases.add(sys.executable, "python", place=True)
    folder = estate.suite.path.absolute().parent
    # A folder such as /app is too likely to be in other text by chance.
    if len(folder.parts) > 2:
        aliases.add(str(folder), "suite_dir", place=True)
    for name, stub in variables["stubs"].items():
        aliases.add(stub["url"].removeprefix("http://"), f"stubs.{name}.address", place=True)
    return aliases


class Heads:
    """Names each run of each test."""

    def __init__(self, estate: Estate, suite: str) -> None:
        self._suite = suite
        self._mask = estate.mask_name
        self._runs: Counter[tuple[str, str | None]] = Counter()

    def of(self, test: Test, trial: int = 1) -> JsonObject:
        head: JsonObject = {"suite": self._suite, "test": self._mask(test.name)}
        return head | ({"cell": test.cell.label} if test.cell else {}) | ({"trial": trial} if trial > 1 else {})

    def next_of(self, test: Test) -> JsonObject:
        key = test.id, test.cell.label if test.cell else None
        self._runs[key] += 1
        return self.of(test, self._runs[key] if test.trials else 1)
