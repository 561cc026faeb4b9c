"""What a server sends to a stub or to the stand-in: HTTP, TLS, DNS, and the complaints that change a guess."""

import asyncio
import contextlib
import copy
import gzip
import json
import socket
import ssl
import struct
import sys
from itertools import islice
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.model.upstream import UpstreamRequest
from mcproof.standin.certificates import authority
from mcproof.standin.shapes import Shapes
from mcproof.standin.stand_in import KnownApis, StandIn
from mcproof.standin.stub import StubServer

from support.properties import bytes_of, json_values, seeded, text_of
from support.suites import needs_linux

pytestmark = [pytest.mark.property, needs_linux]

LABELS = st.lists(st.from_regex(r"[a-z][a-z0-9]{0,20}", fullmatch=True), min_size=1, max_size=4)
HTTP = (
    *(b"GET ", b"POST ", b"CONNECT ", b"/", b"*", b"http://", b"[", b"?", b"%", b" HTTP/1.1\r\n", b"\r\n", b"Host: "),
    *(b"Content-Length: ", b"Transfer-Encoding: chunked\r\n", b"Content-Encoding: gzip\r\n", b"1", b"\xff", b"{"),
    *(b"\x16\x03\x01", b"Upgrade: websocket\r\nConnection: upgrade\r\n", b"Expect: 100-continue\r\n"),
)


@contextlib.asynccontextmanager
async def listening(stub):
    """Yield a port of the stub's, and assert that nothing reaches the loop's handler of exceptions."""
    escaped = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: escaped.append(context))
    await stub.serve(bound := socket.create_server(("127.0.0.1", 0)))
    try:
        yield bound.getsockname()[1]
    finally:
        await stub.close()
    assert escaped == []


async def send(port, data, *, is_whole=True, **tls):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, **tls)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(data)
        if not is_whole:
            writer.write_eof()
        return await reader.readline()


@seeded
@given(
    st.lists(st.text(min_size=1), max_size=3), st.dictionaries(st.text(min_size=1), st.text()), json_values(), st.data()
)
def test_a_stub_records_a_request_as_it_was_meant_however_it_is_framed(segments, query, value, data):
    target = "/x/" + "/".join(quote(each, safe="") for each in segments) + "?" + urlencode(query)
    head, body = f"POST {target} HTTP/1.1\r\nHost: a.invalid\r\n", json.dumps([value]).encode()
    if data.draw(st.booleans()):
        head, body = head + "Content-Encoding: gzip\r\n", gzip.compress(body)
    if size := data.draw(st.integers(0, 9)):
        chunks = [body[at : at + size] for at in range(0, len(body), size)]
        head += "Transfer-Encoding: chunked\r\n"
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))
    else:
        head += f"Content-Length: {len(body)}\r\n"

    async def received():
        async with listening(stub := StubServer()) as port:
            await send(port, f"{head}\r\n".encode() + body)
        return stub.requests

    (request,) = asyncio.run(received())
    assert (request["path"], request["query"], request["json"]) == ("/x/" + "/".join(segments), query, [value])


@seeded
@given(st.sampled_from([b"", b"POST /", b"POST / HTTP/1.1\r\nHost: a\r\n"]), bytes_of(*HTTP))
def test_the_stand_in_goes_on_answering_after_any_bytes(opening, noise):
    async def statuses():
        async with StandIn(KnownApis()).serving() as stub, listening(stub) as port:
            first = await send(port, opening + noise + b" HTTP/1.1\r\nHost: a\r\n\r\n", is_whole=False)
            return first, await send(port, b"GET /pets HTTP/1.1\r\nHost: a.invalid\r\n\r\n")

    first, second = asyncio.run(statuses())
    assert second == b"HTTP/1.1 200 OK\r\n" and b" 500 " not in (first or b"")


@seeded
@given(LABELS.map(".".join))
def test_a_client_that_checks_names_accepts_the_certificate_for_any_host(host):
    authority().configure_trust(trusting := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    async def status():
        async with listening(StubServer()) as port:
            return await send(port, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", ssl=trusting, server_hostname=host)

    assert asyncio.run(status()) == b"HTTP/1.1 404 Not Found\r\n"


@seeded
@given(st.binary(min_size=2, max_size=2), LABELS, st.sampled_from([1, 28, 65, 256, 257]), st.binary(max_size=20))
def test_the_resolver_repeats_the_question_and_gives_an_address_only_when_asked_for_one(id, labels, kind, rest):
    assert sys.platform == "linux"
    from mcproof.sandbox.launch import dns_answer

    question = b"".join(bytes([len(each)]) + each.encode() for each in labels) + struct.pack("!BHH", 0, kind, 1)
    answer = dns_answer(id + struct.pack("!5H", 0x100, 1, 0, 0, bool(rest)) + question + rest)
    assert struct.unpack("!2s5H", answer[:12]) == (id, 0x8180, 1, kind == 1, 0, 0)
    address = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 11, 0, 0, 1)
    assert answer[12:] == question + address * (kind == 1)
    assert len(dns_answer(rest)) <= len(rest) + 28


COMPLAINTS = (
    *("KeyError: 'owner'\n", "KeyError: 'items'\n", "a.items.map is not a function\n", "data.0.user: Required\n"),
    *("Expected array, received object at ", "owner", ".", "0", "²", "\n  ", "[type=list", "[type=model"),
    *('[{"path": ["a", 0, true], "expected": "object"}]', "cannot unmarshal object into Go value of type []a.B\n"),
)


@seeded
@given(st.lists(text_of(*COMPLAINTS, most=6), max_size=4))
def test_a_complaint_changes_no_reply_that_was_given_and_no_other_tools_guess(complaints):
    shapes, request = Shapes(), UpstreamRequest("GET", "https", "a.invalid", "/pets", {}, "")
    given_out = shapes.reply_to(request, "first")
    original = copy.deepcopy(given_out)
    for complaint in complaints:
        shapes.revise(request, "first", complaint)
    json.dumps(shapes.reply_to(request, "first"))
    assert given_out == original == Shapes().reply_to(request, "first")


@pytest.mark.parametrize(
    "complaint",
    ["".join(f"KeyError: 'k{n}cats'\n" for n in range(50)), "a.0.0.0.0.0.0.0.0.0.0.0: Expected array, received null"],
    ids=["members", "lists"],
)
def test_no_complaint_makes_a_guess_too_large_to_send(complaint):
    shapes, request = Shapes(), UpstreamRequest("GET", "https", "a.invalid", "/pets", {}, "")
    shapes.revise(request, "first", complaint)
    pieces = json.JSONEncoder().iterencode(shapes.reply_to(request, "first"))
    assert sum(1 for _ in islice(pieces, 5_000_000)) < 5_000_000
