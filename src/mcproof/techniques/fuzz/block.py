"""The `fuzz` block of a suite."""

import itertools
import math

from mcproof.model.results import Verdict
from mcproof.model.values import JsonObject
from mcproof.model.words import count
from mcproof.rules import arguments, failures, server, tools
from mcproof.rules.monitor import Monitor
from mcproof.techniques.blocks import Bench, Outcome, Trouble
from mcproof.techniques.fuzz.cases import Cases
from mcproof.techniques.fuzz.sweep import Sweeper

DEFAULT_CASES = 200
_MEASURES = {
    server.SURVIVES: "crashes",
    server.RESPONDS: "hangs",
    server.NO_LEAK: "leaks",
    tools.NO_INTERNAL_ERROR: "exceptions",
    arguments.ACCEPTS_VALID: "valid_refused",
    failures.ERROR_FLAGGED: "unflagged_errors",
}


async def run_block(bench: Bench, settings: JsonObject) -> Outcome:
    client, seed = bench.client, settings.get("seed", bench.seed)
    measures = dict.fromkeys(("cases_run", "succeeded", *_MEASURES.values(), "protocol_violations"), 0)
    if bench.tool is None:
        return Outcome({"fuzz": measures}, undecided=["fuzz: the test calls no listed tool"])
    writes = client.gate.access(bench.tool).writes
    source = Cases(bench.tool, seed, writes=writes, scratch=client.gate.policy.scratch, given=bench.arguments)
    cases = itertools.chain(source.systematic(), source.random())
    most = settings.get("cases", None if "budget" in settings else DEFAULT_CASES)
    client.gate.stuck.discard(bench.tool.name)
    sweeper = Sweeper(client, bench.tool, source, bench.intent)
    sweep = await sweeper.run(itertools.islice(cases, most), settings.get("budget", math.inf))

    measures |= {"cases_run": sweep.cases, "succeeded": sweep.succeeded}
    failed = {finding.rule for finding in sweep.findings.values() if finding.verdict is Verdict.FAIL}
    for rule in failed:
        measures[_MEASURES.get(rule, "protocol_violations")] += 0 if bench.waives(rule) else max(sweep.hits[rule], 1)
    outcome = Outcome({"fuzz": measures})
    monitor = client.dialer.observer
    assert isinstance(monitor, Monitor)
    for finding in sweep.findings.values():
        if bench.waives(finding.rule):
            continue
        message = f"fuzz (seed {seed}): {finding.rule.id}: {finding.message}"
        if finding.verdict is Verdict.FAIL:
            evidence, measure = (finding.exchange,) if finding.exchange else (), _MEASURES.get(finding.rule)
            outcome.problems.append(Trouble(message, evidence, measure=measure or "protocol_violations"))
        elif finding.verdict is Verdict.INCONCLUSIVE and finding.rule in (server.SURVIVES, server.RESPONDS):
            outcome.undecided.append(message)
        else:
            monitor.sink(finding, client.session)
    if sweep.cut_short and "cases" in settings and not outcome.problems:
        outcome.undecided.append(f"fuzz stopped after {sweep.cases} of {most} cases: {sweep.cut_short}")
    elif not sweep.succeeded and not outcome.problems:
        outcome.undecided.append(f"fuzz: none of {count(sweep.cases, 'case')} succeeded, so the tool was barely tested")
    return outcome
