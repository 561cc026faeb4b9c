"""Checks metamorphic relations against one call that succeeded."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from mcproof.client.arguments import Arguments
from mcproof.engine.context import TechniqueContext
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target, paths_in_reply
from mcproof.explore.noise import Noise, view_of
from mcproof.explore.relations import variants
from mcproof.explore.relations.variants import Pair, Unexercised
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath, Missing, general_path, parsed, rewrite
from mcproof.model.replies import classify
from mcproof.model.rule import Finding
from mcproof.model.text import compact, count, quote
from mcproof.model.values import Json, JsonObject, as_list, as_object, same
from mcproof.rules import reply_errors
from mcproof.schema.nodes import Document
from mcproof.schema.validate import UnusableSchema, validator_of

#: Takes some identical calls and a changed one, and says how they break a relation. Empty if they keep it.
_Judge = Callable[[list[Exchange], Exchange], str]
_EQUAL = {
    "arg_order_insensitive": variants.arg_order_insensitive,
    "case_insensitive": variants.case_insensitive,
    "whitespace_insensitive": variants.whitespace_insensitive,
}
#: How often a violation must recur.
_CONFIRMATIONS = 6
_ALL_NOISE = "nothing is left to compare, once what varies by itself or is ignored is left out"
#: A line such as "Found 3 books:" or "No matches" describes the items, and is not one.
_CAPTION = re.compile(
    r":\s*$|^\W*(?:found|showing|total|no|none|nothing)\b|^\W*\d+ (?:\w+ found|result|match|item)", re.IGNORECASE
)


class Checker:
    def __init__(self, context: TechniqueContext, tool: Tool, call: Exchange, settings: JsonObject) -> None:
        self._log = context.case_log("metamorphic", settings)
        #: How many relations have been started. Each has its own group of cases in the log.
        self._relations = 0
        self._client = context.client
        self._tool = tool
        self._own = call
        self._arguments: JsonObject = call.arguments
        self._intent = replace(context.intent, label="a call related to the test's own")
        self._ignored = paths_in_reply(settings.get("ignore", ()))
        self._confirmations = settings.get("confirmations", _CONFIRMATIONS)
        #: The calls made so far, by their arguments. Identical calls show what varies by itself.
        self._calls = {compact(self._arguments): [call]}
        #: The arguments that the user wrote out, in the test and for the current relation.
        self._written: list[JsonObject] = []
        self._left_out: dict[str, None] = {}
        self._properties = Document(tool.input_schema).root.properties

    @property
    def left_out(self) -> list[str]:
        return list(self._left_out)

    async def check(self, name: str, settings: JsonObject) -> Finding | None:
        """Return how the relation is broken, or None if it holds. Raises Unexercised."""
        self._relations += 1
        if not self._own.succeeded:
            raise Unexercised(f"the test's own call did not succeed: {classify(self._own).reason}")
        if name == "idempotent":
            return self._idempotent(await self._repeated(self._arguments, 3))
        given = self._arguments, settings, self._properties
        written = [settings["value"]] if "value" in settings else []
        self._written = [self._arguments, *({**self._arguments, settings["arg"]: value} for value in written)]
        self._written += variants.invariant(*given) if name == "invariant" else ()
        if name in _EQUAL:
            return await self._each(((self._arguments, other) for other in _EQUAL[name](*given)), self._equal)
        if name == "noop_filter":
            return await self._each(variants.noop_filter(*given), self._equal)
        if name == "invariant":
            pairs = ((self._arguments, other) for other in variants.invariant(*given))
            return await self._each(pairs, partial(self._unmoved, settings["targets"]), all_needed=True)
        if name == "monotone":
            return await self._each(variants.rising(*given), partial(self._no_fewer, settings.get("items")))
        return await self._each(variants.filtered(*given), partial(self._within, settings.get("items")))

    async def _call(self, arguments: JsonObject) -> Exchange:
        exchange = await self._client.call_tool(self._tool.name, arguments, self._intent)
        if exchange.reply is None or exchange.needs_input or reply_errors.obstacle(exchange):
            raise Unexercised(reply_errors.obstacle(exchange) or classify(exchange).reason)
        self._calls.setdefault(compact(arguments), []).append(exchange)
        return exchange

    async def _repeated(self, arguments: JsonObject, times: int) -> list[Exchange]:
        calls = self._calls.setdefault(compact(arguments), [])
        while len(calls) < times:
            await self._call(arguments)
        return calls

    def _is_valid(self, arguments: JsonObject) -> bool:
        try:
            return validator_of(self._tool.input_schema).is_valid(arguments)
        except UnusableSchema:
            return True

    def _is_harmless(self, arguments: JsonObject) -> bool:
        """A tool that may change things gets no selector but those that the user wrote."""
        if not self._client.call_policy.access(self._tool).writes:
            return True
        source = Arguments(self._tool, 0, writes=True, scratch=None, has_real_target=True)
        return not source.builder.restrictions or any(source.is_as_harmless(arguments, own) for own in self._written)

    async def _each(self, pairs: Iterable[Pair], judge: _Judge, *, all_needed: bool = False) -> Finding | None:
        """Judge the pairs. One that can be judged is enough, unless the user wrote each of them out."""
        held, obstacles, group = False, [], f"relation {self._relations}"
        pairs = [(case[0], case[-1]) for case in self._log.recorded(group) or ()] or pairs
        for pair in (pair for pair in pairs if compact(pair[0]) != compact(pair[1])):
            try:
                if not all(map(self._is_valid, pair)):
                    raise Unexercised(f"the schema refuses the call {_change(*pair)}")
                if not all(map(self._is_harmless, pair)):
                    raise Unexercised(f"the tool may change or remove other things if it is called {_change(*pair)}")
                self._log.add(group, *pair)
                if violation := await self._broken(pair, judge):
                    return violation
                held = True
            except Unexercised as reason:
                obstacles.append(reason)
        if not held or (all_needed and obstacles):
            raise obstacles[0] if obstacles else Unexercised("there is nothing to change in the test's `args`")
        return None

    async def _broken(self, pair: Pair, judge: _Judge) -> Finding | None:
        """Return a violation only if it repeats. That also exposes a clock that ticks after the first two calls."""
        controls = await self._repeated(pair[0], 2)
        for attempt in range(1 + self._confirmations):
            if attempt:
                await self._call(pair[0])
            if refused := next((control for control in controls if not control.succeeded), None):
                raise Unexercised(f"with {quote(pair[0])}, {classify(refused).reason}")
            changed = await self._call(pair[1])
            if not (problem := judge(controls, changed)):
                return None
        noise = Noise(list(map(view_of, controls)), self._ignored)
        sides = noise.blanked(view_of(controls[-1])), noise.blanked(view_of(changed))
        return Finding.failed(f"{_change(*pair)}, {problem}", (controls[-1], changed), sides=sides)

    def _idempotent(self, calls: list[Exchange]) -> Finding | None:
        noise = Noise(list(map(view_of, calls)), self._ignored)
        if change := noise.change_of_answer(self._arguments):
            return Finding.failed(
                f"{change[1]}. If that may vary, list it under `ignore`", (calls[0], calls[change[0]])
            )
        self._leave_out(noise)
        return None

    def _leave_out(self, noise: Noise) -> None:
        if noise.is_everything:
            raise Unexercised(_ALL_NOISE)
        self._left_out |= dict.fromkeys(map(general_path, noise.varying))

    def _equal(self, controls: list[Exchange], changed: Exchange) -> str:
        noise = Noise(list(map(view_of, controls)), self._ignored)
        self._leave_out(noise)
        if not changed.succeeded:
            return classify(changed).reason
        return noise.difference(view_of(controls[-1]), view_of(changed))

    def _unmoved(self, targets: list[Target], controls: list[Exchange], changed: Exchange) -> str:
        for target in targets:
            try:
                values = [_find(target, control) for control in controls]
            except Missing as missing:
                raise Unexercised(str(missing)) from None
            if target.is_plural and values[0] == []:
                raise Unexercised(f"`{target.text}` matches nothing")
            noise = Noise([{"_": value} for value in values], root=target.text)
            if noise.is_everything:
                raise Unexercised(f"`{target.text}` varies by itself")
            self._left_out |= dict.fromkeys(map(noise.show, noise.varying))
            try:
                moved = _find(target, changed)
            except Missing as missing:
                return f"{target.text} is {quote(values[-1])} in the first reply, but in the second, {missing}"
            if problem := noise.difference({"_": values[-1]}, {"_": moved}):
                return problem
        return ""

    def _lists(self, target: Target | None, controls: list[Exchange]) -> list[list[Json]]:
        lists = [_items_of(control, target, self._ignored) for control in controls]
        if len(set(map(len, lists))) > 1:
            raise Unexercised("the number of items varies by itself")
        return lists

    def _no_fewer(self, target: Target | None, high: list[Exchange], low: Exchange) -> str:
        more, fewer = len(self._lists(target, high)[0]), len(_items_of(low, target, self._ignored))
        if not more and not fewer:
            raise Unexercised("the result lists nothing")
        return f"the lower value gave {count(fewer, 'item')}, and the higher only {more}" if more < fewer else ""

    def _within(self, target: Target | None, wide: list[Exchange], narrow: Exchange) -> str:
        if not (some := _items_of(narrow, target, self._ignored)):
            raise Unexercised("the filtered call lists nothing")
        index, left_out = _first_unlisted(some, self._lists(target, wide))
        self._left_out |= dict.fromkeys(map(general_path, left_out))
        return "" if index is None else f"item {index}, {quote(some[index])}, is not among those of the unfiltered call"


def _find(target: Target, exchange: Exchange) -> Json:
    return target.find(facts_of_exchange(exchange))


def _change(first: JsonObject, second: JsonObject) -> str:
    """Describe how the second call differs from the first."""
    for name, value in second.items():
        if name not in first or compact(first[name]) != compact(value):
            before = f" in place of {quote(first[name])}" if name in first else ""
            return f"with `{name}` as {quote(value)}{before}"
    return "with the arguments in reverse order"


def _items_of(exchange: Exchange, target: Target | None, ignored: Sequence[JsonPath]) -> list[Json]:
    """Return the items that a reply lists. Raises Unexercised."""
    if not exchange.succeeded:
        raise Unexercised(f"the call with {quote(exchange.params.get('arguments'))} was refused")
    view = view_of(exchange)
    for path in ignored:
        view = rewrite(view, path, lambda _: None)
    result = as_object(as_object(view).get("result"))
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    if target is None:
        items = _first_list(result, texts)
    else:
        facts = {**facts_of_exchange(exchange), "result": lambda: result}
        if data := [text for text in texts if isinstance(text, dict | list)]:
            facts["json"] = lambda: data[0]
        try:
            items = target.find(facts)
        except Missing as missing:
            raise Unexercised(str(missing)) from None
    if not isinstance(items := parsed(items) if isinstance(items, str) else items, list):
        raise Unexercised("the result has no list; say where it is with `items`")
    return items


def _first_list(result: JsonObject, texts: list[Json]) -> Json:
    """The first array in a result's data, or else its lines, or else its blocks."""
    level = [result.get("structuredContent"), *(texts if len(texts) == 1 else ())]
    while level:
        if arrays := [value for value in level if isinstance(value, list)]:
            return arrays[0]
        level = [item for value in level for item in as_object(value).values()]
    if texts and all(isinstance(text, str) for text in texts):
        lines = texts[0].splitlines() if len(texts) == 1 else texts
        return [line for line in lines if line.strip() and not _CAPTION.search(line)]
    return None if result.get("structuredContent") or len(texts) == 1 else result.get("content")


def _first_unlisted(some: list[Json], lists: Sequence[list[Json]]) -> tuple[int | None, list[JsonPath]]:
    """Return the index of an item that is in none of the lists, and the paths in an item that were left out.

    The lists are the answers to identical calls, and are equally long.
    """
    steady = [item for item in lists[0] if all(_is_among(item, other) for other in lists[1:])]
    # Items that changed are taken to have kept their order.
    rest = [[item for item in items if not _is_among(item, steady)] for items in lists]
    changing = [(forms[0], Noise([{"item": form} for form in forms])) for forms in zip(*rest, strict=False)]
    left_out = [path for _, noise in changing for path in noise.varying]
    for index, item in enumerate(some):
        if _is_among(item, steady):
            continue
        if any(noise.is_everything for _, noise in changing):
            raise Unexercised("whole items vary by themselves")
        if all(noise.difference({"item": form}, {"item": item}) for form, noise in changing):
            return index, left_out
    return None, left_out


def _is_among(item: Json, items: list[Json]) -> bool:
    # `in` is much the faster, but takes 1 for true.
    return item in items and any(same(item, other) for other in items)
