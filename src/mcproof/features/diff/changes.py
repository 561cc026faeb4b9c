"""The kinds of change. A `fail` is breaking, a `warn` may be, and a `note` is compatible or only wording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcproof.features.findings import FileCheck
from mcproof.model.results import Verdict
from mcproof.model.values import Json, JsonObject, as_text

_DEPRECATE = "Keep it beside its successor for a release, and say in its description that it is deprecated."

REMOVED = FileCheck("diff.removed", "no tool or prompt is removed", _DEPRECATE)
RESOURCE_REMOVED = FileCheck("diff.resource-removed", "no resource or template is removed", _DEPRECATE)
NEWLY_REQUIRED = FileCheck("diff.newly-required", "no argument is newly required", "Make it optional, with a default.")
INPUT_NARROWED = FileCheck("diff.input-narrowed", "what was a valid input still is", "Go on taking the old values.")
OUTPUT_WIDENED = FileCheck("diff.output-widened", "outputs keep to the old schema", "Give the new shape a new tool.")
NOT_READ_ONLY = FileCheck(
    "diff.no-longer-read-only",
    "a read-only tool stays so",
    "Hosts may call it without asking. Put what writes in a new tool.",
)
BEHAVIOUR = FileCheck(
    "diff.behaviour", "hints, defaults and capabilities promise no less", "Say so in the release notes."
)
POISONED = FileCheck(
    "diff.newly-poisoned",
    "no new sentence instructs the model against its user",
    "Read the sentence before you give this release to a model.",
)
COMPATIBLE = FileCheck("diff.compatible", "a change that breaks no caller")
WORDING = FileCheck("diff.wording", "a change in what a model reads")

GATES = (REMOVED, RESOURCE_REMOVED, NEWLY_REQUIRED, INPUT_NARROWED, OUTPUT_WIDENED, NOT_READ_ONLY, BEHAVIOUR, POISONED)
CHECKS = (*GATES, COMPATIBLE, WORDING)


@dataclass(frozen=True)
class Change:
    check: FileCheck
    verdict: Verdict
    text: str
    #: At most one: an input that passed and is refused now, or an output that the old schema refuses.
    examples: Sequence[Json] = ()
    #: The old wording and the new.
    texts: tuple[str, str] | None = None


def compatible(text: str) -> Change:
    return Change(COMPATIBLE, Verdict.NOTE, text)


def reworded(text: str) -> Change:
    return Change(WORDING, Verdict.NOTE, text)


def rewritten(what: str, old: str, new: str) -> Change:
    how = "changed" if old and new else "was added" if new else "was removed"
    return Change(WORDING, Verdict.NOTE, f"{what} {how}", texts=(old, new))


def wording_changes(old: JsonObject, new: JsonObject, whose: str, *keys: str) -> Iterator[Change]:
    for key in keys:
        if (before := as_text(old.get(key))) != (after := as_text(new.get(key))):
            yield rewritten(f"{whose} {key}", before, after)
