"""`check` and `fuzz`: every probe, against each server, in each protocol generation that it speaks."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcproof.client.policy import Budget, parameters_of, refuse_misspelt_skips, unmatched
from mcproof.engine.context import Effort, TechniqueContext
from mcproof.engine.handle import ServerHandle, cleaning_scratch, confirm_survival
from mcproof.engine.results import ResultBuilder, by_rule, result_of
from mcproof.engine.runner import INTERRUPTED, Runner, ServerTask, Task, describe_internal_error
from mcproof.engine.unjudged import why_unjudged
from mcproof.explore.fuzz.technique import fuzzing
from mcproof.explore.replay.technique import Replayer
from mcproof.explore.upstream.technique import upstream_requests
from mcproof.features.check import sandboxed
from mcproof.model import clock
from mcproof.model.catalog import TOOLS
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.exchange import Session
from mcproof.model.protocol import NEWEST_HANDSHAKE
from mcproof.model.results import DEFAULT_SEED, Report, Result, ServerSummary, Shard, Verdict, checked_minimum
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import LaunchWrapper, Server, Transport
from mcproof.model.shielding import run_uncancellable
from mcproof.model.text import did_you_mean
from mcproof.model.upstream import Description
from mcproof.probes.auth import examine, locked_out
from mcproof.probes.auth_requests import opening
from mcproof.probes.base import Probe
from mcproof.probes.catalog import listings
from mcproof.probes.exits import signals
from mcproof.probes.lint import descriptions
from mcproof.probes.plan import FUZZING, PROBES, share_of
from mcproof.probes.tools import each_tool
from mcproof.redaction.results import Privacy
from mcproof.rules import auth
from mcproof.rules.hosts import DEMANDS
from mcproof.rules.lifecycle import demands_a_handshake
from mcproof.rules.poisoning import NAMES_UNSHARED, shared_names
from mcproof.rules.server import SURVIVES
from mcproof.rules.table import Selection, passive_rules
from mcproof.rules.upstream import STAYS_IN_ROOT
from mcproof.sandbox import is_the_default
from mcproof.sandbox.canary import sandboxed as sandboxed_server
from mcproof.sandbox.canary import why_no_sandbox
from mcproof.sandbox.folders import folder_for_files
from mcproof.wire import debug

if TYPE_CHECKING:
    from mcproof.standin.stand_in import Answers

#: Besides half of the budget, replaying findings may take so many seconds, and the time of so many starts.
_REPLAY_SECONDS, _REPLAY_STARTS = 5, 20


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
    #: Where there is a sandbox, start a command again inside it, to test what was withheld and the upstream rules.
    #: The variable MCPROOF_NO_SANDBOX turns the default off.
    use_sandbox: bool = field(default_factory=is_the_default)
    #: Point the server at the stand-in through its proxy settings, with no sandbox.
    stand_in: bool = False
    #: An OpenAPI description of the API behind the server, for the stand-in.
    openapi: Path | None = None
    #: Do only this share of the work.
    shard: Shard | None = None
    #: How many servers to check side by side.
    jobs: int = 1
    #: One host uses all the servers, so their tools' names should not collide.
    share_a_host: bool = False
    #: For every server. See `Server.launch_wrappers`.
    launch_wrappers: tuple[LaunchWrapper, ...] = ()
    #: Called with a few words on the current activity, each time that changes.
    on_progress: Callable[[str], None] = lambda _: None
    #: Called at once with the first fail or warning of each rule, masked. Its replay may still lower or drop it.
    on_finding: Callable[[Result], None] = lambda _: None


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
    tasks = [_CheckTask(runner, server, options, probes, rules, known_tools, description) for server in servers]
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


def _unknown_tools(handle: ServerHandle) -> Iterator[str]:
    policy, names = handle.server.policy, {name for client in handle.clients for name in client.session.tools}
    globs = dict.fromkeys((*policy.tools, *(() if handle.known_tools else policy.skip_tools), *policy.read_only))
    for glob in unmatched(globs, names):
        yield f"`{glob}` matches no tool of {handle.name}.{did_you_mean(glob, names)}"
    tools = [tool for client in handle.clients for tool in client.session.tools.values()]
    known = {key for tool in tools for name in parameters_of(tool) for key in (name, f"{tool.name}.{name}")}
    for key in (key for key in policy.arguments if tools and key not in known):
        yield f"`--arg {key}` matches no parameter of {handle.name}.{did_you_mean(key, known)}"


def _rule_ids(probes: list[Probe]) -> set[str]:
    return {rule.id for probe in probes for rule in probe.rules}


def _probes_for(rules: list[Rule]) -> list[Probe]:
    """A passive rule may be broken by any traffic, so selecting one keeps every probe."""
    if not passive_rules().isdisjoint(rules):
        return list(PROBES)
    needed = [probe for probe in PROBES if not set(probe.rules).isdisjoint(rules)]
    prerequisites = {earlier for probe in needed for earlier in probe.needs}
    return [probe for probe in PROBES if probe in needed or probe in prerequisites or (needed and probe is PROBES[0])]


class _CheckTask(ServerTask):
    def __init__(
        self,
        runner: Runner,
        server: Server,
        options: CheckOptions,
        probes: list[Probe],
        rules: list[Rule],
        known_tools: set[str],
        description: Description | None,
    ) -> None:
        """`known_tools` are those of all the servers in the run. `description` is that of `--openapi`."""
        # A sandbox has a stand-in of its own.
        self._options = options = replace(options, stand_in=options.stand_in and not server.sandbox)
        self._description = description
        #: For each stage that has had a stand-in. They are kept apart, so that no reply changes under the other.
        self._answers: dict[int, Answers] = {}
        self._first_stage = sandboxed.FirstStage()
        self._stage: sandboxed.SandboxStage | None = None
        super().__init__(runner, server)
        self.handle.known_tools, self.handle.keeps_history = known_tools, True
        # Each would take the other's files in the scratch folder for its own, or run the suite's set-up over it.
        self.is_exclusive = bool(server.policy.scratch or server.provider)
        self._probes = [probe for probe in probes if probe is not upstream_requests or options.stand_in]
        self._has_second_stage = each_tool in probes and not options.fuzz_only
        #: The seconds that the server took to start.
        self._start_seconds = 0.0
        self._rules = rules
        self._effort = Effort(options.cases, options.fuzz_only, options.on_progress, options.shard)
        self._without_credentials = Report()
        self._budget = Budget(options.budget)
        self._announced: set[tuple[Rule, Verdict]] = set()
        self.handle.result_builder.on_finding = self._announce

    def _announce(self, finding: Finding, subject: str | None) -> None:
        if finding.rule in self._rules and not finding.sdk and (finding.rule, finding.verdict) not in self._announced:
            self._announced.add((finding.rule, finding.verdict))
            self._options.on_finding(self.handle.redactor.result(result_of(finding, self.handle.name, None, subject)))

    def _known_answers(self, server: Server, stage: int = 1) -> "Answers":
        from mcproof.standin.openapi import Api
        from mcproof.standin.stand_in import Answers

        if stage not in self._answers:
            self._answers[stage] = Answers(Api(self._description) if self._description else None)
        self._answers[stage].stubs = server.stubs
        return self._answers[stage]

    def prepare(self, server: Server) -> Server:
        if added := [each for each in self._options.launch_wrappers if each not in server.launch_wrappers]:
            server = replace(server, launch_wrappers=(*server.launch_wrappers, *added))
        if server.stand_in is not None:
            return server
        if server.sandbox:
            if self._options.fuzz_only:
                server = replace(server, policy=replace(server.policy, scratch=folder_for_files(server)))
            # In `check`, the second stage calls what the policy withholds.
            return sandboxed_server(server, self._known_answers(server), opens_every_tool=self._options.fuzz_only)
        if not (self._options.stand_in and server.command):
            return server
        from mcproof.standin.stand_in import StandIn

        return replace(server, stand_in=StandIn(self._known_answers(server)))

    async def run(self) -> None:
        with cleaning_scratch(self.handle.server.policy.scratch):
            await super().run()

    async def work(self) -> None:
        second_stage = asyncio.create_task(self._run_second_stage())
        try:
            await self._run_probes()
            await self._replay(self.handle)
            if self._has_second_stage and self.handle.start_error is None:
                for client in self.handle.clients:
                    await client.close()
                await self.handle.process.stop()
                self._first_stage.end()
                self._skip_sandbox_rules(await second_stage)
        except StartError:
            if not self.handle.clients and not self._options.fuzz_only:
                self._without_credentials = await _check_without_credentials(self.handle, self._rules)
        finally:
            second_stage.cancel()
            await run_uncancellable(asyncio.wait([second_stage]))
            if self._stage is not None:
                self._stage.hand_over()

    async def _replay(self, handle: ServerHandle) -> None:
        """Replay the findings of this handle's calls. It may be an instance of the sandbox stage."""
        self._options.on_progress(f"{self.handle.name}: replaying findings")
        seconds = self._options.budget / 2 + _REPLAY_SECONDS + _REPLAY_STARTS * self._start_seconds
        try:
            await Replayer(handle, self._rules, seconds).run()
        except UsageError:
            raise
        except Exception as error:
            self._note_internal_error(error, "the replay of findings", SURVIVES, handle.clients[0].session)

    def _note_internal_error(self, error: Exception, where: str, rule: Rule, session: Session, cause: str = "") -> None:
        message, trace = describe_internal_error(error, where)
        fix = "This is a bug in mcproof, not in the server. Please report it."
        broke = Finding(rule, Verdict.ERROR, message, cause=cause or where, fix=fix, stderr=trace)
        self.handle.errors.append((broke, session.revision))

    async def _run_second_stage(self) -> str:
        """Return why it did not run. Empty if it did."""
        handle, options = self.handle, self._options
        if not self._has_second_stage:
            return ""
        if handle.server.command and not self._why_no_sandbox():
            # The proof takes about as long as the server's first start.
            await why_no_sandbox()
        await self._first_stage.knows_the_tools.wait()
        if reason := self._why_no_second_stage():
            return reason
        self._stage = sandboxed.SandboxStage(
            handle, self._first_stage, self._effort, options.seed, self._probes, self._run_one, self._replay
        )
        cause = await self._stage.run(self._known_answers(handle.server, 2), self._budget, self._start_seconds)
        if cause:
            await self._first_stage.has_ended.wait()
            self._effort.remarks.append(
                f"Withheld tools and the upstream rules were not tested, as there is no sandbox: {cause}"
            )
        return cause and f"there is no sandbox: {cause}"

    def _skip_sandbox_rules(self, reason: str) -> None:
        handle, options, first = self.handle, self._options, sandboxed.client_for_tools(self.handle)
        # With --stand-in, the first stage has judged the upstream rules.
        rules = [STAYS_IN_ROOT] if options.stand_in else sandboxed.RULES
        for client in (client for client in handle.clients if reason or client is not first):
            for rule in rules:
                why = reason or f"judged once, in revision {first.session.revision}"
                handle.record(rule.skipped(why), client.session)

    def _why_no_second_stage(self) -> str:
        handle, server, client = self.handle, self.handle.server, self.handle.clients[0]
        if all(client.call_policy.access(tool).is_filtered_out for tool in client.session.tools.values()):
            return "there is no tool to call"
        if not server.command or (server.url and not (handle.process.has_started and server.is_local)):
            return "it needs a server that mcproof starts"
        return self._why_no_sandbox()

    def _why_no_sandbox(self) -> str:
        server = self.handle.server
        if debug.lifts_timeouts and not server.sandbox:
            return "--debug uses no sandbox, since a debugger could not reach into it"
        if self._options.stand_in:
            return "--stand-in uses no sandbox"
        return "" if self._options.use_sandbox or server.sandbox else "--no-sandbox was given"

    def _summary(self, summary: ServerSummary) -> ServerSummary:
        summary.fuzzed, summary.in_sandbox = self._effort.swept, self.handle.server.sandbox
        sizes = self.handle.connector.observer.reply_tokens
        summary.reply_tokens = {name: sizes[name] for name in summary.called if sizes[name]}
        seen = self.handle.connector.observer.refusals
        summary.refusals = {
            name: self._effort.refusals.get(name) or seen.get(name) or {"refusal": "", "argument": "", "obstacle": ""}
            for name, worked in summary.called.items()
            if not worked
        }
        for answers in self._answers.values():
            for name in (name for name in answers.hosts if name in summary.called):
                summary.hosts = {**summary.hosts, name: sorted({*summary.hosts.get(name, ()), *answers.hosts[name]})}
        if self._stage is not None:
            summary.files, summary.tools_sandboxed = self._stage.files_written, len(self._stage.tools_called)
        return summary

    def report(self) -> Report:
        handle, connector, report = self.handle, self.handle.connector, Report()
        if not self.was_started:
            return report
        report.servers += map(self._summary, handle.summaries())
        untested = None if self._options.fuzz_only else INTERRUPTED if self.was_interrupted else ""
        report.results += [*handle.results(self._rules, untested), *self._without_credentials.results]
        report.untested = handle.why_untested()
        report.remarks += [*dict.fromkeys(self._effort.remarks), *self._without_credentials.remarks]
        report.remarks += [*_unknown_tools(handle), *connector.call_policy.remarks(handle.name)]
        if connector.availability.cut_short and handle.clients and not connector.availability.lost:
            # Otherwise the run would look clean, with the reason hidden among the skips.
            report.remarks.append(f"The check of {handle.name} was cut short: {connector.availability.cut_short}.")
        return report

    async def _run_probes(self) -> None:
        handle, seed = self.handle, self._options.seed
        self._options.on_progress(f"{handle.name}: connecting")
        started = clock.now()
        first = TechniqueContext(await handle.connect(), seed, self._effort)
        self._start_seconds = clock.now() - started
        first.client.call_policy.budget = self._budget
        if self._options.fuzz_only:
            # Such a run is nothing but calls, so the restarts between them are charged too.
            first.client.call_policy.budget.start(self)
            handle.connector.restarts_process = handle.server.sandbox and handle.process.has_started
            await self._run_each(self._probes, first)
            if handle.server.is_local:
                await confirm_survival(first.client)
            handle.start_error = locked_out(first)
            if demands_a_handshake(first.client.session):
                await self._run_in_other_era(self._probes, first)
            return
        probes = [probe for probe in self._probes if probe is not signals]
        if handle.connector.transport is Transport.STDIO:
            await self._run_each(probes, first)
            generations = [first, *await self._run_in_other_era(probes, first)]
        else:
            # We cannot restart this server, so whatever might end it waits until all else is done.
            gentle = [probe for probe in probes if not probe.late]
            await self._run_each(gentle, first)
            handle.start_error = locked_out(first)
            if handle.start_error is not None:
                return
            generations = [first, *await self._run_in_other_era(gentle, first)]
            for context in generations:
                await self._run_each([probe for probe in probes if probe.late], context)
        for context in generations if signals in self._probes else ():
            await self._run_each([signals], context)

    async def _run_in_other_era(self, probes: list[Probe], first: TechniqueContext) -> list[TechniqueContext]:
        """Return the context of the other protocol generation, if the server speaks it."""
        if not self.handle.connector.may_speak_other_era(first.client.session):
            return []
        if first.client.session.transport is Transport.STDIO or self._options.fuzz_only:
            # One process at a time: two copies of a server may fight over a port or a file.
            await first.client.close()
        if (client := await self.handle.connect_in_other_era()) is None:
            return []
        await self._run_each(probes, context := TechniqueContext(client, first.seed, self._effort))
        return [context]

    async def _run_each(self, probes: Iterable[Probe], context: TechniqueContext) -> None:
        for probe in probes:
            session = context.client.session
            if any(rule.applies(session) for rule in probe.rules):
                await self._run_one(probe, context)
            if self.handle.connector.transport is Transport.STDIO and not demands_a_handshake(session):
                # With no handshake, only a call shows whether the server takes calls in this revision.
                if probe is (each_tool if session.modern else listings):
                    self._first_stage.knows_the_tools.set()
                elif probe is fuzzing:
                    self._first_stage.has_fuzzed.set()

    async def _run_one(self, probe: Probe, context: TechniqueContext, handle: ServerHandle | None = None) -> None:
        client, record = context.client, (handle or self.handle).record
        where = "in a sandbox" if handle else client.session.revision
        self._options.on_progress(f"{self.handle.name} {where}: {probe.name}")
        try:
            client.call_policy.refuse_if_stopped()
            if all(reasons := [why_unjudged(rule, client.server) for rule in probe.rules]):
                raise NotSent(reasons[0])
            if probe.disruptive and not client.call_policy.allows_disruptive:
                raise NotSent("this probe has taken servers down; allow it with --allow-disruptive")
            if each_tool in probe.needs and demands_a_handshake(client.session):
                raise NotSent("the server refuses calls in this revision")
            async for finding in probe.run(context):
                record(finding, client.session)
            await client.confirm_alive()
        except NotSent as reason:
            for rule in probe.rules:
                record(rule.skipped(str(reason)), client.session)
        except UsageError:
            raise
        except Exception as error:
            rule = next(rule for rule in probe.rules if rule.applies(client.session))
            self._note_internal_error(error, f"the probe `{probe.name}`", rule, client.session, probe.name)


async def _check_without_credentials(handle: ServerHandle, rules: list[Rule]) -> Report:
    """Run the authorization probes on a server that refused us for having no credentials. Otherwise do nothing."""
    connector, tokens, report = handle.connector, handle.connector.token_provider, Report()
    rules = [rule for rule in rules if rule in auth.ALL]
    if tokens is None or tokens.has_credentials or tokens.refusal is None or tokens.refusal.status != 401 or not rules:
        return report
    session = Session(connector.server.protocol or NEWEST_HANDSHAKE, connector.transport, {})
    builder, untested = ResultBuilder(), ""
    try:
        first = [opening(connector, session.revision)]
        async for finding in examine(connector, session, first, proven=False, guessing=not connector.server.protocol):
            builder.add(finding, session)
    except NotSent as reason:
        untested = str(reason)
    report.results += builder.results(handle.name, session.revision, [r for r in rules if r.applies(session)], untested)
    for result in report.results:
        # The revision that it was judged by is only our guess.
        result.revision = None
    report.remarks.append(f"With no credentials, only the authorization probes ran on {handle.name}.")
    return report
