"""The HTML report, in Chromium."""

import re
import runpy
import shutil
import sys
from dataclasses import replace

import pytest

from mcproof.api import Server
from mcproof.display.figures import duration
from mcproof.display.terminal import View, escape
from mcproof.model.results import ServerException
from mcproof.report import render
from mcproof.report.outline import timings

from support.readers import Page
from support.real import SERVERS, _needs, check
from support.reports import CELLS, case, checked, of_a_check, of_a_matrix, ran, rule, server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = _needs(CHROMIUM is not None, "needs chromium on PATH")


@needs_chromium
def test_the_page_in_a_browser(tmp_path):
    """One test, since each worker would otherwise start a browser of its own."""
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "chromium is not on PATH"
    markup = check(Server(command=(sys.executable, "-S", str(SERVERS / "markup.py"))))
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, complaints, requests = browser.new_page(offline=True), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        scenes = [
            (markup, shows_markup_as_text),
            (of_a_check(), is_used_by_keyboard),
            (of_five_tools(), leads_with_the_tools_and_links_each_to_its_trace),
            (of_a_matrix(), draws_cells_coverage_and_latency),
        ]
        for report, scene in scenes:
            file = tmp_path / f"{scene.__name__}.html"
            file.write_text(render("html", report, View()))
            page.goto(file.as_uri())
            scene(page)
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert (complaints, requests) == ([], [file.as_uri()])
            requests.clear()
        follows_the_systems_theme_until_told(page)


def titles(page):
    return [" ".join(text.split()) for text in page.locator("[data-verdict]:not([hidden]) .title").all_text_contents()]


def shows_markup_as_text(page):
    said = runpy.run_path(str(SERVERS / "markup.py"))
    assert page.title() == f"Failed: {said['NAME']}"
    assert (page.locator("script").count(), page.locator("img, i, u, s").count()) == (1, 0)
    page.locator(".finding").first.get_by_text("The end of stderr").first.click()
    finding = page.locator(".finding").first.inner_text()
    assert said["TOOLS"][1] in finding and '"structuredContent"' in finding
    assert escape(said["MARKUP"].partition("\n")[0]) in finding


def is_used_by_keyboard(page):
    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    everything = titles(page)
    assert everything[0] == "a.must search lend" and "a.fine" in everything
    tab_to(".chip.fail input")
    page.keyboard.press("Space")
    assert titles(page) == everything[1:] and page.inner_text("#shown") == "6 of 7 shown"
    page.keyboard.press("Space")
    page.keyboard.press("/")
    page.keyboard.type("BOOM")
    assert titles(page) == everything[:1] and page.is_visible("#passed .filtered")
    page.keyboard.press("Escape")
    assert titles(page) == everything
    tab_to("#expand")
    tab_to(".finding.warn > summary")
    assert not page.is_visible("text={not json")
    page.keyboard.press("Enter")
    assert page.is_visible("text={not json")
    page.press("#expand", "Enter")
    assert page.locator(".finding:not([open])").count() == 0


def rows_of(page, selector):
    return [re.sub(r"\s*[\t\n]\s*", "|", row.strip()) for row in page.locator(selector).all_inner_texts()]


def of_five_tools():
    summary = server(tools=5, tools_called=4, tools_succeeded=2, hosts={"lend": ["api.invalid"]})
    summary.called = {"search": True, "lend": True, "renew": False, "rate": False}
    summary.uncalled = {"burn": "not marked read-only"}
    summary.refusals = {"renew": {"refusal": "Error executing tool renew: no such loan"}}
    summary.fuzzed = {"search": {"cases": 25, "succeeded": 20, "cut_short": None}}
    evidence = {
        "repro": [
            {"method": "tools/call", "params": {"name": name, "arguments": {"id": 1}}} for name in ("search", "lend")
        ],
        "upstream": [{"method": "GET", "url": "https://api.invalid/1", "body": None, "answer": "401"}],
        "exception": ServerException("KeyError: 'id'", "/src/books.py", 7),
        "reply": {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "Done"}]}},
    }
    found = [rule("tool.a", "warn", subject="lend", **evidence), rule("tool.b", "warn", subject="search", sdk=True)]
    return checked(*found, servers=[summary], command="check")


def leads_with_the_tools_and_links_each_to_its_trace(page):
    page.set_viewport_size({"width": 1200, "height": 700})
    assert page.inner_text(".outcome") == "Passed in part" and "only 2 of 5 tools worked" in page.inner_text(
        ".headline"
    )
    assert rows_of(page, ".tools tr") == [
        "Tools|5|Called|4|Succeeded|2|Reached API|1|Fuzzed|1|With findings|1",
        "lend|✓|✓|✓|\u2013|WARN tool.a",
        "renew|✓|✕|\u2013|\u2013|Answered: no such loan",
        "rate|✓|✕|\u2013|\u2013",
        "burn|\u2013|\u2013|\u2013|\u2013|Withheld: not marked read-only",
        "search|✓|✓|\u2013|25 cases",
    ]
    page.click(".tools a")
    assert rows_of(page, ".finding[open] .trace li") == [
        'Request 1|tools/call search|{"id": 1}',
        'Request 2|tools/call lend|{"id": 1}',
        "Upstream|GET https://api.invalid/1 401",
        "Error|/src/books.py:7|KeyError: 'id'",
        "Reply|success|Done",
    ]


def draws_cells_coverage_and_latency(page):
    assert rows_of(page, ".grid tr") == [
        "library|direct|meta|Standing",
        "burn tool|no test|not offered|untestable it cannot be undone",
        "lend tool|failures only|no test|partial",
        "search tool|1 test, 1 of 2 variants|1 test, 1 of 2 variants|covered",
    ]
    assert rows_of(page, ".load tbody tr") == ["search|2.5 ms|11 ms|20 ms|40 ms|80 ms|1,200"]
    slow, quick, longest, p99, *_ = page.evaluate(
        "[...document.querySelectorAll('.bars rect')].map(bar => bar.getBoundingClientRect().width)"
    )
    assert slow / quick == pytest.approx(2, rel=0.01) == longest / p99
    page.select_option("[name=cell]", CELLS[0])
    assert titles(page) == [f"a.should {CELLS[0]}", f"finds Emma {CELLS[0]}"]


def follows_the_systems_theme_until_told(page):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert brightness() < 50
    page.press("#theme", "Enter")
    assert brightness() > 200


def test_only_a_web_address_becomes_a_link():
    for spec, is_linked in (("https://spec.invalid/a", True), ("javascript:alert(1)", False)):
        report = checked(rule("a.must", "fail", spec=spec))
        assert (f'href="{spec}"' in render("html", report, View())) is is_linked


def test_a_long_reply_is_cut_and_says_so():
    report = checked(rule("a.must", "fail", reply=["x" * 1000] * 100))
    text = Page(render("html", report, View())).text
    assert len(text) < 40_000 and "the JSON report has the rest" in text


def test_a_report_with_nothing_to_draw_has_no_empty_charts():
    text = render("html", replace(of_a_check(), results=[]), View())
    assert "There are no findings." in text and 'id="latency"' not in text and 'id="coverage"' not in text


def test_percentiles_are_times_that_tests_took():
    found = timings(ran(*(case(str(number), seconds=number) for number in range(1, 41))))
    assert (found.median, found.p95, found.slowest[0][1], len(found.slowest)) == (20_000, 38_000, 40_000, 12)
    assert list(map(duration, (0.26, 9.97, 999.7))) == ["0.3 ms", "10 ms", "1.0 s"]
