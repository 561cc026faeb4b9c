"""No secret reaches a report, a recording, a snapshot or a suite that we write, however it was given or is spelt."""

import base64
import html
import json
import subprocess
from urllib.parse import quote, quote_plus

import pytest

from mcproof.redaction.secrets import Secrets

from support.plain import MCPROOF, cli
from support.suites import suite as suite
from support.suites import verdicts
from support.tiny import tiny_server

CORE = "Vb7made3Up9Qx2Tn5Rk8"
KEY = f"{CORE}/a+b c&é"
# Joined here, so that no scanner takes this file for a leak.
TOKENS = ["ghp" + "_" + CORE * 2, "xoxb" + "-1234-" + CORE, "sk" + "-proj-" + CORE, f"eyJ{CORE}.eyJ{CORE}.{CORE}"]
SAYS = """
@tool()
def say():
    return text(open(os.path.join(os.path.dirname(__file__), "words"), encoding="utf-8").read())
"""
DIES = """
@tool()
def whoami():
    if "DIE" in os.environ:
        settings = [value for name, value in os.environ.items() if name.startswith("X_")]
        sys.exit(f"ValueError: bad settings {' '.join(sys.argv[1:] + settings)}")
    return text("me")
"""


def saying(suite, words, expect, **settings):
    (suite.folder / "words").write_text(words, encoding="utf-8")
    servers = "servers: " + json.dumps({"s": {"command": tiny_server(suite.folder, SAYS), **settings}})
    suite.write(f"tools: [{{name: a, tool: say, waive: [server.no-leak], expect: {expect}}}]", servers=servers)


@pytest.mark.parametrize(
    "spelt",
    [
        json.dumps(KEY).replace("/", "\\/"),
        json.dumps(json.dumps(KEY).replace("/", "\\/")),
        KEY.replace("+", "\\u002B").replace("&", "\\u0026"),
        quote(KEY),
        quote(quote(KEY, safe="")).lower().replace(CORE.lower(), CORE),
        quote_plus(KEY),
        html.escape(KEY).replace("/", "&#x2F;"),
        *(base64.b64encode(f"{user}:{KEY}".encode()).decode() for user in ("a", "ab", "abc")),
    ],
)
def test_a_secret_is_masked_in_any_spelling(spelt):
    masked = Secrets({KEY: "API_KEY"}).mask(f"<{spelt}>")
    assert "[masked]" in masked and len(masked) < 24


