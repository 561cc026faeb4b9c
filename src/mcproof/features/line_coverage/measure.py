"""Starts servers with the hooks, and adds up what they report.

A hook appends a line of JSON to a file in the launch's outbox whenever it has news, so a kill loses little. Its first
record of a file carries the source, since a package that a launcher installs in a sandbox is gone with the sandbox.
"""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path

import coverage
import msgspec

from mcproof.features.line_coverage.report import judge
from mcproof.heuristics.packages import NODE_LAUNCHERS
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_output, write_atomically
from mcproof.model.results import FileLines, LineCoverage, Report, Shard
from mcproof.model.server import LaunchSpec

_HOOKS = Path(__file__).with_name("hooks")
#: The mean length of a line, above which a file is taken to be minified.
_MINIFIED = 500
#: coverage.py keeps a bit for each number up to the highest.
_MOST_LINES = 10_000_000
_NO_DATA = (
    "`{}` gave no data. It takes Python 3.10 or later without -I, -E or -S, or JavaScript in Node, "
    "started on this machine with the variables that mcproof sets"
)


@dataclass
class _Record:
    language: str
    path: str
    name: str = ""
    source: str | None = None
    lines: set[int] = field(default_factory=set)
    reached: set[int] = field(default_factory=set)


class LineMeter:
    """Measures one run. Give `launch` to its servers as a launch wrapper, and its report to `finish`."""

    def __init__(self, folder: Path, minimum: float | None, shard: Shard | None) -> None:
        part = f".{shard.number}-of-{shard.total}" if shard else ""
        self._python_file, self._node_file = folder / f".coverage{part}", folder / f"lcov{part}.info"
        for path in (self._python_file, self._node_file):
            claim_output(path, "the line coverage data")
        self._minimum = minimum
        #: By name and digest, since each sandbox may install the same package at another path.
        self._files: dict[tuple[str, str], _Record] = {}
        self._gave_data: dict[tuple[str, ...], bool] = {}

    @contextlib.asynccontextmanager
    async def launch(self, spec: LaunchSpec) -> AsyncIterator[LaunchSpec]:
        with tempfile.TemporaryDirectory(prefix="mcproof-", ignore_cleanup_errors=True) as folder:
            outbox, given = Path(folder).resolve(), {**os.environ, **spec.env}
            preload = json.dumps(str(_HOOKS / "preload.cjs"), ensure_ascii=False)
            settings = {"outbox": str(outbox), "coverage": coverage.__file__, "python": sys.version_info[:2]}
            env = {
                "PYTHONPATH": os.pathsep.join(filter(None, (str(_HOOKS), given.get("PYTHONPATH")))),
                "NODE_OPTIONS": f"{given.get('NODE_OPTIONS', '')} --require {preload}",
                "MCPROOF_LINES": json.dumps({**settings, "launchers": sorted(NODE_LAUNCHERS)}),
            }
            try:
                yield replace(spec, env={**spec.env, **env}, outbox=outbox)
            finally:
                self._gave_data[spec.command] = self._read(outbox) or self._gave_data.get(spec.command, False)

    def _read(self, outbox: Path) -> bool:
        records, files = [], {}
        for line in (line for file in outbox.glob("*.jsonl") for line in file.read_bytes().splitlines()):
            # A kill may have cut it short.
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                records.append(msgspec.json.decode(line, type=_Record))
        for record in records:
            record.reached = {line for line in record.reached if 0 <= line <= _MOST_LINES}
            if record.source is not None:
                key = record.name, blake2b(record.source.encode(), digest_size=8).hexdigest()
                files[record.path] = self._files.setdefault(key, record)
        for record in records:
            if record.path in files:
                files[record.path].reached |= record.reached
        return any(record.reached for record in records)

    def finish(self, report: Report, remote: Iterable[str]) -> None:
        """Add the figures to the report, and write the data files. `remote` names the servers that have no command."""
        lines = report.line_coverage = LineCoverage(minimum=self._minimum)
        lines.unmeasured += [f"{name} is behind a URL, and mcproof did not start it" for name in dict.fromkeys(remote)]
        silent = {Path(command[0]).name for command, gave_data in self._gave_data.items() if not gave_data}
        lines.unmeasured += map(_NO_DATA.format, sorted(silent))
        lcov, python = "", {}
        with tempfile.TemporaryDirectory(prefix="mcproof-") as folder:
            for number, ((name, digest), file) in enumerate(sorted(self._files.items())):
                if file.language == "python":
                    python[file.path] = file.reached
                    file = _statements(file, Path(folder, f"{number}.py"))
                reached, missed = sorted(file.lines & file.reached), sorted(file.lines - file.reached)
                if file.lines:
                    lines.files.append(FileLines(name, digest, reached, missed))
                if len(text := file.source or "") > _MINIFIED * (text.count("\n") + 1):
                    report.remarks.append(f"{name} seems to be minified, so its line coverage says little.")
                if file.language == "node":
                    counts = "".join(f"DA:{line},{int(line in file.reached)}\n" for line in sorted(file.lines))
                    lcov += f"SF:{file.path}\n{counts}LF:{len(file.lines)}\nLH:{len(reached)}\nend_of_record\n"
            outputs = {self._node_file: lcov.encode(), self._python_file: _data_file(python, Path(folder, "data"))}
        if not lines.files and not lines.unmeasured and not report.shard:
            lines.unmeasured.append("no server was started")
        judge(report)
        for path, data in outputs.items():
            try:
                if data:
                    write_atomically(path, data)
                    lines.data_files.append(str(path))
            except UsageError as error:
                report.remarks.append(f"The line coverage data was not saved: {error}")


def _statements(file: _Record, copy: Path) -> _Record:
    """Return the file with its lines as coverage.py counts them: one for each statement, less `pragma: no cover`."""
    # The copy is UTF-8, whatever the source declares.
    copy.write_text(re.sub(r"(?m)^#.*coding[:=].*", "#", file.source or "", count=1), encoding="utf-8")
    analyser = coverage.Coverage(data_file=None, config_file=False)
    analyser.get_data().add_lines({str(copy.resolve()): file.reached})
    try:
        _, statements, _, missed, _ = analyser.analysis2(str(copy.resolve()))
    except coverage.CoverageException:
        return file
    finally:
        analyser.get_data().close(force=True)
    return replace(file, lines=set(statements), reached=set(statements) - set(missed))


def _data_file(reached: dict[str, set[int]], draft: Path) -> bytes:
    if not reached:
        return b""
    data = coverage.CoverageData(str(draft))
    data.add_lines(reached)
    data.close()
    return draft.read_bytes()
