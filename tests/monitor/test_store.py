"""The store keeps what it has: over years, between processes, and through a kill or a full disk."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.monitoring import monitor as monitor
from support.plain import MCPROOF
from support.suites import needs_linux
from support.suites import suite as suite

DAY = 86_400
#: Stores one sample in each of so many transactions. With `die`, it is killed inside a last one, which is so large
#: that a part of it has reached the file.
WRITER = """
import os, sys
from pathlib import Path
from mcproof.features.monitor import store
store.now = lambda: int(sys.argv[1])
sample = store.Sample(store.Component("mcproof.yml", "puppet", "a"), False, 0)
for _ in range(int(sys.argv[2])):
    with store.transaction(Path("monitor.db")) as db:
        store.add_round(db, [sample], [], notifies=True)
if "die" in sys.argv:
    with store.transaction(Path("monitor.db")) as db:
        db.execute("PRAGMA cache_size = 1")
        store.add_round(db, [sample] * 2000, [], notifies=True)
        os.kill(os.getpid(), 9)
"""


def writer(*arguments):
    return subprocess.Popen([sys.executable, "-c", WRITER, *map(str, arguments)])


def test_old_samples_are_dropped_and_so_are_days_and_incidents_after_400_days(monitor):
    monitor.rounds("a", "a", "a", "", notifies=True)
    monitor.rounds(*[""] * 399, every=DAY)
    assert monitor.query("SELECT count(*) FROM incidents") == [(1,)]

    monitor.time += DAY
    monitor.once()

    counts = {"samples": 2, "days": 800, "incidents": 0, "affected": 0, "notifications": 0}
    assert {table: monitor.query(f"SELECT count(*) FROM {table}")[0][0] for table in counts} == counts
    assert monitor.each("samples") == {"a": 90, "b": 90}


def test_a_clock_that_jumps_ahead_for_a_round_drops_no_day(monitor):
    monitor.rounds("a", "")
    monitor.time += 5000 * DAY
    monitor.rounds("")
    monitor.time -= 5000 * DAY
    monitor.once()

    assert monitor.each("samples") == {"a": 3, "b": 3}


def test_a_clock_that_is_set_back_in_an_outage_leaves_one_incident_that_starts_before_it_ends(monitor):
    monitor.rounds("ab", "ab")
    monitor.time -= 3600
    monitor.rounds("ab")
    monitor.time -= 3600
    monitor.once()

    (incident,) = monitor.status["incidents"]
    assert monitor.incidents() == [("ab", "recovery")] and incident["started_at"] <= incident["closed_at"]


@pytest.mark.corpus
def test_a_year_of_samples_each_minute_stays_small(monitor):
    for _ in range(365):
        monitor.rounds("a", "a", "a", *[""] * 1437)
    monitor.once()

    assert Path("monitor.db").stat().st_size < 500_000
    assert monitor.each("days")["a"][0] | {"date": ""} == {
        "date": "",
        "uptime": 99.79,
        "samples": 1440,
        "failures": 3,
        "mean_ms": 5,
    }


def test_samplers_at_once_lose_no_sample_and_open_one_incident(monitor):
    writers = [writer(monitor.time, 30) for _ in range(3)]
    assert [each.wait() for each in writers] == [0, 0, 0]
    monitor.once(down="a")

    assert monitor.each("failures")["a"] == 91 and monitor.incidents() == [("a", None)]
    assert monitor.query("SELECT event FROM notifications") == [("opened",)]


@needs_linux
@pytest.mark.parametrize("stored", [0, 2])
def test_a_kill_in_mid_write_loses_only_that_write(monitor, stored):
    assert writer(monitor.time, stored, "die").wait() == -signal.SIGKILL
    assert Path("monitor.db-journal").exists()

    assert monitor.once().exit_code == 0
    assert monitor.each("samples")["a"] == stored + 1 and monitor.query("PRAGMA integrity_check") == [("ok",)]


@needs_linux
def test_a_full_disk_is_an_error_that_leaves_the_store_and_the_page_as_they_were(monitor, suite):
    import resource

    monitor.once()
    before = Path("monitor.db").read_bytes(), monitor.html
    suite.plain.log.unlink()

    full = subprocess.run(
        # Without -B, Python would keep the part of a bytecode file that fits, and fail to import it ever after.
        [sys.executable, "-B", *MCPROOF[1:], "monitor", "--once", "--page", "page"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
        capture_output=True,
        text=True,
        check=False,
    )

    assert full.returncode == 2 and "cannot use monitor.db" in full.stderr and "2 passed" in full.stdout
    assert (Path("monitor.db").read_bytes(), monitor.html) == before
    assert monitor.once().exit_code == 0 and monitor.each("samples") == {"a": 2, "b": 2}


def test_a_page_that_cannot_be_written_loses_no_sample(monitor):
    Path("page/index.html").mkdir(parents=True)

    done = monitor.once()

    assert done.exit_code == 2 and "cannot write" in done.stderr and len(monitor.query("SELECT * FROM samples")) == 2


def execute(sql):
    with closing(sqlite3.connect("monitor.db")) as db:
        db.execute(sql)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda _: Path("monitor.db").write_text("notes\n" * 500), "is not a store"),
        (lambda _: Path("monitor.db").write_text("x"), "is not a store"),
        (lambda _: execute("CREATE TABLE orders (id)"), "is not a store"),
        (lambda monitor: (monitor.rounds(""), execute("PRAGMA user_version = 2")), "format version 2"),
        (lambda monitor: (monitor.rounds(""), os.truncate("monitor.db", 9000)), "malformed"),
    ],
    ids=["text", "one byte", "another database", "newer", "cut short"],
)
def test_a_file_that_is_no_store_of_this_version_is_refused_unharmed(monitor, suite, make, said):
    make(monitor)
    before = Path("monitor.db").read_bytes()

    done = monitor.once()

    assert done.exit_code == 2 and said in done.stderr
    assert Path("monitor.db").read_bytes() == before and not suite.starts


@needs_linux
def test_a_device_is_no_store(monitor):
    assert "is not a store" in monitor.once("--store", os.devnull).stderr
