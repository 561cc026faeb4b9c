"""Reads the store as JSON: `status.json`, from which the page is made too, and the posts of `--notify`."""

import json
import sqlite3
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from mcproof.display.figures import percentile
from mcproof.features.monitor import store
from mcproof.model.errors import UsageError
from mcproof.model.server import Server
from mcproof.model.text import series
from mcproof.model.values import JsonObject
from mcproof.redaction.secrets import MASK

#: In both files of a page, to tell them from a user's own.
GENERATOR = "mcproof monitor"
_DAYS_SHOWN = 90
_CLOSED_INCIDENTS_SHOWN = 50
_NOTIFY_TIMEOUT = 10
#: The most to send after one round, so that a backlog does not hold up the next.
_MOST_POSTS = 10


def status_of(db: sqlite3.Connection) -> JsonObject:
    today = store.now() // store.DAY
    days = range(today - _DAYS_SHOWN + 1, today + 1)
    rows = db.execute("SELECT * FROM components WHERE position IS NOT NULL ORDER BY suite, position, id").fetchall()
    components = [_component(db, row, days) for row in rows]
    states = {each["status"] for each in components}
    incidents = db.execute(
        """SELECT id FROM incidents WHERE closed_at IS NULL OR id IN
        (SELECT id FROM incidents WHERE closed_at >= ? ORDER BY id DESC LIMIT ?)
        ORDER BY closed_at IS NULL DESC, id DESC""",
        (days[0] * store.DAY, _CLOSED_INCIDENTS_SHOWN),
    ).fetchall()
    return {
        "generator": GENERATOR,
        "version": 1,
        "status": next((state for state in ("down", "failing", "unknown", "up") if state in states), "unknown"),
        "sampled_at": _time(max((row["sampled_at"] for row in rows), default=None)),
        "components": components,
        "incidents": [_incident(db, id) for (id,) in incidents],
    }


def _component(db: sqlite3.Connection, row: sqlite3.Row, shown: range) -> JsonObject:
    query = "SELECT day, up, down, total_ms FROM days WHERE day BETWEEN ? AND ? AND component = ?"
    days = {day: counts for day, *counts in db.execute(query, (shown[0], shown[-1], row["id"]))}
    query = "SELECT ms FROM samples WHERE component = ? AND at > ? AND ms IS NOT NULL ORDER BY ms"
    times = [ms for (ms,) in db.execute(query, (row["id"], store.now() - store.DAY))]
    status = (
        "down" if row["incident"] else "unknown" if not row["is_measured"] else "failing" if row["failures"] else "up"
    )
    return {
        **{key: row[key] for key in ("name", "server", "suite")},
        "status": status,
        "sampled_at": _time(row["sampled_at"]),
        **_totals(*map(sum, zip(*days.values(), strict=True))),
        **{f"p{rank}_ms": percentile(times, rank) if times else None for rank in (50, 95)},
        "days": [{"date": str(_time(day * store.DAY))[:10], **_totals(*days.get(day, ()))} for day in shown],
    }


def _totals(up: int = 0, down: int = 0, total_ms: float = 0) -> JsonObject:
    # Rounded down, so that 100 means no failure at all.
    uptime = up * 10_000 // (up + down) / 100 if up + down else None
    return {
        "uptime": uptime,
        "samples": up + down,
        "failures": down,
        "mean_ms": round(total_ms / up, 1) if up else None,
    }


def _incident(db: sqlite3.Connection, id: int) -> JsonObject:
    row = db.execute("SELECT * FROM incidents WHERE id = ?", (id,)).fetchone()
    affected = db.execute(
        """SELECT name, server, suite FROM affected JOIN components ON id = component
        WHERE affected.incident = ? ORDER BY suite, position, id""",
        (id,),
    )
    return {
        "id": id,
        "components": list(map(dict, affected)),
        "started_at": _time(row["started_at"]),
        "closed_at": _time(row["closed_at"]),
        "closed_by": row["closed_by"],
        "seconds": max((row["closed_at"] or store.now()) - row["started_at"], 0),
        "note": row["note"],
    }


def _time(seconds: int | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def announcement(db: sqlite3.Connection, event: store.IncidentEvent) -> JsonObject:
    incident = _incident(db, event.incident)
    names = series([f"“{each['name']}”" for each in incident["components"]], 4)
    if servers := series(sorted({each["server"] for each in incident["components"]} - {""})):
        names += f" on {servers}"
    if event.kind == "opened":
        what = f"{names} began to fail at {incident['started_at']}"
    elif incident["closed_by"] == "removal":
        what = f"no failing test is left to sample, of {names}"
    else:
        what = f"{names} recovered at {incident['closed_at']}"
    return {"text": f"Incident {event.incident} {event.kind}: {what}.", "event": event.kind, "incident": incident}


async def send_notifications(path: Path, url: str) -> None:
    """Post those that wait, oldest first. One that fails waits on, with those after it. Raises UsageError."""
    from mcproof.wire.http_session import Unreachable, fetch

    with store.transaction(path) as db:
        rows = db.execute("SELECT id, incident, event FROM notifications ORDER BY id LIMIT ?", (_MOST_POSTS,))
        waiting = {id: announcement(db, store.IncidentEvent(*event)) for id, *event in rows.fetchall()}
    for id, body in waiting.items():
        # Slack reads `<...>` in `text` as a link or a mention.
        data = json.dumps({**body, "text": escape(body["text"], quote=False)}).encode()
        headers = {"Content-Type": "application/json"}
        try:
            reply = await fetch(Server(url=url), "POST", url, _NOTIFY_TIMEOUT, headers=headers, data=data, body_limit=0)
            if reply.status >= 300:
                raise Unreachable(f"it answered HTTP {reply.status}")
        except Unreachable as error:
            reason = str(error).replace(url, MASK)
            raise UsageError(f"the --notify URL took no post: {reason}. It is tried again after each round.") from None
        with store.transaction(path) as db:
            db.execute("DELETE FROM notifications WHERE id = ?", (id,))
