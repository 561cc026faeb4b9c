"""How agent tests, evaluations and models are written, and what is said when they are written wrongly."""

import json
from pathlib import Path

import pytest

from mcproof.api import load_suites
from mcproof.model.source import BadFiles

SERVERS = "servers: {a: {command: [a]}}\n"
AGENT = "agents: [{name: t, model: gpt-4o, prompt: Hi, %s}]"
EVAL = "evals: [{name: t, tool: x, corpus: %s}]"
JUDGED = "tools: [{name: t, tool: x, expect: {target: text, matcher: %s}}]"
CASE = {"id": "one", "args": {"text": "${not a variable} 😀"}, "fields": {"n": 1}}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text):
    Path("s.yml").write_text(text if text.startswith("servers") else SERVERS + text, encoding="utf-8")
    return load_suites([Path("s.yml")])[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents: [{name: t, prompt: Hi}]", "exactly one of `model` or `models`"),
        ("agents: [{name: t, model: gpt-4o, prompt: ' '}]", "the `prompt` is empty"),
        ("agents: [{name: t, models: [gpt-4o, gpt-4o], prompt: Hi}]", "named twice"),
        ("agents: [{name: t, model: llama3, prompt: Hi}]", "unknown model `llama3`. Describe it under `models`"),
        ("servers: {a: {command: [a]}, b: {command: [b]}}\n" + AGENT % "", "this test needs `servers`"),
        (AGENT % "servers: [b]", "unknown server `b`"),
        (AGENT % "servers: [a], server: a", "not both"),
        (AGENT % "tool_edges: {}", "needs `allowed`"),
        (AGENT % "tool_edges: {allowed: [x], restricted: [x]}", "`x` is both"),
        (AGENT % "tool_edges: {delegation: [{from: x, to: x}]}", "to itself"),
        (AGENT % "tool_edges: {delegation: [{from: x, to: y}, {from: y, to: x}]}", "`x` gets the prompt"),
        (AGENT % "team: {writer: {}}, tool_edges: {delegation: [{from: x, to: writter}]}", "Did you mean `writer`"),
        ("models: {m: {id: llama3}}", "needs `provider`, `base_url` or `script`"),
        ("models: {m: {base_url: 'localhost:8080'}}", "must start with http"),
        ("models: {m: {script: [{say: a}], retries: 1}}", "`retries` does not go with `script`"),
        ("models: {m: {script: [{when: a}]}}", "needs `say` or `call`"),
        ("models: {gpt-4o: {options: {max_tokens: 5}}}", "set `max_output_tokens`"),
        ("models: {gpt-4o: {price: {input: -1, output: 1}}}", "a number of dollars"),
        (JUDGED % "{llm-judge: {rubric: a, threshold: 70}}", "from 0 to 1"),
        (JUDGED % "{llm-judge: {rubric: a, threshold: 0}}", "every score meets"),
        (JUDGED % "{llm-judge: {rubric: ''}}", "nothing to judge by"),
        (JUDGED % "{llm-judge: {rubric: a}, exists: false}", "cannot go with another"),
        (JUDGED % "{not: {llm-judge: {rubric: a}}}", "cannot go inside another matcher"),
        (
            "servers: {a: {url: 'http://127.0.0.1/', wait_for_ready: "
            "{url: /up, expect: {target: text, matcher: {llm-judge: {rubric: a}}}}}}",
            "`llm-judge` cannot be used here",
        ),
        (EVAL % "[]", "cannot be empty"),
        (EVAL % "empty.json", "empty.json: the file has no cases"),
        (EVAL % "none.yml", "none.yml: no such file"),
        (EVAL % "[{id: a, fields: {n: 1}}, {id: a, fields: {n: 1}}]", "two cases have the id `a`"),
        (EVAL % "[{id: a}]", "nothing to score it by"),
        (EVAL % "[{id: a, prompt: Hi}]", "a `tool` takes `args`"),
        (EVAL % "[{id: a, fields: {n: {any_of: 1}}}]", "`any_of` takes a list"),
        (EVAL % "[{id: a, fields: {n: '${scratch}'}}]", "known before the run"),
        (EVAL % "[{id: a, fields: {l: [{n: 1}]}}], scoring: {key_by: {l: doc}}", "needs a `doc` of its own"),
        (EVAL % "[{id: a, expect: {target: text, matcher: {snapshot: true}}}]", "cannot have a `snapshot`"),
        (EVAL % "[{id: a, fields: {n: 1}}], max_turns: 2", "`max_turns` is for a model"),
        ("evals: [{name: t, model: gpt-4o, args: {}, corpus: [{id: a}]}]", "`args` is for a `tool`"),
        ("evals: [{name: t, model: gpt-4o, corpus: [{id: a}]}]", "a model needs a `prompt`"),
    ],
)
def test_a_mistake_is_named_once(text, message):
    Path("empty.json").touch()

    with pytest.raises(BadFiles) as raised:
        load(text)

    [problem] = raised.value.problems
    assert message in problem.message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", json.dumps([CASE, {**CASE, "id": "two"}], indent="\t")),
        ("c.jsonl", "// A whole list, after all.\n" + json.dumps([CASE, {**CASE, "id": "two"}])),
        ("c.jsonl", f"{json.dumps(CASE)}\r\n\r\n{json.dumps({**CASE, 'id': 'two'})}\r\n"),
        ("c.yml", "".join(f"- {json.dumps({**CASE, 'id': id}, ensure_ascii=False)}\n" for id in ("one", "two"))),
    ],
)
def test_a_corpus_reads_the_same_from_each_kind_of_file(name, text):
    Path(name).write_text(text.replace("${", "$${") if name == "c.yml" else text, encoding="utf-8-sig", newline="")
    cases = load(EVAL % name).tests[0].steps[0].blocks[0].settings["corpus"]

    assert [(case["id"], case["args"]) for case in cases] == [("one", CASE["args"]), ("two", CASE["args"])]


def test_a_glob_takes_a_case_from_each_file_and_a_mistake_is_shown_in_its_own():
    Path("a.json").write_text(json.dumps(CASE))
    Path("b.jsonl").write_text(json.dumps({**CASE, "id": "two"}) + '\n{"id": "three", "feilds": {}}\n')

    with pytest.raises(BadFiles, match=r"b.jsonl:2:17: unknown key `feilds`"):
        load(EVAL % "'*.json*'")
    assert len(load(EVAL % "'*.json'").tests[0].steps[0].blocks[0].settings["corpus"]) == 1
