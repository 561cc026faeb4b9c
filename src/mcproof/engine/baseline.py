"""A file of accepted findings, so that only new ones fail a run.

One cause, such as a crash in a call, may show on one unusual input or on every input. Generated inputs vary with the
seed, so an entry does not store them. It stores whether the tool's plain valid call has the finding too.
"""

import json
from pathlib import Path

from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.results import KEY_FIELDS, Key, Report, Result, Verdict
from mcproof.model.revisions import REVISIONS
from mcproof.model.values import as_object
from mcproof.model.words import count, did_you_mean

FORMAT = 1
#: The values of an entry's `input`. An entry without one accepts the finding on any input.
_UNUSUAL, _ANY = "unusual", "any"


class Baseline:
    def __init__(self, path: Path, *, may_be_new: bool) -> None:
        """Raises UsageError, so that a bad file is found before any server starts."""
        self._path = path
        #: Each entry's `input`, or None.
        self._accepted: dict[Key, str | None] = {}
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
        return accepted

    def apply(self, report: Report) -> None:
        for result in report.results:
            result.baselined = result.verdict.is_finding and result.key in self._accepted
            if not (result.baselined and _is_on_valid_input(result, report)):
                continue
            what = f"{result.id} of {result.subject}"
            if self._accepted[result.key] == _UNUSUAL:
                result.baselined = False
                remark = f"{self._path} accepts {what} on unusual input only, and it now occurs on a plain valid call."
            elif self._accepted[result.key] is None and result.verdict is Verdict.FAIL:
                remark = (
                    f"{self._path} accepts {what}, which occurs on a plain valid call. The entry does not say "
                    "whether it always did; --update-baseline records that."
                )
            else:
                continue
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
        for key in self._no_longer_found(report):
            del self._accepted[key]
        for result in report.results:
            # The plain call may be another shard's work.
            if result.verdict.is_finding and not (report.shard and self._accepted.get(result.key) == _ANY):
                self._accepted[result.key] = _input_of(result, report)
        entries = [
            {name: part for name, part in (*zip(KEY_FIELDS, key, strict=True), ("input", self._accepted[key])) if part}
            for key in sorted(self._accepted, key=lambda key: [part or "" for part in key])
        ]
        write_atomically(self._path, json.dumps({"format": FORMAT, "accepted": entries}, indent=2) + "\n")
        report.remarks.append(f"{self._path} now accepts {count(len(entries), 'finding')}.")
        self.apply(report)

    def _no_longer_found(self, report: Report) -> set[Key]:
        untested = (Verdict.SKIP, Verdict.INCONCLUSIVE, Verdict.ERROR)
        tested = {result.key[:4] for result in report.results if result.verdict not in untested}
        # A tool that was not called has one skip, which stands for all the rules.
        spared = {(*r.key[:3], r.subject) for r in report.results if r.verdict is Verdict.SKIP and r.subject}
        found = {result.key for result in report.results}
        return {key for key in self._accepted.keys() - found if key[:4] in tested and (*key[:3], key[4]) not in spared}


def _input_of(result: Result, report: Report) -> str | None:
    """None for a finding that no tool call caused."""
    if _is_on_valid_input(result, report):
        return _ANY
    return _UNUSUAL if result.subject and any(step.get("method") == "tools/call" for step in result.repro) else None


def _is_on_valid_input(result: Result, report: Report) -> bool:
    """Whether the finding names the tool's plain valid call, or the tool accepted none of its fuzz cases."""
    if "a call with valid arguments" in result.message:
        return True
    sweeps = [server.fuzzed.get(result.subject or "") for server in report.servers if server.name == result.server]
    return result.verdict is Verdict.FAIL and any(each and each["cases"] and not each["succeeded"] for each in sweeps)
