"""The SQLite file of samples, days and incidents. Each change is one transaction, so it is stored whole or not at all.

A sample is added to its UTC day as it is stored, so dropping it later changes no uptime. Times are Unix seconds.
"""

import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from mcproof.model.errors import UsageError
from mcproof.model.files import is_stream
from mcproof.model.text import series

FORMAT_VERSION = 1
FAILURES_FOR_INCIDENT = 3
DAY = 86_400
_DAYS_KEPT = 400
#: A component that no round has selected for so long has left with its file, or with a change of filter.
_ABANDONED_AFTER = 2 * DAY
_APPLICATION_ID = int.from_bytes(b"mcpm")
_NO_STREAK = "failures = 0, failing_since = NULL, incident = NULL"
_TABLES = (
    """components (
        id INTEGER PRIMARY KEY, suite TEXT NOT NULL, server TEXT NOT NULL, name TEXT NOT NULL,
        position INTEGER, -- in the latest round that selected it; NULL once it is removed
        selected_at INTEGER, sampled_at INTEGER, is_measured INTEGER,
        failures INTEGER NOT NULL DEFAULT 0, failing_since INTEGER,
        incident INTEGER, -- the one that it has yet to recover from
        UNIQUE (suite, name))""",
    "samples (at INTEGER NOT NULL, component INTEGER NOT NULL, ms REAL) -- ms is NULL for a failure",
    """days (
        day INTEGER, component INTEGER, up INTEGER NOT NULL, down INTEGER NOT NULL, total_ms REAL NOT NULL,
        PRIMARY KEY (day, component)) WITHOUT ROWID""",
    """incidents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, started_at INTEGER NOT NULL, opened_at INTEGER NOT NULL,
        closed_at INTEGER, closed_by TEXT, note TEXT)""",
    "affected (incident INTEGER, component INTEGER, PRIMARY KEY (incident, component)) WITHOUT ROWID",
    "notifications (id INTEGER PRIMARY KEY, incident INTEGER NOT NULL, event TEXT NOT NULL) -- those still to be sent",
)


class Component(NamedTuple):
    suite: str
    server: str
    name: str


class Sample(NamedTuple):
    component: Component
    #: None if it could not be measured.
    is_up: bool | None
    ms: float


class IncidentEvent(NamedTuple):
    incident: int
    #: `opened` or `closed`.
    kind: str


