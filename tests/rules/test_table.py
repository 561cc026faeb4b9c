import importlib
import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import mcproof.rules
from mcproof.rules import RULES
from mcproof.rules.table import passive_checks, passive_rules


def test_every_passive_rule_has_a_case_where_it_fires_and_a_near_miss():
    # A Case cannot be made without both scripts.
    topics = [runpy.run_path(str(path)) for path in Path(__file__).parent.glob("test_*.py")]
    covered = {
        case.rule for topic in topics for case in topic.get("CASES", ()) if case.verdict in ("fail", "warn", "note")
    }
    assert {rule.id for rule in passive_rules()} - covered == set()


def test_no_topic_is_left_out_of_the_table_or_of_the_passive_checks():
    rules, checks = len(RULES), len(passive_checks())
    for module in pkgutil.iter_modules(mcproof.rules.__path__, "mcproof.rules."):
        importlib.import_module(module.name)
    assert (len(RULES), len(passive_checks())) == (rules, checks)
    script = "from mcproof.rules.table import *; print(len(passive_checks()), len(RULES))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [str(checks), str(rules)]


@pytest.mark.parametrize(
    ("id", "revision", "page"),
    [
        ("progress.stops", "2026-07-28", "2026-07-28/basic/patterns/progress#implementation-notes"),
        ("progress.stops", "2024-11-05", "2025-11-25/basic/utilities/progress"),
        ("jsonrpc.batch-received", None, "2025-03-26/basic#batching"),
    ],
)
def test_a_rule_links_to_the_page_of_the_revision_in_use(id, revision, page):
    assert RULES[id].url(revision) == f"https://modelcontextprotocol.io/specification/{page}"
