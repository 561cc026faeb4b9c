"""`run --record-upstream` and `--replay-upstream`, with a "real API" on loopback."""

import asyncio
import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mcproof import api
from mcproof.redaction.secrets import Secrets

from support.recordings import invoke
from support.senders import sending, wrapper
from support.suites import passed, verdicts
from support.suites import suite as suite

CASSETTE = Path("upstream.json")
KEY, PICTURE = "k3yZq81LmNo47Xw", bytes(range(256))
JSON = {"Content-Type": "application/json"}
#: The body and the headers with which an API may give out a secret, which stands at the `@`.
ISSUED = {
    "form": (b"access_token=@&scope=repo", {}),
    "xml": (b"<Credentials><SessionToken>@</SessionToken></Credentials>", {}),
    "nested": (b'{"data": [{"token": {"value": "@"}}]}', JSON),
    "camel": (b'{"refreshToken": "@", "note": "keep @ safe"}', JSON),
    "key": (b'{"key": "@"}', JSON),
    "untyped": (b'{"api_key": "@"}', {}),
    "header": (b"", {"X-Subject-Token": "@"}),
    "link": (b"", {"Location": "https://files.invalid/a?X-Amz-Signature=@"}),
    "binary": (b"\xff\xfe" + KEY.encode(), {}),
}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        state = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        state.seen.append(self.path)
        headers, path = {"Content-Type": "application/json", "X-Request-Id": os.urandom(8).hex()}, self.path
        if path == "/oauth/token":
            state.issued += [os.urandom(12).hex(), os.urandom(12).hex()]
            reply = {"access_token": state.issued[-2], "key": "PROJ-1234"}
            headers["Set-Cookie"] = f"sid={state.issued[-1]}; Path=/"
        elif path == "/picture":
            reply, headers = PICTURE, {"Content-Type": "image/png"}
        elif path.startswith("/issue/"):
            state.issued.append(secret := f"Zq7{len(state.issued)}xT4mB9kLw2Vd8Rn5Yc3H")
            body, more = ISSUED[path.split("/")[2]]
            reply, headers = body.replace(b"@", secret.encode()), {k: v.replace("@", secret) for k, v in more.items()}
        elif path == "/count":
            reply = {"count": state.seen.count(path)}
        else:
            reply = {"echo": json.loads(body or "0"), "by": self.headers["Authorization"], "path": path}
        data = gzip.compress(reply if isinstance(reply, bytes) else json.dumps(reply).encode())
        self.send_response(state.status)
        for name, value in {**headers, "Content-Encoding": "gzip", "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def real(suite, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.issued, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def replay(suite, real, *names):
    before = len(real.seen)
    report = suite.again(replay_upstream=CASSETTE, filter=api.TestFilter(names=names))
    assert len(real.seen) == before
    return report


SHOP = """
    import datetime, functools, uuid
    API = os.environ["API"]

    @functools.cache
    def token():
        body = json.dumps({"client_secret": os.environ["SHOP_KEY"]})
        return json.loads(request("POST", API + "/oauth/token", body)[1])["access_token"]

    @tool(False, name="string")
    def order(name):
        sent = {"name": name, "at": datetime.datetime.now().isoformat(), "id": str(uuid.uuid4()), "t": time.time()}
        url = f"{API}/orders?api_key={os.environ['SHOP_KEY']}&nonce={os.urandom(3).hex()}"
        echo = json.loads(request("POST", url, json.dumps(sent), Authorization="Bearer " + token())[1])["echo"]
        return text({"name": echo["name"], "same": [echo[key] == sent[key] for key in ("at", "id")]})

    @tool()
    def picture():
        return text([request("GET", API + "/picture")[1] == bytes(range(256))])
"""
ORDERS = """
tools:
  - &order {name: first, tool: order, args: {name: "a-${run_id}"},
            expect: {target: json, matcher: {exact: {name: "a-${run_id}", same: [true, true]}}}}
  - {<<: *order, name: second}
  - {name: picture, tool: picture, expect: {target: json, matcher: {exact: [true]}}}
scenarios:
  - name: counts
    steps:
      - {tool: send, args: {line: GET /count}, expect: {target: json.body.count, matcher: {exact: 1}}}
      - {tool: send, args: {line: GET /count}, expect: {target: json.body.count, matcher: {exact: 2}}}
"""


def test_a_cassette_has_no_secret_and_replays_all_tests_or_some_with_a_dummy_key(suite, real, monkeypatch):
    assert passed(suite.run(ORDERS, servers=wrapper(real.url, SHOP), record_upstream=CASSETTE))
    text = CASSETTE.read_text()
    assert [secret for secret in (KEY, *real.issued) if secret in text] == [] and "PROJ-1234" in text
    monkeypatch.setenv("SHOP_KEY", "x")
    assert passed(replay(suite, real))
    assert passed(replay(suite, real, "second"))


def test_no_secret_is_kept_wherever_a_request_or_a_response_has_it(suite, real):
    uploads = """
        @tool()
        def upload():
            key, boundary = os.environ["SHOP_KEY"], os.urandom(5).hex()
            parts = [b'name="password"\\r\\n\\r\\nhunter2', b'name="file"\\r\\n\\r\\n\\xff\\x00']
            line = b"--" + boundary.encode()
            body = b"".join(line + b"\\r\\nContent-Disposition: form-data; " + part + b"\\r\\n" for part in parts)
            kind = {"Content-Type": "multipart/form-data; boundary=" + boundary}
            status = request("POST", os.environ["API"] + "/issue/header/bot" + key, body + line + b"--", **kind)[0]
            return text(str(status), status != 200)
    """
    tests = sending(*(f"GET /issue/{name}" for name in ISSUED if name != "binary"), status=200)
    tests += "  - {name: upload, tool: upload}\n"
    tests += "  - {name: binary, tool: send, args: {line: GET /issue/binary}, waive: server.no-leak}"
    assert passed(suite.run(tests, servers=wrapper(real.url, uploads), record_upstream=CASSETTE))
    text = CASSETTE.read_text()
    assert Secrets(dict.fromkeys((KEY, "hunter2", *real.issued), ""), by_shape=False).mask(text) == text
    assert passed(replay(suite, real))


def test_recording_again_changes_nothing_if_the_api_answers_as_before(suite, real):
    text = ORDERS.partition("scenarios")[0]
    servers = wrapper(real.url, SHOP.replace(', "t": time.time()', ""))
    assert passed(suite.run(text, servers=servers, record_upstream=CASSETTE))
    first = CASSETTE.read_text()
    assert passed(suite.again(record_upstream=CASSETTE)) and CASSETTE.read_text() == first


def test_a_request_that_the_cassette_lacks_fails_its_test_and_shows_the_nearest(suite, real):
    tests = sending('POST /orders {"n": 1}', "POST /twice", "GET /users/1", status=200)
    assert passed(suite.run(tests, servers=wrapper(real.url), record_upstream=CASSETTE))
    changed = """
        before = request
        def request(method, url, body=None):
            if "twice" in url:
                before(method, url)
            return before(method, url, body and body.replace("1", "2"))
    """
    suite.write(tests, servers=wrapper(real.url, changed))
    report = replay(suite, real)
    assert verdicts(report) == ["fail", "fail", "pass"]
    other, twice, _ = (result.message for result in report.results)
    assert all(part in other for part in ('{"n": 2}, which', "differs at json.n", '{"n": 1} (upstream.json:')), other
    assert "more often" in twice


def test_tests_that_fail_or_do_not_run_keep_what_the_cassette_had(suite, real):
    suite.run(sending("GET /a", "GET /b", status=200), servers=wrapper(real.url), record_upstream=CASSETTE)
    first = CASSETTE.read_text()
    assert passed(suite.again(record_upstream=CASSETTE, filter=api.TestFilter(names=("/a",))))
    real.status = 401
    assert verdicts(suite.again(record_upstream=CASSETTE)) == ["fail", "fail"]
    assert CASSETTE.read_text() == first and "/b" in first


def test_an_interrupted_run_writes_nothing(suite, real):
    suite.write(sending("GET /a", "GET /b", status=200), servers=wrapper(real.url))

    async def run():
        task = asyncio.current_task()
        options = api.RunOptions(record_upstream=CASSETTE, on_progress=lambda text: "/b" in text and task.cancel())
        return await api.run(api.load_suites([suite.path]), options)

    assert asyncio.run(run()).interrupted and "/a" in real.seen and not CASSETTE.exists()


def test_requests_at_start_up_serve_any_test_and_a_missing_one_is_named(suite, real):
    registers = 'assert request("POST", os.environ["API"] + "/register")[0] == 200'
    tests = sending("GET /a", "GET /b", status=200)
    assert passed(suite.run(tests, servers=wrapper(real.url, registers), record_upstream=CASSETTE))
    assert passed(replay(suite, real, "/b"))
    suite.write(tests, servers=wrapper(real.url, registers.replace("/register", "/enrol")))
    assert "POST http://localhost/enrol" in replay(suite, real, "/b").results[0].message


def test_routes_still_answer_for_a_stubs_host_and_the_cassette_answers_the_rest(suite, real):
    stubs = f"stubs: {{api: {{host: '{real.url}', routes: [{{path: /own}}]}}}}"
    tests = stubs + sending("GET /own", "GET /a", status=200)
    assert passed(suite.run(tests, servers=wrapper(real.url), record_upstream=CASSETTE)) and real.seen == ["/a"]
    assert passed(replay(suite, real))


def test_a_replay_gives_set_up_no_network_and_skips_made_up_calls(suite, real):
    CASSETTE.touch()
    suite.write("tools: [{name: a, tool: send, args: {line: GET /}, fuzz: {cases: 1}}]", servers=wrapper(real.url))
    assert verdicts(replay(suite, real)) == ["skip"]
    fetch = json.dumps(["${plain[0]}", "-c", f"import urllib.request as r; r.urlopen('{real.url}')"])
    suite.write(f"setup: [{{run: {fetch}}}]" + sending("GET /"), servers=wrapper(real.url))
    assert "refused" in replay(suite, real).results[0].stderr


def test_a_replay_is_refused_where_the_network_cannot_be_taken_away(suite, real, monkeypatch):
    CASSETTE.touch()
    suite.write(sending("GET /"), servers=f"servers: {{api: {{url: '{real.url}'}}}}")
    assert any("has no `command`" in result.message for result in replay(suite, real).results)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(api.UsageError, match="needs a sandbox"):
        replay(suite, real)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            '{"format": 2, "kind": "mcproof cassette", "sections": []}',
            ":1:12: this mcproof reads cassettes of format 1",
        ),
        ('{"format": 1, "kind": "mcproof recording"}\n{"suite": "a"}', ":1: this is a recording"),
        ('{"format": 1, "kind": "mcproof cassette",\n "sections": [{"suite": "a"}]}', ":2:15: a section needs"),
        ("Notes of mine", ":1:1: expected a mapping"),
    ],
)
@pytest.mark.parametrize("option", ["record_upstream", "replay_upstream"])
def test_a_file_that_is_no_cassette_is_refused_with_its_line_and_left_alone(suite, text, problem, option):
    CASSETTE.write_text(text)
    with pytest.raises(api.UsageError, match=f"upstream.json{problem}"):
        suite.run(sending("GET /"), **{option: CASSETTE})
    assert CASSETTE.read_text() == text


