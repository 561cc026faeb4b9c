"""An MCP server as the subject of transcripts."""

import json
import re
import sys

import pytest

from support.plain import MCPROOF
from support.real import PYTHON, ROOT, SERVERS, http_server
from support.transcripts import fixture, replay, said, vote

SUITE = """
servers: {box: {url: "URL"}}
transcripts:
  - name: polls
    fixtures: fixtures
    start:
      tool: open_poll
      args: {session: "${session}", voters: "${fixture.voters}", flaw: "${fixture.flaw:-}"}
      capture: {poll: json.poll}
    messages:
      vote:
        tool: vote
        args:
          poll: ${poll}
          id: ${message.message_id}
          sender: ${message.sender}
          choice: ${message.payload.choice}
        capture: {last: json.counted}
      close: {tool: close_poll, args: {poll: "${poll}"}}
    state: {tool: tally, args: {poll: "${poll}"}}
"""
CLOSE = {"sender": "ann", "type": "close", "expect": "accept"}
OUTSIDER = vote("eve", code="FORBIDDEN")
ONE_VOTE = {"status": "open", "votes": [{"by": "ann"}]}


@pytest.fixture(scope="module")
def url():
    with http_server([PYTHON, str(SERVERS / "ballot_box.py")]) as url:
        yield url


@pytest.fixture
def run(url, tmp_path):
    return lambda more="", suite=SUITE, **fixtures: replay(tmp_path, suite.replace("URL", url) + more, **fixtures)


def test_each_fixture_is_a_test_with_a_session_of_its_own(run):
    results = run(
        "    trials: 2\n",
        closed=fixture(vote("ann"), OUTSIDER, vote("bo", "no"), CLOSE, expected_status="closed"),
        open=fixture(vote("ann"), expected_final_state=ONE_VOTE),
    )

    assert {name: result.verdict for name, result in results.items()} == {"closed": "pass", "open": "pass"}


def test_a_message_that_meets_the_wrong_answer_fails_its_fixture_alone(run):
    results = run(
        lax=fixture(vote("ann"), OUTSIDER, flaw="lets-anyone", expected_final_state=ONE_VOTE),
        miscoded=fixture(OUTSIDER, flaw="other-code", expected_status="open"),
        strict=fixture(vote("eve"), expected_status="open"),
        sound=fixture(OUTSIDER, expected_votes=[]),
    )

    assert said(results["lax"]) == "fail: message 2 (vote from eve) should be refused with FORBIDDEN, and was accepted"
    assert [step["params"]["name"] for step in results["lax"].repro] == ["open_poll", "vote", "vote"]
    assert re.search("should be refused with FORBIDDEN, and was refused .*NOT_FORBIDDEN", said(results["miscoded"]))
    assert "message 1 (vote from eve) should be accepted, and was refused" in said(results["strict"])
    assert said(results["sound"]) == "pass"


def test_the_final_state_may_have_more_members_but_no_more_items(run):
    results = run(
        empty=fixture(vote("ann"), expected_votes=[]),
        order=fixture(vote("ann"), vote("bo"), expected_votes=[{"by": "bo"}, {"by": "ann"}]),
        unknown=fixture(vote("ann"), expected_winner="ann"),
    )

    assert said(results["empty"]) == "fail: expected_votes: expected 0 items, got 1"
    assert said(results["order"]) == 'fail: expected_votes[0].by: expected "bo", got "ann"'
    assert results["order"].failures[0].diff
    assert said(results["unknown"]).startswith("fail: nothing maps `expected_winner`: `state.winner` does not exist")


def test_compare_says_where_an_expectation_is_or_leaves_it_out_aloud(run):
    more = "    compare: {expected_final_state: state.status, expected_winner: false}\n"
    results = run(
        more,
        right=fixture(CLOSE, expected_final_state="closed", expected_winner="ann"),
        wrong=fixture(CLOSE, expected_final_state="open"),
    )

    assert said(results["right"]) == "pass: not compared: `expected_winner`"
    assert said(results["wrong"]) == 'fail: expected_final_state: expected "open", got "closed"'


def test_what_nothing_maps_fails_loudly(run):
    results = run(
        kind=fixture(vote("ann"), vote("bo", type="veto"), expected_status="open"),
        nameless=fixture({"expect": "accept"}, expected_status="open"),
        payload=fixture(vote("ann", payload={}), expected_status="open"),
        start=fixture(vote("ann"), voters=[], expected_status="open"),
    )

    assert said(results["kind"]).startswith("fail: nothing maps message 2 (veto from bo): `messages` has no `veto`")
    assert said(results["nameless"]) == "fail: nothing maps message 1: it has no `message_type`, `type` or `kind`"
    assert said(results["payload"]).startswith("fail: message 1 (vote from ann): `message.payload.choice` does not")
    assert said(results["start"]).startswith("fail: `start`: the tool reported an error")


def test_a_misspelt_tool_is_no_refusal(run):
    results = run(suite=SUITE.replace("tool: vote", "tool: voet"), a=fixture(vote("eve", code=""), expected_votes=[]))

    assert "the server lists no tool `voet`" in said(results["a"])


def test_by_names_the_member_that_says_a_messages_kind(run):
    results = run(
        "    by: op.name\n",
        a=fixture(vote("ann", op={"name": "close"}), expected_status="closed"),
        b=fixture(vote("ann"), expected_status="open"),
    )

    assert said(results["a"]) == "pass"
    assert said(results["b"]).endswith("it has no member that `by` names")


