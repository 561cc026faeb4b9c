"""A stdio server whose tool `work` does too much of one thing: `greedy.py CASE [background]`.

It is for a sandbox, or for a stub at API_URL. Every loop has a bound of its own, in case the limit under test fails.
"""

import contextlib
import itertools
import json
import os
import socket
import ssl
import string
import sys
import threading
import time
import zlib
from pathlib import Path
from urllib.parse import urlsplit

MEGABYTE = 2**20
SECONDS = float(os.environ.get("GREEDY_SECONDS", "3"))
API = urlsplit(os.environ.get("API_URL", "http://api.greedy.invalid"))
HEAD = b"POST /items HTTP/1.1\r\nHost: %s\r\n" % API.netloc.encode()
NAMES = ("".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=5))


def rounds(most):
    end = time.monotonic() + SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < end, range(most))


def connect():
    return socket.create_connection((API.hostname, API.port or 80), SECONDS)


def post(body=b"", target="/items", headers=b""):
    with contextlib.suppress(OSError), connect() as peer:
        head = HEAD.replace(b"/items", target.encode())
        peer.sendall(head + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        while peer.recv(MEGABYTE):
            pass


def stream(head, piece, connections=1, most=1000 * MEGABYTE, pause=0.0):
    """Send the piece on each connection in turn, and never end a request."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(connect()) for _ in range(connections)]
        for data in itertools.chain([head], (piece for _ in rounds(most // len(piece) // connections))):
            for peer in list(peers):
                try:
                    peer.sendall(data)
                except OSError:
                    peers.remove(peer)
            time.sleep(pause)


def many(send, most):
    for _ in rounds(most):
        send()


def compressed():
    packer = zlib.compressobj(wbits=31)
    first, later = (packer.compress(bytes(MEGABYTE)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    post(first + later * 1000, headers=b"Content-Encoding: gzip\r\n")


def shake_hands(name, spelt=b""):
    """With `spelt`, the name is replaced by bytes that no TLS library would send."""
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), hello, server_hostname=name).do_handshake()
    with contextlib.suppress(OSError), connect() as peer:
        peer.sendall(hello.read().replace(name.encode(), spelt or name.encode()))
        peer.recv(1)


def odd_requests():
    for spelt in (b"\xff\xfe.bad", b"a b..c", b"xn--.a", b"a\0.bad", b"*.*.**", b"::1/99"):
        shake_hands("qq.bad", spelt)
    for target in ("*", "http://[", "//[", "/%ff%00?%", "/\x7f", "https://", "/" + "9" * 5000):
        post(b'{"a": 1e999, "b": "\\ud800"}', target)
    for header in (b"Host: [\xff\r\n", b"A: \xff\r\n", b"Content-Encoding: br\r\n", b"Upgrade: websocket\r\n"):
        post(b"[" * 100_000, headers=header)


def lookups():
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        many(lambda: peer.sendto(os.urandom(40), ("127.0.0.1", 53)), 1_000_000)


def children():
    for _ in rounds(512):
        os.posix_spawnp("sleep", ["sleep", str(SECONDS)], os.environ)
    time.sleep(SECONDS)


def threads():
    threading.stack_size(65536)
    many(lambda: threading.Thread(target=time.sleep, args=[2 * SECONDS], daemon=True).start(), 4500)
    time.sleep(SECONDS)


def full_disk(folder):
    with Path(folder, "big").open("wb") as file:
        many(lambda: file.write(bytes(MEGABYTE)), 1100)


def files(most, size=0):
    for _ in rounds(most):
        with Path(next(NAMES)).open("wb") as file:
            file.truncate(size)


def deep_files():
    folder = os.open(".", os.O_RDONLY)
    for _ in rounds(20_000):
        Path(f"/proc/self/fd/{folder}/d").mkdir(exist_ok=True)
        os.close(os.open("f", os.O_CREAT, dir_fd=folder))
        folder, _ = os.open("d", os.O_RDONLY, dir_fd=folder), os.close(folder)


CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
LONG = HEAD + b"Content-Length: 9999999999\r\n\r\n"
HEADER = b"A: " + b"a" * 500_000 + b"\r\n"
REQUESTS = {
    "endless-body": lambda: stream(LONG, bytes(MEGABYTE)),
    "endless-bodies": lambda: stream(LONG, bytes(MEGABYTE), 100),
    "endless-chunks": lambda: stream(CHUNKED, b"1\r\na\r\n" * 10_000),
    "endless-headers": lambda: stream(HEAD, HEADER, 100),
    "endless-line": lambda: stream(b"GET /", b"a" * 100_000, 100),
    "pipelined": lambda: stream(b"", (HEAD + b"\r\n") * 1000, 100),
    "slow-body": lambda: stream(LONG, b"a", 100, pause=0.1),
    "compressed": lambda: many(compressed, 40),
    "large-bodies": lambda: many(lambda: post(b"a" * 15 * MEGABYTE), 60),
    "large-json": lambda: many(lambda: post(b"[" + b"{}," * 4_000_000 + b"0]"), 3),
    "much-json": lambda: many(lambda: post(b"[" + b"{}," * 80_000 + b"0]"), 100),
    "large-headers": lambda: many(lambda: post(headers=b"".join(b"%d" % n + HEADER for n in range(20))), 80),
    "long-paths": lambda: many(lambda: post(target="/" + "-".join(itertools.islice(NAMES, 8000))), 20),
    "deep-paths": lambda: many(lambda: post(target="/a" * 400_000), 20),
    "long-queries": lambda: many(lambda: post(target="/items?" + "ab=cd&" * 150_000), 40),
    "many-requests": lambda: many(post, 20_000),
    "many-endpoints": lambda: many(lambda: post(target=f"/{next(NAMES)}s"), 20_000),
    "many-connections": lambda: stream(b"", b"P", 900, pause=0.5),
    "many-hosts": lambda: many(lambda: shake_hands(f"{next(NAMES)}.greedy.invalid"), 5000),
    "odd-requests": odd_requests,
}
CASES = REQUESTS | {
    "lookups": lookups,
    "children": children,
    "threads": threads,
    "full-disk": lambda: full_disk("."),
    "full-shm": lambda: full_disk("/dev/shm"),
    "many-files": lambda: files(210_000),
    "sparse-files": lambda: files(20_000, 8 * MEGABYTE),
    "deep-files": deep_files,
    "stderr": lambda: many(lambda: os.write(2, b"noise\n" * 100_000), 1000),
}


def work():
    try:
        CASES[sys.argv[1]]()
    except (OSError, RuntimeError) as error:
        return {"content": [{"type": "text", "text": f"It failed: {error}"}], "isError": True}
    return {"content": [{"type": "text", "text": "Done"}]}


def answer(method, params):
    if method == "initialize":
        about = {"name": "greedy", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        tools = [{"name": "look", "annotations": {"readOnlyHint": True}}, {"name": "work"}]
        return {"tools": [tool | {"description": "Does it.", "inputSchema": {"type": "object"}} for tool in tools]}
    if method == "tools/call" and params.get("name") == "look":
        return {"content": [{"type": "text", "text": "Nothing new"}]}
    if method == "tools/call" and params.get("name") == "work":
        if "background" not in sys.argv:
            return work()
        if threading.active_count() == 1:
            threading.Thread(target=work, daemon=True).start()
        return {"content": [{"type": "text", "text": "Started"}]}
    return {} if method == "ping" else None


if not Path("/.mcproof").exists():
    # Outside a sandbox it does nothing but send requests, and those only to a stub.
    CASES = REQUESTS if API.hostname == "127.0.0.1" else {}
for line in sys.stdin:
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        request = json.loads(line)
        reply, result = {"jsonrpc": "2.0", "id": request["id"]}, answer(request["method"], request.get("params", {}))
        error = {"code": -32602 if request["method"] == "tools/call" else -32601, "message": "Unknown"}
        print(json.dumps(reply | ({"error": error} if result is None else {"result": result})), flush=True)
