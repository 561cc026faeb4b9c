import json
import shutil
import subprocess
import sys
from pathlib import Path

import coverage
import pytest

from support.catalogs import mcproof, write
from support.plain import plain as plain
from support.sandbox import report
from support.sandbox import sandbox as sandbox
from support.tiny import tiny_server

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="There is no Node")
needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="There is no sh")

TOOLS = """
@tool()
def look():
    return text("looked")

@tool(False)
def add_note():
    return text("added")
"""
NODE_SERVER = """\
const dependency = require("dependency");
const tool = (name, readOnlyHint) => ({ name, inputSchema: { type: "object" }, annotations: { readOnlyHint } });
const text = (text) => ({ content: [{ type: "text", text }] });
/* A comment
   of two lines */
async function call(name) {
  if (name === "look") {
    return text("looked");
  }
  if (name === "crash") {
    throw new Error("crashed");
  }
  await new Promise((resolve) => setTimeout(resolve, 150));
  function unused() {
    return "never";
  }
  return text("added");
}
require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line), serverInfo = { name: "tiny", version: "1" };
  const reply = (body) => id === undefined || console.log(JSON.stringify({ jsonrpc: "2.0", id, ...body }));
  const hello = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
  if (method === "initialize") return reply({ result: hello });
  const tools = [tool("look", true), tool("crash", true), tool("add_note", false)];
  if (method === "tools/list") return reply({ result: { tools } });
  if (method === "tools/call") return reply({ result: await call(params.name) });
  reply(method === "ping" ? { result: {} } : { error: { code: -32601, message: "No such method" } });
});
// node_modules/bundled/index.js
const bundled = "inlined";
"""


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python_server(tools=TOOLS, folder="."):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return [sys.executable, tiny_server(Path(folder).resolve(), tools)[-1]]


def node_server():
    write("package.json", {"name": "notes"})
    write("node_modules/dependency/index.js", "exports.answer = 42;\n")
    write("lib/unused.js", "exports.unused = 1;\n")
    write("lib/unused.test.js", "exports.test = 1;\n")
    return ["node", str(write("lib/server.js", NODE_SERVER))]


def suite(command, *tools, **settings):
    tests = [{"name": f"test {number}", "tool": tool} for number, tool in enumerate(tools)]
    write("mcproof.yml", {"servers": {"notes": {"command": command, **settings}}, "tools": tests})


def files(outcome):
    return {file["name"]: file for file in outcome.report["line_coverage"]["files"]}


def source(outcome, name, kind, path=None):
    """The text of the lines that were `reached` or `missed`."""
    lines = Path(path or name).read_text().splitlines()
    return "\n".join(lines[number - 1] for number in files(outcome)[name][kind])


def test_a_script_counts_its_project_with_files_that_were_never_imported():
    write("pyproject.toml", "")
    write("app/unused.py", '"""A docstring."""\nx = [\n    1,\n]\ny = 2  # pragma: no cover\n')
    write("tests/test_it.py", "x = 1\n")
    write("env/pyvenv.cfg", "")
    write("env/lib/site-packages/dependency.py", "x = 1\n")
    command = python_server("sys.path.append('env/lib/site-packages'); import dependency\n" + TOOLS, "app")
    outcome = report("fuzz", "--cases", 2, "--line-coverage", "--", *command)
    assert list(files(outcome)) == ["app/tiny.py", "app/unused.py"]
    assert files(outcome)["app/unused.py"]["missed"] == [2]
    assert "looked" in source(outcome, "app/tiny.py", "reached")
    assert "added" in source(outcome, "app/tiny.py", "missed")
    data = coverage.CoverageData(".coverage")
    data.read()
    assert set(files(outcome)["app/tiny.py"]["reached"]) <= set(data.lines(command[1]))
    assert data.lines(str(Path("app/unused.py").resolve())) == []


