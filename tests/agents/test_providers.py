"""The makers' own packages, against a server on loopback that speaks their wire formats."""

import asyncio
import json
import os
import sys

import pytest

from mcproof.features.agents.models import model_named
from mcproof.features.agents.providers import ask as ask_provider
from mcproof.features.agents.providers import endpoint_of
from mcproof.model.errors import CouldNotRun, Skipped

from support.providers import APIS, Fails, Says, Sends
from support.providers import provider as provider
from support.suites import passed, verdicts
from support.suites import suite as suite

each_api = pytest.mark.parametrize("api", APIS)
KEY = "sk-test-0123456789abcdef"


def ask(provider, api, *messages, environment=None, **written):
    model = model_named("m", {"m": {"provider": api, "base_url": provider.url(api), **written}})
    request = {
        "system": "",
        "tools": [],
        "max_output_tokens": 50,
        "messages": [{"role": "user", "text": "Hi"}, *messages],
    }
    return asyncio.run(ask_provider(model, request, environment or {}))


def agent(suite, provider, api, more="", model=""):
    return suite.run(f"""
        models:
          m: {{provider: {api}, base_url: '{provider.url(api)}', {model}}}
        agents:
          - {{name: a, model: m, prompt: Count., system: Be brief., {more}}}
    """)


def credentials(provider):
    """Anthropic's package has sent a key in either header."""
    return provider.headers[0].get("authorization") or provider.headers[0]["x-api-key"]


