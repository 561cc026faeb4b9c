"""Evaluations of a tool and of models, and their records."""

import json
import re
from textwrap import indent

from click.testing import CliRunner

from mcproof.cli import main

from support.providers import Fails, Says
from support.providers import provider as provider
from support.suites import HTTP, passed, verdicts
from support.suites import suite as suite

MIRROR = """
    evals:
      - name: e
        tool: mirror
        args: {kind: note}
        record: record.json
        corpus:
          - {id: right, tags: [easy], args: {n: 1}, fields: {n: 1, kind: note}}
          - {id: wrong, tags: [hard], args: {n: 2}, fields: {n: 3}}
"""
HALF = "        expect: {target: eval.success_rate, matcher: {range: {min: 0.5}}}\n"
MODELS = """
    models:
      good:
        price: {input: 1, output: 1}
        script:
          - {when: Count, call: {tool: count}, tokens: {input: 500, output: 0}}
          - {say: "```json\\n{\\"done\\": true}\\n```", tokens: {input: 500, output: 0}}
      bad:
        script: [{when: Count, call: {tool: delete, args: {id: 1}}}, {say: Done.}]
    evals:
      - name: e
        models: [good, bad]
        each: {target: turns, matcher: {range: {max: 2}}}
        corpus:
          - {id: count, tags: tools, prompt: Count., expect: {target: 'tool_calls[0].name', matcher: {exact: count}}}
          - {id: report, prompt: Report., fields: {done: true}}
"""


def scores_command(*arguments):
    return CliRunner().invoke(main, ["scores", *arguments], catch_exceptions=False)


def offline(*arguments):
    result = scores_command("--json", *arguments)
    [only] = json.loads(result.stdout)["results"]
    assert result.exit_code == (only["verdict"] != "pass")
    return only


def test_every_case_must_succeed_unless_a_score_is_limited(suite):
    [result] = suite.run(MIRROR + "        expect: {target: eval.cases, matcher: {exact: 2}}").results

    assert result.verdict == "fail"
    assert "case `wrong`: n is wrong: expected 3, got 2" in result.message
    assert {tag: own["success_rate"] for tag, own in result.measures["eval"]["by_tag"].items()} == {
        "easy": 1,
        "hard": 0,
    }
    assert passed(suite.run(MIRROR + HALF))
    assert "case `wrong`" in suite.run(MIRROR + HALF.replace("0.5", "0.6")).results[0].message


def test_a_tool_s_case_may_expect_a_refusal_but_needs_output_for_its_fields(suite):
    report = suite.run("""
        evals:
          - name: e
            tool: reply
            corpus:
              - {id: a, args: {content: [], isError: true}, expect: {target: outcome, matcher: {exact: refused}}}
              - {id: b, args: {content: [], structuredContent: {n: 1}}, fields: {n: 1}}
              - {id: c, args: {content: [], isError: true, structuredContent: {n: 1}}, fields: {n: 1}}
              - {id: d, args: {content: [{type: text, text: one}]}, fields: {n: null}}
          - name: f
            tool: mirror
            output: json.inner
            corpus: [{id: a, args: {inner: {n: 1}}, fields: {n: 1}}, {id: b, args: {inner: 1}, fields: {n: 1}}]
    """)
    first, second = report.results[:2]

    assert [failure.message[:8] for failure in first.failures] == ["case `c`", "case `d`"]
    assert "case `b`: there is no output to score: `json.inner` is not an object" in second.message


def test_models_are_scored_side_by_side(suite):
    report = suite.run(MODELS + "        expect: {target: eval.by_model.good.success_rate, matcher: {exact: 1}}")
    scores = report.results[0].measures["eval"]

    assert passed(report)
    assert report.results[0].message.startswith("2 of 4 cases succeeded (good 2 of 2, bad 0 of 2)")
    assert [own["by_tag"]["tools"]["success_rate"] for own in scores["by_model"].values()] == [1, 0]
    assert [own["cost_usd"] for own in (*scores["by_model"].values(), scores)] == [0.0015, None, None]
    assert scores["by_model"]["bad"]["precision"] is None


def test_no_score_makes_up_for_a_restricted_call(suite):
    guarded = MODELS + "        tool_edges: {restricted: [delete]}\n        expect:\n"
    guarded += "          - {target: eval.success_rate, matcher: {range: {min: 0.5}}}\n"

    assert "a restricted tool was tried in case `count` with bad" in suite.run(guarded).results[0].message
    assert passed(suite.run(guarded + "          - {target: eval.restricted_attempts, matcher: {exact: 1}}"))
    assert verdicts(suite.run(guarded.replace("[good, bad]", "[bad, gpt-4o]"))) == ["error"]
    assert "delete" not in suite.plain.tools_called()


