import asyncio
import json
import os
import stat
import subprocess
import urllib.request

import pytest
from msgspec.structs import replace

from mcproof import api
from mcproof.api import Auth, Privacy, Selection, Server
from mcproof.client.auth import store
from mcproof.client.auth.discovery import covers, objection
from mcproof.features.login import Browser, login
from mcproof.model.errors import AuthError

from support import real
from support.guarded import CLIENT_SECRET, GOOD, follow, visit
from support.guarded import guarded as guarded
from support.guarded import token_file as token_file
from support.plain import MCPROOF, cli, complaints, quick_check

CLIENT = Auth(client_id="ci", client_secret=CLIENT_SECRET)
SUITE = """
servers:
  guarded:
    url: %s
    auth: {client_id: ci, client_secret_env: PHRASE}
tools:
  - name: it knows us
    tool: whoami
    expect: [{target: text, matcher: {exact: you}}]
"""


def call(url, auth=None, tool="whoami"):
    return asyncio.run(api.call(Server(url=url, auth=auth or Auth()), tool, {}, Privacy()))


def sign_in(url, patience=10.0):
    return asyncio.run(login(Server(url=url), Browser(open_url=visit, patience=patience)))


@pytest.mark.parametrize("switches", [(), ("posts",), ("bare-challenge",)])
def test_client_credentials_get_one_token_for_this_resource(guarded, token_file, switches):
    server = guarded(*switches)

    assert call(server.url, CLIENT).report.exit_status() == 0
    (request,) = server.token_requests()
    assert request.data.items() >= {"grant_type": "client_credentials", "resource": server.url, "scope": "read"}.items()
    assert not token_file.exists()


def test_a_token_that_stops_working_is_replaced(guarded):
    server = guarded("short-lived")

    report = quick_check(Server(url=server.url, auth=CLIENT), selection=Selection(("auth.*",)))

    assert complaints(report, "inconclusive") == []
    assert len(server.issued) == 2


def test_a_refused_token_is_replaced_only_once(guarded):
    server = guarded("useless-tokens")

    assert call(server.url, CLIENT).report.exit_status() == 3
    assert len(server.issued) == 1


def test_a_token_that_expires_in_a_run_is_not_laid_to_the_server(guarded):
    server = Server(url=guarded("short-lived").url, headers={"Authorization": f"Bearer {GOOD}"})

    found = complaints(quick_check(server, selection=Selection(("server.starts", "server.survives"))))

    assert [(verdict, id) for verdict, id, _ in found] == [("error", "server.starts")]
    assert "stopped accepting the credentials" in found[0][2]


def test_a_refused_client_is_told_why_without_its_secret(guarded):
    (result,) = quick_check(Server(url=guarded("refuses-grants").url, auth=CLIENT)).results

    assert "401" in result.message
    assert "invalid_client: [masked]" in result.message


@pytest.mark.parametrize("switch", ["other-resource", "other-issuer", "no-issuers", "no-issuer-metadata"])
def test_the_secret_is_not_sent_on_the_word_of_bad_metadata(guarded, switch):
    server = guarded(switch)

    assert call(server.url, CLIENT).report.exit_status() == 3
    assert server.token_requests() == []


def test_the_secret_goes_to_no_other_issuer_than_the_one_named(guarded):
    server = guarded()
    pinned = Auth(client_id="ci", client_secret=CLIENT_SECRET, issuer=server.origin)

    assert call(server.url, pinned).report.exit_status() == 3
    assert server.seen_by_issuer == []


def test_the_secret_does_not_follow_a_redirect_to_another_origin(guarded):
    server = guarded("redirects-token")

    assert call(server.url, CLIENT).report.exit_status() == 3
    assert [request for request in server.seen if request.path == "/token"] == []


@pytest.mark.parametrize(
    ("server", "named", "allowed"),
    [
        ("https://mcp.invalid", "https://auth.invalid/token", True),
        ("https://mcp.invalid", "http://auth.invalid/token", False),
        ("https://mcp.invalid", "http://127.0.0.1/token", False),
        ("http://localhost", "http://127.0.0.1/token", True),
        ("http://localhost", "file://localhost/token", False),
        ("http://localhost", "https://[", False),
    ],
)
def test_a_server_can_name_only_https_or_its_own_loopback(server, named, allowed):
    assert (not objection(Server(url=server), named)) is allowed


def test_a_resource_covers_only_whole_segments_below_it():
    assert covers("https://MCP.invalid:443/", "https://mcp.invalid/mcp?key=1")
    assert not covers("https://mcp.invalid/m", "https://mcp.invalid/mcp")
    assert not covers("https://mcp.invalid", "https://mcp.invalid.other.invalid/mcp")


def test_a_token_that_was_fetched_is_masked_in_a_reply(guarded):
    look = call(guarded("echoes").url, CLIENT)

    assert look.value["result"]["content"][0]["text"] == "Bearer [masked]"


