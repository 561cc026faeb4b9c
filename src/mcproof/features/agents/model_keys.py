"""The suite's `models`, and the `llm-judge` matcher that names one."""

from collections.abc import Iterator
from typing import Any

from mcproof.config.forms import Field, Form, ListOf, MapOf, Record, Then
from mcproof.config.hosts import checked_url
from mcproof.config.scalars import DURATION, LATE_TEXT, TEXT, Choice, Scalar, Value, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean
from mcproof.model.values import Json, JsonObject, is_number


def _number(wanted: str, most: int) -> Scalar:
    described = {"type": "number", "minimum": 0, "maximum": most}
    return Scalar(wanted, described, lambda value: value if is_number(value) and 0 <= value <= most else None)


SHARE = _number("a number from 0 to 1", 1)
_DOLLARS = _number("a number of dollars", 1_000_000)


class _ModelName(Form):
    wanted = "a model's name"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.features.agents.models import UNKNOWN, provider_of

        name, declared = TEXT.read(value, place, scope), scope.declared.get("model", ())
        if name is BAD or name in declared or provider_of(name):
            return name
        return scope.unknown(place, f"unknown model `{name}`.{did_you_mean(name, declared) or f' {UNKNOWN}'}")

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}


MODEL_NAME = _ModelName()

_PRICE = Record(
    "`price`",
    {
        "input": Field(_DOLLARS, "For a million input tokens.", required=True),
        "output": Field(_DOLLARS, "For a million output tokens.", required=True),
        "cache_read": Field(_DOLLARS, "For a million read from the cache. By default, as for input."),
        "cache_write": Field(_DOLLARS, "For a million written to the cache. By default, as for input."),
    },
)
_CALL = Record(
    "a scripted call",
    {
        "tool": Field(TEXT, "The name that the model is offered.", required=True),
        "args": Field(Value(dict), "Its input."),
    },
)
_TOKENS = Record(
    "`tokens`", {key: Field(whole_number(0), f"The {key} tokens.", required=True) for key in ("input", "output")}
)


def _says_or_calls(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written.keys() & {"say", "call"}:
        yield None, "a scripted turn needs `say` or `call`"


_TURN = Record(
    "a scripted turn",
    {
        "when": Field(LATE_TEXT, "Only for a prompt that has this text in it."),
        "say": Field(
            Value(), "Its text, in which {{result}} is what the last calls returned. Other values go as JSON."
        ),
        "call": Field(ListOf(_CALL, or_one=True, may_be_empty=False), "The tools that it calls."),
        "tokens": Field(_TOKENS, "The usage to report. By default, none."),
    },
    rule=_says_or_calls,
)


def _options(options: JsonObject, place: Place) -> JsonObject:
    for key in ("model", "messages", "system", "tools", "stream", "max_tokens", "max_completion_tokens"):
        if isinstance(options, dict) and key in options:
            advice = "; set `max_output_tokens` beside `options`" if key.startswith("max_") else ""
            raise ValueError(f"`{key}` is not an option, since mcproof sets it{advice}")
    return options


def _script_alone(written: Map) -> Iterator[tuple[str | None, str]]:
    for key in written if "script" in written else ():
        if key not in ("script", "price"):
            yield key, f"`{key}` does not go with `script`"


_MODEL = Record(
    "a model",
    {
        "provider": Field(
            Choice("anthropic", "openai"), "Whose API it speaks. With `base_url`, the default is openai."
        ),
        "id": Field(TEXT, "The provider's name for it. By default, its name here."),
        "base_url": Field(Then(LATE_TEXT, lambda url, _: checked_url(url), fixed_only=True), "Another endpoint."),
        "api_key_env": Field(TEXT, "The variable that holds its key."),
        "max_output_tokens": Field(whole_number(1), "For one turn. The default is 4096."),
        "options": Field(Then(Value(dict), _options), "More members for each request, such as `temperature`."),
        "retries": Field(whole_number(0, 20), "After a rate limit, a 5xx or a lost connection. The default is 2."),
        "timeout": Field(DURATION, "For one turn, with its retries. The default is 5m."),
        "price": Field(_PRICE, "In US dollars. It replaces the built-in price."),
        "script": Field(ListOf(_TURN, may_be_empty=False), "Fixed turns, in place of a real model."),
    },
    rule=_script_alone,
)


class _Models(MapOf):
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.features.agents.models import model_named

        models = super().read(value, place, scope)
        for name in () if models is BAD else models:
            if model_named(name, models) is None:
                at = value.key_place(name) if isinstance(value, Map) else place
                scope.complain(at, f"the model `{name}` needs `provider`, `base_url` or `script`")
        return models


MODELS = Field(_Models(_MODEL), "Language models by name, for agents and judges.")


def _judge(found: JsonObject, place: Place) -> object:
    from mcproof.features.agents.judge import Rubric

    if isinstance(found["rubric"], str) and not found["rubric"].strip():
        raise ValueError("the `rubric` is empty, so there is nothing to judge by")
    if found.get("threshold") == 0:
        raise ValueError("every score meets a `threshold` of 0")
    return Rubric(**found)


_JUDGE = Record(
    "`llm-judge`",
    {
        "rubric": Field(LATE_TEXT, "What a good value is like.", required=True),
        "threshold": Field(SHARE, "The lowest score that passes, from 0 to 1. The default is 0.7."),
        "model": Field(MODEL_NAME, "The judge. By default, the suite's model named `judge`, or else Claude Sonnet 5."),
    },
)
JUDGE = Field(Then(_JUDGE, _judge), "A model finds that it meets a rubric.")