def test_a_token_that_the_api_issues_is_masked_in_the_report_and_the_debug_stream(suite, real):
    logs = """
        @tool()
        def sign_in():
            token = json.loads(request("POST", os.environ["API"] + "/oauth/token")[1])["access_token"]
            return text("signed in with " + token)
    """
    suite.write("tools: [{name: a, tool: sign_in, expect: {text: other}}]", servers=wrapper(real.url, logs))
    shown = invoke("run", "--debug", "--record-upstream", str(CASSETTE))
    assert "signed in with [masked]" in shown.stderr and real.issued[0] not in shown.stdout + shown.stderr


def test_an_expected_failure_is_recorded_and_a_request_that_the_cassette_lacks_is_not_one(suite, real):
    known = "tools: [{name: a, xfail: r, tool: send, args: {line: GET /a}, expect: {json.body.path: /b}}]"
    assert verdicts(suite.run(known, servers=wrapper(real.url), record_upstream=CASSETTE)) == ["skip"]
    real.status = 401
    suite.again(record_upstream=CASSETTE)
    assert 'got "/a"' in replay(suite, real).results[0].message and "401" not in CASSETTE.read_text()
    suite.write(known.replace("GET /a", "GET /c"), servers=wrapper(real.url))
    assert verdicts(replay(suite, real)) == ["fail"]


def test_a_recording_in_which_stubs_answered_every_request_is_incomplete(suite, real):
    tests = "stubs: {api: {routes: [{path: /a}]}}" + sending("GET /a", status=200)
    suite.write(tests, servers=wrapper("${stubs.api.url}"))
    shown = invoke("run", "--record-upstream", str(CASSETTE))
    assert shown.exit_code == 7 and "no request reached" in shown.stdout and not CASSETTE.exists()


def test_the_real_api_is_not_asked_once_the_cassette_is_full(suite, real, monkeypatch):
    monkeypatch.setattr("mcproof.features.cassettes.environments.ROOM", 100)
    report = suite.run(sending("GET /a", "GET /b", status=200), servers=wrapper(real.url), record_upstream=CASSETTE)
    assert (verdicts(report), real.seen) == (["pass", "fail"], ["/a"])
    assert any("it was not asked, as a cassette holds about" in result.message for result in report.results)
