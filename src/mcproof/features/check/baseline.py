"""A file of accepted findings, so that only new ones fail a run.

One cause, such as a crash in a call, may show on one unusual input or on every input. Generated inputs vary with the
seed, so an entry does not store them. It stores whether the tool's plain valid call has the finding too.
"""

import json
from pathlib import Path

from mcproof.model.errors import UsageError
from mcproof.model.files import locked, read_json, write_atomically
from mcproof.model.protocol import REVISIONS
from mcproof.model.results import KEY_FIELDS, Key, Report, Result, Verdict
from mcproof.model.text import count, did_you_mean
from mcproof.model.values import as_object

FORMAT = 1
#: The values of an entry's `input`. An entry without one accepts a crash or a hang as unusual, and the rest as any.
_UNUSUAL, _ANY = "unusual", "any"
_FATAL = ("server.survives", "server.responds")


class Baseline:
    def __init__(self, path: Path, *, may_be_new: bool) -> None:
        """Raises UsageError, so that a bad file is found before any server starts."""
        self._path = path
        #: Each entry's `input`, or None.
        self._accepted: dict[Key, str | None] = {}
        #: The entries that accept a finding only as long as it is a warning.
        self._warnings: set[Key] = set()
        if path.exists():
            self._accepted = self._read()
        elif not may_be_new:
            raise UsageError(f"{path}: no such file. Create the baseline with --update-baseline.")
        elif not path.parent.is_dir():
            raise UsageError(f"{path}: its folder does not exist")

    def _read(self) -> dict[Key, str | None]:
        document = as_object(read_json(self._path))
        if "format" in document and document["format"] != FORMAT:
            raise UsageError(f"{self._path}: this mcproof reads format {FORMAT}, not {document['format']!r}")
        entries = document.get("accepted")
        if not isinstance(entries, list):
            raise UsageError(f"{self._path}: not a baseline, as it has no `accepted` list")
        accepted = {}
        for number, entry in enumerate(entries, 1):
            fields = {"cause": "", **as_object(entry)}
            key = tuple(fields.get(name) for name in KEY_FIELDS)
            if not all(isinstance(part, str | None) for part in key) or not {"server", "id"} <= fields.keys():
                raise UsageError(f"{self._path}: entry {number} needs `server` and `id`, and only text as values")
            # Either slip would make an entry that silently accepts nothing.
            for name in sorted(fields.keys() - {*KEY_FIELDS, "input"}):
                if hint := did_you_mean(name.strip().lower(), {*KEY_FIELDS, "input"} - as_object(entry).keys()):
                    raise UsageError(f"{self._path}: entry {number} has the unknown key `{name}`.{hint}")
            if fields.get("revision") not in (None, *REVISIONS):
                raise UsageError(f"{self._path}: entry {number}: `revision` must be one of {', '.join(REVISIONS)}")
            if fields.get("input") not in (None, _UNUSUAL, _ANY):
                raise UsageError(f"{self._path}: entry {number}: `input` must be {_UNUSUAL} or {_ANY}")
            accepted[key] = fields.get("input")
            self._warnings |= {key} if fields.get("verdict") == Verdict.WARN else set()
        return accepted

    def apply(self, report: Report) -> None:
        for result in report.results:
            is_worse = result.verdict is Verdict.FAIL and result.key in self._warnings
            result.baselined = result.verdict.is_fail_or_warn and result.key in self._accepted and not is_worse
            if not (result.baselined and result.on_plain_call):
                continue
            allowed = self._accepted[result.key]
            # An entry that does not say may be for a single input, and must not hide a tool that is wholly broken.
            if allowed == _UNUSUAL or (allowed is None and result.id in _FATAL):
                result.baselined = False
                remark = f"{self._path} accepts {result.id} of {result.subject} on unusual input only, "
                remark += "and it now occurs on a plain valid call."
                report.remarks += [] if remark in report.remarks else [remark]
        if stale := self._no_longer_found(report):
            report.remarks.append(
                f"{self._path} accepts {count(len(stale), 'finding')} that did not come up. "
                "--update-baseline drops them."
            )

    def update(self, report: Report) -> None:
        """Accept what was found. Entries that this run did not put to the test stay."""
        if report.interrupted or any(r.verdict is Verdict.ERROR or r.revision is None for r in report.results):
            report.remarks.append(f"{self._path} was left as it is, because the run was not complete.")
            self.apply(report)
            return
        with locked(self._path):
            # Another shard may have updated the file meanwhile.
            self._accepted = self._read() if self._path.exists() else {}
            self._write(report)
        self.apply(report)

    def _write(self, report: Report) -> None:
        for key in self._no_longer_found(report):
            del self._accepted[key]
        for result in report.results:
            # The plain call may be another shard's work.
            if result.verdict.is_fail_or_warn and not (report.shard and self._accepted.get(result.key) == _ANY):
                self._accepted[result.key] = _input_of(result)
        self._warnings |= {result.key for result in report.results if result.verdict is Verdict.WARN}
        self._warnings -= {result.key for result in report.results if result.verdict is Verdict.FAIL}
        entries = [
            {name: part for name, part in (*zip(KEY_FIELDS, key, strict=True), ("input", self._accepted[key])) if part}
            | ({"verdict": Verdict.WARN} if key in self._warnings else {})
            for key in sorted(self._accepted, key=lambda key: [part or "" for part in key])
        ]
        write_atomically(self._path, json.dumps({"format": FORMAT, "accepted": entries}, indent=2) + "\n")
        report.remarks.append(f"{self._path} now accepts all that was found.")

    def _no_longer_found(self, report: Report) -> set[Key]:
        untested = (Verdict.SKIP, Verdict.INCONCLUSIVE, Verdict.ERROR)
        tested = {result.key[:4] for result in report.results if result.verdict not in untested}
        # A tool that was not called has one skip, which stands for all the rules.
        spared = {(*r.key[:3], r.subject) for r in report.results if r.verdict is Verdict.SKIP and r.subject}
        found = {result.key for result in report.results}
        return {key for key in self._accepted.keys() - found if key[:4] in tested and (*key[:3], key[4]) not in spared}


def _input_of(result: Result) -> str | None:
    """None for a finding that no tool call caused."""
    if result.on_plain_call:
        return _ANY
    return _UNUSUAL if result.subject and any(step.get("method") == "tools/call" for step in result.repro) else None
