"""`check`: every probe, against each server, in each era that it speaks."""

import asyncio
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from mcproof.client.policy import refuse_misspelt_skips, unmatched
from mcproof.engine.locked import check_locked
from mcproof.engine.scratch import tidied
from mcproof.engine.selection import Selection
from mcproof.engine.visit import Visit
from mcproof.model.catalog import TOOLS
from mcproof.model.completeness import checked_minimum
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.results import DEFAULT_SEED, Report, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server, Transport
from mcproof.model.shards import Shard
from mcproof.model.words import did_you_mean
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.server import orderly_exits
from mcproof.rules.table import passive_rules
from mcproof.techniques.auth.probe import locked_out
from mcproof.techniques.plan import FUZZING, PROBES, share_of
from mcproof.techniques.probes.base import Effort, Probe, Probing


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    selection: Selection = field(default_factory=Selection)
    privacy: Privacy = field(default_factory=Privacy)
    seed: int = DEFAULT_SEED
    #: How many generated cases each tool gets. None is the systematic pass, and a few at random.
    cases: int | None = None
    #: The seconds that all calls to one server may take together.
    budget: float = 60.0
    #: Only fuzz, in the server's newest revision. With no `cases`, until the budget is spent.
    fuzz_only: bool = False
    #: How many tools must have a successful call, as a number or as `"80%"`. None asks for one, unless the
    #: selection has `only`.
    min_succeeded: int | str | None = None
    #: Do only this share of the work.
    shard: Shard | None = None
    #: How many servers to check side by side.
    jobs: int = 1
    #: Told what is going on, in a few words, each time that changes.
    on_progress: Callable[[str], None] = lambda _: None


async def check(servers: Sequence[Server], options: CheckOptions) -> Report:
    """If it is cancelled, it cleans up and returns what it has found so far."""
    of_named_hosts = {demand.rule for demand in DEMANDS if not demand.unasked}
    rules = [rule for rule in options.selection.rules() if rule not in of_named_hosts]
    report = Report(seed=options.seed, remarks=options.selection.misspellings(), shard=options.shard)
    report.command, report.min_succeeded = (
        "fuzz" if options.fuzz_only else "check",
        checked_minimum(options.min_succeeded),
    )
    if report.min_succeeded is None and options.selection.only and not options.fuzz_only:
        report.min_succeeded = "0"
    planned = probes = list(FUZZING) if options.fuzz_only else _probes_for(rules)
    if options.shard and not options.fuzz_only:
        probes = share_of(planned, options.shard)
    elsewhere = _rule_ids(planned) - _rule_ids(probes)
    started = time.monotonic()
    parts, redactor = [Report() for _ in servers], Redactor(options.privacy)
    places, turn = asyncio.Semaphore(options.jobs), asyncio.Lock()
    known_tools: set[str] = set()

    async def check_in_turn(server: Server, part: Report) -> None:
        # Each would take the other's files in the scratch folder for its own, or run the suite's set-up over it.
        shares = options.jobs > 1 and (server.policy.scratch or server.provider)
        async with turn if shares else nullcontext(), places:
            if not any(other.interrupted for other in parts):
                await _check_one(Visit(server, redactor, known_tools), probes, rules, options, part, known_tools)

    try:
        known_tools |= await tools_of_all(servers)
        # With `return_exceptions`, a cancellation waits until every server has been cleaned up.
        endings = await asyncio.gather(*map(check_in_turn, servers, parts), return_exceptions=True)
        for error in (ending for ending in endings if isinstance(ending, Exception)):
            raise error
    except asyncio.CancelledError:
        report.interrupted = True
    for part in parts:
        report.servers += part.servers
        # Why a rule was not tried is for the shard that has its probe to say.
        report.results += [r for r in part.results if r.verdict is not Verdict.SKIP or r.id not in elsewhere]
        report.remarks += part.remarks
        report.interrupted |= part.interrupted
        report.untested = f"{report.untested} {part.untested}".strip()
    report.seconds = time.monotonic() - started
    return redactor.report(report)


async def tools_of_all(servers: Sequence[Server]) -> set[str]:
    """The tools of several servers, where `--skip-tools` has to be checked against them all. Raises UsageError."""
    names: set[str] = set()
    if len(servers) > 1 and any(server.policy.allow_writes and server.policy.skip_tools for server in servers):
        for server in servers:
            # A server that does not start is reported when its turn comes, and a glob may be for a later server.
            with suppress(StartError, NotSent, UsageError):
                async with Visit(server, Redactor()) as visit:
                    client = await visit.connect()
                    try:
                        await client.load(TOOLS)
                    finally:
                        names.update(client.session.tools)
        for server in servers:
            refuse_misspelt_skips(server.policy, names)
    return names


