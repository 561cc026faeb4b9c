"""A Python adapter as the subject of transcripts."""

import io
import json
import os
import re
import sys
from textwrap import dedent

import pytest

from mcproof.features.transcripts.adapter_runner import serve

from support.real import ROOT
from support.suites import eventually, is_running, needs_linux
from support.transcripts import fixture, replay, said, vote

ADAPTER = """
import os, sys, time
import plan

print("a line on stdout")
begun = 0

class Adapter:
    def __init__(self, fixture):
        global begun
        begun += 1
        self.fixture, self.messages = fixture, []
        if fixture.get("unknown"):
            raise LookupError("no such mode")

    def deliver(self, message):
        print("got", message, sys.stdin.read())
        self.messages.append(message)
        choice = message["payload"]["choice"]
        if choice == "raise":
            raise ValueError("bad vote")
        if choice == "exit":
            sys.exit("fatal: out of ballots")
        if choice == "hang":
            time.sleep(60)
        return message["payload"].get("returns")

    def state(self):
        if self.fixture.get("stateless"):
            raise RuntimeError("not yet")
        keys = sorted({key for seen in (self.fixture, *self.messages) for key in seen})
        return {"count": len(self.messages), "keys": keys, "begun": begun, "pid": os.getpid(), "plan": plan.NAME}

    def close(self):
        with open("closed.txt", "a") as file:
            print(os.getpid(), file=file)
        if self.fixture.get("sticky"):
            raise OSError("still open")
"""


@pytest.fixture
def run(tmp_path):
    def run(more="", adapter="adapter.py", source=ADAPTER, **fixtures):
        (tmp_path / "adapter.py").write_text(dedent(source))
        (tmp_path / "plan.py").write_text("NAME = 'its own'")
        suite = f"transcripts:\n  - name: t\n    fixtures: fixtures\n    adapter: {adapter}\n{more}"
        return replay(tmp_path, suite, **fixtures)

    return run


def returning(value, code):
    return vote("ann", code=code, payload={"choice": "yes", "returns": value})


def test_it_refuses_by_returning_a_code_and_never_sees_what_is_expected(run):
    keys = ["message_id", "payload", "sender", "type", "voters"]
    results = run(
        codes=fixture(returning("NO", "NO"), returning(409, 409), returning(True, None), expected_keys=keys),
        codeless=fixture(returning(False, "NO"), expected_count=1),
        odd=fixture(returning({"ok": 1}, None), expected_count=1),
        own_modules=fixture(vote("ann"), expected_plan="its own"),
        wrong=fixture(returning("MAYBE", "NO"), expected_count=1),
    )

    assert said(results["codes"]) == said(results["own_modules"]) == "pass"
    assert said(results["codeless"]).endswith("should be refused with NO, and was refused with no code")
    assert said(results["odd"]).endswith('`deliver` returned {"ok": 1}, and must return None, False or an error code')
    assert said(results["wrong"]).endswith('should be refused with NO, and was refused with "MAYBE"')


def test_an_exception_an_exit_or_a_hang_is_no_refusal_and_spares_the_next_fixture(run):
    results = run(
        "    expect: {target: state.count, matcher: {exact: 1}}\n",
        a=fixture(vote("ann", "raise", code="NO"), expected_count=1),
        b=fixture(vote("ann", "exit", code="NO"), expected_count=1),
        c=fixture(vote("ann"), unknown=True, expected_count=1),
        d=fixture(vote("ann"), stateless=True, expected_count=1),
        e=fixture(vote("ann"), sticky=True, expected_count=1),
        f=fixture(vote("ann"), expected_count=1),
    )

    assert {name: said(result) for name, result in results.items()} == {
        "a": "fail: message 1 (vote from ann): the adapter raised ValueError at adapter.py:21: bad vote",
        "b": "fail: message 1 (vote from ann): the adapter exited with status 1: fatal: out of ballots",
        "c": "fail: nothing maps this fixture: the adapter raised LookupError at adapter.py:14: no such mode",
        "d": "fail: the state cannot be read: the adapter raised RuntimeError at adapter.py:30: not yet",
        "e": "fail: `close` failed: the adapter raised OSError at adapter.py:38: still open",
        "f": "pass",
    }


def test_an_adapter_that_hangs_is_given_up_on(run):
    results = run(adapter="{file: adapter.py, timeout: 1s}", a=fixture(vote("ann", "hang"), expected_count=1))

    assert said(results["a"]).endswith("the adapter gave no answer in 1 s")


@needs_linux
@pytest.mark.parametrize(("more", "processes"), [("", 1), ("    fresh: true\n", 2)])
def test_fixtures_share_one_process_unless_fresh_and_none_is_left(run, tmp_path, more, processes):
    run(more, a=fixture(vote("ann"), expected_count=1), b=fixture(vote("ann"), expected_count=1))

    pids = (tmp_path / "closed.txt").read_text().split()
    assert (len(pids), len(set(pids))) == (2, processes)
    assert eventually(lambda: not any(is_running(int(pid)) for pid in pids))


