"""The step of action.yml that comments, against a stand-in for GitHub's API."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from support.readers import annotations
from support.real import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
RUN, COMMENT = ACTION["runs"]["steps"]
BOT, TOKEN = "github-actions[bot]", "made-up-token"


class GitHub(BaseHTTPRequestHandler):
    def answer(self):
        url, comments = urlsplit(self.path), self.server.comments
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = 200, {}
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status = 401
        elif url.path == "/graphql":
            reply = self.server.viewer
        elif (self.command, url.path) == ("GET", "/repos/o/r/issues/7/comments"):
            query = {name: int(value) for name, value in parse_qsl(url.query)}
            size = min(query.get("per_page", 30), 100)
            reply = comments[(query.get("page", 1) - 1) * size :][:size]
        elif self.server.is_read_only:
            status = 403
        elif len(sent["body"]) > 65_536:
            status = 422
        elif (self.command, url.path) == ("POST", "/repos/o/r/issues/7/comments"):
            comments.append({"id": len(comments), "user": {"login": BOT}, **sent})
        elif self.command == "PATCH":
            comments[int(url.path.removeprefix("/repos/o/r/issues/comments/"))].update(sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = answer


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments, server.is_read_only, server.viewer = [], False, {"data": {"viewer": {"login": BOT}}}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def comment(github, tmp_path):
    def run(report, id="", token=TOKEN, pull_request=True):
        event = {"pull_request": {"number": 7, "head": {"sha": "abc123"}}} if pull_request else {}
        (tmp_path / "event.json").write_text(json.dumps(event))
        (tmp_path / "report.md").write_text(report or "", encoding="utf-8")
        values = {
            "inputs.github-token": token,
            "inputs.comment-id": id,
            "steps.mcproof.outputs.reports": str(tmp_path) if report else "",
        }
        origin = f"http://127.0.0.1:{github.server_port}"
        urls = {"API_URL": origin, "GRAPHQL_URL": f"{origin}/graphql", "SERVER_URL": origin}
        context = {"EVENT_PATH": "event.json", "REPOSITORY": "o/r", "WORKFLOW": "CI", "JOB": "test", "RUN_ID": "1"}
        env = os.environ | {f"GITHUB_{name}": value for name, value in (urls | context).items()} | {"no_proxy": "*"}
        env |= {name: values[value.strip("${ }")] for name, value in COMMENT["env"].items()}
        command = [sys.executable, "-S", "-c", COMMENT["run"]]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0 and token not in done.stdout + done.stderr, done.stderr
        return [(level, message) for level, _, message in annotations(done.stdout)]

    return run


def test_it_is_off_by_default_and_the_step_that_runs_the_server_has_no_token():
    assert ACTION["inputs"]["comment"]["default"] == "false" and "inputs.comment == 'true'" in COMMENT["if"]
    assert "token" not in json.dumps(RUN["env"]).lower()


def test_it_updates_its_own_comment_on_any_page_and_nobody_elses(github, comment):
    comment("first")
    ours = github.comments.pop()
    others = [{"user": {"login": "mallory"}, "body": ours["body"]}, {"user": None, "body": ours["body"]}]
    others += [{"user": {"login": BOT}, "body": f"> {ours['body']}"}] * 200
    github.comments += [each | {"id": number} for number, each in enumerate([*others, ours])]

    assert comment("second") == []
    assert [each["body"] for each in github.comments[:-1]] == [each["body"] for each in others]
    assert github.comments[-1]["body"].endswith("of abc123.\n\nsecond")


def test_each_id_has_its_own_comment_and_no_input_or_report_is_run_or_logged(github, comment, tmp_path):
    words = '"; open("ran", "w") # $(touch ran) -->\n::error::@everyone'
    assert comment("one") == comment(words, id=words) == comment(words, id=words) == []
    assert [each["body"].count(words) for each in github.comments] == [0, 1]
    assert not (tmp_path / "ran").exists()


def test_a_run_with_no_report_replaces_an_earlier_one(github, comment):
    comment("All passed")
    comment(None)
    (only,) = github.comments
    assert "It made no report" in only["body"]


def test_a_long_report_is_cut_at_the_end_of_a_line_and_says_so(github, comment):
    assert comment("- `@someone é`\n" * 10_000) == []
    assert "is cut off" in github.comments[0]["body"] and github.comments[0]["body"].endswith("\n- `@someone é`")


def test_what_keeps_it_from_commenting_is_no_failure(github, comment):
    assert comment("r", pull_request=False) == [
        ("notice", "No comment was written: this run is not for a pull request.")
    ]
    assert comment("r", token="expired") == [("warning", "No comment was written: GitHub answered 401.")]
    github.is_read_only = True
    ((level, message),) = comment("r")
    assert level == "warning" and "`pull-requests: write`" in message and "fork" in message
    github.viewer = {"data": None, "errors": []}
    ((level, message),) = comment("r")
    assert level == "warning" and "no usable answer" in message and github.comments == []