def now() -> int:
    return int(time.time())


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Other processes wait until it ends. A missing or empty file becomes a store. Raises UsageError."""
    not_a_store = f"{path} is not a store of `mcproof monitor`, and was left as it is. Name another file."
    if is_stream(path):
        raise UsageError(not_a_store)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path.absolute(), timeout=30, isolation_level=None)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            if not path.stat().st_size:
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                for table in _TABLES:
                    db.execute(f"CREATE TABLE {table}")
                db.execute("CREATE INDEX samples_in_order ON samples (component, at, ms)")
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise UsageError(not_a_store)
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
                raise UsageError(
                    f"{path} has format version {version}, and this mcproof reads {FORMAT_VERSION}. Upgrade mcproof."
                )
            yield db
    except OSError as error:
        raise UsageError(f"cannot use {path}: {error.strerror}") from None
    except sqlite3.Error as error:
        is_foreign = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB
        raise UsageError(not_a_store if is_foreign else f"cannot use {path}: {error}") from None


def add_round(
    db: sqlite3.Connection, samples: Sequence[Sample], known: Collection[Component], *, notifies: bool
) -> list[IncidentEvent]:
    """Store a round. `known` has every test of the sampled suites, selected or not."""
    at = now()
    for position, sample in enumerate(samples):
        _add_sample(db, sample, position, at)
    events = list(_close_incidents(db, at, "recovery"))
    _remove_components(db, known, at)
    events += _close_incidents(db, at, "removal")
    events += _open_incidents(db, at)
    db.executemany("INSERT INTO notifications (incident, event) VALUES (?, ?)", events if notifies else [])
    _drop_old(db, at)
    return events


def _add_sample(db: sqlite3.Connection, sample: Sample, position: int, at: int) -> None:
    (suite, server, name), is_up, ms = sample
    if is_up is not None:
        db.execute("INSERT OR IGNORE INTO components (suite, server, name) VALUES (?, ?, ?)", sample.component)
    if not (row := db.execute("SELECT id FROM components WHERE suite = ? AND name = ?", (suite, name)).fetchone()):
        return
    values = {"id": row["id"], "at": at, "day": at // DAY, "up": is_up, "ms": round(ms, 1) if is_up else None}
    db.execute(
        """UPDATE components SET server = :server, position = :position, selected_at = :at,
        is_measured = :up IS NOT NULL WHERE id = :id""",
        values | {"server": server, "position": position},
    )
    if is_up is None:
        return
    db.execute("INSERT INTO samples VALUES (:at, :id, :ms)", values)
    db.execute(
        """INSERT INTO days VALUES (:day, :id, :up, NOT :up, coalesce(:ms, 0)) ON CONFLICT (day, component) DO UPDATE
        SET up = up + excluded.up, down = down + excluded.down, total_ms = total_ms + excluded.total_ms""",
        values,
    )
    # The clock may have been set back since the streak began.
    streak = _NO_STREAK if is_up else "failures = failures + 1, failing_since = min(coalesce(failing_since, :at), :at)"
    db.execute(f"UPDATE components SET sampled_at = :at, {streak} WHERE id = :id", values)


def _remove_components(db: sqlite3.Connection, known: Collection[Component], at: int) -> None:
    """Their days stay, for a test that comes back under its old name."""
    suites, tests = {each.suite for each in known}, {(each.suite, each.name) for each in known}
    for id, suite, name, selected_at in db.execute(
        "SELECT id, suite, name, selected_at FROM components WHERE position IS NOT NULL"
    ).fetchall():
        if (suite in suites and (suite, name) not in tests) or selected_at < at - _ABANDONED_AFTER:
            db.execute(f"UPDATE components SET position = NULL, {_NO_STREAK} WHERE id = ?", (id,))


def _open_incidents(db: sqlite3.Connection, at: int) -> Iterator[IncidentEvent]:
    """A component joins an incident that opened while it was failing too, so that one outage is one incident."""
    for component, since in db.execute(
        "SELECT id, failing_since FROM components WHERE failures >= ? AND incident IS NULL ORDER BY failing_since",
        (FAILURES_FOR_INCIDENT,),
    ).fetchall():
        query = "SELECT max(id) FROM incidents WHERE closed_at IS NULL AND opened_at >= ?"
        if (incident := db.execute(query, (since,)).fetchone()[0]) is None:
            incident = db.execute("INSERT INTO incidents (started_at, opened_at) VALUES (?, ?)", (since, at)).lastrowid
            yield IncidentEvent(incident or 0, "opened")
        db.execute("UPDATE components SET incident = ? WHERE id = ?", (incident, component))
        db.execute("INSERT OR IGNORE INTO affected VALUES (?, ?)", (incident, component))


def _close_incidents(db: sqlite3.Connection, at: int, cause: str) -> Iterator[IncidentEvent]:
    for id in _open_ids(db):
        if not db.execute("SELECT 1 FROM components WHERE incident = ?", (id,)).fetchone():
            db.execute(
                "UPDATE incidents SET started_at = min(started_at, ?), closed_at = ?, closed_by = ? WHERE id = ?",
                (at, at, cause, id),
            )
            yield IncidentEvent(id, "closed")


def _open_ids(db: sqlite3.Connection) -> list[int]:
    return [id for (id,) in db.execute("SELECT id FROM incidents WHERE closed_at IS NULL ORDER BY id")]


def _drop_old(db: sqlite3.Connection, at: int) -> None:
    db.execute("DELETE FROM samples WHERE component IN (SELECT id FROM components) AND at <= ?", (at - DAY,))
    # Days are counted, not dated, so that a clock which jumps ahead cannot empty the store.
    query = "SELECT DISTINCT day FROM days ORDER BY day DESC LIMIT 1 OFFSET ?"
    if last := db.execute(query, (_DAYS_KEPT,)).fetchone():
        db.execute("DELETE FROM days WHERE day <= ?", (last["day"],))
        db.execute("DELETE FROM incidents WHERE closed_at < ?", ((last["day"] + 1) * DAY,))
        for table in ("affected", "notifications"):
            db.execute(f"DELETE FROM {table} WHERE incident NOT IN (SELECT id FROM incidents)")


def put_note(db: sqlite3.Connection, note: str, incident: int | None) -> int:
    """Replace the note of an open incident, which need not be named if it is the only one. Raises UsageError."""
    if not (ids := _open_ids(db)):
        raise UsageError("No incident is open, and only an open one takes a note.")
    if incident is None and len(ids) == 1:
        incident = ids[0]
    if incident is None or incident not in ids:
        problem = "Several incidents are open" if incident is None else f"Incident {incident} is not open"
        raise UsageError(f"{problem}. Give --incident {series(list(map(str, ids)), 12, 'or')}.")
    db.execute("UPDATE incidents SET note = ? WHERE id = ?", (note or None, incident))
    return incident