def test_with_accepted_only_each_refusal_is_a_skip_and_is_not_sent(run):
    messages = vote("eve", code="NO"), vote("ann"), vote("eve", code="")
    results = run("    accepted_only: true\n", a=fixture(*messages, expected_count=1))

    assert {name: said(result) for name, result in results.items()} == {
        "a": "pass: message 3 is to be rejected with no `expected_error_code`, so any refusal would do",
        "a refuses message 1": "skip: `accepted_only` leaves message 1 (vote from eve) out",
        "a refuses message 3": "skip: `accepted_only` leaves message 3 (vote from eve) out",
    }


def test_a_reject_with_no_code_can_be_made_to_fail_and_a_missing_final_state_is_told(run):
    results = run("    require_codes: true\n", a=fixture(returning("NO", ""), expected_count=1), b=fixture(vote("ann")))

    assert said(results["a"]) == "fail: message 1 is to be rejected with no `expected_error_code`"
    assert said(results["b"]) == "pass: the fixture expects no final state"


def test_a_repeat_has_the_same_id_and_must_change_nothing(run):
    results = run("    redeliver: true\n", a=fixture(vote("ann"), expected_count=1))

    assert said(results["a"]).endswith("state.count is 1 after one delivery and 2 after two")


@pytest.mark.parametrize(
    ("adapter", "source", "problem"),
    [
        (
            "adapter.py",
            "import no_such_sdk",
            "raised ModuleNotFoundError at adapter.py:1: No module named 'no_such_sdk'",
        ),
        ("{file: adapter.py, python: no-such-python}", "", "cannot start `no-such-python`"),
        pytest.param("{file: adapter.py, python: echo}", "", "exited with status 0", marks=needs_linux),
    ],
)
def test_an_adapter_that_cannot_be_loaded_is_an_error_of_each_fixture(run, adapter, source, problem):
    results = run(adapter=adapter, source=source, a=fixture(vote("ann")), b=fixture(vote("ann")))

    assert [result.verdict for result in results.values()] == ["error", "error"]
    assert problem in results["b"].message


def test_the_example_in_the_docs_passes(tmp_path):
    page = (ROOT / "docs" / "how-to" / "transcripts.md").read_text()
    blocks = dict(re.findall(r"^```(json|python|yaml title=adapter)\n(.*?)^```", page, re.M | re.S))
    (tmp_path / "adapter.py").write_text(blocks["python"])

    assert said(replay(tmp_path, blocks["yaml title=adapter"], shown=blocks["json"])["shown"]) == "pass"


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Runs the script's own code in this process."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "mcproof_adapter", os)

    def talk(source, *verbs, name="adapter.py"):
        (tmp_path / name).write_text(dedent(source))
        answers = io.BytesIO()
        serve(tmp_path / name, io.BytesIO("".join(f'["{verb}", {{}}]\n' for verb in verbs).encode()), answers)
        return [reply["problem"] or reply["value"] for reply in map(json.loads, answers.getvalue().splitlines())]

    return talk


def test_methods_may_be_async_and_the_state_may_hold_dataclasses_enums_and_sets(talk):
    source = """
        import asyncio, dataclasses, enum, types

        Phase = enum.Enum("Phase", {"OPEN": "open"})

        @dataclasses.dataclass
        class State:
            phase: Phase
            voters: set
            more: object

        class Adapter:
            def __init__(self, fixture): pass
            async def deliver(self, message): return "NO"
            async def state(self): return State(Phase.OPEN, {"bo", "ann"}, types.MappingProxyType({"a": 1}))
            async def close(self): asyncio.get_running_loop().call_soon(print, "closing")
    """
    state = {"phase": "open", "voters": ["ann", "bo"], "more": {"a": 1}}

    assert talk(source, "load", "begin", "deliver", "state", "end") == [None, None, "NO", state, None]


@pytest.mark.parametrize(
    ("source", "verbs", "problem"),
    [
        ("", ["load"], "has no class `Adapter`"),
        ("def (", ["load"], "raised SyntaxError"),
        ("Adapter = lambda fixture: None", ["load", "begin"], "returned None"),
        ("Adapter = dict", ["load", "begin"], "has no method `deliver`"),
        (
            "class Adapter(dict):\n deliver = state = lambda self: b'x'",
            ["load", "begin", "state"],
            "returned something that is not JSON",
        ),
    ],
)
def test_an_adapter_of_the_wrong_shape_is_told_what_it_lacks(talk, source, verbs, problem):
    assert talk(source, *verbs)[-1][0] == problem


def test_an_adapter_is_a_python_file(talk):
    assert talk("", "load", name="adapter.js") == [["is no .py file", ""]]
