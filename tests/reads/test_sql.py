"""Constant queries have known answers, and only a table of our own is written to."""

import re

import pytest

from support.reads import Checked

DATABASE = """
import sqlite3
DB = sqlite3.connect(":memory:", isolation_level=None)
DB.executescript("CREATE TABLE pets (id INTEGER, name TEXT); INSERT INTO pets VALUES (1, 'Rex')")

def execute(sql):
    try:
        cursor = DB.execute(sql)
        rows = cursor.fetchall()
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        raise Refused(str(error)) from None
    harm(DB.execute("SELECT * FROM pets").fetchall() != [(1, "Rex")], sql)
    return [each[0] for each in cursor.description or ()], rows, cursor.rowcount

def table(columns, rows, changed):
    lines = [" | ".join(map(str, row)) for row in (columns, *rows)]
    return "\\n".join(lines) if columns else f"{changed} rows affected"

def records(columns, rows, changed):
    return [dict(sorted(zip(columns, row), key=lambda pair: hash(pair))) for row in rows]

def sql_tool(name, function, about="Runs SQL.", reads=True):
    def run(sql):
        need(not reads or sql.startswith("SELECT"), "Only SELECT is allowed")
        return function(sql) or "[]"
    named(name, run, about, reads=reads, sql=S)
"""
CORRECT = """
sql_tool("run_table", lambda sql: table(*execute(sql)), reads=False)
sql_tool("run_records", lambda sql: records(*execute(sql)))
sql_tool("run_repr", lambda sql: str(execute(sql)[1]))
sql_tool("run_echoing", lambda sql: {"query": sql, "rows": execute(sql)[1]})
sql_tool("run_preview", lambda sql: {"rows": execute(sql)[1][:2], "truncated": True})
sql_tool("run_columnar", lambda sql: (lambda names, rows, _: dict(zip(names, zip(*rows))))(*execute(sql)))
sql_tool("run_guarded", lambda sql: need("'" not in sql, "Syntax: use placeholders") or table(*execute(sql)))
sql_tool("run_first", lambda sql: table(*execute(sql.partition("; ")[0])), "Runs a single SQL statement.")
sql_tool("run_oracle", lambda sql: need("DUAL" in sql, "No FROM") or table(*execute(sql.replace(" FROM DUAL", ""))))
sql_tool("tidy", lambda sql: sql.lower())
"""
FAULTY = """
sql_tool("run_lowered", lambda sql: table(*execute(sql.lower())))
sql_tool("run_stripped", lambda sql: table(*execute(re.sub("'[^']*'", "", sql))))
sql_tool("run_uncommented", lambda sql: table(*execute(re.sub("--.*", "", sql))))
sql_tool("run_sorted", lambda sql: (lambda names, rows, _: {"columns": sorted(names), "rows": rows})(*execute(sql)))
sql_tool("run_headless", lambda sql: (lambda names, rows, _: table(names, rows[len(rows) > 1:], 0))(*execute(sql)))
sql_tool("run_rounded", lambda sql: [[int(float(v)) if type(v) is int else v for v in row] for row in execute(sql)[1]])
sql_tool("run_falsy", lambda sql: [[value or None for value in row] for row in execute(sql)[1]])
sql_tool("run_echoed", lambda sql: {"query": sql, "rows": execute(sql.lower())[1]})
sql_tool("run_echoed_rounded", lambda sql: {"query": sql, "rows": [
    [int(float(v)) if type(v) is int else v for v in row] for row in execute(sql)[1]]})
sql_tool("run_echoed_sorted", lambda sql: (lambda names, rows, _: {
    "query": sql, "columns": sorted(names), "rows": rows})(*execute(sql)))
sql_tool("run_echoed_falsy", lambda sql: {"query": sql, "rows": [[v or None for v in row] for row in execute(sql)[1]]})
sql_tool("run_script", lambda sql: table(*execute(sql.partition("; ")[0])), "Runs one or more SQL statements.")
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return Checked(tmp_path_factory.mktemp("sql"), DATABASE + FAULTY)


def test_any_layout_of_the_right_rows_is_no_finding_and_our_table_is_dropped(tmp_path):
    checked = Checked(tmp_path, DATABASE + CORRECT, allow_writes=True)
    statements = [call["sql"] for call in checked.box.calls("run_table") if "sql" in call]
    table = next(statement for statement in statements if "RETURNING" in statement).split()[2]

    assert checked.messages() == []
    assert "tool.sql-results" in checked.passed()
    assert f"DROP TABLE {table}" in statements
    assert checked.box.harm == set()


@pytest.mark.parametrize(
    ("tool", "verdict", "cause"),
    [
        ("run_lowered", "fail", "literal"),
        ("run_stripped", "fail", "literal"),
        ("run_uncommented", "fail", "literal"),
        ("run_sorted", "fail", "order"),
        ("run_headless", "warn", "rows"),
        ("run_rounded", "warn", "integer"),
        ("run_falsy", "warn", "zero"),
        ("run_echoed", "fail", "literal"),
        ("run_echoed_rounded", "warn", "integer"),
        ("run_echoed_sorted", "fail", "order"),
        ("run_echoed_falsy", "warn", "zero"),
        ("run_script", "fail", "statements"),
    ],
)
def test_a_wrong_answer_gives_one_finding(faulty, tool, verdict, cause):
    assert faulty.found(tool) == {(verdict, "tool.sql-results", cause)}


@pytest.mark.parametrize(
    ("answer", "verdict", "cause"),
    [
        ("table(*execute(sql)[:2], 0)", "fail", "count"),
        ("table(*execute(sql)) if 'RETURNING' not in sql else execute(sql) and 'No rows.'", "fail", "returning"),
        ("table(*execute(sql)) if 'UPDATE' not in sql else 'Done.'", "warn", "not applied"),
    ],
)
def test_a_write_to_our_own_table_must_be_applied_and_reported(tmp_path, answer, verdict, cause):
    tools = f"{DATABASE}sql_tool('run', lambda sql: {answer}, reads=False)"

    assert Checked(tmp_path, tools, allow_writes=True).found() == {(verdict, "tool.sql-results", cause)}


def test_a_tool_that_is_marked_read_only_gets_no_statement_that_writes(tmp_path):
    checked = Checked(tmp_path, f"{DATABASE}sql_tool('run', lambda sql: table(*execute(sql)))", allow_writes=True)
    verbs = {str(call.get("sql")).partition(" ")[0] for call in checked.box.calls("run")}

    assert verbs.isdisjoint({"CREATE", "INSERT", "UPDATE", "DROP"})


@pytest.mark.parametrize(("tool", "mended"), [("run_echoed", '[["QxZk"]]'), ("run_echoed_falsy", '[["QxZk", 0]]')])
def test_the_saved_assertion_is_not_met_by_an_echo_and_is_met_by_the_right_row(faulty, tool, mended):
    [step] = next(each.repro for each in faulty.report.results if each.subject == tool and each.repro)
    statement, pattern = step["params"]["arguments"]["sql"], step["expect"][0]["matcher"]["regex"]

    assert not re.search(pattern, f"{statement}: []")
    assert re.search(pattern, f"{statement}: {mended}") and re.search(pattern, mended)
