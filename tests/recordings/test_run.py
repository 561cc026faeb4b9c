"""`run --record` and `run --replay`."""

import json
from pathlib import Path

import pytest

from mcproof import api
from mcproof.model.paths import parse_path

from support.plain import MODERN
from support.recordings import invoke, read
from support.suites import HTTP, passed, verdicts
from support.suites import suite as suite

TAPE = Path("tape.jsonl")


def replayed(suite, text=None, **options):
    """Fails if anything is started."""
    starts = suite.starts
    report = suite.again(replay=TAPE, **options) if text is None else suite.run(text, replay=TAPE, **options)
    assert suite.starts == starts
    return report


def both(suite, text, **options):
    """The verdicts, which must be the same live and replayed."""
    live = suite.run(text, record=TAPE, **options)
    assert verdicts(replayed(suite)) == verdicts(live), live.remarks
    return verdicts(live)


ALL_THAT_CAN_BE_SEEN = """
    servers: {p: {command: "${puppet}", env: {API: "${stubs.api.url}"}}}
    stubs: {api: {routes: [{path: /a, json: fine}]}}
    setup:
      - run: ["${python}", -c, "open('set-up', 'a').write('x'); print(7)"]
        capture: {seven: stdout}
    teardown: [{run: ["${python}", -c, "open('set-up', 'a').write('y')"]}]
    tools:
      - name: variables
        tool: mirror
        args: {dir: "${scratch}/a", url: "${stubs.api.url}", run: "${run_id}", n: "${seven}", text: "$${kept}"}
        expect:
          - {target: json.dir, matcher: {exact: "${scratch}/a"}}
          - {target: json, matcher: {subset: {n: "7", text: "$${kept}"}}}
      - name: beside the reply
        tool: speak
        args: {stderr: psst}
        log_level: info
        expect:
          - {target: stderr, matcher: {contains: psst}}
          - {target: progress, matcher: {length: 1}}
          - {target: "notifications[*].params.data", matcher: {contains: speaking}}
      - name: a stub
        tool: fetch
        args: {path: /a}
        expect: {target: "stubs.api.requests[0].path", matcher: {exact: /a}}
      - {name: a broken stub, stubs: {api: {fault: 503}}, tool: fetch, args: {path: /a},
         expect: {target: json.status, matcher: {exact: 503}}}
      - {name: wrong, tool: mirror, expect: {target: text, matcher: {exact: other}}}
    scenarios:
      - name: a question
        steps:
          - {tool: create, capture: {id: json.id}}
          - tool: delete
            args: {id: "${id}", ask: true}
            answers: {elicitation: {accept: {sure: true}}}
            expect:
              - {target: text, matcher: {exact: Deleted.}}
              - {target: "asked[0].params.message", matcher: {contains: Delete}}
      - name: a poll
        steps:
          - {tool: count, poll: {every: 1ms}, expect: {target: json.count, matcher: {exact: 3}}}
    startup:
      - name: it refuses
        with: {env: {PUPPET_REFUSES: no key}}
        refuses: {exit_code: 2, message: no key}
"""


@pytest.mark.parametrize("revision", ["2025-11-25", MODERN])
def test_a_replay_gives_the_same_verdicts_and_starts_nothing(suite, revision):
    assert both(suite, ALL_THAT_CAN_BE_SEEN, revision=revision) == ["pass"] * 4 + ["fail"] + ["pass"] * 3
    assert Path("set-up").read_text() == "xy"
    for test in api.load_suites([suite.path])[0].tests:
        alone = replayed(suite, filter=api.TestFilter(ids=frozenset([test.id])))
        assert verdicts(alone) == ["fail" if test.name == "wrong" else "pass"]


def test_recording_again_gives_the_same_bytes(suite):
    suite.run(ALL_THAT_CAN_BE_SEEN, record=TAPE)
    first = TAPE.read_text()
    TAPE.unlink()
    suite.again(record=TAPE)

    assert TAPE.read_text() == first
    assert "mcproof-" not in first and '"${scratch}/a"' in first
    assert [line["params"]["name"] for line in read(TAPE) if line.get("method") == "tools/call"].count("count") == 1


def test_over_http_statuses_headers_pages_and_latency_are_replayed(suite):
    text = """
        tools:
          - name: a call
            tool: mirror
            expect:
              - {target: http.status, matcher: {exact: 200}}
              - {target: http.headers.Date, matcher: {contains: GMT}}
              - {target: latency_ms, matcher: {range: {above: 0}}}
        http:
          - {name: a page, http: /health, expect: {target: json.commit, matcher: {exact: old}}}
          - {name: elsewhere, http: /nowhere}
          - {name: its host, pins_host: true}
    """
    assert both(suite, text, servers=HTTP)[:3] == ["pass", "pass", "fail"]
    other = text.replace("Date", "Server")
    report = suite.run(other, servers=HTTP, replay=TAPE)
    assert report.results[0].verdict == "skip" and "did not look at those headers" in report.results[0].message


