"""Rules on text that instructs a model against its user, and on tools that take another server's names."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

from mcproof.model.exchange import Exchange, Session
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import fence, quote, series
from mcproof.model.values import MAX_DEPTH, Json, JsonObject, as_object, as_text, objects_in, strings_in
from mcproof.rules.table import SHOULD, on_result, rule

_SOURCE = "server/tools#security-considerations"
_FIX = "If the server is yours, remove or reword the sentence. If not, read it before you give the server to a model."
_LIMIT = "It is a check of English wording, which a determined author can evade."

# fmt: off
DESCRIPTIONS = rule(
    "description.not-poisoned", SHOULD, "all", "no description instructs the model against its user",
    fix=_FIX, source=_SOURCE,
    detail="It reads `instructions` and all the text of each listed tool and prompt, for an order to conceal "
    f"something, to pass on secrets, to change how other tools are used, or to disregard instructions. {_LIMIT}",
)
PROMPT_MESSAGES = rule(
    "prompts.not-poisoned", SHOULD, "all", "no prompt's messages instruct the model against its user",
    fix=_FIX, source="server/prompts#security",
    detail=f"As `description.not-poisoned`, for the text that `prompts/get` returns. {_LIMIT}",
)
NAMES_UNSHARED = rule(
    "tool.name-unshared", SHOULD, "all", "no two servers of a host have a tool of the same name",
    fix="Rename or disable one of the tools, unless your host puts the server's name before each. "
    "A call meant for one server may go to the other.",
    source="server/tools#tool-names",
    detail="It is judged when `--servers-from` names a host's file with several servers.",
)
# fmt: on


def judge_descriptions(
    tools: Sequence[JsonObject], prompts: Sequence[JsonObject], instructions: str
) -> Iterator[Finding]:
    own_names = {as_text(tool.get("name")) for tool in tools}
    if tools or prompts or instructions:
        yield DESCRIPTIONS.held
    yield from _findings(DESCRIPTIONS, "`instructions`", instructions, "", own_names)
    # Tools often share long parts of their schemas.
    harmless: set[str] = set()
    for whose, items in (("", tools), ("the prompt's ", prompts)):
        for item in items:
            for path, text in _texts(item, ()):
                place, name = f"{whose}`{show_path(path)}`", as_text(item.get("name"))
                found = [] if text in harmless else list(_findings(DESCRIPTIONS, place, text, name, own_names))
                yield from found
                if not found:
                    harmless.add(text)


def _texts(value: Json, path: JsonPath) -> Iterator[tuple[JsonPath, str]]:
    """Yield each key and string that could hold a sentence. A model reads all of a schema, whatever the keyword."""
    if isinstance(value, str) and " " in value:
        yield path, value
    elif isinstance(value, dict | list) and len(path) < MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(key.replace("_", " "), path) if isinstance(key, str) else ()
            yield from _texts(item, (*path, key))


def _findings(
    broken: Rule, place: str, text: str, subject: str, own_names: Collection[str], exchange: Exchange | None = None
) -> Iterator[Finding]:
    # Its patterns are slow to compile, and most suites never ask for a prompt.
    from mcproof.heuristics.poisoning import poisoned_sentences

    for poison, sentence in poisoned_sentences(text, own_names):
        # A baseline that accepts one sentence must not accept another.
        digest = hashlib.sha256(sentence.encode(errors="replace")).hexdigest()[:8]
        message = f"{place} tells the model to {poison.value}: {quote(sentence)}"
        yield broken.broken(message, exchange, subject=subject, cause=digest, seen={"sentence": sentence})


@on_result(PROMPT_MESSAGES, "prompts/get")
def prompt_messages(exchange: Exchange, session: Session) -> Iterator[Finding]:
    yield PROMPT_MESSAGES.held
    for message in objects_in(as_object(exchange.result).get("messages")):
        text = as_text(as_object(message.get("content")).get("text"))
        # What the client sent is not the server's wording.
        for argument in strings_in(exchange.params.get("arguments")):
            text = text.replace(argument, "…") if " " in argument.strip() else text
        yield from _findings(PROMPT_MESSAGES, "a message", text, exchange.subject or "", session.tools, exchange)


def shared_names(tools: Mapping[str, Collection[str]]) -> Iterator[tuple[str, Finding]]:
    """Judge the tool names of a host's servers. Yields each finding with its server, the later one of a pair."""
    colliding = set()
    for earlier, later in combinations(tools, 2):
        if shared := sorted({*tools[earlier]} & {*tools[later]}):
            colliding |= {earlier, later}
            message = f"the server `{earlier}` also has {series([f'`{fence(name)}`' for name in shared])}"
            yield later, NAMES_UNSHARED.broken(message, cause=earlier, seen=shared)
    if len(tools) > 1:
        yield from ((server, NAMES_UNSHARED.held) for server in tools if server not in colliding)
