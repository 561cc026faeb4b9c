import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.model.exchange import Flaw, Kind
from mcproof.model.values import same
from mcproof.wire.framing import decode, encode

from support.parsers import LINE, PRETTY, chunked, frames_of
from support.properties import bytes_of, json_values, seeded

pytestmark = pytest.mark.property

cuts = st.lists(st.integers(0, 300), max_size=12)
stdouts = bytes_of(LINE + b"\n", LINE, PRETTY + b"\n", b"\n", b"\r\n", b"{\n", b"}", b"x" * 90)
replies = json_values().map(lambda value: {"jsonrpc": "2.0", "id": 1, "result": value})


@seeded
@given(json_values())
def test_any_value_is_encoded_on_one_line_and_decoded_unchanged(value):
    frame = decode(encode(value))
    assert b"\n" not in frame.raw
    assert frame.flaw is None
    assert same(frame.value, value)


@seeded
@given(st.binary() | stdouts)
def test_any_bytes_are_decoded_to_a_frame_that_keeps_them(raw):
    assert decode(raw).raw == raw


@seeded
@given(stdouts, cuts, st.sampled_from([80, 10_000]), st.sampled_from([1, 200]))
def test_any_chunking_of_stdout_gives_the_same_frames(data, at, limit, most_strays):
    limits = {"limit": limit, "most_strays": most_strays}
    assert frames_of(chunked(data, at), **limits) == frames_of([data], **limits)


@seeded
@given(stdouts, st.sampled_from([1, 200]))
def test_a_message_on_its_own_line_is_read_whatever_came_before(noise, most_strays):
    assert frames_of([noise, b"\n", LINE, b"\n"], most_strays=most_strays)[-1] == (Kind.RESPONSE, None, LINE)


@seeded
@given(stdouts, cuts)
def test_within_the_limits_no_byte_is_lost(data, at):
    frames = frames_of(chunked(data, at))
    assert b"\n".join(raw for _, _, raw in frames) == data.removesuffix(b"\n")


@seeded
@given(replies, st.sampled_from([1, 2, "\t"]), cuts)
def test_any_pretty_printed_reply_is_one_frame(reply, indent, at):
    data = json.dumps(reply, indent=indent).encode()
    assert frames_of(chunked(data + b"\n", at)) == [(Kind.RESPONSE, Flaw.SEVERAL_LINES, data)]
