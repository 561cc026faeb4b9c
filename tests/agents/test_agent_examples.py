"""The examples pass against real servers."""

import asyncio
import json
import sys

from mcproof import api

from support.providers import Says
from support.providers import provider as provider
from support.real import ROOT
from support.recordings import invoke
from support.suites import passed, verdicts
from support.suites import suite as suite

EXAMPLES = ROOT / "examples"
#: As mcptest documents it.
TRIAGE = """
agents:
  - name: triage agent stays within its allowed tools
    model: claude-sonnet-4-5
    servers: [catalog]
    prompt: Find and summarize the open issues.
    tool_edges:
      allowed: [search, summarize]
      restricted: [delete_repo]
"""


def run(name, **options):
    return asyncio.run(api.run(api.load_suites([EXAMPLES / name]), api.RunOptions(in_ci=True, **options)))


def test_the_scripted_agents_pass():
    assert passed(run("agents"))


def test_the_run_of_a_real_model_replays_with_no_model_and_no_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    report = run("agents-local", replay=EXAMPLES / "agents-local" / "recording.jsonl")

    assert passed(report)
    assert [result.measures["turns"] for result in report.results] == [2, 2]


def test_a_recording_spares_the_agent_and_the_judge_a_key_until_what_they_are_asked_changes(suite, provider):
    text = """
        agents:
          - name: a
            model: claude-haiku-4-5
            prompt: Count.
            expect: {target: answer, matcher: {llm-judge: {rubric: It has a number.}}}
    """
    env, recording = suite.folder / ".env", suite.folder / "run.jsonl"
    env.write_text(f"ANTHROPIC_API_KEY=sk-test-123456\nANTHROPIC_BASE_URL={provider.url('anthropic')}")
    provider.will(Says(calls=[("count", {})]), Says("One."), Says('{"score": 1}'))
    live = suite.run(text, record=recording)
    env.unlink()
    replayed = suite.again(replay=recording)

    assert passed(replayed)
    assert replayed.results[0].measures == live.results[0].measures
    assert "sk-test" not in recording.read_text()
    assert verdicts(suite.run(text.replace("a number", "a word"), replay=recording)) == ["fail"]


def test_the_evaluation_earns_the_scores_of_its_committed_record():
    live, kept = run("agents-evaluation"), invoke("scores", "--json", EXAMPLES / "agents-evaluation")

    assert passed(live)
    (result,) = json.loads(kept.stdout)["results"]
    assert (kept.exit_code, result["verdict"]) == (0, "pass")
    assert live.results[0].measures == result["measures"]


def test_mcptest_s_agent_test_runs_unchanged(suite, provider, monkeypatch):
    tools = ", ".join(f"{{name: {name}, description: A tool.}}" for name in ("search", "summarize", "delete_repo"))
    (suite.folder / "server.yml").write_text(f"mock_server: {{name: catalog, tools: [{tools}]}}")
    suite.path.write_text("servers: {catalog: {command: [mcptest, mock, --tools-from, ./server.yml]}}" + TRIAGE)

    assert verdicts(suite.again()) == ["skip"]
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url("anthropic"))
    provider.will(Says(calls=[("search", {}), ("summarize", {})]), Says("Two are open."))
    assert passed(suite.again())
