"""`check` and `fuzz`: chooses the probes, and runs a task for each server."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mcproof.client.policy import refuse_misspelt_skips
from mcproof.engine.results import by_rule, result_of
from mcproof.engine.runner import Runner, ServerTask, Task
from mcproof.features.check.options import CheckOptions
from mcproof.features.check.task import CheckTask
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import NotSent, UsageError
from mcproof.model.results import Report, Verdict, checked_minimum
from mcproof.model.rule import Rule
from mcproof.model.server import Server
from mcproof.model.upstream import Description
from mcproof.probes.base import Probe
from mcproof.probes.lint import descriptions
from mcproof.probes.plan import FUZZING, PROBES, share_of
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.poisoning import NAMES_UNSHARED, shared_names
from mcproof.rules.table import passive_rules


async def check(servers: Sequence[Server], options: CheckOptions) -> Report:
    """If it is cancelled, it cleans up and returns what it has found so far."""
    of_named_hosts = {demand.rule for demand in DEMANDS if not demand.by_default}
    rules = [rule for rule in options.selection.rules() if rule not in of_named_hosts]
    report = Report(seed=options.seed, remarks=options.selection.misspellings(), shard=options.shard)
    report.command = "fuzz" if options.fuzz_only else "check"
    report.min_succeeded = checked_minimum(options.min_succeeded)
    if report.min_succeeded is None and options.selection.only and not options.fuzz_only:
        report.min_succeeded = "0"
    planned = probes = list(FUZZING) if options.fuzz_only else _probes_for(rules)
    if options.shard and not options.fuzz_only:
        probes = share_of(planned, options.shard)
    description = _api_description(options.openapi)
    runner, known_tools = Runner(options.privacy, options.jobs), set[str]()
    with runner.interruptible():
        known_tools = await tools_of_all(servers)
    tasks = [CheckTask(runner, server, options, probes, rules, known_tools, description) for server in servers]
    compares = options.share_a_host and NAMES_UNSHARED in rules and descriptions in probes
    await runner.run([*tasks, _SharedNames(tasks if compares else [])], report, by_rule)
    if any(r.id == NAMES_UNSHARED.id and r.verdict is not Verdict.SKIP for r in report.results):
        report.results = [r for r in report.results if r.id != NAMES_UNSHARED.id or r.verdict is not Verdict.SKIP]
    # Only the shard that has a rule's probe reports why the rule was skipped.
    elsewhere = _rule_ids(planned) - _rule_ids(probes)
    report.results = [r for r in report.results if r.verdict is not Verdict.SKIP or r.id not in elsewhere]
    return report


def _api_description(path: Path | None) -> Description | None:
    from mcproof.config.openapi import bundled

    return None if path is None else bundled(Path(path))


async def tools_of_all(servers: Sequence[Server]) -> set[str]:
    """Return the tools of several servers, if `--skip-tools` has to be checked against them all. Raises UsageError."""
    if len(servers) < 2 or not any(server.policy.allow_writes and server.policy.skip_tools for server in servers):
        return set()
    runner = Runner()
    tasks = [_ListTools(runner, server) for server in servers]
    await runner.complete(*tasks)
    names = {name for task in tasks for client in task.handle.clients for name in client.session.tools}
    for server in servers:
        refuse_misspelt_skips(server.policy, names)
    return names


class _ListTools(ServerTask):
    async def work(self) -> None:
        # A server that fails here is reported when its turn comes, and a glob may be for a later server.
        with suppress(NotSent, UsageError):
            await (await self.handle.connect()).load(TOOLS)


class _SharedNames(Task):
    """Compares the tool names that the other tasks have listed."""

    def __init__(self, tasks: Sequence[ServerTask]) -> None:
        self._handles = [task.handle for task in tasks]

    async def run(self) -> None:
        return

    def report(self) -> Report:
        sessions = {handle.name: handle.clients[0].session for handle in self._handles if handle.clients}
        found = shared_names({name: session.tools for name, session in sessions.items()})
        return Report(results=[result_of(finding, name, sessions[name].revision) for name, finding in found])


def _rule_ids(probes: list[Probe]) -> set[str]:
    return {rule.id for probe in probes for rule in probe.rules}


def _probes_for(rules: list[Rule]) -> list[Probe]:
    """A passive rule may be broken by any traffic, so selecting one keeps every probe."""
    if not passive_rules().isdisjoint(rules):
        return list(PROBES)
    needed = [probe for probe in PROBES if not set(probe.rules).isdisjoint(rules)]
    prerequisites = {earlier for probe in needed for earlier in probe.needs}
    return [probe for probe in PROBES if probe in needed or probe in prerequisites or (needed and probe is PROBES[0])]
