"""What the checks read from a tool's reply: its items, its rows, its ids and the text that was written."""

import asyncio
import html
import json
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcproof.expect.assertions import AssertionContext
from mcproof.explore.explorer.calls import Explorer, MadeCall
from mcproof.explore.explorer.known_values import readings, returned
from mcproof.explore.explorer.operations import Operation, PlannedCall
from mcproof.explore.explorer.samples import WIDE
from mcproof.explore.noise import Noise, view_of
from mcproof.explore.reads import sql
from mcproof.explore.reads.items import items_in
from mcproof.explore.replay.steps import meets_expectations
from mcproof.explore.state.round_trip import TextChange, change_of
from mcproof.explore.state.snapshots import record_in
from mcproof.heuristics.error_text import explains_nothing
from mcproof.heuristics.upstream import is_an_idempotency_key
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.paths import look_up, parse_path

from support.properties import json_values, seeded, text_of

pytestmark = pytest.mark.property

FIRST, LAST = "mcproof-0123456789", "mcproof-abcdef0123"
WORDS = st.from_regex(r"x[a-z]{2,8}", fullmatch=True)
NOTES = st.lists(st.tuples(st.integers(1, 10**6), WORDS), min_size=2, max_size=6, unique_by=lambda note: note[0])
#: More digits than Python converts to an integer.
DIGITS = "9" * 5000
PIECES = (
    *" \n\r'\"\\[]{}(),:|#*-+&;0j",
    *("id: ", "- ", "1. ", "|--", "Name: ", "Found 2 notes:", "&#", "\\u", "%", FIRST, LAST, DIGITS, "9" * 400),
    *("V0QM", "V0QZ", "V0QA", "qm", "qz", "qa", "QxZk", "QxOne", "73351", "\ud800", "\0"),
)
TEXTS = text_of(*PIECES, most=20)


def planned(name):
    return PlannedCall(Operation(Tool(name, {})))


def answered(*texts, tool="list_notes"):
    content = [{"type": "text", "text": each if isinstance(each, str) else json.dumps(each)} for each in texts]
    exchange = Exchange({"method": "tools/call"}, Intent(), reply={"result": {"content": content}})
    return MadeCall(planned(tool), exchange=exchange, worked=True)


@seeded
@given(st.lists(json_values()), st.sampled_from([(), ("notes",), ("items",), ("page", "results")]), st.lists(WORDS))
def test_a_list_in_json_is_read_back_and_its_target_leads_to_it(values, path, tags):
    data = values
    for key in reversed(path):
        data = {"tags": tags, key: data, "total": len(values)}
    items = items_in(answered(data))

    assert items.values == values == look_up({"json": data}, parse_path(items.target()))


@seeded
@given(NOTES, st.floats(0, 1))
def test_a_record_has_the_same_key_on_any_page_whatever_its_score(notes, score):
    whole = items_in(answered([{"score": 2, "name": "same", "id": id} for id, _ in notes]))
    page = items_in(answered([{"score": score, "name": "same", "id": notes[-1][0]}]), whole)

    assert page.keys(whole.key_member) == whole.keys(whole.key_member)[-1:] == [str(notes[-1][0])]


@seeded
@given(NOTES)
def test_a_block_for_each_record_is_a_list_even_on_a_page_of_one(notes):
    records = [{"id": id, "body": body} for id, body in notes]
    whole = items_in(answered(*records))

    assert [item for each in records for item in items_in(answered(each), whole).values] == whole.values
    assert [item["text"] for item in whole.values] == records


#: What comes before the items, an item, and what stands between two.
LISTINGS = [
    ("", "id: {0}\nname: {1}", "\n\n"),
    ("Notes\n", "- ID: {0}, {1}", "\n"),
    ("", "#{0} {1}", "\n"),
    ("| id | name |\n|---|---|\n", "| {0} | {1} |", "\n"),
    ("", "Title: {1} {0}\nBody: text", "\n---\n"),
    ("", "- {1} ({0})", "\n"),
    ("Notes\n\n", "## {1} {0}\ntext", "\n\n"),
    ("", "{1} mcproof-{0:010}", "\n"),
]


@pytest.mark.parametrize(("heading", "item", "between"), LISTINGS)
@seeded
@given(notes=NOTES, newline=st.sampled_from(["\n", "\r\n"]))
def test_a_listing_in_prose_gives_each_item_once_and_the_same_on_any_page(heading, item, between, notes, newline):
    def listing(some):
        return answered((heading + between.join(item.format(*note) for note in some)).replace("\n", newline))

    whole = items_in(listing(notes))

    assert all(str(id) in line for (id, _), line in zip(notes, whole.values, strict=True))
    assert [line for note in notes for line in items_in(listing([note]), whole).values] == whole.values


