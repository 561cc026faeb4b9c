"""The first suite that `init` writes: it tries what a server offers, within the call policy, to see what passes."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcproof.client.client import ProtocolClient
from mcproof.engine.context import TechniqueContext
from mcproof.engine.handle import ServerHandle, confirm_survival
from mcproof.engine.runner import Runner
from mcproof.explore.explorer.expectations import assertion
from mcproof.features.authoring.placeholders import Placeholders, server_key, server_settings
from mcproof.features.authoring.recipes import Scenario, scenarios_of
from mcproof.features.authoring.writer import SECTION_OF, DraftTest, listing_test, suite_steps, suite_text
from mcproof.features.catalog.look import Look, look_at
from mcproof.heuristics.error_text import says_no_matches
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange
from mcproof.model.paths import parsed
from mcproof.model.replies import classify, texts_of
from mcproof.model.results import Result
from mcproof.model.server import Server
from mcproof.model.templates import escaped
from mcproof.model.text import clip, quote
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import Json, JsonObject, as_object, as_text, map_strings, objects_in
from mcproof.rules import reply_errors
from mcproof.rules.upstream import REQUEST_VALID
from mcproof.sandbox.folders import folder_for_files
from mcproof.schema.build import Unbuildable

if TYPE_CHECKING:
    from mcproof.features.authoring.api_stubs import ApiStubs

_MOST_RESOURCES = 10

_HEADER = "Run it with `mcproof run`. `mcproof schema` prints a JSON Schema for your editor."
_TOOL_ADVICE = "With no `expect`, a test asserts that the call succeeded. Put in real arguments."
_SECTIONS = ("requests", *SECTION_OF.values(), "scenarios")
_VERBS = {"tool": "works", "resource": "can be read", "prompt": "can be fetched"}
_NO_ERROR = assertion("result.isError", {"exact": False})
_HAS_TEXT = assertion("text", {"length": {"min": 1}})


@dataclass
class TriedCall:
    #: `tool`, `resource` or `prompt`.
    kind: str
    name: str
    arguments: JsonObject = field(default_factory=dict)
    #: Why a test of it would not pass. Empty if it would.
    problem: str = ""
    has_text: bool = False
    #: The call succeeded with no data, as a search with made-up arguments does.
    is_empty: bool = False
    #: The rules that its call fails, which its own test waives.
    broken_rules: list[str] = field(default_factory=list)
    #: Those of its call, with `--openapi`.
    requests: list[UpstreamRequest] = field(default_factory=list)
    #: It works only with the replies that these requests got, which the description does not give.
    needs_routes: bool = False

    def note(self, exchange: Exchange) -> None:
        self.problem = classify(exchange).reason
        if exchange.succeeded and self.kind == "tool" and not reply_errors.worked(exchange):
            self.problem = f"the call found nothing, or failed without saying so: {quote(exchange.texts[0])}"
        result = as_object(exchange.result)
        self.is_empty = _is_empty([result.get("structuredContent"), *map(parsed, exchange.texts)]) and all(
            block.get("type") == "text" for block in objects_in(result.get("content"))
        )
        # The assertions on text come with one on `isError`, which a `null` there would fail.
        self.has_text = any(texts_of(result)) and result.get("isError", False) is False


@dataclass
class Survey:
    name: str = ""
    known_request: str = ""
    #: The tools of the first page, which is all that one `tools/list` gives.
    tool_names: list[str] = field(default_factory=list)
    samples: list[TriedCall] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)
    #: The rules that the server fails outside any call, as at start-up. The suite will fail for these.
    broken_rules: list[str] = field(default_factory=list)


def with_a_folder_for_files(server: Server, destination: Path) -> Server:
    """Give a sandboxed server a scratch folder, if the suite can name one without a new absolute path."""
    folder = folder_for_files(server) if server.sandbox and server.policy.scratch is None else None
    if folder and (_from_the_suite(folder, destination) is not None or str(folder) in server.command):
        return replace(server, policy=replace(server.policy, scratch=folder))
    return server


def _from_the_suite(folder: Path, destination: Path) -> Path | None:
    """Return the folder's path from the suite's folder, if it is inside that."""
    folder, home = folder.absolute(), destination.absolute().parent
    return folder.relative_to(home) if folder.is_relative_to(home) else None


async def survey(server: Server, seed: int, api: "ApiStubs | None" = None) -> tuple[Survey | None, Look]:
    runner = Runner()
    found: Survey | None = None

    async def work(handle: ServerHandle, _: Look) -> None:
        nonlocal found
        client = await handle.connect()
        await client.load_catalog()
        first_page = as_object(client.walks[TOOLS].pages[0].result) if TOOLS in client.walks else {}
        names = [tool["name"] for tool in objects_in(first_page.get("tools")) if isinstance(tool.get("name"), str)]
        found = Survey(handle.name, client.known_request, list(dict.fromkeys(names)))
        context = TechniqueContext(client, seed)
        for tool in list(client.session.tools.values()):
            found.samples.append(await (_try_with_the_api if api else _try_tool)(context, tool))
        await _try_the_rest(client, found.samples)
        # A stub takes any id, so no call has to come first.
        if api is None:
            await _add_scenarios(context, found)

    look = await look_at(api.with_a_stand_in(server) if api else server, runner, work)
    if found is not None:
        tried = {sample.name for sample in found.samples}
        found.broken_rules = sorted({r.id for r in look.report.results if _call_of(r) not in tried})
        for sample in found.samples:
            if sample.problem:
                sample.problem = runner.redactor.prose(sample.problem)
                # They may hold values from the server's replies.
                sample.arguments = as_object(runner.redactor.value(sample.arguments, whole=True))
            broken = {r.id for r in look.report.results if _call_of(r) == sample.name}
            # A call that breaks a rule on a scenario's data does so in its own test too, once that data is there.
            broken.update(rule for each in found.scenarios for rule, name in each.broken if name == sample.name)
            broken.update([REQUEST_VALID.id] if api and not api.fit(sample.requests) else ())
            sample.broken_rules = sorted(broken)
    return found, look


async def _add_scenarios(context: TechniqueContext, found: Survey) -> None:
    """Add the explorer's recipes, each of which replaces a plain call that did not work."""
    failed = {sample.name: sample for sample in found.samples if sample.problem and sample.kind != "prompt"}
    found.scenarios, problems = await scenarios_of(context, failed.keys())
    for name in problems.keys() & failed.keys():
        failed[name].problem, refused = problems[name]
        failed[name].arguments = failed[name].arguments if refused is None else refused
    replaced = [failed[scenario.subject] for scenario in found.scenarios if scenario.subject in failed]
    found.samples = [sample for sample in found.samples if sample not in replaced]


