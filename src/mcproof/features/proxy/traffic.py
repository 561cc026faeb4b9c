"""Collects the findings about a proxied server."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcproof.engine.results import Check, ResultBuilder, as_binding, start_failure
from mcproof.features.authoring.placeholders import server_key
from mcproof.features.proxy.writer import RecordingWriter
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.errors import StartError
from mcproof.model.exchange import Session
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.text import count
from mcproof.model.values import as_text
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.table import Selection

_FOLLOWS = Check("proxy.follows", "the proxy follows every message")


class ProxyTraffic:
    """Collects the findings about one server, over any number of conversations."""

    def __init__(
        self,
        privacy: Privacy,
        selection: Selection,
        recording_writer: RecordingWriter | None,
        on_failure: Callable[[Result], None],
    ) -> None:
        """`on_failure` is called at once, since the proxy may never get to give its report."""
        self.recording_writer = recording_writer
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
        of_named_hosts = {demand.rule for demand in DEMANDS if not demand.by_default}
        self._rules = [rule for rule in selection.rules() if rule not in of_named_hosts]
        self._on_failure = on_failure
        self._redactor = Redactor(privacy)
        self._result_builder = ResultBuilder()
        self._reported: set[tuple[str, str | None]] = set()
        self._transport = ""
        self._internal_error = ""
        self._started = time.monotonic()

    def describe(self, server: Server, name: str | None) -> None:
        self.secrets |= secrets_of(server, os.environ)
        self._redactor.secrets.learn(server, os.environ)
        # A URL's port may differ from one day to the next.
        self.name = (
            name or server.name or server_key(self._redactor.text(server.fallback_name) if server.url is None else "")
        )
        self._transport = "stdio" if server.url is None else "http"
        if self.recording_writer is not None:
            self.recording_writer.describe(server, self.name)

    def hide(self, secret: str, name: str) -> None:
        if secret not in self.secrets:
            self.secrets[secret] = name
            self._redactor.secrets.add(secret, name)
            if self.recording_writer is not None:
                self.recording_writer.aliases.add_secrets({secret: name})

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keeps an internal error from stopping the traffic, and saves it for the report."""
        try:
            yield
        except Exception as error:
            self._internal_error = self._internal_error or f"mcproof itself broke in following a message: {error!r}"

    def record(self, finding: Finding, session: Session) -> None:
        self._result_builder.add(finding, session)
        if as_binding(finding, session).verdict is Verdict.FAIL and finding.rule in self._rules:
            subject = finding.reported_subject
            if (finding.rule.id, subject) not in self._reported:
                self._reported.add((finding.rule.id, subject))
                result = self._result_builder.result(finding, self.name, session.revision, subject)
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
            report.results += self._result_builder.results(self.name, revision, rules, None)
        if not self.sessions and (error := self.start_error) is not None:
            report.servers.append(ServerSummary(name=self.name, transport=self._transport))
            report.results.append(start_failure(error, self.name))
        elif not self.sessions:
            report.untested = "No client opened a session, so nothing was checked. See that the host uses the proxy."
        if self._internal_error:
            report.results.append(_FOLLOWS.result(Verdict.ERROR, self._internal_error, server=self.name))
        if (writer := self.recording_writer) is not None and writer.calls:
            report.remarks.append(f"{count(writer.calls, 'call')} recorded in {writer.path}")
        return self._redactor.report(report)