@seeded
@given(st.lists(st.tuples(st.integers(), st.text()), min_size=1))
def test_a_list_that_python_printed_is_read_back(rows):
    assert items_in(answered(str(rows))).values == list(map(repr, rows))


@seeded
@given(TEXTS | json_values(TEXTS), TEXTS | json_values(TEXTS))
@example(f"[{'9' * 400}+1j]", "['\\d']")
def test_any_reply_can_be_read_for_items_and_nothing_is_printed(first, second):
    with warnings.catch_warnings(record=True) as printed:
        warnings.simplefilter("always")
        whole = items_in(answered(first))
        for items in filter(None, [whole, items_in(answered(second), whole)]):
            assert len(items.keys(items.key_member)) == len(items)

    assert printed == []


def sql_findings(answer):
    """Run the checks of constant queries on a tool that answers a statement with `answer`."""

    async def prepare(step):
        return MadeCall(step)

    async def send_as(call, arguments):
        return MadeCall(call.step, arguments, exchange=answered(answer(arguments["sql"])).exchange, worked=True)

    async def findings():
        tool = sql._SqlTool(planned("run"), ("sql",), SimpleNamespace(prepare=prepare, send_as=send_as, calls={}), "")
        return [await check(tool) for check in (sql._literals, sql._columns, sql._zero, sql._large_integer)]

    return {finding.cause: finding for finding in asyncio.run(findings()) if finding}


def fails_again(finding):
    return not meets_expectations(finding.steps[-1], finding.exchange, AssertionContext())


TABLES = st.sampled_from(
    [
        lambda names, rows: {"columns": names, "rows": rows},
        lambda names, rows: [dict(sorted(zip(names, row, strict=True))) for row in rows],
        lambda names, rows: "\n".join(" | ".join(map(str, row)) for row in (names, *rows)),
        lambda names, rows: "\n".join(f"{name}: {row[at]}" for row in rows for at, name in enumerate(names)),
        lambda names, rows: "".join(f"<td>{each}</td>".replace(";", "&#59;") for row in (names, *rows) for each in row),
        lambda names, rows: json.dumps(rows).replace("/", "\\/"),
    ]
)
#: What a faulty server does to the rows, by the cause of its finding.
FAULTS = {
    "literal": lambda rows: [[each.replace("--", "") if isinstance(each, str) else each for each in r] for r in rows],
    "columns": lambda rows: [[*row[:2], *["?"] * len(row[2:])] for row in rows],
    "rows": lambda rows: rows[:4],
    "zero": lambda rows: [[each or None for each in row] for row in rows],
    "integer": lambda rows: [[int(float(each)) if isinstance(each, int) else each for each in row] for row in rows],
}


def database(table, change, zeros, *, echoes=False):
    def answer(statement):
        with closing(sqlite3.connect(":memory:")) as connection:
            cursor = connection.execute(statement)
            shown = table([each[0] for each in cursor.description], change(cursor.fetchall()))
        return {"sql": statement * echoes, "result": shown, "statistics": [0] * zeros}

    return answer


@seeded
@given(TABLES, st.integers(0, 50), st.booleans())
def test_the_right_rows_are_no_finding_in_any_layout(table, zeros, echoes):
    assert sql_findings(database(table, list, zeros, echoes=echoes)) == {}


@pytest.mark.parametrize("cause", FAULTS)
@seeded
@given(table=TABLES, zeros=st.integers(0, 8), echoes=st.booleans())
def test_wrong_rows_are_found_in_any_layout(cause, table, zeros, echoes):
    found = sql_findings(database(table, FAULTS[cause], zeros, echoes=echoes))

    assert found.keys() == {cause}
    # An echo of the statement has the values that the saved assertion looks for.
    assert echoes or fails_again(found[cause])


@seeded
@given(st.permutations(range(3)))
def test_values_are_out_of_order_unless_the_heading_has_their_order(order):
    def table(names, rows):
        return [names, *([row[at] for at in order] if len(row) == 3 else row for row in rows)]

    found = sql_findings(database(table, list, 0))

    assert list(found) == ([] if order == sorted(order) else ["order"])
    assert all(map(fails_again, found.values()))