@pytest.mark.parametrize(("switches", "status"), [((), 0), (("echoes",), 1)])
def test_a_suite_signs_in_and_masks_its_token(guarded, tmp_path, monkeypatch, switches, status):
    monkeypatch.setenv("PHRASE", CLIENT_SECRET)
    (tmp_path / "suite.yml").write_text(SUITE % guarded(*switches).url)

    run = cli("run", "--json", tmp_path / "suite.yml")

    assert run.returncode == status
    assert "4f1c9a" not in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(("--bearer-token-env", "UNSET_4f1c9a"), "empty or not set"), (("--client-id", "ci"), "go together")],
)
def test_half_a_credential_is_a_usage_error(guarded, options, complaint):
    run = cli("check", guarded().url, *options)

    assert run.returncode == 2
    assert complaint in run.stderr
    assert "4f1c9a" not in run.stderr


@pytest.mark.parametrize(
    ("switch", "why"),
    [
        ("no-pkce", "PKCE"),
        ("mix-up", "names the issuer"),
        ("denies", "access_denied"),
        ("wrong-state", "nobody signed in"),
    ],
)
def test_a_sign_in_that_goes_wrong_redeems_no_code(guarded, token_file, switch, why):
    server = guarded(switch)

    with pytest.raises(AuthError, match=why):
        sign_in(server.url, 0.5 if switch == "wrong-state" else 10)
    assert server.token_requests() == []
    assert not token_file.exists()


def test_one_token_is_not_shown_to_every_server_of_a_file(guarded, tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASE", GOOD)
    servers = {"one": guarded(), "two": guarded()}
    (file := tmp_path / "host.json").write_text(
        json.dumps({"mcpServers": {k: {"url": v.url} for k, v in servers.items()}})
    )

    assert cli("check", "--servers-from", file, "--bearer-token-env", "PHRASE").returncode == 2
    assert [server.seen for server in servers.values()] == [[], []]
    assert cli("list", "--servers-from", file, "--server", "one", "--bearer-token-env", "PHRASE").returncode == 0


def test_the_code_is_masked_in_a_refusal(guarded):
    with pytest.raises(AuthError, match=r"invalid_client: \[masked\] \[masked\]"):
        sign_in(guarded("refuses-grants").url)


def test_a_sign_in_serves_only_its_own_server(guarded):
    first, second = guarded(), guarded()
    sign_in(first.url)

    assert call(first.url).report.exit_status() == 0
    assert call(second.url).report.exit_status() == 3
    assert all("authorization" not in request.headers for request in second.seen)


def test_a_token_about_to_expire_is_refreshed_before_it_is_sent(guarded):
    server = guarded()
    store.save(server.url, replace(sign_in(server.url), renew_at=1.0))

    assert call(server.url).report.exit_status() == 0
    assert f"Bearer {server.issued[0]}" not in {request.headers.get("authorization") for request in server.seen}
    assert store.load(server.url).access_token == server.issued[1]


def test_a_damaged_token_file_is_named_only_when_a_token_is_needed(guarded, token_file):
    token_file.parent.mkdir()
    token_file.write_text("[")

    assert call(guarded("open").url).report.exit_status() == 0
    assert "is not a file of tokens" in call(guarded().url).report.results[0].message


def test_login_check_refresh_and_forget_work_with_the_official_sdk(token_file):
    with real.http_server([real.PYTHON, str(real.SERVERS / "oauth_sdk.py")]) as url:
        command = [*MCPROOF, "login", "--no-browser", "--wait", "30", url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            assert follow(process.stderr.readline().split()[-1]) == 200
            said = process.communicate()[0]
        first = store.load(url)
        assert (process.returncode, said.startswith("Signed in"), first.access_token in said) == (0, True, False)
        assert os.name == "nt" or stat.S_IMODE(token_file.stat().st_mode) == 0o600

        assert follow(urllib.request.Request(url.replace("/mcp", "/expire"), b"")) == 200
        bad = Auth(
            expired_token="expired-token-1", wrong_audience_token="foreign-token-1", narrow_token="narrow-token-1"
        )
        report = quick_check(Server(url=url, auth=bad))

        assert real.failures(report) == real.own_warnings(report) == []
        passed = {result.id for result in report.results if result.verdict == "pass"}
        assert {"auth.expired-token-401", "auth.audience-checked", "auth.insufficient-403"} <= passed
        assert store.load(url).refresh_token != first.refresh_token

        assert cli("login", "--forget", url).returncode == 0
        assert call(url, tool="greet").report.exit_status() == 3


def test_the_secret_goes_to_a_remote_issuer_only_if_that_is_named(guarded, monkeypatch):
    server = guarded()
    # The issuer is on loopback all the same, and only counts as remote.
    monkeypatch.setattr("mcproof.client.auth.discovery.is_loopback", lambda host: False)
    (result,) = quick_check(Server(url=server.url, auth=CLIENT)).results

    assert "name it with --issuer" in result.message and server.token_requests() == []
