"""Checks one server: every probe in each protocol generation that it speaks, the replays, and the sandbox stage."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from mcproof.client.policy import Budget, parameters_of, unmatched
from mcproof.engine.context import Effort, TechniqueContext
from mcproof.engine.handle import ServerHandle, cleaning_scratch, confirm_survival
from mcproof.engine.results import ResultBuilder, result_of
from mcproof.engine.runner import INTERRUPTED, Runner, ServerTask, describe_internal_error
from mcproof.engine.unjudged import why_unjudged
from mcproof.explore.fuzz.technique import fuzzing
from mcproof.explore.replay.technique import Replayer
from mcproof.explore.upstream.technique import upstream_requests
from mcproof.features.check import sandboxed
from mcproof.features.check.options import CheckOptions
from mcproof.model import clock
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.exchange import Session
from mcproof.model.protocol import NEWEST_HANDSHAKE
from mcproof.model.results import Report, ServerSummary, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server, Transport
from mcproof.model.shielding import run_uncancellable
from mcproof.model.text import did_you_mean
from mcproof.model.upstream import Description
from mcproof.probes.auth import examine, locked_out
from mcproof.probes.auth_requests import opening
from mcproof.probes.base import Probe
from mcproof.probes.catalog import listings
from mcproof.probes.exits import signals
from mcproof.probes.tools import each_tool
from mcproof.rules import auth
from mcproof.rules.lifecycle import demands_a_handshake
from mcproof.rules.server import SURVIVES
from mcproof.rules.upstream import STAYS_IN_ROOT
from mcproof.sandbox.canary import sandboxed as sandboxed_server
from mcproof.sandbox.canary import why_no_sandbox
from mcproof.sandbox.folders import folder_for_files
from mcproof.wire import debug

if TYPE_CHECKING:
    from mcproof.standin.stand_in import KnownApis

#: Besides half of the budget, replaying findings may take so many seconds, and the time of so many starts.
_REPLAY_SECONDS, _REPLAY_STARTS = 5, 20
#: A slower start counts as so many seconds.
_SLOWEST_START = 3


class CheckTask(ServerTask):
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
        self._answers: dict[int, KnownApis] = {}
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

    def _known_answers(self, server: Server, stage: int = 1) -> "KnownApis":
        from mcproof.standin.openapi import Api
        from mcproof.standin.stand_in import KnownApis

        if stage not in self._answers:
            self._answers[stage] = KnownApis(Api(self._description) if self._description else None)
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
            with self._reporting_our_bugs("the first stage", (UsageError, StartError)):
                await self._run_probes()
            await self._replay(self.handle)
            if self._has_second_stage and self.handle.clients and self.handle.start_error is None:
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
        seconds = self._options.budget / 2 + _REPLAY_SECONDS + _REPLAY_STARTS * min(self._start_seconds, _SLOWEST_START)
        with self._reporting_our_bugs("the replay of findings"):
            await Replayer(handle, self._rules, seconds).run()

    @contextmanager
    def _reporting_our_bugs(self, where: str, expected: tuple[type[Exception], ...] = (UsageError,)) -> Iterator[None]:
        """Turn an exception in the block into an error result, so that no finding is lost."""
        try:
            yield
        except expected:
            raise
        except Exception as error:
            revision = self.handle.clients[0].session.revision if self.handle.clients else None
            self._note_internal_error(error, where, SURVIVES, revision)

    def _note_internal_error(
        self, error: Exception, where: str, rule: Rule, revision: str | None, cause: str = ""
    ) -> None:
        message, trace = describe_internal_error(error, where)
        fix = "This is a bug in mcproof, not in the server. Please report it."
        broke = Finding(rule, Verdict.ERROR, message, cause=cause or where, fix=fix, stderr=trace)
        self.handle.errors.append((broke, revision))

    async def _run_second_stage(self) -> str:
        """Return why it did not run. Empty if it did."""
        handle, options = self.handle, self._options
        if not self._has_second_stage:
            return ""
        # The proof takes about as long as the server's first start.
        has_a_sandbox = handle.server.command and not self._why_no_sandbox() and not await why_no_sandbox()
        with self._budget.reserving(sandboxed.share_of_the_budget(handle.server) if has_a_sandbox else 0):
            await self._first_stage.knows_the_tools.wait()
        if reason := self._why_no_second_stage():
            return reason
        self._stage = sandboxed.SandboxStage(
            handle, self._first_stage, self._effort, options.seed, self._probes, self._run_one, self._replay
        )
        cause = None
        with self._reporting_our_bugs("the sandbox stage"):
            cause = await self._stage.run(self._known_answers(handle.server, 2), self._budget, self._start_seconds)
        if cause is None:
            return "mcproof itself broke in the sandbox stage"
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
            self._note_internal_error(error, f"the probe `{probe.name}`", rule, client.session.revision, probe.name)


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


def _unknown_tools(handle: ServerHandle) -> Iterator[str]:
    policy, names = handle.server.policy, {name for client in handle.clients for name in client.session.tools}
    globs = dict.fromkeys((*policy.tools, *(() if handle.known_tools else policy.skip_tools), *policy.read_only))
    for glob in unmatched(globs, names):
        yield f"`{glob}` matches no tool of {handle.name}.{did_you_mean(glob, names)}"
    tools = [tool for client in handle.clients for tool in client.session.tools.values()]
    known = {key for tool in tools for name in parameters_of(tool) for key in (name, f"{tool.name}.{name}")}
    for key in (key for key in policy.arguments if tools and key not in known):
        yield f"`--arg {key}` matches no parameter of {handle.name}.{did_you_mean(key, known)}"
