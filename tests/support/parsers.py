"""Feeds the wire's parsers."""

import json
from itertools import pairwise

from mcproof.wire.framing import EventReader, LineReader

REPLY = {"jsonrpc": "2.0", "id": 1, "result": {"items": [{"a": "é"}, {}]}}
LINE = json.dumps(REPLY, ensure_ascii=False).encode()
PRETTY = json.dumps(REPLY, indent=2).encode()


def chunked(data, at):
    return [data[start:end] for start, end in pairwise([0, *sorted(at), None])]


def frames_of(chunks, **limits):
    reader = LineReader(**limits)
    frames = [frame for chunk in chunks for frame in reader.feed(chunk)] + reader.finish()
    return [(frame.kind, frame.flaw, frame.raw) for frame in frames]


def events_of(chunks):
    reader = EventReader()
    return [event for chunk in chunks for event in reader.feed(chunk)], reader.last_id, reader.retry_ms
