"""The findings can be saved as tests, and plain `check` reaches them in its sandbox."""

import asyncio

from mcproof import api
from mcproof.features.authoring.saving import add_findings, savable

from support.reads import PRELUDE, RULES, Checked
from support.sandbox import check
from support.sandbox import sandbox as sandbox
from support.toolbox import Toolbox

SHOP = """
import sqlite3
ORDERS, DB = [], sqlite3.connect(":memory:", isolation_level=None)
PARTS = [{"id": n, "depot_id": "d1"} for n in range(1, 15)]

@tool(text=S)
def add_order(text):
    ORDERS.append({"id": f"o{len(ORDERS)}", "text": text})
    return ORDERS[-1]

@tool(reads=True, optional=["limit", "cursor"], limit=N, cursor=S)
def list_orders(limit=10, cursor="0"):
    need(cursor.isdigit(), "Invalid cursor")
    end = int(cursor) + limit
    return {"orders": ORDERS[int(cursor) : end], "next_cursor": str(end - BUG) if end < len(ORDERS) else None}

@tool(reads=True, optional=["limit", "offset"], limit=N, offset=N)
def list_parts(limit=10, offset=0):
    return {"parts": PARTS[offset + (BUG and offset > 1) :][:limit]}

@tool(reads=True, optional=["limit"], limit=N)
def list_stock(limit=10):
    return {"items": PARTS[: None if BUG else limit]}

@tool(reads=True)
def list_offers():
    return {"count": 14, "offers": [] if BUG else PARTS}

@tool("Lists depots.", reads=True)
def list_depots():
    return {"depots": [] if BUG else [{"id": "d1"}]}

@tool(order_id=S, newText=S)
def update_order(order_id, **given):
    need(given.get("new_text" if BUG else "newText"), "newText is required")

@tool("Runs SQL.", sql=S)
def run_sql(sql):
    try:
        cursor = DB.execute(sql)
        rows = cursor.fetchall()
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        raise Refused(str(error)) from None
    names = [each[0] for each in cursor.description or ()]
    return {"columns": sorted(names) if BUG else names, "rows": rows, "changes": 0 if BUG else cursor.rowcount}
"""
FAULTS = {
    ("tool.paging-works", "list_orders"): ["add_order"] * 5 + ["list_orders"] * 2,
    ("tool.paging-works", "list_parts"): ["list_parts"] * 3,
    ("tool.paging-works", "list_stock"): ["list_stock"],
    ("tool.count-matches", "list_offers"): ["list_offers"],
    ("tool.lists-what-exists", "list_depots"): ["list_parts", "list_depots"],
    ("tool.can-succeed", "update_order"): ["add_order", "update_order"],
    ("tool.sql-results", "run_sql"): ["run_sql"],
}


def test_a_saved_finding_fails_until_the_server_is_mended(tmp_path):
    checked, suite = Checked(tmp_path, f"BUG = True{SHOP}", allow_writes=True), tmp_path / "saved.yml"
    saved = savable(checked.report)

    def verdicts():
        report = asyncio.run(api.run(api.load_suites([suite]), api.RunOptions()))
        return [(result.verdict.value, result.message) for result in report.results if result.location]

    add_findings(saved, checked.server, checked.report.seed, suite)
    shortest_last = sorted(saved, key=lambda each: -len(each.repro))
    calls = {(each.id, each.subject): [step["params"]["name"] for step in each.repro] for each in shortest_last}
    assert calls == FAULTS
    assert [verdict for verdict, _ in verdicts()] == ["fail"] * len(saved)
    Toolbox(tmp_path, f"{PRELUDE}BUG = False{SHOP}")
    assert verdicts() == [("pass", "")] * len(saved)


def test_plain_check_finds_in_its_sandbox_what_needs_a_write(sandbox, tmp_path):
    box = Toolbox(tmp_path, f"{PRELUDE}BUG = True{SHOP}")
    outcome = check(*(f"--only={rule}" for rule in RULES), "--", *box.command)

    assert {(each["id"], each["subject"]) for each in outcome.results("fail", "warn")} == set(FAULTS)
    assert "its paging was not tested" not in outcome.skips()
    assert box.calls("add_order") == []


def test_a_check_that_ran_out_of_time_in_the_sandbox_is_skipped_for_that_reason(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr("mcproof.explore.reads.technique._SHARE", 0)
    box = Toolbox(tmp_path, f"{PRELUDE}@tool(size=N)\ndef add_box(size):\n    return 'Added'")
    outcome = check("--only=tool.accepts-whole-floats", "--", *box.command)

    assert [each["message"] for each in outcome.results("skip")] == ["its share of the time was spent; raise --budget"]
