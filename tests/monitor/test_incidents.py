"""How incidents open and close, their notes, and the posts about them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.monitoring import SUITE
from support.monitoring import monitor as monitor
from support.suites import suite as suite


def test_three_failures_in_separate_runs_open_one_incident_and_a_success_closes_it(monitor):
    assert [monitor.once(down="a") and monitor.incidents() for _ in range(4)] == [[], [], *[[("a", None)]] * 2]
    assert monitor.status["status"] == "down" and "1 of 2 components down" in monitor.html

    assert "Incident 1 closed" in monitor.once().stderr
    [incident] = monitor.status["incidents"]
    assert (incident["started_at"], incident["closed_at"]) == ("2030-03-10T12:01:00Z", "2030-03-10T12:05:00Z")
    assert "Everything is up" in monitor.html and "4 min" in monitor.html


@pytest.mark.parametrize(
    ("rounds", "incidents"),
    [
        ("a,a,,a,a", []),
        ("ab,ab,ab", [("ab", "recovery")]),
        ("b,ab,ab,ab", [("ab", "recovery")]),
        ("a,a,a,ab,ab,ab", [("a", "recovery"), ("b", "recovery")]),
        ("a,a,a,,a,a,a", [("a", "recovery"), ("a", "recovery")]),
    ],
)
def test_tests_that_begin_to_fail_together_share_an_incident(monitor, rounds, incidents):
    monitor.rounds(*rounds.split(","))
    monitor.once()

    assert monitor.incidents() == incidents


def test_a_shared_incident_is_open_until_its_last_test_recovers(monitor):
    monitor.rounds("ab", "ab", "ab")
    monitor.once(down="b")

    assert monitor.incidents() == [("ab", None)] and monitor.each("status") == {"a": "up", "b": "down"}


def test_a_renamed_test_starts_afresh_and_its_old_name_keeps_its_history(monitor, suite):
    monitor.rounds("b", "b", "b")
    suite.write(SUITE.replace("name: b,", "name: c,"))

    assert "no failing test is left" in monitor.once().stderr
    assert monitor.each("samples") == {"a": 4, "c": 1}
    assert monitor.incidents() == [("b", "removal")] and "No longer sampled" in monitor.html

    suite.write(SUITE)
    monitor.once()
    assert monitor.each("samples") == {"a": 5, "b": 4}


def test_a_test_that_is_no_longer_selected_leaves_after_two_days(monitor):
    monitor.rounds("b", "b", "b")
    monitor.once("-k", "mcproof.yml::a")
    assert monitor.each("status") == {"a": "up", "b": "down"}

    monitor.time += 2 * 86_400
    monitor.once("-k", "mcproof.yml::a")
    assert monitor.each("status") == {"a": "up"} and monitor.incidents() == [("b", "removal")]


def test_a_note_is_stored_as_given_and_shown_as_text(monitor, suite):
    note = "<script>alert(1)</script> {{ 7 * 7 }}\n**é** \x1b[2J"
    monitor.rounds("a", "a", "a")

    assert monitor.command("--note", note).exit_code == 0
    assert monitor.status["incidents"][0]["note"] == note and not suite.starts
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}<br>**&#233;** \\x1b[2J" in monitor.html

    monitor.command("--note", "")
    assert monitor.status["incidents"][0]["note"] is None


def test_only_an_open_incident_takes_a_note_and_one_of_several_must_be_named(monitor):
    def said(*arguments):
        done = monitor.command("--note", "why \udcff", *arguments)
        return done.exit_code, done.stderr.strip()

    monitor.rounds("a", "a", "a", "")
    assert said() == (2, "Error: No incident is open, and only an open one takes a note.")

    monitor.rounds("a", "a", "a", "ab", "ab", "ab")
    assert said() == (2, "Error: Several incidents are open. Give --incident 2 or 3.")
    assert said("--incident", 1) == (2, "Error: Incident 1 is not open. Give --incident 2 or 3.")
    assert said("--incident", 3) == (0, "Incident 3 has the note.")
    assert [each["note"] for each in monitor.status["incidents"]] == ["why \\udcff", None, None]


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200 and self.headers["Content-Type"] == "application/json":
                server.posts.append(body)
            if server.status:
                self.send_response(server.status)
                self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.posts, server.url = 200, [], f"http://127.0.0.1:{server.server_port}/private-path"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_post_says_that_an_incident_opened_and_one_that_it_closed(monitor, suite, webhook, monkeypatch):
    suite.write(SUITE.replace("name: b,", "name: <!here>,"))
    monkeypatch.setenv("MCPROOF_NOTIFY", webhook.url)
    for down in ("ab", "ab", "ab", "ab", ""):
        monitor.once(down=down)

    assert [post["text"] for post in webhook.posts] == [
        "Incident 1 opened: “a” and “&lt;!here&gt;” on puppet began to fail at 2030-03-10T12:01:00Z.",
        "Incident 1 closed: “a” and “&lt;!here&gt;” on puppet recovered at 2030-03-10T12:05:00Z.",
    ]
    assert webhook.posts[1]["event"] == "closed" and webhook.posts[1]["incident"] == monitor.status["incidents"][0]


@pytest.mark.parametrize(("status", "said"), [(500, "HTTP 500"), (None, "the connection was cut")])
def test_a_post_that_fails_is_sent_later_and_its_url_is_never_shown(monitor, webhook, status, said):
    monitor.rounds("a", "a", "a", notifies=True)
    webhook.status = status

    failed = monitor.once("--notify", webhook.url)
    assert failed.exit_code == 0 and said in failed.stderr and monitor.incidents() == [("a", "recovery")]
    assert "private-path" not in failed.output + monitor.html + Path("monitor.db").read_bytes().decode("latin-1")

    webhook.status = 200
    monitor.once("--notify", webhook.url)
    assert [post["event"] for post in webhook.posts] == ["opened", "closed"]


def test_incidents_from_before_there_was_a_url_are_not_posted(monitor, webhook):
    monitor.rounds("a", "a", "a")
    monitor.once()
    monitor.once("--notify", webhook.url)

    assert monitor.incidents() and webhook.posts == []
