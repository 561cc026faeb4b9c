"""The values that a call was given or gave back, which later calls can be fed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcproof.expect.facts import texts_of
from mcproof.heuristics.parameters import Role, is_a_cursor, kind_under, role_of
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.lookup import parsed
from mcproof.model.paths import Path, general_path, show_path
from mcproof.model.values import Json, JsonObject, as_object, objects_in, strings_in
from mcproof.schema.build import TOKEN

_MOST_FACTS = 60
_DEEPEST = 6
#: Stands for a name that has no letter or digit.
UNNAMED = ("unnamed",)
_ITEMS_READ = 3
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: How prose gives an id, surest first. A pattern's group is the id.
_IDS_IN_PROSE = (
    r"""(?i)(?:\b|_)id\b["']?[\s:=#*]{1,5}["'`]?((?=[\w-]*\d)[\w-]+)""",
    rf"({_UUID})",
    r"#(\d+)\b",
    r"(?i)\b(?:created|added|saved|stored) (?:[a-z]+ ){0,2}((?:[a-z]+[-_]?)?\d+)(?=[.:]|\s*$)",
    r"(?i)^[a-z]+ ((?:[a-z]+[-_]?)?\d+) (?:was )?(?:created|added|saved)",
    r"^((?=[\w-]*\d)[\w-]+)$",
)
_URI_IN_PROSE = r"\b([a-z][a-z0-9+.-]*://[\w./%-]*\w)"


@dataclass(frozen=True, eq=False)
class Fact:
    #: The words of the key or the parameter that held it.
    name: tuple[str, ...]
    #: The nouns of the thing that it belongs to.
    kind: tuple[str, ...]
    value: str | int
    role: Role
    #: It names something that this run made, or nothing at all. Only such values go to a tool that may write.
    ours: bool = False
    #: How a suite would capture it. None for a value that we gave.
    capture: JsonObject | None = None
    #: Where in a reply it was, with indexes blurred.
    place: str = ""
    #: The marks of ours in the record that held it. None if it was in no record but the reply as a whole.
    beside: frozenset[str] | None = None

    @property
    def owner(self) -> tuple[str, ...]:
        """The kind of thing that it names: a `user_id` names a user, wherever it is."""
        return self.name[:-1] if self.name[:-1] not in ((), ("new",)) else self.kind

    @property
    def is_unique(self) -> bool:
        """Whether it cannot also be the id of a thing of another kind, as 3 can."""
        return len(str(self.value)) >= 20 or bool(TOKEN.search(str(self.value)))


def marks_in(value: Json) -> set[str]:
    """Our tokens, also in keys, and in whichever letter case."""
    return set(TOKEN.findall(str(value).lower()))


def body_of(exchange: Exchange) -> tuple[Path, Json]:
    """What a reply says, as data where it is that, and the target that leads a suite to it."""
    result = as_object(exchange.result)
    texts = texts_of(result)
    values = [value for text in texts if (value := parsed(text)) is not text]
    structured = result.get("structuredContent")
    # An SDK wraps plain text in an object with one member.
    if isinstance(structured, dict) and [*structured.values()] != texts:
        return ("result", "structuredContent"), structured
    if values and len(texts) == 1:
        return ("json",), values[0]
    if values:
        return ("result", "contents" if "contents" in result else "content"), [{"text": parsed(t)} for t in texts]
    if texts:
        return ("text",), "\n".join(texts)
    return ("result",), {key: value for key, value in result.items() if key not in ("_meta", "ttlMs")}


def returned(exchange: Exchange, kind: tuple[str, ...], marks: set[str]) -> list[Fact]:
    """The ids, names, paths, URIs and cursors of a reply. `kind` is what the tool is about, and `marks` are what
    the call brought that is new."""
    root, body = body_of(exchange)
    facts = list(_in_prose(body, kind) if isinstance(body, str) else _in_data(body, root, len(root), kind, marks))
    for at, block in enumerate(objects_in(as_object(exchange.result).get("content"))[:_ITEMS_READ]):
        if root != ("result",) and block.get("type") == "resource_link" and isinstance(block.get("uri"), str):
            capture = {"target": f"result.content[{at}].uri"}
            facts.append(Fact(("uri",), kind, block["uri"], Role.URL, capture=capture, place="link"))
    if not facts and not isinstance(body, str):
        facts += _in_prose("\n".join(exchange.texts), kind) if root != ("json",) else ()
    return facts[:_MOST_FACTS]


def _in_prose(text: str, kind: tuple[str, ...]) -> Iterator[Fact]:
    for name, role, patterns in (("id", Role.ID, _IDS_IN_PROSE), ("uri", Role.URL, (_URI_IN_PROSE,))):
        for pattern in patterns:
            if (found := re.search(pattern, text[:2000])) and not TOKEN.fullmatch(found[1]):
                yield Fact((name,), kind, found[1], role, capture={"target": "text", "regex": pattern}, place=pattern)
                break


def _in_data(value: Json, path: Path, top: int, kind: tuple[str, ...], marks: set[str]) -> Iterator[Fact]:
    if len(path) - top > _DEEPEST:
        return
    if isinstance(value, list):
        # A tool that adds to a list may answer with all of it, and then the new item is mostly the last.
        marked = [at for at, item in enumerate(value[-1000:], max(len(value) - 1000, 0)) if marks & marks_in(item)]
        # The first comes last: it is the one that a plain call has hit already.
        for at in marked[:_ITEMS_READ] or reversed(range(min(len(value), _ITEMS_READ))):
            step = -1 if marked and at and at == len(value) - 1 else at
            yield from _in_data(value[at], (*path, step), top, kind, marks)
            if (key := path[-1]) and isinstance(key, str):
                yield from _fact(key if len(path) > top else "", value[at], (*path, step), kind, frozenset())
    elif isinstance(value, dict):
        flat = [item for item in value.values() if isinstance(item, str)]
        beside = None if len(path) == top else frozenset(marks_in(flat))
        for key, item in list(value.items())[:200]:
            yield from _fact(key, item, (*path, key), kind, beside)
        for key, item in list(value.items())[:200]:
            yield from _in_data(item, (*path, key), top, kind_under(key) or kind, marks)


def _fact(key: str, value: Json, path: Path, kind: tuple[str, ...], beside: frozenset[str] | None) -> Iterator[Fact]:
    if type(value) not in (str, int) or not 0 < len(str(value)) <= 500 or "\n" in str(value):
        return
    name, role = words_of(key), role_of(key, "string", "", "", "")
    if role is Role.PLAIN and not is_a_cursor(key):
        # In a list of bare strings, as of `list_projects`, each is a name.
        if not (isinstance(path[-1], int) and isinstance(value, str)):
            return
        name, kind, role = ("name",), kind_under(key) or kind, Role.ID
    capture = {"target": show_path(path)}
    yield Fact(name or UNNAMED, kind, value, role, capture=capture, place=general_path(path), beside=beside)


def readings(exchange: Exchange) -> list[str]:
    """Each text in a reply, with those inside JSON text taken out of it."""
    found, todo = [], list(strings_in(exchange.result))
    while todo:
        text = todo.pop(0)
        if (inner := parsed(text)) is text:
            found.append(text)
        else:
            todo += strings_in(inner)
    return found
