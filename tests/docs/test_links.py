"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest

from support.real import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
OTHERS = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link.partition("#")[::2] for link in found if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links(page)]
    assert [
        (to.name, anchor) for to, anchor in targets if not to.exists() or (anchor and anchor not in anchors(to))
    ] == []


def test_the_readme_links_to_every_page():
    assert {ROOT / file for file, _ in links(PAGES[0])} >= set(PAGES[1:])
