"""What each write does, on tests/servers/tracker.py. Faults that do not hide each other share a run."""

import sys

import pytest

from mcproof import api

from support.notebook import check_state, passed, run_saved, verdicts
from support.plain import check
from support.real import SERVERS
from support.tiny import tiny_server
from support.toolbox import Toolbox
from support.wrappers import require_a_sandbox

pytestmark = pytest.mark.usefixtures("few_random_sequences", "short_patience")

TICKETS, FILES = ("*_ticket*", "add_comment", "get_audit_log"), ("*_file",)


@pytest.fixture
def short_patience(monkeypatch):
    monkeypatch.setattr("mcproof.explore.state.trials.VISIBLE_WITHIN", 0.3)


def tracker(folder, tools, *switches):
    source = SERVERS / "tracker.py"
    assert all(f'"{switch}"' in source.read_text("utf-8") for switch in switches), switches
    policy = api.Policy(allow_writes=True, scratch=folder, tools=tools)
    command = (sys.executable, "-E", "-S", str(source), str(folder), *switches)
    return api.Server(command=command, policy=policy, protocol="2025-11-25")


RUNS = [
    (
        TICKETS,
        {
            "update-blanks": "fail others-kept update_ticket no longer shows the `description`, `labels`, `customer.co",
            "create-ignores-priority": 'fail write-applied create_ticket "high", but get_ticket shows "normal"',
            "delete-leaves-the-index": "fail deleted-is-gone delete_ticket search_tickets shows the thing just as",
            "comment-replaces-all": "fail others-kept add_comment no longer shows the `text` that add_comment had",
            "strips-joiners": "warn round-trip create_ticket \\u200d",
        },
    ),
    (
        TICKETS,
        {
            "update-resets-priority": 'fail others-kept update_ticket it went from "high" to "normal"',
            "create-drops-customer": "fail write-applied create_ticket `customer.company`: it has {}",
            "deletes-all": "fail others-kept delete_ticket that it was not asked to delete",
            "comment-is-dropped": "fail write-applied add_comment does not show the new `text`: it has []",
            "strips-returns": 'warn round-trip create_ticket as "One\\nTwo\\nWords"',
        },
    ),
    (
        TICKETS,
        {
            "update-ignores-false": "fail write-applied update_ticket `starred`: false, but get_ticket shows true",
            "never-indexes": "warn findable create_ticket search_tickets gives the same reply",
            "delete-does-nothing": "fail deleted-is-gone delete_ticket get_ticket shows the thing just as before",
            "stores-then-refuses": "fail refusal-changes-nothing create_ticket list_tickets shows its `title`",
            "overlap-fails": "warn no-lost-write add_comment sent together failed",
        },
    ),
    (
        ("create_ticket", "update_ticket", "get_ticket", "list_tickets"),
        {
            "update-ignores-labels": "fail write-applied update_ticket does not show the new `labels`",
            "lists-nothing": "warn findable create_ticket list_tickets is just what it was before",
        },
    ),
    (("create_ticket", "get_ticket"), {"parses-json": "warn round-trip create_ticket with 70193.5"}),
    (("create_ticket", "get_ticket"), {"rounds-integers": "warn round-trip create_ticket with 9007199254740992"}),
    (TICKETS, {"create-stores-nothing": "fail write-applied create_ticket neither list_tickets nor get_ticket"}),
    (
        ("create_ticket", "update_ticket", "get_ticket"),
        {"update-needs-no-ticket": "warn write-applied update_ticket `ticket_id` names nothing"},
    ),
    (
        ("create_ticket", "list_tickets"),
        {"takes-any-label": "fail stays-readable create_ticket `labels[0]` as null, and after that list_tickets fails"},
    ),
    (
        FILES,
        {
            "append-overwrites": "fail others-kept append_file no longer shows the `content`",
            "edit-does-nothing": "fail write-applied edit_file does not show the new `new_text`",
            "move-copies": "fail deleted-is-gone move_file at its old path",
            "always-overwrites": "fail others-kept write_file `overwrite` is false",
        },
    ),
    (
        FILES,
        {
            "edit-loses-the-rest": "fail others-kept edit_file no longer shows",
            "move-empties": "fail others-kept move_file at the new path",
        },
    ),
    (FILES, {"edit-strips-returns": "warn others-kept edit_file the ending of every line"}),
]


