"""What is made of names, replies and texts, with no server."""

import html
import json
import unicodedata
from urllib.parse import quote

import pytest

from mcproof.explore.explorer.known_values import returned
from mcproof.explore.explorer.samples import WIDE
from mcproof.explore.state.round_trip import TextChange, change_of, split_character
from mcproof.heuristics.tools import Verb, verb_of
from mcproof.model.exchange import Exchange, Intent
from mcproof.rules import reply_errors

MARK = "mcproof-0123456789"
LINK = {"type": "resource_link", "uri": "memo://12"}
WRITTEN = f"{MARK} Wide {WIDE} Words mcproof-abcdef0123"


def reply(*texts, **result):
    content = [{"type": "text", "text": text} for text in texts]
    return Exchange({"method": "tools/call"}, Intent(), reply={"result": {"content": content, **result}})


@pytest.mark.parametrize(
    ("name", "description", "verb"),
    [
        ("task_list", "", Verb.READ),
        ("createTaskList", "", Verb.ADD),
        ("get_or_create_user", "", Verb.ADD),
        ("find_and_remove", "", Verb.DELETE),
        ("get_create_statement", "", Verb.READ),
        ("planning", "Register a new request.", Verb.ADD),
        ("dequeue", "Get the next job.", Verb.UNKNOWN),
    ],
)
def test_a_tools_verb_is_read_from_its_name_and_else_its_description(name, description, verb):
    assert verb_of(name, description) is verb


@pytest.mark.parametrize(
    ("exchange", "value", "target"),
    [
        (reply("Task created with ID: 12"), "12", "text"),
        (reply("Added task #12 to 3 lists"), "12", "text"),
        (reply("Created note n-12."), "n-12", "text"),
        (reply("12", structuredContent={"result": "12"}), "12", "text"),
        (reply("Stored at memo://notes/12."), "memo://notes/12", "text"),
        (reply('{"data": {"id": 12}}'), 12, "json.data.id"),
        (reply(json.dumps([{"id": 1}, {"id": 12, "text": MARK}])), 12, "json[-1].id"),
        (reply("Done.", '{"id": 12}'), 12, "result.content[1].text.id"),
        (reply(structuredContent={"projects": ["alpha"]}), "alpha", "result.structuredContent.projects[0]"),
        (reply(content=[LINK, {"type": "text", "text": "Done."}]), "memo://12", "result.content[0].uri"),
    ],
)
def test_ids_are_found_in_data_in_json_text_and_in_prose(exchange, value, target):
    [fact] = returned(exchange, ("task",), {MARK})

    assert (fact.value, fact.capture["target"]) == (value, target)


@pytest.mark.parametrize(
    ("read", "fate"),
    [
        (json.dumps(WRITTEN), TextChange.WHOLE),
        (ascii(WRITTEN), TextChange.WHOLE),
        (html.escape(WRITTEN).encode("ascii", "xmlcharrefreplace").decode(), TextChange.WHOLE),
        (quote(WRITTEN), TextChange.WHOLE),
        (unicodedata.normalize("NFD", WRITTEN), TextChange.WHOLE),
        (WRITTEN.replace(" ", " |\n 2 | "), TextChange.WHOLE),
        (WRITTEN.encode().decode("cp1252", "replace"), TextChange.GARBLED),
        (WRITTEN.encode("ascii", "replace").decode(), TextChange.GARBLED),
        (WRITTEN.replace("🙂", ""), TextChange.STRIPPED),
        (WRITTEN.replace("🙂", ":smile:"), TextChange.ALTERED),
        (WRITTEN[:25] + "\ufffd", TextChange.CUT),
        ("Nothing.", TextChange.UNSEEN),
    ],
)
def test_escapes_and_layout_are_told_from_damage(read, fate):
    assert change_of(WRITTEN, [read])[0] is fate


def test_a_character_may_be_cut_at_the_end_of_a_range_but_not_inside_it():
    assert split_character([f"\ufffd{WIDE}\ufffd"]) is None
    assert split_character(["世\ufffd\ufffd🙂"])


@pytest.mark.parametrize(
    ("text", "is_nothing"),
    [("Task 7 not found", True), ('{"success": false}', True), ('{"error": null}', False), ("No tasks yet.", False)],
)
def test_a_success_that_says_not_found_is_no_successful_call(text, is_nothing):
    assert reply_errors.came_to_nothing(reply(text)) is is_nothing
