from dataclasses import replace
from pathlib import Path

from mcproof.report.explain import render_markdown
from mcproof.rules import RULES

from support.plain import cli

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "rules.md"


def test_the_page_of_rules_is_current():
    run = cli("explain", "--markdown")

    assert run.stdout.splitlines() == PAGE.read_text("utf-8").splitlines(), "run `make docs`"


def test_each_rule_has_one_row_under_its_topic():
    page = render_markdown(list(RULES.values()))

    assert [id for id in RULES if page.count(f"| [`{id}`]") != 1] == []
    assert "`stdio.one-line`" in page.partition("## stdio\n")[2].partition("\n## ")[0]


def test_a_rule_s_words_are_not_read_as_mark_up():
    rule = replace(RULES["server.starts"], name="`a|*b` or <c> in _meta", detail="")

    assert r"| `a\|*b` or \<c> in \_meta |" in render_markdown([rule])