def _is_empty(value: Json) -> bool:
    """An object that has lists is judged by them, since the rest is mostly counts and the query sent back."""
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        return not any(lists) if lists else _is_empty(list(value.values()))
    if isinstance(value, str):
        return value in ("", "null") or says_no_matches(value)
    return all(map(_is_empty, value)) if isinstance(value, list) else not value


def _call_of(result: Result) -> str:
    """The tool, resource or prompt whose call caused the finding."""
    params = as_object(result.repro[-1].get("params")) if result.repro else {}
    return as_text(params.get("name", params.get("uri")))


async def _try_with_the_api(context: TechniqueContext, tool: Tool) -> TriedCall:
    """Search as `check` does for a call that the server passes on to its API, and for replies that it accepts."""
    from mcproof.explore.upstream.caller import Caller, requests_of

    caller = Caller(context, tool)
    try:
        control = await caller.find_control()
    except (NotSent, Unbuildable):
        return await _try_tool(context, tool)
    if not requests_of(control):
        return await _try_tool(context, tool)
    sample = TriedCall("tool", tool.name, control.arguments, requests=requests_of(control))
    sample.needs_routes = caller.has_revised_replies
    sample.note(control)
    return sample


async def _try_tool(context: TechniqueContext, tool: Tool) -> TriedCall:
    sample, client = TriedCall("tool", tool.name), context.client
    try:
        sample.arguments = context.arguments(tool).valid()
        sample.note(exchange := await client.call_tool(tool.name, sample.arguments, progress=True))
        # A test has to pass more than once, and making the same thing twice often does not.
        if not sample.problem and client.call_policy.access(tool).writes:
            was_empty = sample.is_empty
            sample.note(await client.call_tool(tool.name, sample.arguments, progress=True))
            sample.is_empty &= was_empty
        await confirm_survival(client)
        if exchange.reply is not None and not client.connection.ended_by:
            context.valid_calls[tool] = exchange
        if client.connection.ended_by and not sample.problem:
            sample.problem = f"the server {client.connection.ended_by} just after it had answered"
    except (NotSent, Unbuildable) as reason:
        withheld = client.call_policy.access(tool).withheld
        sample.problem = f"not called: {withheld}" if withheld else str(reason)
    return sample