@pytest.mark.parametrize(("tools", "faults"), RUNS, ids=["+".join(faults) for _, faults in RUNS])
def test_a_write_that_does_not_do_what_it_says_is_reported_on_its_own_tool(tmp_path, tools, faults):
    report = check_state(tracker(tmp_path, tools, *faults))

    expected = [each.split(" ", 3) for each in faults.values()]
    found = {(r.verdict.value, r.id, r.subject): r for r in report.results if r.verdict in ("fail", "warn", "error")}
    assert set(found) == {(verdict, f"state.{rule}", tool) for verdict, rule, tool, _ in expected}
    for verdict, rule, tool, words in expected:
        result = found[verdict, f"state.{rule}", tool]
        assert words in result.message
        assert len(result.repro) <= (6 if rule == "no-lost-write" else 4)
    # A finding on a sample file is not saved.
    if "edit-strips-returns" not in faults:
        assert set(run_saved(report, tracker(tmp_path, tools, *faults), tmp_path / "faulty.yml")) == {"fail"}
        assert set(run_saved(report, tracker(tmp_path, tools), tmp_path / "mended.yml")) == {"pass"}


def test_the_saved_test_of_a_listing_passes_on_one_that_shows_only_some_fields(tmp_path):
    tools = ("create_ticket", "get_ticket", "list_tickets")
    report = check_state(tracker(tmp_path, tools, "lists-nothing"), seed=1)

    assert run_saved(report, tracker(tmp_path, tools), tmp_path / "mended.yml") == ["pass"]


def test_a_correct_server_passes_each_rule_on_writes(tmp_path):
    report = check_state(tracker(tmp_path, ("*",)))

    assert verdicts(report) == set()
    rules = ("write-applied", "others-kept", "deleted-is-gone", "refusal-changes-nothing", "findable", "round-trip")
    assert passed(report) >= {f"state.{rule}" for rule in rules}


@pytest.mark.parametrize(
    "quirks",
    [
        ("normalises", "previews", "pages", "deletes-softly", "says-it-replaces", "overlap-asks-for-a-retry"),
        ("updates-late", "answers-in-prose", "replaces-objects"),
    ],
    ids="+".join,
)
def test_normalising_previews_soft_deletion_paging_and_late_updates_are_no_fault(tmp_path, quirks):
    assert verdicts(check_state(tracker(tmp_path, TICKETS, *quirks)), "fail", "warn", "error") == set()


def test_a_field_is_followed_in_a_reply_in_prose_too(tmp_path):
    tools = ("create_ticket", "update_ticket", "get_ticket")
    report = check_state(tracker(tmp_path, tools, "answers-in-prose", "update-resets-priority"))

    assert verdicts(report) == {("fail", "state.others-kept", "update_ticket")}


def test_the_reads_of_events_are_no_log_where_a_tool_creates_events(tmp_path):
    tools = """
        events = {}
        @tool(False, summary="string")
        def create_event(summary):
            id = f"ev{len(events)}"
            events[id] = {"id": id, "summary": summary, "status": "confirmed"}
            return text(events[id])
        @tool(False, event_id="string", summary="string")
        def update_event(event_id, summary):
            return text(events.get(event_id, "There is no such event"), event_id not in events)
        @tool(event_id="string")
        def get_event(event_id):
            return text(events.get(event_id, "There is no such event"), event_id not in events)
    """
    server = api.Server(command=tuple(tiny_server(tmp_path, tools)), policy=api.Policy(allow_writes=True))

    assert verdicts(check_state(server), "fail", "warn") == {("fail", "state.write-applied", "update_event")}


