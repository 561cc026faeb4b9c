"""`init` writes a suite that passes, holds no secrets, and does no harm."""

import json
import sys
from pathlib import Path

import pytest

from mcproof import demo

from support.mocks import http_mock
from support.plain import MCPROOF, cli
from support.real import NODE, PYTHON, needs_node, node_package

READS = {"annotations": {"readOnlyHint": True}}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mock_of(*tools: dict) -> tuple[str, ...]:
    Path("tools.json").write_text(json.dumps({"tools": tools}))
    return (*MCPROOF, "mock", "--tools-from", "tools.json", "--log", "calls.jsonl")


def init(*arguments: object, output: str = "mcproof.yml") -> str:
    run = cli("init", "--output", output, *arguments)
    assert run.returncode == 0, run.stdout + run.stderr
    return Path(output).read_text(encoding="utf-8")


def passed(path: str = "mcproof.yml") -> int:
    run = cli("run", path, "--json")
    assert run.returncode == 0, run.stdout + run.stderr
    return json.loads(run.stdout)["summary"]["pass"]


@pytest.mark.parametrize(
    ("arguments", "least"),
    [
        pytest.param(("--", PYTHON, "-m", "mcp_server_time"), 2, id="time"),
        pytest.param(("--", *demo.SERVER.command), 2, id="demo"),
        pytest.param(("--", NODE, node_package("server-filesystem"), "."), 2, id="filesystem", marks=needs_node),
        pytest.param(
            ("--allow-writes", "--env", "MEMORY_FILE_PATH={here}/m.jsonl", "--", NODE, node_package("server-memory")),
            5,
            id="memory",
            marks=needs_node,
        ),
    ],
)
def test_the_suite_of_a_real_server_passes(arguments, least, tmp_path):
    init(*(argument.replace("{here}", str(tmp_path)) for argument in arguments))

    assert passed() >= least


def test_a_suite_in_another_folder_passes_whatever_the_tools_are_called():
    names = ["no", "null", "1.10", "a: b #c", "${x}", "é😀", "two\nlines", " ", "*", "-x", "tools/list", "\x85"]
    names += ["cut \ud83d"]

    init("--", *mock_of(*({"name": name, **READS} for name in names)), output="tests/mcp/suite.yml")

    assert passed("tests/mcp/suite.yml") == len(names) + 1


def test_only_tools_that_the_policy_allows_are_called_by_init_and_by_its_suite():
    command = mock_of({"name": "look", **READS}, {"name": "spared", **READS}, {"name": "send"}, {"name": "vouched"})

    text = init("--skip-tools", "spared", "--read-only", "vouched", "--", *command)

    assert passed() == 3
    calls = [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]
    assert {call["params"]["name"] for call in calls if call["method"] == "tools/call"} == {"look", "vouched"}
    assert "#   tool: send" in text
    assert "skip_tools: [spared]" in text


def test_the_suite_passes_on_a_server_that_writes_null_for_is_error():
    script = Path(demo.SERVER.command[-1]).read_text().replace('"content": [', '"isError": None, "content": [')
    Path("server.py").write_text(script)

    assert "tools.result-shape" in init("--", sys.executable, "server.py")

    assert passed() > 1


def test_what_init_wrote_in_the_scratch_folder_is_taken_out_again():
    Path("box").mkdir()
    Path("box", "mine.txt").touch()
    planted = (sys.executable, str(Path(__file__).parents[1] / "fuzz" / "servers" / "planted.py"), "write")

    assert "tool: write" in init("--allow-writes", "--scratch", "box", "--env", "CALLS=calls", "--", *planted)

    assert "box" in Path("calls").read_text()
    assert [path.name for path in Path("box").iterdir()] == ["mine.txt"]


def test_secrets_of_a_command_become_variables():
    secrets = {"API_KEY": "hunter2hunter2", "PIN_SECRET": "q7z", "ACME": "ak1f9c2e77b04d6a8e35c1"}
    env = [f"--env={name}={value}" for name, value in {**secrets, "REGION": "eu"}.items()]

    text = init(*env, "--env", "DB=postgres://me:pw4711xy@db.invalid/x", "--", *mock_of({"name": "look", **READS}))

    assert [secret for secret in (*secrets.values(), "pw4711xy") if secret in text] == []
    assert "REGION: eu" in text
    Path(".env").write_text("".join(f"{name}=x\n" for name in (*secrets, "PASSWORD_IN_DB")))
    assert passed() == 2


def test_secrets_in_headers_become_variables_of_their_own():
    mock_of({"name": "look", **READS})
    with http_mock("tools.json") as url:
        headers = ("-H", "Authorization: Bearer t0ps3cret", "-H", "Cookie: a=first-one; b=second-one")
        run = cli("init", url, *headers)
        text = Path("mcproof.yml").read_text()
        Path(".env").write_text("AUTHORIZATION=a\nCOOKIE=b\nCOOKIE_3=c\n")

        assert [secret for secret in ("t0ps3cret", "first-one", "second-one") if secret in text + run.stdout] == []
        assert "set AUTHORIZATION, COOKIE and COOKIE_3" in run.stdout
        assert passed() == 2


def test_an_existing_file_is_left_alone_and_no_server_starts():
    Path("mcproof.yml").write_text("mine")

    run = cli("init", "--", *mock_of())

    assert (run.returncode, Path("mcproof.yml").read_text(), Path("calls.jsonl").exists()) == (2, "mine", False)


def test_nothing_is_written_for_a_server_that_does_not_start():
    run = cli("init", "--", PYTHON, "-c", "raise SystemExit(1)")

    assert (run.returncode, list(Path().iterdir())) == (3, [])
