"""What users see. To change it on purpose, run `MCPROOF_UPDATE=1 pytest tests/golden` and read the diff."""

import json
import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from mcproof.report import REPORTERS as KINDS

from support.pinned import SERVER, edit, mcproof, report_of
from support.pinned import stored as stored

EXPECTED = Path(__file__).with_name("expected")
REPORTERS = {
    "text.txt": (),
    "text-v.txt": ("-v",),
    "text-vv.txt": ("-vv",),
    **{f"{kind}.txt": ("--reporter", kind) for kind in KINDS if kind != "text"},
}
COMMANDS = {
    "lint": ("lint", "--catalog", "catalog.json", "-v"),
    "load": ("report", "load.json"),
    "coverage": ("coverage", "covered.yml", "--check", "--min", "25"),
    "coverage-of-a-run": ("coverage", "suite.yml", "--from", "run.json", "--record-file", "none.json", "-v"),
    "mutate": ("mutate", "covered.yml", "-v"),
    "scores": ("scores", "evals.yml"),
    "list": ("list", *SERVER),
    "dry-run": ("check", "--dry-run", *SERVER),
    "replay": ("run", "suite.yml", "--replay", "suite.jsonl"),
    "explain": ("explain",),
    "explain-a-rule": ("explain", "tools.structured-conforms"),
    "schema": ("schema",),
}


def assert_golden(name, text):
    path = EXPECTED / name
    if os.environ.get("MCPROOF_UPDATE"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    assert text == path.read_text(encoding="utf-8"), f"If {name} is meant to change, run with MCPROOF_UPDATE=1"


def transcript(*arguments):
    result = mcproof(*arguments)
    stderr = f"[stderr]\n{result.stderr}" if result.stderr else ""
    text = f"$ mcproof {' '.join(arguments)}\n{result.stdout}{stderr}[exit status {result.exit_code}]\n"
    version = mcproof("--version").stdout.split()[-1]
    return re.sub(rf"(?<![\d.]){re.escape(version)}(?![\d.])", "VERSION", text)


def untimed(text):
    return re.sub(r" in \d+\.\d s\b", "", re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:PORT", text))


def help_pages(*command):
    """The name and text of a command's page, and of each that it lists."""
    text = transcript(*command, "--help")
    yield "-".join(("mcproof", *command)) + ".txt", text
    listing = text.partition("\nCommands:\n")[2] if command else text
    for name in re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE):
        yield from help_pages(*command, name)


def test_each_help_page_is_unchanged():
    # In a new process, since click keeps a command's first help option, which lacks -h if it was invoked by itself.
    script = "import json, test_golden; print(json.dumps(dict(test_golden.help_pages())))"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, EXPECTED.parents[:2]))}
    pages = json.loads(subprocess.check_output([sys.executable, "-c", script], env=env))
    for name, text in pages.items():
        assert_golden(f"help/{name}", text)
    assert sorted(path.name for path in (EXPECTED / "help").iterdir()) == sorted(pages)


def write_changed_catalog():
    catalog = json.loads(Path("catalog.json").read_text(encoding="utf-8"))
    tools = {tool["name"]: tool for tool in catalog["tools"]}
    tools["search"]["inputSchema"]["required"].append("limit")
    tools["rate"]["description"] = "Rate a bird."
    tools["shout"]["name"] = "call_out"
    del tools["forecast"]
    Path("changed.json").write_text(json.dumps({**catalog, "tools": list(tools.values())}), encoding="utf-8")


@pytest.mark.parametrize("name", REPORTERS)
@pytest.mark.parametrize("kind", ["check", "run"])
def test_each_reporter_renders_a_report_as_before(kind, name):
    assert_golden(f"{kind}/{name}", transcript("report", f"{kind}.json", *REPORTERS[name]))


@pytest.mark.parametrize("name", REPORTERS)
def test_each_reporter_renders_a_diff_as_before(name):
    write_changed_catalog()
    Path("diff.json").write_text(json.dumps(report_of("diff", "catalog.json", "changed.json") | {"seconds": 0}))
    assert_golden(f"diff/{name}", transcript("report", "diff.json", *REPORTERS[name]))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_what_it_did_before(name):
    assert_golden(f"commands/{name}.txt", untimed(transcript(*COMMANDS[name])))


def test_diff_prints_what_it_did_before():
    write_changed_catalog()
    assert_golden("commands/diff.txt", untimed(transcript("diff", "catalog.json", "changed.json")))


def test_audit_prints_what_it_did_before():
    Path("guide.md").write_text("The server provides nine tools. Call `add_note`, and then the `get_notes` tool.\n")
    assert_golden("commands/audit.txt", untimed(transcript("audit", "docs", "guide.md", "--catalog", "catalog.json")))


def test_verify_prints_what_it_did_before():
    command = [sys.executable, "-m", "mcproof", "mock", "--tools-from", "catalog.json", "--http", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as mock:
        try:
            url = re.search(r"http://\S+/mcp", mock.stdout.readline())[0]
            assert_golden("commands/verify.txt", untimed(transcript("verify", "--require-origin", url)))
        finally:
            mock.kill()


def test_a_mistake_in_a_suite_is_shown_as_before():
    edit("covered.yml", "{exact: 0.25}", "{exakt: 0.25}")
    assert_golden("commands/validate.txt", transcript("validate", "covered.yml"))


def test_a_seeded_check_of_the_demo_server_has_the_same_findings():
    report = report_of(
        "check", "--seed", "7", "--cases", "20", "--", "python", str(files("mcproof") / "demo/library.py")
    )
    rows = [
        {key: result[key] for key in ("id", "verdict", "subject", "cause", "repro")}
        for result in report["results"]
        if result["verdict"] not in ("pass", "skip")
    ]
    assert_golden("demo-findings.json", json.dumps(rows, indent=2) + "\n")
