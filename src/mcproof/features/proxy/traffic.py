"""Collects the findings about a proxied server, and writes its recording."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcproof.engine.results import Check, ResultBuilder, as_binding, start_failure
from mcproof.features.authoring.placeholders import Placeholders
from mcproof.features.recording.format import HEADER, Line, read_if_there, read_recording, text_of
from mcproof.features.recording.masking import Aliases, Masker
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.errors import StartError, UsageError
from mcproof.model.exchange import Session
from mcproof.model.files import LARGEST_STORED, is_stream, locked, read_text, write_atomically
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.text import count
from mcproof.model.values import as_text
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.table import Selection

_FOLLOWS = Check("proxy.follows", "the proxy follows every message")
_CALLS = ("tools/call", "resources/read", "prompts/get")


class RecordingWriter:
    """Writes each line as it happens, since an MCP host may kill its server at any time. Raises UsageError.

    An earlier recording is replaced only once there is something to replace it with.
    """

    def __init__(self, path: Path, *, append: bool, privacy: Privacy, on_trouble: Callable[[str], None]) -> None:
        self.path = path
        self.calls = 0
        #: Why the recording is incomplete, if it is.
        self.trouble = ""
        earlier = [line for section in read_if_there(path) for line in section.lines]
        self._earlier_progress = 0 if append else max(map(_progress, earlier), default=0)
        #: This session has not yet got as far as the one in the file.
        self.keeps_earlier = self._earlier_progress > 0
        self._append = append
        self._unwritten: list[Line] = []
        self._on_trouble = on_trouble
        self.aliases = Aliases()
        self._masker = Masker(self.aliases, privacy.paths)
        self._head: Line | None = None
        existed = path.exists()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        if not existed:
            path.resolve().unlink()

    def describe(self, server: Server, name: str) -> None:
        """Notes the settings that `init --from` needs in order to name the server in a suite."""
        folder = os.path.relpath(server.cwd or Path.cwd(), self.path.absolute().parent)
        cwd = server.command and folder != "." and Path(folder).as_posix()
        spelling = Placeholders(server)
        tables = {"env": spelling.in_table(server.env), "headers": spelling.in_table(server.headers)}
        self.aliases.add_secrets(spelling.secrets.names, os.environ)
        settings = self.aliases.conceal({"command": server.command, "cwd": cwd, "url": server.url}) | tables
        self._head = {"proxy": name, **{key: value for key, value in settings.items() if value}}

    def write(self, line: Line) -> None:
        """Appends a line. A write error ends the recording, and never the host's session."""
        if self.trouble:
            return
        self._unwritten += self._masker.lines([line])
        self.keeps_earlier &= _progress(line) < self._earlier_progress
        if self.keeps_earlier:
            return
        lines, self._unwritten = self._unwritten, []
        try:
            with locked(self.path):
                self._store("".join(map(text_of, lines)))
        except (OSError, UsageError) as error:
            self.trouble = f"cannot write {self.path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            self._on_trouble(self.trouble)
        else:
            self.calls += sum("method" in each and not each.get("notification") for each in lines)

    def _store(self, text: str) -> None:
        size = self.path.stat().st_size if self.path.exists() and not is_stream(self.path) else 0
        if self._head is not None:
            # The existing text may lack its last line end, or be in another encoding.
            earlier = read_text(self.path, largest=LARGEST_STORED).rstrip() + "\n" if self._append and size else ""
            write_atomically(self.path, (earlier or text_of(HEADER)) + text_of(self._head) + text, read_recording)
            self._head = None
            return
        data = text.encode(errors="backslashreplace")
        if size + len(data) > LARGEST_STORED:
            raise UsageError(f"{self.path} ends here, since a larger recording could not be read back")
        try:
            with self.path.open("ab") as file:
                file.write(data)
        except OSError:
            # Half a line would make the whole file unreadable.
            if size:
                os.truncate(self.path, size)
            raise


def _progress(line: Line) -> int:
    """Ranks a line: 0 with no reply, 1 for the opening, 2 for a listing or the like, and 3 for a call."""
    if "result" not in line and "error" not in line:
        return 0
    return 3 if line.get("method") in _CALLS else 1 if "revision" in line or "error" in line else 2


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
        own = re.sub(r"[^A-Za-z0-9]+", "-", self._redactor.text(server.fallback_name)).strip("-")
        # A URL's port may differ from one day to the next.
        self.name = name or server.name or (own if server.url is None and own else "server")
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
            subject = finding.exchange.subject if finding.subject is None and finding.exchange else finding.subject
            if (finding.rule.id, subject) not in self._reported:
                self._reported.add((finding.rule.id, subject))
                result = self._result_builder.result(finding, self.name, session.revision, subject or None)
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