def test_a_second_delivery_must_change_nothing_though_the_state_has_a_counter_of_its_own(run):
    messages = vote("ann"), OUTSIDER, CLOSE
    flaws = ("", "counts-twice", "relents", "shows-posts")
    fixtures = {f"with_{flaw}": fixture(*messages, flaw=flaw, expected_status="closed") for flaw in flaws}

    results = run("    redeliver: true\n", **fixtures)

    assert said(results["with_"]) == "pass"
    assert said(results["with_counts-twice"]) == (
        "fail: message 1 (vote from ann) had an effect when it came again: "
        'state.votes[1].by is absent after one delivery and "ann" after two'
    )
    assert said(results["with_relents"]).endswith("was refused, and then accepted when it came again")
    assert "state.posts is 1 after one delivery and 2 after two" in said(results["with_shows-posts"])
    assert said(run("    redeliver: true\n    ignore: state.posts\n")["with_shows-posts"]) == "pass"
    assert said(run()["with_counts-twice"]) == "pass"


def test_a_code_at_the_named_place_is_a_refusal_even_in_a_result(run):
    results = run(
        "    error_code: json.refusal\n",
        in_band=fixture(vote("ann"), OUTSIDER, flaw="in-band", expected_final_state=ONE_VOTE),
        elsewhere=fixture(OUTSIDER, expected_votes=[]),
    )

    assert said(results["in_band"]) == "pass"
    assert "should be refused with FORBIDDEN, and was refused (" in said(results["elsewhere"])


def test_assertions_see_the_state_and_what_was_captured_and_clean_up_follows(run):
    more = """\
    expect:
      - {target: "state.votes[0].by", matcher: {exact: "${fixture.voters[0]}"}}
    cleanup:
      - {tool: close_poll, args: {poll: "${poll}"}}
      - {tool: tally, args: {poll: "${session}"}, expect: {target: json.status, matcher: {exact: closed}}}
"""
    results = run(
        more, ann=fixture(vote("ann"), expected_status="open"), bo=fixture(vote("bo"), expected_status="open")
    )

    assert said(results["ann"]) == "pass"
    assert said(results["bo"]) == 'fail: state.votes[0].by: expected "ann", got "bo"'


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ('tally, args: {poll: "${poll}"}', 'tally, args: {poll: "${poll}"}, target: json.status', "pass"),
        ('tally, args: {poll: "${poll}"}', "tally, args: {poll: other}", "fail: `state`: the tool reported an error"),
        ("poll: json.poll", "poll: json.pol", "fail: `start`: cannot capture `poll`"),
    ],
)
def test_the_state_call_may_have_a_target_and_has_to_work(run, old, new, outcome):
    more = "    redeliver: true\n"
    results = run(more, suite=SUITE.replace(old, new), a=fixture(CLOSE, expected_final_state="closed"))

    assert said(results["a"]).startswith(outcome)


def test_senders_call_as_their_identities_and_codes_may_be_numbers(tmp_path):
    suite = f"""
    servers:
      gate:
        command: {json.dumps([sys.executable, str(SERVERS / "turnstile.py"), "http"])}
        url: "http://127.0.0.1:${{port}}/mcp"
        env: {{PORT: "${{port}}", ALLOWANCE: "3", PER: "100"}}
    identities:
      member: {{headers: {{Authorization: Bearer member}}}}
      guest: {{headers: {{Authorization: Bearer guest}}}}
    transcripts:
      - name: doors
        fixtures: fixtures
        senders: {{ann: member, eve: guest}}
        messages: {{"*": {{tool: "${{message.type}}"}}}}
        state: {{resource: "door://state"}}
    """
    messages = vote("ann", type="quick"), vote("eve", type="quick", code=403), vote("ann", type="broken", code=-32000)

    results = replay(
        tmp_path,
        suite,
        a=fixture(*messages, expected_final_state="ok"),
        b=fixture(vote("zoe", type="quick"), expected_final_state="ok"),
        c=fixture(*[vote("ann", type="picky", code="")] * 2, expected_final_state="ok"),
    )

    assert said(results["a"]) == "pass"
    assert said(results["b"]) == "fail: nothing maps message 1 (quick from zoe): `senders` has no `zoe`."
    assert said(results["c"]).startswith("inconclusive: message 2 (picky from ann): HTTP 429")


def test_the_example_in_the_docs_passes(run, url):
    page = (ROOT / "docs" / "how-to" / "transcripts.md").read_text()
    suite = re.search(r"^```yaml title=server\n(.*?)^```", page, re.M | re.S)[1]
    shown = re.search(r"^```json\n(.*?)^```", page, re.M | re.S)[1]

    assert said(run(suite=suite.replace("http://localhost:8000/mcp", "URL"), shown=shown)["shown"]) == "pass"


@pytest.mark.parametrize(
    "response",
    [
        {"content": [{"type": "text", "text": '{"status": "open"}'}]},
        {"structuredContent": {"result": {"status": "open"}}},
        {"structuredContent": {"result": '{"status": "open"}'}},
        {"structuredContent": {"status": "open"}, "content": [{"type": "text", "text": "open"}]},
    ],
    ids=["json text", "a wrapped object", "wrapped json text", "one member that the text repeats"],
)
def test_the_state_is_read_from_a_reply_of_any_usual_shape(tmp_path, response):
    tools = [{"name": "vote"}, {"name": "tally", "response": response}]
    (tmp_path / "server.yml").write_text(json.dumps({"mock_server": {"tools": tools}}))
    test = {"name": "polls", "fixtures": "fixtures", "messages": {"*": {"tool": "vote"}}, "state": {"tool": "tally"}}
    suite = {"servers": {"box": {"command": [*MCPROOF, "mock", "--tools-from", "server.yml"]}}, "transcripts": [test]}

    results = replay(tmp_path, json.dumps(suite), open=fixture(vote("ann"), expected_status="open"))

    assert said(results["open"]) == "pass"
