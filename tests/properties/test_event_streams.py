import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.wire.framing import Event, EventReader, EventTooLarge

from support.parsers import chunked, events_of
from support.properties import bytes_of, seeded

pytestmark = pytest.mark.property

cuts = st.lists(st.integers(0, 80), max_size=20)
streams = bytes_of(b"data: a\n\n", b"data:", b"event: e", b"id: 1", b": c", b"\n", b"\r", b"\r\n", b"\xef\xbb\xbf")
lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8)
events = st.tuples(lines.filter(bool), st.lists(lines, min_size=1, max_size=3))


@seeded
@given(streams, cuts)
def test_any_chunking_of_an_event_stream_gives_the_same_events(data, at):
    assert events_of(chunked(data, at)) == events_of([data])


@seeded
@given(st.lists(events, max_size=4), st.sampled_from(["\n", "\r", "\r\n"]), lines, cuts)
def test_events_read_back_as_written_with_any_line_end_and_comments_between(written, end, comment, at):
    fields = [[f"event: {name}", f":{comment}", *(f"data: {line}" for line in data), ""] for name, data in written]
    stream = "".join(line + end for event in fields for line in event).encode()
    assert events_of(chunked(stream, at))[0] == [Event(name, "\n".join(data).encode()) for name, data in written]


@seeded
@given(streams, st.integers(0, 300), cuts)
def test_an_event_is_read_whatever_came_before_however_large(noise, size, at):
    reader = EventReader(limit=100)
    for chunk in chunked(noise + b"data: " + b"x" * size, at):
        with contextlib.suppress(EventTooLarge):
            reader.feed(chunk)
    assert reader.feed(b"\n\ndata: last\n\n")[-1] == Event("message", b"last")
