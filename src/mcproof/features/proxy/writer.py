"""Writes the recording of a proxied session."""

import os
from collections.abc import Callable
from pathlib import Path

from mcproof.features.authoring.placeholders import Placeholders
from mcproof.features.recording.format import HEADER, Line, read_if_there, read_recording, text_of
from mcproof.features.recording.masking import Aliases, Masker
from mcproof.model.errors import UsageError
from mcproof.model.files import LARGEST_STORED, is_stream, locked, read_text, write_atomically
from mcproof.model.protocol import CALL_METHODS
from mcproof.model.server import Server
from mcproof.redaction.results import Privacy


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
    return 3 if line.get("method") in CALL_METHODS else 1 if "revision" in line or "error" in line else 2
