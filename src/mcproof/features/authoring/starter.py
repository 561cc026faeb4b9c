"""Makes the first suite that `init` writes, from a survey of a live server."""

from pathlib import Path

from mcproof.features.authoring.placeholders import Placeholders, server_key, server_settings
from mcproof.features.authoring.survey import Sample, Survey
from mcproof.features.authoring.writer import SECTION_OF, DraftTest, listing_test, suite_text
from mcproof.model.server import Server
from mcproof.model.text import clip
from mcproof.model.values import JsonObject

_HEADER = "Run it with `mcproof run`. `mcproof schema` prints a JSON Schema for your editor."
_TOOL_ADVICE = "With no `expect`, a test asserts that the call succeeded. Put in real arguments."
_VERBS = {"tool": "works", "resource": "can be read", "prompt": "can be fetched"}
_NO_ERROR: JsonObject = {"target": "result.isError", "matcher": {"exact": False}}
_HAS_TEXT: JsonObject = {"target": "text", "matcher": {"length": {"min": 1}}}


class Starter:
    def __init__(self, server: Server, survey: Survey, destination: Path) -> None:
        self._server = server
        self._survey = survey
        self._destination = destination
        self._placeholders = Placeholders(server)
        #: The variables that stand in for secrets, and that the environment does not have yet.
        self.variables_to_set = self._placeholders.to_set

    def text(self) -> str:
        survey = self._survey
        servers = {server_key(survey.name): server_settings(self._server, self._destination, self._placeholders)}
        if survey.tool_names:
            tests = [listing_test([self._placeholders.spelt(name) for name in survey.tool_names])]
        else:
            tests = [DraftTest("requests", "the server answers", [{"method": survey.known_request}])]
        for kind in SECTION_OF:
            samples = [sample for sample in survey.samples if sample.kind == kind]
            own = [self._test(sample) for sample in sorted(samples, key=lambda sample: bool(sample.problem))]
            if kind == "tool" and own and not own[0].commented_out:
                own[0].comment = _TOOL_ADVICE
            tests += own
        return suite_text(_HEADER, servers, tests)

    def _test(self, sample: Sample) -> DraftTest:
        spelt = self._placeholders.spelt
        verb = "answers, with no data" if sample.kind == "tool" and sample.is_empty else _VERBS[sample.kind]
        step = {sample.kind: spelt(sample.name), **({"args": spelt(sample.arguments)} if sample.arguments else {})}
        test = DraftTest(SECTION_OF[sample.kind], spelt(f"{sample.name} {verb}"), [step])
        if sample.problem:
            why = clip("".join(filter(str.isprintable, " ".join(sample.problem.split()))), 100)
            test.comment, test.commented_out = f"To finish by hand ({why}):", True
            return test
        test.waive = sample.broken_rules
        if sample.has_text:
            step["expect"] = [_NO_ERROR, _HAS_TEXT] if sample.kind == "tool" else [_HAS_TEXT]
            test.end_comment = "Try contains, regex or snapshot."
        return test
