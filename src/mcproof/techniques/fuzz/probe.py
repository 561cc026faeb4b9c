"""Fuzzing inside `check` and `fuzz`: every tool that may be swept, with the limits shared among them."""

import itertools
import time

from mcproof.client.policy import HANDFUL
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Intent
from mcproof.model.words import count, series
from mcproof.rules import arguments, failures, server, tools
from mcproof.schema.build import Unbuildable
from mcproof.techniques.fuzz.cases import Cases
from mcproof.techniques.fuzz.sweep import Sweeper
from mcproof.techniques.probes.base import Effort, Findings, Probing, probe
from mcproof.techniques.probes.tools import each_tool

#: For each tool in `check`. Counts, and not time, bound it, so that a run repeats itself.
MOST_SYSTEMATIC = 1000
RANDOM = 50
#: The messages that the probes after this one need.
_RESERVE = 60
#: In `check`, the rest of the budget is for those probes, and for the other revision.
_SHARE_OF_TIME = 0.7


@probe(
    *(tools.NO_INTERNAL_ERROR, server.SURVIVES, server.RESPONDS, arguments.ACCEPTS_VALID),
    *(arguments.INPUTS_VALIDATED, failures.ERROR_FLAGGED, failures.ERROR_EXPLAINED),
    late=True,
    needs=(each_tool,),
)
async def fuzzing(probing: Probing) -> Findings:
    client, gate, effort = probing.client, probing.client.gate, probing.effort
    # Tools behave alike in each era, so a sweep in the second would only double the time.
    waiting = [t for t in client.session.tools.values() if gate.can_spare(t, 1) and t.name not in effort.swept]
    waiting = list(filter(effort.takes, waiting))
    swept = [tool for tool in waiting if gate.access(tool).sweep]
    deadline = time.monotonic() + gate.budget.left * (1 if effort.fuzz_only else _SHARE_OF_TIME)
    if len(swept) < len(waiting) and effort.fuzz_only and not gate.upstream:
        effort.remarks.append(
            f"{count(len(waiting) - len(swept), 'tool')} may reach the outside world, and got no more than {HANDFUL} "
            "calls. To sweep them, mark them `openWorldHint: false`, or use --allow-writes on a disposable instance."
        )
    for done, tool in enumerate(swept):
        if not gate.access(tool).sweep:
            break
        gate.budget.refuse_if_spent()
        if not effort.fuzz_only and gate.calls[tool.name] and tool not in probing.valid_calls:
            # If that call brought the server down, more would only cost more restarts.
            _leave_out(effort, tool, "even its plainest call was not served")
            continue
        try:
            source = _cases(probing, tool)
        except Unbuildable as reason:
            _leave_out(effort, tool, str(reason))
            continue
        if source.fixed:
            names = series([f"`{name}`" for name in source.fixed])
            effort.remarks.append(f"{tool.name} was fuzzed without {names}: no value is known to be harmless.")
        effort.on_progress(f"fuzzing {tool.name} ({done + 1}/{len(swept)})")
        cases = itertools.chain(
            itertools.islice(source.systematic(), None if effort.fuzz_only else MOST_SYSTEMATIC),
            itertools.islice(source.random(), None if effort.fuzz_only or effort.cases else RANDOM),
        )
        left = len(swept) - done
        sweep = await Sweeper(client, tool, source, Intent()).run(
            itertools.islice(cases, effort.cases),
            seconds=(deadline - time.monotonic()) / left,
            messages=(gate.messages_left - (0 if effort.fuzz_only else min(_RESERVE, gate.messages_left / 2))) / left,
        )
        effort.swept[tool.name] = {"cases": sweep.cases, "succeeded": sweep.succeeded, "cut_short": sweep.cut_short}
        for finding in sweep.findings.values():
            yield finding


def _leave_out(effort: Effort, tool: Tool, why: str) -> None:
    if (remark := f"{tool.name} was not fuzzed: {why}.") not in effort.remarks:
        effort.remarks.append(remark)


def _cases(probing: Probing, tool: Tool) -> Cases:
    gate = probing.client.gate
    return Cases(tool, probing.seed, writes=gate.access(tool).writes, scratch=gate.policy.scratch)
