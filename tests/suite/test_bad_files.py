"""A bad file is refused with every problem and its place, and never with a traceback."""

import copy
import json
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcproof.api import load_suites
from mcproof.features.mock.catalog import load_mock
from mcproof.model.errors import UsageError
from mcproof.model.source import BadFiles

from support.plain import cli

HEAD = "servers:\n  library: {command: [python, server.py]}\n"
TEST = HEAD + "tools:\n  - name: a\n    tool: search\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def problems(text: str) -> list[str]:
    Path("s.yml").write_text(text, encoding="utf-8")
    with pytest.raises(BadFiles) as raised:
        load_suites([Path("s.yml")])
    return [str(problem).partition("\n")[0] for problem in raised.value.problems]


def matching(matcher: str) -> str:
    return f"{TEST}    expect:\n      - target: text\n        matcher: {matcher}\n"


MISTAKES = [
    (TEST + "    expects: []", "6:5", "unknown key `expects` in a tool test. Did you mean `expect`?"),
    (HEAD + "tools: [{name: a, tol: b}]", "3:19", "Did you mean `tool`?"),
    (TEST.replace("servers", "severs"), "1:1", "Did you mean `servers`?"),
    (TEST + "    tool: again", "6:5", "duplicate key `tool`; it is also on line 5"),
    (TEST + "    args: [1]", "6:11", "expected a mapping, not a list"),
    (TEST + "    expect:", "6:5", "expected a mapping, not nothing"),
    (HEAD + "tools: 5", "3:8", "expected a list, not 5"),
    (TEST + "    timeout_ms: 1" + "0" * 400, "6:17", "expected a number above zero"),
    (TEST + "\targs: {}", "6:1", "a tab indents this line"),
    (TEST + "    server: libary", "6:13", "unknown server `libary`. Did you mean `library`?"),
    (TEST + '    args: {a: "${scrach}"}', "6:15", "the variable `scrach` is not set. Did you mean `scratch`?"),
    (TEST + '    args: {a: "${QZX}"}', "6:15", "is not set. Define it under `variables`, in the environment or in"),
    (TEST + '    args: {a: "${stubs.api.url}"}', "6:15", "unknown stub `api`"),
    (TEST + "    args: {a: ${x}}", "6:16", "a variable needs quotes"),
    (TEST + '    timeout: "${scratch}"', "6:14", "must be known before the run"),
    (TEST + "    waive: stdio.stdout-only", "6:12", "Did you mean `stdio.stdout-only-mcp`?"),
    (TEST + "  - {name: a, tool: b}", "6:6", "another test is named `a`, at s.yml:4:5"),
    (TEST.replace("tools:", "  other: {url: 'http://localhost'}\ntools:"), "5:5", "this test needs `server`"),
    (matching("{regex: (}"), "8:26", "not a valid regex"),
    (matching("{schema: {type: strng}}"), "8:28", "Did you mean `string`?"),
    (matching("{schema: {minimum: a}}"), "8:28", "not a valid JSON Schema"),
    (matching("{schema: {maximun: 1}}"), "8:28", "Did you mean `maximum`?"),
    (matching("{}"), "8:18", "it would hold of anything"),
    (HEAD + "imports: [s.yml]", "3:11", "import cycle: s.yml -> s.yml"),
    (HEAD + "imports: [t.yml]", "3:11", "t.yml: no such file. Did you mean `s.yml`?"),
    (HEAD + 'imports: ["a\\0"]', "3:11", "cannot be the name of a file"),
    ("variables: {a: '${b}', b: '${a}'}\n" + TEST + "    args: {x: '${a}'}", "1:16", "in a circle: a -> b -> a"),
    ("```yaml\n" + TEST, "1:1", "belong to Markdown"),
    ("", "1:1", "the file is empty"),
]


@pytest.mark.parametrize(("text", "place", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_one_mistake_is_one_problem_at_its_place(text, place, words):
    [problem] = problems(text)

    assert problem.startswith(f"s.yml:{place}: ")
    assert words in problem


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (matching("{regex: (, contans: x, schema: {maximun: 1, type: strng, minimum: a}}"), 5),
        (TEST + "    cases: gone.json\n    args: {a: '${from_a_row}'}\n    timeout: soon", 2),
        ("servers:\n  a: {url: 'http://localhost', env: {}, cwd: x, timeout: soon}", 3),
        (HEAD + "scenarios: [{name: a, steps: [{method: ping, args: {}, timeout: soon}]}]", 2),
        # The file that is missing may be the one with the server and the variable.
        ("imports: gone.yml\ntools: [{name: a, tool: '${x}', server: y, timeout: soon}]", 2),
    ],
    ids=["matcher", "cases", "server", "step", "import"],
)
def test_one_mistake_hides_no_other_and_causes_no_other(text, number):
    assert len(problems(text)) == number


def test_bad_files_exit_2_with_all_their_problems_before_anything_starts():
    command = json.dumps([sys.executable, "-c", "open('started', 'w')"])
    good = f"setup: [{{run: {command}}}]\nservers: {{a: {{command: {command}}}}}\ntools: [{{name: a, tool: b}}]"
    Path("a.mcproof.yml").write_text(good)
    Path("b.mcproof.yml").write_text(TEST + "    expects: []\n")
    Path("c.mcproof.yml").write_text(TEST + "    args: 5\n")

    run = cli("run")

    assert (run.returncode, run.stdout, Path("started").exists()) == (2, "", False)
    assert "b.mcproof.yml:6:5: unknown key" in run.stderr
    assert "c.mcproof.yml:6:11: expected a mapping, not 5\n  6 |     args: 5\n    |           ^" in run.stderr


