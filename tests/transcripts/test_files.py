"""Fixtures are found and checked when the suite is read."""

import codecs
import json
import select
import socket

import pytest

from mcproof import api

from support.transcripts import fixture, vote, write

GOOD = fixture(vote("ann"), expected_final_state="open")
SERVED = "messages: {vote: {tool: vote}}, state: {tool: tally}"


@pytest.fixture
def load(tmp_path):
    def load(keys="fixtures: fixtures, adapter: a.py", top="", **fixtures):
        (tmp_path / "a.py").touch()
        return api.load_suites([write(tmp_path, f"{top}\ntranscripts: [{{name: t, {keys}}}]", **fixtures)])[0]

    return load


def test_a_schema_hidden_files_and_what_is_excluded_are_no_fixtures(load):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    fixtures = {"b": GOOD, "a": GOOD, "schema": schema, "index": [], "._a": "junk"}

    suite = load("fixtures: fixtures, exclude: 'ind*', adapter: a.py", **fixtures)

    assert [test.name for test in suite.tests] == ["t [a]", "t [b]"]


def test_files_of_one_name_in_several_folders_stay_apart(load, tmp_path):
    for folder in ("x", "y"):
        (tmp_path / "deep" / folder).mkdir(parents=True)
        (tmp_path / "deep" / folder / "a.json").write_bytes(codecs.BOM_UTF8 + json.dumps(GOOD).encode())

    suite = load("fixtures: ['deep/**/*.json', deep/x/a.json], adapter: a.py")

    assert [test.name for test in suite.tests] == ["t [x/a]", "t [y/a]"]


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("{", r"bad.json:1:2: not valid JSON"),
        ([], "a fixture is an object with a list of `messages`"),
        (fixture(), "a fixture is an object with a list of `messages`"),
        (fixture(7), "message 1 is not an object"),
        (fixture(vote("a"), {"sender": "a"}), 'message 2 needs `expect`, which is "accept" or "reject"'),
        (fixture(vote("a", expect="Accepted")), 'not "Accepted"'),
        (fixture(vote("a", expected_error_code="NO")), "is to be accepted, and so cannot have"),
        (fixture(vote("a", code=["NO"])), "neither text nor a whole number"),
        (fixture(vote("a", expect="reject", expectedErrorCode="NO")), "Did you mean `expected_error_code`?"),
        (fixture(vote("a"), expectedFinalState="x"), "`expectedFinalState` would not be checked"),
        (fixture(vote("a"), final_state="x"), "`final_state` would not be checked"),
    ],
)
def test_a_bad_fixture_is_named_with_its_fault(load, written, problem):
    with pytest.raises(api.UsageError, match=r"bad\.json") as raised:
        load(good=GOOD, bad=written)

    assert problem in str(raised.value)


def test_many_bad_fixtures_are_counted(load):
    with pytest.raises(api.UsageError, match="and 2 more files"):
        load(**{f"f{number}": "" for number in range(10)})


def test_error_code_is_another_name_for_a_rejects_code(load):
    suite = load(a=fixture({"expect": "reject", "error_code": 7}, {"expect": "accept", "error_code": 8}))

    first, second = suite.tests[0].steps[0].blocks[0].settings["replay"].messages
    assert (first.code, first.body, second.code, second.body) == ("7", {}, None, {"error_code": 8})


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("fixtures: nowhere, adapter: a.py", "nowhere: no such file or folder"),
        ("fixtures: ., adapter: a.py", "it has no .json files"),
        (f"fixtures: {'x' * 300}, adapter: a.py", "xxx"),
        ("fixtures: fixtures, exclude: '*', adapter: a.py", "no fixture is left"),
        ("fixtures: fixtures, adapter: b.py", "b.py: no such file"),
        (f"fixtures: fixtures, adapter: {'x' * 300}", "no such file"),
        ("fixtures: fixtures", "needs `adapter`, or else `messages` and `state`"),
        (f"fixtures: fixtures, {SERVED}", "the suite has no `servers`"),
        (f"fixtures: fixtures, adapter: a.py, {SERVED}", "`state` is for a server"),
        ("fixtures: fixtures, adapter: a.py, fresh: {env: {}}", "`fresh` is true or false"),
        ("fixtures: fixtures, adapter: a.py, ignore: state.at", "`ignore` goes with `redeliver`"),
        ("fixtures: fixtures, adapter: a.py, redeliver: true, ignore: state", "a path inside the state"),
        ("fixtures: fixtures, adapter: a.py, compare: {expected_final_state: status}", "starts with `state`"),
        ("fixtures: fixtures, adapter: a.py, compare: {final_state: state.x}", "Did you mean `expected_final_state`"),
        ("fixtures: fixtures, messages: {}, state: {tool: '${message.x}'}", "the variable `message` is not set"),
    ],
)
def test_a_bad_transcript_test_is_refused(load, keys, problem):
    with pytest.raises(api.UsageError) as raised:
        load(keys, a=GOOD)

    assert problem in str(raised.value)


def test_with_several_servers_one_has_to_be_named_but_not_for_an_adapter(load):
    top = "servers: {a: {command: a}, b: {command: b}}"

    with pytest.raises(api.UsageError, match="this test needs `server`"):
        load(f"fixtures: fixtures, {SERVED}", top, a=GOOD)
    assert load(f"fixtures: fixtures, server: b, {SERVED}", top).tests[0].server == "b"
    assert load(top=top).tests[0].server == ""


SCHEMA = {
    "properties": {"messages": {"items": {"$ref": "#/$defs/message"}}},
    "$defs": {"message": {"properties": {"sender": {"enum": ["ann"]}}}},
}


def test_a_fixture_that_does_not_fit_the_schema_beside_it_is_named_with_the_place(load, tmp_path):
    assert [test.name for test in load(a=GOOD, schema=SCHEMA).tests] == ["t [a]"]
    text = '{"messages": [\n  {"expect": "accept", "sender": "ann"},\n  {"expect": "accept", "sender": "bob"}]}'

    with pytest.raises(api.UsageError, match=r'bad.json:3:34: does not fit schema.json: messages\[1\].sender: "bob"'):
        load("fixtures: fixtures/bad.json, adapter: a.py", bad=text)
    with pytest.raises(api.UsageError, match=r"bad.json: does not fit schema.json: messages\[1\].sender"):
        load(bad=f"// a comment\n{text}")
    assert len(load("fixtures: fixtures, exclude: schema.json, adapter: a.py").tests) == 2


def test_a_fixture_may_be_named_schema(load):
    assert [test.name for test in load(a=GOOD, schema=GOOD).tests] == ["t [a]", "t [schema]"]


@pytest.mark.parametrize("schema", ["{", [], {"type": 7}, {"$ref": "#/absent"}])
def test_a_schema_that_cannot_be_used_is_named_once(load, schema):
    with pytest.raises(api.UsageError) as raised:
        load("fixtures: 'fixtures/?.json', adapter: a.py", a=GOOD, b=GOOD, schema=schema)
    assert str(raised.value).count("fixtures/schema.json") == 1


def test_a_remote_reference_in_the_schema_is_not_fetched(load):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(api.UsageError, match="remote references are not fetched"):
            load(a=GOOD, schema={"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/s.json"})
        assert select.select([listener], [], [], 0)[0] == []