@needs_a_shell
@pytest.mark.parametrize(
    "start", ["bin/notes", "-m notes.tiny", "-c 'import notes.tiny'", "bin/uvicorn notes.tiny:app"]
)
def test_an_installed_package_counts_alone_however_it_is_started(start):
    python_server("import dependency\n" + TOOLS, "site-packages/notes")
    for name in ("notes/__init__.py", "notes_extra/__init__.py", "dependency.py"):
        write(f"site-packages/{name}", "x = 1\n")
    write("site-packages/notes-1.dist-info/RECORD", "notes/tiny.py,,\nnotes_extra/__init__.py,,\n")
    scripts = "[console_scripts]\nnotes = notes.tiny:main\nuvicorn = uvicorn.main:main\n"
    write("site-packages/notes-1.dist-info/entry_points.txt", scripts)
    for name in ("notes", "uvicorn"):
        write(f"bin/{name}", "import notes.tiny\n")
    suite(["sh", "-c", f"{sys.executable} {start}"], "look", env={"PYTHONPATH": "site-packages"})
    assert list(files(report("run", "--line-coverage"))) == [
        "notes/__init__.py",
        "notes/tiny.py",
        "notes_extra/__init__.py",
    ]


def test_lines_add_up_over_a_crash_a_kill_and_the_restarts():
    tools = """
@tool()
def crash():
    os._exit(len("crashed"))

@tool()
def killed():
    time.sleep(len("killed") / 15)
    os.kill(os.getpid(), 9)
"""
    suite(python_server(TOOLS + tools), "crash", "killed", "look")
    reached = source(report("run", "--line-coverage"), "tiny.py", "reached")
    assert [word for word in ("crashed", "killed", "looked", "added") if f'"{word}"' not in reached] == ["added"]


def test_the_verdicts_and_the_servers_own_sitecustomize_stay_as_they_were():
    write("own/sitecustomize.py", "WORD = 'mine'\n")
    write("coverage.py", "WORD = 'mine'\n")
    tools = "import coverage, sitecustomize\nassert coverage.WORD == sitecustomize.WORD\n" + TOOLS
    words = ["--cases", 2, "--env", "PYTHONPATH=own", "--", *python_server(tools)]
    plain, measured = report("fuzz", *words), report("fuzz", "--line-coverage", *words)
    assert measured.status == 0
    assert measured.report["results"] == plain.report["results"]
    assert plain.report["line_coverage"] is None


def test_what_a_sandboxed_process_reached_counts_and_its_links_are_not_followed(sandbox):
    record = {"language": "node", "path": "/x.js", "name": "outside.js", "source": "x", "lines": [1]}
    outside = write("outside.jsonl", record).resolve()
    tools = f"""
@tool(False)
def add_link():
    folder = json.loads(os.environ["MCPROOF_LINES"])["outbox"]
    if not os.path.lexists(folder + "/link.jsonl"):
        os.symlink({str(outside)!r}, folder + "/link.jsonl")
        os.mkfifo(folder + "/pipe.jsonl")
    return text("linked")
"""
    outcome = report("check", "--cases", 1, "--line-coverage", "--", *python_server(TOOLS + tools))
    assert outcome.server["tools_sandboxed"] == 2
    assert not outcome.server["files"]
    assert list(files(outcome)) == ["tiny.py"]
    assert all(word in source(outcome, "tiny.py", "reached") for word in ("looked", "added", "linked"))


@needs_node
def test_a_node_package_gives_lcov_without_its_dependencies():
    suite(node_server(), "crash", "add_note")
    outcome = report("run", "--lines-dir", "out")
    assert list(files(outcome)) == ["notes/lib/server.js", "notes/lib/unused.js"]
    missed = source(outcome, "notes/lib/server.js", "missed", "lib/server.js")
    assert missed.split() == ["return", 'text("looked");', "function", "unused()", "{", "return", '"never";']
    reached = source(outcome, "notes/lib/server.js", "reached", "lib/server.js")
    assert "crashed" in reached
    assert "two lines" not in reached
    assert "inlined" not in reached
    lcov = Path("out/lcov.info").read_text()
    assert f"SF:{Path('lib/unused.js').resolve()}\nDA:1,0\nLF:1\nLH:0\nend_of_record\n" in lcov


@needs_node
def test_a_node_server_is_measured_through_npx_in_a_sandbox(sandbox):
    node_server()
    write("package.json", {"name": "notes", "version": "1.0.0"})
    write("lib/server.js", f"#!/usr/bin/env node\n{NODE_SERVER}").chmod(0o755)
    Path("node_modules/.bin").mkdir()
    Path("node_modules/.bin/notes").symlink_to("../../lib/server.js")
    suite(["npx", "--offline", "notes"], "add_note", sandbox=True)
    outcome = report("run", "--line-coverage")
    assert list(files(outcome)) == ["notes/lib/server.js", "notes/lib/unused.js"]
    assert "added" in source(outcome, "notes/lib/server.js", "reached", "lib/server.js")


