import base64

import pytest

from mcproof.heuristics.secrets import is_distinctive, secrets_of
from mcproof.model.server import Server

SECRET = "made-up-0123456789"
URL = "https://mcp.invalid/mcp"
BASIC = base64.b64encode(f"me:{SECRET}!".encode()).decode()


def local(*words, **env):
    return Server(command=("server", *words), env=env)


@pytest.mark.parametrize(
    "server",
    [
        local(GITHUB_TOKEN=SECRET),
        local(apiKey=f" {SECRET}\n"),
        local(MYSQL_PWD=SECRET),
        local(DATABASE_URL=f"postgres://me:{SECRET}@db.invalid/x"),
        local(FEED=f"{URL}?a=1&token={SECRET}"),
        local("--api-key", SECRET),
        local(f"--token={SECRET}"),
        local("-e", f"API_KEY={SECRET}"),
        local("--header", f"Authorization: Bearer {SECRET}"),
        local(f"--header=X-Api-Key: {SECRET}"),
        local(f"{URL}?token={SECRET}&a=1"),
        Server(url=f"{URL}?api_key={SECRET}"),
        Server(url=URL, headers={"Authorization": f"Bearer {SECRET}"}),
        Server(url=URL, headers={"Cookie": f"a=1; session={SECRET}"}),
        Server(url=URL, proxy=f"http://me:{SECRET}@proxy.invalid"),
    ],
)
def test_a_secret_is_found_wherever_it_was_given(server):
    assert list(secrets_of(server, {})) == [SECRET]


def test_basic_credentials_are_found_both_encoded_and_plain():
    assert BASIC.endswith("=")
    assert set(secrets_of(local("--header", f"Authorization: Basic {BASIC}"), {})) == {BASIC, f"{SECRET}!"}


@pytest.mark.parametrize("written", ["made@up-0123", "made%40up-0123"])
def test_a_password_in_a_url_is_found_whole_and_decoded(written):
    assert set(secrets_of(local(f"postgres://me:{written}@db.invalid/x"), {})) == {written, "made@up-0123"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AUTHOR", SECRET),
        ("PUBLIC_KEY", SECRET),
        ("TOKEN_FILE", SECRET),
        ("JIRA_PROJECT_KEY", "BOOKS2025"),
        ("SORT_KEY", "created_at_descending"),
        ("MAX_TOKENS", "1000000"),
        ("USE_AUTH", "disabled"),
        ("PWD", "/home/zoë (2)/work"),
        ("APP_CREDENTIALS", "credentials.json"),
        ("APP_CREDENTIALS", r"C:\Users\me\credentials"),
        ("SSH_KEY", "~/My Keys/id_ed25519"),
    ],
)
def test_a_setting_that_a_reply_may_rightly_show_is_no_secret(name, value):
    assert secrets_of(local(**{name: value}), {}) == {}


def test_only_a_child_is_given_our_environment():
    assert secrets_of(local(), {"TOKEN": SECRET}) == {SECRET: "TOKEN"}
    assert secrets_of(Server(url=URL), {"TOKEN": SECRET}) == {}


def test_a_common_word_or_number_in_a_reply_proves_no_leak():
    assert [is_distinctive(text) for text in ("postgres", "12345678", "made-up-1", SECRET)] == [
        False,
        False,
        True,
        True,
    ]
