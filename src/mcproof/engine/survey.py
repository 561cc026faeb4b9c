"""Tries out what a server offers, within the call policy, to see which tests of it would pass."""

from dataclasses import dataclass, field

from mcproof.client.client import Client
from mcproof.engine.look import Look, looking
from mcproof.engine.redact import Privacy
from mcproof.expect.facts import failure_of, texts_of
from mcproof.model.catalog import PROMPTS, RESOURCES, TOOLS, Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange
from mcproof.model.server import Server
from mcproof.model.values import JsonObject, as_object, objects_in
from mcproof.model.words import QUOTED
from mcproof.schema.build import Unbuildable
from mcproof.techniques.probes.base import Probing

_MOST_RESOURCES = 10


@dataclass
class Sample:
    #: `tool`, `resource` or `prompt`.
    kind: str
    name: str
    arguments: JsonObject = field(default_factory=dict)
    #: Why a test of it would not pass. Empty if it would.
    problem: str = ""
    has_text: bool = False

    def note(self, exchange: Exchange) -> None:
        self.problem = "" if exchange.succeeded else QUOTED.sub(r"\1", failure_of(exchange))
        result = as_object(exchange.result)
        # The assertions on text come with one on `isError`, which a `null` there would fail.
        self.has_text = any(texts_of(result)) and result.get("isError", False) is False


@dataclass
class Survey:
    name: str = ""
    known_request: str = ""
    #: Those of the first page, which is all that one `tools/list` gives.
    tool_names: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    broken_rules: list[str] = field(default_factory=list)


async def survey(server: Server, seed: int) -> tuple[Survey | None, Look]:
    look, found = Look(), None
    async with looking(server, Privacy(), look) as visit:
        client = await visit.connect()
        await client.load_catalog()
        first_page = as_object(client.walks[TOOLS].pages[0].result) if TOOLS in client.walks else {}
        names = [tool["name"] for tool in objects_in(first_page.get("tools")) if isinstance(tool.get("name"), str)]
        found = Survey(visit.name, client.known_request, list(dict.fromkeys(names)))
        probing = Probing(client, seed)
        for tool in list(client.session.tools.values()):
            found.samples.append(await _try_tool(probing, tool))
        await _try_the_rest(client, found.samples)
    if found is not None:
        found.broken_rules = sorted({result.id for result in look.report.results})
        for sample in found.samples:
            sample.problem = visit.redactor.text(sample.problem)
    return found, look


async def _try_tool(probing: Probing, tool: Tool) -> Sample:
    sample, client = Sample("tool", tool.name), probing.client
    try:
        sample.arguments = probing.arguments(tool).valid()
        sample.note(await client.call_tool(tool.name, sample.arguments, progress=True))
        # A test has to pass more than once, and making the same thing twice often does not.
        if not sample.problem and client.gate.access(tool).writes:
            sample.note(await client.call_tool(tool.name, sample.arguments, progress=True))
    except (NotSent, Unbuildable) as reason:
        sample.problem = str(reason)
    return sample


async def _try_the_rest(client: Client, samples: list[Sample]) -> None:
    uris = [uri for uri in client.catalog.named(RESOURCES) if not uri.startswith(("http:", "https:"))]
    calls: list[tuple[Sample, str, JsonObject]] = [
        (Sample("resource", uri), "resources/read", {"uri": uri}) for uri in uris[:_MOST_RESOURCES]
    ]
    for name, prompt in client.catalog.named(PROMPTS).items():
        required = [str(item.get("name")) for item in objects_in(prompt.get("arguments")) if item.get("required")]
        sample = Sample("prompt", name, dict.fromkeys(required, "example"))
        calls.append((sample, "prompts/get", {"name": name, "arguments": sample.arguments}))
    for sample, method, params in calls:
        samples.append(sample)
        try:
            sample.note(await client.request(method, params))
        except NotSent as reason:
            sample.problem = str(reason)
