"""The options that name a server and its credentials. Nothing is started or sent here."""

import click
import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.cli.servers import servers_of

URL = "http://127.0.0.1:1/mcp"


@pytest.fixture(autouse=True)
def _variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PHRASE", "open-sesame\n")
    monkeypatch.setenv("TWO_LINES", "open\nsesame")
    (tmp_path / "two.yml").write_text(
        f"servers: {{a: {{url: '{URL}'}}, b: {{url: '{URL}'}}}}\ntools: [{{name: t, server: a, tool: t}}]"
    )


def parsed(*arguments):
    command = main.get_command(click.Context(main), "check")
    return servers_of(command.make_context("check", list(arguments)).params)


def test_a_token_takes_the_place_of_an_authorization_header():
    (server,) = parsed(URL, "-H", "authorization: Basic old", "-H", "X-Team: a", "--bearer-token-env", "PHRASE")
    assert server.headers == {"X-Team": "a", "Authorization": "Bearer open-sesame"}


def test_a_client_s_secret_comes_from_its_variable():
    (server,) = parsed(URL, "--client-id", "ci", "--client-secret-env", "PHRASE", "--scope", "read")
    assert (server.auth.client_id, server.auth.client_secret, server.auth.scope) == ("ci", "open-sesame", "read")


def test_a_token_for_probing_leaves_the_real_header_alone():
    (server,) = parsed(URL, "-H", "Authorization: Bearer real", "--expired-token-env", "PHRASE")
    assert (server.headers, server.auth.expired_token) == ({"Authorization": "Bearer real"}, "open-sesame")


@pytest.mark.parametrize(("written", "seconds"), [("5", 5), ("5s", 5), ("250ms", 0.25), ("1.5 m", 90), ("1e2", 100)])
def test_a_time_may_have_a_unit_as_in_a_suite(written, seconds):
    assert parsed(URL, "--timeout", written)[0].timeout == seconds


def test_a_token_is_refused_for_an_address_that_others_could_overhear():
    with pytest.raises(click.UsageError, match="https"):
        parsed("http://mcp.invalid/mcp", "--bearer-token-env", "PHRASE")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "Name a server:"),
        ([URL, "--server-command", "a b"], "in one way only"),
        ([URL, "extra"], "`extra` cannot follow a URL"),
        ([URL, "--env", "A=1"], "not for a URL"),
        (["--env", "A", "--", "no-such-program"], "NAME=VALUE"),
        (["-H", "A: 1", "--", "no-such-program"], "-H is for a URL"),
        (["no-such-program", "--port"], "put `--` before"),
        ([URL, "--timeout", "nan"], "nan is not a time such as"),
        (["two.yml"], "write `--servers-from two.yml`"),
        (["--servers-from", "two.yml"], "Choose one with --server: a, b"),
        (["--servers-from", "two.yml", "--server", "third"], "no server `third`. It has a, b"),
        (["--servers-from", "two.yml", "--bearer-token-env", "PHRASE"], "Credentials are for one server"),
        (["--bearer-token-env", "PHRASE", "--", "no-such-program"], "Tokens and OAuth are for a URL"),
        ([URL, "--bearer-token-env", "open-sesame"], "empty or not set"),
        ([URL, "--bearer-token-env", "TWO_LINES"], "has a line break"),
        ([URL, "--bearer-token-env", "PHRASE", "--client-id", "ci"], "not both"),
        ([URL, "--client-secret-env", "PHRASE"], "go together"),
    ],
)
def test_a_slip_exits_2_with_its_cause_and_no_secret(arguments, said):
    done = CliRunner().invoke(main, ["list", *arguments], catch_exceptions=False)
    assert (done.exit_code, "sesame" in done.output) == (2, False)
    assert said in " ".join(done.output.split())
