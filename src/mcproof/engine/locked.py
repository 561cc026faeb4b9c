"""What can be checked of a server that refuses us for having no credentials."""

from mcproof.engine.ledger import Ledger
from mcproof.engine.visit import Visit
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Session
from mcproof.model.results import Report
from mcproof.model.revisions import NEWEST_HANDSHAKE
from mcproof.model.rule import Rule
from mcproof.rules import auth
from mcproof.techniques.auth.doors import opening
from mcproof.techniques.auth.probe import examine


async def check_locked(visit: Visit, rules: list[Rule]) -> Report:
    """The results and the remark to add to a report. Empty unless we were refused so."""
    dialer, keeper, report = visit.dialer, visit.dialer.keeper, Report()
    rules = [rule for rule in rules if rule in auth.ALL]
    if keeper is None or keeper.has_credentials or keeper.refusal is None or keeper.refusal.status != 401 or not rules:
        return report
    session, ledger = Session(dialer.server.protocol or NEWEST_HANDSHAKE, dialer.transport, {}), Ledger()
    untested = ""
    try:
        doors = [opening(dialer, session.revision)]
        async for finding in examine(dialer, session, doors, proven=False, guessing=not dialer.server.protocol):
            ledger.add(finding, session)
    except NotSent as reason:
        untested = str(reason)
    report.results += ledger.results(visit.name, session.revision, [r for r in rules if r.applies(session)], untested)
    for result in report.results:
        # The revision that it was judged by is only our guess.
        result.revision = None
    report.remarks.append(f"With no credentials, only the authorization probes ran on {visit.name}.")
    return report