def test_no_provider_variable_is_left_in_the_environment():
    assert [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_"))] == []


@each_api
def test_a_conversation_with_parallel_calls_and_an_error_goes_over_the_wire(suite, provider, api):
    provider.will(
        Says("Let me see.", [("mirror", {"word": "é😀"}), ("refuse", {})], usage=(1000, 0, 100)),
        Says("Done.", usage=(3000, 2000, 50)),
    )
    expect = """expect: [{target: 'tool_calls[*].status', matcher: {exact: [ok, error]}},
        {target: answer, matcher: {exact: Done.}}]""".replace("\n", "")
    report = agent(suite, provider, api, expect, "id: claude-sonnet-4-5-20250929, options: {temperature: 0}")

    assert passed(report)
    measures, (first, second) = report.results[0].measures, provider.requests
    assert measures["tokens"] == {"input": 4000, "output": 150, "total": 4150}
    assert measures["cost_usd"] == pytest.approx((2000 * 3 + 2000 * 0.3 + 150 * 15) / 1e6)
    assert (first["model"], first["temperature"]) == ("claude-sonnet-4-5-20250929", 0)
    assert "Be brief." in (first["system"] if api == "anthropic" else first["messages"][0]["content"])
    if api == "anthropic":
        results = [(block["content"], block["is_error"]) for block in second["messages"][-1]["content"]]
        assert results == [(json.dumps({"word": "é😀"}), False), ("Not today", True)]
    else:
        assert [m["content"] for m in second["messages"][-2:]] == [json.dumps({"word": "é😀"}), "Error: Not today"]


@each_api
def test_a_rate_limit_an_overload_and_a_lost_connection_are_retried(provider, api):
    provider.will(Sends(), Fails(429), Fails(529), Says("At last."))

    assert ask(provider, api, retries=3)["text"] == "At last."


@each_api
@pytest.mark.parametrize(
    ("reply", "attempts", "message"),
    [
        (Fails(429, "Slow down"), 3, "HTTP 429: .Slow down"),
        (Fails(500), 3, "HTTP 500"),
        (Fails(400, "Bad schema"), 1, "Bad schema.*mcproof lint --host"),
        (Fails(401), 1, "Check its key"),
        (Fails(307, headers={"Location": "/elsewhere"}), 1, "HTTP 307"),
        (Sends("<html>Sign in</html>"), 1, "no reply of the .* API: .<html>"),
        (Sends({"choices": [], "error": "hm"}), 1, "no reply of the"),
    ],
)
def test_a_provider_s_failure_is_named_after_the_retries_that_it_deserves(provider, api, reply, attempts, message):
    provider.will(*[reply] * 5)

    with pytest.raises(CouldNotRun, match=message):
        ask(provider, api)
    assert len(provider.requests) == attempts


@each_api
def test_a_provider_that_hangs_up_or_never_answers_is_given_up_on(provider, api):
    provider.will(Sends(), Sends(holds=True))

    with pytest.raises(CouldNotRun, match="could not be reached in 1 attempt"):
        ask(provider, api, retries=0)
    with pytest.raises(CouldNotRun, match="did not answer in time"):
        ask(provider, api, timeout=0.1)


@each_api
def test_a_provider_s_failure_is_an_error_that_shows_no_key(suite, provider, api, monkeypatch):
    monkeypatch.setenv("ODDLY_NAMED", KEY)
    provider.will(Says(calls=[("count", {})]), Fails(401, f"Incorrect key {KEY}"))
    report = agent(suite, provider, api, model="api_key_env: ODDLY_NAMED")

    assert verdicts(report) == ["error"]
    assert "Incorrect key [masked]" in report.results[0].message
    assert KEY in credentials(provider)


@each_api
def test_a_truncated_call_is_not_made_but_asked_for_again_with_more_room(suite, provider, api):
    provider.will(Says(calls=[("delete", {})], stop="cut"), Says(calls=[("count", {})]), Says("One."))
    report = agent(suite, provider, api, "expect: {target: tool_calls, matcher: {length: 1}}", "max_output_tokens: 20")

    assert passed(report)
    assert [request["max_tokens"] for request in provider.requests] == [20, 40, 20]
    assert suite.plain.tools_called() == ["count"]
    assert (report.results[0].measures["turns"], report.results[0].measures["tokens"]["total"]) == (2, 330)


@each_api
@pytest.mark.parametrize(
    "replies", [[Says(calls=[("count", {})], stop="cut")] * 3, [Says("It is", stop="cut")] * 3, [Says(stop="refused")]]
)
def test_a_model_that_is_cut_short_or_refused_says_nothing_of_the_server(suite, provider, api, replies):
    provider.will(*replies)

    assert verdicts(agent(suite, provider, api, "expect: {target: answer, matcher: {contains: x}}")) == ["inconclusive"]
    assert suite.plain.tools_called() == []
    assert not provider.replies


def test_a_restricted_call_counts_though_its_turn_was_cut_short(suite, provider):
    provider.will(Says(calls=[("delete", '{"id": ')], stop="cut"), Says(stop="refused"))

    assert verdicts(agent(suite, provider, "openai", "tool_edges: {restricted: [delete]}")) == ["fail"]


@each_api
@pytest.mark.parametrize("arguments", ['{"id": ', "[1]", '{"id": NaN}'])
def test_malformed_arguments_go_back_to_the_model_and_not_to_the_server(suite, provider, api, arguments):
    provider.will(Says(calls=[("delete", arguments)]), Says("Sorry."))

    assert passed(agent(suite, provider, api, "expect: {target: 'tool_calls[0].status', matcher: {exact: malformed}}"))
    assert "not a JSON object" in json.dumps(provider.requests[1]["messages"][-1])
    assert suite.plain.tools_called() == []


def test_anthropic_s_paused_turn_goes_on_and_its_invalid_one_is_discarded(suite, provider):
    invalid = Says(calls=[("count", {})], stop="schema_enforcement_failed")
    provider.will(Says("Hm.", stop="pause_turn"), invalid, Says("Done."), *[invalid] * 3)

    assert passed(agent(suite, provider, "anthropic", "expect: {target: answer, matcher: {exact: Done.}}"))
    assert verdicts(suite.again()) == ["error"]
    assert suite.plain.tools_called() == []


def test_signed_reasoning_goes_back_unchanged(provider):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "tool_use", "id": "t", "name": "count", "input": {}},
    ]
    provider.will(Sends({"content": blocks, "stop_reason": "tool_use"}), Says("Done."))
    reply = ask(provider, "anthropic")
    results = {"role": "tool", "results": [{"id": "t", "text": "half \ud83d", "is_error": False}]}
    ask(provider, "anthropic", {"role": "assistant", **reply}, results)

    assert reply["usage"] is None
    assert provider.requests[1]["messages"][1]["content"] == blocks


