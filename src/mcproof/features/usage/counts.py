"""Counts the tool calls in recordings, a line at a time. Of a call it keeps only names and figures."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mcproof.features.load.statistics import Histogram
from mcproof.features.recording.format import OUTCOME_OF_ENDING, Line, outcome_of, stream_recording
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.replies import ReplyKind, classify
from mcproof.model.text import clip, count
from mcproof.model.values import JsonObject, as_object, as_text, is_number, objects_in
from mcproof.wire.http_json import http_reply

FORMAT = 1
#: What the calls are counted by, each with the members that name one of its rows.
GROUPS = {"day": ("day",), "tool": ("server", "tool"), "client": ("client",), "outcome": ("outcome",)}

#: A client can make up names without end. Past this many, those that no server lists share a row.
_MOST_NAMES = 1000
_OTHERS = "(others)"
_LONGEST_NAME = 128
#: A request for input is one round of a call that goes on.
_NO_ERRORS = (ReplyKind.SUCCESS, ReplyKind.NEEDS_INPUT)
#: As in `load`: quick refusals would flatter the percentiles, and so would leaving out the calls that were given up.
_GIVEN_UP = (Outcome.UNAWAITED, Outcome.TIMED_OUT, Outcome.STILL_WORKING)


class _Row:
    def __init__(self) -> None:
        self.kinds: Counter[ReplyKind] = Counter()
        self._times = Histogram()
        self._replies = self._bytes = self._largest = 0

    def add(self, kind: ReplyKind, milliseconds: float | None, size: int | None) -> None:
        self.kinds[kind] += 1
        if milliseconds is not None:
            self._times.add(milliseconds / 1000)
        if size is not None:
            self._replies, self._bytes, self._largest = self._replies + 1, self._bytes + size, max(self._largest, size)

    def as_json(self) -> JsonObject:
        sizes = self._replies and {"mean": self._bytes // self._replies, "max": self._largest, "total": self._bytes}
        return {
            "calls": self.kinds.total(),
            "errors": sum(number for kind, number in self.kinds.items() if kind not in _NO_ERRORS),
            "outcomes": {kind.name.lower(): self.kinds[kind] for kind in ReplyKind if kind in self.kinds},
            "latency": self._times.measures() or None,
            "reply_bytes": sizes or None,
        }


class _Usage:
    def __init__(self) -> None:
        self.total = _Row()
        self.rows: dict[str, dict[tuple[str, ...], _Row]] = {group: defaultdict(_Row) for group in GROUPS}
        #: Every tool that each server ever listed. None for a server with no list.
        self.listed: dict[str, set[str] | None] = {}
        self.undated = 0

    def add(self, line: Line) -> None:
        server = line["server"]
        listed = self.listed.setdefault(server, None)
        tools = as_object(line.get("result")).get("tools")
        if line["method"] == "tools/list" and isinstance(tools, list):
            self.listed[server] = {*(listed or ()), *filter(None, map(_name, objects_in(tools)))}
        elif line["method"] == "tools/call" and not line.get("notification"):
            self._add_call(line, server, listed or set())

    def _add_call(self, line: Line, server: str, listed: set[str]) -> None:
        exchange = Exchange({}, Intent(), outcome=OUTCOME_OF_ENDING.get(line.get("ended", ""), Outcome.ANSWERED))
        exchange.reply = outcome_of(line) or None
        exchange.http = http_reply(line["http"]) if "http" in line else None
        kind, taken = classify(exchange).kind, line.get("latency_ms")
        is_timed = (kind is ReplyKind.SUCCESS or exchange.outcome in _GIVEN_UP) and is_number(taken)
        milliseconds = taken if is_timed and 0 <= line["latency_ms"] < 1e15 else None
        size = _size(exchange.reply) if exchange.reply else None
        day, tool = _day(line), _name(as_object(line.get("params")))
        self.undated += not day
        keys = {
            "day": (day,),
            "tool": (server, tool) if tool in listed else self._bounded("tool", server, tool),
            "client": self._bounded("client", clip(as_text(line.get("client")), _LONGEST_NAME)),
            "outcome": (kind.name.lower(),),
        }
        for row in (self.total, *(self.rows[group][key] for group, key in keys.items())):
            row.add(kind, milliseconds, size)

    def _bounded(self, group: str, *key: str) -> tuple[str, ...]:
        return key if key in self.rows[group] or len(self.rows[group]) < _MOST_NAMES else (*key[:-1], _OTHERS)

    def table(self, group: str) -> list[JsonObject]:
        """Return the rows: days in their order, and the others with the most calls first."""
        rows = sorted(self.rows[group].items(), key=lambda row: (group != "day" and -row[1].kinds.total(), row[0]))
        return [
            {name: value or None for name, value in zip(GROUPS[group], key, strict=True)} | row.as_json()
            for key, row in rows
        ]

    def never_called(self) -> JsonObject:
        return {
            server: None if tools is None else sorted(tool for tool in tools if (server, tool) not in self.rows["tool"])
            for server, tools in sorted(self.listed.items())
        }


def usage_of(paths: Iterable[Path]) -> JsonObject:
    """Return the report, as JSON. Raises UsageError."""
    usage = _Usage()
    remarks: list[str] = []
    files: dict[object, Path] = {}
    for path in paths:
        files.setdefault(_identity(path), path)
    for path in files.values():
        for line in stream_recording(path, remarks.append):
            if "method" in line:
                usage.add(line)
    if usage.undated:
        remarks.append(
            f"No day is known for {count(usage.undated, 'call')}. Only the proxy records the time, latency and client "
            "of a call, and its first release did not."
        )
    return {
        "format": FORMAT,
        "kind": "mcproof usage",
        "recordings": [path.as_posix() for path in files.values()],
        "total": usage.total.as_json(),
        **{f"by_{group}": usage.table(group) for group in GROUPS},
        "never_called": usage.never_called(),
        "remarks": remarks,
    }


def _identity(path: Path) -> object:
    """The same for every name of one file, where the file system has inodes."""
    with suppress(OSError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _name(holder: JsonObject) -> str:
    return clip(as_text(holder.get("name")), _LONGEST_NAME)


def _day(line: Line) -> str:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(as_text(line.get("at"))).astimezone(UTC).date().isoformat()
    return ""


def _size(reply: JsonObject) -> int:
    """The bytes of the result or the error, as JSON with no spaces."""
    texts = (json.dumps(value, ensure_ascii=False, separators=(",", ":")) for value in reply.values())
    return sum(len(text.encode(errors="replace")) for text in texts)