def test_an_escaped_secret_is_a_leak_and_stays_out_of_the_report_and_the_recording(suite, monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    saying(suite, quote(KEY), "{target: text, matcher: {exact: other}}")
    suite.path.write_text(suite.path.read_text().replace("waive: [server.no-leak], ", ""))
    done = suite.cli("--record", "r.jsonl")

    assert "server.no-leak" in done.stdout
    assert CORE not in done.stdout + (suite.folder / "r.jsonl").read_text()


@pytest.mark.parametrize(
    "words",
    [
        *TOKENS,
        f"https://h.invalid/a?x=1&access_token={CORE}",
        f"https://h.invalid/a?next=https://i.invalid/?token={CORE}",
        f"mysql://app:{CORE}@db.invalid/x",
        f"Authorization: Bearer {CORE}",
        *(f"{before}{TOKENS[0]}" for before in ("line\\n", "\x1b[32m", "t%3D")),
        f"https://h.invalid/a?x=1\\u0026token={CORE}",
        f"mysql:\\/\\/app:{CORE}@db.invalid",
        f"-----BEGIN RSA PRIVATE KEY-----\n{CORE}\n{CORE}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_token_that_was_never_given_is_masked_by_its_shape(words):
    assert CORE not in Secrets().mask(f"It is {words}.")


@pytest.mark.parametrize(
    "words",
    [
        f"https://maps.invalid/?access_token=pk.eyJ{CORE}.{CORE}",
        f"pk_live_{CORE}",
        f"https://h.invalid/?page_token={CORE}&key=PROJ-1234",
        "the task-runner-with-a-long-name, sk-learn-is-a-library-for-python",
        "Bearer authentication-is-needed",
        "https://h.invalid:8080/@someone",
    ],
)
def test_public_keys_and_ordinary_text_are_left(words):
    assert Secrets().mask(words) == words


def test_a_token_in_a_reply_reaches_no_report_snapshot_or_recording_and_the_test_still_replays(suite):
    saying(suite, f"Here: {TOKENS[0]}", "{target: text, matcher: {snapshot: true}}")
    assert suite.cli("--record", "r.jsonl").returncode == suite.cli("--replay", "r.jsonl").returncode == 0
    assert CORE not in suite.snapshots.read_text() + (suite.folder / "r.jsonl").read_text()

    saying(suite, f"Here: {TOKENS[0]}", "{target: text, matcher: {exact: other}}")
    assert "Here: [masked]" in suite.cli().stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--env", f'X_CONFIG={{"http": {{"headers": {{"Authorization": "Bearer {CORE}"}}}}}}'], []),
        (["--env", f"X_DB=host=db password='{CORE}' user=app"], []),
        (["--env", f"X_DB=Server=db;Pwd={CORE};User Id=sa"], []),
        (["--env", f"X_DB=app:{CORE}@tcp(db:3306)/x"], []),
        (["--env", f"X_LICENCE={CORE}"], []),
        (["--env", f"X_HOOK=https://hooks.invalid/services/{CORE}"], []),
        ([], ["--settings", f'{{"clientSecret":"{CORE}"}}']),
        ([], [f"https://{CORE}@git.invalid/r"]),
        ([], [f"--env=SOME_TOKEN={CORE}"]),
        ([], [f"serve --api-key {CORE} --port 1"]),
        ([], [CORE]),
        ([], ["-p", "Vb7made3Up!"]),
    ],
)
def test_a_secret_in_any_setting_stays_out_of_a_suite_a_report_a_baseline_and_a_proxy_s_recording(
    suite, options, words
):
    server = [*options, "--", *tiny_server(suite.folder, DIES), *words]
    said = cli("init", *server).stdout
    report = cli(
        "fuzz", "--json", "--env=DIE=1", "--baseline=b.json", "--update-baseline", "--save=f.yml", *server
    ).stdout
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    opening = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n"
    subprocess.run(
        [*MCPROOF, "proxy", "--record=p.jsonl", *server], input=opening.encode(), capture_output=True, check=True
    )
    files = [(suite.folder / name).read_text() for name in ("mcproof.yml", "b.json", "f.yml", "p.jsonl")]

    assert "bad settings" in report and "set " in said and "${" in files[0]
    assert [text for text in (report, *files) if "made3" in text or "made_Up" in text] == []


def test_a_setting_is_written_out_only_if_it_is_known_to_be_harmless(suite):
    plain = {"REGION": "eu-west-1", "DEBUG": "true", "PORT": "8080", "DATA": "/var/data", "MAX_TOKENS": "1000"}
    unsure = {"DB_PASSWORD": "abc", "CODE": "x7!Kq", "DB": "postgres://me:abc@db/x"}
    unsure |= {"VAULT_SECRET_ID": "abc-1", "PGPASS": "abc-def", "PIN": "4829", "PHRASE": "abc d e f g h"}
    env = [f"--env={name}={value}" for name, value in (plain | unsure).items()]
    cli("init", *env, "--", *tiny_server(suite.folder, DIES))
    text = suite.path.read_text()

    assert all(value in text for value in plain.values()) and "postgres://me:${" in text
    assert "abc" not in text and "x7!Kq" not in text and "4829" not in text


@pytest.mark.parametrize("password", ["postgres", "library"])
def test_a_password_that_is_a_word_spoils_no_replay_or_snapshot_and_is_masked_where_it_is_one(
    suite, monkeypatch, password
):
    reply = {"engine": password, "url": f"db://{password}:{password}@h/x", "password": password}
    expect = f"[{{target: json.engine, matcher: {{exact: {password}}}}}, {{target: json, matcher: {{snapshot: true}}}}]"
    saying(suite, json.dumps(reply), expect, env={"DB_PASSWORD": "${DB_PASSWORD}"})
    monkeypatch.setenv("DB_PASSWORD", password)
    assert verdicts(suite.again(record=suite.folder / "r.jsonl")) == ["pass"]
    (stored,) = json.loads(suite.snapshots.read_text())["snapshots"].values()

    assert stored == {"engine": password, "url": f"db://{password}:[masked]@h/x", "password": "[masked]"}
    assert f":{password}@" not in (suite.folder / "r.jsonl").read_text()
    monkeypatch.delenv("DB_PASSWORD")
    assert suite.cli("--replay", "r.jsonl").returncode == 0


def test_a_word_that_nothing_else_mentions_stays_out_of_a_recording(suite, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "swordfish")
    saying(suite, "Refused swordfish", "{target: text, matcher: {contains: Refused}}")
    assert verdicts(suite.again(record=suite.folder / "r.jsonl")) == ["pass"]
    assert "swordfish" not in (suite.folder / "r.jsonl").read_text()


def test_a_snapshot_that_masked_a_word_or_kept_a_token_still_matches(suite, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    saying(suite, f"postgres {TOKENS[0]}", "{target: text, matcher: {snapshot: true}}")
    suite.again()
    suite.snapshots.write_text(suite.snapshots.read_text().replace("postgres [masked]", f"[masked] {TOKENS[0]}"))

    assert TOKENS[0] in suite.snapshots.read_text() and verdicts(suite.again(in_ci=True)) == ["pass"]


def test_an_error_about_a_setting_does_not_show_its_secret():
    done = cli(
        "check", f"https://h.invalid/mcp?api_key={CORE}", f"--env=API_KEY={CORE}", "--servers-from", f"{TOKENS[0]}"
    )
    assert done.returncode == 2 and CORE not in done.stderr


@pytest.mark.parametrize("unit", ["?a=", "://a:", "eyJ-", "sk-", "=;", "Bearer ", "-----BEGIN PRIVATE KEY-----", "\\"])
def test_the_search_ends_on_hostile_text(unit):
    assert Secrets({KEY: "API_KEY"}).mask(f"{CORE} {unit * 100_000} {KEY}").endswith("[masked]")


def test_a_password_that_is_a_word_renames_no_key_of_a_recording(suite, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "content")
    saying(suite, "fine", "{target: text, matcher: {exact: fine}}")
    assert suite.cli("--record", "r.jsonl").returncode == 0
    monkeypatch.delenv("DB_PASSWORD")
    assert suite.cli("--replay", "r.jsonl").returncode == 0


def test_a_secret_in_an_enum_stays_out_of_the_coverage(suite, monkeypatch):
    monkeypatch.setenv("API_KEY", CORE)
    enum = "TOOLS['say'][0]['inputSchema']['properties']['key'] = {'enum': ['a', os.environ['API_KEY']]}\n"
    servers = "servers: " + json.dumps({"s": {"command": tiny_server(suite.folder, SAYS + enum)}})
    suite.write("requests: [{name: a, method: ping}]\nwaive: [server.no-leak]", servers=servers)
    report = suite.cli("--coverage", "--json").stdout
    assert "key = " in report and CORE not in report
