import pytest

from mcproof.wire.framing import EventReader


@pytest.mark.parametrize(
    ("stream", "priming_id"),
    [
        (b"id: a\ndata:\n\ndata: {}\n\n", "a"),
        (b": hello\n\nid: a\n\ndata: {}\n\n", "a"),
        (b"id: a\ndata: {}\n\nid: b\ndata:\n\n", None),
        (b"data:\n\n", None),
    ],
)
def test_only_a_first_event_with_an_id_and_no_data_primes_a_stream(stream, priming_id):
    reader = EventReader()
    reader.feed(stream)

    assert reader.priming_id == priming_id


def test_an_event_that_inherits_an_id_has_none_of_its_own():
    reader = EventReader()
    reader.feed(b"id: a\ndata: 1\n\ndata: 2\n\n")

    assert (reader.own_ids, reader.last_id) == (["a", None], "a")
