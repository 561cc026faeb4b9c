"""`audit headers`: one GET of each page, and a verdict on each of its security headers."""

import asyncio
import time
from collections.abc import Sequence
from urllib.parse import urlsplit

from mcproof.engine.results import ResultBuilder, result_of
from mcproof.model import clock
from mcproof.model.errors import NothingSelected, StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Report, ServerSummary, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server, Transport
from mcproof.model.text import fence
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.server import STARTS
from mcproof.rules.site_headers import HEADERS, judge_headers
from mcproof.rules.table import Selection

_RETRY_PAUSE = 1.0


async def audit_headers(
    pages: Sequence[Server], selection: Selection | None = None, privacy: Privacy | None = None, wait: float = 0.0
) -> Report:
    """Pages that cannot be fetched are tried again until `wait` seconds have passed. Raises NothingSelected."""
    selection = selection or Selection()
    rules = [header.rule for header in HEADERS if selection.has(header.rule.id)]
    if not rules:
        raise NothingSelected("No rule is selected. This audit's rules are `headers.*`.")
    report, started = Report(is_audit=True, remarks=selection.misspellings()), time.monotonic()
    redactor, deadline = Redactor(privacy), clock.now() + wait
    for page in pages:
        redactor.secrets.learn(page)
        # Pages may differ in nothing but their query.
        query = urlsplit(page.url or "").query
        result_builder, name = ResultBuilder(), page.address + (f"?{query}" if query else "")
        # A page has no revision, but None would say that it was never reached.
        session = Session("", Transport.HTTP, {})
        try:
            status, headers = await _headers_with_retries(page, deadline)
        except asyncio.CancelledError:
            report.interrupted = True
            break
        except StartError as error:
            report.servers.append(ServerSummary(name=name, transport="http"))
            failure = Finding(STARTS, Verdict.ERROR, str(error), fix=error.fix or "Check the URL.")
            report.results.append(result_of(failure, name))
            continue
        for finding in judge_headers(headers, public_https=urlsplit(name).scheme == "https" and not page.is_local):
            result_builder.add(finding, session)
        report.servers.append(ServerSummary(name=name, transport="http", revision=""))
        report.results += result_builder.results(name, "", rules, None)
        if status >= 300:
            report.remarks.append(f"{name} answered HTTP {status}, and the headers of that answer were judged.")
    report.seconds = time.monotonic() - started
    return redactor.report(report)


async def _headers_with_retries(page: Server, deadline: float) -> tuple[int, dict[str, list[str]]]:
    while True:
        try:
            return await _headers_of(page)
        except StartError:
            if (left := deadline - clock.now()) <= 0:
                raise
        await asyncio.sleep(min(_RETRY_PAUSE, left))


async def _headers_of(page: Server) -> tuple[int, dict[str, list[str]]]:
    """Returns the status, and every value of each header. Raises StartError unless the page itself answered."""
    from mcproof.wire.http_session import Unreachable, fetch

    try:
        reply = await fetch(page, "GET", page.url or "", page.timeout, headers={"Accept": "*/*"}, body_limit=0)
    except Unreachable as error:
        raise StartError(f"cannot fetch {page.address}: {error}") from None
    status, headers = reply.status, reply.all_headers
    if 300 <= status < 400 and "location" in headers:
        fix = "Name the page itself. A redirect is followed only inside the origin that you named."
        raise StartError(f"{page.address} redirects to {fence(headers['location'][0])}", fix=fix)
    if status == 429 or status >= 500:
        # Such an answer often comes from a proxy, whose headers are not the page's.
        raise StartError(f"{page.address} answered HTTP {status}", fix="If it is being deployed, add --wait SECONDS.")
    return status, headers