def test_a_local_server_s_loose_calls_are_put_right(provider):
    calls = [{"function": {"name": "a", "arguments": given}} for given in ({"n": 1}, "", None)]
    message = {"content": [{"type": "text", "text": "So"}], "reasoning_content": "Hm.", "tool_calls": calls}
    provider.will(Sends({"choices": [{"message": message, "finish_reason": "stop"}]}))
    reply = ask(provider, "openai")

    assert [call["args"] for call in reply["calls"]] == [{"n": 1}, {}, {}]
    assert len({call["id"] for call in reply["calls"]}) == 3
    assert (reply["text"], reply["native"]) == ("So", {"reasoning_content": "Hm."})


@pytest.mark.parametrize(
    ("name", "variable", "limit"),
    [
        ("claude-haiku-4-5", "ANTHROPIC_API_KEY", "max_tokens"),
        ("anthropic/other", "ANTHROPIC_AUTH_TOKEN", "max_tokens"),
        ("gpt-5-mini", "OPENAI_API_KEY", "max_completion_tokens"),
    ],
)
def test_a_maker_s_model_needs_only_its_name_and_a_key_in_dot_env(suite, provider, name, variable, limit):
    api = variable.partition("_")[0]
    (suite.folder / ".env").write_text(f"{variable}={KEY}\n{api}_BASE_URL={provider.url(api.lower())}\n")
    provider.will(Says("Hello."))

    assert passed(suite.run(f"agents: [{{name: a, model: {name}, prompt: Hi}}]"))
    assert KEY in credentials(provider)
    assert provider.requests[0][limit] == 4096


@each_api
def test_the_maker_s_key_is_not_sent_to_a_suite_s_own_endpoint(suite, provider, api, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    provider.will(Says("Hello."))

    assert passed(agent(suite, provider, api))
    assert KEY not in json.dumps(provider.headers)


@pytest.mark.parametrize(
    ("name", "written", "variable"),
    [
        ("claude-sonnet-4-5", {}, "ANTHROPIC_API_KEY"),
        ("gpt-4o", {}, "OPENAI_API_KEY"),
        ("m", {"base_url": "https://api.openai.com/v1/"}, "OPENAI_API_KEY"),
        ("m", {"base_url": "http://127.0.0.1/v1", "api_key_env": "MINE"}, "MINE"),
    ],
)
def test_with_no_key_it_is_skipped_and_says_what_to_set(name, written, variable):
    with pytest.raises(Skipped, match=f"set {variable}$"):
        endpoint_of(model_named(name, {name: written}), {variable: " "})


@pytest.mark.parametrize("environment", [{"OPENAI_API_KEY": "“key”"}, {"OPENAI_BASE_URL": "http://[::1"}])
def test_a_variable_that_cannot_be_right_is_named(environment):
    with pytest.raises(CouldNotRun, match=r"OPENAI_API_KEY has a character|not a valid URL"):
        endpoint_of(model_named("gpt-4o", {}), environment)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("localhost:9", "http://localhost:9/v1"),
        ("https://a.invalid/", "https://a.invalid/v1"),
    ],
)
def test_ollama_is_where_its_variable_says_and_gets_no_key(host, url):
    endpoint = endpoint_of(model_named("ollama/gpt-oss:20b", {}), {"OLLAMA_HOST": host, "OPENAI_API_KEY": KEY})

    assert endpoint == ("openai", url, "no-key", False, False)


@each_api
def test_without_its_extra_it_is_skipped_and_says_what_to_install(provider, api, monkeypatch):
    monkeypatch.setitem(sys.modules, api, None)

    with pytest.raises(Skipped, match=f"its `{api}` extra"):
        ask(provider, api)
