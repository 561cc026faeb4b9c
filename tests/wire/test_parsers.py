import pytest

from mcproof.model.exchange import Flaw, Kind
from mcproof.model.values import MOST_VALUES
from mcproof.wire.framing import Event, EventReader, EventTooLarge, LineReader, decode, encode

from support.parsers import LINE, PRETTY, REPLY, chunked, events_of, frames_of


@pytest.mark.parametrize("value", ["\ud800", 10**30, -(10**30)], ids=ascii)
def test_values_that_the_fast_codec_may_refuse_survive_too(value):
    assert decode(encode([value])).value == [value]


@pytest.mark.parametrize(
    ("member", "flaw"),
    [
        (b"1e999", None),
        (b'"\\udc00"', None),
        (b"9" * 5000, None),
        (b'"NaN"', None),
        (b"NaN", Flaw.NOT_A_NUMBER),
        (b"-Infinity", Flaw.NOT_A_NUMBER),
        (b'"\xff"', Flaw.NOT_UTF8),
        (b'"a\tb"', Flaw.NOT_JSON),
    ],
    ids=lambda part: repr(part)[:20],
)
def test_a_flawed_response_is_still_read_and_an_odd_one_has_no_flaw(member, flaw):
    frame = decode(b'{"jsonrpc":"2.0","id":1,"result":{"a":%s}}' % member)
    assert (frame.flaw, frame.kind, frame.value["id"]) == (flaw, Kind.RESPONSE, 1)


@pytest.mark.parametrize(("depth", "flaw"), [(300, None), (301, Flaw.TOO_LARGE), (200_000, Flaw.TOO_LARGE)])
def test_nesting_beyond_our_depth_is_our_limit_and_not_bad_json(depth, flaw):
    assert decode(b"[[]," + b"[" * (depth - 1) + b"]" * depth).flaw is flaw


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ({"id": 1, "result": {}}, Kind.RESPONSE),
        ({"jsonrpc": "2.0", "id": None, "method": "ping"}, Kind.REQUEST),
        ({"method": "notifications/message"}, Kind.NOTIFICATION),
        ([REPLY], Kind.BATCH),
        ([], Kind.OTHER),
        ({"id": 7, "method": "GET", "status": 200}, Kind.OTHER),
        ({"level": 50, "error": "no"}, Kind.OTHER),
    ],
)
def test_a_message_is_told_from_a_structured_log_line(value, kind):
    assert decode(encode(value)).kind is kind


def test_a_pretty_printed_message_is_one_frame():
    assert frames_of([PRETTY, b"\n"]) == [(Kind.RESPONSE, Flaw.SEVERAL_LINES, PRETTY)]


def test_only_a_newline_ends_a_line():
    line = '{"jsonrpc":"2.0",\r"method":"a\u2028b\x85"}'.encode()
    assert frames_of([line, b"\n"]) == [(Kind.NOTIFICATION, None, line)]


@pytest.mark.parametrize("at", [[], [50, 100, 150, 200]])
def test_an_overlong_line_is_dropped_once_and_the_next_is_read(at):
    frames = frames_of(chunked(b"x" * 250 + b"\n" + LINE + b"\n", at), limit=80)
    assert [flaw for _, flaw, _ in frames] == [Flaw.TOO_LARGE, None]


def test_a_message_with_no_newline_waits_until_the_stream_ends():
    reader = LineReader()
    assert (reader.feed(LINE), reader.unfinished) == ([], LINE)
    assert [frame.value for frame in reader.finish()] == [REPLY]


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_events_are_read_byte_by_byte_with_any_line_end(end):
    data = end.join([b"\xef\xbb\xbfevent: endpoint", b"data: a", b": comment", b"data:  b:c", b"", b"data:d", b"", b""])
    assert events_of(chunked(data, range(len(data))))[0] == [Event("endpoint", b"a\n b:c"), Event("message", b"d")]


def test_only_a_finished_event_moves_the_point_to_resume_from():
    assert events_of([b"id: 1\nretry: 50\nretry: soon\n\nid: \0\n\nid: 2\ndata: cut"]) == ([], "1", 50)


@pytest.mark.parametrize("data", [b"data: " + b"x" * 100, b"data:\n" * 100])
def test_an_event_that_never_ends_is_refused_at_the_limit(data):
    with pytest.raises(EventTooLarge):
        EventReader(limit=50).feed(data)


def test_the_event_after_one_that_was_too_large_is_read():
    reader = EventReader(limit=80)
    with pytest.raises(EventTooLarge):
        reader.feed(b"data: " + b"x" * 100)
    rest = [b"x" * 100, b"\n", b"data: of the same event\n\ndata: next\n\n"]
    assert [event.data for chunk in rest for event in reader.feed(chunk)] == [b"next"]


def test_too_many_values_are_beyond_our_limit_but_commas_in_text_are_none():
    assert decode(b"[" + b"0," * (MOST_VALUES + 1) + b"0]").flaw is Flaw.TOO_LARGE
    assert decode(b'["\\"' + b"," * (MOST_VALUES + 1) + b'"]').flaw is None


def test_a_flood_of_stray_lines_is_cut_short_until_the_next_message():
    frames = frames_of([b"a\n" * 10, b'["jsonrpc"]\n', LINE, b"\nb\n", b"c\n" * 10, PRETTY], most_strays=2)
    assert [raw for _, _, raw in frames] == [b"a", b"a", LINE, b"b", b"c", PRETTY]


def test_lines_that_keep_looking_like_a_messages_end_are_given_up_on():
    frames = frames_of([b'{\n"a"\n', b"}\n" * 2000])
    assert 1 < len(frames) < 2000 and {flaw for _, flaw, _ in frames} == {Flaw.NOT_JSON}
