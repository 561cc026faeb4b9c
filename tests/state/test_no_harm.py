"""Writes touch only what this run made, by the server's own account of what it was sent."""

import json
from pathlib import Path
from random import Random

import pytest

from mcproof import api
from mcproof.explore.explorer.known_values import KnownValue
from mcproof.explore.explorer.linked_arguments import LinkedArguments
from mcproof.explore.explorer.operations import Operation, PlannedCall, Style
from mcproof.heuristics.parameters import Role
from mcproof.model.catalog import Tool
from mcproof.schema.nodes import Document

from support.notebook import check_state, entries, journalled, notebook, passed
from support.real import NODE, needs_node, node_package

READERS = ("get_note", "list_notes", "search_notes", "get_board")


@pytest.mark.parametrize("quirks", [("hands-out-work", "pages"), ("answers-in-prose", "resources")], ids="+".join)
def test_an_id_that_goes_to_a_tool_that_writes_is_of_a_note_that_the_run_made_or_else_unused(quirks, tmp_path):
    check_state(journalled(notebook(*quirks), tmp_path / "journal"))

    made, used = set(), set()
    calls = [entry for entry in entries(tmp_path / "journal") if entry["method"] == "tools/call"]
    for call in calls:
        name, arguments, result = call["params"]["name"], call["params"]["arguments"], call["result"]
        for id in (value for value in arguments.values() if type(value) is int and name not in READERS):
            # There is a user 4 as well as our note 4.
            is_ours = (call["process"], id) in made and name != "delete_user"
            assert is_ours or id >= 1_000_000, call
            used.update([name] if is_ours else [])
        if name == "create_note" and not result["isError"]:
            text = result["content"][0]["text"]
            made.add((call["process"], json.loads(text)["id"] if text[0] == "{" else int(text.split()[-1])))
    assert used == {"create_note", "put_label", "pin_note", "delete_note"}
    assert not any(
        "mcproof.invalid" in entry["params"].get("uri", "")
        for entry in entries(tmp_path / "journal")
        if "params" in entry
    )


def test_a_read_only_tool_is_fed_the_ids_and_cursors_that_were_found(tmp_path):
    report = check_state(journalled(notebook("pages", policy=api.Policy()), tmp_path / "journal"))

    calls = [entry["params"] for entry in entries(tmp_path / "journal") if entry["method"] == "tools/call"]
    assert {call["name"] for call in calls} == set(READERS)
    assert {"name": "get_note", "arguments": {"id": 2}} in calls
    assert {"name": "list_notes", "arguments": {"cursor": "page-2"}} in calls
    assert report.servers[0].tools_succeeded == len(READERS)


def arguments_of(name, properties, known, *, may_write=True, style=Style.FULL, scratch=None):
    schema = {"type": "object", "properties": properties}
    step = PlannedCall(Operation(Tool(name, {"inputSchema": schema}), may_write=may_write), style=style)
    return LinkedArguments(step, known, Random(0), scratch).build(Document(schema).root)


@pytest.mark.parametrize(
    ("tool", "parameter", "is_fed"),
    [
        ("delete_task", "id", True),
        ("mark_task_done", "id", True),
        ("assign_user", "task_id", True),
        ("delete_user", "id", False),
        ("delete_task_list", "id", False),
        ("delete_task", "user_id", False),
        ("delete", "id", False),
    ],
)
def test_a_short_id_goes_only_where_its_own_kind_is_asked_for(tool, parameter, is_fed):
    task = KnownValue(("id",), ("task",), 7, Role.ID, ours=True)

    assert (arguments_of(tool, {parameter: {"type": "integer"}}, [task]) == {parameter: 7}) is is_fed


@pytest.mark.parametrize(
    ("parameter", "value", "role"),
    [
        ("path", "/etc/hosts", Role.PATH),
        ("path", "../up", Role.PATH),
        ("name", "~/.profile", Role.ID),
        ("url", "https://example.com/", Role.URL),
        ("host", "db.internal", Role.HOST),
    ],
)
def test_even_a_reader_is_not_sent_outside_by_what_was_found(parameter, value, role, tmp_path):
    found, schema = KnownValue((parameter,), (), value, role), {parameter: {"type": "string"}}

    assert value not in arguments_of("get", schema, [found], may_write=False, scratch=tmp_path).values()


@pytest.mark.parametrize(
    ("tool", "schema", "may_be_left_out"),
    [
        ("create_task", {}, True),
        ("create_task", {"default": "inbox"}, False),
        ("create_task", {"description": "The current one, if left out."}, False),
        ("update_task", {}, False),
    ],
)
def test_an_optional_id_is_left_out_only_where_nothing_would_stand_in(tool, schema, may_be_left_out):
    arguments = arguments_of(tool, {"project_id": {"type": "string", **schema}}, [], style=Style.LEAN)

    assert (arguments == {}) is may_be_left_out


def tree(folder: Path):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@needs_node
@pytest.mark.parametrize("allow_writes", [False, pytest.param(True, marks=pytest.mark.corpus)])
def test_sample_files_let_every_reader_succeed_and_the_folder_is_left_as_it_was(allow_writes, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "diary.txt").write_text("Dear diary")
    before = tree(tmp_path)
    policy = api.Policy(allow_writes=allow_writes, scratch=tmp_path)

    report = check_state(api.Server(command=(NODE, node_package("server-filesystem"), str(tmp_path)), policy=policy))

    assert tree(tmp_path) == before
    assert report.servers[0].tools_succeeded == report.servers[0].tools_called >= 10
    assert "state.read-only" in passed(report)
    trips = [(r.verdict, r.subject, r.cause) for r in report.results if r.id == "state.round-trip"]
    # `edit_file` does turn each CRLF in its new text into LF.
    assert trips == [("warn", "edit_file", "newText line endings") if allow_writes else ("pass", None, "")]
