"""Runs `mcproof monitor` on a suite whose tests fail on demand, by a clock that the test sets.

Test files get the fixture with `from support.monitoring import monitor as monitor`, beside that of `suite`.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mcproof.features.monitor import store

from support.recordings import invoke

NOON = int(datetime(2030, 3, 10, 12, tzinfo=UTC).timestamp())
#: Each test fails if the variable of its name is set.
SUITE = """
tools:
  - {name: a, tool: env, args: {name: DOWN_a}, expect: {text: ""}}
  - {name: b, tool: env, args: {name: DOWN_b}, expect: {text: ""}}
"""


class Monitor:
    def __init__(self, monkeypatch):
        self.time = NOON
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(store, "now", lambda: self.time)

    def command(self, *arguments):
        return invoke("monitor", "--page", "page", *arguments)

    def once(self, *arguments, down=""):
        """Each is a minute after the one before. `down` has the names of the tests that fail."""
        self.time += 60
        for name in "ab":
            self._monkeypatch.setenv(f"DOWN_{name}", "the reply of the server" if name in down else "")
        return self.command("--once", *arguments)

    def rounds(self, *downs, notifies=False, every=60):
        """Store rounds as `once` would, but start no server. The page is as it was."""
        components = [store.Component("mcproof.yml", "puppet", name) for name in "ab"]
        with store.transaction(Path("monitor.db")) as db:
            for down in downs:
                self.time += every
                samples = [store.Sample(each, each.name not in down, 5) for each in components]
                store.add_round(db, samples, components, notifies=notifies)

    @property
    def status(self):
        return json.loads(Path("page/status.json").read_text())

    @property
    def html(self):
        return Path("page/index.html").read_text()

    def each(self, key):
        return {component["name"]: component[key] for component in self.status["components"]}

    def incidents(self):
        """Oldest first: the names of its components, and what closed it."""
        incidents = sorted(self.status["incidents"], key=lambda each: each["id"])
        return [("".join(each["name"] for each in one["components"]), one["closed_by"]) for one in incidents]

    def query(self, sql):
        with closing(sqlite3.connect("monitor.db")) as db:
            return db.execute(sql).fetchall()


@pytest.fixture
def monitor(suite, monkeypatch):
    monkeypatch.delenv("MCPROOF_NOTIFY", raising=False)
    suite.write(SUITE)
    return Monitor(monkeypatch)
