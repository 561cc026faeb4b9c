"""`mcproof guarantees`, and what it shares with `docs`: regions and `--check`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from mcproof.cli import main

from support.catalogs import here as here
from support.catalogs import mcproof, write
from support.real import NODE, needs_node
from support.suites import suite as suite

pytestmark = pytest.mark.usefixtures("here")
OPEN, CLOSE = "<!-- mcproof:guarantees -->", "<!-- /mcproof:guarantees -->"


def junit(*cases, name="run.xml"):
    """Each case is a file, a title, and perhaps what is inside its element."""
    inner = "".join(f'<testcase classname="{c[0]}" name="{c[1]}">{"".join(c[2:])}</testcase>' for c in cases)
    return write(name, f"<testsuites><testsuite>{inner}</testsuite></testsuites>")


def body(done):
    return [line for line in done.stdout.split("\n") if line.startswith(("##", "- "))]


def test_a_real_pytest_run_gives_a_line_for_each_function_that_passed():
    write(
        "tests/e2e/test_shop.py",
        "import pytest\n"
        "def test_an_order_is_kept(): pass\n"
        "@pytest.mark.parametrize('n', ['a b', 'c[1]'])\n"
        "def test_a_bad_id_is_refused(n): pass\n"
        "@pytest.mark.parametrize('n', [1, pytest.param(0, marks=pytest.mark.xfail)])\n"
        "def test_every_number_is_true(n): assert n\n"
        "def test_it_runs_elsewhere(): pytest.skip()\n"
        "class TestCart:\n    def test_a_cart_starts_empty(self): pass\n",
    )
    write("tests/unit/test_sums.py", "def test_sums_are_wrong(): assert 0\n")
    only_junit = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "--junitxml=run.xml"]
    subprocess.run([sys.executable, "-m", "pytest", *only_junit], capture_output=True, check=False)

    done = mcproof("guarantees", "run.xml", "--include", "tests/e2e", "--sentences")
    lines = ["## tests/e2e/test_shop.py", "- a bad id is refused", "- a cart starts empty", "- an order is kept"]
    assert (done.exit_code, body(done), done.stderr) == (0, lines, "Left out: 2 tests that did not pass.\n")
    assert mcproof("guarantees", "run.xml", "--exclude", "*/unit/*").stdout == done.stdout
    done = mcproof("guarantees", "run.xml")
    assert (done.exit_code, body(done)) == (1, lines)
    assert "FAILED: tests/unit/test_sums.py: sums are wrong" in done.stderr


@needs_node
def test_a_real_node_run_is_read():
    write(
        "a.test.mjs", "import {describe, it} from 'node:test'; describe('auth', () => it('a token gets in', () => {}))"
    )
    run = subprocess.run([NODE, "--test", "--test-reporter=junit", "a.test.mjs"], capture_output=True, check=True)
    Path("run.xml").write_bytes(run.stdout)
    heading, line = body(mcproof("guarantees", "run.xml"))
    assert (heading in ("## auth", "## a.test.mjs"), line) == (True, "- a token gets in")


def test_a_suite_its_json_report_and_its_junit_give_the_same_page(suite):
    suite.write("""
        requests:
          - {name: "the server answers a ping", method: ping}
          - {name: "a ping [twice] is answered", method: ping}
          - {name: "it can fly", method: ping, expect: [{target: result.wings, matcher: {exact: 2}}]}
    """)
    mcproof("run", "--reporter", "json=run.json", "--reporter", "junit=run.xml")
    runs = [mcproof("guarantees", *source) for source in ([], ["run.json"], ["run.xml"])]
    assert {(done.exit_code, done.stdout) for done in runs} == {(1, runs[0].stdout)}
    assert body(runs[0]) == ["## mcproof.yml", r"- a ping \[twice\] is answered", "- the server answers a ping"]

    report = json.loads(Path("run.json").read_text())
    for partial in ({"interrupted": True}, {"shard": {"number": 1, "total": 2}}, {"suites": []}):
        assert mcproof("guarantees", write("part.json", report | partial), "--output", "G.md").exit_code == 2
    assert not Path("G.md").exists()


def test_a_server_that_does_not_start_leaves_the_page_alone(suite):
    suite.write("requests: [{name: a ping is answered, method: ping}]", servers="servers: {s: {command: no-such-one}}")
    assert (mcproof("guarantees", "--output", "G.md").exit_code, Path("G.md").exists()) == (3, False)


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("test_a_GET_is_refused[a-b]", "a GET is refused"),
        ("testAnHTTPErrorIsTold", "an HTTP error is told"),
        ("aCartStartsEmpty(String)[1]", "a cart starts empty"),
        ("TestCart_StartsEmpty/with_no_user", "cart starts empty: with no user"),
        ("tests are listed by tool_name [sic]", "tests are listed by tool_name [sic]"),
    ],
)
def test_a_functions_name_becomes_words(name, title):
    assert body(mcproof("guarantees", junit(("a.js", name))))[1].replace("\\", "") == f"- {title}"


@pytest.mark.parametrize(
    ("title", "problem"),
    [
        ("works", "it has fewer than three words"),
        ("The cart starts empty", "it starts with a capital"),
        ("a cart starts empty.", "it ends in `.`"),
        ("should start empty", "it starts with `should`, and has no subject"),
        ("test that it starts", "it starts with `test that`"),
    ],
)
def test_a_title_that_is_no_plain_sentence_fails_when_asked(title, problem):
    file = junit(("a.js", title), ("a.js", "GET on /mcp is refused"))
    assert mcproof("guarantees", file).exit_code == 0
    done = mcproof("guarantees", file, "--sentences")
    assert (done.exit_code, done.stderr) == (1, f"NOT A SENTENCE: a.js: {title} ({problem})\n")


def test_the_order_of_a_run_does_not_change_the_page_and_one_failure_takes_a_title_off_it():
    cases = [("b.js", "b holds"), ("a.js", "z holds"), ("a.js", "a holds"), ("a.js", "z holds", "<error/>")]
    pages = [body(mcproof("guarantees", junit(*order))) for order in (cases, cases[::-1])]
    assert pages == [["## a.js", "- a holds", "## b.js", "- b holds"]] * 2


def test_the_page_on_stdout_is_utf8_in_any_locale():
    done = CliRunner(charset="ascii").invoke(main, ["guarantees", str(junit(("a.js", "a caf\xe9 opens")))])
    assert done.stdout_bytes.endswith("- a caf\xe9 opens\n".encode())


def test_markup_in_a_title_stays_text():
    page = mcproof("guarantees", junit(("a.js", "1. &lt;b&gt; *x* [y](z) `tool_a` _i_"))).stdout
    assert "<li>1. &lt;b&gt; *x* [y](z) <code>tool_a</code> _i_</li>" in MarkdownIt().render(page)


def test_check_fails_on_any_byte_and_writes_nothing():
    page, command = Path("G.md"), ("guarantees", junit(("a.js", "a holds")), "--output", "G.md")
    assert "does not exist" in mcproof(*command, "--check").stdout
    assert [mcproof(*command, *more).exit_code for more in ([], ["--check"])] == [0, 0]
    fresh = page.read_bytes()
    for stale, said in (
        (fresh + b"- b holds\n", "-- b holds"),
        (fresh[:-1], "out of date"),
        (fresh.replace(b"\n", b"\r\n"), "only in its line ends"),
    ):
        page.write_bytes(stale)
        done = mcproof(*command, "--check")
        assert (done.exit_code, said in done.stdout, page.read_bytes()) == (1, True, stale)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_the_marked_regions_of_a_file_are_replaced(end):
    def readme(first, second):
        example = ["```", OPEN, "```"]
        lines = ["\ufeff# Caf\xe9  ", *example, "## A", OPEN.replace(" -->", " a.js -->"), *first, CLOSE]
        return end.join([*lines, "between", OPEN.replace(" -->", " b.* -->"), *second, CLOSE, "no line end"])

    page = write("README.md", readme(["old"], []))
    command = ("guarantees", junit(("a.js", "a holds"), ("b.js", "b holds")), "--output", page)
    assert [mcproof(*command, *more).exit_code for more in (["--check"], [], ["--check"])] == [1, 0, 0]
    assert page.read_bytes().decode() == readme(*(["", f"### {n}.js", "", f"- {n} holds", ""] for n in "ab"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"# Mine\n", "was not written by"),
        (f"x\n{OPEN}\n".encode(), "G.md:2: this region has no"),
        (f"{CLOSE}\n".encode(), "closes no region"),
        (f"{OPEN}\n{OPEN}\n{CLOSE}".encode(), "inside another"),
        (f"<!-- mcproof:guarantees c.js -->\n{CLOSE}".encode(), "G.md:1: no test passed in a file that matches c.js"),
        (b"<!-- Written by `mcproof guarantees`, format 2. -->", "format 1, not 2"),
        (OPEN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_filled_is_left_as_it_is(content, complaint):
    Path("G.md").write_bytes(content)
    done = mcproof("guarantees", junit(("a.js", "a holds")), "--output", "G.md")
    assert (done.exit_code, complaint in done.stderr, Path("G.md").read_bytes()) == (2, True, content)


def test_bad_input_names_its_cause():
    for words, status, complaint in (
        ([write("a.xml", "<testsuite>")], 2, "not valid XML"),
        ([write("b.xml", "<coverage/>")], 2, "not JUnit XML"),
        (["c.xml"], 2, "c.xml"),
        ([write("d.json", "{}")], 2, "not a JSON report"),
        ([junit(("a.js", "a holds")), "--check"], 2, "--check needs --output"),
        (["run.xml", "--include", "b.js"], 7, "It has a.js"),
        ([junit(("a.js", "a holds", "<skipped/>"), name="e.xml")], 7, "No test passed"),
    ):
        done = mcproof("guarantees", *words)
        assert (done.exit_code, complaint in done.stderr) == (status, True), done.output