@seeded
@given(TEXTS | json_values(TEXTS))
@example(f"&#{DIGITS};")
def test_any_reply_can_be_read_for_rows(reply):
    sql_findings(lambda _: reply)


@seeded
@given(NOTES, st.sampled_from([("note",), ("data", "note")]))
def test_an_id_in_a_reply_is_found_with_a_capture_that_leads_to_it(notes, path):
    data = [{"id": id, "body": body} for id, body in notes]
    for key in reversed(path):
        data = {key: data}
    found = returned(answered(data).exchange, ("note",), set())

    assert {known.value for known in found} >= {id for id, _ in notes[:3]}
    assert all(look_up({"json": data}, parse_path(known.capture["target"])) == known.value for known in found)


@seeded
@given(TEXTS)
@example(DIGITS)
@example("")
def test_any_value_that_the_server_held_can_be_compared_with_a_new_id(value):
    completion = Exchange({"method": "completion/complete", "params": {"argument": {"name": "id"}}}, Intent())
    completion.reply = {"result": {"completion": {"values": [value]}}}
    held = [known for each in (completion, answered(f"- {value}").exchange) for known in returned(each, (), set())]
    explorer = SimpleNamespace(found={(known.owner, str(known.value)) for known in held})
    (new,) = returned(answered({"id": 5}).exchange, (), set())

    assert Explorer._is_new(explorer, new) or any(str(known.value).isdecimal() for known in held)


@seeded
@given(NOTES, st.data())
def test_the_record_that_holds_a_mark_is_found_among_others(notes, data):
    records = [{"id": id, "body": {"text": body}} for id, body in notes]
    ours = data.draw(st.sampled_from(records))
    ours["body"]["text"] += f" {FIRST}"

    assert record_in(answered({"notes": records}), {FIRST})[1] == ours


@seeded
@given(
    text_of(*WIDE, *"<&\"'% \n", "Word").filter(str.strip),
    st.sampled_from([str, html.escape, quote, lambda text: json.dumps({"note": json.dumps([text])})]),
)
def test_written_text_reads_back_whole_in_any_escaping(middle, escape):
    written = f"{FIRST} {middle} {LAST}"

    assert change_of(written, readings(answered(escape(written)).exchange))[0] is TextChange.WHOLE
    assert change_of(written, readings(answered(escape(written[:-1])).exchange))[0] is TextChange.CUT


@seeded
@given(TEXTS)
@example(f"&#{DIGITS};")
def test_other_text_between_the_marks_is_never_whole(between):
    assert change_of(f"{FIRST} {WIDE} {LAST}", [f"{FIRST}{between}{LAST}"])[0] is not TextChange.WHOLE


@seeded
@given(json_values(), WORDS, WORDS, WORDS)
def test_what_varies_by_itself_is_no_difference_and_anything_else_is(steady, first, second, third):
    def view(varying, data=steady):
        return view_of(answered({"varying": varying, "data": [data]}).exchange)

    noise = Noise([view(first), view(f"{second}!")])

    assert noise.difference(view(first), view(third)) == ""
    assert noise.difference(view(first), view(first, [steady]))


def test_long_repetitive_replies_are_read_to_the_end():
    # In a process of its own, since nothing can interrupt a regular expression. Quadratic time is minutes here.
    paths = [path for path in sys.path if path]
    program = f"import runpy, sys; sys.path[:0] = {paths!r}; runpy.run_path({__file__!r}, run_name='__main__')"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


if __name__ == "__main__":
    for piece in (" ", "\n", "a", "0", "0.", "| ", "id:", "- a\n", "&#1", "V0QM ", "dedup", "\u0301\u0316", FIRST):
        text = piece * (400_000 // len(piece)) + "x"
        items_in(answered(text))
        returned(answered(text).exchange, (), set())
        change_of(f"{FIRST} {WIDE} {LAST}", [f"{FIRST}{text}{LAST}"])
        explains_nothing(text)
        is_an_idempotency_key(text)
    assert items_in(answered([{f"{n}_id": 1 for n in range(20_000)}, *[{}] * 20_000])).key_member == ""
    Noise([{"a" * 400_000: {str(n): n for n in range(10_000)}}], of_state=True)
    assert fails_again(sql_findings(database(lambda _, rows: rows, FAULTS["zero"], 1000))["zero"])
    assert fails_again(sql_findings(lambda _: "V0QZ qm qz qa " + "V0QM V0QA " * 50_000)["order"])