async def _try_the_rest(client: ProtocolClient, samples: list[TriedCall]) -> None:
    uris = [uri for uri in client.catalog.named(RESOURCES) if not uri.startswith(("http:", "https:"))]
    calls: list[tuple[TriedCall, str, JsonObject]] = [
        (TriedCall("resource", uri), "resources/read", {"uri": uri}) for uri in uris[:_MOST_RESOURCES]
    ]
    for name, prompt in client.catalog.named(PROMPTS).items():
        required = [str(item.get("name")) for item in objects_in(prompt.get("arguments")) if item.get("required")]
        sample = TriedCall("prompt", name, dict.fromkeys(required, "example"))
        calls.append((sample, "prompts/get", {"name": name, "arguments": sample.arguments}))
    for sample, method, params in calls:
        samples.append(sample)
        try:
            sample.note(await client.request(method, params))
        except NotSent as reason:
            sample.problem = str(reason)
    templates = list(client.catalog.named(TEMPLATES))[:_MOST_RESOURCES]
    samples += [TriedCall("resource", uri, problem="no value is known for its variables") for uri in templates]


class Starter:
    def __init__(self, server: Server, survey: Survey, destination: Path, api: "ApiStubs | None" = None) -> None:
        self._api = api
        self._scratch = scratch = server.policy.scratch and server.policy.scratch.absolute()
        self._relative_scratch = scratch and _from_the_suite(scratch, destination)
        self._server = replace(server, policy=replace(server.policy, scratch=self._relative_scratch or scratch))
        self._survey = survey
        self._destination = destination
        self._placeholders = Placeholders(server)
        #: The variables that stand in for secrets, and that the environment does not have yet.
        self.variables_to_set = self._placeholders.to_set

    def text(self) -> str:
        survey = self._survey
        settings = server_settings(self._server, self._destination, self._placeholders)
        stubs = self._api.written(self._server, settings, self._destination, self._placeholders) if self._api else None
        if survey.tool_names:
            tests = [listing_test([self._placeholders.spelt(name) for name in survey.tool_names])]
        else:
            tests = [DraftTest("requests", "the server answers", [{"method": survey.known_request}])]
        marks: dict[str, str] = {}
        explored = [self._scenario(scenario, marks) for scenario in survey.scenarios]
        for kind in SECTION_OF:
            samples = [sample for sample in survey.samples if sample.kind == kind]
            own = [self._test(sample) for sample in sorted(samples, key=lambda sample: bool(sample.problem))]
            if kind == "tool" and own and not own[0].commented_out:
                own[0].comment = _TOOL_ADVICE
            tests += own
        tests = sorted([*tests, *explored], key=lambda test: (_SECTIONS.index(test.section), test.commented_out))
        for step in (step for test in tests for step in test.steps if "args" in step):
            step["args"] = map_strings(step["args"], self._portable)
        return suite_text(_HEADER, {server_key(survey.name): settings}, tests, stubs)

    def _portable(self, text: str) -> str:
        """Start a path in the scratch folder from the suite's own folder, where it is inside that."""
        if self._relative_scratch is None:
            return text
        folder = Path("${suite_dir}", self._relative_scratch).as_posix()
        return re.sub(rf"^{re.escape(escaped(str(self._scratch)))}(?=[/\\]|$)", lambda _: folder, text)

    def _scenario(self, scenario: Scenario, marks: dict[str, str]) -> DraftTest:
        steps = suite_steps(scenario.steps, marks)
        for step in steps:
            if step.get("args") == {}:
                del step["args"]
            for key in step.keys() & {"tool", "args", "resource"}:
                step[key] = self._placeholders.spelt(step[key], is_template=True)
        section = "scenarios" if len(steps) > 1 else "tools" if "tool" in steps[0] else "resources"
        waive = sorted({rule for rule, _ in scenario.broken})
        return DraftTest(section, self._placeholders.spelt(scenario.name), steps, waive=waive)

    def _test(self, sample: TriedCall) -> DraftTest:
        spelt = self._placeholders.spelt
        verb = "answers, with no data" if sample.kind == "tool" and sample.is_empty else _VERBS[sample.kind]
        step = {sample.kind: spelt(sample.name), **({"args": spelt(sample.arguments)} if sample.arguments else {})}
        test = DraftTest(SECTION_OF[sample.kind], spelt(f"{sample.name} {verb}"), [step])
        if sample.problem:
            why = clip("".join(filter(str.isprintable, " ".join(sample.problem.split()))), 100)
            test.comment, test.commented_out = f"To finish by hand ({why}):", True
            return test
        test.waive = sample.broken_rules
        if self._api and sample.needs_routes:
            step["stubs"] = self._api.routes_of(sample.requests, self._placeholders)
        if sample.has_text:
            step["expect"] = [_NO_ERROR, _HAS_TEXT] if sample.kind == "tool" else [_HAS_TEXT]
            test.end_comment = "Try contains, regex or snapshot."
        return test