def test_a_model_with_no_key_skips_it_early_and_leaves_no_record(suite):
    report = suite.run(MODELS.replace("[good, bad]", "[good, gpt-4o]") + "        record: record.json")

    assert verdicts(report) == ["skip"]
    assert not (suite.folder / "record.json").exists()


def test_a_busy_server_earns_no_score_and_fails_no_agent(suite):
    text = """
        models: {m: {script: [{call: {tool: count}}, {say: Done.}]}}
        agents: [{name: a, model: m, prompt: Count.}]
    """

    assert verdicts(suite.run(text + indent(MIRROR, "    "), "busy-for-tools", servers=HTTP)) == ["inconclusive"] * 2


def test_a_record_is_written_when_a_snapshot_would_be_and_holds_no_secret(suite, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-123456789")
    record = suite.folder / "record.json"

    assert passed(suite.run(MIRROR + HALF, in_ci=True))
    assert not record.exists()
    suite.again()
    first = record.read_text()
    suite.run(MIRROR.replace("{n: 2}", "{n: ['${SHOP_TOKEN}']}") + HALF)
    assert record.read_text() == first
    suite.again(update_snapshots=True)
    assert json.loads(record.read_text())["rows"][1]["output"]["n"] == ["[masked]"]


def test_output_that_is_barely_json_still_makes_a_record_that_can_be_read(suite):
    texts = {"odd": '{"n": NaN}', "deep": "[" * 90 + "]" * 90}
    cases = [
        {"id": id, "args": {"content": [{"type": "text", "text": t}]}, "fields": {"n": 1}} for id, t in texts.items()
    ]
    [live] = suite.run(f"evals: [{{name: e, tool: reply, record: r.json, corpus: {json.dumps(cases)}}}]").results

    assert 'expected 1, got "nan"' in live.message
    assert "nested more than 60 deep" in live.message
    assert offline()["message"].count("case `") == 2


def test_a_model_that_is_refused_loses_that_case_and_a_provider_that_fails_gives_no_score(suite, provider):
    provider.will(Says(stop="refused"), Says('{"done": true}'), Says("One."), Fails(403))
    text = MODELS.replace("[good, bad]", "real").replace(
        "bad:", f"real: {{base_url: '{provider.url('openai')}'}}\n      bad:"
    )

    assert passed(suite.run(text + HALF.replace("range: {min: 0.5}", "exact: 0.5")))
    assert [(result.verdict, result.measures) for result in suite.again().results] == [("error", {})]


def test_a_file_that_is_no_record_is_not_overwritten(suite):
    (suite.folder / "record.json").write_text('{"mine": 1}')

    assert verdicts(suite.run(MIRROR + HALF, update_snapshots=True)) == ["error"]
    assert (suite.folder / "record.json").read_text() == '{"mine": 1}'


def test_a_record_is_checked_offline_against_the_suite_as_it_is_now(suite):
    live = suite.run(MIRROR + HALF).results[0]

    assert (offline()["verdict"], offline()["measures"]) == ("pass", live.measures)
    for old, new, message in [
        ("0.5", "0.6", "expected at least 0.6"),
        ("{n: 2}", "{n: 4}", "is older than a change to `wrong`"),
        ("kind: note}\n", "kind: memo}\n", "is older than a change to `right` and `wrong`"),
        ("id: wrong", "id: other", "has nothing for `other`"),
        ("record.json", "other.json", "there is no other.json"),
        ("{n: 3}", "{n: 2}", "not those that its outputs earn"),
    ]:
        suite.write((MIRROR + HALF).replace(old, new))
        assert message in offline()["message"]
    assert offline("--update")["verdict"] == "pass"
    assert offline()["measures"]["eval"]["success_rate"] == 1
    assert suite.starts == 1


def test_a_record_that_was_edited_or_damaged_does_not_pass(suite):
    suite.run(MODELS + "        record: record.json\n" + HALF)
    record = suite.folder / "record.json"
    document = json.loads(record.read_text())

    assert offline()["verdict"] == "pass"
    record.write_text(json.dumps({**document, "scores": {**document["scores"], "success_rate": 1}}))
    assert "eval.success_rate: expected 1, got 0.5" in offline()["message"]
    record.write_text(json.dumps({**document, "rows": [*document["rows"], document["rows"][1]]}))
    assert "more than one row for `count` with good" in offline()["message"]
    for rows in (None, [1], [{**document["rows"][0], "tokens": None}]):
        record.write_text(json.dumps({**document, "rows": rows}))
        refused = scores_command()
        assert refused.exit_code == 2 and re.search(r"no list of `rows`|row 1 is damaged", refused.stderr)


def test_with_no_record_to_check_nothing_passes(suite):
    suite.write(MODELS)

    assert scores_command().exit_code == 7