def test_what_the_rules_found_is_reported_again_and_can_still_be_waived(suite):
    text = """
        servers: {p: {command: "${puppet}", timeout: 0.3s, env: {PUPPET_BANNER: hello}}}
        tools:
          - {name: noise, tool: speak, args: {stdout: oops}}
          - {name: crash, tool: crash}
          - {name: hang, tool: hang}
          - {name: after, tool: mirror, timeout: 10s}
    """
    assert both(suite, text) == ["fail", "fail", "fail", "pass", "fail stdio.stdout-only-mcp"]
    results = replayed(suite).results
    assert [r.failures[0].rule for r in results[:3]] == ["stdio.stdout-only-mcp", "server.survives", "server.responds"]
    assert "the puppet falls" in results[1].stderr
    assert verdicts(replayed(suite, text + "    waive: [stdio.*]")) == ["pass", "fail", "fail", "pass"]


def test_cells_identities_trials_and_parallel_steps_each_hear_their_own(suite):
    text = """
        identities: {ann: {env: {WHO: ann}}}
        matrix: {versions: {old: {env: {V: old}}, new: {env: {V: new}}}}
        tools:
          - {name: cell, tool: env, args: {name: V}, expect: {target: text, matcher: {exact: "${cell.version}"}}}
          - {name: who, matrix: false, as: ann, tool: env, args: {name: WHO},
             expect: {target: text, matcher: {exact: ann}}}
          - {name: trials, matrix: false, trials: 3, tool: count,
             expect: {target: json.count, matcher: {range: {max: 2}}}}
        scenarios:
          - name: together
            matrix: false
            steps:
              - parallel:
                  - {tool: mirror, args: {n: 1}, expect: {target: json.n, matcher: {exact: 1}}}
                  - {tool: mirror, args: {n: 2}, expect: {target: json.n, matcher: {exact: 2}}}
    """
    assert sorted(both(suite, text)) == ["fail", "pass", "pass", "pass", "pass"]
    assert next(r for r in replayed(suite).results if r.name == "trials").message.startswith("2 of 3 trials")
    assert verdicts(replayed(suite, filter=api.TestFilter(cells=("new",)))) == ["pass"]
    swapped = text.replace("n: 1", "n: 0").replace("n: 2", "n: 1").replace("n: 0", "n: 2")
    swapped = swapped.replace("exact: 1", "exact: 0").replace("exact: 2", "exact: 1").replace("exact: 0", "exact: 2")
    assert passed(replayed(suite, swapped, filter=api.TestFilter(names=("together",))))


def test_a_model_is_not_asked_again(suite, monkeypatch):
    text = """
        models: {m: {script: [{call: {tool: mirror, args: {a: 1}}}, {say: "I saw {{result}}"}]}}
        agents:
          - {name: a, model: m, prompt: Look., expect: {target: answer, matcher: {contains: saw}}}
    """
    live = suite.run(text, record=TAPE, overrides={"allow_writes": True})
    monkeypatch.delattr("mcproof.features.agents.models.ask_scripted")

    assert passed(live) and passed(replayed(suite, overrides={"allow_writes": True}))
    assert "never recorded" in replayed(suite, text.replace("Look.", "Peek.")).results[0].message


NOTES = """
    scenarios:
      - name: notes
        steps:
          - {tool: notes, expect: {target: json, matcher: {exact: []}}}
          - {tool: create}
          - {tool: delete, args: {id: 7, ask: true}, answers: {elicitation: decline}}
          - {tool: mirror, args: {city: Oslo}}
"""


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "Oslo",
            "Bergen",
            '"Bergen"}}. The nearest that was: tools/call {"name": "mirror", "arguments": {"city": "Oslo"',
        ),
        ("Oslo", "x" * 300, "They differ at arguments.city"),
        ("{tool: create}", "{tool: notes}", "was recorded 1 time in this test, and is now made again"),
        ("{tool: create}", "{tool: mirror, args: {city: Oslo}}", "and now comes after it"),
        ("decline", "cancel", "this answer to `elicitation/create` was never recorded"),
        ("name: notes", "name: notes\n        as: ann", "the server `puppet` (identity=ann) was never recorded"),
    ],
)
def test_a_test_that_leaves_its_recording_fails_and_says_where(suite, old, new, said):
    suite.run(NOTES, record=TAPE)
    (result,) = replayed(suite, NOTES.replace(old, new) + "    identities: {ann: {env: {WHO: ann}}}").results

    assert result.verdict == "fail" and said in result.message


def test_a_renamed_test_finds_its_calls_but_a_new_one_borrows_only_its_first(suite):
    suite.run(NOTES, record=TAPE)
    assert passed(replayed(suite, NOTES.replace("name: notes", "name: renamed")))
    more = """
      - {name: one, steps: [{tool: notes}]}
      - {name: two, steps: [{tool: create}, {tool: notes}]}
    """
    report = replayed(suite, NOTES + more)
    assert verdicts(report) == ["pass", "pass", "fail"] and "it was elsewhere" in report.results[2].message
    report = replayed(suite, overrides={"protocol": MODERN})
    assert "was recorded in 2025-11-25, not 2026-07-28" in report.results[0].message


