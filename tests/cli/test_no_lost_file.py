"""No command loses a file: not an input, not another output, and not one that it rewrites."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.plain import cli
from support.recordings import invoke
from support.suites import needs_linux, passed
from support.suites import suite as suite

MCPROOF = [sys.executable, "-m", "mcproof"]
ONE_TEST = "tools: [{name: a, tool: mirror}]"
CATALOG = json.dumps({"tools": [{"name": "a", "inputSchema": {"type": "object"}}]})
SERVER = ("--", sys.executable, "server.py")
INPUTS = {
    "server.py": "open('started', 'w')",
    "prepare.sh": "touch started",
    "mcproof.yml": "imports: [part.yml]\nservers: {s: {command: ['${python}', server.py]}}\n"
    "setup: [{run: sh prepare.sh}]\ntools: [{name: a, tool: a, cases: cases.json}]",
    "part.yml": "variables: {a: 1}",
    "cases.json": "[{}]",
    ".env": "A=1",
    "hosts.json": json.dumps({"mcpServers": {"s": {"command": sys.executable, "args": ["server.py"]}}}),
    "catalog.json": CATALOG,
    "baseline.json": '{"accepted": []}',
    "calls.jsonl": '{"format": 1, "kind": "mcproof recording"}\n',
    "README.md": "Text.",
    "copy.md": "Text.",
}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    Path("hard").hardlink_to("mcproof.yml")
    Path("soft").symlink_to("mcproof.yml")


@needs_linux
@pytest.mark.parametrize(
    ("arguments", "roles"),
    [
        (["run", "-o", "mcproof.yml"], "the text report and a suite file"),
        (["run", ".", "-o", "part.yml"], "the text report and a suite file"),
        (["run", "-o", "hard"], "the text report and a suite file (mcproof.yml)"),
        (["run", "--reporter", "junit=soft"], "the junit report and a suite file (mcproof.yml)"),
        (["run", "--json", "-o", "cases.json"], "the json report and a file of cases"),
        (["run", "-o", ".env"], "the text report and the file of variables"),
        (["run", "-o", "server.py"], "the text report and a file in the server's command"),
        (["run", "-o", "prepare.sh"], "the text report and a set-up or teardown script"),
        (["run", "-o", "__snapshots__/mcproof.yml.json"], "the text report and the file of snapshots"),
        (["run", "--replay", "calls.jsonl", "-o", "calls.jsonl"], "the text report and the --replay file"),
        (["run", "--record", "new", "-o", "new"], "the --record file and the text report"),
        (["coverage", "--record", "-o", "coverage-record.json"], "the text report and the coverage record"),
        (["check", "--servers-from", "hosts.json", "-o", "hosts.json"], "the text report and the --servers-from file"),
        (["check", "--baseline", "baseline.json", "-o", "baseline.json", *SERVER], "--baseline file and the text"),
        (["fuzz", "--save", "new", "--baseline", "new", "--update-baseline", *SERVER], "--save file and the --base"),
        (["list", "-o", "server.py", *SERVER], "the --output file and a file in the server's command"),
        (["list", "-o", "server.py", "--", sys.executable, "-m", "server"], "a file in the server's command"),
        (["load", "-o", "server.py", "--", "sh", "-c", "python3 server.py"], "a file in the server's command"),
        (["lint", "catalog.json", "-o", "catalog.json"], "the text report and the catalog"),
        (["lint", "--fix", "-o", "server.py", *SERVER], "the catalog and a file in the server's command"),
        (["diff", f"{sys.executable} server.py", "catalog.json", "-o", "catalog.json"], "report and the catalog"),
        (["audit", "docs", "README.md", "-o", "README.md", *SERVER], "report and a file that the command reads"),
        (["audit", "fixtures", "copy.md", "README.md", "-o", "README.md"], "the text report and a canonical file"),
        (["mock", "--tools-from", "catalog.json", "--log", "catalog.json"], "--log file and the --tools-from file"),
        (["proxy", "--record", "new", "-o", "new", *SERVER], "the --record file and the text report"),
    ],
)
def test_a_file_with_two_roles_is_refused_before_anything_starts(project, arguments, roles):
    before = contents()
    done = invoke(*arguments)
    assert (done.exit_code, contents()) == (2, before)
    assert roles in done.stderr


@needs_linux
def test_a_report_does_not_replace_the_file_that_stdout_goes_to(project):
    with Path("log").open("a") as log:
        print("earlier", file=log, flush=True)
        for target, status in (("log", 2), ("/dev/stdout", 0)):
            command = [*MCPROOF, "lint", "catalog.json", "--json", "-o", target]
            assert subprocess.run(command, stdout=log, check=False).returncode == status
    assert Path("log").read_text().startswith("earlier\n{")


@needs_linux
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_rewrite_keeps_the_files_mode(project, mode):
    Path("catalog.json").chmod(mode)
    assert invoke("lint", "catalog.json", "--fix", "-o", "catalog.json").exit_code == 0
    assert "additionalProperties" in Path("catalog.json").read_text()
    assert stat.S_IMODE(Path("catalog.json").stat().st_mode) == mode


def test_a_server_that_does_not_start_leaves_the_catalog_that_fix_would_write(project):
    assert cli("lint", "--fix", "-o", "catalog.json", *SERVER).returncode == 3
    assert Path("catalog.json").read_text() == CATALOG


def test_a_catalog_that_could_not_be_read_back_does_not_replace_a_good_one(project):
    Path("server.py").write_text(
        "import json, sys\n"
        "opening = {'protocolVersion': '2025-11-25', 'capabilities': {'tools': {}}, 'serverInfo': {'name': 's'}}\n"
        "for message in (message for message in map(json.loads, sys.stdin) if 'id' in message):\n"
        "    result = {**opening, 'tools': [{'inputSchema': {'type': 'object'}}]}\n"
        "    print(json.dumps({'jsonrpc': '2.0', 'id': message['id'], 'result': result}), flush=True)\n"
    )
    done = cli("list", "--protocol", "2025-11-25", "-o", "catalog.json", *SERVER)
    assert (done.returncode, Path("catalog.json").read_text()) == (2, CATALOG)
    assert "could not be read back: catalog.json: tool 1 has no `name`" in done.stderr


@pytest.mark.parametrize("key", ["k" * 2000, "a\x7f\x85\u2028b"], ids=["long", "control characters"])
def test_the_mock_serves_a_saved_catalog_with_keys_that_yaml_would_refuse(project, key):
    tool = {"name": "a", "inputSchema": {"type": "object", "properties": {key: {"description": key}}}}
    Path("catalog.json").write_text(json.dumps({"tools": [tool]}, ensure_ascii=False), encoding="utf-8")
    done = cli("list", "--json", "--", *MCPROOF, "mock", "--tools-from", "catalog.json")
    assert json.loads(done.stdout)["tools"] == [tool]


def test_a_page_that_is_edited_during_the_work_keeps_the_edit(suite):
    Path("page.md").write_text("<!-- mcproof:guarantees -->\n<!-- /mcproof:guarantees -->\n")
    suite.write(ONE_TEST + "\nsetup: [{run: 'echo An edit.>> page.md'}]")
    assert cli("guarantees", "-o", "page.md").returncode == 0
    assert Path("page.md").read_text().endswith("- a\n\n<!-- /mcproof:guarantees -->\nAn edit.\n")


def test_a_report_larger_than_any_suite_is_read_back(suite):
    suite.write(ONE_TEST)
    report = json.loads(suite.cli("--json").stdout)
    Path("large.json").write_text(json.dumps({**report, "padding": "x" * 51 * 2**20}))
    assert invoke("report", "large.json").exit_code == 0


def test_shards_that_record_and_store_snapshots_at_once_lose_nothing(suite):
    expect = "expect: [{target: text, matcher: {snapshot: true}}]"
    suite.write(
        "tools:\n" + "".join(f"  - {{name: t{n}, tool: mirror, args: {{n: {n}}}, {expect}}}\n" for n in range(12))
    )
    shards = [subprocess.Popen([*MCPROOF, "run", "-u", "--record", "r.jsonl", "--shard", f"{n}/3"]) for n in (1, 2, 3)]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert passed(suite.again(replay=Path("r.jsonl"), in_ci=True))
    assert not list(Path().rglob(".mcproof-*"))


@needs_linux
@pytest.mark.parametrize(("redirect", "status"), [("", 0), (">&-", 0), (">/dev/full", 2), (">/dev/full 2>&1", 2)])
@pytest.mark.parametrize("arguments", ["run --reporter text --reporter junit=j.xml", "--help", "schema"])
def test_a_closed_or_full_stdout_loses_no_file_and_gives_no_traceback(suite, arguments, redirect, status):
    suite.write(ONE_TEST)
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'"$@" {arguments} {redirect}', "sh", *MCPROOF]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    complaint = "Error: cannot write to stdout: No space left on device\n" if redirect == ">/dev/full" else ""
    assert (done.returncode, done.stderr, Path("j.xml").exists()) == (status, complaint, "junit" in arguments)


@pytest.mark.parametrize(
    "data",
    [
        b"A=1\r\n" + "B=22\r\n".encode("utf-16-le"),
        b"A=1\r\n" + "B=22\r\n".encode("utf-16"),
        b"A=1\r\n" + "B=22\r\n".encode("utf-8-sig"),
        "A=1\r\n".encode("utf-16") + b"B=22\r\n",
        "A=1\r\n".encode("utf-16") + b"B=2\r\n",
    ],
)
def test_a_dotenv_of_mixed_encodings_is_refused_by_name(suite, data):
    suite.write(ONE_TEST)
    Path(".env").write_bytes(data)
    done = invoke("validate")
    assert done.exit_code == 2
    assert ".env:2: " in done.stderr
    assert "save it as UTF-8" in done.stderr
