"""The HTTP servers that we run take long URLs, and print nothing about a request that is not HTTP."""

import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from support.plain import MCPROOF
from support.suites import needs_linux
from support.suites import suite as suite

#: Sends each request to the port on loopback, and prints the status of the first.
SENDER = r"""
import contextlib, socket, sys
host, post = b"Host: localhost\r\n", b"POST /mcp HTTP/1.1\r\nContent-Type: application/json\r\n"
for number, request in enumerate([
    b"GET /mcp?q=" + b"a" * 100_000 + b" HTTP/1.1\r\n" + host + b"\r\n",
    b"GET /" + b"a" * 2_000_000 + b" HTTP/1.1\r\n" + host + b"\r\n",
    b"GET /mcp HTTP/1.1\r\n" + host + b"no colon\r\n\r\n",
    b"GET /a b\x00 HTTP/1.1\r\n\r\n",
    b"GET http://[ HTTP/1.1\r\n" + host + b"\r\n",
    b"GET http://localhost:port/ HTTP/1.1\r\n" + host + b"\r\n",
    b"GET /mcp HTTP/1.1\r\nHost: \xff:x\r\n\r\n",
    post + host + b"Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc",
    post + host + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
]):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=5) as peer, contextlib.suppress(OSError):
        peer.sendall(request)
        status = peer.recv(12)[-3:].decode()
        print(status, end="") if number == 0 else None
"""


def test_a_stub_answers_a_long_url_and_prints_no_traceback(suite):
    Path("send.py").write_text(SENDER)
    suite.write("""
        stubs: {api: {routes: [{path: /mcp}]}}
        setup: [{run: ['${python}', send.py, '${stubs.api.port}'], capture: {status: stdout}}]
        tools: [{name: a, tool: mirror, args: {s: '${status}'}, expect: {target: json.s, matcher: {exact: '200'}}}]
    """)
    done = suite.cli()
    assert (done.returncode, done.stderr) == (0, "")


@needs_linux
def test_the_mock_and_the_proxy_print_no_traceback(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = ["mock", "--tools-from", Path(__file__).with_name("birds.yml"), "--http", "0"]
    processes = []
    try:
        for _ in ("mock", "proxy"):
            processes.append(subprocess.Popen([*MCPROOF, *command], **pipes))
            url = processes[-1].stdout.readline().strip()
            sent = subprocess.check_output([sys.executable, "-c", SENDER, str(urlsplit(url).port)], text=True)
            assert sent == "405"
            command = ["proxy", url]
    finally:
        for process in reversed(processes):
            process.send_signal(signal.SIGTERM)
    assert not [said for process in processes if "Traceback" in (said := process.communicate()[1])]
