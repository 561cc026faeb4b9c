"""How agent tests are written."""

from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field
from mcproof.config.scalars import LATE_TEXT
from mcproof.engine.technique import Block
from mcproof.features.agents.agent_keys import AGENT_KEYS, MODEL_KEYS, WithServers, agent_settings
from mcproof.features.agents.model_keys import MODELS
from mcproof.features.evals.keys import EVALS
from mcproof.model.source import Place
from mcproof.suite.assertions import EXPECT
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, block_section, block_test

_TEST = WithServers(
    "an agent test",
    {
        **LIVE_KEYS,
        **IDENTITY_KEYS,
        **MODEL_KEYS,
        "prompt": Field(LATE_TEXT, "What the user asks.", required=True),
        **AGENT_KEYS,
        "expect": replace(EXPECT, help="Assertions on its `tool_calls`, `answer`, `tokens` and `cost_usd`."),
    },
    one_of=tuple(MODEL_KEYS),
)


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    """One for each model."""
    if isinstance(found["prompt"], str) and not found["prompt"].strip():
        raise ValueError("the `prompt` is empty")
    settings, tests = {**agent_settings(found), "prompt": found["prompt"]}, []
    for model in found.get("models") or [found["model"]]:
        # Each test's snapshots get keys of their own.
        own: dict[str, Any] = {"expect": [replace(assertion) for assertion in settings["expect"]]}
        own |= {"name": f"{found['name']} [{model}]"} if "models" in found else {}
        block = Block("agents.block", place, {**settings, "model": model})
        tests.append(block_test(found | own, block, connects=len(found["servers"]) == 1))
    return tests


SECTIONS = {
    "agents": Field(block_section(_TEST, _tests), "Prompts for a model that has the servers' tools."),
    "evals": EVALS,
}
#: Top-level keys that hold no tests. Each reaches `Context.settings`.
SETTINGS = {"models": MODELS}