async def _check_one(
    visit: Visit, probes: list[Probe], rules: list[Rule], options: CheckOptions, report: Report, known_tools: set[str]
) -> None:
    effort = Effort(options.cases, options.fuzz_only, options.on_progress, options.shard)
    locked = Report()
    try:
        with tidied(visit.server.policy.scratch):
            async with visit:
                try:
                    await _Checker(visit, probes, options, effort).run()
                except StartError:
                    if not visit.clients and not options.fuzz_only:
                        locked = await check_locked(visit, rules)
    except asyncio.CancelledError:
        report.interrupted = True
    report.servers += (replace(summary, fuzzed=effort.swept) for summary in visit.summaries())
    untested = None if options.fuzz_only else "the run was interrupted" if report.interrupted else ""
    report.results += [*visit.results(rules, untested), *locked.results]
    report.untested = visit.why_untested()
    report.remarks += [*effort.remarks, *locked.remarks]
    report.remarks += [*_unknown_tools(visit, known_tools), *visit.dialer.gate.remarks(visit.name)]
    if visit.dialer.cut_short and visit.clients and not visit.dialer.lost:
        # Otherwise the run would look clean, with the reason hidden among the skips.
        report.remarks.append(f"The check of {visit.name} was cut short: {visit.dialer.cut_short}.")


def _unknown_tools(visit: Visit, known_tools: set[str]) -> Iterator[str]:
    policy, names = visit.server.policy, {name for client in visit.clients for name in client.session.tools}
    globs = dict.fromkeys((*policy.tools, *(() if known_tools else policy.skip_tools), *policy.read_only))
    for glob in unmatched(globs, names):
        yield f"`{glob}` matches no tool of {visit.name}.{did_you_mean(glob, names)}"


def _rule_ids(probes: list[Probe]) -> set[str]:
    return {rule.id for probe in probes for rule in probe.rules}


def _probes_for(rules: list[Rule]) -> list[Probe]:
    """A passive rule may be broken by any traffic, so selecting one keeps every probe."""
    if not passive_rules().isdisjoint(rules):
        return list(PROBES)
    needed = [probe for probe in PROBES if not set(probe.rules).isdisjoint(rules)]
    prerequisites = {earlier for probe in needed for earlier in probe.needs}
    return [probe for probe in PROBES if probe in needed or probe in prerequisites or (needed and probe is PROBES[0])]


class _Checker:
    def __init__(self, visit: Visit, probes: list[Probe], options: CheckOptions, effort: Effort) -> None:
        self._effort = effort
        self._visit = visit
        self._probes = probes
        self._options = options

    async def run(self) -> None:
        visit, seed = self._visit, self._options.seed
        self._options.on_progress(f"{visit.name}: connecting")
        first = Probing(await visit.connect(), seed, self._effort)
        first.client.gate.budget.seconds = self._options.budget
        if self._options.fuzz_only:
            # Such a run is nothing but calls, so the restarts between them are charged too.
            first.client.gate.budget.start(self)
            await self._run_each(self._probes, first)
            visit.start_error = locked_out(first)
            return
        if visit.dialer.transport is Transport.STDIO:
            # One process at a time: two copies of a server may fight over a port or a file.
            await self._run_each(self._probes, first)
            await first.client.close()
            if client := await visit.connect_in_other_era():
                await self._run_each(self._probes, Probing(client, seed, self._effort))
            return
        # We cannot restart this server, so whatever might end it waits until all else is done.
        eras = [first]
        gentle = [probe for probe in self._probes if not probe.late]
        await self._run_each(gentle, first)
        visit.start_error = locked_out(first)
        if visit.start_error is not None:
            return
        if client := await visit.connect_in_other_era():
            eras.append(Probing(client, seed, self._effort))
            await self._run_each(gentle, eras[1])
        for probing in eras:
            await self._run_each([probe for probe in self._probes if probe.late], probing)

    async def _run_each(self, probes: Iterable[Probe], probing: Probing) -> None:
        for probe in probes:
            session = probing.client.session
            if any(rule.applies(session) for rule in probe.rules):
                self._options.on_progress(f"{self._visit.name} {session.revision}: {probe.name}")
                before = orderly_exits(session)
                await self._run_one(probe, probing)
                # An exit with status 0 is a fault only if the same probe brings it about again.
                if orderly_exits(session) > before:
                    await self._run_one(probe, probing)

    async def _run_one(self, probe: Probe, probing: Probing) -> None:
        client, record = probing.client, self._visit.record
        try:
            client.gate.refuse_if_stopped()
            if probe.disruptive and not client.gate.allows_disruptive:
                raise NotSent("this probe has taken servers down; allow it with --allow-disruptive")
            async for finding in probe.run(probing):
                record(finding, client.session)
            await client.confirm_alive()
        except NotSent as reason:
            for rule in probe.rules:
                record(rule.skipped(str(reason)), client.session)
        except UsageError:
            raise
        except Exception as error:
            message = f"mcproof itself broke in the probe `{probe.name}`: {error!r}"
            fix = "This is a bug in mcproof, not in the server. Please report it."
            rule = next(rule for rule in probe.rules if rule.applies(client.session))
            broke = Finding(rule, Verdict.ERROR, message, cause=probe.name, fix=fix, stderr=traceback.format_exc())
            self._visit.errors.append((broke, client.session.revision))