def test_syntax_that_only_the_servers_python_knows_is_counted():
    newer = (shutil.which(f"python3.{minor}") for minor in range(max(sys.version_info.minor + 1, 12), 20))
    python = next((each for each in newer if each and not subprocess.run([each, "-V"]).returncode), None)
    if python is None:
        pytest.skip("There is no newer Python")
    suite([python, python_server("type Word = str\n" + TOOLS)[1]], "look")
    outcome = report("run", "--line-coverage")
    assert "looked" in source(outcome, "tiny.py", "reached")
    assert "added" in source(outcome, "tiny.py", "missed")


def test_a_python_that_cannot_import_coverage_is_measured_alike():
    suite(python_server(), "look", env={"PYTHONPATH": "broken"})
    expected = files(report("run", "--line-coverage"))
    write("broken/sqlite3.py", "raise ImportError\n")
    assert files(report("run", "--line-coverage")) == expected


def test_a_server_behind_a_url_is_named_and_fails_the_minimum(plain):
    url = plain.url()
    write("mcproof.yml", {"servers": {"far": {"url": url}}, "tools": [{"name": "it lists", "tool": "echo"}]})
    for words in (["run"], ["fuzz", "--cases", 1, url]):
        outcome = report(*words, "--min-lines", 0)
        assert outcome.results("error", id="lines.minimum")
        assert "is behind a URL" in outcome.report["line_coverage"]["unmeasured"][0]


def test_check_measures_the_server_of_a_suite():
    suite(python_server(), "look")
    outcome = report("check", "--cases", 1, "--line-coverage", "--config", "mcproof.yml")
    assert "looked" in source(outcome, "tiny.py", "reached")


def test_the_minimum_decides_the_exit_status_and_each_format_shows_the_total():
    suite(python_server(), "look")
    assert mcproof("run", "--min-lines", 50).exit_code == 0
    result = mcproof("run", "--min-lines", 100, "-v", "--reporter", "html=r.html", "--reporter", "markdown=r.md")
    assert result.exit_code == 1
    assert "--min-lines is 100" in result.stdout
    assert "\n  tiny.py: " in result.stdout
    assert "; missed " in result.stdout
    total = next(line for line in result.stdout.splitlines() if line.startswith("Line coverage: "))
    assert total in Path("r.html").read_text()
    assert total in Path("r.md").read_text()


def test_a_server_that_gives_no_data_is_named_and_fails_the_minimum():
    words = ["--cases", 1, "--", *tiny_server(Path.cwd(), TOOLS)]
    result = mcproof("fuzz", "--line-coverage", *words)
    assert result.exit_code == 0
    assert f"Line coverage was not measured: `{Path(sys.executable).name}` gave no data" in result.stdout
    result = mcproof("fuzz", "--min-lines", 0, *words)
    assert result.exit_code == 1
    assert "--min-lines cannot be judged" in result.stdout
    assert not Path(".coverage").exists()


def test_shards_are_held_to_the_minimum_only_together():
    suite(python_server(), *["look", "add_note"] * 4)
    whole = report("run", "--min-lines", 100)
    for number in (1, 2):
        assert mcproof("run", "--min-lines", 100, "--shard", f"{number}/2", "--json", "-o", number).exit_code == 0
        assert Path(f".coverage.{number}-of-2").exists()
    merged = report("report", 1, 2)
    assert files(merged) == files(whole)
    assert merged.complaints() == whole.complaints() != []
    write("2", json.loads(Path("2").read_text()) | {"line_coverage": None})
    assert "made without --line-coverage" in mcproof("report", 1, 2).stdout


def test_the_data_file_never_replaces_another_file_of_the_command():
    write(".coverage", "mine")
    result = mcproof("check", "--line-coverage", "--", *python_server(), ".coverage")
    assert result.exit_code == 2
    assert "would be written over" in result.stderr
    assert Path(".coverage").read_text() == "mine"


def test_a_data_file_that_cannot_be_written_does_not_lose_the_report():
    suite(python_server(), "look")
    write("file", "")
    outcome = report("run", "--lines-dir", "file/below")
    assert "was not saved" in outcome.remarks
    assert files(outcome)


@pytest.mark.parametrize("minimum", ["101", "nan"])
def test_a_minimum_that_is_no_percentage_is_refused(minimum):
    assert mcproof("check", "--min-lines", minimum, "--", *python_server()).exit_code == 2
