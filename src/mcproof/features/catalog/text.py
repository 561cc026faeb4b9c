"""A server's catalog, and a tool's reply, for people to read."""

from collections.abc import Iterator

from mcproof.display.terminal import View, escape, escape_lines
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in

_HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive", "openWorldHint": "open world"}


def render_catalog(catalog: JsonObject, view: View) -> str:
    server = catalog["server"]
    title = view.paint(escape(f"{server['name']} {server['version']}".strip()), "bold")
    lines = [f"{title} over {server['transport']}, revision {server['revision']}"]
    for key, heading, describe in (
        ("tools", "Tools", _tool),
        ("resources", "Resources", lambda item: str(item.get("uri"))),
        ("resourceTemplates", "Resource templates", lambda item: str(item.get("uriTemplate"))),
        ("prompts", "Prompts", _prompt),
    ):
        if items := catalog[key]:
            lines += ["", view.paint(f"{heading} ({len(items)})", "bold")]
        for item in items:
            lines.append(f"  {escape(describe(item))}")
            if summary := as_text(item.get("description")).strip().partition("\n")[0]:
                lines.append(view.paint(f"      {clip(escape(summary), max(view.width - 6, 60))}", "dim"))
    return "\n".join(lines if len(lines) > 1 else [*lines, "It lists nothing."]) + "\n"


def _tool(tool: JsonObject) -> str:
    schema = as_object(tool.get("inputSchema"))
    parameters = [
        f"{name}{'' if name in as_list(schema.get('required')) else '?'}: {_type(as_object(inner))}"
        for name, inner in as_object(schema.get("properties")).items()
    ]
    hints = [word for hint, word in _HINTS.items() if as_object(tool.get("annotations")).get(hint) is True]
    return f"{tool.get('name')}({', '.join(parameters)})" + (f"  [{', '.join(hints)}]" if hints else "")


def _type(schema: JsonObject, depth: int = 0) -> str:
    if choices := as_list(schema.get("enum")):
        return clip(" | ".join(map(compact, choices)), 60)
    if depth < 3 and (branches := objects_in(schema.get("anyOf") or schema.get("oneOf"))):
        return " | ".join(dict.fromkeys(_type(branch, depth + 1) for branch in branches))
    if depth < 3 and schema.get("type") == "array":
        return f"[{_type(as_object(schema.get('items')), depth + 1)}]"
    named = as_text(schema.get("type")) or " | ".join(map(str, as_list(schema.get("type"))))
    return named or as_text(schema.get("$ref")).rpartition("/")[2] or "any"


def _prompt(prompt: JsonObject) -> str:
    names = [f"{item.get('name')}{'' if item.get('required') else '?'}" for item in objects_in(prompt.get("arguments"))]
    return f"{prompt.get('name')}({', '.join(names)})"


def render_reply(reply: JsonObject) -> str:
    return "".join(f"{line}\n" for text in _reply_texts(reply) for line in escape_lines(text))


def _reply_texts(reply: JsonObject) -> Iterator[str]:
    if reply.get("error") is not None:
        error = as_object(reply["error"])
        yield f"Error {error.get('code')}: {error.get('message', reply['error'])}"
        return
    result: Json = reply.get("result")
    blocks = objects_in(as_object(result).get("content"))
    for block in blocks:
        inner = as_object(block.get("resource")) or block
        about = " ".join(str(inner[key]) for key in ("uri", "mimeType") if key in inner)
        yield block["text"] if isinstance(block.get("text"), str) else f"[{block.get('type')} {about}]"
        if inner is not block and isinstance(inner.get("text"), str):
            yield inner["text"]
    if not blocks:
        yield compact(as_object(result).get("structuredContent", result))


def render_rehearsal(rehearsal: JsonObject) -> str:
    tools = rehearsal["tools"]
    lines = [f"{rehearsal['server']}: a check would call {sum(tool['called'] for tool in tools)} of {len(tools)} tools"]
    for tool in sorted(tools, key=lambda tool: not tool["called"]):
        if tool["called"]:
            how = f"{'may write' if tool['writes'] else 'read-only'}, {'many' if tool['sweep'] else 'a few'} calls"
            lines.append(f"  call  {tool['tool']} {clip(compact(tool['arguments']), 200)}  ({how})")
        else:
            lines.append(f"  skip  {tool['tool']}  ({tool['reason']})")
    return "".join(f"{escape(line)}\n" for line in lines)
