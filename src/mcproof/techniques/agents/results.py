"""What a model is told of a tool call."""

from mcproof.expect.facts import failure_of
from mcproof.model.exchange import Exchange
from mcproof.model.values import JsonObject, as_object, as_text, objects_in
from mcproof.model.words import QUOTED, compact
from mcproof.redaction.secrets import Secrets

#: About 25,000 tokens, so that one reply cannot spend a whole budget.
_LONGEST = 100_000


def text_of(call: Exchange, secrets: Secrets) -> str:
    result = call.result
    if result is None or call.needs_input:
        text = (call.error and call.complaint) or QUOTED.sub(r"\1", failure_of(call))
    else:
        blocks = objects_in(result.get("content"))
        parts = [_text_of_block(block) for block in blocks]
        if "structuredContent" in result and not any(call.texts):
            parts.append(compact(result["structuredContent"]))
        text = "\n".join(filter(None, parts))
    text = secrets.mask_stably(text)
    if len(text) > _LONGEST:
        return f"{text[:_LONGEST]}\n[cut short: {len(text) - _LONGEST:,} more characters]"
    return text if text.strip() else "(no content)"


def _text_of_block(block: JsonObject) -> str:
    inner = as_object(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    details = (as_text(block.get("type")), *(as_text(inner.get(key)) for key in ("mimeType", "name", "uri")))
    return f"[{' '.join(filter(None, details))}]"
