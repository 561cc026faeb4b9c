"""The first line of a report of `check` or `fuzz`: the verdict, what was found, and how many tools worked."""

from typing import NamedTuple

from mcproof.display.groups import ACCEPTED, SDK, blocks_of, tally
from mcproof.display.kinds import distinct_servers
from mcproof.display.terminal import View
from mcproof.model.results import ExitStatus, Report, ServerSummary, Verdict
from mcproof.model.text import count

_PARTIAL = "PASSED IN PART"
_LABELS = {ExitStatus.OK: "PASSED", ExitStatus.INCOMPLETE: "INCOMPLETE", ExitStatus.INTERRUPTED: "INTERRUPTED"}
_STYLES = {"PASSED": "green", "FAILED": "red"}


class Headline(NamedTuple):
    #: In capitals, such as `FAILED`.
    label: str
    #: Such as `2 faults, 3 warnings; 14 of 16 tools worked`. It holds none of a server's words.
    detail: str

    @property
    def is_partial(self) -> bool:
        """Nothing failed, but fewer than half of some server's tools worked."""
        return self.label == _PARTIAL

    def line(self, view: View) -> str:
        return f"{view.paint(self.label, _STYLES.get(self.label, 'yellow'))}  {self.detail}"


def headline_of(report: Report, view: View) -> Headline | None:
    """None for the report of another command. If the run is incomplete, `Report.incomplete` has the cause."""
    if report.command not in ("check", "fuzz"):
        return None
    status = report.exit_status(strict=view.strict)
    servers = distinct_servers(report)
    is_partial = status is ExitStatus.OK and any(server.tools_succeeded * 2 < server.tools for server in servers)
    found, worked = _found(report, view), _worked(servers)
    shard = f", in shard {report.shard}" if report.shard else ""
    if is_partial:
        only = "only " if any(server.tools_succeeded for server in servers) else ""
        return Headline(_PARTIAL, f"{found}; {only}{worked}{shard}")
    return Headline(_LABELS.get(status, "FAILED"), "; ".join(filter(None, (found, worked))) + shard)


def _found(report: Report, view: View) -> str:
    counts = tally(blocks_of(report))
    nouns = {Verdict.ERROR: "error", Verdict.WARN: "warning", **({SDK: "SDK warning"} if view.strict else {})}
    parts = [
        count(counts[Verdict.FAIL], "fault") if counts[Verdict.FAIL] else f"no {'new ' * bool(counts[ACCEPTED])}faults",
        *(count(counts[category], noun) for category, noun in nouns.items() if counts[category]),
    ]
    return ", ".join(parts)


def _worked(servers: list[ServerSummary]) -> str:
    reached = [server for server in servers if server.revision is not None]
    tools, worked = sum(server.tools for server in reached), sum(server.tools_succeeded for server in reached)
    parts = []
    if reached:
        where = f" on {len(reached)} servers" if len(reached) > 1 else ""
        parts.append((f"{worked:,} of {count(tools, 'tool')} worked" if tools else "there are no tools") + where)
    if unreached := len(servers) - len(reached):
        parts.append(f"{count(unreached, 'server') if len(servers) > 1 else 'the server'} could not be reached")
    return "; ".join(parts)
