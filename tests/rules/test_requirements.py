"""Holds the rule table against the list of what the specification requires."""

import re
from pathlib import Path

import pytest

from mcproof.model.protocol import span
from mcproof.model.server import Transport
from mcproof.rules import RULES

REQUIREMENTS = Path(__file__).parents[2].parent / "shared" / "spec" / "requirements.md"
_ROW = re.compile(r"^\| `([^`]+)` \| (?:MUST|SHOULD)[^|]* \| (\S+) \|.*\| (?:passive|active) \|$", re.MULTILINE)

pytestmark = pytest.mark.skipif(not REQUIREMENTS.is_file(), reason="there is no ../shared/spec/requirements.md")


@pytest.fixture(scope="module")
def rows():
    text = REQUIREMENTS.read_text("utf-8")
    found = {id: span(revisions) for id, revisions in _ROW.findall(text)}
    passive, active = re.search(r"\*\*Total\*\* \| \*\*(\d+)\*\* \| \*\*(\d+)", text).groups()
    assert len(found) == int(passive) + int(active)
    return found


def test_every_requirement_that_needs_no_fixture_has_a_rule(rows):
    assert sorted(rows.keys() - RULES.keys()) == []


def accounted_for(rule, revisions):
    wider = set(rule.revisions) >= set(revisions)
    return (
        rule.revisions == revisions
        # It is as firm as the row from the row's first revision on, and a warning before.
        or (wider and rule.binding_from == revisions[0])
        # One revision defines an HTTP transport, but a session over it may agree on another.
        or (Transport.STDIO not in rule.transports and (wider or rule.transports == (Transport.SSE,)))
        # A `detail` about something else is no reason.
        or re.search(r"\d{4}-\d\d-\d\d|[Rr]evision|\bera\b", rule.detail)
    )


def test_a_rule_has_its_requirements_revisions_or_says_why_not(rows):
    assert [id for id, revisions in rows.items() if id in RULES and not accounted_for(RULES[id], revisions)] == []