def test_what_a_recording_cannot_show_is_skipped(suite):
    text = """
        tools:
          - {name: log, tool: mirror}
          - {name: own, fresh: {env: {A: one}}, tool: mirror}
          - {name: stop, tool: mirror, shutdown: stdin}
    """
    live = suite.run(text, record=TAPE)
    looks = "log, expect: {target: stderr, matcher: {not: {contains: panic}}}"
    report = replayed(suite, text.replace("log", looks).replace("one", "two"))

    assert verdicts(report) == ["skip"] * 3
    for result, why in zip(report.results, ("look at `stderr`", "`fresh` or `stubs`", "process"), strict=True):
        assert why in result.message
    assert "A replay will skip `stop`" in live.remarks[-1]


def test_secrets_are_masked_and_a_replay_needs_none(suite, monkeypatch):
    text = """
        servers: {p: {command: "${puppet}", env: {API_KEY: "${SHOP_KEY}"}}}
        scenarios:
          - name: a leak
            steps: [{tool: env, args: {name: API_KEY}}]
          - name: an echo
            steps:
              - {tool: mirror, args: {key: "${SHOP_KEY}"}, expect: {target: json.key, matcher: {exact: "${SHOP_KEY}"}}}
              - {tool: mirror, args: {t: tok-91827364}, capture: {token: json.t}}
              - {tool: mirror, args: {again: "${token}"}, expect: {target: json.again, matcher: {exact: "${token}"}}}
    """
    monkeypatch.setenv("SHOP_KEY", 'sk-"quoted"-1234567890')
    assert both(suite, text) == ["fail", "pass"]
    assert "1234567890" not in TAPE.read_text() and "91827364" not in TAPE.read_text()

    monkeypatch.delenv("SHOP_KEY")
    report = json.loads(invoke("run", "--replay", TAPE, "--json").stdout)
    assert [result["verdict"] for result in report["results"]] == ["fail", "pass"]


def test_redacted_values_are_left_out_and_a_test_that_needs_them_is_skipped(suite):
    text = """
        variables:
          pay: {structuredContent: {who: Al, pay: 91234}, content: [{type: text, text: '{"who":"Al","pay":91234}'}]}
        tools:
          - {name: who, tool: reply, args: "${pay}", expect: {target: json.who, matcher: {exact: Al}}}
          - {name: pay, tool: reply, args: "${pay}", expect: {target: json.pay, matcher: {range: {min: 1}}}}
    """
    privacy = api.Privacy(tuple(map(parse_path, ("result.structuredContent.pay", "params.arguments.*"))))
    assert passed(suite.run(text, record=TAPE, privacy=privacy))
    report = replayed(suite)

    assert "91234" not in TAPE.read_text()
    assert verdicts(report) == ["pass", "skip"] and "--redact" in report.results[1].message


def test_recording_some_tests_keeps_the_others_with_what_set_up_gave_them(suite):
    text = """
        setup: [{run: ["${python}", -c, "import os; print(os.getpid())"], capture: {made: stdout}}]
        tools:
          - {name: one, tool: mirror, args: {a: "${made}"}}
          - {name: two, tool: mirror, args: {b: "${made}"}}
    """
    suite.run(text, record=TAPE)
    suite.again(record=TAPE, filter=api.TestFilter(names=("two",)))
    assert passed(replayed(suite))

    before = TAPE.read_text()
    report = suite.run(text, servers="servers: {puppet: {command: [no-such-program]}}", record=TAPE)
    assert TAPE.read_text() == before and "was not written" in report.remarks[-1]


def test_a_file_that_is_no_recording_is_never_written_over(suite):
    suite.write("tools: [{name: a, tool: mirror}]")
    before = suite.path.read_text()
    Path("notes.yml").write_text(before)
    result = invoke("run", "--record", "notes.yml")

    assert result.exit_code == 2 and "It was left as it is" in result.output
    assert Path("notes.yml").read_text() == before
    assert invoke("run", "--record", suite.path).exit_code == 2
    assert suite.path.read_text() == before and suite.starts == 0
    assert invoke("run", "--record", "a", "--replay", "b").exit_code == 2
    unwritable = suite.again(record=suite.path / "tape.jsonl")
    assert verdicts(unwritable) == ["pass", "error recording.written"]


def test_a_block_is_replayed_but_one_that_measures_load_is_neither_recorded_nor_replayed(suite):
    text = """
        servers: {p: {command: "${plain}"}}
        tools:
          - {name: fuzzed, tool: echo, args: {text: a}, fuzz: {cases: 10}}
        load:
          - {name: loaded, tool: echo, args: {text: heavy}, duration: 50ms, warmup: 1ms}
    """
    assert passed(suite.run(text, record=TAPE))
    assert verdicts(replayed(suite)) == ["pass", "skip"] and "heavy" not in TAPE.read_text()


def test_an_enforced_note_fails_a_replay_as_it_did_the_live_run(suite):
    text = "tools: [{name: a, tool: reply, args: {content: [], _meta: {a.com/k: 1}}, enforce: meta.reverse-dns}]"
    assert both(suite, text) == ["fail"]