def doubling(first: str, further: str, levels: int) -> str:
    lines = [f"  v0: {first}", *(f"  v{n}: {further.format(n=n, m=n - 1)}" for n in range(1, levels + 1))]
    return "\n".join(["variables:", *lines, TEST + f"    args: {{a: '${{v{levels}}}'}}\n"])


BOMBS = {
    "size": (lambda: "#" * (50 * 2**20 + 1), "larger than 50 MB"),
    "nesting": (lambda: "a: " + "[" * 100_000, "nested more than 200 deep"),
    "aliases": (lambda: doubling("&a0 [x]", "&a{n} [*a{m}, *a{m}]", 40), "aliases expand"),
    "text": (lambda: doubling("x" * 100, "'${{v{m}}}${{v{m}}}'", 40), "too large"),
    "lists": (lambda: doubling("x" * 10_000, "['${{v{m}}}', '${{v{m}}}']", 40), "too large"),
    "chain": (lambda: doubling("x", "'${{v{m}}}'", 500), "more than 50 deep"),
    "depth": (lambda: doubling("x", "[" * 150 + "'${{v{m}}}'" + "]" * 150, 40), "nested too deeply"),
    "cases": (lambda: f"{TEST}    args: {{a: {'x' * 10**6}}}\n    cases: {[{}] * 1000}", "too large"),
    "problems": (lambda: HEAD + "tools: " + str([1] * 5000), "too many problems"),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_file_that_would_exhaust_the_machine_is_refused(kind):
    make, words = BOMBS[kind]

    assert words in problems(make())[0]


@pytest.mark.parametrize(
    ("cases", "words"),
    [('[{"a": NaN}]', "c.json:1:8: not valid JSON"), ("[" * 300 + "]" * 300, "200 deep"), ("[]", "no cases")],
    ids=["NaN", "deep", "empty"],
)
def test_a_bad_file_of_cases_is_named(cases, words):
    Path("c.json").write_text(cases)

    assert words in problems(TEST + "    cases: c.json")[0]


SUITE = """
imports: []
variables: {n: 2, word: emma, list: [a]}
servers:
  a:
    command: [python, server.py]
    url: "http://localhost:${port}/mcp"
    env: {API: "${stubs.api.url}"}
    headers: {X-A: b}
    auth: {bearer_token_env: word}
    wait_for_ready: {url: /health, expect: {target: json.ok, matcher: {exact: true}}}
stubs: {api: {routes: [{path: /, status: 200, json: {}}], fault: none}}
setup: [{run: "true", capture: {made: stdout}}]
waive: [stdio.*]
performance: {default_timeout_ms: 100}
tools:
  - name: a ${x}
    cases: [{x: 1}, {x: 2}]
    tool: t
    args: {x: "${x}"}
    timeout_ms: 5
    fresh: {command: python other.py}
    expect:
      - target: text
        matcher: {regex: a, not: {length: {min: 1}}, schema: {properties: {a: {type: string}}}, snapshot: {mask: a}}
      - {target: $.result, matcher: {after: 2026-01-01, close_to: {value: 1}, one_of: [1]}}
prompts: [{name: p, prompt: p, args: {a: b}, skip: later, tags: [a]}]
scenarios:
  - name: s
    steps:
      - {tool: t, capture: {id: {target: text, regex: (a)}}, answers: {elicitation: [{accept: {}}], sampling: hi}}
      - {resource: "a://${id}", poll: 1s, stubs: {api: {fault: 500}}}
    cleanup: [{method: ping, params: {}}]
startup: [{name: r, with: {env: {A: b}}, refuses: {exit_code: 1}}]
"""
MOCK = """
mock_server:
  name: a
  tools:
    - name: t
      input_schema: {type: object, properties: {a: {type: string}}}
      output_schema: {properties: {n: {type: integer, minimum: 1}}, required: [n]}
      responses: [{when: {a: b}, error: {code: 1, message: m}, delay: 1s}, {response: {content: [], _meta: {}}}]
  resources: [{uri: "a://b", text: c}]
  prompts: [{name: p, arguments: [{name: a, required: true}], text: "${args.a}"}]
"""
SAVED = """
server: {name: a, version: "1"}
tools: [{name: t, inputSchema: {}, outputSchema: {properties: {n: {type: string}}}, responses: [{response: {}}]}]
resources: [{uri: "a://b"}]
prompts: [{name: p}]
"""
WRONG = [None, True, 0, -1.5, 10**400, "", "x", "\0", "x" * 300, "${", "${list}", "${n}", "${scratch}", "${args}"]
WRONG += [[], [None], [[]], [{}], {}, {"": None}, {"name": []}, {"$ref": "#"}]


def slots(value):
    """Each list or mapping in the value, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def load_suite(path: Path):
    return load_suites([path])


@pytest.mark.parametrize(
    ("text", "load"), [(SUITE, load_suite), (MOCK, load_mock), (SAVED, load_mock)], ids=["suite", "mock", "saved"]
)
def test_whatever_a_file_holds_it_is_loaded_or_refused_by_name(text, load):
    path, valid = Path("s.yml"), json.loads(json.dumps(yaml.safe_load(text), default=str))
    path.write_text(json.dumps(valid))
    assert load(path)

    @settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from([..., *WRONG])), min_size=1, max_size=3))
    def mutate(changes):
        document = copy.deepcopy(valid)
        for index, wrong in changes:
            places = list(slots(document)) or [([0], 0)]
            holder, key = places[index % len(places)]
            holder[key] = copy.deepcopy(wrong)
            if wrong is ...:
                del holder[key]
        path.write_text(json.dumps(document))
        try:
            load(path)
        except UsageError as error:
            assert "s.yml" in str(error)

    mutate()
