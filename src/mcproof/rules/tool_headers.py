"""`x-mcp-header`, by which a tool asks for an argument to be copied into an HTTP header."""

from collections.abc import Iterator

from mcproof.heuristics.words import words_of
from mcproof.model.catalog import TOOLS
from mcproof.model.exchange import Exchange, Session
from mcproof.model.paths import Path, show_path
from mcproof.model.revisions import MODERN
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import HEADER_TOKEN
from mcproof.model.values import JsonObject, as_list
from mcproof.model.words import quote
from mcproof.rules.names import listed
from mcproof.rules.table import MUST, SHOULD, on_result, rule
from mcproof.schema.walk import subschemas

_KEYWORD = "x-mcp-header"
_SENSITIVE = ("password", "passphrase", "secret", "credential", "apikey", "accesstoken", "authtoken", "ssn")

# fmt: off
NAME_VALID = rule(
    "tools.header-name-valid", MUST, MODERN, "each `x-mcp-header` is a distinct HTTP token",
    fix="Use letters, digits and hyphens, and another name for each property. Clients drop the tool otherwise.",
    source="server/tools#x-mcp-header",
)
TYPE_VALID = rule(
    "tools.header-type-valid", MUST, MODERN, "`x-mcp-header` is only on a string, an integer or a boolean",
    fix="Remove the annotation, or change the property's type.",
    source="server/tools#x-mcp-header",
)
REACHABLE = rule(
    "tools.header-reachable", MUST, MODERN, "an `x-mcp-header` property is reached through `properties` alone",
    fix="Move the property out of any array, union, conditional or `$ref`.",
    source="basic/transports/streamable-http#schema-extension",
)
NOT_SENSITIVE = rule(
    "tools.header-not-sensitive", SHOULD, MODERN, "`x-mcp-header` is not on a secret",
    fix="Remove the annotation: proxies see and log headers.",
    source="server/tools#x-mcp-header",
    detail="Judged by the property's name.",
)
# fmt: on


@on_result(NAME_VALID, TYPE_VALID, REACHABLE, NOT_SENSITIVE, TOOLS.method)
def annotations(page: Exchange, session: Session) -> Iterator[Finding]:
    for name, tool in listed(TOOLS, page):
        taken: set[str] = set()
        for path, schema in subschemas(tool.get("inputSchema")):
            if _KEYWORD in schema:
                where = show_path(("inputSchema", *path))
                for judged, problem in _problems(path, schema, taken):
                    broken = judged.broken(f"{where}: {problem}", page, subject=name, cause=where, seen=schema)
                    yield broken if problem else judged.held


def _problems(path: Path, schema: JsonObject, taken: set[str]) -> Iterator[tuple[Rule, str]]:
    header = schema[_KEYWORD]
    if not isinstance(header, str) or not HEADER_TOKEN.fullmatch(header):
        yield NAME_VALID, f"{quote(header)} is no header name"
    else:
        yield NAME_VALID, f"{quote(header)} is used twice" if header.lower() in taken else ""
        taken.add(header.lower())
    types = as_list(schema.get("type")) or [schema.get("type")]
    unfit = [kind for kind in types if kind in ("number", "object", "array")]
    yield TYPE_VALID, f"its type is {unfit[0]}" if unfit else ""
    direct = path and all(step == "properties" for step in path[::2])
    yield REACHABLE, "" if direct else "it is not reached through `properties` alone"
    words = words_of(str(path[-1])) if path else ()
    sensitive = "".join(words[-1:]) in _SENSITIVE or "".join(words[-2:]) in _SENSITIVE
    yield NOT_SENSITIVE, "it looks like a secret" if sensitive else ""
