"""All that a proxy has seen of one server, over any number of conversations."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcproof.engine.ledger import Ledger, as_binding
from mcproof.engine.selection import Selection
from mcproof.heuristics.secrets import secrets_of
from mcproof.mock.proxy.journal import Journal
from mcproof.model.errors import StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.values import as_text
from mcproof.model.words import count
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.server import STARTS


class Watch:
    def __init__(
        self, privacy: Privacy, selection: Selection, journal: Journal | None, on_failure: Callable[[Result], None]
    ) -> None:
        """`on_failure` is told at once, since the proxy may never get to give its report."""
        self.journal = journal
        self.name = ""
        #: The name of each secret, by its value.
        self.secrets: dict[str, str] = {}
        #: The latest session in each revision.
        self.sessions: dict[str, Session] = {}
        self.tools: set[str] = set()
        self.called: set[str] = set()
        self.succeeded: set[str] = set()
        self.start_error: StartError | None = None
        self._selection = selection
        of_named_hosts = {demand.rule for demand in DEMANDS if not demand.unasked}
        self._rules = [rule for rule in selection.rules() if rule not in of_named_hosts]
        self._on_failure = on_failure
        self._redactor = Redactor(privacy)
        self._ledger = Ledger()
        self._told: set[tuple[str, str | None]] = set()
        self._transport = ""
        self._broke = ""
        self._started = time.monotonic()

    def describe(self, server: Server, name: str | None) -> None:
        self.secrets |= secrets_of(server, os.environ)
        self._redactor.secrets.learn(server, os.environ)
        own = re.sub(r"[^A-Za-z0-9]+", "-", self._redactor.text(server.fallback_name)).strip("-")
        # A URL's port may differ from one day to the next.
        self.name = name or server.name or (own if server.url is None and own else "server")
        self._transport = "stdio" if server.url is None else "http"
        if self.journal is not None:
            self.journal.describe(server, self.name)

    def hide(self, secret: str, name: str) -> None:
        if secret not in self.secrets:
            self.secrets[secret] = name
            self._redactor.secrets.add(secret, name)
            if self.journal is not None:
                self.journal.aliases.add_secrets({secret: name})

    @contextmanager
    def overhearing(self) -> Iterator[None]:
        """A fault of ours in following the traffic must not stop it. It is reported at the end."""
        try:
            yield
        except Exception as error:
            self._broke = self._broke or f"mcproof itself broke in following a message: {error!r}"

    def record(self, finding: Finding, session: Session) -> None:
        self._ledger.add(finding, session)
        if as_binding(finding, session).verdict is Verdict.FAIL and finding.rule in self._rules:
            subject = finding.exchange.subject if finding.subject is None and finding.exchange else finding.subject
            if (finding.rule.id, subject) not in self._told:
                self._told.add((finding.rule.id, subject))
                result = self._ledger.result(finding, self.name, session.revision, subject or None)
                self._on_failure(self._redactor.result(result))

    def report(self) -> Report:
        report = Report(remarks=self._selection.misspellings(), seconds=time.monotonic() - self._started)
        for revision, session in sorted(self.sessions.items(), reverse=True):
            version = as_text(session.server_info.get("version"))
            summary = ServerSummary(name=self.name, transport=session.transport, revision=revision, version=version)
            summary.tools, summary.tools_called = len(self.tools | self.called), len(self.called)
            summary.tools_succeeded = len(self.succeeded)
            report.servers.append(summary)
            rules = [rule for rule in self._rules if rule.applies(session)]
            report.results += self._ledger.results(self.name, revision, rules, None)
        if not self.sessions and (error := self.start_error) is not None:
            finding = Finding(STARTS, Verdict.FAIL, str(error), fix=error.fix, stderr=error.stderr)
            report.servers.append(ServerSummary(name=self.name, transport=self._transport))
            report.results.append(self._ledger.result(finding, self.name, None, None))
        elif not self.sessions:
            report.untested = "No client opened a session, so nothing was checked. See that the host uses the proxy."
        if self._broke:
            name = "the proxy follows every message"
            report.results.append(
                Result(id="proxy.follows", name=name, verdict=Verdict.ERROR, server=self.name, message=self._broke)
            )
        if self.journal is not None and self.journal.calls:
            report.remarks.append(f"{count(self.journal.calls, 'call')} recorded in {self.journal.path}")
        return self._redactor.report(report)
