"""Records and replays the cases that a block generates.

A block has one line. Its `request` has the settings. Its `response` has the cases by group, and names each call of a
case by its index among the test's tool calls, so that no arguments are stored twice.
"""

from collections.abc import Callable
from itertools import takewhile

from mcproof.engine.context import CaseLog
from mcproof.features.recording.format import Line, Section
from mcproof.features.recording.matching import ReplayCursor, fits, is_tool_call
from mcproof.features.recording.observations import as_written
from mcproof.model.errors import Skipped
from mcproof.model.text import compact
from mcproof.model.values import JsonObject, as_list, as_object

_BLOCK = "block"


class RecordingCaseLog(CaseLog):
    def __init__(self, section: Section, block: str, settings: JsonObject) -> None:
        self._section = section
        self._cases: list[tuple[str, list[str]]] = []
        self._line: Line = {"outside": _BLOCK, "request": {block: as_written(settings)}, "response": {}}
        section.lines.append(self._line)

    def add(self, group: str, *arguments: JsonObject) -> None:
        self._cases.append((group, list(map(compact, arguments))))

    def finish(self) -> None:
        """Write the cases once the test is over. A case is left out unless all its calls were sent."""
        indexes: dict[str, int] = {}
        for index, arguments in enumerate(_all_arguments(self._section)):
            indexes.setdefault(compact(arguments), index)
        for group, case in self._cases:
            if all(call in indexes for call in case):
                self._line["response"].setdefault(group, []).append([indexes[call] for call in case])


class ReplayCaseLog(CaseLog):
    def __init__(self, cursor: ReplayCursor, block: str, settings: JsonObject) -> None:
        """Raises Skipped."""
        self._cursor = cursor
        self._section = cursor.source() or Section({})
        lines = [line for line in self._section.lines if line.get("outside") == _BLOCK]
        self.is_inferred = not lines
        line = next((line for line in lines if fits(line.get("request"), {block: as_written(settings)})), None)
        if lines and line is None:
            raise Skipped(f"not replayed: `{block}` was not recorded with these settings. Record it again")
        self._groups = as_object(line and line.get("response"))

    def recorded(
        self, group: str, is_case: Callable[[JsonObject], bool] | None = None
    ) -> list[list[JsonObject]] | None:
        if self.is_inferred:
            upcoming = self._cursor.upcoming(self._section)
            lines = takewhile(lambda line: is_case and is_case(as_object(line.get("params"))), upcoming)
            return [[_arguments(line)] for line in lines] or None
        calls = _all_arguments(self._section)
        cases = [as_list(case) for case in as_list(self._groups.get(group))]
        if not all(case and all(type(index) is int and 0 <= index < len(calls) for index in case) for case in cases):
            raise Skipped("not replayed: a recorded case names a call that the recording lacks. Record it again")
        return [[calls[index] for index in case] for case in cases]

    def may_send(self, arguments: JsonObject, *, exclusive: bool = False) -> bool:
        if not self._section.lines:
            return True
        line = next(self._cursor.upcoming(self._section), None)
        if line is None or not fits(_arguments(line), arguments):
            return False
        if not exclusive:
            self._cursor.share(line)
        return True


def _all_arguments(section: Section) -> list[JsonObject]:
    return [_arguments(line) for line in section.lines if is_tool_call(line)]


def _arguments(line: Line) -> JsonObject:
    return as_object(as_object(line.get("params")).get("arguments"))