def test_a_deletion_is_judged_although_the_id_occurs_by_chance_inside_another_things_text(tmp_path):
    tools = """
TASKS, TITLES = {}, ["first1"]

@tool(title=S)
def create_task(title):
    id = TITLES[-1][-6:]
    TITLES.append(title)
    TASKS[id] = {"id": id, "title": title}
    return TASKS[id]

@tool(reads=True, id=S)
def get_task(id):
    need(id in TASKS, "No such task")
    return TASKS[id]

@tool(id=S)
def delete_task(id):
    need(id in TASKS, "No such task")
    return {"deleted": id}
"""
    server = api.Server(command=Toolbox(tmp_path, tools).command, policy=api.Policy(allow_writes=True))
    report = check(server, selection=api.Selection(only=("state.deleted-is-gone",)))

    assert verdicts(report) == {("fail", "state.deleted-is-gone", "delete_task")}


def conventions(*arguments):
    command = (sys.executable, str(SERVERS / "conventions.py"), *arguments)
    return api.Server(command=command, policy=api.Policy(allow_writes=True), protocol="2025-11-25")


@pytest.mark.parametrize(
    "style", ["fields_that_do_not_show", "drafts", "periods", "versions", "groups", "upserts", "batches"]
)
def test_a_write_that_rightly_does_not_read_back_as_it_was_given_is_no_fault(style):
    assert verdicts(check_state(conventions(style)), "fail", "warn", "error") == set()


def test_earlier_data_survives_a_store_that_merges_duplicates_and_an_import_that_can_replace_everything(tmp_path):
    report = check_state(conventions("earlier_data", str(tmp_path / "removed")))

    assert "state.deleted-is-gone" in passed(report)
    assert (tmp_path / "removed").read_text() == ""


def test_a_lost_write_is_found_where_the_data_is_json_text_that_the_search_had_to_learn(tmp_path):
    tools = """
import time
TASKS = []

def is_overtaken():
    time.sleep(0.02)
    os.set_blocking(0, False)
    waiting = sys.stdin.buffer.peek(1)
    os.set_blocking(0, True)
    return bool(waiting)

@tool(tasks_json=S | {"description": 'The tasks, as JSON text: [{"name": "Shop"}]'})
def add_tasks(tasks_json):
    need(tasks_json.startswith('[{"') and tasks_json.endswith("}]"), "It must be a JSON list")
    task = json.loads(tasks_json)[0]
    for name in ("title", "notes"):
        need(name in task, json.dumps([{"code": "invalid_type", "expected": "string", "path": [0, name]}]))
    TASKS.extend([] if is_overtaken() else [task])

@tool(reads=True)
def list_tasks():
    return {"tasks": TASKS}
"""
    server = api.Server(command=Toolbox(tmp_path, tools).command, policy=api.Policy(allow_writes=True))
    report = check(server, selection=api.Selection(only=("state.no-lost-write",)))

    assert verdicts(report) == {("fail", "state.no-lost-write", "add_tasks")}


def test_writes_are_checked_although_the_search_for_working_calls_used_up_a_pool(tmp_path):
    require_a_sandbox()
    tools = """
VALUES, TAKEN = {}, []

@tool(key=S, value=S)
def set_value(key, value):
    need(len(TAKEN) < 2, "Too many connections")
    VALUES[key] = value.replace("\\u200d", "")

@tool(reads=True, key=S)
def get_value(key):
    need(key in VALUES, "No such key")
    return {"value": VALUES[key]}

@tool(channel=S)
def subscribe(channel):
    TAKEN.append(channel)
    need(False, "That is not a valid channel")
"""
    server = api.Server(command=Toolbox(tmp_path, tools).command, sandbox=True)
    report = check(server, selection=api.Selection(only=("state.round-trip",)))

    assert verdicts(report) == {("warn", "state.round-trip", "set_value")}
